"""The one table of cases that every device inherits. Sizes are awkward on purpose: none fills a vector or a tile."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from netkiln.graph import ops, random, windows
from netkiln.graph import primitives as p
from netkiln.graph.sizes import ROWS, TIME
from netkiln.graph.windows import Window

R, T = ROWS, TIME


class Case(NamedTuple):
    name: str
    shapes: list
    graph: object
    reference: object  # the same in plain NumPy


CASES = []


def case(name, shapes, graph, reference=None):
    CASES.append(Case(name, shapes, graph, reference or graph))


def with_numpy(name, shapes, function):
    """For a function that reads the same over netkiln's ops and over NumPy."""
    case(name, shapes, lambda *xs: function(ops, *xs), lambda *xs: function(np, *xs))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


case("arithmetic", [(R, 31), (31,), (R, 1)], lambda a, b, c: (a - b) * c / (2 + b * b) + -a + a**3)
with_numpy("exponentials", [(R, 19)], lambda m, x: m.exp(x) + m.expm1(x / 2) * m.tanh(x) + m.sin(x) * m.cos(2 * x))
with_numpy("logarithms", [(R, 5)], lambda m, x: m.log(1 + x * x) * m.log1p(abs(x)) + m.sqrt(2 + m.sin(x)) + m.floor(x))
case("powers", [(R, 3), (3,)], lambda x, n: (1 + x * x) ** n)
case(
    "activations",
    [(R, 33)],
    lambda x: ops.sigmoid(x) + ops.relu(x) * ops.erf(x) + ops.softplus(x),
    lambda x: sigmoid(x) + np.maximum(x, 0) * np.vectorize(math.erf)(x) + np.logaddexp(0, x),
)
with_numpy(
    "choices",
    [(R, 9), (R, 9)],
    lambda m, a, b: (
        m.where((a < b) & ~(a >= 0.5) | (a == b), m.maximum(a, 2 * b), m.minimum(b, 0.1)) + m.clip(a, -1, 1)
    ),
)
case("casts", [(R, 6)], lambda x: x * ((x * 3).astype("int32") * 2 + (x != 0).astype("int32")).astype(x.dtype))
case("constant array", [(R, 4)], lambda x: x * np.array([1.0, -2.0, 0.5, 4.0]))

case("sum of a row", [(R, 1100)], lambda x: (x * x).sum(1))
case("sum over rows", [(R, 45)], lambda x: x.sum(0) * 2)
case("mean of all", [(R, T, 3)], lambda x: x.mean())
case("sum of middle axes", [(R, 7, 6, 5)], lambda x: x.sum((1, 2), keepdims=True) * x)
case("extremes", [(R, 3, 70)], lambda x: x.max(2) - x.min((1, 2))[:, None] + x.max(0).max(1))
with_numpy("variance", [(R, T, 4)], lambda m, x: m.var(x, 1))
with_numpy("bits", [(R, 11)], lambda m, x: x * (~m.floor(4 * x).astype("int32") & 5 | 2).astype(x.dtype))
with_numpy("argmax", [(R, 11)], lambda m, x: x * (m.argmax(x, 1) - m.argmin(x, 1))[:, None].astype(x.dtype))
case("softmax", [(R, T, 10)], ops.softmax, softmax)

case("reshape of a transpose", [(R, 3, 4)], lambda x: x.transpose(0, 2, 1).reshape(-1, 12) * 2)
case("slices", [(R, 11, 6)], lambda x: x[:, 1:10:3, ::-2] * x[:, -3:, 1, None] + x[:, 2:5, :3])
case("slices along two axes", [(R, 4, 4)], lambda x: x[:, :1] * x[:, :, 2:3])
case("time steps", [(R, T, 3)], lambda x: (x[:, 1:] - x[:, :-1])[:, ::-1] * x[:, -1:])
case("rows reversed", [(R, 5)], lambda x: (x * 2)[::-1] * x)
with_numpy("joins", [(R, 2), (R, 5)], lambda m, a, b: m.concatenate([m.tanh(a), b, a * a], 1) * 3)
with_numpy("rows joined", [(R, 2)], lambda m, a: m.concatenate([a * a, a], 0).max(0))
with_numpy("split and stack", [(R, 9)], lambda m, x: m.stack(m.split(x * x, 3, 1)[::-1], -1))
with_numpy("padding", [(R, T, 2)], lambda m, x: m.pad(x, [(0, 0), (2, 1), (0, 3)], constant_values=0.5))

