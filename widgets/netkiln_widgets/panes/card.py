"""A layer's card, and a list of cards. A block's card holds a list for each of its paths."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import ipywidgets as ipw

from netkiln.layers import Layer, Outline
from netkiln.layers.network import InputShape
from netkiln.options import options_of, snake_case
from netkiln_widgets.elements import (
    Words,
    button,
    column,
    counted,
    on_change,
    row,
    set_children,
    set_class,
    set_visible,
    shape_words,
    styled,
)
from netkiln_widgets.forms import Form, label_of, summary_of
from netkiln_widgets.layer_edits import LayerEdits
from netkiln_widgets.nesting import PathKey, every_outline, paths_of
from netkiln_widgets.recurrence import is_recurrent, sequence_ender


class Surroundings(NamedTuple):
    """What a card takes from the stack and the blocks around it."""

    input_shape: InputShape | None
    frozen: bool = False
    off: bool = False


class CardList:
    """The cards of one path. `open_menu(list)` is called when a layer is to be added to a list inside this one."""

    def __init__(self, edits: LayerEdits, open_menu: Callable[["CardList"], None]) -> None:
        self.edits, self.open_menu = edits, open_menu
        self.cards: list[Card] = []
        self.shapes: list[InputShape] = []  # the known ones that pass along this path
        self.title = "the network"
        self.added: int | None = None  # the index of a layer that was added last, whose card is pointed out
        self.widget = column([], "list")

    def show(self, layers: Sequence[Layer], outlines: Iterator[Outline], around: Surroundings) -> None:
        # A card keeps its place, and with it the keyboard's focus, as long as its layer's type does.
        old = dict(enumerate(self.cards))
        self.cards = [
            old[index] if index in old and old[index].form.cls is type(layer) else Card(type(layer), index, self)
            for index, layer in enumerate(layers)
        ]
        shapes = [around.input_shape]
        for card, layer in zip(self.cards, layers, strict=True):
            facts = next(outlines, None) or Outline(layer.name or snake_case(type(layer).__name__), None, 0)
            card.show(layer, facts, around._replace(input_shape=shapes[-1]))
            starved = (
                is_recurrent([layer])
                and len(shapes[-1] or ()) == 1
                and any(each.error for each in every_outline([facts]))
            )
            set_visible(card.fix, starved and sequence_ender(layers[: card.index]) is not None)
            set_class(card.widget, "added", card.index == self.added)
            shapes.append(facts.output_shape)
        self.shapes = [shape for shape in shapes if shape is not None]
        set_children(self.widget, [card.widget for card in self.cards])

    def every_list(self) -> Iterator["CardList"]:
        yield self
        for card in self.cards:
            for path in card.paths.values():
                yield from path.list.every_list()


class Card:
    def __init__(self, cls: type[Layer], index: int, owner: CardList) -> None:
        self.refusal = ""  # why the latest edit was not taken
        self.index, self.owner = index, owner
        self.paths: dict[PathKey, Path] = {}
        edits, act = owner.edits, self.handler
        self.form = Form(cls, partial(edits.experiment.attempt, self._edit), omit=("name", "trainable", "enabled"))
        self.name = ipw.Text(description="Name", tooltip="The layer's name. Type to change it", continuous_update=False)
        on_change(self.name, lambda name: edits.experiment.attempt(self._edit, "name", name.strip() or None))
        self.facts = Words("", "quiet", "facts")
        self.error = Words("", "error")
        tooltip = "Make the recurrent layer before this one give its output at every step"
        self.fix = button("Turn on Return sequences above", tooltip, act(edits.keep_sequence_for), "fix")
        self.freeze = button("", "", act(edits.freeze_or_unfreeze), "icon", icon="snowflake")
        self.switch = button("", "", act(edits.switch), "icon")
        self.more = button("", "More options", self.form.fold_or_unfold, "icon", icon="sliders")
        self.up = button("", "Move up", act(edits.move, -1), "icon", icon="arrow-up")
        self.down = button("", "Move down", act(edits.move, 1), "icon", icon="arrow-down")
        self.remove = button("", "Remove this layer", act(edits.remove), "icon", icon="times")
        set_visible(self.more, self.form.advanced.children)
        self.add_branch = [
            button("Add branch", "Add an empty branch", act(edits.add_branch, each.name), "small", icon="plus")
            for each in options_of(cls)
            if each.kind == "stacks"
        ]
        self._paths = column([], "paths")
        heading = Words(cls.__name__, "heading")
        heading.tooltip = summary_of(cls)
        header = row([heading, styled(self.name, "name"), self.more, self.up, self.down, self.remove], "header")
        footer = row([self.facts, self.freeze, self.switch], "footer")
        body = [self.form.basic, self.form.advanced, self.error, self.fix, self._paths, *self.add_branch]
        self.widget = column([header, *body, footer], "card")

    def handler(self, action: Callable[..., Any], *args: Any) -> Callable[[], None]:
        """`action` on this card's layer, made safe to call from a widget."""
        return partial(self.owner.edits.experiment.attempt, action, self.index, *args)

    def show(self, layer: Layer, outline: Outline, around: Surroundings) -> None:
        frozen, off = around.frozen or not layer.trainable, around.off or not layer.enabled
        self.form.show(layer)
        self.name.value, self.name.placeholder = layer.name or "", outline.name
        facts = f"Output: {shape_words(outline.output_shape)}"
        if outline.weights:
            facts += f" · {counted(outline.weights, 'frozen weight' if frozen else 'weight')}"
        self.facts.show("Switched off" if off else facts)
        self.error.show(self.refusal or outline.error or "")
        self.freeze.tooltip = "Freeze the weights" if layer.trainable else "Unfreeze the weights"
        self.switch.tooltip = "Switch this layer off" if layer.enabled else "Switch this layer on"
        set_visible(self.freeze, outline.weights or not layer.trainable)
        set_class(self.freeze, "pressed", not layer.trainable)
        self.switch.icon = "toggle-on" if layer.enabled else "toggle-off"
        set_class(self.widget, "off", not layer.enabled)
        self.up.disabled = self.index == 0
        self.down.disabled = last = self.index == len(self.owner.cards) - 1
        unsuited = last and not self.owner.edits.address and self.owner.edits.experiment.setup.output_problem
        set_class(self.widget, "faulty", outline.error or unsuited)

        paths, inner = paths_of(layer), iter(outline.inner)
        self.paths = {key: self.paths.get(key) or Path(self, key) for key in paths}
        for key, path in self.paths.items():
            path.list.title = f"{outline.name}: {path.label.lower()}"
            path.list.show(paths[key], inner, Surroundings(around.input_shape, frozen, off))
            twin = key.option == "backward_layer"
            path.hint.show("" if paths[key] else "a twin of the forward one" if twin else "passes its input on")
            path.remove.disabled = sum(each.option == key.option for each in paths) == 1
        set_children(self._paths, [path.widget for path in self.paths.values()])

    def _edit(self, name: str, value: Any) -> None:
        self.refusal = self.owner.edits.change(self.index, name, value)


class Path:
    """One path of a block, under its title."""

    def __init__(self, card: Card, key: PathKey) -> None:
        edits, open_menu = card.owner.edits, card.owner.open_menu
        self.list = CardList(edits.inside(card.index, key), open_menu)
        self.label = label_of(key.option) if key.branch is None else f"Branch {key.branch + 1}"
        self.hint = Words("", "quiet")
        self.add = button("Add", "Add a layer to this path", partial(open_menu, self.list), "small", icon="plus")
        self.remove = button("", "Remove this branch", card.handler(edits.remove_branch, key), "icon", icon="times")
        set_visible(self.remove, key.branch is not None)
        header = row([Words(self.label), self.hint, self.add, self.remove], "path-title")
        self.widget = column([header, self.list.widget], "block-path")
