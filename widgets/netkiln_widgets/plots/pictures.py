"""Small still pictures of a dataset, as HTML. Their looks are in data.css."""

import base64
import io
from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from netkiln.data import Dataset
from netkiln.data.pictures.dataset import ImageDataset, MaskDataset
from netkiln.data.tables.dataset import TableDataset
from netkiln.data.tables.large import LargeTableDataset
from netkiln.data.texts.dataset import TextDataset
from netkiln.data.time_series.series_dataset import SeriesDataset
from netkiln.drawing.svg import CLASS_COLOURS
from netkiln_widgets.plots.curves import thin

MOST_POINTS, MOST_COMPARED, BINS, THUMBNAILS, THUMBNAIL_SIDE = 600, 200, 24, 45, 112
COLOURS = CLASS_COLOURS  # further classes share the last
_LOW, _HIGH = np.array([43, 140, 214]), np.array([230, 159, 0])
_MOST_MASKS = 200  # of a part, whose pixels are counted


def split_picture(data: Dataset) -> str:
    """How the target is distributed in each part."""
    parts = {"training": data.train, "validation": data.validation, "test": data.test}
    if data.task == "classes":
        classes = data.preprocessing.classes
        names = [*map(str, classes[: len(COLOURS)])]
        if len(classes) > len(COLOURS):
            names[-1] = f"{len(classes) - len(COLOURS) + 1:,} others"
        bars = [
            _shares(np.ravel(part.y[:_MOST_MASKS] if isinstance(data, MaskDataset) else part.y), names)
            for part in parts.values()
        ]
        below = _legend(zip(COLOURS, names, strict=False))
    else:
        values = [_amounts(data, part.y) for part in parts.values()]
        edges = np.histogram_bin_edges(np.concatenate(values), BINS)
        bars = [_histogram(each, edges) for each in values]
        shown = edges.round(4 - int(np.log10(np.ptp(edges))))  # or float32 makes 2e-07 of a 0
        below = "<span></span>" + _axis(f"{shown[0] + 0:,.5g}", "", f"{shown[-1] + 0:,.5g}")
    rows = (f"<span>{name} {len(part):,}</span>{bar}" for (name, part), bar in zip(parts.items(), bars, strict=True))
    return figure(f"{data.preprocessing.target_names[0]}, by part", "".join(rows) + below, "parts")


def scatter(data: Dataset) -> str:
    """Training rows by two inputs that tell much of the target; or by the only one, against the target."""
    rows = np.unique(np.linspace(0, len(data.train) - 1, MOST_POINTS).astype(np.intp))
    inputs, name = _plottable(data, rows), data.preprocessing.target_names[0]
    if not inputs:
        return ""
    classes = data.task == "classes"
    target = data.train.y[rows] if classes else _amounts(data, data.train.y[rows])
    axes = [(key, inputs[key]) for key in _telling(inputs, target, classes)]
    if not axes:
        return ""
    if classes:
        colours = [COLOURS[min(each, len(COLOURS) - 1)] for each in target]
    else:
        mixes = _LOW + _scaled(pd.Series(target))[:, None] * (_HIGH - _LOW)
        colours = ["#{:02x}{:02x}{:02x}".format(*mix) for mix in mixes.astype(int)]
    key = "" if classes or len(axes) == 1 else _legend([(COLOURS[0], f"low {name}"), (COLOURS[1], "high")])
    if len(axes) == 1:
        axes.append((name, pd.Series(target)))
    (across, x), (up, y) = axes
    dots = "".join(
        f'<circle cx="{2 + 96 * left:.1f}%" cy="{97 - 94 * high:.1f}%" r="2.2" fill="{colour}"/>'
        for left, high, colour in zip(_scaled(x), _scaled(y), colours, strict=True)
        if np.isfinite(left + high)
    )
    return figure("Training rows", f"{_range(up, y)}<svg>{dots}</svg><span></span>{_range(across, x)}{key}", "scatter")


