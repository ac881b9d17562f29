"""What a panel shows: a model, its data and its run."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from netkiln import Model, NetkilnError
from netkiln.network.network import Network
from netkiln.training.callbacks import Progress
from netkiln.training.hit_rates import scope_of
from netkiln.training.watching.hints import hints
from netkiln.training.watching.probe import Probe
from netkiln.training.watching.trail import Moment, Recorder, Trail
from netkiln_widgets.state.stream_record import StreamRecord

if TYPE_CHECKING:
    from netkiln_widgets.state.online import Online

MOST_TRAILS = 4

_trails: weakref.WeakKeyDictionary[Model, Trail] = weakref.WeakKeyDictionary()


def trail_of(model: Model) -> Trail:
    """It lasts from run to run, whether on the screen or in a cell."""
    if model not in _trails:
        _trails[model] = Trail(model._state)
    return _trails[model]


def recorder() -> Recorder:
    """The callback that a run needs for its plots."""
    return Recorder(_trail_to_record)


def _trail_to_record(model: Model) -> Trail:
    """A notebook may keep any number of models, so only those that trained last keep their moments."""
    trail = trail_of(model)
    _trails[model] = _trails.pop(model)  # to the end of the order
    for older in [each for each in _trails.values() if each.moments and each is not trail][: 1 - MOST_TRAILS]:
        older.moments = []
    return trail


def is_early(progress: Progress) -> bool:
    """Whether it is too soon to expect a run to beat the baseline."""
    return progress.epoch < progress.epochs / 3 and progress.steps < 10_000


@dataclass(eq=False)
class Subject:
    """Whoever runs the model keeps this up to date, and panels read it."""

    model: Model
    probe: Probe | None = None  # only with data that suits the model
    online: "Online | None" = None
    stream: StreamRecord | None = None  # of one that a cell drives
    scores: Mapping[str, Any] = field(default_factory=dict)  # of the test part, once a run has ended
    live: bool = False  # it is changing, so the plots follow it in the background
    blocked: bool = False  # a cell is running, so the kernel cannot hear what a view asks for
    early: bool = False  # too early in the run to hold it against the baseline
    failed: bool = False  # its error says more than any hint
    advises: bool = True  # not while Auto makes the choices that hints are about
    guide: str = ""  # what to do, while nothing has been trained
    status: str = ""
    share_done: float = 0.0
    hints: list[str] = field(default_factory=list)

    @property
    def network(self) -> Network:
        return trail_of(self.model).state.network

    @property
    def epochs_done(self) -> int:
        return len(self.model.history.get("loss", ()))

    def scope(self, output: str = "") -> str:
        """Which class the precision, recall and F1 in the model's history are of, for that output or the only one."""
        ports, loss = self.network.outputs, self.model.loss
        shape = next((each for each in ports if each.name == output), ports[0]).shape
        loss = loss.get(output) if isinstance(loss, Mapping) else loss
        return scope_of(self.model.preprocessing, shape[-1] if shape else 1, loss == "cross_entropy")

    def now(self, *, whole: bool = False) -> Moment:
        """A copy of the weights; if `whole`, with the optimizer's state."""
        return trail_of(self.model).now(self.epochs_done, self.model.optimizer if whole else None)

    def find_hints(self) -> None:
        try:
            quiet = self.failed or self.online or not self.advises
            probe, history = self.probe, self.model.history
            self.hints = hints(probe, self.now(), history, early=self.early) if probe and not quiet else []
        except Exception as error:  # training itself must go on
            self.hints = [trouble("The run could not be checked for faults", error)]


def trouble(what: str, error: Exception) -> str:
    return f"{what}. {error}" if isinstance(error, NetkilnError) else f"{what}: {type(error).__name__}: {error}"
