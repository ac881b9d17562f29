"""The live plots of `model.fit` in a notebook's cell; or where they cannot be shown, a line and a picture."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from IPython.display import DisplayHandle

from netkiln import Callback, Model
from netkiln.captured_warnings import caught_warnings
from netkiln.data import Dataset
from netkiln.evaluation.baselines import score_to_beat
from netkiln.recipes.trainer import is_being_chosen
from netkiln.training.callbacks import Progress
from netkiln.training.loop import Session
from netkiln.training.progress import progress_line, progress_words, score_words
from netkiln.training.watching.probe import Probe
from netkiln_widgets.controls.elements import close_tree, counted, styled
from netkiln_widgets.controls.front_end import Request, view_of
from netkiln_widgets.plots import docked
from netkiln_widgets.plots.live import PlotPanel
from netkiln_widgets.plots.pacing import DRAWING, Pace
from netkiln_widgets.plots.still import Still, show_curves_in_console
from netkiln_widgets.state.subject import Subject, is_early, recorder

MOST_PANELS = 4  # each holds BokehJS and a model, so older ones give way to their stills
MOST_PICTURES = 8  # for one cell, however many models it fits
STATUS_SECONDS = 0.25
_ENDING_SHARE = 0.02  # of a loop of short fits

_outputs: list["_Output"] = []


class _Output(Callback):
    """What one cell shows of one model, however often it fits it."""

    def __init__(self, model: Model, shell: Any, before: "_Output | None") -> None:
        self.request = request = Request.of(shell)
        self.number: int = before.number + 1 if before else 0
        self.subject, self.baseline = Subject(model), dict[str, float]()
        self.progress, self._told_at, self._endings, self._shell = Progress(0), 0.0, Pace(), shell
        self.panel = before.give_way() if before else None
        if request.shows_widgets:
            self.panel = self.panel or styled(PlotPanel(with_status=True), "fitting")
        self._still = None if request.is_from_console else Still(self.panel)
        self._handle, self._said_at = DisplayHandle(), time.monotonic()  # type: ignore[no-untyped-call]
        if self.panel:
            view, metadata = view_of(self.panel, self.panel)
            self._handle.display(view, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        shell.events.register("post_execute", self.settle)

    def begin(self, session: Session, data: Dataset | None) -> None:
        subject, validation = self.subject, session.validation_feed
        examples = (session.feed.examples, validation.examples if validation else None)
        subject.probe = Probe(
            session.state, *examples, session.feed.aim.objectives, session.batch, subject.model.preprocessing, data
        )
        self.baseline = score_to_beat(data, "validation")[1] if data and validation else {}
        self.progress, subject.status, subject.share_done = (
            Progress(session.epochs),
            "Preparing the network for the device…",
            0,
        )
        subject.live = subject.blocked = subject.early = True
        subject.failed, subject.advises = False, not is_being_chosen(subject.model)
        self._show()

    def on_progress(self, progress: Progress) -> None:
        self.progress = progress
        if (now := time.monotonic()) - self._told_at > STATUS_SECONDS:
            self._told_at, subject = now, self.subject
            subject.status = f"Training: {progress_words(progress, subject.model.history, self.baseline)}"
            subject.share_done, subject.early = progress.epoch / progress.epochs, is_early(progress)
            if self.panel and self._still and now - self._said_at > 1:  # the kernel cannot tell if the panel is drawn
                self._said_at = now
                self._still.say(subject.status)

    def end(self, how: str) -> None:
        subject, progress, history = self.subject, self.progress, self.subject.model.history
        parts = [f"{how} after {counted(subject.epochs_done, 'epoch')}"]
        if history.get("loss"):
            parts += [f"loss {history['loss'][-1]:#.3g}", score_words(history, self.baseline)]
        subject.status = " · ".join(filter(None, [*parts, f"{progress.samples_per_second:,.0f} rows/s"]))
        subject.share_done, subject.failed = progress.epoch / progress.epochs, how == "Failed"
        subject.early = how != "Finished" and is_early(progress)
        if self._still and self._endings.due <= time.monotonic():  # or else the end of the cell sees to it
            self._endings.run(self._rest, subject, 0, _ENDING_SHARE)

    def settle(self) -> None:
        if self.settle in self._shell.events.callbacks["post_execute"]:
            self._shell.events.unregister("post_execute", self.settle)
        if self.subject.live:
            self._rest()

    def give_way(self) -> PlotPanel | None:
        """Leaves only the still, and hands over the panel."""
        self.settle()
        _outputs.remove(self)
        if self.panel and self._still:
            self._still.release()
            self._handle.update({"text/plain": ""}, raw=True)  # type: ignore[no-untyped-call]
        return self.panel

    def _rest(self) -> None:
        self.subject.live = self.subject.blocked = False
        self._show()
        if not self.panel:
            with DRAWING:
                self.subject.find_hints()
        if self._still:
            self._still.show(self.subject, picture=self.number < MOST_PICTURES)
        elif self.number < MOST_PICTURES:
            show_curves_in_console(self.subject)

    def _show(self) -> None:
        if self.panel:
            self.panel.show(self.subject)
        docked.follow(self.subject)


def _output_for(model: Model, shell: Any) -> _Output:
    request = Request.of(shell)
    before = next((each for each in _outputs if each.request == request), None)
    if before and before.subject.model is model:
        return before
    new = _Output(model, shell, before)
    for each in [*_outputs]:
        is_replaced = request.cell and each.request.cell == request.cell
        if (is_replaced or len(_outputs) >= MOST_PANELS) and (panel := each.give_way()):
            close_tree(panel)
    _outputs.append(new)
    return new


@contextlib.contextmanager
def live_plots(session: Session, x: Any, shell: Any) -> Iterator[list[Callback]]:
    model: Any = session.model
    with caught_warnings():  # `fit` has given them already
        # A model whose step takes other rows than its inputs has no preprocessing.
        data = x.encoded_with(model.preprocessing or x.preprocessing) if isinstance(x, Dataset) else None
    output, how = _output_for(model, shell), "Failed"
    output.begin(session, data)
    try:
        if output.panel:
            yield [recorder(), output]
        else:
            with progress_line(session.epochs, session.scope, in_log=output.request.is_unattended) as line:
                yield [recorder(), output, *line]
        how = "Finished"
    except KeyboardInterrupt:
        how = "Stopped"
        raise
    finally:
        output.end(how)
