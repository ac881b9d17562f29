"""A box for a prompt, which a model of text goes on from."""

import html
import math
import secrets
from dataclasses import dataclass

import netkiln as nk
from netkiln.data.report import short
from netkiln.data.texts.dataset import TextPreprocessing
from netkiln.drawing.blocks import Block, Prose, Section
from netkiln.errors import OptionError
from netkiln_widgets.controls.elements import button, column, on_change, row
from netkiln_widgets.controls.value_fields import ValueField, ValueFields, slider
from netkiln_widgets.panes.predict.mode import LiveSheet, PredictMode
from netkiln_widgets.panes.predict.verdicts import verdicts

MOST_LENGTH = 2000


@dataclass(frozen=True)
class _Passage:
    prompt: str
    more: str

    def text(self) -> str:
        return self.prompt + self.more

    def html(self) -> str:
        return f'<p class="nk-passage"><b>{html.escape(self.prompt)}</b>{html.escape(self.more)}</p>'


class PromptMode(PredictMode):
    title, tooltip = "Prompt", "Let the model go on from a text of yours"

    @staticmethod
    def suits(model: nk.Model) -> bool:
        return isinstance(model.preprocessing, TextPreprocessing)

    def build(self) -> None:
        self.fields = ValueFields(
            [
                ValueField("Prompt", "text", hint="The beginning of a text. It may be left empty."),
                slider("Length", 300, 10, MOST_LENGTH, "How many characters to write"),
                slider("Temperature", 0.8, 0.0, 2.0, "At 0 each character is the likeliest. Higher is more daring."),
            ]
        )
        self.generate = button("Generate", "Write a new text", self.handler(self._generate), "repeats")
        self.generate.button_style = "primary"
        self.next, self.written = LiveSheet(self), LiveSheet(self)
        on_change(self.fields, self.redraw)
        asking = column([self.fields, row([self.generate], "form")], "asking")
        self.widget = row([asking, column([self.written, self.next], "answering")], "trying")
        self._request: tuple[str, int, float, int] | None = None

    def refresh(self) -> None:
        self.next.ask(self._next, self.fields.value[0])
        self.written.ask(self._written, self._request)

    def _generate(self) -> None:
        prompt, *typed = self.fields.value
        length, temperature = (field.number(x) for field, x in zip(self.fields.fields[1:], typed, strict=True))
        if not (1 <= length <= MOST_LENGTH and length.is_integer()):
            raise OptionError(f"Length is a whole number from 1 to {MOST_LENGTH:,}, not {short(typed[0])}.")
        if math.isnan(temperature) or temperature < 0:
            raise OptionError(f"Temperature is a number of 0 or more, not {short(typed[1])}.")
        self._request = prompt, int(length), temperature, secrets.randbelow(10_000)

    def _next(self, prompt: str) -> list[Block]:
        return [Section("The character after the prompt", verdicts(self.model, [prompt])[0][1:])]

    def _written(self, request: tuple[str, int, float, int] | None) -> list[Block]:
        if request is None:
            return [Prose("Press Generate, and the model writes on from the prompt.", "quiet")]
        prompt, length, temperature, seed = request
        whole = self.model.generate(prompt, length=length, temperature=temperature, seed=seed)
        return [_Passage(prompt, whole[len(prompt) :]), Prose(f"Temperature {temperature:g}, seed {seed}.", "quiet")]
