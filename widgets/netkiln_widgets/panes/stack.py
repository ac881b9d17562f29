"""The stack of layer cards, and the menu that adds to it."""

from netkiln.layers import Layer, Outline, outline
from netkiln_widgets.elements import (
    Words,
    button,
    column,
    counted,
    row,
    set_children,
    set_class,
    set_visible,
    shape_words,
    styled,
)
from netkiln_widgets.experiment import Experiment, Setup
from netkiln_widgets.layer_edits import LayerEdits
from netkiln_widgets.panes.card import Card, CardList, Surroundings
from netkiln_widgets.panes.menu import menu_rows
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.starters import output_layer, with_output_layer


class StackPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._list = CardList(LayerEdits(experiment), self.handler(self._open_menu))
        self.input = Words("", "heading")
        self.total = Words("", "quiet")
        self.problem = Words("", "error")
        self.fix = button("", "Give the network the last layer that this data needs", self.handler(self._fix), "fix")
        self.add = button("Add layer", "Choose a layer to add", self.handler(self._toggle_menu), icon="plus")
        self.menu = column([], "menu")
        self._output = column([self.problem, self.fix], "output")
        self._drawn: Setup | None = None
        self._outlines: list[Outline] = []
        self._adding_to: CardList | None = None
        totals = row([self.input, self.total], "spread")
        self.widget = column([totals, styled(self._list.widget, "cards"), self._output, self.menu, self.add], "stack")

    @property
    def cards(self) -> list[Card]:
        return self._list.cards

    def refresh(self) -> None:
        setup, layers = self.experiment.setup, self._list.edits.layers
        if setup is not self._drawn:
            self._drawn, self._outlines = setup, outline(layers, setup.input_shape)
            self._open_menu(None)  # the path that it was opened for may be gone
            for card in (card for each in self._list.every_list() for card in each.cards):
                card.refusal = ""
        self._list.show(layers, iter(self._outlines), Surroundings(setup.input_shape))
        self.input.show(f"Input: {shape_words(setup.input_shape)}")
        built = all(each.output_shape is not None for each in self._outlines)
        self.total.show(f"{counted(sum(each.weights for each in self._outlines), 'weight')} in all" if built else "")
        self.problem.show(setup.network_problem or setup.output_problem)
        fixable = setup.data is not None and bool(setup.output_problem or not layers)
        set_visible(self.fix, fixable)
        set_visible(self._output, fixable or setup.network_problem)
        if setup.data and fixable:
            self.fix.description = f"End with {output_layer(setup.data)!r}"

    def _fix(self) -> None:
        setup = self.experiment.setup
        if setup.data:
            self.experiment.set_layers(with_output_layer(setup.layers, setup.data))

    def _add(self, cls: type[Layer]) -> None:
        if self._adding_to:
            self._adding_to.added = self._adding_to.edits.add(cls)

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
        self.add.description, self.add.icon = ("Close the menu", "times") if target else ("Add layer", "plus")