def series_picture(data: SeriesDataset) -> str:
    """The first target in time, in the colour of its part. Of several series, the longest."""
    series, which = data.preprocessing, int(np.argmax(data.spans[:, 3] - data.spans[:, 0]))
    cuts, first = data.spans[which] - data.spans[which, 0], data.spans[which, 0]
    values, last = pd.Series(data.values[first : first + cuts[3], 0]), max(cuts[3] - 1, 1)
    heights, lines, keys = 97 - 94 * _scaled(values), [], []
    for (part, ends), colour, start, stop in zip(
        data.ends.items(), COLOURS, (cuts - 1).clip(0), cuts[1:], strict=False
    ):
        if len(ends):
            steps = start + thin(heights[start:stop], MOST_POINTS)
            points = " ".join(f"{100 * i / last:.2f},{heights[i]:.1f}" for i in steps if np.isfinite(heights[i]))
            lines.append(f'<polyline points="{points}" stroke="{colour}"/>')
            keys.append((colour, f"{part.replace('train', 'training')} {len(ends):,}"))
    name = series.table.target_names[0] + f" of {data.ids[which]}" * bool(series.id)
    times = pd.Series(series.clock.on_the_wall(data.steps.times[first + np.array([0, cuts[3] - 1])]))
    when = _axis(*map(str, (times.astype(str)[0], series.clock.name or "step", times.astype(str)[1])))
    svg = f'<svg viewBox="0 0 100 100" preserveAspectRatio="none">{"".join(lines)}</svg>'
    content = f"{_range('', values.round(4 - int(np.log10(np.ptp(values.dropna()) or 1))) + 0)}{svg}<span></span>"
    return figure(f"{name} in time, by part", f"{content}{when}{_legend(keys)}", "scatter")


