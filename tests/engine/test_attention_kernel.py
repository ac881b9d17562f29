"""Attention as one primitive: its kernel against the maths spelled out, and that against NumPy."""

import functools

import numpy as np
import pytest

import netkiln as nk
from cases import Case, R, T
from harness import Runner, Table, Traced, assert_close, sharing_rows
from netkiln.graph import random
from netkiln.graph.attention import Heads, attend
from netkiln.graph.differentiate import gradients
from netkiln.graph.primitives import constant, stored


def attention(name, heads, size, value_size, keys=T, masked=False):
    def graph(q, k, v):
        shape = (R, heads.number, T, keys)
        noise = random.uniform(constant(7, "int32"), shape, q.dtype) if heads.dropout else None
        node = attend(q, k, v, heads, k[:, :, 0] > 0.3 if masked else None, noise)
        assert node.op == "attention"
        return node

    def reference(q, k, v):
        behind = np.arange(q.shape[1])[:, None] - np.arange(k.shape[1])
        seen = (behind >= 0 if heads.causal else True) & (abs(behind) < (heads.window or np.inf))
        seen = seen & (k[:, None, None, :, 0] > 0.3 if masked else True)
        q, k, v = (x.reshape(*x.shape[:2], heads.number, -1) for x in (q, k, v))
        powers = np.exp(np.einsum("rqhs,rkhs->rhqk", q, k)) * seen
        mixed = np.einsum("rhqk,rkhs->rqhs", powers / powers.sum(-1, keepdims=True).clip(1e-300), v)
        return mixed.reshape(*q.shape[:2], -1)

    shapes = [(R, steps, heads.number * each) for steps, each in ((T, size), (keys, size), (keys, value_size))]
    return Case(name, shapes, graph, None if heads.dropout else reference)


CASES = [
    attention("plain", Heads(3), 5, 33),
    attention("one number", Heads(1), 1, 1),
    attention("causal and masked", Heads(2, causal=True), 16, 4, masked=True),
    attention("window", Heads(2, window=9), 3, 3),
    attention("across, with a window", Heads(2, window=5), 4, 7, keys=37, masked=True),
    attention("dropout", Heads(2, causal=True, window=40, dropout=0.3), 6, 5),
]
SIZES = [{"rows": 3, "time": 5}, {"rows": 1, "time": 1}, {"rows": 2, "time": 131}]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@functools.cache
def results(device, dtype):
    return Table(CASES, dtype).results(device, SIZES)


@each_case
def test_the_kernel_agrees_with_the_maths_in_float64(case):
    assert_close(results("cpu", "float32")[case.name], results("numpy", "float64")[case.name], 1e-5)


@each_case
def test_the_maths_and_two_derivatives_match_numpy(case):
    traced = Traced(case, "float64")
    inputs, first = traced.draw(0, rows=2, time=11), traced.outputs[1:]
    penalty = sum((each * each).sum() for each in first)
    run = Runner("numpy", [traced.outputs[0], penalty, *first, *gradients(penalty, traced.inputs)])
    value, _, *slopes = run(inputs, rows=2, time=11)
    *names, upstream = inputs
    if case.reference:
        assert_close([value], [case.reference(*map(inputs.get, names))], 1e-12)
    for i, name in enumerate(names):
        nudge = 1e-6 * np.random.default_rng(i).normal(size=inputs[name].shape)
        up, down = (run(inputs | {name: inputs[name] + each}, rows=2, time=11) for each in (nudge, -nudge))
        assert (slopes[i] * nudge).sum() == pytest.approx(((up[0] - down[0]) * inputs[upstream]).sum() / 2, rel=1e-5)
        assert (slopes[3 + i] * nudge).sum() == pytest.approx((up[1] - down[1]) / 2, rel=1e-5)


def test_memory_grows_with_the_length_and_not_its_square():
    outputs, sizes = Traced(CASES[0], "float32"), []
    run = Runner("cpu", outputs.outputs)
    for length in (200, 2000):
        run(outputs.draw(0, rows=1, time=length), time=length)
        sizes.append((run.executable.split if run.executable.wants_split else run.executable).memory.size)
    assert sizes[0] < sizes[1] <= 10 * sizes[0]


def test_a_score_that_is_not_a_number_comes_through():
    q, k = (stored(name, (R, T, 4), "float32") for name in "qk")
    values = np.ones((2, 3, 4), "float32")
    spoiled = values.copy()
    spoiled[1, 2, 0] = np.nan
    (found,) = Runner("cpu", [attend(q, k, q, Heads(2), None, None)])({"q": values, "k": spoiled}, rows=2, time=3)
    assert np.isnan(found).all(1).tolist() == [[False] * 4, [True, True, False, False]]


def test_threads_that_share_one_row_give_its_bits_in_a_batch():
    layers = [nk.Conv2D(32, 3, strides=2, padding=1), nk.MaxPool2D(3, strides=2, padding=1), nk.Reshape((-1, 32))]
    layers += [nk.Dense(96), nk.TransformerBlock(3, 700), nk.GlobalAvgPool1D()]
    model = nk.Sequential(layers, input_shape=(61, 66, 3), device="cpu", seed=0)
    x = np.random.default_rng(0).normal(size=(3, 61, 66, 3)).astype("float32")
    with sharing_rows(3):
        together, alone = model.predict(x), model.predict(x[2:])
    assert together[2:].tobytes() == alone.tobytes()
    assert_close([together], [model.to("numpy").predict(x)], 1e-5)
