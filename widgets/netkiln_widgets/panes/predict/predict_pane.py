"""Predict: the ways of trying a model that suit it, and predicting a whole file."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import netkiln as nk
from netkiln.model.sampling import sampler_of
from netkiln_widgets.controls.elements import button, close_tree, column, row, set_children, set_class, set_visible
from netkiln_widgets.controls.files import Files
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.predict.file import FilePane
from netkiln_widgets.panes.predict.forecast import ForecastMode
from netkiln_widgets.panes.predict.form import FormMode
from netkiln_widgets.panes.predict.masks import MasksMode
from netkiln_widgets.panes.predict.mode import PredictMode
from netkiln_widgets.panes.predict.pad import PadMode, reads_digits
from netkiln_widgets.panes.predict.pictures import PicturesMode
from netkiln_widgets.panes.predict.prompt import PromptMode
from netkiln_widgets.panes.predict.samples import SamplesMode
from netkiln_widgets.panes.predict.sounds import SoundsMode
from netkiln_widgets.state.analyses import Analyses
from netkiln_widgets.state.experiment import Experiment

MODES = (SamplesMode, MasksMode, PicturesMode, PadMode, SoundsMode, PromptMode, ForecastMode, FormMode)
FILE = "File"


def modes_for(model: nk.Model) -> list[type[PredictMode]]:
    """The most telling first."""
    sampler = sampler_of(model._network, model._settings.step)
    if sampler and sampler.kind == "GAN":  # whose own output is only its critic's score
        return [SamplesMode]
    found: list[type[PredictMode]] = [each for each in MODES if each.suits(model)]
    return sorted(found, key=lambda each: not (each is PadMode and reads_digits(model)))


class PredictPane(Pane):
    """`working` says what holds the screen up, for as long as it does."""

    def __init__(
        self, experiment: Experiment, files: Files, working: Callable[[str], AbstractContextManager[None]]
    ) -> None:
        super().__init__(experiment)
        self._files, self.analyses = files, Analyses(experiment)
        self.file = FilePane(experiment, files, working)
        self.modes: dict[str, Pane] = {FILE: self.file}
        self.tabs, self._shown = row([], "modes"), column([], "mode")
        self.widget = column([self.tabs, self._shown], "predict", "drop-zone")
        self._kinds: dict[str, type[PredictMode]] = {}
        self._made_for: tuple[object, ...] = ()
        self._chosen, self._preferred = FILE, ""

    def refresh(self) -> None:
        model = self.experiment.setup.predictor
        model = model if model and model._built and not model._closed else None
        if (subject := (model, model and model.preprocessing, model and repr(model._settings.step))) != self._made_for:
            self._made_for = subject
            self._offer(model)
        if self._chosen not in self.modes:
            assert model
            self.modes[self._chosen] = self._kinds[self._chosen](self.experiment, model, self._files, self.analyses)
        for tab in self.tabs.children:
            set_class(tab, "chosen", tab.description == self._chosen)
        self.modes[self._chosen].refresh()
        self._shown.children = [self.modes[self._chosen].widget]

    def choose(self, title: str) -> None:
        self._chosen = self._preferred = title

    def close(self) -> None:
        self._close_modes()
        close_tree(self.file.widget)

    def _offer(self, model: nk.Model | None) -> None:
        self._close_modes()
        self._kinds = {each.title: each for each in modes_for(model)} if model else {}
        tooltips = {title: each.tooltip for title, each in self._kinds.items()}
        tooltips[FILE] = "Predict all the rows of a file, and keep them as a CSV file"
        tabs = [button(title, tip, self.handler(self.choose, title), "way") for title, tip in tooltips.items()]
        set_children(self.tabs, tabs)
        set_visible(self.tabs, self._kinds)
        self._chosen = self._preferred if self._preferred in tooltips else next(iter(tooltips))

    def _close_modes(self) -> None:
        self.analyses.forget()
        self._shown.children = []
        for title in [each for each in self.modes if each != FILE]:
            close_tree(self.modes.pop(title).widget)