with_numpy("dense layer", [(R, 37), (37, 35), (35,)], lambda m, x, w, b: m.tanh(x @ w + b))
case("one column", [(R, 5), (5, 1)], lambda x, w: x @ w)
case("product at each step", [(R, T, 7), (7, 9)], lambda x, w: x @ w)
case("strided and transposed", [(R, 20), (9, 30)], lambda x, w: x[:, 3:16] @ w[1:, 2:15].T)
case("rows by rows", [(R, 6)], lambda x: (x @ x.T).sum(1))
case("batched product", [(R, 3, 4), (R, 4, 2)], lambda a, b: a @ b)
case(
    "heads of attention",
    [(R, T, 3, 5), (R, 19, 3, 5)],
    lambda q, k: q.transpose(0, 2, 1, 3) @ k.transpose(0, 2, 3, 1) / 3,
)
with_numpy(
    "members of an ensemble",
    [(R, 3, 7), (3, 7, 18), (3, 18)],
    lambda m, x, w, b: m.tanh((x.transpose(1, 0, 2) @ w).transpose(1, 0, 2) + b),
)
case("stacks that broadcast", [(R, 1, 2, 5), (3, 5, 4), (6, 2)], lambda x, w, v: v @ (x @ w[::-1]))
case("large product", [(R, 301), (301, 263), (263,)], lambda x, w, b: x @ w / 17 + b)


def _looked_up(x, table):
    return table[(abs(x) * 2).astype("int32")]


case("lookup", [(R, T), (13, 5)], _looked_up)
case("columns picked", [(R, 6)], lambda x: x[:, np.array([5, 0, -1, 2])])


def _windows(x, window):
    """Each output pixel's place, with the kernel positions and the pixels that its window covers."""
    _, height, width, _ = window.output(x.shape, 1)
    for place in np.ndindex(height, width):
        under = [
            (tap, tuple(place[a] * window.stride[a] + tap[a] * window.dilation[a] - window.before[a] for a in (0, 1)))
            for tap in np.ndindex(window.size)
        ]
        yield place, [(tap, at) for tap, at in under if 0 <= at[0] < x.shape[1] and 0 <= at[1] < x.shape[2]]


def convolved(x, kernel, window):
    y = np.zeros(window.output(x.shape, kernel.shape[3]))
    ins, outs = kernel.shape[2], kernel.shape[3] // window.groups
    for ((i, j), under), group in itertools.product(_windows(x, window), range(window.groups)):
        channels, filters = slice(group * ins, (group + 1) * ins), slice(group * outs, (group + 1) * outs)
        for tap, (row, column) in under:
            y[:, i, j, filters] += x[:, row, column, channels] @ kernel[tap][:, filters]
    return y


def _pooled(x, window, function):
    y = np.zeros(window.output(x.shape, x.shape[3]))
    for (i, j), under in _windows(x, window):
        y[:, i, j] = function([x[:, row, column] for _, (row, column) in under], axis=0)
    return y


