"""The tabs that choose what fills the screen: the network, the data in detail, results, predicting, and so on."""

from collections.abc import Callable

from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.elements import button, close_tree, column, counted, row, set_class, set_visible
from netkiln_widgets.controls.files import Files
from netkiln_widgets.panes.code import CodePane
from netkiln_widgets.panes.data import DataPane
from netkiln_widgets.panes.details import DetailsPane
from netkiln_widgets.panes.export import ExportPane
from netkiln_widgets.panes.forecast import ForecastPane
from netkiln_widgets.panes.gallery import GalleryPane
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.panes.predict.predict_pane import PredictPane
from netkiln_widgets.panes.results.results_pane import ResultsPane
from netkiln_widgets.panes.runs.runs_pane import RunsPane
from netkiln_widgets.panes.runs.sweep_pane import SweepPane
from netkiln_widgets.sources.table import TableSource
from netkiln_widgets.state.analyses import Analyses
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.storage.recovery import Recovery
from netkiln_widgets.storage.run_store import RunStore
from netkiln_widgets.storage.sweeps import Sweeps

TOOLTIPS = {
    "Examples": "Jobs that open ready to train",
    "Network": "Build the network and train it",
    "Data details": "The rows, the columns' roles, the report, and how the data is read and split",
    "Results": "How good the trained network is, where it goes wrong, and why",
    "Forecast": "What comes after the end of the series, with its intervals",
    "Runs": "Compare the runs that have been kept, and bring one back",
    "Sweep": "Train with many settings, and see which is best",
    "Predict": "Try the trained network on inputs of your own, or predict a whole file",
    "Code": "A script that does again what was done here",
    "Export": "Write the set-up, or the network as ONNX",
}
PANES: dict[str, Callable[[Experiment, DataPane], Pane]] = {
    "Data details": DetailsPane,
    "Results": lambda experiment, _: ResultsPane(experiment),
    "Forecast": lambda experiment, _: ForecastPane(experiment, Files(experiment), Analyses(experiment)),
    "Predict": lambda experiment, bar: PredictPane(experiment, Files(experiment), bar.working),
    "Code": CodePane,
}


class ViewsPane(Pane):
    """The network's view is only hidden, so that its plots live on. The others are made and drawn when opened."""

    def __init__(
        self,
        experiment: Experiment,
        bar: DataPane,
        network: lazy_widgets.Box,
        notices: lazy_widgets.Box,
        run_store: RunStore,
        sweeps: Sweeps,
        recovery: Recovery,
    ) -> None:
        super().__init__(experiment)
        self._bar, self._network, self._notices, self._run_store = bar, network, notices, run_store
        self._sweeps, self._recovery, self._chosen = sweeps, recovery, "Network"
        self._unread: TableSource | None = None
        self.panes: dict[str, Pane] = {}
        self.tabs = {name: button(name, tip, self.handler(self.choose, name), "view") for name, tip in TOOLTIPS.items()}
        self.sheet = column([], "sheet")
        self.widget = row([*self.tabs.values(), bar.summary], "views")

    def refresh(self) -> None:
        setup = self.experiment.setup
        if isinstance(setup.source, TableSource) and setup.source.failure and setup.source is not self._unread:
            self._unread = setup.source
            self.choose("Data details")  # where the reading options are
        set_visible(self.tabs["Forecast"], forecasts := ForecastPane.offered(setup))
        if self._chosen == "Forecast" and not forecasts:
            self.choose("Network")
        for name, tab in self.tabs.items():
            set_class(tab, "chosen", name == self._chosen)
        doubts, details = setup.rows.doubts if setup.rows else [], self.tabs["Data details"]
        details.description = f"Data details: {counted(len(doubts), 'warning')}" if doubts else "Data details"
        details.icon = "exclamation-triangle" if doubts else ""
        for each in self.panes.values():
            if isinstance(each, ResultsPane | ForecastPane):
                each.analyses.follow()  # also while it is hidden, since the weights may change and come back
        pane = self.panes.get(self._chosen)
        self.sheet.children = [self._notices, pane.widget] if pane else []
        set_visible(self.sheet, pane)
        set_visible(self._network, not pane)
        if pane:
            pane.refresh()

    def close(self) -> None:
        for pane in self.panes.values():
            if isinstance(pane, ResultsPane | PredictPane):
                pane.close()
            elif isinstance(pane, ForecastPane):
                pane.analyses.forget()
            close_tree(pane.widget)
        self.sheet.children = []

    def choose(self, name: str) -> None:
        if name == "Examples" and name not in self.panes:
            self.panes[name] = GalleryPane(self.experiment, self._bar, lambda: self.choose("Network"))
        elif name == "Runs" and name not in self.panes:
            self.panes[name] = RunsPane(self.experiment, self._run_store, lambda: self.choose("Network"))
        elif name == "Sweep" and name not in self.panes:
            self.panes[name] = SweepPane(self.experiment, self._sweeps, lambda: self.choose("Network"))
        elif name == "Export" and name not in self.panes:
            self.panes[name] = ExportPane(self.experiment, self._bar, self._recovery)
        elif name not in (*self.panes, "Network"):
            self.panes[name] = PANES[name](self.experiment, self._bar)
        self._chosen = name
