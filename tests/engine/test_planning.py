"""The shape of plans: what fuses, what leaves a loop, and what shares memory."""

import itertools

import numpy as np
import pytest

import netkiln as nk
from cases import CASES, R, T, gated_cell
from harness import Table, program_for
from netkiln.devices import choose
from netkiln.graph import ops, windows
from netkiln.graph.differentiate import gradients
from netkiln.graph.fuse import fuse
from netkiln.graph.kernels import Repeat, flattened
from netkiln.graph.plan import ITEM_BYTES, arrange, plan
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program
from netkiln.graph.sizes import CURSOR, TURN, evaluate, product, quotient


def tensors(*shapes):
    return [stored(f"in{i}", shape, "float32") for i, shape in enumerate(shapes)]


def cores(works):
    return sorted(kernel.core.op for kernel in flattened(works) if kernel.core is not None)


def test_bias_and_activation_fuse_into_the_product():
    x, w, b = tensors((R, 4), (4, 5), (5,))
    (kernel,) = fuse(program_for([ops.relu(x @ w + b) * 2]))
    assert kernel.core.op == "matmul"
    assert len(kernel.stores) == 1


def test_an_update_fuses_into_its_gradient():
    x, w = tensors((R, 4), (4, 5))
    (slope,) = gradients(ops.tanh(x @ w).sum(), [w])
    last = fuse(Program([], [(w, w - 0.1 * slope)]))[-1]
    assert last.core.op == "outer_sum"
    assert [each.buffer.kind for each in last.writes] == ["next"]


def test_only_the_recurrent_product_stays_inside_a_scan_and_its_reverse():
    inputs = tensors((R, T, 3), (R, 5), (8, 20), (20,))
    value = gated_cell(ops, ops.sigmoid, ops.scan, *inputs)
    works = fuse(program_for([value, *gradients(value, inputs)]))
    assert [cores([each]) for each in works if isinstance(each, Repeat)] == [["matmul"], ["matmul"]]


def test_forward_and_backward_share_one_phase_and_weight_gradients_follow():
    x, w1, w2 = tensors((R, 4), (4, 5), (5, 3))
    slopes = gradients(ops.log_softmax(ops.relu(x @ w1) @ w2).sum(), [w1, w2])
    first, second = plan(fuse(program_for(slopes)), lambda work: work.by_rows).phases
    assert [job.chained for job in first] == [True]
    assert [cores(job.works) for job in second] == [["outer_sum"], ["outer_sum"]]


def test_bias_and_relu_wait_until_after_max_pooling():
    x, b = tensors((R, 6, 6, 4), (4,))
    window = windows.Window((2, 2), (2, 2), (1, 1), (0, 0), (0, 0))
    (kernel,) = fuse(program_for([windows.pool("max_pool", ops.relu(x + b), window)]))
    assert (kernel.core.op, kernel.shape) == ("max_pool", (R, 3, 3, 4))


def test_buffers_share_memory_but_never_while_both_are_alive():
    lives = plan(fuse(program_for(Table(CASES, "float32").outputs)), lambda work: False).shared
    sizes = {"rows": 50, "time": 7}
    places, total = arrange(lives, sizes)
    ends = {each: places[each] + evaluate(product(each.shape), sizes) * ITEM_BYTES[each.dtype] for each in lives}
    for a, b in itertools.combinations(lives, 2):
        assert not (set(lives[a]) & set(lives[b]) and places[a] < ends[b] and places[b] < ends[a])
    assert max(ends.values()) <= total < sum(ends[each] - places[each] for each in lives)


def test_a_step_with_any_update_that_is_not_finite_changes_nothing(device):
    (x,), count = [stored("x", (R,), "float32", CURSOR)], stored("count", (), "int32")
    total, untouched = stored("state", (), "float32", 2), stored("state", (), "float32", 1)
    other = stored("state", (), "float32", 0)
    program = Program(
        [(stored("seen", (), "float32", TURN), total)],
        [(total, total + x.sum() * untouched), (other, other * 2), (count, count + 1)],
    )
    on = choose(device)
    arrays = {"x": on.upload(np.array([1, 2, 3, np.inf, 5, 6, 7], "float32")), "seen": on.empty(4, "float32")}
    for name, values in {"state": np.array([1, 10, 0], "float32"), "count": np.zeros(1, "int32")}.items():
        arrays[name] = on.empty(values.size, values.dtype)
        arrays[name].write(values)
    assert on.compile(program).run(arrays, range(0, 7, 2)) == 1
    assert arrays["state"].read().tolist() == [8, 10, 210]
    assert arrays["count"].read().tolist() == [3]
    assert arrays["seen"].read().tolist() == [0, 30, 30, 140]


def test_a_step_sees_what_an_earlier_one_of_its_run_wrote(device):
    """The first entry of the log has a fixed place, as a weight has, and yet it changes."""
    x, on = stored("x", (R,), "float32", CURSOR), choose(device)
    scaled = x * ops.square(stored("log", (), "float32") + 1)
    program = Program(
        [(stored("y", (R,), "float32", CURSOR), scaled), (stored("log", (), "float32", (TURN + 2) % 4), x.sum())]
    )
    arrays = {"x": on.upload(np.ones(4, "float32")), "y": on.empty(4, "float32"), "log": on.empty(4, "float32")}
    arrays["log"].write(np.zeros(4, "float32"))
    on.compile(program).run(arrays, range(4))
    assert arrays["y"].read()[[0, 1, 3]].tolist() == [1, 1, 4]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda s, x: ((s[0] + x.mean(0),), x), "keeps a batch's rows apart"),
        (lambda s, x: ((s[0][:, :1],), x), "must return a state like its own"),
        (lambda s, x: (ops.scan(lambda s, x: (s, x), s, x[:, None])[0], x), "inside the step of another"),
        (lambda s, x: (s, x if x.max(1) > 0 else -x), "nk.ops.where"),
    ],
)
def test_a_step_that_cannot_run_is_refused_in_words(step, words):
    first, xs = tensors((R, 2), (R, T, 2))
    with pytest.raises(nk.NetkilnError, match=words):
        ops.scan(step, (first,), xs)


def test_symbolic_sizes_follow_arithmetic():
    random = np.random.default_rng(0)
    for rows, time, a, b in random.integers(1, 40, (200, 4)).tolist():

        def formula(r, t, a=a, b=b):
            return ((t + a) // b * r - (r * t) % a + 3 * t) * (b - r)

        assert evaluate(formula(R, T), {"rows": rows, "time": time}) == formula(rows, time)
    assert R * T * 6 - T * (R * 6) == 0
    assert (quotient(R * T * 6, R * 2), quotient(R * 6, T), quotient(R * 6, 4)) == (T * 3, None, None)


def test_a_product_of_sizes_divides_by_each_of_them():
    sizes = [3, R, T - 2, 2 * T + 1, (T + 1) // 2, (T + 1) // 2 - 1, R * T - T * T + R, R + T]
    for a, b in itertools.product(sizes, sizes):
        assert evaluate(quotient(a * b, b), {"rows": 7, "time": 12}) == evaluate(a, {"rows": 7, "time": 12})
        assert quotient(a * b + 1, b) is None
