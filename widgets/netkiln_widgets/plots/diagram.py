"""The widget that shows a diagram and keeps it moving. It works on a thread of its own, and only while it is seen."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import numpy as np
import traitlets

from netkiln.diagram.front import VIEWS, staged, standing_alone, views_for
from netkiln.diagram.scene import Scene
from netkiln.diagram.view import STYLE, View
from netkiln.training.watching.readings import Gauge, Readings
from netkiln.training.watching.trail import Moment, Trail
from netkiln_widgets.controls.listening import module_of
from netkiln_widgets.plots.pacing import DRAWING, Pace, Painter
from netkiln_widgets.state.subject import Subject, trouble

# Shares of the time that passes, and the least seconds between two turns.
FRAME_SHARE, CHECK_SHARE = 0.02, 0.003
FRAME_SECONDS, CHECK_SECONDS = 0.15, 2.0


class Showing(NamedTuple):
    scene: Scene
    subject: Subject | None
    view: str  # that the user has chosen, if any
    cell: str
    method: str
    truncate: int | None
    facts: Mapping[str, Any]  # that the page gets with each picture of this scene


class DiagramPanel(anywidget.AnyWidget):
    _esm = module_of(*(Path(__file__).with_name(f"{name}.js") for name in ("diagram_dialog", "diagram")))
    _css = STYLE + Path(__file__).with_suffix(".css").read_text(encoding="utf-8")

    picture = traitlets.Unicode().tag(sync=True)  # SVG
    facts = traitlets.Dict().tag(sync=True)  # of the picture: its views, and what can be done to each of its parts
    state = traitlets.Dict().tag(sync=True)  # what is selected, and what is wrong
    note = traitlets.Unicode().tag(sync=True)

    def __init__(self) -> None:
        super().__init__()
        self._showing: Showing | None = None
        self._rooms: dict[str, tuple[int, int]] = {}  # of each view on a page, with the latest last
        self._painter, self._frames, self._checks = Painter(self._paint), Pace(), Pace()
        self._laid: tuple[object, ...] = ()
        self._drawn: tuple[View, Readings] | None = None
        self._gauge: Gauge | None = None
        self._was_live = self._is_checked = False

    def show(self, showing: Showing, state: dict[str, Any]) -> None:
        """Returns at once."""
        live = bool(showing.subject and showing.subject.live)
        goes_on = live and self._was_live and showing == self._showing
        self._showing, self._was_live, self.state = showing, live, state
        if self._rooms and not goes_on:
            self._painter.wake()

    def hear(self, do: str, view: str = "", width: int = 0, height: int = 0) -> None:
        if do == "room":
            others = {key: each for key, each in self._rooms.items() if key != view}
            self._rooms = others | ({view: (width, height)} if min(width, height) > 40 else {})
            self._painter.wake()
        elif drawn := self._drawn:
            self.send({"do": "save", "view": view, "svg": standing_alone(*drawn).svg})

    def close(self) -> None:
        self._showing = self._drawn = self._gauge = None
        self._laid, self._rooms = (), {}
        super().close()

    def _paint(self) -> float | None:
        with DRAWING:
            if (showing := self._showing) is None or not (rooms := [*self._rooms.values()]):
                return None
            try:
                return self._work(showing, rooms[-1])
            except Exception as error:  # on this thread it would reach no one
                self._laid, self.note = (), trouble("The diagram could not be brought up to date", error)
                return None

    def _work(self, showing: Showing, room: tuple[int, int]) -> float | None:
        """One job at a time, so that an edit never waits for more. Returns when the next is due."""
        subject = showing.subject if showing.subject and showing.subject.model._built else None
        probe = subject.probe if subject else None
        if (wanted := (showing, probe, room)) != self._laid:
            self._laid, is_same = wanted, self._gauge is not None and self._gauge.probe is probe
            self._gauge = self._gauge if is_same else Gauge(probe) if probe else None
            view, earlier = self._view(showing, room), self._drawn[1] if self._drawn and is_same else Readings()
            self._drawn, self._frames.due, self._checks.due, self.note = (
                (view, replace(earlier, weights=None)),
                0,
                0,
                "",
            )
            if subject is None or (self._gauge and self._gauge.is_slow and not is_same):
                self._deliver(showing, view, Readings())
                return 0.0 if subject else None
        if subject is None or self._drawn is None:
            return None
        (view, readings), gauge = self._drawn, self._gauge

        def frame(moment: Moment) -> None:
            new = gauge.read(readings, moment, view.names, view.cell) if gauge else Readings(moment.weights)
            self._deliver(showing, view, new)
            self._is_checked = False

        def check(moment: Moment) -> None:
            if gauge:
                self._deliver(showing, view, gauge.check(readings, moment, lags=bool(view.cell)))
            self._is_checked = True

        if not subject.live:
            now = _now(subject)
            if readings.weights is None or not np.array_equal(readings.weights, now.weights):
                frame(now)
                return 0.0
            if not self._is_checked:
                check(now)
            return None
        jobs: list[tuple[Pace, Callable[[Moment], None], float, float]] = [
            (self._frames, frame, FRAME_SECONDS, FRAME_SHARE),
            (self._checks, check, CHECK_SECONDS, CHECK_SHARE),
        ]
        pace, job, seconds, share = min(jobs, key=lambda each: each[0].due)
        if pace.due <= time.monotonic():
            pace.run(lambda: job(_now(subject)), subject, seconds, share)
        return min(self._frames.due, self._checks.due)

    def _view(self, showing: Showing, room: tuple[int, int]) -> View:
        offered = views_for(showing.scene)
        staging = staged(self._gauge, *room, chosen=showing.cell, method=showing.method, truncate=showing.truncate)
        return VIEWS[showing.view if showing.view in offered else offered[0]](showing.scene, staging)

    def _deliver(self, showing: Showing, view: View, readings: Readings) -> None:
        self._drawn = view, readings
        with self.hold_sync():
            self.facts = {**showing.facts, "view": view.name, "views": views_for(showing.scene)}
            self.picture = view.svg(readings)


def _now(subject: Subject) -> Moment:
    """While a copy learns online, the weights are that one's."""
    state = subject.online.stream.model._built if subject.online else None
    return Trail(state).now(1) if state else subject.now()
