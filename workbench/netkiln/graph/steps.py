"""Tells whether a computation treats each time step of a sequence on its own."""

from netkiln.graph.primitives import ELEMENTWISE
from netkiln.graph.tensor import REDUCTIONS, Tensor, depending_on, in_order


def mixes_steps(output: Tensor, x: Tensor) -> bool:
    """Whether anything between `x` (rows, time, ...) and `output` reads across the first two axes, or moves them."""
    order = in_order([output], lambda node: node is not x)
    return not all(node is x or _keeps_steps(node, x) for node in depending_on([x], order))


def _keeps_steps(node: Tensor, x: Tensor) -> bool:
    if node.shape[:2] != x.shape[:2]:
        return False
    if node.op == "transpose":
        return node.setting[:2] == (0, 1)
    if node.op in ("slice", "flip", "concatenate"):
        return (node.setting[0] if node.op == "slice" else node.setting) > 1
    return node.op in ELEMENTWISE | REDUCTIONS | {"reshape", "broadcast", "matmul", "gather"}
