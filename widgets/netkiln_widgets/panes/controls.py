"""Train, Auto, Online, Pause, Step, Stop and Reset."""

from netkiln.data.time_series.series_dataset import SeriesDataset
from netkiln_widgets.controls.elements import button, row, set_visible
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.state.experiment import Experiment


class ControlsPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.train = button(
            "Train", "Train on from the present weights", self.handler(experiment.train), "train", icon="play"
        )
        self.train.button_style = "primary"
        tooltip = "Choose layers and settings for this data, and train them. Undo brings back the present ones"
        self.auto = button("Auto", tooltip, self.handler(experiment.train_automatically), icon="magic")
        tooltip = "Let the rows pass in order: a copy of the network forecasts each one, and then learns from it"
        self.online = button("Online", tooltip, self.handler(experiment.learn_online), icon="forward")
        self.pause = button("Pause", "Hold the run, or let it go on", self.handler(experiment.pause_or_resume), "pause")
        self.stop = button("Stop", "End the run and keep its weights", self.handler(experiment.stop), icon="stop")
        self.step = button(
            "Step", "Learn from one batch, and pause", self.handler(experiment.step), "repeats", icon="step-forward"
        )
        tooltip = "Start again from new weights. Undo brings back the trained ones"
        self.reset = button("Reset", tooltip, self.handler(experiment.reset), icon="refresh")
        self.widget = row(
            [self.train, self.auto, self.online, self.pause, self.step, self.stop, self.reset], "controls"
        )

    def refresh(self) -> None:
        setup, busy, paused = self.experiment.setup, self.experiment.busy, self.experiment.paused
        set_visible(self.online, isinstance(setup.data, SeriesDataset))
        self.train.disabled = self.online.disabled = busy or bool(setup.obstacle)
        self.auto.disabled = busy or setup.data is None
        self.pause.disabled = self.stop.disabled = not busy
        self.step.disabled = bool(setup.obstacle or (busy and not self.experiment.training))
        self.reset.disabled = not (setup.trained or setup.heritage or setup.shows_online)
        self.pause.description, self.pause.icon = ("Resume", "play") if paused else ("Pause", "pause")
