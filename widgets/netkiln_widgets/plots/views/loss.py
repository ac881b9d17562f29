"""Training and validation curves: the loss, and beside it each metric and each output's own loss."""

from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, DataRange1d, HoverTool
from numpy.typing import NDArray

from netkiln.training import METRICS
from netkiln.training.score_names import score_names
from netkiln_widgets.plots.curves import MOST_POINTS, PARTS, lift_legend, score_caption, thin
from netkiln_widgets.plots.page import Page, Variants
from netkiln_widgets.plots.plot import GREY, Plot, blank_figure
from netkiln_widgets.state.subject import Subject, trail_of

SMOOTHING = {"light": 0.01, "medium": 0.03, "strong": 0.08}  # the share of the run that is averaged, on each side
SMOOTH_POINTS, MOST_DOTS = 200, 20


class LossPlot(Plot):
    tab = title = "Loss"

    def __init__(self) -> None:
        self._curves: dict[str, NDArray[np.float32]] = {}

    @classmethod
    def offered(cls, subject: Subject) -> bool:
        return True

    def draw(self, page: Page) -> None:
        history, epochs = page.subject.model.history, page.subject.epochs_done
        page.choose("Smoothing", "Average each curve over nearby epochs", ["off", *SMOOTHING], local=True)
        log = Variants(page.tick("Log scale", "A logarithmic axis for the loss and the errors"), (False, True))
        # The metric that is sure to come has its figure ready, so that the first points need not wait for it.
        known = (probe := page.subject.probe) and probe.objective and probe.preprocessing
        scores = score_names(["accuracy" if known.task == "classes" else "rmse"] if known and not epochs else history)
        for score in page.some("Curves", scores, [each.key for each in scores]):
            is_error = score.metric == "loss" or not METRICS[score.metric].higher_is_better
            caption = score_caption(page.subject, score, scores)
            caption += ", once an epoch has ended" * (score.key != "loss" and not epochs)
            page.figure(caption, _figure, score.key, log if is_error else False)
            for prefix, _, _ in PARTS:
                self._send(page, prefix + score.key, history.get(prefix + score.key, []), epochs)
        # Where epochs are long, the loss within them is all that there is to see for a while.
        within = np.array(trail_of(page.subject.model).losses).reshape(-1, 2)
        within = within[: len(within) * (len(within) > 2 * epochs)]
        page.frame["batches"] = {"data": {"epoch": within[:, 0], "value": within[:, 1]}}
        page.frame["key of batches"] = {"visible": len(within) > 0}
        page.frame["key of validation"] = {"visible": epochs > 0 and "val_loss" in history}
        page.frame["key of training"] = {"visible": epochs > 0}
        if not epochs and not len(within):
            guide = page.subject.guide or "Press Train to see the network learn."
            page.placeholder = "Waiting for the first batch…" if page.subject.live else guide

    def _send(self, page: Page, name: str, scores: list[float], epochs: int) -> None:
        # Only new epochs are converted: a long list would hold the GIL against the training thread.
        known = self._curves.get(name, np.empty(0, np.float32))[:epochs]
        curve = self._curves[name] = np.append(known, np.array(scores[len(known) : epochs], np.float32))
        kept, faint = thin(curve, MOST_POINTS), Variants("Smoothing", [1] + [0.25] * len(SMOOTHING))
        page.frame[name] = {"data": {"epoch": kept + 1, "value": curve[kept]}}
        page.frame[f"line of {name}"] = {"line_alpha": faint}
        page.frame[f"dots of {name}"] = {"visible": len(curve) <= MOST_DOTS}
        at, averages = smoothed(curve)
        variants = [{"epoch": [], "value": []}, *({"epoch": at + 1, "value": each} for each in averages)]
        page.frame[f"smooth {name}"] = {"data": Variants("Smoothing", variants)}


def smoothed(curve: NDArray[Any]) -> tuple[NDArray[Any], list[NDArray[Any]]]:
    """Some indices, and for each strength the mean around them. It narrows at the ends, so as not to lag."""
    at = (
        np.arange(len(curve))
        if len(curve) <= SMOOTH_POINTS
        else np.linspace(0, len(curve) - 1, SMOOTH_POINTS, dtype=int)
    )
    finite = np.isfinite(curve)
    sums, counts = (np.append(0, np.cumsum(each, dtype=float)) for each in (np.where(finite, curve, 0), finite))
    averages = []
    for strength, share in enumerate(SMOOTHING.values()):
        full = max(round(share * len(curve)), 2**strength)
        reach = np.minimum(np.clip(len(curve) - 1 - at, full // 4, full), at)
        start, stop = at - reach, np.minimum(at + reach + 1, len(curve))
        averages.append(
            np.where(finite[at], (sums[stop] - sums[start]) / np.maximum(counts[stop] - counts[start], 1), np.nan)
        )
    return at, averages


def _figure(key: str, log: bool) -> Any:
    figure = blank_figure(
        tools="box_zoom,reset",
        x_axis_label="Epoch",
        x_range=DataRange1d(range_padding=0.03),
        y_range=DataRange1d(range_padding=0.08),
        y_axis_type="log" if log else "linear",
    )
    figure.xaxis.ticker.desired_num_ticks = 4

    def line(name: str, colour: str, label: str, width: float = 2) -> Any:
        source = ColumnDataSource({"epoch": [], "value": []}, name=name)
        return figure.line("epoch", "value", source=source, color=colour, line_width=width, legend_label=label)

    hovered = [line("batches", GREY, "batches", 1)] if key == "loss" else []
    for prefix, part, colour in PARTS:
        line(f"smooth {prefix}{key}", colour, part)
        hovered.append(raw := line(prefix + key, colour, part))
        raw.glyph.name = f"line of {prefix}{key}"
        figure.scatter("epoch", "value", source=raw.data_source, color=colour, size=4, name=f"dots of {prefix}{key}")
    tooltips = [("epoch", "@epoch{0,0.[00]}"), ("value", "@value")]
    figure.add_tools(HoverTool(renderers=hovered, tooltips=tooltips, visible=False))
    lift_legend(figure)
    for item in figure.legend.items:
        item.name = f"key of {item.label.value}"
    return figure
