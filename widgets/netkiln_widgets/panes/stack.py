"""The stack of layer cards, and the menu that adds to it."""

from netkiln.layers import Layer
from netkiln.network.outline import Outline, multiply_adds
from netkiln_widgets.controls.elements import Words, button, column, row, set_children, set_class, set_visible, styled
from netkiln_widgets.panes.card import Card, CardList, Surroundings
from netkiln_widgets.panes.facts import input_words, size_words
from netkiln_widgets.panes.layer_edits import LayerEdits
from netkiln_widgets.panes.menu import menu_rows
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.pretrained import PretrainedPane
from netkiln_widgets.panes.template import TemplatePane
from netkiln_widgets.state.experiment import Experiment, Setup
from netkiln_widgets.state.fixes import Fix, fix_for
from netkiln_widgets.state.nesting import Place, every_layer, every_outline


class StackPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._list = CardList(LayerEdits(experiment), self.handler(self._open_menu), self._move)
        self.template = TemplatePane(experiment)
        self.pretrained = PretrainedPane(experiment)
        self.input = Words("", "input")
        self.total = Words("", "quiet", "total")
        self.problem = Words("", "error")
        self.fix = button(
            "", "Give the network the last layer that this data needs", self.handler(self.apply_fix), "fix"
        )
        self.add = button("Add layer", "Choose a layer to add", self.handler(self._toggle_menu), icon="plus")
        self.menu = column([], "menu")
        self._output = column([self.problem, self.fix], "output")
        self._drawn: tuple[object, ...] = ()
        self._moved: tuple[Place, int] | None = None
        self.selected: Place | None = None  # the layer that was clicked in the diagram
        self.offered_fix: Fix | None = None
        self._wanted: Place | None = None
        self._outlines: list[Outline] = []
        self._costs: dict[str, int] = {}
        self._adding_to: CardList | None = None
        parts = [self.template.widget, self.pretrained.widget, self.input, styled(self._list.widget, "cards")]
        parts += [self._output, self.menu]
        self.widget = column([*parts, row([self.add, self.total], "spread", "ending")], "stack")

    @property
    def cards(self) -> list[Card]:
        return self._list.cards

    def refresh(self) -> None:
        setup = self.experiment.setup
        self.template.refresh()
        self.pretrained.refresh()
        is_stack = not setup.design.is_graph
        layers, shape = setup.stack, setup.input_shape if is_stack else None
        if self._drawn != (now := (setup.design, setup.loaded, shape)):
            unbuilt = setup.design.layers
            self._drawn, self._outlines = now, setup.design.outlines(shape)
            self.offered_fix = fix_for(setup, self._outlines)
            pairs = zip(every_layer(unbuilt), every_outline(self._outlines), strict=False)
            self._wanted = next((place for (place, _), each in pairs if each.error), self._wanted)
            self._costs = multiply_adds(unbuilt, shape, _length(setup)) if shape else {}
            self._open_menu(None)  # the path that it was opened for may be gone
            for card in self._every_card():
                card.refusal = ""
        wanted = self._moved[0] if self._moved else self._wanted
        around = Surroundings(shape, self.offered_fix, self.selected, wanted, self._costs, self._moved)
        self._list.show(layers, iter(self._outlines), around)
        self._moved = self._wanted = None
        lists = list(self._list.every_list())
        for card in self._every_card():
            card.offer_paths(lists)
        self.input.show(f"Input: {input_words(shape, setup.data)}" * is_stack)
        self.total.show(self._totals(setup))
        self.problem.show(setup.faults.network or setup.faults.mismatch)
        fix = None if setup.faults.layer else self.offered_fix
        for part, shown in ((self.fix, fix), (self.add, is_stack), (self._output, fix or self.problem.value)):
            set_visible(part, shown)
        self.fix.description = fix.label if fix else ""

    def select(self, place: Place | None) -> None:
        self.selected = self._wanted = place

    def apply_fix(self) -> None:
        setup = self.experiment.setup
        if self.offered_fix and self._drawn[:2] == (setup.design, setup.loaded):
            self.experiment.set_layers(self.offered_fix.tree)

    def drop(self, card: str, path: str, before: int) -> None:
        """Ends a drag. The card and the path are named as the page knows them."""
        moved = next((each for each in self._every_card() if each.widget.model_id == card), None)
        target = next((each for each in self._list.every_list() if each.widget.model_id == path), None)
        if moved and target:
            moved.owner.edits.move_to(moved.index, target.edits.address, target.first + min(before, len(target.cards)))

    def _every_card(self) -> list[Card]:
        return [card for each in self._list.every_list() for card in each.cards]

    def _totals(self, setup: Setup) -> str:
        weights = setup.model._network.weights if setup.model and setup.model._built else []
        frozen = sum(each.size for each in weights if not each.site.trainable)
        if setup.design.is_graph:
            words = size_words(sum(each.size for each in weights), 0)
        elif not self._outlines or any(each.output_shape is None for each in self._outlines):
            return ""
        else:
            cost = sum(self._costs.get(each.name, 0) for each in self._outlines)
            words = size_words(sum(each.weights for each in self._outlines), cost)
            words += f" for {_length(setup):,} steps" * bool(cost and None in setup.input_shape)
        return words and f"In all: {words}" + f" · {frozen:,} frozen" * bool(frozen)

    def _move(self, edits: LayerEdits, index: int, step: int) -> None:
        self._moved = edits.move(index, step), step

    def _add(self, cls: type[Layer]) -> None:
        if self._adding_to:
            self._adding_to.added = index = self._adding_to.edits.add(cls)
            self._wanted = self._adding_to.edits.address, index

    def _toggle_menu(self) -> None:
        self._open_menu(None if self._adding_to else self._list)

    def _open_menu(self, target: CardList | None) -> None:
        """Made as it opens, so that a layer registered a moment ago is in it. None closes it."""
        self._adding_to = target
        rows = menu_rows(target.shapes, self.handler(self._add)) if target else []
        if target and target is not self._list:
            rows.insert(0, Words(f"Add to {target.title}", "heading"))
        set_children(self.menu, rows)
        set_visible(self.menu, target)
        for each in self._list.every_list():
            set_class(each.widget, "target", each is target)
        self.add.description, self.add.icon = ("Close", "times") if target else ("Add layer", "plus")


def _length(setup: Setup) -> int:
    """At which to count the cost of sequences of any length: the longest in training."""
    return setup.data.train.x.shape[1] if setup.data else 100
