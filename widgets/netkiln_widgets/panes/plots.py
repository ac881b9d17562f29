"""The plot panel, following the experiment's model."""

from netkiln_widgets.experiment import Experiment
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.plots.panel import PlotPanel


class PlotsPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.widget = self.panel = PlotPanel()
        self.panel.observe(lambda _: experiment.publish(), "tab")

    def refresh(self) -> None:
        setup = self.experiment.setup
        self.panel.show(setup.model, live=setup.training is not None and setup.training.run.state == "running")
