"""What a saved notebook keeps of a run: a small picture of its curves, and a summary.

It is an output of its own, just before the live one, and is hidden while that one works.
"""

import base64
import secrets
from html import escape

import ipywidgets as ipw
import numpy as np
from IPython.display import DisplayHandle, display

from netkiln.drawing.svg import Chart, sheet_of
from netkiln.layers.submodel import Submodel
from netkiln.network.network import Network
from netkiln.training.score_names import ScoreName, headlines, score_names
from netkiln_widgets.controls.elements import counted, set_class
from netkiln_widgets.plots.curves import PARTS, score_caption, thin
from netkiln_widgets.plots.text import text_picture
from netkiln_widgets.state.subject import Subject

MOST_POINTS, MOST_CHARTS, MOST_NAMED = 120, 6, 12
# Without its kernel, the widget after it is only the words "Error displaying widget".
_HIDE_DEAD_WIDGET = (
    "<style>.jp-OutputArea-child:has(.nk-still img) + .jp-OutputArea-child"
    ":has(> .jupyter-widgets):not(:has(> .jupyter-widgets > *)) { display: none }</style>"
)


class Still:
    """It shows only where its `panel` does not: in a saved notebook, or in a page that cannot draw the widget."""

    def __init__(self, panel: ipw.DOMWidget | None = None, first: dict[str, str] | None = None) -> None:
        self._panel, self._key = panel, f"live-{secrets.token_hex(4)}"
        self._handle = DisplayHandle()  # type: ignore[no-untyped-call]
        self._bundle = first or still_bundle("", "")
        if panel:
            set_class(panel, self._key, True)
        self._handle.display(self._hidden_by_panel(), raw=True)  # type: ignore[no-untyped-call]

    def show(self, subject: Subject, *, picture: bool = True) -> None:
        self._update(bundle(subject, picture))

    def say(self, line: str) -> None:
        self._update(still_bundle(escape(line), line))

    def release(self) -> None:
        """The panel goes on to show something else."""
        if self._panel:
            set_class(self._panel, self._key, False)

    def _update(self, new: dict[str, str]) -> None:
        if new != self._bundle:
            self._bundle = new
            self._handle.update(self._hidden_by_panel(), raw=True)  # type: ignore[no-untyped-call]

    def _hidden_by_panel(self) -> dict[str, str]:
        if not self._panel:
            return self._bundle
        style = f"<style>body:has(.nk-plots.nk-{self._key}) .nk-unless-{self._key} {{ display: none }}</style>"
        return {
            **self._bundle,
            "text/html": f'<div class="nk-unless-{self._key}">{self._bundle["text/html"]}{style}</div>',
        }


def show_in_console(address: str, text: str) -> None:
    """Spyder and the Qt console show the picture at this address, and a terminal shows the text."""
    display({"image/svg+xml": base64.b64decode(address.partition(",")[2]).decode(), "text/plain": text}, raw=True)  # type: ignore[no-untyped-call]


def show_curves_in_console(subject: Subject) -> None:
    if losses := subject.model.history.get("loss"):
        show_in_console(_picture(subject), f"Loss in each epoch\n{text_picture(np.array(losses, float))}")
    for hint in subject.hints:
        print(hint)


def bundle(subject: Subject, picture: bool = True) -> dict[str, str]:
    data, weights = subject.probe and subject.probe.data, sum(each.size for each in subject.network.weights)
    summary = f"{_in_words(subject.network)}: {weights:,} weights{f', on {data.name}' if data else ''}."
    lines, address = [summary, subject.status, *subject.hints], picture and subject.epochs_done and _picture(subject)
    markup = "<br>".join([*map(escape, lines), *([image("The training curves", address)] if address else [])])
    return still_bundle(markup, "\n".join(lines))


def image(description: str, address: str) -> str:
    """With it in a still, the widget that follows is hidden where it has no kernel."""
    return f'<img alt="{escape(description)}" src="{address}">{_HIDE_DEAD_WIDGET}'


def still_bundle(markup: str, text: str) -> dict[str, str]:
    # The two classes keep a notebook's and nbconvert's MathJax from reading dollar signs in a name.
    return {"text/html": f'<div class="nk-still tex2jax_ignore mathjax_ignore">{markup}</div>', "text/plain": text}


def _in_words(network: Network) -> str:
    layers = [each for each in network.layers if each.enabled]
    count = counted(sum(x.layer.enabled and not x.repeats and not x.children for x in network.sites), "layer")
    if not network.is_chain:
        inputs, outputs = (
            ", ".join(each.name for each in ports) if len(ports) <= MOST_NAMED else f"{len(ports):,} {noun}"
            for ports, noun in ((network.inputs, "inputs"), (network.outputs, "outputs"))
        )
        return f"{inputs} → {count} → {outputs}"
    names = [each._built.name if isinstance(each, Submodel) else type(each).__name__ for each in layers]
    return " → ".join(names) if len(names) <= MOST_NAMED else count


def _picture(subject: Subject) -> str:
    """The loss and the first metric; or the total loss, and one score of each output."""
    scores = score_names(subject.model.history)
    own = [each for each in headlines(scores) if each.owner]
    chosen = [scores[0], *own][:MOST_CHARTS] if own else scores[:2]
    return sheet_of([_chart(subject, each, score_caption(subject, each, scores)) for each in chosen])


def _chart(subject: Subject, score: ScoreName, caption: str) -> Chart:
    history, epochs = subject.model.history, subject.epochs_done
    curves = {x: np.array(history[x[0] + score.key][:epochs], float) for x in PARTS if x[0] + score.key in history}
    chart = Chart(caption, "1", f"epoch {epochs:,}")
    chart.lines([(colour, curve, thin(curve, MOST_POINTS)) for (_, _, colour), curve in curves.items()])
    if score.key == "loss":
        chart.legend([(label, colour) for _, label, colour in curves])
    return chart
