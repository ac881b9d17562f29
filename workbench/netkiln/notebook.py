"""The one place where the engine reaches the widgets, and only when they are asked for."""

import importlib
from typing import Any


def widgets(module: str = "") -> Any:
    return importlib.import_module(f"netkiln_widgets.{module}".rstrip("."))
