"""What a VAE or a GAN makes of random codes, and of a code that is set with sliders."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import netkiln as nk
from netkiln.drawing.blocks import Block, Figure, Figures, Listing, Prose, Section
from netkiln.drawing.charts import Axes, figures
from netkiln.drawing.svg import ORANGE
from netkiln.errors import OptionError
from netkiln.model.sampling import sampler_of
from netkiln_widgets.controls.elements import Words, button, column, counted, on_change, row, set_visible
from netkiln_widgets.controls.value_fields import ValueFields, slider
from netkiln_widgets.panes.predict.mode import LiveSheet, PredictMode
from netkiln_widgets.panes.predict.pictures import figure_of
from netkiln_widgets.panes.predict.pixels import picture_shape, within_range

MOST_SLIDERS = 128
_PICTURES, _POINTS, _ROWS, _COLUMNS = 40, 1000, 12, 12


class SamplesMode(PredictMode):
    title, tooltip = "Samples", "See what the model makes of random codes"

    @staticmethod
    def suits(model: nk.Model) -> bool:
        return sampler_of(model._network, model._settings.step) is not None

    def build(self) -> None:
        sampler = sampler_of(self.model._network, self.model._settings.step)
        assert sampler
        self._code_shape, self._picture = sampler.code_shape, picture_shape(sampler.shape)
        self._is_points, self._seed = math.prod(sampler.shape) == 2, 0
        size, span = math.prod(sampler.code_shape), (0.5, 0.0, 1.0) if sampler.is_uniform else (0.0, -3.0, 3.0)
        self.fields = ValueFields([slider(f"code {i + 1}", *span) for i in range(size * (size <= MOST_SLIDERS))])
        self.again = button("New samples", "Draw other random codes", self.handler(self._again), "repeats")
        self.again.button_style = "primary"
        self.reset = button("Reset", "Put the code back in the middle", self.handler(self.fields.reset))
        self.many, self.one = LiveSheet(self), LiveSheet(self)
        on_change(self.fields, self.redraw)
        part = "decoder" if sampler.kind == "VAE" else "generator"
        about = Words(
            f"The {sampler.kind}'s {part} makes each from a code of {counted(size, 'random number')}.", "quiet"
        )
        steering = column([self.one, self.fields, row([self.reset], "form")], "asking")
        set_visible(steering, self.fields.fields)
        self.widget = row([column([row([self.again, about], "form"), self.many], "answering"), steering], "trying")

    def refresh(self) -> None:
        typed = tuple(self.fields.value)
        self.many.ask(self._many, self._seed, typed if self._is_points else ())
        if typed:
            self.one.ask(self._one, typed)

    def _again(self) -> None:
        self._seed += 1

    def _steered(self, typed: tuple[str, ...]) -> NDArray[Any]:
        code = np.array([field.number(x) for field, x in zip(self.fields.fields, typed, strict=True)])
        if np.isnan(code).any():
            raise OptionError(f"Type a number for code {np.isnan(code).argmax() + 1}.")
        return self.model.sample(codes=code.reshape(1, *self._code_shape))

    def _many(self, seed: int, typed: tuple[str, ...]) -> list[Block]:
        if self._picture:
            made = within_range(self.model, self.model.sample(_PICTURES, seed=seed)).reshape(-1, *self._picture)
            return [Figures([figure_of("", each, 72, made) for each in made])]
        if not self._is_points:
            return self._listed(self.model.sample(_ROWS, seed=seed))
        x, y = self.model.sample(_POINTS, seed=seed).reshape(-1, 2).T
        own_x, own_y = (self._steered(typed) if typed else np.zeros(0)).reshape(-1, 2).T
        chart = Axes([x, own_x], [y, own_y], *self._names(2), size=(420, 380)).dots(x, y)
        return [Figure(f"{_POINTS:,} samples", chart.dots(own_x, own_y, ORANGE, size=12, opacity=1).address)]

    def _one(self, typed: tuple[str, ...]) -> list[Block]:
        made = within_range(self.model, self._steered(typed))
        shown = [figure_of("", made.reshape(self._picture), 160)] if self._picture else self._listed(made)
        return [Section("A code of your own", shown)]

    def _names(self, count: int) -> list[str]:
        names = self.model.preprocessing.input_names if self.model.preprocessing else []
        return names if len(names) == count else [f"x{i}" for i in range(count)]

    def _listed(self, made: NDArray[Any]) -> list[Block]:
        flat = made.reshape(len(made), -1)
        names = self._names(flat.shape[1])
        notes = [f"These are the first {_COLUMNS} of {len(names):,} numbers."] * (len(names) > _COLUMNS)
        notes += ["They are scaled as the network's inputs are."] * bool(self.model.preprocessing)
        cells = [[figures(x, 3) for x in each[:_COLUMNS]] for each in flat]
        return [Listing(names[:_COLUMNS], cells, ()), *(Prose(each, "quiet") for each in notes)]
