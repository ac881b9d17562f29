"""How a pane gets files from its user, and gives files back."""

import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import ipywidgets as ipw

from netkiln_widgets.controls.file_writer import FileWriter, Written
from netkiln_widgets.controls.path_box import PathBox
from netkiln_widgets.controls.upload import SEVERAL, Upload
from netkiln_widgets.sources.kinds import UPLOADS
from netkiln_widgets.state.experiment import Experiment


def without_upload_folders(message: str) -> str:
    """With each uploaded file under the name that its user knows."""
    folders = re.escape(os.path.join(tempfile.gettempdir(), UPLOADS))
    return re.sub(rf"{folders}\w+[/\\]\w+[/\\](?:{SEVERAL}[/\\])?", "", message)


class Opener(Protocol):
    widgets: list[Any]

    def clear(self) -> None: ...


class Giver(Protocol):
    widget: ipw.DOMWidget
    question: ipw.DOMWidget

    def show(self, proposal: str, ready: bool) -> None: ...

    def forget(self) -> None: ...


class Files:
    """Those of the kernel's computer, by their paths. `netkiln app` has a subclass that reaches none of them."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment

    def drop_area(self, words: str, on_path: Callable[[Path], Any]) -> Upload:
        return Upload(on_path, self.experiment.attempt, words)

    def opener(self, label: str, on_path: Callable[[Path], Any], takes: str) -> Opener:
        return PathBox(label, on_path, self.experiment.attempt, takes)

    def csv_writer(self, tooltip: str, write: Callable[[Path], Written]) -> Giver:
        return FileWriter("CSV file", "Write", tooltip, write, self.experiment, ".csv")
