"""ipywidgets' controls, with far fewer messages: a screen has hundreds, and each message costs about a millisecond.

They have no widgets of their own for layout and style, since style sheets do that. And the page first hears of one
when its parent is sent, in the state that it has by then.
"""

import re
import secrets
from typing import Any
from urllib.parse import quote

import ipywidgets as ipw
import traitlets

_IS_VERSION_7 = ipw.__version__.startswith("7.")  # as in Colab


class _Light(ipw.Widget):
    layout = style = None
    _waiting = False
    if _IS_VERSION_7:  # where only a button has one
        tooltip = traitlets.Unicode("", allow_none=True).tag(sync=True)

    def __init__(self, *arguments: Any, **traits: Any) -> None:
        self.key, self._waiting = secrets.token_hex(16), True  # its model's id, without sending it
        super().__init__(*arguments, model_id=self.key, **traits)

    def open(self) -> None:
        """Left to `reveal`."""

    def reveal(self) -> None:
        """Sends it to the page, with all that it holds."""
        if self._waiting:
            self._waiting = False
            super().open()

    @property
    def model_id(self) -> str:
        self.reveal()
        return self.key

    def get_state(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        state = super().get_state(*arguments, **options)
        if _IS_VERSION_7 and not isinstance(self, ipw.Button):
            if "tooltip" in state:
                state["description_tooltip"] = state["tooltip"]
            # Its pages read these two as HTML, but Colab's do not, so an entity would not do: a space of no width does.
            if "description" in state:
                state["description"] = re.sub("[<&]", "\\g<0>\u200b", state["description"])
            if "options" in state:
                state["options"] = [each for each in state["options"] if '"' not in each]
        return state

    def close(self) -> None:
        self._waiting = False
        super().close()


class _Explained(_Light):
    """ipywidgets shows no tooltip on a text box with a label. So it also goes along as a class, for screen.js."""

    _says = ""

    def __init__(self, *arguments: Any, **traits: Any) -> None:
        super().__init__(*arguments, **traits)
        self._say()
        self.observe(self._say, "tooltip")

    def _say(self, _change: object = None) -> None:
        self.remove_class(self._says)
        self._says = f"nk-says-{quote(self.tooltip or '', errors='replace')}"
        self.add_class(self._says)


class Box(_Light, ipw.Box): ...


class Button(_Light, ipw.Button): ...


class Checkbox(_Explained, ipw.Checkbox): ...


class Combobox(_Explained, ipw.Combobox): ...


class Dropdown(_Explained, ipw.Dropdown): ...


class FloatLogSlider(_Explained, ipw.FloatLogSlider): ...


class FloatProgress(_Light, ipw.FloatProgress): ...


class FloatSlider(_Explained, ipw.FloatSlider): ...


class HTML(_Light, ipw.HTML): ...


class SelectMultiple(_Explained, ipw.SelectMultiple): ...


class Text(_Explained, ipw.Text): ...
