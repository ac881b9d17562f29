"""The panel of live plots: which plots are on offer, which is open, and when each is drawn."""

import time
import weakref
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import traitlets

from netkiln_widgets.plots.pacing import DRAWING, Pace, Painter
from netkiln_widgets.plots.page import NOW, Page, pack
from netkiln_widgets.plots.panel import FigurePanel
from netkiln_widgets.plots.plot import TABS, Plot, every_plot
from netkiln_widgets.state.subject import Subject, trail_of, trouble

# Shares of the time that passes, for all panels together.
OPEN_SHARE, SPARE_SHARE, HINTS_SHARE = 0.007, 0.005, 0.003
FRAME_SECONDS, PUSH_SECONDS, HINTS_SECONDS = 0.25, 1.0, 2.0
FIRST_SECONDS = 0.03  # between looks, while a run has nothing to show yet
NOTHING_YET = "The plots appear once there is data and a network that can be built."
_HINTS, _STATUS = "hints", "status"  # beside the plots' titles, among the things that are paced

_panels: weakref.WeakSet["PlotPanel"] = weakref.WeakSet()


class _Seen(NamedTuple):
    """What the latest drawing at rest was made from."""

    weights: Any
    facts: tuple[Any, ...]
    choices: tuple[Any, ...]


class PlotPanel(FigurePanel):
    """Only the open plot is computed and sent, and as a spare the predictions that stand beside the loss.

    While a cell blocks the kernel, all the others are pushed as spares.
    """

    views = traitlets.Dict().tag(sync=True)  # the titles of each tab's plots
    settings = traitlets.Dict().tag(sync=True)  # of each control by its name, and each tab's chosen plot
    page = traitlets.Unicode().tag(sync=True)  # the title of the plot that was drawn
    controls = traitlets.List(traitlets.Dict()).tag(sync=True)
    note = traitlets.Unicode().tag(sync=True)
    scene = traitlets.Int().tag(sync=True)  # counts the models, since a zoom must not outlive its own
    blocked = traitlets.Bool().tag(sync=True)
    spare_figures = traitlets.Dict().tag(sync=True)  # apart from the rest, since they seldom change
    spares = traitlets.Dict().tag(sync=True)
    hints = traitlets.List(traitlets.Unicode()).tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)
    share_done = traitlets.Float().tag(sync=True)
    watched = traitlets.Bool().tag(sync=True)  # a page shows it, so the predictions are wanted beside the loss

    def __init__(self, *, with_status: bool = False) -> None:
        super().__init__()
        self.subject: Subject | None = None
        self._with_status, self._painter = with_status, Painter(self._paint_live)
        self._drawn: Subject | None = None
        self._plots: dict[str, Plot] = {}
        self._paces: defaultdict[str, Pace] = defaultdict(Pace)
        self._seen: _Seen | None = None
        self._was_live = self._steering = self._blank = False
        self.observe(self._on_choice, ["tab", "settings", "watched"])
        with DRAWING:  # another panel's painter may be counting them
            _panels.add(self)

    def show(self, subject: Subject | None) -> None:
        """A live subject is followed in the background, so this returns at once. Any other is drawn now."""
        begins = subject is not self.subject or not self._was_live
        self.subject, self._was_live = subject, bool(subject and subject.live)
        if not self._was_live:
            self._paint_at_rest()
        elif begins:
            self.settings = {**self.settings, "Epoch": NOW}
            self._painter.wake()

    def go_to(self, title: str) -> None:
        """Goes to the plot with this title, if it is on offer."""
        for index, tab in enumerate(self.tabs):
            if title in self.views[tab]:
                with self.hold_trait_notifications():
                    self.tab, self.settings = index, {**self.settings, tab: title}

    def close(self) -> None:
        with DRAWING:
            self.subject, self._drawn, self._plots, self._seen = None, None, {}, None
            super().close()

    def __del__(self) -> None:
        # Without the lock: the collector may run this amid a training step, for whose end a drawing is waiting.
        super().close()

    def _on_choice(self, _change: object) -> None:
        if self.subject and self.subject.live:
            self._paces[self._chosen()].due = 0
            self._painter.wake()
        elif not self._steering:
            self._paint_at_rest()

    def _chosen(self, tab: str = "") -> str:
        """The title of the plot in that tab, or in the open one."""
        tab = tab or (self.tabs[self.tab] if 0 <= self.tab < len(self.tabs) else "")
        titles = self.views.get(tab, [""])
        return self.settings[tab] if self.settings.get(tab) in titles else titles[0]

    def _beside(self) -> list[str]:
        return [self._chosen("Predictions")] * (
            self.watched and self._chosen() == "Loss" and "Predictions" in self.views
        )

    def _keep_spares(self, titles: list[str]) -> None:
        kept = [each for each in titles if each in self.spares]
        self._update({name: {x: getattr(self, name)[x] for x in kept} for name in ("spares", "spare_figures")})

    def _paint_at_rest(self) -> None:
        with DRAWING:
            self._offer(subject := self.subject)
            self.blocked = False
            self._keep_spares(self._beside() if self._plots else [])
            if subject is None or subject.model.input_shape is None:
                self._update({"figures": [], "frame": {}, "controls": [], "hints": [], "note": "", "page": ""})
                self.placeholder, self._seen = NOTHING_YET, None
                return
            # Every edit on the screen and every cell leads here, and most of them change nothing that is plotted.
            now, seen = subject.now(), self._seen
            facts = (
                subject,
                subject.probe,
                now.epoch,
                subject.online and subject.online.row,
                subject.stream and subject.stream.steps,
                subject.early,
                subject.failed,
                subject.guide,
            )
            self._seen = _Seen(
                now.weights, facts, (self._chosen(), self._beside(), self.settings, bool(subject.scores))
            )
            changed = seen is None or seen.facts != facts or not np.array_equal(seen.weights, now.weights)
            self._tell(subject)
            if changed or (seen and seen.choices != self._seen.choices):
                self._draw_open(subject)
                for title in self._beside():
                    self._draw_spare(subject, title)
            if changed:
                self._find_hints(subject)

    def _paint_live(self) -> float | None:
        with DRAWING:
            subject = self.subject
            if subject is None or not subject.live:
                return None
            if subject.model.input_shape is None:
                return time.monotonic() + FRAME_SECONDS
            self._seen = None
            sharing = sum(bool(each.subject and each.subject.live) for each in _panels)
            self._offer(subject)
            self.blocked, chosen = subject.blocked, self._chosen()
            if self._blank and trail_of(subject.model).epoch:  # the first point does not wait its turn
                self._paces[chosen].due = 0
            self._blank = not trail_of(subject.model).epoch
            interval = PUSH_SECONDS if subject.blocked else FRAME_SECONDS
            jobs = {
                chosen: (partial(self._draw_open, subject), interval, OPEN_SHARE),
                _HINTS: (partial(self._find_hints, subject), HINTS_SECONDS, HINTS_SHARE),
                _STATUS: (partial(self._tell, subject), PUSH_SECONDS / 2, 1.0),
            }
            others = [title for title in self._plots if title != chosen and subject.blocked]
            others.sort(key=lambda title: self._plots[title].order)
            jobs |= {x: (partial(self._draw_spare, subject, x), interval, SPARE_SHARE / len(others)) for x in others}
            jobs |= {x: (partial(self._draw_spare, subject, x), 2 * FRAME_SECONDS, SPARE_SHARE) for x in self._beside()}
            # Making figures takes a while at first, and a run of a second or two should not pay for those unseen.
            for number, name in enumerate(each for each in (*others, _HINTS) if each not in self._paces):
                self._paces[name].due = time.monotonic() + PUSH_SECONDS * (1 + number / 2)
            # One at a time, so that a choice or the end of the run never waits for more than one.
            name = min(jobs, key=lambda each: self._paces[each].due)
            if self._paces[name].due <= time.monotonic():
                job, interval, share = jobs[name]
                self._paces[name].run(job, subject, interval, share / sharing)
            due = min(self._paces[each].due for each in jobs)
            return (
                min(due, time.monotonic() + FIRST_SECONDS)
                if self._blank and not (subject.online or subject.stream)
                else due
            )

    def _offer(self, subject: Subject | None) -> None:
        """Lists the plots that suit the subject, staying on the open tab unless a new plot opens itself."""
        built = subject is not None and subject.model.input_shape is not None
        offered = [each for each in every_plot() if subject and built and each.offered(subject)]
        self._steering = True
        if subject is not self._drawn:
            if not (subject and self._drawn and subject.model is self._drawn.model):
                self.scene, self.settings = self.scene + 1, {**self.settings, "Epoch": NOW}
            self._drawn, self._plots = subject, {}
            self._paces.clear()
        new = [each.title for each in offered if each.opens and each.title not in self._plots]
        self._plots = {each.title: self._plots.get(each.title) or each() for each in offered}
        views = {tab: titles for tab in TABS if (titles := [each.title for each in offered if each.tab == tab])}
        if views and views != self.views:  # while there is nothing to show, the tabs stay as they were
            tab = self.tabs[self.tab] if 0 <= self.tab < len(self.tabs) else ""
            with self.hold_sync():
                self.views, self.tabs, self.tab = views, [*views], [*views].index(tab) if tab in views else 0
        if new:
            self.go_to(new[0])
        self._steering = False

    def _draw(self, subject: Subject, title: str) -> dict[str, Any]:
        page = Page(subject, self.settings)
        try:
            with np.errstate(all="ignore"):  # a diverged model is plotted too
                self._plots[title].draw(page)
        except Exception as error:  # on this thread it would reach no one
            page.figures, page.frame, page.placeholder = [], {}, trouble("This plot could not be made", error)
        parts = {"controls": page.controls, "note": page.note, "placeholder": page.placeholder}
        return {"figures": page.figures, "frame": pack(page.frame), **parts}

    def _draw_open(self, subject: Subject) -> None:
        self._update({"page": (title := self._chosen()), **self._draw(subject, title)})

    def _update(self, traits: dict[str, Any]) -> None:
        """In one message."""
        with self.hold_sync():
            for name, value in traits.items():
                setattr(self, name, value)

    def _draw_spare(self, subject: Subject, title: str) -> None:
        drawn = self._draw(subject, title)
        figures = {**self.spare_figures, title: drawn.pop("figures")}
        self._update({"spare_figures": figures, "spares": {**self.spares, title: drawn}})

    def _find_hints(self, subject: Subject) -> None:
        subject.find_hints()
        self.hints = subject.hints

    def _tell(self, subject: Subject) -> None:
        if self._with_status:
            self._update({"status": subject.status, "share_done": subject.share_done})
