"""Many labelled fields as one widget, which tells of each key and each move of a slider."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import anywidget
import traitlets

from netkiln.data.report import short
from netkiln.errors import OptionError
from netkiln_widgets.controls.listening import module_of

MOST_CHARACTERS = 20_000


class ValueField(NamedTuple):
    """A number with a `span` has a slider. A line with `choices` suggests them."""

    label: str
    kind: Literal["number", "choice", "line", "text"]
    start: str = ""
    span: tuple[float, float, float] | None = None  # the lowest, the highest and the step
    choices: Sequence[str] = ()
    hint: str = ""

    def number(self, typed: str) -> float:
        """NaN for an empty field."""
        try:
            if not typed.strip() or math.isfinite(float(typed)):
                return float(typed.strip() or "nan")
        except ValueError:
            pass
        raise OptionError(f"{self.label} takes a number, such as {self.start or 1}, not {short(typed)}.")


def slider(label: str, start: float, low: float, high: float, hint: str = "") -> ValueField:
    """It has 100 to 1,000 round steps; or whole ones, if the three numbers are whole."""
    if not 1e-200 < high - low < 1e200:
        return ValueField(label, "number", f"{start:.12g}", hint=hint)
    step = 10.0 ** math.floor(math.log10((high - low) / 100))
    step = max(step, 1) if all(isinstance(each, int) for each in (start, low, high)) else step
    start, low, high = (round(each / step) * step for each in (start, low, high))
    return ValueField(label, "number", f"{start:.12g}", (float(f"{low:.12g}"), float(f"{high:.12g}"), step), hint=hint)


class ValueFields(anywidget.AnyWidget):
    _esm = module_of(Path(__file__).with_suffix(".js"))

    described = traitlets.List(traitlets.Dict()).tag(sync=True)
    value = traitlets.List(traitlets.Unicode()).tag(sync=True)  # as typed

    def __init__(self, fields: Sequence[ValueField]) -> None:
        self.fields = fields
        described: list[dict[str, Any]] = [each._asdict() | {"most": MOST_CHARACTERS} for each in fields]
        super().__init__(described=described, value=[each.start for each in fields])

    def reset(self) -> None:
        self.value = [each.start for each in self.fields]
