"""Checks of the GPU kernels that share work out, which need larger sizes than the table of cases has."""

import numpy as np

from cases import Case, R, T, gated_cell
from harness import Runner, Table, assert_close, concrete
from netkiln.graph import ops
from netkiln.graph import primitives as p

CASES = [
    Case("weight gradient", [(R, T, 5), (R, T, 3)], p.outer_sum, None),
    Case("long product", [(R, 1100), (1100, 3)], p.matmul, None),
    Case("sum of columns", [(R, T, 3)], lambda x: x.reshape(-1, 3).sum(0), None),
    Case("largest of a long row", [(R, 8200)], lambda x: x.max(1), None),
]


def check_sums(device):
    """Of small whole numbers, so that every order gives the same result."""
    inputs = {
        each.name: [p.stored(f"{each.name}{i}", x, "float32") for i, x in enumerate(each.shapes)] for each in CASES
    }
    outputs = [each.graph(*inputs[each.name]) for each in CASES]
    runs, random = [Runner(name, outputs) for name in (device, "numpy")], np.random.default_rng(0)
    for sizes in ({"rows": 3, "time": 401}, {"rows": 1, "time": 7}):
        given = {
            x.setting.array: random.integers(-99, 99, concrete(x.shape, sizes)).astype("float32")
            for each in inputs.values()
            for x in each
        }
        given["largest of a long row0"][:, -1] = 100
        np.testing.assert_equal(*(run(given, **sizes) for run in runs))


def check_lookups(device, shapes):
    ids, slopes = p.stored("ids", (R, T), "int32"), p.stored("slopes", (R, T, 3), "float32")
    run, random = Runner(device, [p.scatter(ids, slopes, 50)]), np.random.default_rng(0)
    for rows, time in shapes:
        words = np.where(random.random((rows, time)) < 0.5, 7, random.integers(-1, 52, (rows, time))).astype("int32")
        given = random.normal(size=(rows, time, 3)).astype("float32")
        expected = np.zeros((50, 3), "float32")
        np.add.at(expected, words.clip(0, 49), given)
        (found,) = run({"ids": words, "slopes": given}, rows, time)
        is_rare = np.bincount(words.clip(0, 49).ravel(), minlength=50) < 128  # a common word is added in blocks
        np.testing.assert_array_equal(found[is_rare], expected[is_rare])
        np.testing.assert_allclose(found, expected, atol=1e-3)


def check_sequences(device, shapes):
    table = Table([Case("cell", [(R, T, 3), (R, 20), (23, 80), (80,)], _calm_cell, None)], "float32")
    sizes = [{"rows": rows, "time": time} for rows, time in shapes]
    assert_close(*(table.results(name, sizes)["cell"] for name in (device, "numpy")), 1e-4)


def _calm_cell(xs, first, weights, bias):
    """With small weights, so that rounding errors die away. Its products are wide enough for threads to share."""
    return gated_cell(ops, ops.sigmoid, ops.scan, xs, first, weights / 8, bias)
