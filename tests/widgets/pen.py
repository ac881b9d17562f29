"""The ten digits as strokes on a pad of 280 × 280, in another hand than the one that the pad tries models with."""

import numpy as np


def arc(across, down, width, height, start, stop):
    """Between two angles in degrees, which run clockwise from the right."""
    angles = np.radians(np.linspace(start, stop, 12))
    return np.column_stack([across + width * np.cos(angles), down + height * np.sin(angles)]).tolist()


DIGITS = [
    [arc(140, 140, 58, 100, -90, -450)],
    [[[150, 40], [143, 140], [135, 240]]],
    [[*arc(135, 90, 50, 48, 190, 400), [85, 235], [205, 232]]],
    [[*arc(130, 88, 55, 46, 210, 450), *arc(130, 186, 66, 52, -90, 150)]],
    [[[125, 40], [75, 160], [210, 158]], [[172, 85], [160, 240]]],
    [[[195, 42], [105, 45], [95, 128], *arc(132, 180, 62, 58, -110, 150)]],
    [[[165, 40], [112, 100], *arc(140, 188, 52, 50, 180, -170)]],
    [[[75, 48], [200, 44], [130, 240]]],
    [arc(142, 86, 46, 45, 90, 450), arc(138, 186, 54, 54, -90, 270)],
    [[*arc(135, 92, 54, 50, 0, -360), [186, 180], [165, 232], [110, 238]]],
]
