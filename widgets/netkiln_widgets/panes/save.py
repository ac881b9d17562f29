"""Saving the model, without replacing a file unasked."""

import re
from pathlib import Path

import ipywidgets as ipw

from netkiln.errors import OptionError
from netkiln_widgets.elements import Words, button, column, on_change, row, set_visible, styled
from netkiln_widgets.experiment import Experiment
from netkiln_widgets.panes.pane import Pane


class SavePane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.path = ipw.Text(description="Model file", tooltip="Where to save, from the notebook's folder")
        self.save = button(
            "Save", "Write the model and its preprocessing to this file", self.handler(self._ask), icon="save"
        )
        self.replace = button("Replace", "Write over the file", self.handler(self._replace))
        self.cancel = button("Cancel", "Leave the file as it is", self.handler(self._forget))
        self.asking = Words()
        self.result = Words("", "success")
        on_change(self.path, self.handler(self._forget))
        self._buttons = row([self.asking, self.replace, self.cancel], "notice", "spread")
        self.question = column([self._buttons, self.result], "notices")
        self.widget = row([styled(self.path, "field", "inline", "path"), self.save], "save")
        self._proposed = ""
        self._existing: Path | None = None
        self._saved: tuple[object, ...] = ()

    def refresh(self) -> None:
        setup = self.experiment.setup
        # The proposal follows the data until the user types a name of their own.
        name = re.sub(r"[^\w.-]+", "-", Path(setup.data.name).stem) if setup.data else "model"
        if self.path.value == self._proposed:
            self.path.value = self._proposed = f"{name}.nk.h5"
        self.save.disabled = not setup.trained
        self.asking.show(f"{self._existing} already exists." if self._existing else "")
        set_visible(self._buttons, self._existing and setup.trained)
        if self._saved != (setup.model, setup.training):
            self._saved = ()
            self.result.show("")

    def _ask(self) -> None:
        self._forget()
        if not self.path.value.strip():
            raise OptionError("Type a name for the model file.")
        path = Path(self.path.value.strip())
        if path.expanduser().is_file():
            self._existing = path
        else:
            self._write(path)

    def _replace(self) -> None:
        path, self._existing = self._existing, None
        if path:
            self._write(path)

    def _forget(self, _typed: str = "") -> None:
        self._existing, self._saved = None, ()

    def _write(self, path: Path) -> None:
        setup = self.experiment.setup
        if setup.model:
            setup.model.save(path.expanduser())
            self._saved = (setup.model, setup.training)
            self.result.show(f"Saved. A script opens it with nk.load({str(path)!r}).")
