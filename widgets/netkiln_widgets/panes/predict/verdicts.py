"""A model's answer to each row, as blocks: the likeliest classes, or numbers with their intervals."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import netkiln as nk
from netkiln.data.autoencoding_dataset import AutoencodingPreprocessing
from netkiln.drawing.blocks import Block, Listing, Prose
from netkiln.drawing.charts import figures
from netkiln.drawing.svg import BLUE, shortened
from netkiln.errors import DataError
from netkiln.explanations.answers import Answers
from netkiln.running.inputs import Inputs

TOP_CLASSES, _MOST_NUMBERS, _LEVEL = 5, 24, 0.9


def markup(value: object) -> str:
    """What cannot be seen, such as a new line or a lone space, is spelled out."""
    text = {" ": "space", "\n": "new line"}.get(str(value), str(value))
    return html.escape(shortened(text if text.isprintable() else repr(text)[1:-1], 200))


@dataclass(frozen=True)
class Verdict:
    subject: str
    answer: object

    def text(self) -> str:
        return f"{self.subject}: {self.answer}"

    def html(self) -> str:
        return f'<div class="nk-verdict"><span>{markup(self.subject)}</span><b>{markup(self.answer)}</b></div>'


@dataclass(frozen=True)
class Chances:
    """A bar for each share of 1."""

    labels: Sequence[object]
    shares: Sequence[float]
    colours: Sequence[str] = ()

    @classmethod
    def likeliest(cls, labels: Sequence[object], shares: NDArray[Any]) -> "Chances":
        """Up to three classes keep their order, so that the bars do not jump while a value moves."""
        top = np.argsort(-shares, kind="stable")[:TOP_CLASSES] if len(labels) > 3 else range(len(labels))
        return cls([labels[i] for i in top], [float(shares[i]) for i in top])

    def text(self) -> str:
        return ", ".join(map("{} {:.0%}".format, self.labels, self.shares))

    def html(self) -> str:
        rows = zip(self.labels, self.shares, self.colours or [BLUE] * len(self.labels), strict=True)
        cells = (
            f'<span title="{markup(label)}">{markup(label)}</span>'
            f'<div><i style="width:{share:.1%};background:{colour}"></i></div><span>{percent(share)}</span>'
            for label, share, colour in rows
        )
        return f'<div class="nk-chances">{"".join(cells)}</div>'


@dataclass(frozen=True)
class Panels:
    """Columns of blocks, side by side as far as there is room."""

    columns: Sequence[Sequence[Block]]

    def text(self) -> str:
        return "\n".join(block.text() for each in self.columns for block in each)

    def html(self) -> str:
        inner = (f"<div>{''.join(block.html() for block in each)}</div>" for each in self.columns)
        return f'<div class="nk-panels">{"".join(inner)}</div>'


def percent(share: float) -> str:
    return "&gt;99.9%" if share >= 0.9995 else "&lt;0.1%" if share < 0.0005 else f"{share:.1%}"


def verdicts(model: nk.Model, rows: Any) -> list[list[Block]]:
    """For rows as `predict` takes them."""
    if (known := model.preprocessing) is None:
        ports = model._network.outputs
        return [
            [block for each in row for block in each]
            for row in zip(*(_of_output(model, rows, x.name) for x in ports), strict=True)
        ]
    if isinstance(known, AutoencodingPreprocessing):
        given = np.asarray(known.encode_inputs(rows))
        errors = np.sqrt(np.mean((copies(model, rows) - given.reshape(len(given), -1)) ** 2, axis=1))
        return [[Verdict("reconstruction error", figures(each, 3))] for each in errors]
    if known.task == "classes":
        frame, notes = model.predict(rows, probabilities=True), list[Block]()
        if model.decision_threshold:
            words = f"It answers {known.classes[known.scored]} from a probability of {model.decision_threshold:.1%}."
            notes.append(Prose(words, "quiet"))
        pairs = zip(frame.iloc[:, 0], _finite(frame.iloc[:, 1:].to_numpy()), strict=True)
        return [[Verdict(known.target_names[0], x), Chances.likeliest(known.classes, y), *notes] for x, y in pairs]
    found = np.asarray(model.predict(rows, intervals=_LEVEL if model._calibration.held_out else None), float)
    return [_of_numbers(known.target_names, each) for each in _finite(found).reshape(len(found), known.outputs, -1)]


def copies(model: nk.Model, rows: Any) -> NDArray[Any]:
    """What an autoencoder makes of the rows, in the network's scale."""
    assert model.preprocessing
    return np.asarray(model.predict(rows))[:, -model.preprocessing.outputs :]


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(values).all():
        raise DataError("The model gives infinite or undefined numbers for this. Try values nearer the usual ones.")
    return values


def _of_output(model: nk.Model, rows: Any, name: str) -> list[list[Block]]:
    """Of a model that was fitted on arrays, whose classes and numbers have no names."""
    answers = Answers(model._state, None, model.loss, name, None)
    found = answers(Inputs.of(rows, model._network))
    if answers.has_classes:
        subject = "class" if len(model._network.outputs) == 1 else name
        return [[Verdict(subject, each.argmax()), Chances.likeliest(answers.names, each)] for each in found]
    return [_of_numbers([*map(answers.title, answers.names)], each[:, None]) for each in found]


def _of_numbers(names: Sequence[str], values: NDArray[Any]) -> list[Block]:
    """Each of `values` is a prediction, perhaps with the two ends of its interval."""
    spelled = [(figures(x), " to ".join(map(figures, ends))) for x, *ends in values[:_MOST_NUMBERS]]
    blocks, has_intervals = list[Block](), values.shape[1] > 1
    if len(names) > 3:
        rows = [[name, *each[: 1 + has_intervals]] for name, each in zip(names, spelled, strict=False)]
        blocks.append(Listing(["", "prediction", *[f"{_LEVEL:.0%} interval"] * has_intervals], rows))
        return blocks + [Prose(f"These are the first {len(rows)} of {len(names):,}.", "quiet")] * (
            len(rows) < len(names)
        )
    for name, (value, ends) in zip(names, spelled, strict=True):
        blocks += [Verdict(name, value), *[Prose(f"{_LEVEL:.0%} interval: {ends}", "quiet")] * has_intervals]
    return blocks
