"""Counter-based random numbers: an element is a hash of a key and its own position, the same on every device."""

from typing import Any

from netkiln.graph import primitives as p
from netkiln.graph.elementwise import BITS
from netkiln.graph.sizes import Shape, product
from netkiln.graph.tensor import Tensor


def derive(key: Tensor, *counters: Any) -> Tensor:
    """A new key from an int32 scalar `key` and some whole numbers."""
    for counter in counters:
        key = p.elementwise("hash", key, counter)
    return key


def uniform(key: Tensor, shape: Shape, dtype: str) -> Tensor:
    """Numbers in [0, 1). A row's numbers do not depend on how many rows there are."""
    rows, inner = (shape[0] if shape else 1), shape[1:]
    row_keys = derive(key, p.arange(rows)).reshape(shape[:1] + (1,) * len(inner))
    bits = derive(row_keys, p.arange(product(inner)).reshape(inner))
    return Tensor.make("top_bits", [bits], shape, "int32").astype(dtype) * 2.0**-BITS
