"""Files for a visitor of the app, who uploads and downloads them, and can name no path of the server's."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import h5py
import traitlets

from netkiln.errors import FileError
from netkiln_widgets.controls.elements import Words, styled
from netkiln_widgets.controls.file_writer import Written
from netkiln_widgets.controls.files import Files, Giver, Opener
from netkiln_widgets.controls.listening import module_of
from netkiln_widgets.controls.upload import Upload
from netkiln_widgets.state.experiment import Experiment


class _VisitorUpload(Upload):
    def _use(self, folder: Path) -> None:
        # HDF5 can take an array's values from any other file of the computer that reads it.
        for path in (each for each in folder.rglob("*") if each.is_file() and h5py.is_hdf5(each)):
            raise FileError(f"{path.name} is an HDF5 file, which this page does not take. Save it as .npz or CSV.")
        super()._use(folder)

    def _use_dragged(self, paths: list[str]) -> None:
        raise FileError("This page takes only files that are uploaded. Drop the file itself on it.")

    @property
    def widgets(self) -> list[Any]:
        return [self]

    def clear(self) -> None:
        """It shows no name."""


class _SaveButton(anywidget.AnyWidget):
    _esm = module_of(Path(__file__).with_name("save_button.js"))

    ready = traitlets.Bool().tag(sync=True)


class _VisitorWriter:
    """What `write` makes goes to the browser: one file as it is, and several as a zip."""

    def __init__(self, write: Callable[[Path], Written], experiment: Experiment) -> None:
        self._write, self._name = write, ""
        self.widget, self.question = styled(_SaveButton(), "save-button"), Words()
        self.widget.on_msg(lambda *_: experiment.attempt(self._send))

    def show(self, proposal: str, ready: bool) -> None:
        self._name, self.widget.ready = proposal, ready

    def forget(self) -> None:
        """It leaves no note."""

    def _send(self) -> None:
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name, "written")).mkdir()
            self._write(path := folder / (self._name or "predictions.csv"))
            if len([*folder.iterdir()]) > 1:
                path = Path(shutil.make_archive(str(Path(name, path.stem)), "zip", folder))
            self.widget.send({"name": path.name}, [path.read_bytes()])


class VisitorFiles(Files):
    def drop_area(self, words: str, on_path: Callable[[Path], Any]) -> Upload:
        return _VisitorUpload(on_path, self.experiment.attempt, words)

    def opener(self, label: str, on_path: Callable[[Path], Any], takes: str) -> Opener:
        return _VisitorUpload(on_path, self.experiment.attempt, f"Drop {takes} here")

    def csv_writer(self, tooltip: str, write: Callable[[Path], Written]) -> Giver:
        return _VisitorWriter(write, self.experiment)
