"""The app's page: a model's name, and its Predict pane."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import anywidget

import netkiln as nk
from netkiln.captured_warnings import caught_warnings
from netkiln.model.definitions import run_definitions
from netkiln_widgets.app.visitor_files import VisitorFiles
from netkiln_widgets.controls.elements import Words, column, row
from netkiln_widgets.controls.files import without_upload_folders
from netkiln_widgets.controls.front_end import view_of
from netkiln_widgets.panes.pane import STYLES
from netkiln_widgets.panes.predict.predict_pane import PredictPane
from netkiln_widgets.state.experiment import Experiment, explain
from netkiln_widgets.storage import model_files


class _PageStyle(anywidget.AnyWidget):
    _esm = "export default {};"
    _css = STYLES + Path(__file__).with_suffix(".css").read_text(encoding="utf-8")


class AppPage:
    """It has the model alone. The data of a kept run, which the workbench would look for, is left where it is."""

    def __init__(self, path: str, title: str, device: str, definitions: Sequence[str] = ()) -> None:
        run_definitions(definitions)  # each visitor has a kernel of their own
        self._experiment = experiment = Experiment()
        with caught_warnings():  # the command has told of them
            model_files.use_model(experiment, model_files.without_notes(nk.load(path, device=device)))
        self.error, self._busy, self._style = Words("", "error"), Words("", "quiet"), _PageStyle()
        self.pane = PredictPane(experiment, VisitorFiles(experiment), self._working)
        heading = row([Words(title, "heading"), self._busy, self._style], "app-title")
        self.widget = column([heading, self.error, column([self.pane.widget], "sheet")], "workbench", "app")
        experiment.observer = self._refresh
        experiment.publish()

    @contextlib.contextmanager
    def _working(self, words: str) -> Iterator[None]:
        self._busy.show(f"{words}…")
        try:
            yield
        finally:
            self._busy.show("")

    def _refresh(self, _progress: bool) -> None:
        try:
            self.pane.refresh()
        except Exception as error:  # the page has no log that anyone would read
            self._experiment.error = explain(error)
        self.error.show(without_upload_folders(self._experiment.error))

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return view_of(self.widget, self._style, "netkiln app")
