"""Layers, one family a file. Each is a forward pass over tensors, and nothing more."""

from netkiln.layers.activations import ACTIVATIONS
from netkiln.layers.base import LAYERS, Context, Layer
from netkiln.layers.core import Activation, Dense, Dropout, PReLU
from netkiln.layers.network import Outline, outline

__all__ = ["ACTIVATIONS", "LAYERS", "Activation", "Context", "Dense", "Dropout", "Layer", "Outline", "PReLU", "outline"]