def _convolution(name, image, filters, window):
    kernel = (*window.size, image[2] // window.groups, filters)
    case(name, [(R, *image), kernel], lambda x, w: windows.conv(x, w, window), lambda x, w: convolved(x, w, window))


ONE, NONE = (1, 1), (0, 0)
_convolution("convolution", (6, 7, 3), 19, Window((3, 3), ONE, ONE, NONE, NONE))
# Its input gradient is a convolution too, and its kernel gradient has a part for each row.
_convolution("convolution to the same size", (9, 9, 2), 3, Window((2, 3), ONE, (2, 1), (2, 0), (0, 2)))
_convolution("strided convolution", (7, 6, 5), 4, Window((3, 2), (2, 3), ONE, (1, 0), (2, 1)))
_convolution("dilated groups", (6, 7, 8), 10, Window((2, 3), ONE, (3, 2), (1, 2), (0, 2), groups=2))
_convolution("depthwise convolution", (5, 4, 9), 9, Window((3, 3), (2, 1), ONE, ONE, ONE, groups=9))
_convolution("convolution in time", (1, T, 2), 3, Window((1, 3), (1, 2), ONE, (0, 2), NONE))
for _name, _image, _window in [
    ("pooling", (5, 7, 9), Window((2, 2), (2, 2), ONE, NONE, NONE)),
    ("overlapping pooling", (4, T, 3), Window((3, 3), (1, 2), ONE, (1, 2), (2, 1))),
]:
    case(
        _name,
        [(R, *_image)],
        lambda x, w=_window: windows.pool("max_pool", x, w) * windows.pool("sum_pool", x, w),
        lambda x, w=_window: _pooled(x, w, np.max) * _pooled(x, w, np.sum),
    )
_HALVING = Window((2, 2), (2, 2), ONE, NONE, (1, 0))
case(
    "pooling after a bias",
    [(R, 3, 4, 17), (17,)],
    lambda x, b: windows.pool("max_pool", ops.relu(x + b), _HALVING),
    lambda x, b: _pooled(np.maximum(x + b, 0), _HALVING, np.max),
)


def _gated_step(m, logistic, weights, bias):
    def step(state, x):
        h, c = state
        i, f, g, o = m.split(m.concatenate([x, h], 1) @ weights + bias, 4, 1)
        c = logistic(f) * c + logistic(i) * m.tanh(g)
        h = logistic(o) * m.tanh(c)
        return (h, c), h

    return step


def _looped(step, state, xs, reverse=False):
    ys = {}
    for t in range(xs.shape[1])[:: -1 if reverse else 1]:
        state, ys[t] = step(state, xs[:, t])
    return state, np.stack([ys[t] for t in sorted(ys)], 1)


def _scan(name, shapes, function):
    case(
        name, shapes, lambda *x: function(ops, ops.sigmoid, ops.scan, *x), lambda *x: function(np, sigmoid, _looped, *x)
    )


def gated_cell(m, logistic, scan, xs, first, weights, bias):
    (_, c), ys = scan(_gated_step(m, logistic, weights, bias), (first, m.zeros_like(first)), xs)
    return ys * c[:, None]


def _backwards(m, logistic, scan, xs, context, weights):
    (h,), _ = scan(lambda s, x: ((m.tanh(s[0] @ weights + x * context),), x), (context,), xs, reverse=True)
    return h


def _swapping(m, logistic, scan, xs, weights):
    def step(state, x):
        a, b = state
        return (b, m.where(x > 0, a * x, a.max(1, keepdims=True)) + logistic(x @ weights)), a

    (a, _), first = scan(step, (xs[:, 0], xs[:, -1]), xs)
    return scan(lambda s, x: ((s[0] + x,), s[0] * x), (a,), first)[1]


def _looking_up(m, logistic, scan, xs, table):
    def step(state, x):
        best = m.argmax(state[0], -1)
        entries = m.take(table.T, best, 0) + m.take(table[::-1], best, 0) * m.take(table[:, 1], best, 0)[:, None]
        return (logistic(x * entries),), entries

    return scan(step, (xs[:, 0],), xs)[1] * xs


def _with_heads(m, logistic, scan, xs, weights, memory):
    def step(state, x):
        mixed = (state[0][:, :, None] @ weights)[:, :, 0]
        return (m.tanh(mixed @ memory + x),), mixed

    return scan(step, (xs[:, 0],), xs)[1]


def _preparing(m, logistic, scan, xs, weights):
    """The product needs no state, so it moves before the loop with all that leads to it."""

    def step(state, x):
        h = m.tanh(state[0] + m.concatenate([x[:, 1:], x.sum(1, keepdims=True)], 1) @ weights)
        return (h,), h

    return scan(step, (xs[:, 0],), xs, reverse=True)[1]


_scan("maths that leaves a scan", [(R, T, 3), (3, 3)], _preparing)
_scan("batched products inside a scan", [(R, T, 2, 3), (2, 3, 4), (R, 4, 3)], _with_heads)
_scan("gated cell", [(R, T, 3), (R, 5), (8, 20), (20,)], gated_cell)
_scan("scan backwards", [(R, T, 4), (R, 4), (4, 4)], _backwards)
_scan("stacked scans with swapping states", [(R, 4, 3), (3, 3)], _swapping)
_scan("lookups in views of a table inside a scan", [(R, T, 5), (5, 5)], _looking_up)


def _hashed(key, counter):
    def mixed(bits):
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = (bits ^ bits >> shift) * factor % 2**32
        return bits ^ bits >> 16

    return mixed(key ^ mixed((counter + 0x9E3779B9) % 2**32))


case(
    "random numbers",
    [(R, 21)],
    lambda x: x * random.uniform(p.constant(12345, "int32"), x.shape, x.dtype),
    lambda x: x * np.array([[_hashed(_hashed(12345, i), j) >> 8 for j in range(21)] for i in range(len(x))]) / 2**24,
)
