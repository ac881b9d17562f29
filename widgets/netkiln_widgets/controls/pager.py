"""Two arrows, and the words that say which page is shown."""

from collections.abc import Callable
from typing import Any

from netkiln_widgets.controls.elements import Words, button, row, set_visible


class Pager:
    """`start` is the place of the first thing on the page. It is hidden while one page holds all."""

    def __init__(self, size: int, on_turn: Callable[[], Any]) -> None:
        self.start, self._size, self._on_turn = 0, size, on_turn
        self.earlier = button("", "The page before", lambda: self._turn(-1), "icon", "repeats", icon="arrow-left")
        self.later = button("", "The next page", lambda: self._turn(1), "icon", "repeats", icon="arrow-right")
        self.place = Words("", "quiet")
        self.widget = row([self.earlier, self.later, self.place])
        self.show(0, "")

    def show(self, count: int, things: str) -> None:
        self.start = min(max(self.start, 0), max(count - 1, 0) // self._size * self._size)
        stop = min(self.start + self._size, count)
        self.place.show(f"{things} {self.start + 1:,} to {stop:,} of {count:,}")
        self.earlier.disabled, self.later.disabled = self.start == 0, stop == count
        set_visible(self.widget, count > self._size)

    def _turn(self, pages: int) -> None:
        self.start += pages * self._size
        self._on_turn()
