"""What the ways of trying a model have in common. Each is chosen from the model alone."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

import netkiln as nk
from netkiln.data import Dataset, Preprocessing
from netkiln.drawing.blocks import Block, Prose
from netkiln_widgets.controls.elements import set_class
from netkiln_widgets.controls.files import Files, without_upload_folders
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.results.section import Sheet
from netkiln_widgets.state.analyses import Analyses
from netkiln_widgets.state.experiment import Experiment

MOVING = "The weights are changing. Pause the run, or wait for its end, to try them."


def inputs_of(model: nk.Model) -> Preprocessing | None:
    """Its preprocessing; or for an autoencoder, that of the data that it copies."""
    return getattr(model.preprocessing, "inner", model.preprocessing)


class PredictMode(Pane):
    """It is made for one model when it is first chosen, and refreshed only while it is shown."""

    title: ClassVar[str]
    tooltip: ClassVar[str]

    def __init__(self, experiment: Experiment, model: nk.Model, files: Files, analyses: Analyses) -> None:
        super().__init__(experiment)
        self.model, self.files, self.analyses = model, files, analyses
        self._random = np.random.default_rng(0)
        self.build()

    @staticmethod
    @abstractmethod
    def suits(model: nk.Model) -> bool: ...

    @abstractmethod
    def build(self) -> None:
        """Makes `widget`."""

    @property
    def redraw(self) -> Callable[..., None]:
        """A handler for a widget whose value `refresh` reads."""
        return self.handler(lambda *_: None)

    def held_out(self) -> Any:
        """The test rows of the data on the screen, or else its validation rows, as the model takes them; or None."""
        setup = self.experiment.setup
        if setup.rows is None or setup.obstacle:
            return None
        part: Any = setup.rows.test if len(setup.rows.test) else setup.rows.validation
        if not len(part):
            return None
        if isinstance(setup.rows, Dataset):
            return part.raw if self.model.preprocessing else part.x
        return next(iter(part.x.values())) if len(part.x) == 1 else None

    def some_of(self, rows: Any, count: int) -> Any:
        chosen = np.sort(self._random.choice(len(rows), min(count, len(rows)), replace=False))
        return getattr(rows, "iloc", rows)[chosen]


class LiveSheet(Sheet):
    """Shows the blocks that some work gives, which is done in the background.

    While it works, only the newest request waits. So a slider that is dragged gets answers on the way, and no queue.
    """

    def __init__(self, mode: PredictMode) -> None:
        super().__init__()
        self._mode = mode
        self._under_way: tuple[Any, ...] | None = None
        self._shown: tuple[Any, ...] | None = None

    def ask(self, work: Callable[..., Sequence[Block]], *arguments: Any) -> None:
        """`work(*arguments)`, unless it was done for equal ones and the same weights."""
        experiment = self._mode.experiment
        is_copy = self._mode.model is experiment.setup.online_copy
        if not (is_copy or experiment.digest) or experiment.auto:
            self._under_way = self._shown = None
            self.show([Prose(MOVING, "quiet")])
            set_class(self, "working-on", False)
            return
        wanted = work, arguments, experiment.digest
        if self._under_way and self._under_way != wanted and not self._follow(self._under_way):
            return
        self._under_way = None if self._follow(wanted) else wanted
        set_class(self, "working-on", self._under_way)
        if self._under_way and not self.value:
            self.show([Prose("Working…", "quiet")])

    def _follow(self, request: tuple[Any, ...]) -> bool:
        """Starts it if that is needed, and shows it if it is done."""
        if request == self._shown:
            return True
        (work, arguments, _), mode = request, self._mode
        found = mode.analyses.of(self, lambda *_: work(*arguments), request, needs_data=False, copy=mode.model)
        if found.error or found.value is not None:
            notes = [Prose(without_upload_folders(each), "warning") for each in (found.error, *found.warnings) if each]
            self.show([*notes, *(found.value or ())])
            self._shown = request
        return request == self._shown
