"""When a run is written to the disk before its end."""

import time
from collections.abc import Callable

SHORTEST_SECONDS = 2.0
SHARE = 0.01  # of the time, at most


class Milestones:
    """Calls `keep` as often as what it costs allows."""

    def __init__(self, keep: Callable[[], None]) -> None:
        self._keep, self._due = keep, time.monotonic() + SHORTEST_SECONDS

    def keep_if_due(self) -> None:
        if (began := time.monotonic()) > self._due:
            self._keep()
            self._due = began + max(SHORTEST_SECONDS, (time.monotonic() - began) / SHARE)
