"""A stream over the raw rows of series. A forecast is learned from only once its time has come."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netkiln.data.encoding.saved import Saved
from netkiln.data.report import Report, count, quoted
from netkiln.errors import OptionError
from netkiln.training.online.flow import Flow, is_series


class Recent(NamedTuple):
    """What a stream keeps of one series: its reader's memory, and the steps whose forecasts have not all come due."""

    seen: Any
    x: NDArray[Any]
    y: NDArray[Any]


class Observed(NamedTuple):
    forecasts: Any
    keys: list[str]  # of each one's series
    ages: list[int]  # how many steps before the latest of its series each was made
    actual: NDArray[Any]  # the encoded targets at the step where each was made


def observe(flow: Flow, series: Any, rows: Any) -> Observed:
    """The steps of several series pass in the order of their times."""
    if not is_series(series):
        raise OptionError("observe is for a model that was fitted on nk.data.series. For arrays, use step or run.")
    from netkiln.data.time_series import arrivals

    report, states, tracks = Report(), _states(flow, series), []
    for key, id, own in arrivals.by_series(series, arrivals.new_rows(series, rows, report), report):
        before = states.get(key, Recent(None, flow.recent_x[:0], flow.recent_y[:0]))
        tracks.append(_Track(flow, series, key, id, before, arrivals.arrival(series, own, before.seen, report)))
    if unplanned := sum(each.unplanned for each in tracks):
        report.doubt(
            f"No forecast is made at {count(unplanned, 'step')}, for want of {quoted(series.known)} in the "
            f"{count(series.horizon, 'step')} after. Add those as rows with an empty target."
        )
    report.doubts[:] = dict.fromkeys(report.doubts)
    report.warn(advice=False)
    events = [(x.new.ticks[at], i, at) for i, x in enumerate(tracks) for at in range(x.new.first, x.new.stop)]
    made = [(tracks[i], at, output) for _, i, at in sorted(events) if (output := tracks[i].take(at)) is not None]
    _keep(flow, series, states | {each.key: each.recent() for each in tracks if each.new.stop})
    times = np.array([each.new.steps.times[at] for each, at, _ in made], series.clock.times(np.zeros(0)).dtype)
    table = series.forecasts(times, np.reshape([output for *_, output in made], (len(made), series.outputs)))
    if series.id:
        table.insert(0, series.id, [each.id for each, *_ in made])
    ages, actual = [x.new.stop - 1 - at for x, at, _ in made], np.array([x.new.steps.y[at] for x, at, _ in made])
    return Observed(table, [each.key for each, *_ in made], ages, actual)


class _Track:
    """One series' recent steps, followed by its new ones."""

    def __init__(self, flow: Flow, series: Any, key: str, id: Any, before: Recent, new: Any) -> None:
        self.flow, self.key, self.id, self.new, self.offset = flow, key, id, new, len(before.x)
        self.horizon, self.carries = series.horizon, flow.learner.method.carries
        self.needed = 1 if self.carries else series.window  # steps that a forecast needs
        self.x = np.concatenate([before.x, new.steps.x], dtype=before.x.dtype)
        self.y = np.concatenate([before.y, new.steps.y], dtype=before.x.dtype)
        if leads := series.framing.leads(series.window, series.horizon):  # the recent steps' plans may be new
            ahead = np.minimum(np.arange(len(self.x))[:, None] + np.array(leads), len(self.x) - 1)
            shape = len(self.x), len(series.roles["ahead"])
            self.x[:, series.roles["ahead"]] = self.x[:, series.roles["known"]][ahead].reshape(shape)
        self.reach = new.planned - self.horizon if series.known else new.stop  # where forecasts stop
        self.unplanned = max(new.stop - max(self.reach, new.first), 0)

    def take(self, at: int) -> NDArray[Any] | None:
        """Learns what has come due at that new step, and gives the forecast from it, if one can be made."""
        now, output = at + self.offset, None
        if self.horizon:
            self._learn(now - self.horizon)
        if now + 1 >= self.needed and at < self.reach:
            output = self.flow.look_ahead(self._inputs(now - max(self.horizon, 1) + 1, now)).ravel()
        if not self.horizon:
            self._learn(now)
        return output

    def _inputs(self, first: int, last: int) -> NDArray[Any]:
        """The steps from `first` to `last`; or else the window that ends at `last`, as one step."""
        if self.carries:
            return self.x[max(first, 0) : last + 1, None]
        return self.x[None, None, last + 1 - self.needed : last + 1]

    def _learn(self, made: int) -> None:
        if made + 1 >= self.needed:
            target = self.y[made + min(self.horizon, 1) : made + self.horizon + 1].reshape(1, 1, -1)
            self.flow.feed(self._inputs(made, made), np.nan_to_num(target), ~np.isnan(target).any(-1))

    def recent(self) -> Recent:
        stop = self.offset + self.new.stop
        kept = slice(max(stop - (self.needed + self.horizon - 1), 0), stop)
        return Recent(self.new.memory, self.x[kept], self.y[kept])


def _states(flow: Flow, series: Any) -> dict[str, Recent]:
    """The flow holds the recent steps of all the series end to end, and `seen` says how many each has."""
    if not series.id:
        return {"": Recent(flow.seen, flow.recent_x, flow.recent_y)}
    saved, states, start = Saved(flow.seen or {}), {}, 0
    for key, seen in saved.config.items():
        stop = start + saved.child(key).whole("steps")
        states[key], start = Recent(seen, flow.recent_x[start:stop], flow.recent_y[start:stop]), stop
    return states


def _keep(flow: Flow, series: Any, states: dict[str, Recent]) -> None:
    flow.recent_x = np.concatenate([flow.recent_x[:0], *(each.x for each in states.values())])
    flow.recent_y = np.concatenate([flow.recent_y[:0], *(each.y for each in states.values())])
    flow.seen = {key: x.seen | {"steps": len(x.x)} for key, x in states.items()} if series.id else states[""].seen
