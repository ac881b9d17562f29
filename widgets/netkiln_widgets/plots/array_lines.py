"""What `nk.plot` draws as lines: a vector, or pandas columns along their index."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from netkiln.drawing.svg import CLASS_COLOURS


class Lines(NamedTuple):
    curves: list[tuple[str, NDArray[Any]]]  # with their labels; a single line has an empty one
    along: pd.Index

    @property
    def has_dates(self) -> bool:
        return isinstance(self.along, pd.DatetimeIndex)

    @property
    def label(self) -> str:
        return ("" if self.has_dates else "Index") if self.along.name is None else str(self.along.name)

    def places(self, kept: NDArray[np.intp]) -> NDArray[Any]:
        """Dates are as their own clocks show them."""
        chosen = self.along[kept]
        return np.asarray(chosen.tz_localize(None) if self.has_dates else chosen.astype(float))

    def shares(self) -> NDArray[Any]:
        """How far along each value lies, from 0 to 1."""
        places = self.places(np.arange(len(self.along))).astype(float)
        return (places - places[0]) / (places[-1] - places[0] or 1)

    def ends(self) -> tuple[str, str]:
        first, last = self.along[[0, -1]].astype(str)
        return first, last if self.has_dates else f"{self.along.name or 'index'} {last}"


def lines_of(given: Any, values: NDArray[Any]) -> Lines | None:
    """None for a heat map. A table of correlations or of counts stays one, since both of its axes are alike."""
    index = given.index if isinstance(given, pd.Series | pd.DataFrame) else pd.Index([], object)
    has_dates = isinstance(index, pd.DatetimeIndex)
    runs = (has_dates or index.dtype.kind in "iuf") and index.is_monotonic_increasing
    if values.ndim == 1:
        return Lines([("", values)], index if runs else pd.RangeIndex(len(values)))
    if (
        runs
        and (has_dates or index.name)
        and given.columns.inferred_type == "string"
        and len(values.T) <= len(CLASS_COLOURS)
    ):
        return Lines([*zip(given.columns, values.T, strict=True)], index)
    return None
