"""How far a run is, in words: the line that `fit` prints, and the one above the live plots."""

import contextlib
import math
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

from netkiln.console import print_safely
from netkiln.training.callbacks import Callback, Logs, Progress
from netkiln.training.hit_rates import listing
from netkiln.training.score_names import headlines, score_names

_MOST_OWNERS = 4
_STYLES = {"accuracy": ("accuracy", ".1%"), "rmse": ("RMSE", ",.4g"), "loss": ("loss", "#.3g")}


def duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 90
        else f"{seconds / 60:.0f} min"
        if seconds < 5400
        else f"{seconds / 3600:.1f} h"
    )


def progress_words(progress: Progress, history: Mapping[str, Any], baseline: Mapping[str, float]) -> str:
    """`baseline` has its scores on the validation part, where they are known."""
    parts = [f"epoch {max(math.ceil(progress.epoch), 1):,} of {progress.epochs:,}"]
    if progress.samples_per_second:
        parts += [f"loss {progress.loss:#.3g}", f"{progress.samples_per_second:,.0f} rows/s"]
        parts += [f"{duration(progress.seconds_left)} left"]
    return " · ".join(filter(None, [*parts, score_words(history, baseline)]))


def feature_words(done: int, rows: int) -> str:
    return f"Running the frozen layers, once for each row: {done:,} of {rows:,}"


def score_words(history: Mapping[str, Any], baseline: Mapping[str, float]) -> str:
    """The latest validation score. With several outputs or losses, one of each, of training if need be."""
    names = score_names(history)
    for prefix in ("val_", ""):
        latest = {each: (history.get(prefix + each.key) or [math.nan])[-1] for each in names}
        chosen = headlines(each for each in names if math.isfinite(latest[each]) and (prefix or each.owner))
        chosen, words = [each for each in chosen if each.owner] or chosen, []
        for each in chosen[:_MOST_OWNERS]:
            (label, style), to_beat = _STYLES[each.metric], baseline.get(f"baseline_{each.key}")
            beside = "" if to_beat is None else f" (baseline {to_beat:{style}})"
            words.append(f"{each.owner} {label} {latest[each]:{style}}{beside}".lstrip())
        if words:
            part = ("validation: " if chosen[0].owner else "validation ") * bool(prefix)
            return part + ", ".join(words) + ", …" * (len(chosen) > _MOST_OWNERS)
    return ""


@contextlib.contextmanager
def progress_line(epochs: int, scope: str, *, in_log: bool = False) -> Iterator[list[Callback]]:
    line = ProgressLine(epochs, scope)
    line.redraws &= not in_log  # a notebook that runs by itself would keep each drawing
    try:
        yield [line]
    finally:
        if line.progress.epoch:
            line.finish()


class ProgressLine(Callback):
    """A terminal or a notebook gets one line that is redrawn; a log gets a line now and then."""

    def __init__(self, epochs: int, scope: str) -> None:
        self.scope = scope
        self.redraws = sys.stdout.isatty() or "ipykernel" in type(sys.stdout).__module__
        self.progress, self.width = Progress(epochs), 0
        self.logs: Logs = {}
        self.shown_at = time.monotonic()

    def on_progress(self, progress: Progress) -> None:
        self.progress = progress
        if time.monotonic() - self.shown_at > (0.1 if self.redraws else 5):
            self._show(f"{duration(progress.seconds_left)} left" if math.isfinite(progress.seconds_left) else "")

    def _on_features(self, done: int, rows: int) -> None:
        if time.monotonic() - self.shown_at > (0.1 if self.redraws else 5):
            self._print(feature_words(done, rows))

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.logs = logs

    def finish(self) -> None:
        self._show(f"{self.progress.samples_per_second:,.0f} rows/s")
        if self.redraws:
            print(flush=True)

    def _show(self, ending: str) -> None:
        epoch, epochs = self.progress.epoch, self.progress.epochs
        bar = f"[{'#' * int(12 * epoch / max(epochs, 1)):-<12}]"
        room = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else None  # or it cannot be redrawn
        for logs in _ever_fewer(self.logs):
            scores = listing(logs, self.scope, "  ") or f"loss {self.progress.loss:.4g}"
            line = f"{bar} epoch {math.ceil(epoch)}/{epochs}  {scores}  {ending}"
            if room is None or len(line) <= room:
                break
        self._print(line[:room])

    def _print(self, line: str) -> None:
        print_safely("\r" + line.ljust(self.width) if self.redraws else line, end="" if self.redraws else "\n")
        self.shown_at, self.width = time.monotonic(), len(line)


def _ever_fewer(logs: Logs) -> Iterator[Logs]:
    """All the scores; and then, if each output has its own, those that a narrow terminal should keep."""
    yield logs
    if own := [each.key for each in headlines(score_names(logs)) if each.owner]:
        prefix = "val_" * ("val_loss" in logs)
        for keys in (["loss", *own], own):
            yield {prefix + key: logs[prefix + key] for key in keys}
