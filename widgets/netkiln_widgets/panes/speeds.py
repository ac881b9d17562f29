"""The button that times the network on each device, and what it finds."""

from collections.abc import Callable
from functools import partial

from netkiln.training.progress import duration
from netkiln_widgets.controls.elements import Words, button, column, counted, row, set_children, set_class, set_visible
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.state.timing import Timing


class SpeedsPane(Pane):
    """`choose` moves the model to a device."""

    def __init__(self, experiment: Experiment, choose: Callable[[str], None]) -> None:
        super().__init__(experiment)
        self._choose = choose
        self.start = button("", "Time this network on each device", self.handler(self._toggle), "icon", icon="clock-o")
        self.widget = column([], "folded", "speeds")
        self.timing: Timing | None = None
        self._timed: object = None
        self._drawn: tuple[object, ...] = ()

    def refresh(self) -> None:
        experiment, setup = self.experiment, self.experiment.setup
        if self._timed != self._subject() or experiment.busy:  # which would slow each other down
            self.cancel()
        self.start.disabled = experiment.busy or bool(setup.obstacle)
        set_class(self.start, "pressed", timing := self.timing)
        set_visible(self.widget, timing)
        if not (timing and setup.rows and setup.model):
            return
        rows, epochs, in_use = len(setup.rows.train), experiment.run_options.epochs, setup.model.device
        if self._drawn == (now := (timing, timing.speeds, timing.current, timing.active, epochs, in_use)):
            return
        self._drawn, lines = now, []
        speeds = {name: each for name, each in timing.speeds.items() if not isinstance(each, str)}
        for name, speed in timing.speeds.items():
            if isinstance(speed, str):
                lines.append(row([Words(name, "heading"), Words(speed)], "section"))
                continue
            words = f"{speed * rows:,.0f} rows a second · {duration(epochs / speed)} for {counted(epochs, 'epoch')}"
            words += " · the fastest" * (not timing.active and len(speeds) > 1 and speed == max(speeds.values()))
            use = button("Use", f"Move the network to {name}", partial(self.handler(self._choose), name), "small")
            ending = Words("in use", "quiet", "in-use") if name == in_use else use
            lines.append(row([Words(name, "heading"), row([Words(words), ending], "spread")], "section"))
        waiting = [Words(f"Timing {timing.current or 'the devices'}…", "quiet")] if timing.active else []
        set_children(self.widget, lines + waiting)

    def cancel(self) -> None:
        if self.timing:
            self.timing.cancelled = True
        self.timing = None

    def _subject(self) -> object:
        experiment = self.experiment
        options = experiment.run_options.replace(epochs=1)
        return experiment.setup.design, experiment.setup.loaded, type(experiment.optimizer), options.to_config()

    def _toggle(self) -> None:
        if self.timing:
            self.cancel()
        else:
            self.timing, self._timed = Timing(self.experiment.setup, self.experiment.publish), self._subject()
