"""The one place where the engine reaches the widgets, and only when they are asked for."""

import importlib
import sys
import threading
from contextlib import AbstractContextManager
from typing import Any

from netkiln.training.callbacks import Callback
from netkiln.training.loop import Session
from netkiln.training.progress import progress_line


def widgets(module: str = "") -> Any:
    return importlib.import_module(f"netkiln_widgets.{module}".rstrip("."))


def stream_watcher(stream: Any) -> Any:
    """What is to be told of a stream's predictions and targets, while plots are docked. Otherwise None."""
    docked = sys.modules.get("netkiln_widgets.plots.docked")
    return docked.watcher_of(stream) if docked else None


def progress_of(session: Session, x: Any) -> AbstractContextManager[list[Callback]]:
    """The callbacks that show a `fit` on `x`: live plots in a notebook's cell, and elsewhere a line."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel") and threading.current_thread() is threading.main_thread() and session.epochs:
        return widgets("plots.fitting").live_plots(session, x, shell)
    return progress_line(session.epochs, session.scope)
