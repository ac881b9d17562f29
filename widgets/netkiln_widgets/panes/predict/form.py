"""A field for each column of a table. The answer and its reasons follow as a value moves."""

import math
from typing import Any

import numpy as np
import pandas as pd

import netkiln as nk
from netkiln.captured_warnings import caught_warnings
from netkiln.data.autoencoding_dataset import AutoencodingPreprocessing
from netkiln.data.encoding.inputs import numbers_in
from netkiln.data.numeric.dataset import ArrayPreprocessing
from netkiln.data.report import short
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.drawing.blocks import Block, Prose, Section
from netkiln.errors import DataError, OptionError
from netkiln.explanations.sections import of_row
from netkiln.network.ports import open_shape
from netkiln_widgets.controls.elements import button, column, on_change, row, set_visible
from netkiln_widgets.controls.value_fields import ValueField, ValueFields, slider
from netkiln_widgets.panes.predict.mode import LiveSheet, PredictMode, inputs_of
from netkiln_widgets.panes.predict.verdicts import verdicts

MOST_FIELDS, _LONGEST_MENU, _MOST_SUGGESTIONS = 300, 200, 2000
_MISSING = "(missing)"


class FormMode(PredictMode):
    title, tooltip = "Form", "Set each input, and see the answer and its reasons"

    @staticmethod
    def suits(model: nk.Model) -> bool:
        known, network = inputs_of(model), model._network
        if isinstance(known, TablePreprocessing):
            return len(known.inputs) <= MOST_FIELDS
        shapes: Any = [open_shape(each.shape) for each in (*network.inputs, *network.outputs)]
        if not isinstance(known, ArrayPreprocessing | None) or any(len(x) != 1 or None in x for x in shapes):
            return False
        return sum(x[0] for x in shapes[: len(network.inputs)]) <= MOST_FIELDS

    def build(self) -> None:
        known = inputs_of(self.model)
        self._table = known if isinstance(known, TablePreprocessing) else None
        self.fields = ValueFields([*map(_field_of, self._table.inputs)] if self._table else _numbered(self.model))
        self.reset = button("Reset", "Put the first values back", self.handler(self.fields.reset))
        self.example = button("Example", "Fill in a row from the held-out part of the data", self.handler(self._fill))
        self.answer, self.reasons = LiveSheet(self), LiveSheet(self)
        on_change(self.fields, self.redraw)
        asking = column([self.fields, row([self.reset, self.example], "form")], "asking")
        self.widget = row([asking, column([self.answer, self.reasons], "answering")], "trying")

    def refresh(self) -> None:
        set_visible(self.example, self.held_out() is not None)
        typed = tuple(self.fields.value)
        self.answer.ask(self._answer, typed)
        self.reasons.ask(self._reasons, typed)

    def _is_blank(self, typed: tuple[str, ...]) -> bool:
        return all(each.kind == "text" for each in self.fields.fields) and not "".join(typed).strip()

    def _answer(self, typed: tuple[str, ...]) -> list[Block]:
        if self._is_blank(typed):
            return [Prose("Type a text to see the answer, and the words that it rests on.", "quiet")]
        return verdicts(self.model, self._row(typed))[0]

    def _reasons(self, typed: tuple[str, ...]) -> list[Block]:
        if self._is_blank(typed) or isinstance(self.model.preprocessing, AutoencodingPreprocessing):
            return []
        try:
            with caught_warnings():  # the answer shows them, as it does a value that is refused
                reasons = self.model.explain(self._row(typed))
        except (OptionError, DataError):
            return []
        blocks = of_row(reasons, 0)
        if len(typed) == 1:  # whose one bar would say nothing
            del blocks[1]
        return [Section("Why", blocks)]

    def _row(self, typed: tuple[str, ...]) -> Any:
        pairs = [*zip(self.fields.fields, typed, strict=True)]
        if self._table:
            inputs = zip(self._table.inputs, pairs, strict=True)
            return pd.DataFrame({each.name: _cell(each, *pair) for each, pair in inputs})
        numbers = np.array([[field.number(text) for field, text in pairs]])
        if self.model.preprocessing:
            return numbers
        for field, _ in (pair for pair in pairs if not pair[1].strip()):
            raise OptionError(f"Type a number for {field.label}. This model cannot fill a gap.")
        ports = self.model._network.inputs
        parts = np.split(numbers, np.cumsum([open_shape(each.shape) for each in ports])[:-1], axis=1)
        return {each.name: part for each, part in zip(ports, parts, strict=True)}

    def _fill(self) -> None:
        if (rows := self.held_out()) is None:
            return
        one = self.some_of(rows, 1)
        if self._table:
            self.fields.value = [_spelled(each, one[each.name]) for each in self._table.inputs]
        else:
            self.fields.value = ["" if math.isnan(each) else f"{each:.6g}" for each in np.ravel(one)]


