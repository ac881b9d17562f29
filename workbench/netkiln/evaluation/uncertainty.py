"""How far a score could move with other rows of the same kind: 95% intervals, and paired tests of two models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

CHANCE = 0.05
FEWEST = 4  # units that resampling takes
_DRAWS, _MOST_DRAWN, _OWN_DRAWS, _MOST_OWN_ROWS = 2000, 1000, 200, 20_000
Numbers = NDArray[Any]


class Estimate(NamedTuple):
    value: float
    low: float = np.nan
    high: float = np.nan

    def through(self, change: Callable[[Any], Any]) -> "Estimate":
        """`change` only rises, or only falls."""
        value, *ends = change(np.array(self)).tolist()
        return Estimate(value, *sorted(ends))


@dataclass(frozen=True)
class Units:
    """What can be taken as independent, and is resampled whole: rows, groups of rows, or stretches of time."""

    kind: Literal["row", "group", "stretch"]
    ids: NDArray[np.intp]  # of each row, from 0

    @classmethod
    def of_rows(cls, rows: int) -> Self:
        return cls("row", np.arange(rows))

    @classmethod
    def of_groups(cls, groups: Numbers) -> Self:
        found = cls("group", np.unique(groups, return_inverse=True)[1])
        return found if len(found) < len(groups) else cls.of_rows(len(groups))

    @classmethod
    def in_time(cls, rows: int, horizon: int = 1) -> Self:
        """Few and long, so that each has little to do with the next. Forecasts within a horizon share their targets."""
        stretches = min(max(min(round(rows**0.4), rows // (3 * max(horizon, 1))), FEWEST), rows)
        return cls("stretch", np.arange(rows) * stretches // rows)

    def __len__(self) -> int:
        return int(self.ids.max(initial=-1)) + 1

    def among(self, rows: Numbers) -> "Units":
        """Of some of the rows."""
        ids = self.ids[rows]
        return Units(self.kind, np.arange(len(ids)) if self.kind == "row" else np.unique(ids, return_inverse=True)[1])

    def sums(self, values: Numbers) -> Numbers:
        return np.bincount(self.ids, values)


def _widening(units: float, chance: float) -> float:
    """Of a variance that is itself estimated from so few units."""
    return float(special.stdtrit(max(units - 1, 1), chance / 2) / special.ndtri(chance / 2)) ** 2


def effective_rows(share: float, influence: Numbers, units: Units, most: float, chance: float = CHANCE) -> float:
    """How many independent trials would give a share as sure as this one (Korn and Graubard 1998).

    `influence` is how much each row moves the share. Where no row does, each unit is taken as one trial.
    """
    count = len(units) if units.kind == "row" else len(np.unique(units.ids[influence != 0])) or len(units)
    if (variance := float(np.square(units.sums(influence)).sum())) < 1e-24:
        return min(most, count)
    rows = share * (1 - share) / variance
    if units.kind == "row":
        return min(most, rows)
    return min(most, max(min(most, rows * (count - 1) / count) / _widening(count, chance), 1))


def of_trials(share: float, trials: float, chance: float = CHANCE) -> Estimate:
    """Clopper and Pearson's interval, which holds with few trials and with shares near 0 or 1."""
    hits, misses = share * trials, (1 - share) * trials
    low = special.betaincinv(hits, misses + 1, chance / 2) if hits > 0 else 0
    high = special.betaincinv(hits + 1, misses, 1 - chance / 2) if misses > 0 else 1
    return Estimate(float(share), float(low), float(high))


def of_share(hits: Numbers, units: Units, tries: Numbers | None = None, chance: float = CHANCE) -> Estimate:
    """Each row has one try, unless `tries` says otherwise. A row's own tries count as one trial at most."""
    tries = np.ones(len(hits)) if tries is None else tries
    if not (total := tries.sum()):
        return Estimate(0, 0, 1)
    share, rows = float(hits.sum() / total), int(np.count_nonzero(tries))
    return of_trials(share, effective_rows(share, (hits - share * tries) / total, units, rows, chance), chance)


def _pooled(units: Units, *values: Numbers) -> list[Numbers]:
    """Sums over units. Very many units are dealt into heaps, which are as independent as they are."""
    sums = [units.sums(each) for each in values]
    if len(units) <= _MOST_DRAWN:
        return sums
    heaps = np.random.default_rng(0).permutation(len(units)) % _MOST_DRAWN
    return [np.bincount(heaps, each) for each in sums]


