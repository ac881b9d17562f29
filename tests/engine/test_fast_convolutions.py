"""The convolutions that `cpu` runs in ways of its own, against a plain sum in float64."""

import functools

import numpy as np
import pytest

import netkiln as nk
from cases import NONE, ONE, Case, R, convolved
from harness import Runner, Table, assert_close, program_for, sharing_rows
from netkiln.devices import choose
from netkiln.devices.cpu.lowering import lowered
from netkiln.graph import windows
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program
from netkiln.graph.tensor import in_order
from netkiln.graph.windows import Window

SAME, VALID = Window((3, 3), ONE, ONE, ONE, ONE), Window((3, 3), ONE, ONE, NONE, NONE)
SIZES = [{"rows": 5}, {"rows": 1}, {"rows": 19}]
BOUND = 2e-6  # as docs/performance.md states it


def convolution(name, image, filters, window, changes=False):
    """A kernel that `changes` with the batch is treated as one that is being trained."""

    def with_kernel(conv):
        return lambda x, w: conv(x, w + 0 * x.sum() if changes else w, window)

    kernel = (*window.size, image[2] // window.groups, filters)
    return Case(name, [(R, *image), kernel], with_kernel(windows.conv), with_kernel(convolved))


WINOGRAD = [
    convolution("odd sizes", (14, 11, 19), 70, SAME),
    convolution("no padding", (13, 13, 32), 16, VALID, changes=True),
    convolution("a part for each row", (27, 30, 16), 17, SAME._replace(before=(2, 0), after=(0, 1))),
    convolution("spread as it is used", (7, 4, 150), 133, SAME, changes=True),
    convolution("one part", (4, 4, 250), 260, SAME, changes=True),
]
OTHERS = [
    convolution("depthwise", (6, 7, 37), 37, SAME._replace(groups=37)),
    convolution("depthwise with strides", (9, 8, 24), 24, Window((5, 3), (2, 2), (1, 2), (2, 1), (1, 2), 24)),
    convolution("large and strided", (5, 6, 170), 180, SAME._replace(stride=(2, 2))),
]


@functools.cache
def results(device, dtype):
    return Table(WINOGRAD + OTHERS, dtype).results(device, SIZES)


def methods(program):
    nodes = in_order(lowered(program, choose("cpu").library).values)
    return [node.setting.winograd for node in nodes if node.op in windows.CONVOLUTIONS]


@pytest.mark.parametrize("case", WINOGRAD + OTHERS, ids=lambda case: case.name)
def test_values_and_gradients_agree_with_float64(case):
    table = Table([case], "float32")
    assert methods(program_for(table.outputs)) == [any(case is each for each in WINOGRAD)] * 3
    assert_close(results("cpu", "float32")[case.name], results("numpy", "float64")[case.name], 1e-5)
    x, w, _ = table.traced[case.name].draw(1, rows=2).values()
    assert_close(Runner("numpy", table.outputs[:1])({"case0_0": x, "case0_1": w}, 2), [case.reference(x, w)], 1e-5)


@pytest.mark.slow
def test_in_float64_only_rounding_is_left():
    for name, found in results("cpu", "float64").items():
        assert_close(found, results("numpy", "float64")[name], 1e-13)


def test_neither_threads_nor_the_batch_change_a_bit():
    table = Table(WINOGRAD + OTHERS, "float32")
    inputs = {name: x for each in table.traced.values() for name, x in each.draw(0, rows=6).items()}
    run = Runner("cpu", table.outputs)
    with sharing_rows(1):
        found = [run(inputs, rows=6)]
    with sharing_rows(5):
        found.append(run(inputs, rows=6))
        last = run({name: x[5:] if len(x) == 6 else x for name, x in inputs.items()}, rows=1)
    assert run.executable.wants_split
    for one, five, alone in zip(*found, last, strict=True):
        assert one.tobytes() == five.tobytes()
        assert len(one) != 6 or one[5:].tobytes() == alone.tobytes()


@pytest.mark.parametrize("kind", ["normal", "positive", "one large pixel"])
def test_winograds_error_keeps_its_bound(kind):
    """Each output is within BOUND of the largest sum of |x| |w| among the 4 × 4 outputs of its patch."""
    random, x, w = (
        np.random.default_rng(0),
        stored("x", (R, 16, 16, 64), "float32"),
        stored("w", (3, 3, 64, 64), "float32"),
    )
    images, kernel = (random.normal(size=shape).astype("float32") for shape in ((4, *x.shape[1:]), w.shape))
    if kind == "positive":
        images, kernel = abs(images) + 3, abs(kernel)
    if kind == "one large pixel":
        images[:, 3, 8] *= 1e6
    (found,) = Runner("cpu", [windows.conv(x, w, SAME)])({"x": images, "w": kernel}, rows=4)
    exact, sizes = (convolved(f(images.astype(float)), f(kernel.astype(float)), SAME) for f in (np.array, abs))
    error, size = (each.reshape(4, 4, 4, 4, 4, 64).max((2, 4)) for each in (abs(found - exact), sizes))
    assert 0 < (error / size).max() < BOUND


def normalised(seed):
    layers = [nk.Conv2D(16, 3), nk.BatchNorm(), nk.Activation("relu"), nk.MaxPool2D(), nk.Conv2D(16, 3, groups=16)]
    layers += [nk.BatchNorm(), nk.Reshape((4, 16)), nk.Conv1D(5, 2), nk.BatchNorm(scale=False), nk.Flatten()]
    model = nk.Sequential([*layers, nk.Dense(300), nk.Dense(300)], input_shape=(10, 10, 3), device="cpu", seed=0)
    random = np.random.default_rng(seed)
    model.set_weights([random.uniform(-(each.ndim > 1), 1, each.shape) for each in model.get_weights()])
    return model


def test_a_prediction_follows_the_weights_however_they_change():
    x = np.random.default_rng(0).normal(size=(12, 10, 10, 3)).astype("float32")
    model, plain = normalised(0), normalised(0).to("numpy")
    changes = [
        lambda: None,
        lambda: model.set_weights(normalised(1).get_weights()),
        lambda: model.fit(x, np.zeros((12, 300)), loss="mse", progress=False),
        lambda: None,
    ]
    for change in changes:
        change()
        plain.set_weights(model.get_weights())
        assert_close([model.predict(x), model.predict(x[:1])], [plain.predict(x), plain.predict(x[:1])], 1e-5)


def test_batch_normalisation_is_folded_away_and_packed_once():
    x, w, mean, factor = (
        stored(f"in{i}", s, "float32") for i, s in enumerate([(R, 5, 5, 2), (3, 3, 2, 4), (4,), (4,)])
    )
    y = (windows.conv(x, w, VALID) - mean) * factor + mean
    rendered = choose("cpu").compile(program_for([y])).rendered
    ((job,),) = rendered.plan.phases[rendered.preparing :]
    (kernel,) = job.works
    assert [each.buffer.kind for each in kernel.reads] == ["bound", "kept", "kept"]
    assert kernel.stores[0][0].inputs[0] is kernel.core
    trained = choose("cpu").compile(Program(program_for([y]).outputs, [(w, w * 2)])).rendered
    assert "pack" in [getattr(job.works[0].core, "op", None) for job in trained.plan.phases[trained.preparing]]
