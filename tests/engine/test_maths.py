"""The functions of one number, over all of float32's range."""

import math
import re

import numpy as np
import pytest

import netkiln as nk
from netkiln.devices.cpu.library import c_text
from netkiln.graph.elementwise import TABLE

pytestmark = pytest.mark.usefixtures("optimising")
FUNCTIONS = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "erf": np.vectorize(math.erf),
    "sqrt": np.sqrt,
    "sin": np.sin,
    "relu": lambda x: np.maximum(x, 0),
    "abs": np.abs,
    "softplus": lambda x: np.logaddexp(0, x),
}
MAGNITUDES = np.concatenate([np.logspace(-37, 38, 3001), np.linspace(0, 12, 20001), np.linspace(80, 110, 601)])
POINTS = np.concatenate([MAGNITUDES, -MAGNITUDES, [np.inf, -np.inf, np.nan, -1]]).astype("float32")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_is_right_to_the_last_places_and_at_the_extremes(device, name):
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](POINTS.astype(float)).astype("float32")
    found = getattr(nk.ops, name)(nk.tensor(POINTS, device=device)).numpy()
    # A GPU's own functions are allowed 16 units in the last place. Subnormal results may be flushed to 0.
    np.testing.assert_allclose(found, expected, rtol=4e-7 if device in ("numpy", "cpu") else 2e-6, atol=1.2e-38)


def test_nan_comes_through_every_choice(device):
    x = nk.tensor([[1.0, np.nan, 3.0] * 20], device=device)
    for result in (
        x.max(),
        x.min(1),
        nk.ops.maximum(x, 9)[0, 1],
        nk.ops.minimum(-9, x)[0, 1],
        nk.ops.clip(x, 0, 2)[0, 1],
    ):
        assert np.isnan(result.numpy()).all()


def test_a_long_sum_keeps_its_digits(device):
    assert float(nk.ops.full(3_000_001, 0.1, device=device).sum()) == pytest.approx(300_000.1, rel=1e-6)


def test_windows_can_link_every_function_that_a_formula_calls():
    called = {name for each in TABLE.values() for name in re.findall(r"NK_LIBRARY\((\w+)", each.formula)}
    assert "pow" in called
    needed = {name + suffix for name in called - {"fabs"} for suffix in ("", "f")}  # fabs is one instruction
    assert needed - set(c_text("ucrtbase.def").split()) == set(), "Add these to devices/cpu/c/ucrtbase.def."
