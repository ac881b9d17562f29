"""Keras passes a mask on from layer to layer until one drops it. Here the layers that it reaches go into a block."""

from netkiln.formats.keras.chain import Link
from netkiln.formats.keras.layers import STEPWISE
from netkiln.layers import Layer
from netkiln.layers.masking import Masking
from netkiln.layers.recurrent import Bidirectional, Cell

_PASS_IT_ON = (*STEPWISE, "TimeDistributed", "SpatialDropout1D", "PReLU", "InputLayer", "Identity")
_DROP_IT = (
    "Conv1D", "Conv1DTranspose", "SeparableConv1D", "DepthwiseConv1D", "MaxPooling1D", "AveragePooling1D",
    "GlobalMaxPooling1D", "Flatten", "Reshape",
)  # fmt: skip


def starts_mask(link: Link) -> bool:
    return link.kind == "Masking" or bool(link.options.get("mask_zero"))


def with_masks(chain: list[Link], starts: list[Link], notes: list[str]) -> list[Layer]:
    """The layers of the whole translated chain."""
    layers, rest = [], list(chain)
    while rest:
        start = rest.pop(0)
        if start not in starts:
            layers += start.layers
            continue
        reached = _reached(start, rest, notes)
        inside, rest = [layer for link in reached for layer in link.layers], rest[len(reached) :]
        layers.append(
            start.layers[0].replace(layers=inside) if start.kind == "Masking" else Masking(start.layers + inside)
        )
    return layers


def _reached(start: Link, following: list[Link], notes: list[str]) -> list[Link]:
    cause = f"the mask of {start.name!r:.80} ({'Masking' if start.kind == 'Masking' else 'mask_zero'})"
    repeats: Link | None = None  # a cell that repeats its last output at a masked step, where ours gives 0
    count = 0
    for count, link in enumerate(following, 1):
        cell = link.layers[-1] if link.layers else None
        if isinstance(cell, Cell | Bidirectional) and len(link.layers) == 1:
            if not (cell if isinstance(cell, Cell) else cell.layer[0]).return_sequences:
                return following[:count]
            repeats = link if isinstance(cell, Cell) and not link.options.get("zero_output_for_mask") else None
        elif link.kind == "GlobalAveragePooling1D":
            return following[:count]
        elif link.kind in _DROP_IT:
            count -= 1
            break
        elif link.kind == "BatchNormalization" and (link.version > 2 or not link.trainable):
            continue  # only Keras 3 leaves masked steps out of a batch's statistics
        elif link.kind not in _PASS_IT_ON:
            raise link.refusal(f"comes under {cause}, and netkiln cannot mask it as Keras does")
    else:
        notes.append(f"Keras left the steps under {cause} out of the loss. Give fit a sample_weight of 0 there.")
    if repeats:
        raise repeats.refusal(
            f"repeats its output at the steps under {cause}, where netkiln's gives 0",
            "In Keras, give it zero_output_for_mask=True.",
        )
    return following[:count]
