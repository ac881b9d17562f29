"""What the extension's tabs ask of their kernels. `widgets/labextension/src/kernel.ts` is the other side."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import JSON

from netkiln_widgets.controls.front_end import WIDGET_VIEW
from netkiln_widgets.plots.docked import panel
from netkiln_widgets.state.experiment import explain
from netkiln_widgets.workbench import Workbench

_bench: Workbench | None = None  # a workbench's tab has its kernel to itself


def _workbench(file: str) -> str:
    """The id of the kernel's workbench. A reloaded page finds the one that is there, whatever has become of `file`."""
    global _bench
    if _bench is None:
        _bench = Workbench(_existing(file) if file else None)
        get_ipython().user_ns["bench"] = _bench  # type: ignore[union-attr]
    return _bench._repr_mimebundle_()[0][WIDGET_VIEW]["model_id"]


def _stop() -> None:
    if _bench:
        _bench._stop()


def _existing(file: str) -> Path:
    path = Path(file).absolute()  # so that a leading ~ is part of the name
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. It may have been renamed or deleted.")
    return path


_CALLS: dict[str, Callable[..., Any]] = {
    "load": lambda: None,
    "workbench": _workbench,
    "at_stake": lambda: _bench._at_stake() if _bench else "",
    "stop": _stop,
    "discard": lambda: _bench._discard() if _bench else None,
    "plots": lambda: panel().model_id,
}


def answer(name: str, *words: str) -> JSON:
    try:
        reply = {"value": _CALLS[name](*words)}
    except Exception as error:  # the tab shows it
        reply = {"problem": explain(error)}
    return JSON(reply)  # type: ignore[no-untyped-call]
