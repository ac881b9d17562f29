"""One press of Train: a background run, followed at a pace that a screen can keep."""

import threading
import time
from collections.abc import Callable
from typing import Any

from netkiln import EarlyStopping, Optimizer, Sequential
from netkiln.data import Dataset
from netkiln_widgets.run_options import RunOptions, metrics_for

UPDATE_SECONDS = 0.1
ACTIVE = ("preparing", "running", "paused")


class Training:
    """Starts a run, calls `on_update` as it moves, and scores the test part at the end."""

    def __init__(
        self,
        model: Sequential,
        data: Dataset,
        on_update: Callable[[], None],
        optimizer: Optimizer,
        options: RunOptions,
        earlier: "Training | None",
    ) -> None:
        self.options = options.suited_to(data)
        if earlier is None or earlier.options.checkpoint_file != options.checkpoint_file:
            options.refuse_to_replace_files()  # a model may write over its own checkpoints, and nothing else
        settings = self.options.arguments(model, data, optimizer)
        self._stopper = next((each for each in settings["callbacks"] if isinstance(each, EarlyStopping)), None)
        self.epochs_before = len(model.history.get("loss", ()))
        self.active = True  # until the scores are in, a little longer than the run itself
        self.scores: dict[str, Any] = {}
        self.error: BaseException | None = None
        # The listener runs on the training thread thousands of times a second, so it only raises a flag.
        self._moved = threading.Event()
        self.run = model.start(data, listener=lambda _: self._moved.set(), **settings)
        threading.Thread(target=self._follow, args=(model, data, on_update), name="netkiln-screen", daemon=True).start()

    @property
    def kept_epoch(self) -> int | None:
        """The model's epoch whose weights early stopping went back to, once the run has ended."""
        if self._stopper is None or self.run.error or not self.run.history["loss"]:
            return None
        return self.epochs_before + self._stopper.best_epoch + 1

    def _follow(self, model: Sequential, data: Dataset, on_update: Callable[[], None]) -> None:
        while self.run.state in ACTIVE:
            on_update()
            time.sleep(UPDATE_SECONDS)
            self._moved.wait()
            self._moved.clear()
        self.error = self.run.error
        if self.error is None and len(data.test):
            try:
                self.scores = model.evaluate(data, metrics=[metrics_for(data)[0], *self.options.metrics])
            except Exception as error:  # shown on the screen, as the run's own would be
                self.error = error
        self.active = False
        on_update()
