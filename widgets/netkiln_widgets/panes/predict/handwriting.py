"""Makes pen strokes into a picture like those that a model has learned from.

A model does not record whether its ink was light or dark, how large its figures were or how thick its pen was. So it
is shown the ten digits in each of several hands, and the hand that it reads best is the one for the user's strokes.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage, special

from netkiln_widgets.panes.predict.pixels import Levels, PixelIntake

Strokes = Sequence[NDArray[Any]]  # each is (points, 2): across and down, in any unit
_FINE = 160  # pixels on a side, before the picture is made small
_SIZES, _PENS, _WIDEST = (0.55, 0.72, 0.86, 1.0), (0.06, 0.1, 0.15, 0.22), 0.6
# Each pair of figures is a point on a grid that is 7 wide and 10 high.
_DIGITS = (
    "30 11 04 06 18 39 58 65 63 51 30",
    "30 39",
    "02 11 30 51 53 45 09 69",
    "11 30 51 53 34 55 66 58 39 08",
    "10 05 65,50 59",
    "60 10 04 33 54 66 58 39 08",
    "50 22 05 07 29 49 67 55 35 06",
    "00 60 44 29",
    "34 12 11 30 51 52 34 16 08 29 49 68 56 34",
    "51 30 11 03 14 34 53 51 55 49",
)


class Hand(NamedTuple):
    levels: Levels
    is_light: bool = True  # the ink, on a dark ground
    size: float = 0.72  # of the figure's longer side, as a share of the picture's; as is the width of the pen
    pen: float = 0.1
    is_upright: bool = False  # a figure that leans is set upright, and a wide one is made narrow


def written(strokes: Strokes, hand: Hand, shape: Sequence[int]) -> NDArray[Any]:
    """A picture from 0 to 1, with the ink's centre of mass in the middle as far as the edges allow."""
    strokes = _upright(strokes) if hand.is_upright else strokes
    points, pen = np.concatenate(strokes), hand.pen * _FINE
    canvas = np.round(np.array(shape[1::-1]) * _FINE / min(shape[:2])).astype(int)
    low, extent = points.min(0), np.ptp(points, axis=0)
    scale = (hand.size * _FINE - pen) / (extent.max() or 1)
    draw = ImageDraw.Draw(image := Image.new("L", tuple(canvas)))
    for stroke in strokes:
        placed = (stroke - low - extent / 2) * scale + canvas / 2
        draw.line(placed.ravel().tolist(), 255, round(pen))
        for point in placed:
            draw.ellipse([*point - pen / 2, *point + pen / 2], 255)
    room = (canvas - extent * scale - pen).clip(0) / 2
    shift = np.clip(canvas / 2 - ndimage.center_of_mass(np.asarray(image))[::-1], -room, room)
    small = image.rotate(0, translate=tuple(shift.round())).resize((shape[1], shape[0]), Image.Resampling.BOX)
    ink = np.asarray(small, np.float32)[..., None].repeat(shape[2], axis=2) / 255
    return ink if hand.is_light else 1 - ink


def _upright(strokes: Strokes) -> Strokes:
    step = np.ptp(np.concatenate(strokes), axis=0).max() / 50 or 1
    pairs = (pair for each in strokes for pair in itertools.pairwise([*each, each[-1]]))
    evenly = np.concatenate([np.linspace(a, b, 1 + int(np.hypot(*(b - a)) / step)) for a, b in pairs])
    across, down = (evenly - evenly.mean(0)).T
    shear = np.array([[1, 0], [-np.clip(across @ down / (down @ down or 1), -1, 1), 1]])
    width, height = np.ptp(evenly @ shear, axis=0)
    narrowing = np.clip(_WIDEST * height / (width or 1), 0.3, 1)
    return [each @ shear * [narrowing, 1] for each in strokes]


def _specimens() -> list[Strokes]:
    """The digits upright, and then wider and slanted."""
    plain = [[np.array([[*map(int, x)] for x in line.split()], float) for line in each.split(",")] for each in _DIGITS]
    return [[line @ slant for line in each] for slant in (np.eye(2), [[1.2, 0], [-0.35, 1]]) for each in plain]


def best_hand(intake: PixelIntake, classes: Sequence[Any], chances: Callable[[Any], NDArray[Any]]) -> Hand:
    """`chances` gives the probabilities of the classes for rows."""
    specimens, labels = _specimens(), [*map(str, classes)]
    known = [(i, labels.index(str(i % 10))) for i in range(len(specimens)) if str(i % 10) in labels]

    def read(hand: Hand) -> NDArray[Any]:
        return chances(intake.rows(np.array([written(x, hand, intake.shape) for x in specimens]), hand.levels))

    def best(hands: list[Hand]) -> Hand:
        found = np.array([*map(read, hands)])
        right = np.mean([found[:, i, j] for i, j in known] or np.zeros((1, len(hands))), axis=0)
        if right.max() > 0.45 and len(known) > 4:
            # Values that are too large make any model sure of itself, so the likeliest levels stand unless they fail.
            levels = next(hand.levels for hand, score in zip(hands, right, strict=True) if score > 0.6 * right.max())
            return hands[np.argmax(right * [hand.levels == levels for hand in hands])]
        # For other classes: in which hand its answers depend most on what is drawn.
        information = special.entr(found.mean(1)).sum(-1) - special.entr(found).sum(-1).mean(1)
        return hands[np.argmax(information * [hand.levels == hands[0].levels for hand in hands])]

    rough = itertools.product(intake.levels, (True, False), [(0.72, 0.1), (1.0, 0.18)])
    first = best([Hand(levels, is_light, *figure) for levels, is_light, figure in rough])
    fine = itertools.product(_SIZES, _PENS, {False, bool(known)})
    return best([Hand(first.levels, first.is_light, *each) for each in fine])
