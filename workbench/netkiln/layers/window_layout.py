"""Where the targets lie in a window of a series. Layers that need to know have three options, which the data sets."""

from collections.abc import Sequence
from typing import Any

from netkiln.errors import DataError, OptionError
from netkiln.graph import Tensor, ops
from netkiln.graph.sizes import Shape
from netkiln.layers.base import Layer, Misfit
from netkiln.options import option


def _numbers(kind: type) -> Any:
    def convert(given: Any) -> tuple[Any, ...]:
        if not isinstance(given, list | tuple) or not all(type(x) in (int, kind) and abs(x) < 1e30 for x in given):
            raise OptionError(f"must be a list of numbers, not {given!r:.80}")
        return tuple(map(kind, given))

    return convert


def targets_option() -> Any:
    return option(
        (0,),
        "The positions of the features that hold the targets' past. A series dataset sets it",
        convert=_numbers(int),
        advanced=True,
    )


def zeros_option() -> Any:
    return option(
        (0.0,),
        "The scaled value that stands for 0 in each target. A series dataset sets it",
        convert=_numbers(float),
        advanced=True,
    )


def padded_option() -> Any:
    return option(False, "Whether the last feature marks the observed steps. A series dataset sets it", advanced=True)


def series_layout(layer: Layer, data: Any) -> dict[str, Any]:
    """The three options, for the data once it is padded."""
    kind = type(layer).__name__
    if not hasattr(data, "recut"):
        raise DataError(f"{kind} is for data from nk.data.series, unlike {data.name}. Take the layer out.")
    if (series := data.preprocessing).own_past != series.table.target_names:
        raise DataError(f"{kind} needs each target's own past as an input. List it there, or take the layer out.")
    targets = [series.table.features[series.table.columns.index(name)].start for name in series.own_past]
    return {"targets": targets, "zeros": (0 - series.scaling.mean / series.scaling.scale).tolist(), "padded": True}


def check_layout(layer: Any, shape: Shape) -> None:
    is_sound = layer.targets and len(layer.zeros) == len(layer.targets) == len(set(layer.targets))
    if not is_sound or not set(layer.targets) <= set(range(int(shape[1]) - layer.padded)):
        raise Misfit(f"the features {list(layer.targets)}, with one of zeros for each")


def with_targets(x: Tensor, targets: Sequence[int], new: Tensor) -> Tensor:
    """`x` with `new` (rows, time, targets) in place of those features."""
    pieces, start = list[Tensor](), 0
    for feature, i in sorted(zip(targets, range(len(targets)), strict=True)):
        pieces, start = [*pieces, x[..., start:feature], new[..., i : i + 1]], feature + 1
    return ops.concatenate([each for each in (*pieces, x[..., start:]) if each.shape[-1]], -1)