def of_ratio(value: float, above: Numbers, below: Numbers, units: Units) -> Estimate:
    """For a score that varies as Σ above / Σ below does, such as a mean error: the studentised bootstrap of its log.

    Errors have a long tail, and then the usual bootstrap's intervals end too low.
    """
    if len(units) < FEWEST or not 0 < value < np.inf:
        return Estimate(value)

    def log_and_spread(a: Numbers, b: Numbers) -> tuple[Any, Any]:
        tops, bottoms = a.sum(-1, keepdims=True), b.sum(-1, keepdims=True)
        return np.log(tops / bottoms)[..., 0], np.linalg.norm(a / tops - b / bottoms, axis=-1)

    a, b = _pooled(units, above, below)
    drawn = np.random.default_rng(0).integers(len(a), size=(_DRAWS, len(a)))
    with np.errstate(all="ignore"):
        (middle, spread), (middles, spreads) = log_and_spread(a, b), log_and_spread(a[drawn], b[drawn])
        pivots = (middles - middle) / spreads
        least = -special.stdtrit(len(a) - 1, CHANCE / 2) * np.sqrt(len(a) / (len(a) - 1))
        up, down = np.quantile(np.append(pivots[np.isfinite(pivots)], 0), [CHANCE / 2, 1 - CHANCE / 2])
        # A draw of a few units that happen to be alike has hardly any spread, and so a pivot without bound.
        reach = np.array([-np.clip(down, least, 2 * least), np.clip(-up, least, 4 * least)])
        return Estimate(value, *(value * np.exp(spread * reach)).tolist())


def of_mean(values: Numbers, units: Units) -> Estimate:
    """Student's interval, for values of either sign."""
    mean, count = float(values.mean()), len(units)
    if count < 2:
        return Estimate(mean)
    spread = np.linalg.norm(units.sums(values - mean)) / len(values) * np.sqrt(count / (count - 1))
    reach = float(-special.stdtrit(count - 1, CHANCE / 2) * spread)
    return Estimate(mean, mean - reach, mean + reach)


def of_anything(score: Callable[[Numbers], float], units: Units) -> Estimate:
    """The percentile bootstrap of `score(rows)`. Of very many rows it draws fewer, and scales the spread down."""
    value, count, random = score(np.arange(len(units.ids))), len(units), np.random.default_rng(0)
    if count < FEWEST:
        return Estimate(value)
    drawn = min(max(count * _MOST_OWN_ROWS // len(units.ids), 30), count)
    order, sizes, found = np.argsort(units.ids, kind="stable"), np.bincount(units.ids), []
    starts = sizes.cumsum() - sizes
    for _ in range(_OWN_DRAWS):
        taken = sizes[chosen := random.integers(count, size=drawn)]
        try:
            found.append(
                score(order[np.repeat(starts[chosen] - taken.cumsum() + taken, taken) + np.arange(taken.sum())])
            )
        except (ValueError, ArithmeticError):  # a draw may lack a rare class
            found.append(np.nan)
    if np.isnan(found).mean() > CHANCE:
        return Estimate(value)
    stretch = np.sqrt(drawn / (count - 1) * _widening(count, CHANCE))
    ends = np.nanquantile(found, [CHANCE / 2, 1 - CHANCE / 2]) - value
    return Estimate(value, value + stretch * min(ends[0], 0), value + stretch * max(ends[1], 0))


def p_value(differences: Numbers, units: Units) -> float:
    """How often two equally good models would differ this much, from each row's difference between their errors.

    Each unit's difference is given either sign. Stretches of time are too few for that, but long enough for a t-test.
    """
    (sums,) = _pooled(units, differences)
    if not np.isfinite(sums).all():
        return np.nan
    if units.kind == "stretch" and len(sums) >= FEWEST and sums.std() > 0:
        t = abs(sums.mean()) / sums.std(ddof=1) * np.sqrt(len(sums))
        return float(2 * special.stdtr(len(sums) - 1, -t))
    sums = sums[sums != 0]
    if is_exact := len(sums) <= 12:
        signs = np.arange(2 ** len(sums))[:, None] >> np.arange(len(sums)) & 1
    else:
        signs = np.random.default_rng(0).integers(2, size=(2 * _DRAWS, len(sums)), dtype=np.int8)
    as_large = np.abs((2.0 * signs - 1) @ sums) >= abs(sums.sum()) * (1 - 1e-9)
    return float(as_large.mean() if is_exact else (as_large.sum() + 1) / (len(as_large) + 1))
