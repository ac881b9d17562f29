"""One layer's card: its options, what comes out of it, and what is wrong with it."""

from collections.abc import Callable
from typing import Any

from netkiln.layers import Layer, Outline
from netkiln_widgets.elements import Words, button, column, counted, row, shape_words
from netkiln_widgets.forms import Form


class Card:
    def __init__(
        self,
        cls: type[Layer],
        index: int,
        edit: Callable[[str, Any], None],
        move: Callable[[int], None],
        remove: Callable[[], None],
    ) -> None:
        self.refusal = ""  # why the latest edit was not taken
        self._index = index
        self.form = Form(cls, edit)
        self.name = Words("", "quiet", "name")
        self.facts = Words("", "quiet", "facts")
        self.error = Words("", "error")
        self.more = button("", "More options", self.form.fold_or_unfold, "icon", icon="sliders")
        self.up = button("", "Move up", lambda: move(-1), "icon", icon="arrow-up")
        self.down = button("", "Move down", lambda: move(1), "icon", icon="arrow-down")
        self.remove = button("", "Remove this layer", remove, "icon", icon="times")
        header = row([Words(cls.__name__, "heading"), self.name, self.more, self.up, self.down, self.remove])
        self.widget = column([header, self.form.basic, self.form.advanced, self.facts, self.error], "card")

    def show(self, layer: Layer, outline: Outline, *, count: int, unsuited: bool) -> None:
        """`count` is the number of cards, and `unsuited` that the network's output does not suit the data."""
        last = self._index == count - 1
        self.form.show(layer)
        self.name.show(outline.name)
        facts = f"Output: {shape_words(outline.output_shape)} · {counted(outline.weights, 'weight')}"
        self.facts.show(facts if layer.enabled else "Switched off")
        self.error.show(self.refusal or outline.error or "")
        self.up.disabled = self._index == 0
        self.down.disabled = last
        (self.widget.add_class if outline.error or (last and unsuited) else self.widget.remove_class)("nk-faulty")
