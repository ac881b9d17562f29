"""The files that can be written beside the model's own."""

from pathlib import Path

from netkiln import Model
from netkiln.errors import StateError
from netkiln.formats.script import Call, statement
from netkiln_widgets.controls.elements import Words, column, row, set_visible
from netkiln_widgets.controls.file_writer import FileWriter, Written
from netkiln_widgets.panes.data import DataPane
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.save import file_stem, usage
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.storage import model_files, setup_file
from netkiln_widgets.storage.recovery import Recovery

ABOUT = {
    "Set-up": "The layers, the settings and where the data is, without weights: for a class or a colleague to open.",
    "ONNX": "The trained network for other runtimes and languages, with the scaling of numbers inside.",
    "Small model": "The trained model without its optimizer, for predicting.",
    "Online copy": "The copy that has learned online, with its state, so that a script can go on where it stopped.",
}


class ExportPane(Pane):
    def __init__(self, experiment: Experiment, bar: DataPane, recovery: Recovery) -> None:
        super().__init__(experiment)
        self._bar, self._recovery = bar, recovery
        suffixes = (setup_file.SUFFIX, ".onnx", ".nk.h5", ".nk.h5")
        writes = zip(ABOUT, (self._setup, self._onnx, self._small, self._online), suffixes, strict=True)
        self.writers = {
            name: FileWriter(f"{name} file", "Write", ABOUT[name], each, experiment, suffix)
            for name, each, suffix in writes
        }
        self._parts = {
            name: column([row([Words(name, "heading"), Words(ABOUT[name], "quiet")]), each.widget, each.question])
            for name, each in self.writers.items()
        }
        self.untrained = Words("", "quiet")
        self.widget = column([*self._parts.values(), self.untrained], "exports")
        self._drawn: tuple[object, ...] = ()

    def refresh(self) -> None:
        setup = self.experiment.setup
        if self._drawn != (now := (setup.loaded, setup.design, setup.settings, self.experiment.digest, setup.online)):
            self._drawn = now
            for each in self.writers.values():
                each.forget()
        stem, streamed = file_stem(setup), bool(setup.online and not setup.online.active)
        self.writers["Set-up"].show(stem + setup_file.SUFFIX, True)
        self.writers["ONNX"].show(f"{stem}.onnx", setup.trained)
        self.writers["Small model"].show(f"{stem}-small.nk.h5", setup.trained)
        self.writers["Online copy"].show(f"{stem}-online.nk.h5", streamed)
        set_visible(self._parts["Online copy"], setup.online)
        self.untrained.show("" if setup.trained else "Train the network to write it as ONNX or as a small model.")

    @property
    def _model(self) -> Model:
        if (model := self.experiment.setup.model) is None:
            raise StateError("There is no network to export.")
        return model

    def _setup(self, path: Path) -> Written:
        remark = setup_file.write(path, self.experiment.setup)
        return Written(f"Wrote {path}. Double-click it in the file browser to open it. {remark}".strip())

    def _onnx(self, path: Path) -> Written:
        with self._bar.working(f"Writing {path.name}"):
            self._model.export(path.expanduser())
        return Written(f"Wrote {path}.")

    def _small(self, path: Path) -> Written:
        weights = self.experiment.setup.weights
        model_files.write(path.expanduser(), self._model, weights.lesson if weights else None, small=True)
        return Written(f"Wrote {path}. To use it in a script:", usage(self._model, path))

    def _online(self, path: Path) -> Written:
        if (online := self.experiment.setup.online) is None or online.active:
            raise StateError("Let an online run end, or stop it, before you save its copy.")
        online.stream.save(path.expanduser())
        self.experiment.saved[path.expanduser().absolute()] = online
        self._recovery.saved()
        loading = statement(Call("nk.load_stream", path), "stream = ")
        saving = statement(Call("stream.save", path))
        code = f'import netkiln as nk\n{loading}\nforecasts = stream.observe("new-rows.csv")\n{saving}'
        return Written(f"Wrote {path}. To go on with it in a script:", code)
