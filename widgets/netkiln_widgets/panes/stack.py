"""The stack of layer cards, and the menu that adds to it."""

import inspect
from typing import Any

import ipywidgets as ipw

from netkiln import Dense
from netkiln.layers import LAYERS, Layer, Outline, outline
from netkiln_widgets.elements import Words, button, close_tree, column, counted, row, set_visible, shape_words
from netkiln_widgets.experiment import Experiment, Setup
from netkiln_widgets.forms import edited, starting_values
from netkiln_widgets.panes.card import Card
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.starters import output_layer, with_output_layer


class StackPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.cards: list[Card] = []
        self.input = Words("", "heading")
        self.total = Words("", "quiet")
        self.problem = Words("", "error")
        self.fix = button("", "Give the network the last layer that this data needs", self.handler(self._fix), "fix")
        self.add = button("Add layer", "Choose a layer to add", self.handler(self._toggle_menu), icon="plus")
        self.menu = column([], "menu")
        self._list = column([], "cards")
        self._output = column([self.problem, self.fix], "output")
        self._drawn: Setup | None = None
        self._outlines: list[Outline] = []
        totals = row([self.input, self.total], "spread")
        self.widget = column([totals, self._list, self._output, self.menu, self.add], "stack")

    def refresh(self) -> None:
        setup = self.experiment.setup
        if setup is not self._drawn:
            self._outlines = outline(setup.layers, setup.input_shape)
            self._match_cards(setup.layers)
            self._drawn = setup
        for card, layer, facts in zip(self.cards, setup.layers, self._outlines, strict=True):
            card.show(layer, facts, count=len(self.cards), unsuited=bool(setup.output_problem))
        self.input.show(f"Input: {shape_words(setup.input_shape)}")
        self.total.show(f"{counted(sum(each.weights for each in self._outlines), 'weight')} in all")
        self.problem.show(setup.network_problem or setup.output_problem)
        fixable = setup.data is not None and bool(setup.output_problem or not setup.layers)
        set_visible(self.fix, fixable)
        set_visible(self._output, fixable or setup.network_problem)
        set_visible(self.menu, self.menu.children)
        if setup.data and fixable:
            self.fix.description = f"End with {output_layer(setup.data)!r}"

    def _match_cards(self, layers: list[Layer]) -> None:
        """A card keeps its place, and with it the keyboard's focus, as long as its layer's type does."""
        old, self.cards = self.cards, []
        for index, layer in enumerate(layers):
            if index < len(old) and old[index].form.cls is type(layer):
                old[index].refusal = ""
                self.cards.append(old[index])
            else:
                actions = (self.handler(action, index) for action in (self._edit, self._move, self._remove))
                self.cards.append(Card(type(layer), index, *actions))
        self._list.children = [card.widget for card in self.cards]
        for card in old:
            if card not in self.cards:
                close_tree(card.widget)

    def _edit(self, index: int, name: str, value: Any) -> None:
        layers = list(self.experiment.setup.layers)
        layers[index], self.cards[index].refusal = edited(layers[index], name, value)
        self.experiment.set_layers(layers)

    def _move(self, index: int, step: int) -> None:
        layers = list(self.experiment.setup.layers)
        if 0 <= index + step < len(layers):
            layers.insert(index + step, layers.pop(index))
            self.experiment.set_layers(layers)

    def _remove(self, index: int) -> None:
        layers = self.experiment.setup.layers
        self.experiment.set_layers(layers[:index] + layers[index + 1 :])

    def _fix(self) -> None:
        setup = self.experiment.setup
        if setup.data:
            self.experiment.set_layers(with_output_layer(setup.layers, setup.data))

    def _add(self, cls: type[Layer]) -> None:
        setup = self.experiment.setup
        layers = list(setup.layers)
        # An output layer that suits the data stays last.
        suits = setup.model is not None and not setup.output_problem
        layers.insert(len(layers) - suits, cls(**starting_values(cls)))
        self.experiment.set_layers(layers)
        self._set_menu([])

    def _toggle_menu(self) -> None:
        if self.menu.children:
            self._set_menu([])
            return
        # Made as it opens, so that a layer registered a moment ago is in it.
        families: dict[str, list[ipw.Widget]] = {Dense.family: []}  # the everyday layers come first
        for name in LAYERS:
            if not (cls := LAYERS[name]).nests:
                summary = (inspect.getdoc(cls) or name).splitlines()[0]
                families.setdefault(cls.family, []).append(button(name, summary, self.handler(self._add, cls)))
        self._set_menu([row([Words(family.capitalize(), "quiet"), *each], "form") for family, each in families.items()])

    def _set_menu(self, rows: list[ipw.Widget]) -> None:
        old, self.menu.children = self.menu.children, rows
        self.add.description, self.add.icon = ("Close the menu", "times") if rows else ("Add layer", "plus")
        for each in old:
            close_tree(each)
