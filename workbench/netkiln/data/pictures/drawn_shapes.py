"""The sample of pictures with masks: discs and squares on a grainy ground."""

import functools

import numpy as np
from PIL import Image

from netkiln.data.scratch import Scratch

PICTURES, SIDE = 300, 32


@functools.cache
def drawn_shapes() -> Scratch:
    """A folder with images/ and masks/. Colours are random, so only a shape's outline tells its class."""
    scratch, random = Scratch(), np.random.default_rng(0)
    down, across = np.mgrid[:SIDE, :SIDE]
    for name in ("images", "masks"):
        (scratch.path / name).mkdir()
    for number in range(PICTURES):
        pixels, mask = np.zeros((SIDE, SIDE, 3)) + random.uniform(0, 0.3, 3), np.zeros((SIDE, SIDE), np.uint8)
        for corner in random.permutation(4)[: random.integers(2, 5)]:
            y, x = (np.array(divmod(corner, 2)) + 0.5) * SIDE / 2 + random.uniform(-2, 2, 2)
            kind, radius = random.integers(1, 3), random.uniform(4, 6.5)
            reach = np.hypot(down - y, across - x) if kind == 1 else 1.15 * np.maximum(abs(down - y), abs(across - x))
            pixels[reach <= radius], mask[reach <= radius] = random.uniform(0.35, 1, 3), kind
        levels = (255 * (pixels + random.normal(0, 0.06, pixels.shape)).clip(0, 1)).astype(np.uint8)
        for name, values in (("images", levels), ("masks", mask)):
            Image.fromarray(values).save(scratch.path / name / f"{number:03}.png")
    return scratch
