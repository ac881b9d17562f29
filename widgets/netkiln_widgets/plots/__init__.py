"""The live plots, a file each, and the panel that shows them."""

from netkiln_widgets.plots.confusion import ConfusionPlot
from netkiln_widgets.plots.lags import LagsPlot
from netkiln_widgets.plots.loss import LossPlot
from netkiln_widgets.plots.online import OnlinePlot
from netkiln_widgets.plots.plot import Plot
from netkiln_widgets.plots.weights import WeightsPlot

PLOTS: tuple[type[Plot], ...] = (LossPlot, WeightsPlot, LagsPlot, ConfusionPlot, OnlinePlot)
