"""Layers, one family a file. Each is a forward pass over tensors, and nothing more."""

from netkiln.layers import (  # noqa: F401
    blocks,
    cells,
    convolution,
    core,
    embedding,
    masking,
    normalization,
    pooling,
    shaping,
)
from netkiln.layers.activations import ACTIVATIONS
from netkiln.layers.base import LAYERS, Context, Layer
from netkiln.layers.outline import Outline, outline

__all__ = ["ACTIVATIONS", "LAYERS", "Context", "Layer", "Outline", "outline"]
