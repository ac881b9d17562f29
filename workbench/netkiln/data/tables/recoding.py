"""The encodings that a network's first layers can ask a table for: robust numbers, and categories as indices."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from netkiln.data.encoding.indexed import Indexed
from netkiln.data.encoding.inputs import Categorical, Input, Measured, numbers_in
from netkiln.data.encoding.labels import Labels
from netkiln.data.encoding.ranked import Ranked
from netkiln.data.encoding.scaling import Scaling
from netkiln.data.encoding.targets import Targets
from netkiln.data.report import quoted
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.data.tables.roles import Column, has_many_categories, mostly_repeats
from netkiln.errors import DataError

if TYPE_CHECKING:
    from netkiln.data.tables.dataset import TableDataset


def robust(data: "TableDataset", from_zero: bool) -> TablePreprocessing:
    known = _table_of(data)
    plain = [each for each in known.inputs if type(each) is Measured and each.kind == "number"]
    rows = data.training_sample() if plain else {}
    ranked = {each.name: Ranked.of(each, rows[each.name]) for each in plain}
    targets = _from_zero(data, known.targets) if from_zero and not known.targets.from_zero else known.targets
    return known.with_inputs([ranked.get(each.name, each) for each in known.inputs], targets)


def _from_zero(data: "TableDataset", targets: Targets) -> Targets:
    if targets.scaling is None or not predicts_amounts(data):
        raise DataError(
            f"RobustScaling(from_zero=True) is for amounts that are never negative and not all 0, unlike the target "
            f"{quoted(targets.names)}. Leave that option out."
        )
    mean = targets.scaling.mean
    return dataclasses.replace(targets, scaling=Scaling(np.zeros_like(mean), mean), from_zero=True)


def predicts_amounts(data: "TableDataset") -> bool:
    """Whether each target is an amount that is at least 0 in every training row, and more in some."""
    columns = (numbers_in(data.training_column(name)) for name in data.preprocessing.target_names)
    return data.task == "numbers" and all(each.min() >= 0 < each.max() for each in columns)


def indexed(data: "TableDataset", may_add: bool) -> tuple[TablePreprocessing, list[Column]]:
    """With the columns that had too many categories for one feature each, if their values repeat."""
    known, added = _table_of(data), dict[str, Input]()
    for name in (each.name for each in data.columns if may_add and has_many_categories(each)):
        labels = Labels.of(data.training_column(name))
        if name not in known.columns and mostly_repeats(labels) and len(labels.values) <= Indexed.most:
            added[name] = Indexed.fit(name, labels)
    inputs = [Indexed(**vars(each)) if type(each) is Categorical else each for each in known.inputs]
    if added:  # in the table's order, which is the order of an array's values, but before any text
        order = {each.name: i for i, each in enumerate(data.columns)}
        inputs = sorted([*inputs, *added.values()], key=lambda each: (each.kind == "text", order[each.name]))
    columns = [dataclasses.replace(x, role="input", reason="") if x.name in added else x for x in data.columns]
    return known.with_inputs(inputs), columns


def layout(known: TablePreprocessing) -> dict[str, Any]:
    """As the options of a `TableEmbedding`. It passes on the features of texts, if those are the last."""
    spans = list(zip(known.inputs, known.features, strict=True))
    categories = tuple((at.start, len(each.shares)) for each, at in spans if isinstance(each, Indexed))
    ends = [at.stop for each, at in spans if each.kind != "text"]
    return {"categories": categories, "leading": max(ends, default=0) if known.inputs[-1].kind == "text" else None}


def _table_of(data: "TableDataset") -> TablePreprocessing:
    assert isinstance(data.preprocessing, TablePreprocessing)
    return data.preprocessing
