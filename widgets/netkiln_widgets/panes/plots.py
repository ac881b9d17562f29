"""The plot panel, following the experiment's model."""

from netkiln_widgets.experiment import Experiment
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.plots.panel import PlotPanel


class PlotsPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.widget = self.panel = PlotPanel()
        self.panel.observe(self.handler(lambda _: None), "tab")  # redraws, unless a redraw is what opened the tab

    def refresh(self) -> None:
        model, training = self.experiment.setup.model, self.experiment.setup.training
        live = training is not None and training.run.state == "running"
        self.panel.show(model, training.scores if training else {}, live=live)
