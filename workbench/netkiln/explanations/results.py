"""What `model.explain` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from netkiln.drawing.blocks import Document, Section
from netkiln.explanations import sections
from netkiln.explanations.background import AVERAGE


@dataclass(repr=False, eq=False)
class Reasons(Document):
    """Why a model predicts what it does for some rows.

    `model.explain(rows)` gives one. Print it, or end a notebook's cell with it to get the charts. An attribute that
    does not apply to the kind of data is None.

    Without a background, a sequence is compared with each column's training mean at every step. With many series, a
    window is compared with others that are scaled to its size. Recordings of unequal length are compared tenth by
    tenth. A model that answers at every step is explained at its last.

    Attributes:
        predictions: A DataFrame with a row for each: what is `explained`, such as "probability of cancer", its
            `prediction`, and the `average` prediction that it is compared with. Pictures have no average.
        contributions: A DataFrame (rows, columns) of Shapley values. A row's contributions add up to its prediction
            minus the average. A category, a date or a text is one column, however it is encoded.
        values: For a table, a DataFrame of the rows' own values in those columns.
        steps: For sequences, a DataFrame (rows, steps) of contributions that add up in the same way.
        words: For text, a DataFrame with the `row`, `column`, `word` and `contribution` of each word or character.
            The words share the difference from the same row with no text.
        pictures: An array (rows, height, width, channels) of the pictures as the model gets them.
        saliency: An array (rows, height, width) of the size of the answer's gradient at each pixel, in the channel
            where it is largest. For a class, the answer is its log-odds, which has a gradient even when it is sure.
        grad_cam: An array (rows, height, width) from 0 to 1 of where the evidence for the answer lies. It multiplies
            a layer's output at each place by the gradient there, and keeps the positive sums. That is Grad-CAM before
            global average pooling, and its variant HiResCAM before `nk.Flatten`. By default the layer is the last
            whose output is at least 4 by 4, pooling aside, also inside a pretrained base. In a transformer, the map
            is of the patches that go into the last attention, each minus the mean patch.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 2))
        >>> data = nk.data.table({"a": x[:, 0], "b": x[:, 1], "y": 3 * x[:, 0] - x[:, 1]}, target="y")
        >>> model = nk.Sequential([nk.Dense(1)], seed=0)
        >>> history = model.fit(data, epochs=10, optimizer=nk.SGD(0.2), progress=False)
        >>> reasons = model.explain({"a": 1.0, "b": 2.0}, background={"a": 0.0, "b": 0.0})
        >>> reasons.contributions.round(2).to_dict("records")
        [{'a': 3.0, 'b': -2.0}]
    """

    predictions: pd.DataFrame
    contributions: pd.DataFrame | None = None
    values: pd.DataFrame | None = None
    steps: pd.DataFrame | None = None
    words: pd.DataFrame | None = None
    pictures: NDArray[Any] | None = None
    saliency: NDArray[Any] | None = None
    grad_cam: NDArray[Any] | None = None
    notes: list[str] = field(default_factory=list)
    title: str = "Reasons for single predictions"
    _against: str = AVERAGE

    def __len__(self) -> int:
        return len(self.predictions)

    @cached_property
    def sections(self) -> list[Section]:  # type: ignore[override]
        return sections.of_reasons(self)


@dataclass(repr=False, eq=False)
class Explanation(Document):
    """What a model relies on overall.

    `model.explain(data)` gives one. Print it, or end a notebook's cell with it to get the charts. An attribute that
    does not apply to the kind of data is None, and `effects` is then empty.

    Attributes:
        importance: A DataFrame with a row for each column, the most important first. Its `importance` is how much the
            error rises when the column is shuffled among the rows, with a 95% interval from `low` to `high`. The
            error is the log loss for classes, and the RMSE in the target's units for numbers. With many series, each
            counts in the RMSE as if it were of the mean size.
        effects: A dict with a DataFrame for each column: the mean prediction if every row had a given value there.
            The values are the commonest 20 categories, or 20 numbers across the middle 98% of the training rows.
        steps: For sequences, a DataFrame like `importance`, with a row for each step or run of steps. A sound's steps
            are in seconds, and its columns are bands in hertz.
        words: For free text, a DataFrame of the words that matter most: how many `texts` have each, and its `effect`,
            which is the mean change that it makes to their prediction.
        examples: For pictures, the `Reasons` for five of them, with their saliency and Grad-CAM.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 2))
        >>> data = nk.data.table({"a": x[:, 0], "b": x[:, 1], "y": 3 * x[:, 0] - x[:, 1]}, target="y")
        >>> model = nk.Sequential([nk.Dense(1)], seed=0)
        >>> history = model.fit(data, epochs=10, optimizer=nk.SGD(0.2), progress=False)
        >>> model.explain(data).importance.index.tolist()
        ['a', 'b']
    """

    importance: pd.DataFrame | None = None
    effects: dict[Any, pd.DataFrame] = field(default_factory=dict)
    steps: pd.DataFrame | None = None
    words: pd.DataFrame | None = None
    examples: Reasons | None = None
    error: str = ""  # what rises
    rows: str = ""  # what that is measured on
    title: str = "What the model relies on"

    @cached_property
    def sections(self) -> list[Section]:  # type: ignore[override]
        return sections.of_explanation(self)
