import functools

import numpy as np
import pytest

import netkiln as nk
from cases import CASES
from harness import Runner, Table, Traced, assert_close, sharing_rows
from netkiln.devices import meanings
from netkiln.graph.tensor import in_order

pytestmark = pytest.mark.usefixtures("optimising")
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
SIZES = [{"rows": 7, "time": 5}, {"rows": 1, "time": 2}, {"rows": 67, "time": 6}]
# A driver compiles each GPU kernel on its own, so float64 is tried there on one case for each kind of kernel.
KINDS = ("exponentials", "activations", "sum of a row", "dense layer", "lookup", "dilated groups", "pooling")


@functools.cache
def results(device, dtype):
    few = dtype == "float64" and device in ("opencl", "cuda")
    return Table([each for each in CASES if not few or each.name in KINDS], dtype).results(device, SIZES)


@each_case
def test_numpy_device_gives_the_reference_value(case):
    traced = Traced(case, "float64")
    inputs = traced.draw(1, rows=3, time=4)
    (value,) = Runner("numpy", traced.outputs[:1])(inputs, rows=3, time=4)
    assert_close([value], [case.reference(*list(inputs.values())[:-1])], 1e-12)


@each_case
def test_gradients_match_finite_differences(case):
    traced = Traced(case, "float64")
    inputs = traced.draw(2, rows=3, time=4)
    *values, upstream = inputs.values()
    _, *slopes = Runner("numpy", traced.outputs)(inputs, rows=3, time=4)
    random = np.random.default_rng(3)
    for i, slope in enumerate(slopes):
        for _ in range(3):
            nudge = 1e-6 * random.normal(size=slope.shape)
            up, down = (case.reference(*values[:i], values[i] + each, *values[i + 1 :]) for each in (nudge, -nudge))
            assert (slope * nudge).sum() == pytest.approx(((up - down) * upstream).sum() / 2, rel=1e-6, abs=1e-13)


@each_case
def test_device_agrees_with_float64(device, case):
    assert_close(results(device, "float32")[case.name], results("numpy", "float64")[case.name], 1e-5)


def test_device_computes_in_float64(device):
    for name, found in results(device, "float64").items():
        assert_close(found, results("numpy", "float64")[name], 1e-13)
        assert found[0].dtype == "float64"


def test_one_thread_and_three_give_the_same_bits():
    table, found = Table(CASES, "float32"), []
    try:
        for count in (1, 3):
            nk.set_threads(count)
            found.append(table.results("cpu", [{"rows": 301, "time": 9}]))
    finally:
        nk.set_threads(None)
    for name in found[0]:
        assert [each.tobytes() for each in found[0][name]] == [each.tobytes() for each in found[1][name]], name


@pytest.mark.slow
def test_threads_that_share_a_row_give_the_same_bits():
    table, found = Table(CASES, "float32"), []
    for count in (1, 5):
        with sharing_rows(count):
            found.append(table.results("cpu", [{"rows": 2, "time": 9}]))
    for name in found[0]:
        assert [each.tobytes() for each in found[0][name]] == [each.tobytes() for each in found[1][name]], name


def test_the_gradient_of_an_image_does_not_depend_on_its_place_in_the_batch():
    """The product beside it has a thread take many rows at once."""
    table = Table([each for each in CASES if each.name in ("convolution", "members of an ensemble")], "float32")
    inputs = {name: x for each in table.traced.values() for name, x in each.draw(0, rows=9).items()}
    run = Runner("cpu", [each.outputs[1] for each in table.traced.values()])
    later = {name: x[1:] if len(x) == 9 else x for name, x in inputs.items()}
    for found, whole in zip(run(later, rows=8), run(inputs, rows=9), strict=True):
        np.testing.assert_array_equal(found, whole[1:])


def test_every_primitive_has_a_case():
    used = {node.op for node in in_order(Table(CASES, "float32").outputs)}
    assert {*meanings.ELEMENTWISE, *meanings.SHAPED, "scan"} <= used
