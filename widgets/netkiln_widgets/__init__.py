"""The workbench screen for JupyterLab."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netkiln_widgets.workbench import Workbench

__all__ = ["Workbench"]


def __getattr__(name: str) -> Any:
    # The server that `netkiln lab` starts imports this package too, and has no use for Bokeh or pandas.
    if name != "Workbench":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from netkiln_widgets.workbench import Workbench

    return Workbench
