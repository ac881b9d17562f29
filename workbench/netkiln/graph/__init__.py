"""The tensor graph: its primitives, their derivatives, and the passes that turn a graph into a plan."""

from netkiln.graph.tensor import Tensor

__all__ = ["Tensor"]
