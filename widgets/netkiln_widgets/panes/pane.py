"""What the panes have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as ipw

from netkiln_widgets.controls.front_end import THEME
from netkiln_widgets.state.experiment import Experiment

STYLES = THEME + "".join(
    sheet.read_text(encoding="utf-8") for sheet in sorted(Path(__file__).with_name("styles").glob("*.css"))
)


class Pane(ABC):
    """Draws a part of an experiment, and turns what the user does into calls on it."""

    widget: ipw.DOMWidget

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment

    @abstractmethod
    def refresh(self) -> None:
        """Brings the widgets up to date. Equal values send nothing."""

    def handler(self, action: Callable[..., Any], *args: Any) -> Callable[..., None]:
        """`action`, made safe to call from a widget."""
        return partial(self.experiment.attempt, action, *args)
