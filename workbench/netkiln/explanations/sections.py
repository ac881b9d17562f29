"""Explanations in words and charts."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from netkiln.data.report import count, listed
from netkiln.drawing.blocks import Block, Either, Figure, Figures, Listing, Prose, Section, Shaded
from netkiln.drawing.charts import Axes, bar_chart, figures
from netkiln.drawing.images import is_picture, thumbnail
from netkiln.drawing.svg import BLUE, GREY, ORANGE, shortened

if TYPE_CHECKING:
    from netkiln.explanations.results import Explanation, Reasons

SHOWN_ROWS, COLUMNS, _LARGEST, _BARS = 5, 15, 5, 200
_SIDE, _WIDE, _HEAT = 176, (660, 200), np.array([1, 0.6, 0])
_CHANCE = "probability of "


def in_words(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1000 <= abs(float(value)) < 1e4 else figures(float(value))  # a year has no comma
    text = str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else " ".join(str(value).split())
    return shortened(text or repr(value), 40)


def _amounts(values: Any, like: Any, sign: str = "") -> list[str]:
    """With three digits for the largest of `like`, so that the small ones look small."""
    largest = float(np.abs(np.asarray(like)).max(initial=0))
    decimals = int(np.clip(2 - np.floor(np.log10(largest)), 0, 12)) if largest else 0
    return [f"{each:{sign}z,.{decimals}f}" for each in values]


def _about_steps(steps: "pd.Index[Any]") -> str:
    if steps.name == "part":
        return f" The sequences differ in length, so each is cut into {len(steps)} equal parts."
    return " Step 0 is the last, and -1 is the one before it." * bool(steps[0] < 0)


def _over_time(amounts: "pd.Series[float]", label: str, *extremes: Any) -> Axes:
    steps, heights = amounts.index.to_numpy(float), amounts.to_numpy()
    width = np.ptp(steps) / (len(steps) - 1) if len(steps) > 1 else 1
    names = [str(each) for each in amounts.index] if len(steps) <= 12 and amounts.index.dtype.kind == "i" else []
    steps, width = (np.arange(len(steps)), 1) if names else (steps, width)
    axes = Axes(
        [steps - width / 2, steps + width / 2],
        [0, heights, *extremes],
        str(amounts.index.name),
        label,
        names=names,
        size=_WIDE,
    )
    for chosen, colour in ((heights >= 0, BLUE), (heights < 0, ORANGE)):
        axes.columns(steps[chosen], heights[chosen], 0.8 * width, colour)
    return axes.spans(steps, extremes[0], extremes[1], GREY) if extremes else axes


def of_explanation(found: "Explanation", most: int = COLUMNS) -> list[Section]:
    """Of the `most` important columns."""
    if found.examples is not None:
        return found.examples.sections
    shown, rise = [], f"rise in {found.error}"

    def method(what: str) -> str:
        return f"How much the {found.error} rises when {what} is shuffled among {found.rows}, with 95% intervals."

    if (importance := found.importance) is not None and (len(importance) > 1 or found.steps is None):
        top = importance.head(most)
        names = [*map(in_words, top.index)]
        chart = Figure("", bar_chart(names, *top.to_numpy().T, label=rise, width=520).address)
        blocks: list[Block] = [Prose(method("a column")), Either(_ranking("column", names, top), chart)]
        if len(top) < len(importance):
            blocks += [Prose(f"These are the first {len(top)} of {len(importance):,} columns.", "quiet")]
        if len(idle := importance.index[importance["low"] <= 0]):
            blocks += [Prose(f"There is no clear sign that the model needs {listed(map(in_words, idle), len(idle))}.")]
        shown += [Section("The columns that matter", blocks)]
    if (steps := found.steps) is not None:
        top = steps.nlargest(2 * _LARGEST, "importance")
        chart = Figure("", _over_time(steps["importance"], rise, steps["low"], steps["high"]).address)
        ranking = _ranking(str(steps.index.name), [*map(in_words, top.index)], top)
        words = method("a stretch of time") + _about_steps(steps.index)
        shown += [Section("The steps that matter", [Prose(words), Either(ranking, chart)])]
    if found.words is not None:
        shown += [Section("The words that matter", _of_words(found.words.head(most)))]
    if effects := [each for each in found.effects.values() if len(each) > 1][:most]:
        shown += [Section("What each column does", _effects(effects))]
    return shown


def _of_words(top: pd.DataFrame) -> list[Block]:
    top, name = top.sort_values("effect", ascending=False), top["explained"].iloc[0]
    labels = [
        f"{shortened(word, 18)} ({count(texts, 'text')})" for word, texts in zip(top["word"], top["texts"], strict=True)
    ]
    chart = Figure("", bar_chart(labels, top["effect"].to_numpy(), label=f"change in {name}", width=520).address)
    about = Prose(f"How much a word changes the predicted {name}, on average, against the same texts without it.")
    return [about, Either(_shares("word", labels, top["effect"]), chart)]


def _ranking(what: str, names: list[str], top: pd.DataFrame) -> Listing:
    means, lows, highs = (_amounts(top[each], top["importance"]) for each in top)
    intervals = map("{} to {}".format, lows, highs)
    return Listing([what, "importance", "interval"], [*zip(names, means, intervals, strict=True)])


def _effects(effects: list[pd.DataFrame]) -> list[Block]:
    """On one scale, so that a column that does little looks flat. Of many classes, those that it moves most."""
    curves, rows = [], []
    for effect in effects:
        has_classes = str(effect.columns[0]).startswith(_CHANCE)
        moved = (effect.max() - effect.min()).nlargest(3).index if has_classes else effect.columns[:1]
        curves.append(effect[[each for each in effect if each in moved]])
        curve = effect[moved[0]]
        ends = (f"{figures(curve.iloc[i])} at {in_words(curve.index[i])}" for i in (curve.argmin(), curve.argmax()))
        rows.append([in_words(effect.index.name), in_words(moved[0]), *ends])
    charts = Figures([Figure("", _effect(each, [x.to_numpy() for x in curves]).address) for each in curves])
    about = Prose("The mean prediction if every row had that value, and kept its other columns.")
    return [about, Either(Listing(["column", "prediction", "lowest", "highest"], rows, range(4)), charts)]


def _effect(curves: pd.DataFrame, scale: list[Any]) -> Axes:
    is_line = curves.index.dtype.kind in "iufmM"
    names = [] if curves.index.dtype.kind in "iuf" and len(curves) > 5 else [*map(in_words, curves.index)]
    x = np.arange(len(curves)) if names else curves.index.to_numpy(float)
    label = str(curves.columns[0]) if curves.shape[1] == 1 else "probability"
    axes = Axes(x, scale, str(curves.index.name), label, names=names)
    for (name, curve), colour in zip(curves.items(), (BLUE, ORANGE, GREY), strict=False):
        axes.dots(x, curve.to_numpy(), colour, size=4 if is_line and not names else 9, opacity=0.9)
        if is_line:
            axes.line(x, curve.to_numpy(), colour)
        if curves.shape[1] > 1:
            axes.key(shortened(str(name).removeprefix(_CHANCE), 11), colour)
    return axes


def of_reasons(found: "Reasons") -> list[Section]:
    shown = [Section(_row_name(found, row), of_row(found, row)) for row in range(min(len(found), SHOWN_ROWS))]
    more = [f"This result's tables and arrays hold {count(len(found) - len(shown), 'more row')}."] * (
        len(found) > len(shown)
    )
    return [*shown, Section("", [Prose(each, "quiet") for each in (*more, *found.notes)])]


def _row_name(found: "Reasons", row: int) -> str:
    kind = str(found.predictions.index.name or "row")
    return f"{kind[0].upper()}{kind[1:]} {in_words(found.predictions.index[row])}"


def of_row(found: "Reasons", row: int) -> list[Block]:
    own = found.predictions.iloc[row]
    name = str(own["explained"])
    subject = f"The predicted {name}" if name.startswith((_CHANCE, "share of ")) else f"The prediction of {name}"
    average = f", against {found._against.format(figures(own['average']))}" if "average" in own else ""
    blocks: list[Block] = [Prose(f"{subject} is {figures(own['prediction'])}{average}.")]
    texts = [] if found.words is None else [*found.words[found.words["row"] == row].groupby("column", sort=False)]
    if found.contributions is not None and (found.contributions.shape[1] > 1 or found.steps is None):
        blocks += [_contributions(found.contributions.iloc[row], found.values, row, f"change in {name}")]
    for column, words in texts:
        top = words.loc[words["contribution"].abs().nlargest(_LARGEST).index]
        table = _shares(str(column), map(repr, top["word"]), top["contribution"])
        shaded = Shaded([*words["word"]], [*words["contribution"]], " " if found.steps is None else "")
        about = "Blue raises the prediction and orange lowers it"
        about += ", compared with an empty text" * (found.steps is None)
        blocks += [Either(table, shaded), Either(None, Prose(f"{about}.", "quiet"))]
    if found.steps is not None and not texts:
        steps = found.steps.iloc[row].dropna()
        run = -(-len(steps) // _BARS)
        spans = steps.groupby(steps.index[np.arange(len(steps)) // run * run]).sum()
        top = spans.loc[spans.abs().nlargest(_LARGEST).index]
        chart = Figure("", _over_time(spans, "contribution").address)
        blocks += [Either(_shares(str(steps.index.name), map(in_words, top.index), top), chart)]
        blocks += [Prose(about.strip(), "quiet")] if (about := _about_steps(steps.index)) else []
    if found.pictures is not None and found.saliency is not None:
        blocks += [
            _maps(found.pictures[row], found.saliency[row], None if found.grad_cam is None else found.grad_cam[row])
        ]
    return blocks


def _shares(what: str, labels: Any, amounts: Any) -> Listing:
    return Listing([what, "contribution"], [*zip(labels, _amounts(amounts, amounts, "+"), strict=True)])


def _contributions(own: "pd.Series[float]", values: pd.DataFrame | None, row: int, label: str) -> Block:
    """The largest, labelled with the row's values, and the sum of the others."""
    own = own.sort_values(key=abs, ascending=False, kind="stable")
    top = own.iloc[: len(own) if len(own) <= COLUMNS else COLUMNS - 1]
    given = (
        {}
        if values is None
        else {name: f" = {in_words(values[name].iloc[row])}" for name in top.index if name in values}
    )
    labels, amounts = [shortened(str(name), 20) + given.get(name, "") for name in top.index], [*top]
    if len(top) < len(own):
        labels, amounts = [*labels, f"{len(own) - len(top):,} other columns"], [*amounts, own.iloc[len(top) :].sum()]
    chart = bar_chart(labels, np.array(amounts), label=label, width=520)
    return Either(_shares("column", labels, amounts), Figure("", chart.address))


