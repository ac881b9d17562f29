"""`model.diagram`."""

import os
import re
from dataclasses import dataclass
from typing import Any

from netkiln.diagram.blocks import BlockView
from netkiln.diagram.scene import Scene, Sketch
from netkiln.diagram.units import UnitView
from netkiln.diagram.unrolled import UnrolledView
from netkiln.diagram.view import STYLE, Staging, View
from netkiln.errors import OptionError
from netkiln.files import replacing
from netkiln.network.outline import outline_calls
from netkiln.options import Option
from netkiln.training.fit_options import FIT
from netkiln.training.watching.probe import Probe
from netkiln.training.watching.readings import Gauge, Readings
from netkiln.training.watching.trail import Trail

VIEWS: dict[str, type[View]] = {each.name: each for each in (UnitView, BlockView, UnrolledView)}
_NEEDS = {"units": "a small chain of Dense layers", "unrolled": "a recurrent layer that runs one way"}
_LIGHT = {"paper": "#ffffff", "ink": "#212121", "quiet": "#6b6b6b", "line": "#9e9e9e", "well": "#f3f3f3"}
_DARK = {"paper": "#111111", "ink": "#eeeeee", "quiet": "#a8a8a8", "line": "#757575", "well": "#262626"}


@dataclass(frozen=True, repr=False)
class Diagram:
    """A picture of a model, as `model.diagram` gives it.

    It shows when it ends a notebook's cell.

    Attributes:
        svg: The picture as SVG text, to put into a web page.

    Example:
        >>> model = nk.Sequential([nk.LSTM(8), nk.Dense(1)], input_shape=(12, 3))
        >>> ">LSTM</text>" in model.diagram().svg
        True
    """

    svg: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture as an SVG file, which browsers and drawing programs open.

        Args:
            path: The file to write. Its name ends in .svg.

        Example:
            >>> from pathlib import Path
            >>> nk.Sequential([nk.Dense(4), nk.Dense(1)], input_shape=(2,)).diagram().save("network.svg")
            >>> Path("network.svg").read_text("utf-8")[:4]
            '<svg'
        """
        if not isinstance(path, str | os.PathLike) or not str(path).lower().endswith(".svg") or "\0" in str(path):
            raise OptionError(f'A diagram is saved as SVG, so it needs a path such as "network.svg", not {path!r:.80}.')
        with replacing(path) as file:
            file.write(self.svg.encode())

    def _repr_svg_(self) -> str:
        """A notebook's page may be dark, unlike the paper that a file is meant for."""
        return self.svg.replace("</style>", f"@media (prefers-color-scheme: dark) {{{_style(_DARK)}}}</style>", 1)

    def __repr__(self) -> str:
        return "<Diagram: show it in a notebook, or save it as SVG>"


def standing_alone(view: View, readings: Readings) -> Diagram:
    return Diagram(
        view.svg(readings, f'<style>{_style(_LIGHT)}</style><rect width="100%" height="100%" class="nk-d-paper"/>')
    )


def _style(colours: dict[str, str]) -> str:
    """Without variables, which drawing programs do not know."""
    bare = re.sub(r"/\*.*?\*/|\n *", "", STYLE, flags=re.DOTALL)
    return re.sub(r"var\(--nk-d-(\w+)\)", lambda found: colours[found[1]], bare)


def views_for(scene: Scene) -> list[str]:
    """The first is the usual one."""
    return [name for name, each in VIEWS.items() if each.suits(scene)]


def staged(gauge: Gauge | None, width: float, height: float, **more: Any) -> Staging:
    probe = gauge and gauge.probe
    steps = len(probe.given(0)[0]) if probe and probe.runs_network and probe.inputs[0].shape else None
    return Staging(width, height, bool(gauge), bool(gauge and gauge.plane), steps=steps, **more)


def diagram_of(model: Any, x: Any, y: Any, view: Any, unfold: Any, truncate: Any, width: Any) -> Diagram:
    view = Option("view", "choice", choices=tuple(VIEWS), optional=True).check(view, "diagram")
    unfold = Option("unfold", "flag", optional=True).check(unfold, "diagram")
    width = Option("width", "integer", minimum=200, maximum=100_000).check(width, "diagram")
    truncate = FIT["truncate"].check(truncate, "diagram")
    if x is None and y is not None:
        raise OptionError("diagram got targets y, but no rows x. Give both, or neither.")
    gauge = None if x is None else Gauge(Probe.of(model, x, y))
    if state := model._built:
        sketch = Sketch.of(state.network, gauge.probe.preprocessing if gauge else model.preprocessing)
    else:
        sketch = Sketch(model._plan, outline_calls(model._plan))
    offered = views_for(scene := Scene(sketch, unfold=unfold))
    if view and view not in offered:
        raise OptionError(f'The view "{view}" needs {_NEEDS[view]}, which this model lacks. Use view="blocks".')
    name = view or offered[0]
    drawn = VIEWS[name](scene, staged(gauge, width, 10**9 if name == "blocks" else 340, truncate=truncate))
    readings = Readings()
    if state and not model._closed and (gauge or name == "units"):
        moment = Trail(model._adopt(state, is_used=False)).now(max(len(model.history.get("loss", ())), 1))
        readings = Readings(moment.weights)
        if gauge:
            readings = gauge.check(gauge.read(readings, moment, drawn.names, drawn.cell), moment, lags=bool(drawn.cell))
    return standing_alone(drawn, readings)
