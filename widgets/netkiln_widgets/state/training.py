"""One press of Train, and the weights that it ends with."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from netkiln import AtStep, EarlyStopping
from netkiln.data import Dataset
from netkiln.training.background import Run
from netkiln.training.optimizers import members
from netkiln_widgets.state.background import BackgroundRun
from netkiln_widgets.state.design import copied
from netkiln_widgets.state.explaining import explain
from netkiln_widgets.state.journal import Journal
from netkiln_widgets.state.loaded_data import examples, validation_option
from netkiln_widgets.state.nesting import frozen_in
from netkiln_widgets.state.scoring import HeldOutScores, held_out_scores
from netkiln_widgets.state.setup import Setup
from netkiln_widgets.state.subject import is_early, recorder
from netkiln_widgets.state.weights import Numbers, Origin, Outcome, Weights


class Training(BackgroundRun):
    """Of the model in `setup`, in place. `before` is its weights at the start."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup, self.options = setup, setup.options
        self.before, self.rows = setup.ready()
        self.model, self.began = self.before.model, time.monotonic()
        self.lesson = setup.next_lesson()
        self.scores: HeldOutScores | None = None
        self._settings = setup.fit_options()
        self._stopper = next((each for each in self._settings["callbacks"] if isinstance(each, EarlyStopping)), None)
        self._journal, self._numbers = self.before.journal.caught_up(self.model), Numbers(None)
        self._asked: list[float] = []  # the rates
        self._rates_seen, self._changes = 0, list[AtStep]()
        self._optimizer = copied(self._settings["optimizer"])  # the journal keeps the one whose rate does not change
        self._rates = self._present_rates()

    @property
    def share_done(self) -> float:
        return 1 if self.state == "finished" else self.run.progress.epoch / self.run.progress.epochs

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of `fit`, with the changes of the learning rate so far."""
        return {**self._settings, "callbacks": [*self._settings["callbacks"], *self._changes]}

    @property
    def journal(self) -> Journal:
        """With this run as far as it has come."""
        state, steps = self.state, self.run.progress.steps
        stop = [] if state in ("finished", "failed") else [AtStep(steps, stop=True)]
        arguments = {**self._settings, "callbacks": [*self.arguments["callbacks"], *stop]}
        journal = self._journal.moved_with(self.model)  # "auto" may have moved it as the run began
        journal = journal.fitted(self.rows, arguments, self._numbers.weights_digest, fails=state == "failed")
        if state == "failed":
            journal = journal.doubting("a run failed, and how far its weights went back depends on timing")
        if not self.has_ended and self._stopper:
            journal = journal.doubting("a run was still under way, and stopping it goes back to its best weights")
        return journal

    @property
    def kept_epoch(self) -> int | None:
        """The model's epoch whose weights early stopping went back to. It may be from before this run."""
        best = self._stopper._best if self._stopper and not self.run.error else None
        return best.epoch + 1 if best and best.weights is not None else None

    @property
    def under_way(self) -> Weights:
        return Weights(self.model, None, Origin("training"), self._journal, lesson=self.lesson, has_run=True)

    def weights(self) -> Weights:
        """Once it has been concluded."""
        before = self.before
        return replace(
            self.under_way,
            numbers=self._numbers,
            origin=Origin("training", self.kept_as.name.removesuffix(".nk.h5") if self.kept_as else ""),
            journal=self.journal,
            imported=before.still_imported(self._numbers),
            outcome=self._outcome(),
            scores=self.scores,
        )

    def set_rate(self, rate: float) -> None:
        self.rate = rate
        self._asked.append(rate)

    def note_freezing(self) -> None:
        if not self.has_ended and frozen_in(self.model.layers) != self._journal.frozen:
            self._journal = self._journal.doubting("a layer was frozen or unfrozen during a run")

    def _start(self, listener: Callable[[Run], None], paused: bool) -> Run:
        own = {"optimizer": self._optimizer, "callbacks": [*self._settings["callbacks"], recorder()]}
        options = self._settings | own | validation_option(self.rows)
        return self.model.start(*examples(self.rows, "train"), listener=listener, paused=paused, **options)

    def _present_rates(self) -> list[Any]:
        return [each.learning_rate for each in members(self._optimizer).values()]

    def _between_calls(self) -> None:
        """Only here is it known which step comes next."""
        if self._present_rates() != self._rates:
            self._journal = self._journal.doubting("a cell changed the learning rate during a run")
        if self.state == "running" and self._rates_seen < (asked := len(self._asked)):
            change = AtStep(self.run.progress.steps, learning_rate=self._asked[asked - 1])
            change.model, self._rates_seen = self.model, asked
            change._before_call(change.step)
            self._changes.append(change)
        self._rates = self._present_rates()

    def _sum_up(self) -> None:
        self._numbers = Numbers.of(self.model)
        if self.error is None:
            if isinstance(self.rows, Dataset) and self.rows.task == "numbers" and not self.model._settings.step:
                self.model._calibrate(self.rows)  # so that a file that is saved now gives intervals
                self._numbers = Numbers.of(self.model)
            self.scores = held_out_scores(self.model, self.rows, self.options.metrics)

    def _outcome(self) -> Outcome:
        options, epochs, reason = self.options, len(self.run.history["loss"]), ""
        if self.state == "finished" and epochs < options.epochs:
            if self._stopper and self._stopper._fired:
                reason = f"No gain in {options.patience:,} epoch{'s' * (options.patience != 1)}."
            elif options.stop_at is not None:
                reason = "The target was reached."
        early = self.state != "finished" and is_early(self.run.progress)
        error, warnings = explain(self.error) if self.error else "", tuple(self.run.warnings)
        facts = self.state, self.share_done, self.before.epochs, self.kept_epoch, reason, self._setback()
        return Outcome(*facts, early, error, warnings)

    def _setback(self) -> str:
        if not (self.scores and self.before.scores):
            return ""
        for new, old in zip(self.scores.validation.main, self.before.scores.validation.main, strict=False):
            if new.is_much_worse_than(old):
                return f"This run ended with validation {new.words}. Before it, that was {old.shown(old.value)}."
        return ""
