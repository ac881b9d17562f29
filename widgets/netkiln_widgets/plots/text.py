"""A vector or a matrix in characters, for a terminal and for a notebook that is opened without its kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

WIDTH, LINE_HEIGHT, MAP_HEIGHT = 64, 9, 24
SHADES = ".:-=+*#%@"  # a blank is a value that is not finite


def text_picture(values: NDArray[Any]) -> str:
    finite = np.isfinite(values)
    if not finite.any():
        return "There is nothing to draw."
    low, high = float(values.min(where=finite, initial=np.inf)), float(values.max(where=finite, initial=-np.inf))

    def level(value: float, levels: int) -> int:
        # Halved, or the span of the largest floats would overflow.
        return round((float(value) / 2 - low / 2) / (high / 2 - low / 2 or 1) * (levels - 1))

    if values.ndim == 2:
        cells = values[:: -(-len(values) // MAP_HEIGHT), :: -(-2 * values.shape[1] // WIDTH)]
        lines = ["".join(2 * (SHADES[level(x, len(SHADES))] if np.isfinite(x) else " ") for x in row) for row in cells]
        return "\n".join([*lines, f"{low:.4g} {SHADES} {high:.4g}"])

    marks = np.full((LINE_HEIGHT, min(len(values), WIDTH)), " ")
    for column, stretch in enumerate(np.array_split(values, marks.shape[1])):
        if len(stretch := stretch[np.isfinite(stretch)]):
            marks[level(stretch.min(), LINE_HEIGHT) : level(stretch.max(), LINE_HEIGHT) + 1, column] = "*"
    labels = [f"{high:.4g}", *[""] * (LINE_HEIGHT - 2), f"{low:.4g}"]
    margin = max(map(len, labels))
    return "\n".join(
        f"{text:>{margin}} |{''.join(row)}".rstrip() for text, row in zip(labels, marks[::-1], strict=True)
    )
