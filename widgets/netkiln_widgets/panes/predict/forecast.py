"""What comes after the end of a series."""

import netkiln as nk
from netkiln_widgets.panes.forecast import ForecastPane
from netkiln_widgets.panes.predict.mode import PredictMode


class ForecastMode(PredictMode):
    title, tooltip = "Forecast", "What comes after the end of a series"

    @staticmethod
    def suits(model: nk.Model) -> bool:
        return bool(getattr(model.preprocessing, "horizon", 0))

    def build(self) -> None:
        self.pane = ForecastPane(self.experiment, self.files, self.analyses)
        self.widget = self.pane.widget

    def refresh(self) -> None:
        self.pane.refresh()
