"""The device picker, and the report on every device."""

import threading

import netkiln as nk
from netkiln.devices import KINDS, DeviceInfo, auto_reason, choose
from netkiln.devices.base import amount
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import (
    Words,
    button,
    column,
    on_change,
    row,
    set_children,
    set_choices,
    set_class,
    set_visible,
    styled,
)
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.speeds import SpeedsPane
from netkiln_widgets.state.editing import is_on
from netkiln_widgets.state.experiment import Experiment, explain


class DevicePane(Pane):
    """Listing the devices tests each one, which can take seconds. So it waits until the report is asked for."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.picker = styled(lazy_widgets.Dropdown(description="Device", tooltip="Where the network runs"), "field")
        self.more = button("", "About the devices", self.handler(self._fold), "icon", icon="info-circle")
        self.speeds = SpeedsPane(experiment, self._choose)
        self.note = Words("", "quiet", "device-note")
        self.report = column([], "folded")
        self.widget = row([self.note, self.picker, self.speeds.start, self.more], "form", "device")
        on_change(self.picker, self.handler(self._choose))
        self._auto = choose("auto").name
        self._has_choice = self._auto == "cuda"  # auto then chooses for each model
        self._devices: list[DeviceInfo] = []
        self._lines = {"": "Testing the devices…"}
        self._drawn: dict[str, str] = {}
        self._unfolded = False

    def refresh(self) -> None:
        model, chosen = self.experiment.setup.model, self.experiment.device
        if model and not is_on(model, chosen):  # a cell has moved it
            chosen = model.device
        in_use = model.device if model else self._auto if chosen == "auto" else chosen
        labels = {name: name for name in (*KINDS, in_use)}
        labels |= {each.name: each.name + " (unavailable)" * (not each.available) for each in self._devices}
        auto = in_use if model and chosen == "auto" else "" if self._has_choice else self._auto
        labels = {"auto": f"auto ({auto})" if auto else "auto", **labels}
        set_choices(self.picker, [(label, name) for name, label in labels.items()], chosen)
        self.picker.disabled = self.experiment.busy
        why = model.device_reason if model and chosen == "auto" and self._has_choice else ""
        device = model._placement.device if model else choose(in_use)
        about = f"Where the network runs: {device.description}, {amount(device.memory)} of memory"
        self.picker.tooltip = f"{about}. {why}" if why else about
        self.note.show("")
        self.speeds.refresh()

        lines = self._lines | ({"auto": why.removeprefix("auto is ")} if why and self._devices else {})
        if lines != self._drawn:
            self._drawn = lines
            set_children(self.report, [row([Words(name, "heading"), Words(lines[name])], "section") for name in lines])
        set_visible(self.report, self._unfolded)
        set_class(self.more, "pressed", self._unfolded)

    def _choose(self, name: str) -> None:
        self.note.show(f"Testing {name}…")
        choose(name)  # refuses an unavailable one even while there is no model to move
        self.experiment.set_device(name)

    def _fold(self) -> None:
        self._unfolded = not self._unfolded
        if self._unfolded and not self._devices:
            threading.Thread(target=self._survey, name="netkiln-devices", daemon=True).start()

    def _survey(self) -> None:
        try:
            self._devices = nk.devices()
            lines = {each.name: str(each).removeprefix(f"{each.name}: ") for each in self._devices}
            self._lines = {"auto": auto_reason().partition(". ")[0].removeprefix("auto is ").rstrip("."), **lines}
        except Exception as error:  # a driver may raise anything, and this thread has no other way to the user
            self._lines = {"": explain(error)}
        self.experiment.publish()