def _grey(pixels: NDArray[Any]) -> NDArray[Any]:
    grey = pixels.mean(-1, keepdims=True)
    return (grey - grey.min()) / (np.ptp(grey) or 1)


def _smooth(saliency: NDArray[Any]) -> NDArray[Any]:
    return ndimage.gaussian_filter(saliency, min(saliency.shape) / 100)  # single pixels are too noisy to read


def heat_figures(pixels: NDArray[Any], saliency: NDArray[Any], grad_cam: Any, side: int) -> list[Figure]:
    """Each map over the picture in grey."""
    grey, slopes, shown = _grey(pixels), _smooth(saliency), []
    maps = {"Saliency": slopes / (np.quantile(slopes, 0.995) or slopes.max() or 1), "Grad-CAM": grad_cam}
    width = round(side * pixels.shape[1] / max(pixels.shape[:2]))
    for name, heat in maps.items():
        if heat is not None:
            cover = 0.85 * heat.clip(0, 1)[..., None]
            shown += [Figure(name, thumbnail(0.6 * grey * (1 - cover) + cover * _HEAT, side=side), width)]
    return shown


def _maps(pixels: NDArray[Any], saliency: NDArray[Any], grad_cam: NDArray[Any] | None) -> Block:
    maps = heat_figures(pixels, saliency, grad_cam, _SIDE)
    plain = thumbnail(pixels if is_picture(pixels.shape) else _grey(pixels), side=_SIDE)
    shown = [Figure("The picture", plain, maps[0].width), *maps]
    name, heat = ("Saliency", _smooth(saliency)) if grad_cam is None else ("Grad-CAM", grad_cam)
    down, across = np.unravel_index(heat.argmax(), heat.shape)
    peak = f"is strongest {count(int(down), 'pixel')} from the top and {across} from the left"
    return Either(Prose(f"{name} {peak if heat.any() else 'finds no evidence for it'}."), Figures(shown))
