"""The progress line of `fit`."""

import math
import shutil
import sys
import time

from netkiln.training.callbacks import Callback, Logs, Progress


def duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 90
        else f"{seconds / 60:.0f} min"
        if seconds < 5400
        else f"{seconds / 3600:.1f} h"
    )


class ProgressLine(Callback):
    """A terminal or a notebook gets one line that is redrawn; a log gets a line now and then."""

    def __init__(self, epochs: int) -> None:
        self.redraws = sys.stdout.isatty() or "ipykernel" in type(sys.stdout).__module__
        self.progress, self.scores, self.width = Progress(epochs), "", 0
        self.shown_at = time.monotonic()

    def on_progress(self, progress: Progress) -> None:
        self.progress = progress
        if time.monotonic() - self.shown_at > (0.1 if self.redraws else 5):
            self._show(f"{duration(progress.seconds_left)} left" if math.isfinite(progress.seconds_left) else "")

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.scores = "  ".join(f"{name} {value:.4g}" for name, value in logs.items() if isinstance(value, float))

    def finish(self) -> None:
        self._show(f"{self.progress.samples_per_second:,.0f} rows/s")
        if self.redraws:
            print(flush=True)

    def _show(self, ending: str) -> None:
        epoch, epochs = self.progress.epoch, self.progress.epochs
        bar = f"[{'#' * int(12 * epoch / max(epochs, 1)):-<12}]"
        line = f"{bar} epoch {math.ceil(epoch)}/{epochs}  {self.scores or f'loss {self.progress.loss:.4g}'}  {ending}"
        if sys.stdout.isatty():
            line = line[: shutil.get_terminal_size().columns - 1]  # a line that wraps cannot be redrawn
        print("\r" + line.ljust(self.width) if self.redraws else line, end="" if self.redraws else "\n", flush=True)
        self.shown_at, self.width = time.monotonic(), len(line)
