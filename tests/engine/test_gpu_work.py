"""What a step asks of a GPU, counted from its kernels; and the results of those that share work out."""

import weakref
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import netkiln as nk
from harness import Runner, Table, assert_close, program_for
from netkiln.devices import choose
from netkiln.devices.gpu.render import render
from netkiln.graph import primitives as p
from netkiln.graph.program import Program
from netkiln.graph.sizes import ROWS, TIME
from shared_work import CASES, check_lookups, check_sequences, check_sums

on_gpus = pytest.mark.parametrize("compiled", ["opencl", "cuda"], indirect=True)


def training_step(layers, shape):
    model = nk.Sequential([*layers, nk.Dense(4, activation="softmax")], input_shape=shape, device="numpy")
    x = np.zeros((4, *(size or 3 for size in shape)), "float32")
    with mock.patch.object(choose("numpy"), "compile", wraps=choose("numpy").compile) as compile:
        model.fit(x, np.arange(4), progress=False)
    return next(call.args[0] for call in compile.call_args_list if call.args[0].updates)


def launches(program, **sizes):
    """The kind and the groups of each, but for the two that end every step."""
    rendered = render(program)
    found = rendered.launches(rendered.sizes({"source_rows": 1, **sizes}))
    return [(call.name.rpartition("_")[0], groups) for call, groups, _ in found]


@pytest.mark.parametrize("cell", [nk.LSTM, nk.GRU])
def test_a_small_cell_trains_in_under_40_launches(cell):
    found = launches(training_step([cell(64)], (50, 8)), rows=32)
    assert len(found) + 2 < 40
    assert [groups for kind, groups in found if kind == "sequence"] == [32, 32]


def test_a_long_sequence_is_cut_up_for_the_watchdog_and_a_large_cell_goes_step_by_step():
    small, large = (launches(training_step([nk.LSTM(units)], (None, 8)), rows=8, time=300) for units in (16, 256))
    assert Counter(kind for kind, _ in small)["sequence"] == 2 * 3
    assert "sequence" not in dict(large)
    assert Counter(kind for kind, _ in large)["matmul"] > 2 * 300


@pytest.mark.parametrize(
    ("shapes", "function", "rows"),
    [
        ([(ROWS, 50, 64), (ROWS, 50, 256)], p.outer_sum, 32),  # an LSTM's two weight gradients
        ([(ROWS, 50, 8), (ROWS, 50, 256)], p.outer_sum, 32),
        ([(ROWS, 64), (ROWS, 64)], p.outer_sum, 4096),
        ([(ROWS, 8192), (8192, 10)], p.matmul, 32),
        ([(ROWS, 32, 32, 16)], lambda x: x.sum((1, 2)), 64),  # BatchNorm's
        ([(ROWS, 224, 224, 3)], lambda x: x.sum((1, 2)), 64),
        ([(ROWS, 3)], lambda x: x.max(0), 100_000),
        ([(1_000_000,)], lambda x: x.sum(), 1),
    ],
)
def test_a_long_sum_has_a_group_for_each_multiprocessor(shapes, function, rows):
    result = function(*(p.stored(f"in{i}", shape, "float32") for i, shape in enumerate(shapes)))
    assert launches(program_for([result]), rows=rows)[0][1] >= 128


def test_a_short_sum_needs_no_second_launch():
    x = p.stored("x", (ROWS, 64), "float32")
    program = program_for([p.outer_sum(x, x), x.sum(0)])
    assert "total" not in dict(launches(program, rows=128))
    assert Counter(kind for kind, _ in launches(program, rows=4096))["total"] == 2


def test_a_lookups_gradient_is_sorted_in_a_few_passes_unless_it_has_few_terms():
    ids, slopes = p.stored("ids", (ROWS, TIME), "int32"), p.stored("slopes", (ROWS, TIME, 64), "float32")
    program = program_for([p.scatter(ids, slopes, 20_000)])
    assert [kind for kind, _ in launches(program, rows=128, time=200)] == [*["merge"] * 4, "blocks", "scatter"]
    assert [kind for kind, _ in launches(program, rows=32, time=1)] == ["scatter"]


def test_the_cases_of_shared_work_reach_the_kernels_that_they_are_for():
    kinds = Counter(kind for kind, _ in launches(program_for(Table(CASES, "float32").outputs), rows=3, time=400))
    assert kinds["total"] >= len(CASES)


@on_gpus
def test_split_sums_lose_no_term(compiled):
    check_sums(compiled)


@on_gpus
def test_a_lookups_gradient_adds_each_entrys_terms_in_order(compiled):
    check_lookups(compiled, [(1, 1), (8, 8), (5, 13), (16, 16), (1, 257), (7, 601)])


@on_gpus
@pytest.mark.slow
def test_a_sequence_goes_on_across_launches(compiled):
    check_sequences(compiled, [(3, 1), (2, 128), (3, 257)])


@on_gpus
def test_a_row_of_a_split_sum_has_the_same_bits_in_any_batch(compiled):
    x, w = p.stored("x", (ROWS, 3000), "float32"), p.stored("w", (3000, 3), "float32")
    run, random = Runner(compiled, [x @ w, x.reshape(ROWS, 1000, 3).sum(1)]), np.random.default_rng(0)
    given = {
        "x": random.normal(size=(300, 3000)).astype("float32"),
        "w": random.normal(size=(3000, 3)).astype("float32"),
    }
    for few, many in zip(run(given, rows=2), run(given, rows=300), strict=True):
        assert few.tobytes() == many[:2].tobytes()


@on_gpus
def test_a_large_cell_agrees_with_numpy(compiled):
    x = np.random.default_rng(0).normal(size=(2, 3, 2))
    models = (nk.Sequential([nk.SimpleRNN(400)], device=name, seed=0) for name in (compiled, "numpy"))
    assert_close(*([each.predict(x)] for each in models), 1e-5)


def test_a_call_on_opencl_waits_once(opencl):
    import pyopencl as cl

    device, count = choose(opencl), p.stored("count", (), "float32")
    arrays, program = (
        {"count": device.upload(np.zeros(1, "float32"))},
        device.compile(Program([], [(count, count + 1)])),
    )
    events, waits, copy = [], [], cl.enqueue_copy

    def watched(*arguments, is_blocking=True, **more):
        class Event:  # PyOpenCL waits when one is dropped
            real = copy(*arguments, is_blocking=is_blocking, **more)

        if is_blocking:
            waits.append([each() is not None for each in events])
        events.append(weakref.ref(event := Event()))
        return event

    with mock.patch.object(cl, "enqueue_copy", watched):
        program.run(arrays, range(5))
    assert waits == [[True, True]]
    assert arrays["count"].read() == 5
