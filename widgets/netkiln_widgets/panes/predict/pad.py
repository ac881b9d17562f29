"""A pad on which to draw a digit, or any other figure that a model of small grey pictures knows."""

from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from numpy.typing import NDArray

import netkiln as nk
from netkiln.captured_warnings import caught_warnings
from netkiln.drawing.blocks import Block, Figure, Prose
from netkiln.drawing.images import is_picture, thumbnail
from netkiln.errors import DataError
from netkiln.explanations.answers import Answers
from netkiln.inference.predictions import as_probabilities
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import button, column, on_change, row, styled
from netkiln_widgets.controls.listening import module_of
from netkiln_widgets.panes.predict.handwriting import Hand, best_hand, written
from netkiln_widgets.panes.predict.mode import LiveSheet, PredictMode
from netkiln_widgets.panes.predict.pixels import PixelIntake
from netkiln_widgets.panes.predict.verdicts import Panels, verdicts

MOST_POINTS, _LARGEST_SIDE, _SHOWN_SIDE = 20_000, 64, 140
_INKS = {"as suits the model": "", "light on dark": "light", "dark on light": "dark"}


class Pad(anywidget.AnyWidget):
    _esm = module_of(Path(__file__).with_suffix(".js"))

    value = traitlets.List(traitlets.List()).tag(sync=True)  # strokes, each a list of points [across, down]


def _classes(model: nk.Model) -> list[Any]:
    if known := model.preprocessing:
        return [] if known.predicts_masks else known.classes
    if not model._network.has_one_way or len(model._network.outputs[0].shape) != 1:
        return []
    answers = Answers(model._state, None, model.loss, None, None)
    return answers.names if answers.has_classes else []


def reads_digits(model: nk.Model) -> bool:
    return sorted(map(str, _classes(model))) == [*"0123456789"]


class PadMode(PredictMode):
    title, tooltip = "Draw", "Draw with the mouse, a pen or a finger, and see what the model takes it for"

    @staticmethod
    def suits(model: nk.Model) -> bool:
        if not _classes(model) or (intake := PixelIntake.of(model)) is None:
            return False
        is_small_and_grey = is_picture(intake.row_shape) and intake.shape[2] == 1 and max(intake.shape) <= _LARGEST_SIDE
        return is_small_and_grey or (reads_digits(model) and is_picture(intake.shape))

    def build(self) -> None:
        self.pad, self.answer = Pad(), LiveSheet(self)
        self.clear = button("Clear", "Wipe the pad", self.handler(setattr, self.pad, "value", []))
        tooltip = "Whether the pictures that the model has learned from are light on dark, or dark on light"
        self.ink = lazy_widgets.Dropdown(description="Ink", options=[*_INKS.items()], tooltip=tooltip)
        on_change(self.pad, self.redraw)
        on_change(self.ink, self.redraw)
        drawing = column([self.pad, row([self.clear, styled(self.ink, "field", "inline")], "form")], "drawing")
        self.widget = row([drawing, column([self.answer], "answering")], "trying")
        self._hand: tuple[str, Hand] | None = None

    def refresh(self) -> None:
        self.answer.ask(self._answer, self.pad.value, self.ink.value, self.experiment.digest)

    def _answer(self, lines: list[Any], ink: str, weights: str) -> list[Block]:
        intake = PixelIntake.of(self.model)
        assert intake
        if self._hand is None or self._hand[0] != weights:  # while the user is still drawing
            self._hand = weights, best_hand(intake, _classes(self.model), self._chances)
        if not (strokes := _strokes(lines)):
            return [Prose(f"Draw {'a digit' if reads_digits(self.model) else 'something'} on the pad.", "quiet")]
        hand = self._hand[1]._replace(is_light=ink == "light") if ink else self._hand[1]
        picture = written(strokes, hand, intake.shape)
        seen = Figure("As the model gets it", thumbnail(picture, side=_SHOWN_SIDE), _SHOWN_SIDE)
        with caught_warnings():  # of pixels that training never saw lit, in a table of them
            return [Panels([verdicts(self.model, intake.rows(picture[None], hand.levels))[0], [seen]])]

    def _chances(self, rows: NDArray[Any]) -> NDArray[Any]:
        with caught_warnings():
            found = self.model.predict(rows)
        return (
            found
            if self.model.preprocessing
            else as_probabilities(found, self.model._network.activation, self.model.loss)
        )


def _strokes(lines: list[Any]) -> list[NDArray[Any]]:
    if sum(map(len, lines)) > MOST_POINTS:
        raise DataError(f"The drawing has more than {MOST_POINTS:,} points. Clear the pad.")
    return [np.array(each, float).reshape(-1, 2) for each in lines if each]
