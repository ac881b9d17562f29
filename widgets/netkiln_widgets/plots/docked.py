"""The panel that docks beside a notebook, and shows whatever is training or was shown last in this kernel."""

from netkiln_widgets.elements import styled
from netkiln_widgets.plots.panel import PlotPanel
from netkiln_widgets.plots.plot import Subject

_panel: PlotPanel | None = None
_latest: Subject | None = None


def panel() -> PlotPanel:
    """It fills its parent's height. Every call gives the same widget, since each holds a copy of BokehJS."""
    global _panel
    if _panel is None or _panel.comm is None:
        _panel = styled(PlotPanel(), "docked")
        _panel.observe(lambda _: follow(_latest, live=False), "tab")
        _panel.show(_latest, live=False)
    return _panel


def follow(subject: Subject | None, *, live: bool) -> None:
    global _latest
    _latest = subject
    if _panel is not None:
        _panel.show(subject, live=live)
