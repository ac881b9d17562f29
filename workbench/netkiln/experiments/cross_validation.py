"""`CrossValidation`: hands the folds to workers, and sums up their scores."""

import json
from typing import Any

import numpy as np
import pandas as pd

from netkiln.drawing.blocks import Block, Document, Listing, Prose, Section
from netkiln.errors import StateError
from netkiln.evaluation.fold_intervals import fold_interval
from netkiln.experiments.fold_plan import FoldPlan
from netkiln.experiments.workload import Hire, Workload
from netkiln.training.metrics import METRICS, label_of

_COUNTS = ["trained_on", "held_out"]


class CrossValidation(Workload):
    """The result of `nk.cross_validate`, which prints, and shows as a table in a notebook.

    Attributes:
        state: `"running"`, `"finished"`, `"stopped"` or `"failed"`.
        error: Why it failed, or None. If one fold fails there is no result, since the others would flatter the model.

    Example:
        >>> data, model = nk.data.sample("penguins"), nk.Sequential([nk.Dense(3, activation="softmax")])
        >>> result = nk.cross_validate(model, data, folds=3, epochs=1, workers=1, progress=False)
        >>> len(result.folds), list(result.scores.columns)
        (3, ['mean', 'low', 'high', 'baseline'])
    """

    def __init__(self, plan: FoldPlan, hire: Hire) -> None:
        super().__init__(hire)
        self._name, self._count, self._about, self._doubts = plan.name, len(plan.orders), plan.about, plan.doubts
        self._metrics, self._baseline_name = plan.metrics, plan.baseline_name
        self._results: dict[int, dict[str, float]] = {}
        self._waiting.extend(enumerate(plan.orders))

    @property
    def progress(self) -> tuple[int, int]:
        """How many folds have ended, and how many there are."""
        return len(self._results), self._count

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each fold that has ended: how many rows it trained on and held out, and its scores on those."""
        return self._table().reindex(columns=[*_COUNTS, *self._names()])

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each score: its `mean` over the folds, a 95% interval from `low` to `high`, and the `baseline`.

        It is empty until every fold has ended, since the quickest folds are no fair sample.
        """
        table, rows = self._table(), {}
        for name in self._names() if len(table) == self._count else ():
            rows[name] = [*self._interval(table[name], name), table.get(f"baseline_{name}", pd.Series([np.nan])).mean()]
        columns = ["mean", "low", "high", "baseline"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("score")

    def __repr__(self) -> str:
        return repr(self._document())

    def _repr_html_(self) -> str:
        return self._document()._repr_html_()

    def _receive(self, key: int, outcome: bytes | str) -> None:
        if isinstance(outcome, str):  # a mean of the other folds would flatter the model
            raise StateError(f"Fold {key + 1:,} of {self._count:,} failed, so there is no result. {outcome}")
        self._results = self._results | {key + 1: json.loads(outcome)}

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self._results, orient="index").sort_index().rename_axis("fold")

    def _names(self) -> list[str]:
        first, *others = self._metrics
        return [name for name in (first, "log_loss", *others) if any(name in each for each in self._results.values())]

    def _interval(self, values: Any, name: str = "") -> tuple[float, float, float]:
        table = self._table()
        return fold_interval(np.asarray(values), table["held_out"].to_numpy(), table["trained_on"].to_numpy(), name)

    def _document(self) -> Document:
        return Document(f"Cross-validation on {self._name}", [Section("", self._blocks())])

    def _blocks(self) -> list[Block]:
        if (scores := self.scores).empty:
            ending = "{:,} of {:,} folds have ended.".format(*self.progress)
            return [Prose(f"It {'is' if self.state == 'running' else 'has'} {self.state}. {ending}")]
        folds = self.folds
        rows = [
            [label_of(name), _shown(name, mean), f"{_shown(name, low)} to {_shown(name, high)}", _shown(name, baseline)]
            + [" · ".join(_shown(name, each) or "–" for each in folds[name])] * (self._count <= 10)
            for name, mean, low, high, baseline in scores.itertuples()
        ]
        header = ["score", "mean", "95% interval", "baseline", "each fold"][: len(rows[0])]
        doubts = (Prose(each, "warning") for each in self._doubts)
        return [Prose(self._verdict()), Listing(header, rows), *doubts, Prose(self._about, "quiet")]

    def _verdict(self) -> str:
        """By the first score, with each fold set against the baseline on the same rows."""
        name, table = self._metrics[0], self._table()
        gains = (table[name] - table[f"baseline_{name}"]) * (1 if METRICS[name].higher_is_better else -1)
        mean, low, high = self._interval(gains)
        hint = " With so few folds every interval is wide, so try 5." * (self._count < 5 and low <= 0 <= high)
        if low > 0 or high < 0:
            verdict = f"the model does {'better' if mean > 0 else 'worse'} than {self._baseline_name}, beyond chance"
        else:
            verdict = f"these folds cannot tell the model from {self._baseline_name}: the difference may be chance"
        return f"By {name if name == 'accuracy' else label_of(name)}, {verdict}." + hint


def _shown(name: str, value: float) -> str:
    if np.isnan(value):
        return ""
    return (
        f"{value:.1%}" if name == "accuracy" else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")
    )
