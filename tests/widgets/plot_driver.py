"""Works a panel of plots from the kernel's side."""

import numpy as np

# The tests say which of these each model is offered. Any other plot only has to draw, so a new one changes no test.
LISTED = {
    *("Loss", "Heat maps", "Histograms", "Gradients", "Gradient by lag", "Online", "Stream"),
    *("Decision boundary", "Boundary in a slice", "Confusion matrix", "Test part", "Against actual", "Forecast"),
    *("Images", "Points", "Activations", "States", "Attention"),
}


def listed(titles):
    return [each for each in titles if each in LISTED]


def sent(panel, source, column, variant=None):
    data = panel.frame[source]["data"]
    packed = (data if variant is None else data["variants"][variant])[column]
    packed = packed[0] if isinstance(packed, list) else packed
    if not isinstance(packed, dict):
        return packed
    kind = "float32" if "float32" in packed else "float64"
    return np.frombuffer(packed[kind], kind).reshape(packed["shape"])


def choose(panel, **settings):
    panel.settings = {**panel.settings, **{name.replace("_", " "): value for name, value in settings.items()}}
