"""One press of Train: a background run, followed at a pace that a screen can keep."""

import threading
import time
from collections.abc import Callable
from typing import Any

from netkiln import Sequential
from netkiln.data import Dataset

UPDATE_SECONDS = 0.1
ACTIVE = ("preparing", "running", "paused")


class Training:
    """Starts a run, calls `on_update` as it moves, and scores the test part at the end."""

    def __init__(self, model: Sequential, data: Dataset, on_update: Callable[[], None], **settings: Any) -> None:
        self.active = True  # until the scores are in, a little longer than the run itself
        self.scores: dict[str, float] = {}
        self.error: BaseException | None = None
        # The listener runs on the training thread thousands of times a second, so it only raises a flag.
        self._moved = threading.Event()
        self.run = model.start(data, listener=lambda _: self._moved.set(), **settings)
        threading.Thread(target=self._follow, args=(model, data, on_update), name="netkiln-screen", daemon=True).start()

    def _follow(self, model: Sequential, data: Dataset, on_update: Callable[[], None]) -> None:
        while self.run.state in ACTIVE:
            on_update()
            time.sleep(UPDATE_SECONDS)
            self._moved.wait()
            self._moved.clear()
        self.error = self.run.error
        if self.error is None and len(data.test):
            try:
                self.scores = model.evaluate(data)
            except Exception as error:  # shown on the screen, as the run's own would be
                self.error = error
        self.active = False
        on_update()
