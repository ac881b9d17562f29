"""A layer's card, and a list of cards. A block's card holds a list for each of its paths."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from netkiln.layers import Layer
from netkiln.layers.pretrained import Pretrained
from netkiln.layers.submodel import Submodel
from netkiln.network.outline import Outline
from netkiln.network.ports import InputShape
from netkiln.options import options_of, snake_case
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import (
    Words,
    button,
    column,
    on_change,
    row,
    set_children,
    set_choices,
    set_class,
    set_visible,
    styled,
)
from netkiln_widgets.controls.forms import Form, label_of, summary_of
from netkiln_widgets.panes.facts import labelled, size_words
from netkiln_widgets.panes.inner_layers import folded_layers
from netkiln_widgets.panes.layer_edits import LayerEdits
from netkiln_widgets.panes.pretrained import BaseFields
from netkiln_widgets.state.fixes import Fix
from netkiln_widgets.state.nesting import Address, PathKey, Place, is_frozen, is_within, paths_of

MOST_CARDS = 24  # of one path at a time, since each is dozens of widgets
_NOT_IN_FORM = ("name", "trainable", "enabled", "wiring")


class Surroundings(NamedTuple):
    """What a card takes from the stack and the blocks around it."""

    input_shape: InputShape | None
    fix: Fix | None  # for the layer that has an error
    selected: Place | None  # in the diagram
    wanted: Place | None  # a layer whose card has to be among those that are shown
    costs: Mapping[str, int]  # each layer's multiply-adds, by its name
    moved: tuple[Place, int] | None  # where an arrow has just put a layer, and which way
    frozen: bool = False
    off: bool = False


class CardList:
    """The cards of one path. `open_menu(list)` is called when a layer is to be added to a list inside this one."""

    def __init__(
        self, edits: LayerEdits, open_menu: Callable[["CardList"], None], move: Callable[[LayerEdits, int, int], None]
    ) -> None:
        self.edits, self.open_menu, self.move = edits, open_menu, move
        self.cards: list[Card] = []
        self.shapes: list[InputShape] = []  # the known ones that pass along this path
        self.title = "the network"
        self.added: int | None = None  # the index of a layer that was added last, whose card is pointed out
        self.first = self.count = 0  # the index of the first layer that has a card, and how many layers there are
        self.widget = _identified(column([], "list"))
        self.pager: CardPager | None = None

    def show(self, layers: Sequence[Layer], outlines: Iterator[Outline], around: Surroundings) -> None:
        # A card keeps its place, and with it the keyboard's focus, as long as its layer's type does.
        old, shown = {each.index: each for each in self.cards}, self._shown(len(layers), around.wanted)
        self.cards = [
            old[index] if index in old and old[index].form.cls is type(layer) else Card(type(layer), index, self)
            for index, layer in enumerate(layers)
            if index in shown
        ]
        facts = [next(outlines, None) or Outline(x.name or snake_case(type(x).__name__), None, 0) for x in layers]
        shapes = [around.input_shape, *(each.output_shape for each in facts)]
        for card in self.cards:
            card.show(layers[card.index], facts[card.index], around._replace(input_shape=shapes[card.index]))
            set_class(card.widget, "added", card.index == self.added)
        self.shapes = [shape for shape in shapes if shape is not None]
        self.pager = (self.pager or CardPager(self)) if len(layers) > MOST_CARDS else None
        set_children(self.widget, [card.widget for card in self.cards] + ([self.pager.shown()] if self.pager else []))

    def _shown(self, count: int, wanted: Place | None) -> range:
        address, depth = self.edits.address, len(self.edits.address)
        if wanted and wanted[0][:depth] == address:
            index = wanted[0][depth][0] if wanted[0][depth:] else wanted[1]
            self.first = self.first if 0 <= index - self.first < MOST_CARDS else index - MOST_CARDS // 2
        self.first, self.count = max(min(self.first, count - MOST_CARDS), 0), count
        return range(self.first, self.first + MOST_CARDS)

    def every_list(self) -> Iterator["CardList"]:
        yield self
        for card in self.cards:
            for path in card.paths.values():
                yield from path.list.every_list()


class CardPager:
    """Under the cards of a long path."""

    def __init__(self, owner: CardList) -> None:
        self.owner, self.words = owner, Words("", "quiet")
        self.earlier, self.later = (
            button(
                "",
                f"Show {which} layers",
                partial(owner.edits.experiment.attempt, self._turn, way),
                "icon",
                "repeats",
                icon=icon,
            )
            for which, way, icon in (("earlier", -1, "chevron-up"), ("later", 1, "chevron-down"))
        )
        self._widget = row([self.words, self.earlier, self.later], "pager")

    def shown(self) -> lazy_widgets.Box:
        first, count = self.owner.first, self.owner.count
        self.words.show(f"Layers {first + 1:,} to {first + MOST_CARDS:,} of {count:,}")
        self.earlier.disabled, self.later.disabled = not first, first + MOST_CARDS == count
        return self._widget

    def _turn(self, way: int) -> None:
        self.owner.first += way * MOST_CARDS


class Card:
    def __init__(self, cls: type[Layer], index: int, owner: CardList) -> None:
        self.refusal = ""  # why the latest edit was not taken
        self.index, self.owner = index, owner
        self.paths: dict[PathKey, Path] = {}
        edits, act = owner.edits, self.handler
        self.base = BaseFields(edits.experiment, act(edits.freeze_or_unfreeze)) if issubclass(cls, Pretrained) else None
        fixed = [each.name for each in options_of(cls) if self.base and each.name != "rate_factor"]  # by its checkpoint
        self.form = Form(cls, partial(edits.experiment.attempt, self._edit), omit=[*_NOT_IN_FORM, *fixed])
        self.name = lazy_widgets.Text(
            description="Name", tooltip="The layer's name. Type to change it", continuous_update=False
        )
        on_change(self.name, lambda name: edits.experiment.attempt(self._edit, "name", name.strip() or None))
        self.output, self.facts, self.kept = Words(), Words("", "quiet"), Words("", "kept")
        self.facts.tooltip = "Multiply-adds are those of the matrix products and convolutions that predict one row"
        self.kept.tooltip = "This layer has the weights that it was trained to before the change"
        self.error = Words("", "error")
        self.fix = button(
            "", "Make this change", partial(edits.experiment.attempt, self._apply_fix), "fix", icon="wrench"
        )
        self._fix: tuple[object, Fix | None] = (None, None)  # with the layers and data that it was found for
        self.freeze = button("", "", act(edits.freeze_or_unfreeze), "icon", icon="snowflake-o")
        self.switch = button("", "", act(edits.switch), "icon")
        self.more = button("", "More options", self._fold, "icon", icon="sliders")
        self.up = button("", "Move up", act(partial(owner.move, edits), -1), "icon", "move", icon="arrow-up")
        self.down = button("", "Move down", act(partial(owner.move, edits), 1), "icon", "move", icon="arrow-down")
        self.remove = button("", "Remove this layer", act(edits.remove), "icon", icon="times")
        self.duplicate = button("", "Duplicate this layer", act(edits.duplicate), "icon", icon="clone")
        self.move_to = lazy_widgets.Dropdown(
            description="Move to", tooltip="Move this layer to the end of another path"
        )
        on_change(self.move_to, act(edits.move_to))
        self._moving = row([styled(self.move_to, "field", "inline")], "moving")
        set_visible(self._moving, False)
        self.add_branch = [
            button("Add branch", "Add an empty branch", act(edits.add_branch, each.name), "small", icon="plus")
            for each in options_of(cls)
            if each.kind == "stacks"
        ]
        self._paths = column([], "paths")
        self.inner = styled(lazy_widgets.HTML(), "inner")
        heading = Words("Model" if cls is Submodel else "Pretrained" if self.base else cls.__name__, "heading", "grip")
        heading.tooltip = f"{summary_of(cls)}\nDrag it to move the layer."
        buttons = [self.more, self.duplicate, self.up, self.down, self.remove]
        header = row([heading, styled(self.name, "name"), *buttons], "header")
        footer = row([row([self.output, self.facts, self.kept], "facts"), self.freeze, self.switch], "footer")
        body = [self.form.basic, self.form.advanced, self._moving, self.error, self.fix, self._paths, *self.add_branch]
        body = [*(self.base.widgets if self.base else ()), *body, *[self.inner] * issubclass(cls, Submodel)]
        self.widget = _identified(column([header, *body, footer], "card"))

    def handler(self, action: Callable[..., Any], *args: Any) -> Callable[..., None]:
        """`action` on this card's layer, made safe to call from a widget."""
        return partial(self.owner.edits.experiment.attempt, action, self.index, *args)

    def show(self, layer: Layer, outline: Outline, around: Surroundings) -> None:
        frozen, off = around.frozen or is_frozen(layer), around.off or not layer.enabled
        self.form.show(layer)
        self.name.value, self.name.placeholder = layer.name or "", outline.name
        setup, place = self.owner.edits.experiment.setup, (self.owner.edits.address, self.index)
        last = self.index == self.owner.count - 1
        ends = last and not place[0] and setup.data is not None and not setup.obstacle
        axis = ["classes" if setup.data and setup.data.task == "classes" else "targets"] * ends
        self.output.show("Switched off" if off else f"→ {labelled(outline.output_shape, *axis)}")
        self.facts.show(size_words(outline.weights, around.costs.get(outline.name, 0), frozen=frozen))
        self.kept.show("kept" if setup.weights and outline.name in setup.weights.origin.kept else "")
        self.error.show(self.refusal or outline.error or "")
        self._fix = (setup.design, setup.loaded), around.fix if outline.error else None
        self.fix.description = fix.label if (fix := self._fix[1]) else ""
        set_visible(self.fix, fix and not self.refusal)
        self.freeze.tooltip = "Unfreeze the weights" if is_frozen(layer) else "Freeze the weights"
        self.switch.tooltip = "Switch this layer off" if layer.enabled else "Switch this layer on"
        set_visible(self.freeze, outline.weights or not layer.trainable)
        set_class(self.freeze, "pressed", is_frozen(layer))
        if isinstance(layer, Submodel):
            self.inner.value = folded_layers(layer)
            set_visible(self.switch, not layer.enabled)
        if self.base and isinstance(layer, Pretrained):
            self.base.show(layer)
            set_visible(self.form.basic, not is_frozen(layer))
            set_visible(self.duplicate, False)
        for arrow, step in ((self.up, -1), (self.down, 1)):
            set_class(arrow, "followed", around.moved == (place, step))
        self.switch.icon = "toggle-on" if layer.enabled else "toggle-off"
        set_class(self.widget, "off", not layer.enabled)
        self.up.disabled, self.down.disabled = self.index == 0 and not place[0], last and not place[0]
        self.up.tooltip = "Move up, out of the block" if self.index == 0 and place[0] else "Move up"
        self.down.tooltip = "Move down, out of the block" if last and place[0] else "Move down"
        for each in (self.up, self.down):
            set_visible(each, place[0] or not setup.design.is_graph)
        if layer.joins and not layer.nests:
            for each in (self.switch, self.duplicate):
                set_visible(each, False)
        set_class(self.widget, "selected", around.selected == place)
        unsuited = last and not place[0] and setup.faults.mismatch
        set_class(self.widget, "faulty", outline.error or unsuited)

        paths, inner = paths_of(layer), iter(outline.inner)
        self.paths = {key: self.paths.get(key) or Path(self, key) for key in paths}
        for key, path in self.paths.items():
            path.list.title = f"{outline.name}: {path.label.lower()}"
            path.list.show(paths[key], inner, around._replace(frozen=frozen, off=off))
            twin = key.option == "backward_layer"
            path.hint.show("" if paths[key] else "a twin of the forward one" if twin else "passes its input on")
            path.remove.disabled = sum(each.option == key.option for each in paths) == 1
        set_children(self._paths, [path.widget for path in self.paths.values()])

    def offer_paths(self, lists: Sequence[CardList]) -> None:
        here, is_graph = self.owner.edits.address, self.owner.edits.experiment.setup.design.is_graph
        paths: list[tuple[str, Address | None]] = [
            (each.title, each.edits.address)
            for each in lists
            if each is not self.owner and not is_within(each.edits.address, (here, self.index))
            if not is_graph or (here and each.edits.address)
        ]
        set_choices(self.move_to, [(f"{self.owner.title} (here)", None), *paths], None)
        set_visible(self.move_to, paths)
        set_visible(self.more, paths or self.form.advanced.children)

    def _fold(self) -> None:
        self.form.fold_or_unfold()
        set_visible(self._moving, self.form.unfolded)
        set_class(self.more, "pressed", self.form.unfolded)

    def _apply_fix(self) -> None:
        experiment, (made_for, fix) = self.owner.edits.experiment, self._fix
        if fix and made_for == (experiment.setup.design, experiment.setup.loaded):
            self._fix = None, None
            experiment.set_layers(fix.tree)

    def _edit(self, name: str, value: Any) -> None:
        self.refusal = self.owner.edits.change(self.index, name, value)


class Path:
    """One path of a block, under its title."""

    def __init__(self, card: Card, key: PathKey) -> None:
        edits, open_menu = card.owner.edits, card.owner.open_menu
        self.list = CardList(edits.inside(card.index, key), open_menu, card.owner.move)
        self.label = label_of(key.option) if key.branch is None else f"Branch {key.branch + 1}"
        self.hint = Words("", "quiet")
        self.add = button("Add", "Add a layer to this path", partial(open_menu, self.list), "small", icon="plus")
        self.remove = button("", "Remove this branch", card.handler(edits.remove_branch, key), "icon", icon="times")
        set_visible(self.remove, key.branch is not None)
        header = row([Words(self.label), self.hint, self.add, self.remove], "path-title")
        self.widget = column([header, self.list.widget], "block-path")


def _identified(box: lazy_widgets.Box) -> lazy_widgets.Box:
    """So that screen.js can say what was dragged where."""
    return styled(box, f"id-{box.key}")
