"""What pictures, masks and sounds share: an area to drop files on, and a card for each, a page at a time."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from netkiln.captured_warnings import caught_warnings
from netkiln.drawing.blocks import Block
from netkiln_widgets.controls.elements import Words, button, column, row, set_visible, styled
from netkiln_widgets.controls.files import without_upload_folders
from netkiln_widgets.controls.pager import Pager
from netkiln_widgets.panes.predict.mode import LiveSheet, PredictMode

PAGE = 6


@dataclass(frozen=True, eq=False)
class _Pile:
    """Files that have been read, or an array. Two are equal only if they are one."""

    rows: Any
    are_examples: bool = False


class DroppedMode(PredictMode):
    things: ClassVar[str]

    @abstractmethod
    def read(self, path: Path) -> Any:
        """What can be sliced, of a file, a folder or an archive."""

    @abstractmethod
    def cards(self, rows: Any, *settings: Any) -> list[Block]: ...

    def settings(self) -> tuple[Any, ...]:
        return ()

    def build(self) -> None:
        self.drop = self.files.drop_area(f"Drop {self.things}, a folder or a zip here", self._open)
        tooltip = f"Show other {self.things} from the held-out part of the data"
        self.examples = button("Examples", tooltip, self.handler(self._draw_examples))
        self.pager, self.warnings, self.sheet = Pager(PAGE, self.redraw), Words("", "notice"), LiveSheet(self)
        self.bar = row([self.drop, self.examples], "form", "dropping-bar")
        self.about = Words("", "quiet")
        shown = column([self.warnings, styled(self.sheet, "answer-cards")], "answering")
        self.widget = column([self.bar, row([self.pager.widget, self.about], "form"), shown], "trying")
        self._pile: _Pile | None = None

    def refresh(self) -> None:
        has_examples = self.held_out() is not None
        set_visible(self.examples, has_examples)
        if self._pile is None and has_examples:
            self._draw_examples()
        if self._pile is None:
            self.about.show("\n".join(self.model.preprocessing.describe()) if self.model.preprocessing else "")
            return
        self.about.show(f"Some {self.things} from the held-out part of the data." * self._pile.are_examples)
        self.pager.show(len(self._pile.rows), self.things.capitalize())
        self.sheet.ask(self._page, self._pile, self.pager.start, self.settings())

    def _page(self, pile: _Pile, start: int, settings: tuple[Any, ...]) -> list[Block]:
        return self.cards(pile.rows[start : start + PAGE], *settings)

    def _open(self, path: Path) -> None:
        with caught_warnings() as caught:
            self._pile, self.pager.start = _Pile(self.read(path)), 0
        self.warnings.show(without_upload_folders("\n".join(dict.fromkeys(caught))))

    def _draw_examples(self) -> None:
        if (rows := self.held_out()) is not None:
            self._pile, self.pager.start = _Pile(self.some_of(rows, PAGE), are_examples=True), 0
            self.warnings.show("")