def thumbnails(data: Dataset, most: int = THUMBNAILS) -> str:
    """Training images or spectrograms as the network gets them, the classes in turn. A mask follows its image."""
    y, known = data.train.y, data.preprocessing
    if isinstance(data, MaskDataset):
        rows = np.arange(min(len(y), most // 2))
        masks = np.asarray(y[rows]).reshape(len(rows), *data.input_shape[:2], 1) / (len(known.classes) - 1)
        pairs = zip(data.train.x[rows], masks, strict=True)
        return "".join(_thumbnail(image, "image") + _thumbnail(mask, "mask") for image, mask in pairs)
    if data.task == "classes":
        rows = np.lexsort((y, pd.Series(y).groupby(y).cumcount().to_numpy()))[:most]
        names = [str(known.classes[each]) for each in y[rows]]
    else:
        rows = np.arange(min(len(y), most))
        names = [", ".join(f"{x:.4g}" for x in each[:4]) for each in known.decode_numbers(y[rows])]
    x = data.augmented(data.train.x[rows], 0)
    if x.ndim == 3:  # time to the right, and the high pitches on top
        x = x.swapaxes(1, 2)[:, ::-1, :, None]
    if not isinstance(data, ImageDataset):
        x = (x - x.min()) / (np.ptp(x) or 1)
    return "".join(map(_thumbnail, x, names))


def _thumbnail(pixels: NDArray[Any], caption: str) -> str:
    levels = np.round(255 * (pixels if pixels.shape[2] == 3 else pixels.mean(2))).astype(np.uint8)
    image = Image.fromarray(levels)
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.save(png := io.BytesIO(), "png")
    name, source = escape(caption), base64.b64encode(png.getvalue()).decode()
    return f'<span title="{name}"><img alt="" src="data:image/png;base64,{source}">{name}</span>'


def _plottable(data: Dataset, rows: NDArray[np.intp]) -> dict[str, pd.Series]:
    """The raw inputs that have an order and vary. A table with none is laid out by row."""
    if isinstance(data, LargeTableDataset):
        return {}
    if isinstance(data, TableDataset):
        names = [each.name for each in data.columns if each.role == "input" and each.kind in ("number", "date")]
        frame = data.train.raw.iloc[rows][names[:MOST_COMPARED]].select_dtypes(["number", "datetime"], "timedelta")
        if frame.empty and data.frame.index.is_unique:
            frame = pd.DataFrame({"row": data.frame.index.get_indexer(frame.index) + 1})
    elif len(data.input_shape) == 1 and not isinstance(data, TextDataset):
        values = np.reshape(data.train.raw[rows], (len(rows), -1))[:, :MOST_COMPARED]
        frame = pd.DataFrame(values.astype(float)).add_prefix("x")
    else:
        return {}
    return {str(name): column for name, column in frame.items() if column.nunique() > 1}


def _amounts(data: Dataset, y: NDArray[Any]) -> NDArray[Any]:
    return data.preprocessing.decode_numbers(y)[:, 0].astype(float)


def _scaled(values: pd.Series) -> NDArray[Any]:
    """From 0 to 1, with NaN for a gap."""
    values = values if values.dtype.kind == "M" else values.astype(float)
    span = values.max() - values.min()
    return np.asarray((values - values.min()) / span if span else np.zeros(len(values)), float)


def _telling(inputs: dict[str, pd.Series], target: NDArray[Any], classes: bool) -> list[str]:
    """The input that tells most of the target, and the best of the others that does not merely repeat it."""
    if len(inputs) <= 2:
        return list(inputs)
    scaled = pd.DataFrame({name: _scaled(values) for name, values in inputs.items()})
    scores = pd.Series({name: _relevance(values.to_numpy(), target, classes) for name, values in scaled.items()})
    first = scores.idxmax()
    fresh = 1 - scaled.corr()[first].fillna(0) ** 2
    return [str(first), str((scores * fresh).drop(first).idxmax())]


def _relevance(values: NDArray[Any], target: NDArray[Any], classes: bool) -> float:
    """The share of an input's variance that lies between the classes, or between fifths of a target of numbers."""
    groups = target if classes else np.searchsorted(np.quantile(target, [0.2, 0.4, 0.6, 0.8]), target)
    known = pd.Series(values).dropna()
    return float(known.groupby(groups[known.index]).transform("mean").var() / known.var())


def _shares(y: NDArray[Any], names: list[str]) -> str:
    counts = np.bincount(np.minimum(y, len(names) - 1).astype(np.intp), minlength=len(names))
    pieces = (
        f'<i style="flex:{count};background:{colour}" title="{escape(name)}: {count:,}"></i>'
        for name, count, colour in zip(names, counts, COLOURS, strict=False)
    )
    return f'<div class="nk-shares">{"".join(pieces)}</div>'


def _histogram(values: NDArray[Any], edges: NDArray[Any]) -> str:
    counts = np.histogram(values, edges)[0]
    bars = (
        f'<i style="height:{count / max(1, counts.max()):.0%}" title="{low:,.4g} to {high:,.4g}: {count:,}"></i>'
        for count, low, high in zip(counts, edges, edges[1:], strict=False)
    )
    return f'<div class="nk-histogram">{"".join(bars)}</div>'


def _legend(entries: Iterable[tuple[str, str]]) -> str:
    keys = (f'<span><i style="background:{colour}"></i>{escape(name)}</span>' for colour, name in entries)
    return f'<div class="nk-legend">{"".join(keys)}</div>'


def _range(name: str, values: pd.Series) -> str:
    style = "%Y-%m-%d" if values.dtype.kind == "M" else ",.5g"
    return _axis(format(values.min(), style), name, format(values.max(), style))


def _axis(*texts: str) -> str:
    return f'<div class="nk-axis">{"".join(f"<span>{escape(text)}</span>" for text in texts)}</div>'


def figure(caption: str, content: str, kind: str) -> str:
    """`content` is HTML, and `kind` its class."""
    caption = escape(caption)
    return f'<div class="nk-caption" title="{caption}">{caption}</div><div class="nk-{kind}">{content}</div>'
