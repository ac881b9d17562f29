"""The plot panel, following the experiment's model."""

from netkiln_widgets.experiment import Experiment
from netkiln_widgets.online import Online
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.plots import docked
from netkiln_widgets.plots.online import OnlinePlot
from netkiln_widgets.plots.panel import PlotPanel
from netkiln_widgets.plots.plot import Subject


class PlotsPane(Pane):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self.widget = self.panel = PlotPanel()
        self.panel.observe(self.handler(lambda _: None), "tab")  # redraws, unless a redraw is what opened the tab
        self._online: Online | None = None

    def refresh(self) -> None:
        setup = self.experiment.setup
        training, online, data = setup.training, setup.online, None if setup.obstacle else setup.data
        if online is not self._online and OnlinePlot.title in self.panel.tabs:
            self.panel.tab = self.panel.tabs.index(OnlinePlot.title)  # a second run opens it as the first did
        self._online = online
        run = online or (training.run if training else None)
        subject = Subject(setup.model, training.scores if training else {}, data, online) if setup.model else None
        self.panel.show(subject, live=run is not None and run.state == "running")
        docked.follow(subject, live=run is not None and run.state == "running")
