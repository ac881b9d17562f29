"""What a sweep varies: lists of values, and ranges. A space of lists alone is a grid."""

import itertools
import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from netkiln.arguments import advising
from netkiln.errors import OptionError
from netkiln.experiments.record import KeptRun, plain
from netkiln.experiments.trial_config import TrialConfig
from netkiln.options import Option

MOST_VALUES = 200


@advising
@dataclass(frozen=True)
class Range:
    """A range of values for `nk.sweep` to search, in place of a list.

    It needs the package `optuna`, whose TPE sampler proposes the settings. It gives whole numbers for an option that
    takes those.

    The first 10 tries are random, and can all run at once. Each later one is informed by all the earlier tries except
    the latest quarter (at least 4), which may still be running. So the result does not depend on the number of workers
    or on their speed, and no more than those tries, times the seeds and the models, run at once.

    Args:
        low: The smallest value.
        high: The largest value.
        log: Whether each power of ten is as likely as another, which suits a learning rate. `low` must then be above 0.

    Example:
        >>> space = {"learning_rate": nk.Range(1e-4, 1e-1, log=True), "layers.0.units": nk.Range(8, 128)}
        >>> space["layers.0.units"]
        Range(low=8, high=128, log=False)
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False

    def __post_init__(self) -> None:
        log = Option("log", "flag").check(self.log, "Range")
        Option("low", "number", above=0 if log else None).check(self.low, "Range with log=True" if log else "Range")
        Option("high", "number", above=self.low).check(self.high, "Range")


Space = dict[str, list[Any] | Range]


@dataclass(eq=False)
class Trial:
    """One setting with one seed."""

    seed: int
    bar: list[float] = field(default_factory=list)  # for each epoch, the badness beyond which it is pruned
    run: KeptRun | None = None
    failure: str = ""

    @property
    def status(self) -> str:
        """Empty until it has ended."""
        return self.run.record.status if self.run else "failed" if self.failure else ""


@dataclass(eq=False)
class Setting:
    model: str | None  # its name, where several are compared
    values: dict[str, Any]
    trials: list[Trial]

    @property
    def ended(self) -> bool:
        return all(each.status for each in self.trials)

    @property
    def finished(self) -> list[KeptRun]:
        return [each.run for each in self.trials if each.run and each.status == "finished"]

    @property
    def shown(self) -> dict[str, Any]:
        named = {} if self.model is None else {"model": self.model}
        return named | {path: plain(value) for path, value in self.values.items()}


def checked_space(given: Any, recipes: Mapping[str | None, TrialConfig]) -> Space:
    """Tries each value in each model now, so that a mistake does not wait for its trial."""
    if not isinstance(given, Mapping) or not all(isinstance(path, str) for path in given):
        raise OptionError(f'What a sweep varies is a dict, such as {{"batch_size": [16, 64]}}, not {given!r:.80}.')
    space = {path: _checked_values(path, values) for path, values in given.items()}
    first = {path: _ends(values)[0] for path, values in space.items()}
    for (name, recipe), (path, values) in itertools.product(recipes.items(), space.items()):
        try:
            made = [recipe.varied(first | {path: value}) for value in _ends(values)]
        except OptionError as error:
            raise OptionError(f"{'' if name is None else f'In the model {name!r}: '}{error}") from None
        if isinstance(values, Range):
            kind = int if isinstance(made[0].value_at(path), numbers.Integral) else float
            space[path] = Range(kind(values.low), kind(values.high), log=values.log)
        elif any(a.config == b.config for a, b in itertools.combinations(made, 2)):
            raise OptionError(f"{path} has the same value twice. To repeat a setting, use seeds=.")
    return space


def samples(space: Space) -> Iterator[dict[str, Any]]:
    """Settings among which is every listed value, and each end of each range."""
    first = {path: _ends(values)[0] for path, values in space.items()}
    yield first
    yield from (first | {path: value} for path, values in space.items() for value in _ends(values)[1:])


def _checked_values(path: str, values: Any) -> list[Any] | Range:
    if isinstance(values, Range):
        return values
    if path == "seed":
        raise OptionError("Seeds are not a setting. Use seeds=3, or seeds=[0, 7].")
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if not isinstance(values, list | tuple | range) or not values:
        raise OptionError(f"The values of {path} must be a list that is not empty, or an nk.Range, not {values!r:.80}.")
    if len(values) > MOST_VALUES:
        raise OptionError(f"{path} has {len(values):,} values, and the limit is {MOST_VALUES}. Use an nk.Range.")
    return list(values)


def _ends(values: list[Any] | Range) -> list[Any]:
    return [values.low, values.high] if isinstance(values, Range) else values


class GridSearch:
    """Every combination of the values."""

    def __init__(self, model: str | None, space: Space, seeds: list[int]) -> None:
        self._lists = {path: _ends(values) for path, values in space.items()}
        self._model, self._seeds = model, seeds
        self.count = math.prod(map(len, self._lists.values()))
        self._left = itertools.product(*self._lists.values())

    def proposals(self) -> Iterator[Setting]:
        """The settings that can be tried now, and have not been proposed yet."""
        for values in self._left:
            yield Setting(self._model, dict(zip(self._lists, values, strict=True)), [Trial(s) for s in self._seeds])
