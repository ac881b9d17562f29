"""The buttons of the menu that adds a layer."""

from collections.abc import Callable, Sequence
from functools import partial

import ipywidgets as ipw

from netkiln import Dense
from netkiln.errors import NetkilnError
from netkiln.layers import LAYERS, Layer
from netkiln.network.outline import outline
from netkiln.network.ports import InputShape
from netkiln_widgets.controls.elements import Words, button, row
from netkiln_widgets.controls.forms import starting_values, summary_of

UNFIT = "For other shapes of input"


def menu_rows(shapes: Sequence[InputShape], add: Callable[[type[Layer]], None]) -> list[ipw.Widget]:
    return [
        row(
            [Words(family, "quiet"), *(button(cls.__name__, summary_of(cls), partial(add, cls)) for cls in classes)],
            "form",
            "unfit" if family == UNFIT else "family",
        )
        for family, classes in families_for(shapes).items()
    ]


def families_for(shapes: Sequence[InputShape]) -> dict[str, list[type[Layer]]]:
    """The layers that take none of `shapes` are set apart at the end."""
    families: dict[str, list[type[Layer]]] = {Layer.family: [], Dense.family: []}
    unfit = []
    for cls in (LAYERS[name] for name in LAYERS if LAYERS[name].family):
        if _fits(cls, shapes):
            families.setdefault(cls.family, []).append(cls)
        else:
            unfit.append(cls)
    return {family: classes for family, classes in {**families, UNFIT: unfit}.items() if classes}


def _fits(cls: type[Layer], shapes: Sequence[InputShape]) -> bool:
    try:
        layer = cls(**starting_values(cls))
    except NetkilnError:
        return True  # the fault is not the shape's, and a click puts it into words
    return not shapes or any(outline([layer], shape)[0].output_shape is not None for shape in set(shapes))
