"""Fusion and planning against the interpreter, on graphs that nobody would write."""

import numpy as np
import pytest

from cases import Case, R, T
from harness import Table, assert_close
from netkiln.graph import ops

SHAPES = [(R, 6), (R, T, 6), (6, 6), (6,)]


def _scanned(a, sequence, weights):
    def step(state, x):
        h = ops.tanh(state[0] @ weights + x * a)
        return (h,), ops.concatenate([h[:, :2], x[:, 2:]], 1)

    (last,), steps = ops.scan(step, (a,), sequence)
    return last + steps.mean(1)


# Each makes a (rows, 6) from two others, a sequence, a matrix and a vector.
MOVES = [
    lambda a, b, s, w, v: ops.tanh(a + b),
    lambda a, b, s, w, v: a * ops.sigmoid(b) + v,
    lambda a, b, s, w, v: ops.sin(a @ w),
    lambda a, b, s, w, v: a @ (w * v).T / 3 - b,
    lambda a, b, s, w, v: a - b.mean(0),
    lambda a, b, s, w, v: a - (a * b).mean(1, keepdims=True),
    lambda a, b, s, w, v: ops.softmax(a) * b,
    lambda a, b, s, w, v: ops.concatenate([a[:, 4:], ops.cos(b[:, :4])], 1),
    lambda a, b, s, w, v: a.reshape(-1, 2, 3).transpose(0, 2, 1).reshape(-1, 6) + a,
    lambda a, b, s, w, v: a[::-1] * b[:, ::-1],
    lambda a, b, s, w, v: a.T.reshape(-1, 6) + b,
    lambda a, b, s, w, v: ops.tanh(a @ (b.T @ a) / 9),
    lambda a, b, s, w, v: (s * a[:, None]).mean(1) + s[:, -1],
    lambda a, b, s, w, v: _scanned(a, s + b[:, None], w),
]


def random_case(seed):
    def graph(x, *others):
        random, made = np.random.default_rng(seed), [x]
        for _ in range(8):
            made.append(MOVES[random.integers(len(MOVES))](made[-1], made[random.integers(len(made))], *others))
        return made[-1] + made[random.integers(len(made))]

    return Case(f"seed {seed}", SHAPES, graph, None)


@pytest.mark.parametrize("seed", range(0, 12, 4))
def test_compiled_random_graphs_agree_with_the_interpreter(seed, cpu):
    table = Table([random_case(each) for each in range(seed, seed + 4)], "float64")
    sizes = [{"rows": 131, "time": 3}, {"rows": 2, "time": 4}]
    expected = table.results("numpy", sizes)
    for name, found in table.results(cpu, sizes).items():
        assert_close(found, expected[name], 1e-11)
