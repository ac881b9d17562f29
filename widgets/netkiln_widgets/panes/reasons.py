"""What Auto has chosen, and why."""

import html

from netkiln.recipes.trainer import NOTE
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import set_class, set_visible, styled
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.state.experiment import Experiment

MOST_REASONS = 50


class ReasonsPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.widget = styled(lazy_widgets.HTML(), "reasons")

    def refresh(self) -> None:
        title, reasons = self._told()
        items = "".join(f"<li>{html.escape(str(each))}</li>" for each in reasons[:MOST_REASONS])
        opening = '<details open class="tex2jax_ignore mathjax_ignore">'
        self.widget.value = (
            f"{opening}<summary>{title}</summary><div><ul>{items}</ul></div></details>" if reasons else ""
        )
        set_visible(self.widget, reasons)
        set_class(self.widget, "growing", bool(self.experiment.auto))

    def _told(self) -> tuple[str, list[str]]:
        """A model from a file brings its reasons in its notes, which may hold anything."""
        if auto := self.experiment.auto:
            return "What Auto is doing", [*auto.trainer.reasons]
        weights = self.experiment.setup.weights
        note = weights.model.notes.get(NOTE) if weights else None
        if not (weights and isinstance(note, dict) and isinstance(note.get("reasons"), list)):
            return "", []
        is_same = note.get("epochs") == weights.epochs and weights.origin.kind != "cell"
        return "What Auto did" + ", before the weights were changed further" * (not is_same), note["reasons"]
