"""`Sweep`: hands trials to workers, keeps each as a run when it ends, and gives the results so far."""

import functools
import html
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netkiln.arguments import advising
from netkiln.errors import OptionError, StateError
from netkiln.experiments import results
from netkiln.experiments.plan import SweepPlan
from netkiln.experiments.runs import Runs
from netkiln.experiments.space import Setting, Trial
from netkiln.experiments.trial import Order
from netkiln.experiments.workload import Hire, Workload
from netkiln.files import replacing
from netkiln.model.model import Model
from netkiln.training.hit_rates import scope_after

if TYPE_CHECKING:
    from pandas import DataFrame


@advising
class Sweep(Workload):
    """The result of `nk.sweep`.

    Its tables have the trials that have ended, also while others still run.

    Attributes:
        name: Its name, such as `"sweep1"`, which its runs carry too.
        monitor: The name of the score that ranks the settings.
        state: `"running"`, `"finished"`, `"stopped"` or `"failed"`.
        error: The error that ended a failed sweep, or None. A single trial's failure is in `table`.

    Example:
        >>> data, model = nk.data.sample("penguins"), nk.Sequential([nk.Dense(3, activation="softmax")])
        >>> result = nk.sweep(model, data, {"learning_rate": [0.01, 0.1]}, seeds=2, workers=1, progress=False)
        >>> len(result.table), len(result.summary), result.monitor
        (4, 2, 'val_loss')
    """

    def __init__(self, plan: SweepPlan, runs: Runs, device: str | None, hire: Hire) -> None:
        super().__init__(hire)
        self.monitor = plan.monitor.name
        self._plan, self._runs, self._device = plan, runs, device
        self._settings: list[Setting] = []
        self._best: tuple[str, Model] | None = None
        kept = runs._files.read()
        self._kept = {run.record.trial_key: run for run in kept}
        earlier = (run.record.sweep for run in kept if run.record.sweep_key == plan.facts["sweep_key"])
        numbers = (int(found[1]) for run in kept if (found := re.fullmatch(r"sweep([0-9]{1,9})", run.record.sweep)))
        name = next(earlier, "")
        self.name = name if re.fullmatch(r"sweep[0-9]{1,9}", name) else f"sweep{max(numbers, default=0) + 1}"

    @property
    def table(self) -> "DataFrame":
        """A DataFrame with a row for each trial.

        It has the trial's setting, `seed`, `status`, scores, `epochs`, `seconds` and `device`, the name of its `run`,
        and a `message`. Where several models are compared, the first column is `model`. Where there is precision,
        recall or F1, `scored_class` says which class those are of.
        """
        return results.trial_table(list(self._settings), self._plan.monitor)

    @property
    def summary(self) -> "DataFrame":
        """A DataFrame with a row for each setting, best first.

        It has the `mean`, `std`, `min` and `max` of the monitored score over the setting's finished trials, and how
        many trials `finished`, were `pruned` or were `failures`. A setting that did not finish with every seed ranks
        behind all that did, since its mean is of its lucky seeds alone.
        """
        return results.summary_table(list(self._settings), self._plan.monitor)

    @property
    def best(self) -> Model:
        """A trained model of the setting with the best mean score: that of its best seed."""
        setting, key = self._best_trial()
        if self._best is None or self._best[0] != key:
            device = self._plan.models[setting.model]._device_for_copies
            self._best = key, self._runs.load(self._best_name(), device=device)
        return self._best[1]

    @property
    def progress(self) -> tuple[int, int]:
        """How many trials have ended, and how many there are."""
        return sum(bool(trial.status) for trial in self._trials()), self._plan.count

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.summary.to_string(max_rows=20)}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._headline())}</p>{self.summary.to_html(max_rows=20)}"

    def _headline(self) -> str:
        monitor = self.monitor + scope_after(self.monitor, self._scope())
        return "{}, {}: {:,} of {:,} trials, by {}".format(self.name, self.state, *self.progress, monitor)

    def _scope(self) -> str:
        return next((trial.run.scope for trial in self._trials() if trial.run and trial.run.scope), "")

    def _best_trial(self) -> tuple[Setting, str]:
        ranked = results.ranked(list(self._settings), self._plan.monitor)
        if not ranked or not ranked[0].finished:
            raise StateError(f"No trial has finished. {self._first_failure()}".strip())
        return ranked[0], min(ranked[0].finished, key=self._plan.monitor.badness).record.trial_key

    def _best_name(self) -> str:
        """Its run may have been renamed."""
        key = self._best_trial()[1]
        for run in self._runs._files.read():
            if run.record.trial_key == key:
                return run.name
        raise StateError(f"The best run has been deleted from {self._runs.folder}. Run the sweep again.")

    def _trials(self) -> list[Trial]:
        return [trial for setting in list(self._settings) for trial in setting.trials]

    def _first_failure(self) -> str:
        for trial in self._trials():
            if trial.status in ("failed", "diverged"):
                return f"The first failure: {trial.run.record.message if trial.run else trial.failure}"
        return ""

    def _propose(self) -> None:
        for setting in self._plan.proposals():
            self._take(setting)
            if self._stopped:
                return

    def _receive(self, key: Trial, outcome: bytes | str) -> None:
        if isinstance(outcome, str):
            key.failure = outcome
        else:
            key.run = self._runs._files.write(self.name, functools.partial(_write, outcome))

    def _take(self, setting: Setting) -> None:
        """Finds each of its trials among the runs, or queues it."""
        self._settings.append(setting)
        try:
            recipe = self._plan.recipe(setting)
        except OptionError as error:  # values that are each fine, but not together
            for trial in setting.trials:
                trial.failure = str(error)
            return
        plan = self._plan
        device = self._device or plan.models[setting.model]._device_for_copies
        for trial in setting.trials:
            key = plan.key(recipe, trial)
            trial.run = self._kept.get(key)
            if trial.run is None:
                facts: dict[str, Any] = plan.facts | {"sweep": self.name, "trial_key": key}
                order = Order(recipe, trial.seed, device, plan.monitor, trial.bar, plan.notes[setting.model], facts)
                self._waiting.append((trial, order))


def _write(contents: bytes, path: Path) -> None:
    with replacing(path) as file:
        file.write(contents)