def _field_of(each: Any) -> ValueField:
    """It starts at the training rows' median, or at their commonest category."""
    name = str(each.name)
    if each.kind == "text":
        return ValueField(name, "text", hint="Type or paste a text")
    if each.kind == "category":
        labels = [*map(str, each.categories), *[_MISSING] * (len(each.shares) > len(each.categories))]
        common = [labels[i] for i in np.argsort(-each.shares, kind="stable")[:_MOST_SUGGESTIONS]]
        if len(labels) <= _LONGEST_MENU:
            return ValueField(name, "choice", common[0], choices=labels)
        return ValueField(name, "line", common[0], choices=common, hint=f"One of {len(labels):,} categories")
    if each.kind == "period":
        return ValueField(name, "line", f"{each.fill[0]:.0f}-{each.fill[-1] if len(each.fill) > 1 else 1:02.0f}")
    numbers = [float(x[0]) for x in (each.fill, each.low, each.high)]
    if each.kind == "date":
        middle, first, last = (_moment(x, whole_days=numbers[1] % 86_400 == numbers[2] % 86_400 == 0) for x in numbers)
        return ValueField(name, "line", middle, hint=f"Trained on {first} to {last}")
    start, low, high = [*map(int, numbers)] if all(x.is_integer() for x in numbers) else numbers
    return slider(name, start, low, high, f"Trained on {low:g} to {high:g}. Leave it empty if it is unknown.")


def _moment(seconds: float, *, whole_days: bool = False) -> str:
    return str(np.datetime64(round(seconds), "s").astype("M8[D]" if whole_days else "M8[s]")).replace("T", " ")


def _numbered(model: nk.Model) -> list[ValueField]:
    """Arrays have no names. Their sliders reach three standard deviations."""
    if isinstance(known := inputs_of(model), ArrayPreprocessing):
        spreads = zip(known.input_names, known.fill.tolist(), (3 * known.scaling.scale).tolist(), strict=True)
        return [slider(name, mean, mean - reach, mean + reach) for name, mean, reach in spreads]
    return [
        ValueField(f"{port.name}[{i}]", "number", "0")
        if port.dtype == "int32"
        else slider(f"{port.name}[{i}]", 0.0, -3.0, 3.0)
        for port in model._network.inputs
        for i in range(open_shape(port.shape)[0] or 0)
    ]


def _cell(each: Any, field: ValueField, typed: str) -> pd.Series:
    if each.kind == "number":
        return pd.Series([field.number(typed)])
    if each.kind == "date":
        try:
            return pd.Series([np.datetime64(typed.strip() or "NaT", "s")])
        except ValueError:
            raise OptionError(f"{field.label} takes a date such as {field.start}, not {short(typed)}.") from None
    if each.kind == "category":
        labels = {"": None, _MISSING: None} | {str(label): label for label in each.categories}
        return pd.Series([labels.get(typed, typed)], dtype=object)
    return pd.Series([typed], dtype=object)


def _spelled(each: Any, cell: pd.Series) -> str:
    if pd.isna(value := cell.iloc[0]):
        return _MISSING * (each.kind == "category")
    if each.kind == "date":
        return _moment(numbers_in(cell)[0]).removesuffix(" 00:00:00")
    if each.kind == "category":
        return str(next((label for label in each.categories if label == value), value))
    if each.kind == "number":  # a duration's is its seconds
        return f"{(number := numbers_in(cell)[0]):.{15 if number.is_integer() else 7}g}"
    return str(value)
