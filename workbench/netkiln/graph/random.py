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
    return by_rows(derive(key, p.arange(shape[0] if shape else 1)), shape, dtype)


def by_rows(keys: Tensor, shape: Shape, dtype: str) -> Tensor:
    """The same, from a key for each row."""
    inner = shape[1:]
    bits = derive(keys.reshape(shape[:1] + (1,) * len(inner)), p.arange(product(inner)).reshape(inner))
    return Tensor.make("top_bits", [bits], shape, "int32").astype(dtype) * 2.0**-BITS


def row_keys(numbers: Tensor) -> Tensor | None:
    """The keys that `by_rows` made these of, if it did."""
    for op in ("multiply", "cast", "top_bits", "hash"):
        if numbers.op != op:
            return None
        numbers = numbers.inputs[0]
    return (numbers.inputs[0] if numbers.op == "broadcast" else numbers).reshape(-1)
