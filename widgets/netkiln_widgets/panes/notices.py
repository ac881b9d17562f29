"""What went wrong, what the run warns of, what became of trained weights, and the offer of an earlier run."""

import time
from collections.abc import Callable

from netkiln.data.report import listed
from netkiln.evaluation.held_out import LEARNED
from netkiln_widgets.controls.elements import Words, after_epochs, button, column, counted, row, set_visible
from netkiln_widgets.panes.data import DataPane
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.sources.advice import of_a_run
from netkiln_widgets.state.experiment import Experiment, Setup, explain
from netkiln_widgets.state.heritage import has_own_weights
from netkiln_widgets.state.nesting import every_layer
from netkiln_widgets.storage.recovery import Checkpoint, Recovery
from netkiln_widgets.storage.run_store import RunStore

MOST_NAMES = 6
NO_PREPROCESSING = (
    "This model brings no preprocessing. Train gives it the scaling and the classes of this data, which may not be "
    "those that it has learned with."
)
_SET_ASIDE = "The trained network has been set aside."
_UNDO_EDITS = ("Back to trained", "Undo all the changes since the network was last trained")
_UNDO_RUN = ("Undo this run", "Go back to the weights and the settings from before it")


class NoticesPane(Pane):
    def __init__(self, experiment: Experiment, recovery: Recovery, run_store: RunStore, bar: DataPane) -> None:
        super().__init__(experiment)
        self._recovery, self._run_store, self._bar = recovery, run_store, bar
        self.error = Words("", "error")
        self.warnings = Words("", "notice")
        self.weights = Words()
        self.show_sweep: Callable[[], None] = lambda: None
        self.undo = button(*_UNDO_EDITS, self.handler(experiment.return_to_trained))
        self.offer = row([self.weights, self.undo], "notice", "spread")
        self.left = Words()
        self.restore = button("Restore", "Bring back its data, network and weights", self.handler(self._restore))
        self.discard = button("Discard", "Delete its checkpoint", self.handler(recovery.discard))
        self.recovery = row([self.left, self.restore, self.discard], "notice", "spread")
        self.widget = column([self.error, self.warnings, self.offer, self.recovery], "notices")

    def refresh(self) -> None:
        experiment, setup = self.experiment, self.experiment.setup
        online, outcome = setup.shown_online, setup.weights and setup.weights.outcome
        failure = (explain(online.error) if online.error else "") if online else outcome.error if outcome else ""
        self.error.show(experiment.error or failure)
        warnings = [online.warning] if online else map(of_a_run, outcome.warnings) if outcome else _remarks(setup)
        if experiment.training and setup.knows_validation:  # at its end, the run says so itself
            warnings = [LEARNED]
        self.warnings.show("\n".join(filter(None, [*warnings, self._recovery.problem, self._run_store.problem])))
        set_visible(self.offer, (aside := experiment.set_aside) and not online and not experiment.busy)
        self.weights.show((outcome.setback if outcome else _weights(setup, aside)) if aside else "")
        self.undo.description, self.undo.tooltip = _UNDO_RUN if outcome else _UNDO_EDITS
        # Once this screen has a run of its own, the offer waits for the next one that opens.
        has_run = experiment.busy or online or outcome or aside
        set_visible(self.recovery, left := None if has_run else self._recovery.offer)
        if left:
            self.left.show(_left_words(left))

    def _restore(self) -> None:
        offer = self._recovery.offer
        with self._bar.working("Restoring the run"):
            self._recovery.restore()
        if offer and offer.sweep:
            self.show_sweep()


def _left_words(left: Checkpoint) -> str:
    when = time.strftime("%d %b at %H:%M", time.localtime(left.written))
    if left.sweep:
        return f"A sweep on {left.name}, started on {when}, was cut off. Restore goes on with it."
    if left.rows is not None:
        return f"An online run on {left.name} was left unsaved after {counted(left.rows, 'row')}, on {when}."
    return f"A run on {left.name} was left unsaved {after_epochs(left.epochs)}, on {when}."


def _remarks(setup: Setup) -> list[str]:
    """On the data, and on a model that was handed in."""
    if (weights := setup.weights) is None:
        return [setup.loaded.remark]
    has_learned = weights.handed_in and (weights.journal.loaded or weights.journal.doubts)
    unscaled = has_learned and setup.data and not setup.obstacle and weights.model.preprocessing is None
    return [setup.loaded.remark, weights.origin.remark, NO_PREPROCESSING * bool(unscaled)]


def _weights(setup: Setup, aside: Setup) -> str:
    if setup.weights is None and setup.heritage and setup.heritage.origins:
        return "The trained weights wait until the network can be built."
    if not (kept := setup.weights and setup.weights.origin.kept):
        if aside.source and setup.source and aside.source.name != setup.source.name:
            return f"The network that was trained on {aside.source.name} has been set aside."
        return "This network starts from new weights." if setup.weights else _SET_ASIDE
    named = [layer._built.name for _, layer in every_layer(setup.stack) if has_own_weights(layer)]
    if not (new := [name for name in named if name not in kept]):
        return "Every layer keeps its trained weights."
    old_names, new_names = (listed(each, len(each), MOST_NAMES) for each in (kept, new))
    return f"Trained weights are kept in {old_names}. New weights in {new_names}."
