"""Ranges, searched by Optuna's TPE sampler, with the median rule to prune trials that fall behind."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from netkiln.errors import OptionError
from netkiln.experiments.monitor import Monitor
from netkiln.experiments.space import Range, Setting, Space, Trial

RANDOM_TRIES = 10
_LEAST_LAG = 4
_LEAST_TO_PRUNE = 3  # finished settings


def known_by(number: int) -> int:
    """How many of the first tries inform this one. The others may still be running.

    It depends on neither the workers nor their speed. So a search gives the same table anywhere, and resumes by
    proposing the same settings again.
    """
    return 0 if number < RANDOM_TRIES else number - max(_LEAST_LAG, number // 4)


def median_bar(curves: list[list[float]]) -> list[float]:
    """For each epoch, the median of the curves that reach it. There is none in the first quarter of the epochs."""
    if len(curves) < _LEAST_TO_PRUNE:
        return []
    epochs = max(map(len, curves))
    reached = ([curve[epoch] for curve in curves if epoch < len(curve)] for epoch in range(epochs))
    return [math.inf if epoch < epochs // 4 else float(np.median(each)) for epoch, each in enumerate(reached)]


class Search:
    def __init__(
        self, model: str | None, space: Space, seeds: list[int], tries: int, monitor: Monitor, prune: bool
    ) -> None:
        try:
            import optuna
        except ImportError:
            raise OptionError("A range is searched by Optuna. Install it with: pip install optuna") from None
        self._optuna, self.count = optuna, tries
        self._model, self._space, self._seeds, self._monitor, self._prune = model, space, seeds, monitor, prune
        self._asked: list[tuple[Any, Setting]] = []
        self._by_values: dict[Any, Setting] = {}
        self._told = 0
        # The constant liar takes each try that has not been told for a bad one, and here that is a quarter of them.
        sampler = optuna.samplers.TPESampler(n_startup_trials=known_by(RANDOM_TRIES), constant_liar=False, seed=0)
        with self._quiet():
            self._study = optuna.create_study(sampler=sampler)

    def proposals(self) -> Iterator[Setting]:
        """The settings that can be tried now, and have not been proposed yet."""
        while len(self._asked) < self._tries_in_all:
            known = known_by(len(self._asked))
            if not all(setting.ended for _, setting in self._asked[self._told : known]):
                return
            with self._quiet():
                for asked, setting in self._asked[self._told : known]:
                    self._tell(asked, setting)
                self._told = known
                asked = self._study.ask()
                values = {path: self._suggest(asked, path, values) for path, values in self._space.items()}
            again = self._by_values.get(key := tuple(asked.params.values()))
            setting = self._by_values[key] = again or Setting(self._model, values, self._trials())
            self._asked.append((asked, setting))
            if again:
                self.count -= 1
            else:
                yield setting

    @property
    def _tries_in_all(self) -> int:
        """`count` leaves out the tries that repeated a setting."""
        return self.count + len(self._asked) - len(self._by_values)

    def _suggest(self, asked: Any, path: str, values: list[Any] | Range) -> Any:
        if not isinstance(values, Range):
            return values[asked.suggest_categorical(path, list(range(len(values))))]
        suggest = asked.suggest_int if isinstance(values.low, int) else asked.suggest_float
        return suggest(path, values.low, values.high, log=values.log)

    def _trials(self) -> list[Trial]:
        """Each is held against the same seed of the earlier settings."""
        earlier = dict.fromkeys(setting for _, setting in self._asked[: self._told] if self._prune)
        whole = [setting.finished for setting in earlier if len(setting.finished) == len(self._seeds)]
        return [
            Trial(seed, bar=median_bar([self._monitor.curve(runs[index]) for runs in whole]))
            for index, seed in enumerate(self._seeds)
        ]

    def _tell(self, asked: Any, setting: Setting) -> None:
        statuses = {trial.status for trial in setting.trials}
        if statuses - {"finished", "pruned"}:  # the sampler ignores a failure, and would propose its like again
            self._study.tell(asked, math.inf)
            return
        runs = [trial.run for trial in setting.trials if trial.run]
        mean = float(np.mean([self._monitor.badness(run) for run in runs]))
        if "pruned" in statuses:
            asked.report(mean, min(run.record.epochs for run in runs))
            self._study.tell(asked, state=self._optuna.trial.TrialState.PRUNED)
        else:
            self._study.tell(asked, mean)

    @contextlib.contextmanager
    def _quiet(self) -> Iterator[None]:
        logging = self._optuna.logging
        level = logging.get_verbosity()
        logging.set_verbosity(logging.WARNING)
        try:
            yield
        finally:
            logging.set_verbosity(level)
