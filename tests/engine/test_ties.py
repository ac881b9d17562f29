"""Gradients at ties and kinks, where finite differences cannot judge. Each is what its docstring promises."""

import functools

import numpy as np
import pytest

from cases import Case, R
from harness import Runner, Traced
from netkiln.graph import ops, windows
from netkiln.layers import ACTIVATIONS

RANDOM = np.random.default_rng(0)
# So few values that most rows have ties. A row is longer than a vector, and does not fill the next.
A, B = RANDOM.choice([-2.0, 0.0, 1.0, 6.0], size=(2, 7, 19))
# With an image of one value, one of −∞, and one with a NaN.
IMAGES = np.stack([*RANDOM.integers(2, size=(5, 3, 4, 19)), np.zeros((3, 4, 19)), np.full((3, 4, 19), -np.inf)])
IMAGES[0, 1, 1] = np.nan
WINDOW = windows.Window((2, 3), (1, 2), (1, 1), (1, 1), (0, 1))
ROOTS = (A > 0) * 0.5 / np.sqrt(np.maximum(A, 1))
SELU = 1.0507009873554805 * np.where(A > 0, 1, 1.6732632423543772 * np.exp(A))


def shared(wins):
    return wins / wins.sum(1, keepdims=True)


# A function of A, or of A and B, and then its slope by each.
SLOPES = {
    "maximum": (ops.maximum, (A > B) + (A == B) / 2, (A < B) + (A == B) / 2),
    "minimum": (ops.minimum, (A < B) + (A == B) / 2, (A > B) + (A == B) / 2),
    "max": (lambda a: a.max(1, keepdims=True), shared(A.max(1, keepdims=True) == A)),
    "min": (lambda a: a.min(1, keepdims=True), shared(A.min(1, keepdims=True) == A)),
    "clip": (lambda a, b: ops.clip(a, b, 6) + ops.clip(a, None, 1), 1.0 * (A >= B) + (A <= 1), A < B),
    "abs": (abs, np.sign(A)),
    "relu": (ops.relu, A > 0),
    "flat": (lambda a: a + ops.sign(a) + ops.floor(a) + ops.stop_gradient(a), 1),
    "softplus": (ops.softplus, 1 / (1 + np.exp(-A))),
    "leaky_relu": (ACTIVATIONS["leaky_relu"], np.where(A < 0, 0.2, 1)),
    "relu6": (ACTIVATIONS["relu6"], A == 1),
    "selu": (ACTIVATIONS["selu"], SELU),
    # The root's slope at 0 is infinite, and must not reach the side that was not chosen.
    "root of a relu": (lambda a: ops.sqrt(ops.relu(a)), ROOTS),
    "root of a choice": (lambda a: ops.sqrt(ops.where(a > 0, a, 0)) + ops.sqrt(ops.where(a <= 0, 0, a)), 2 * ROOTS),
    "exponent of 0": (lambda a: ops.relu(ops.stop_gradient(a)) ** (a + 3), (A == 6) * 6.0**9 * np.log(6)),
    "logsumexp of nothing": (lambda a: ops.logsumexp(a - np.inf)[:, None], 0),
}


@functools.cache
def gradients(device):
    """For each name, the random gradient of the result, and then those of the inputs. All run as one program."""
    graphs = {name: (function, (A, B)[: len(slopes)]) for name, (function, *slopes) in SLOPES.items()}
    graphs["pooling"] = (lambda x: windows.pool("max_pool", x, WINDOW), [IMAGES])
    inputs, outputs, found = {}, [], {}
    for i, (name, (function, given)) in enumerate(graphs.items()):
        traced = Traced(Case(name, [(R, *each.shape[1:]) for each in given], function, None), "float32", f"tie{i}")
        *names, upstream = drawn = traced.draw(0, rows=len(A))
        inputs |= drawn | {key: each.astype("float32") for key, each in zip(names, given, strict=True)}
        outputs += traced.outputs[1:]
        found[name] = [drawn[upstream], *given]
    results = iter(Runner(device, outputs)(inputs, rows=len(A)))
    return {name: [upstream, *(next(results) for _ in given)] for name, (upstream, *given) in found.items()}


@pytest.mark.parametrize("name", SLOPES)
def test_the_slope_at_a_tie_or_a_kink(device, name):
    upstream, *found = gradients(device)[name]
    for gradient, slope in zip(found, SLOPES[name][1:], strict=True):
        np.testing.assert_allclose(gradient, upstream * slope + 0 * A, rtol=2e-5, atol=1e-6)


def test_max_pooling_gives_the_gradient_to_the_first_largest_pixel_and_none_to_padding(device):
    (upstream, found), expected = gradients(device)["pooling"], np.zeros(IMAGES.shape)
    for row, i, j, channel in np.ndindex(upstream.shape):
        under = row, slice(max(i - 1, 0), i + 1), slice(max(2 * j - 1, 0), 2 * j + 2), channel
        expected[under].flat[IMAGES[under].argmax()] += upstream[row, i, j, channel]
    np.testing.assert_allclose(found, expected, atol=1e-6)
