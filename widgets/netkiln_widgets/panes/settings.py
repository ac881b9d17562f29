"""How to train, and on which device."""

from typing import Any

import ipywidgets as ipw

import netkiln as nk
from netkiln.devices import auto_reason, choose
from netkiln.training import OPTIMIZERS
from netkiln_widgets.elements import Words, button, close_tree, column, on_change, row, set_choices, styled
from netkiln_widgets.experiment import Experiment
from netkiln_widgets.forms import D, Form, edited, starting_values
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.starters import RunOptions


class SettingsPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._devices = {device.name: device for device in nk.devices()}
        self._auto = choose("auto").name
        self._reports = {"auto": auto_reason(), **{name: str(each) for name, each in self._devices.items()}}
        reports = "\n".join(self._reports.values())
        self.optimizer = ipw.Dropdown(description="Optimizer", tooltip="The rule that updates the weights")
        self.device = ipw.Dropdown(description="Device", tooltip=f"Where the network runs.\n{reports}")
        self.device_note = Words("", "quiet", "device-note")
        self.optimizer_form = Form(type(experiment.optimizer), self.handler(self._edit_optimizer))
        self.run_form = Form(RunOptions, self.handler(self._edit_run_options))
        on_change(self.optimizer, self.handler(self._choose_optimizer))
        on_change(self.device, self.handler(experiment.set_device))
        self._basic, self._advanced = row([self.optimizer_form.basic]), column([self.optimizer_form.advanced])
        more = button("", "More options of the optimizer", self._fold, "icon", icon="sliders")
        fields = [styled(self.optimizer, "field"), self._basic, more, self.run_form.basic, styled(self.device, "field")]
        self.refusal = Words("", "error")
        advanced = [self._advanced, self.run_form.advanced]
        self.widget = column([row([*fields, self.device_note], "form"), *advanced, self.refusal])

    def refresh(self) -> None:
        experiment = self.experiment
        cls = type(experiment.optimizer)
        if self.optimizer_form.cls is not cls:
            old, new = self.optimizer_form, Form(cls, self.handler(self._edit_optimizer))
            self.optimizer_form, self._basic.children, self._advanced.children = new, [new.basic], [new.advanced]
            close_tree(old.basic)
            close_tree(old.advanced)
        set_choices(self.optimizer, [(name, name) for name in OPTIMIZERS], cls.__name__)
        self.optimizer_form.show(experiment.optimizer, disabled=experiment.busy)
        self.run_form.show(experiment.run_options, disabled=experiment.busy)
        self.optimizer.disabled = self.device.disabled = experiment.busy

        # A cell may have moved the model.
        model, chosen = experiment.setup.model, experiment.device
        if model and model.device != (self._auto if chosen == "auto" else chosen):
            chosen = model.device
        labels = [(name if each.available else f"{name} (unavailable)", name) for name, each in self._devices.items()]
        set_choices(self.device, [(f"auto ({self._auto})", "auto"), *labels], chosen)
        self.device_note.show(self._reports[chosen])

    def _fold(self) -> None:
        self.optimizer_form.fold_or_unfold()

    def _choose_optimizer(self, name: str) -> None:
        cls = OPTIMIZERS[name]
        self.experiment.optimizer = cls(**starting_values(cls))

    def _edit_optimizer(self, name: str, value: Any) -> None:
        self.experiment.optimizer = self._edited(self.experiment.optimizer, name, value)

    def _edit_run_options(self, name: str, value: Any) -> None:
        self.experiment.run_options = self._edited(self.experiment.run_options, name, value)

    def _edited(self, options: D, name: str, value: Any) -> D:
        """A refusal stays until the next edit, since the click that left the field may well have been on Train."""
        options, refusal = edited(options, name, value)
        self.refusal.show(refusal)
        return options
