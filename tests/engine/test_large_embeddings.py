"""On `cpu`, a large table is updated a block at a time, around the cache, and with no gradient of its own size."""

import numpy as np
import pytest

import netkiln as nk
from netkiln.devices import choose
from netkiln.devices.cpu.loops import CACHED_BYTES
from netkiln.graph import ops
from netkiln.graph.differentiate import gradients
from netkiln.graph.primitives import gather, stored
from netkiln.graph.program import Program
from netkiln.graph.sizes import CURSOR, ROWS

WORDS, WIDTH, STEPS = 33_001, 35, 5  # odd, so that blocks start and end within lines of the cache


@pytest.fixture
def threads():
    yield nk.set_threads
    nk.set_threads(None)


def ids_of(shape):
    """Frequent ones that come twice in a batch, rare ones, and both ends of the table."""
    random = np.random.default_rng(0)
    ids = np.where(random.random(shape) < 0.5, random.integers(4, size=shape), random.integers(WORDS, size=shape))
    ids.flat[:2] = 0, WORDS - 1
    return ids.astype("int32")


@pytest.mark.parametrize("clipnorm", [None, 0.5])
def test_adam_moves_every_row_as_with_a_dense_gradient_whatever_the_threads(cpu, threads, clipnorm):
    assert 3 * 4 * WORDS * WIDTH > CACHED_BYTES
    random, x = np.random.default_rng(1), ids_of((24, STEPS))
    first, y = (random.standard_normal(each, "float32") for each in ((WORDS, WIDTH), (24, WIDTH)))
    y *= 30
    table, mean, square = first.astype(float), 0, 0
    for step, (ids, targets) in enumerate(zip(np.split(x, 3), np.split(y, 3), strict=True), 1):
        slope = np.zeros_like(table)
        np.add.at(slope, ids, (2 * (table[ids].mean(1) - targets) / targets.size / STEPS)[:, None])
        assert np.linalg.norm(slope) > 1
        slope *= clipnorm / np.linalg.norm(slope) if clipnorm else 1
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        # With so large an epsilon, the gradient's scale shows.
        table -= 0.1 * (0.2 * table + np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * mean / (np.sqrt(square) + 0.001))

    found = []
    for count in (1, 3):
        threads(count)
        model = nk.Sequential([nk.Embedding(WORDS, WIDTH), nk.GlobalAvgPool1D()], input_shape=(STEPS,), device=cpu)
        model.set_weights([first])
        optimizer = nk.Adam(0.1, epsilon=0.001, weight_decay=0.2, global_clipnorm=clipnorm)
        model.fit(x, y, loss="mse", optimizer=optimizer, batch_size=8, shuffle=False, progress=False)
        found += model.get_weights()
    np.testing.assert_allclose(found[0], table, atol=1e-5)
    assert np.array_equal(*found)


@pytest.mark.parametrize("row", [(), (STEPS,)])
def test_a_clipped_step_keeps_no_gradient_of_the_tables_size_and_a_bad_one_changes_nothing(cpu, threads, row):
    threads(3)
    device, shape, rows = choose(cpu), (WORDS, 3 * WIDTH), 600
    ids, factors = ids_of((rows, *row)), np.random.default_rng(1).standard_normal((rows, *row, 1), "float32")
    table = stored("table", shape, "float32")
    given, scaled = (
        stored(name, (ROWS, *each.shape[1:]), each.dtype.name, CURSOR * each[0].size)
        for name, each in (("ids", ids), ("factors", factors))
    )
    (slope,) = gradients((gather(given, table) * scaled).sum(), [table])
    step = device.compile(Program([], [(table, table - slope / ops.sqrt(ops.square(slope).sum()))]))
    arrays = {
        "ids": device.upload(ids),
        "factors": device.upload(factors),
        "table": device.empty(table.size, "float32"),
    }
    arrays["table"].write(np.ones(shape, "float32"))

    assert step.run(arrays, range(0, rows, rows)) == 0
    expected = np.bincount(ids.ravel(), factors.ravel())[:, None] * np.ones(shape)
    after = arrays["table"].read()
    np.testing.assert_allclose(after.reshape(shape), 1 - expected / np.linalg.norm(expected), atol=1e-6)
    assert step.memory.size < after.nbytes / 2

    assert step.run(arrays | {"factors": device.upload(factors * 0)}, range(0, rows, rows)) == 1  # 0 / 0
    assert np.array_equal(arrays["table"].read(), after)


def test_ids_are_checked_in_each_prediction_of_one_row():
    model = nk.Sequential([nk.Embedding(5, 2)], input_shape=(3,), device="cpu", seed=0)
    for _ in range(2):
        np.testing.assert_array_equal(model.predict(np.array([[1.0, 4, 0]]))[0], model.get_weights()[0][[1, 4, 0]])
        for wrong in (5, 1.5):
            with pytest.raises(nk.NetkilnError, match=f"row 0 of x has {wrong}"):
                model.predict(np.array([[1.0, wrong, 0]]))
