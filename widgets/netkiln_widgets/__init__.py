"""The workbench screen for JupyterLab, and plots of arrays."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netkiln_widgets.plots.array import plot
    from netkiln_widgets.workbench import Workbench

__all__ = ["Workbench", "plot"]
_HOMES = {"Workbench": "workbench", "plot": "plots.array"}


def __getattr__(name: str) -> Any:
    # The server that `netkiln lab` starts imports this package too, and has no use for Bokeh or pandas.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
