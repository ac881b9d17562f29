"""Train, Pause and Stop."""

from netkiln_widgets.elements import button, row
from netkiln_widgets.experiment import Experiment
from netkiln_widgets.panes.pane import Pane


class ControlsPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.train = button("Train", "Train on from the present weights", self.handler(experiment.train), icon="play")
        self.train.button_style = "primary"
        self.pause = button("Pause", "Hold the run, or let it go on", self.handler(experiment.pause_or_resume))
        self.stop = button("Stop", "End the run and keep its weights", self.handler(experiment.stop), icon="stop")
        self.widget = row([self.train, self.pause, self.stop], "controls")

    def refresh(self) -> None:
        setup, busy = self.experiment.setup, self.experiment.busy
        paused = setup.training is not None and setup.training.run.state == "paused"
        self.train.disabled = busy or bool(setup.obstacle)
        self.pause.disabled = self.stop.disabled = not busy
        self.pause.description, self.pause.icon = ("Resume", "play") if paused else ("Pause", "pause")
