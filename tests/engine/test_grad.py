"""`nk.ops.grad`, and derivatives of derivatives through every primitive."""

import functools

import numpy as np
import pytest

import netkiln as nk
from cases import CASES, Case, R
from harness import Runner, Table, Traced, assert_close
from layers.random_models import normal, random_model
from layers.test_every_layer import assert_gradients_match_differences
from netkiln import ops
from netkiln.devices import meanings
from netkiln.graph import windows
from netkiln.graph.derivatives import RULES
from netkiln.graph.primitives import stored
from netkiln.graph.scan import with_leaves
from netkiln.graph.steps import opaque
from netkiln.graph.tensor import FLOATS, in_order
from netkiln.graph.tracing import sketching
from netkiln.layers import ACTIVATIONS, Context

SIZES = {"rows": 3, "time": 4}
HALVING = windows.Window((2, 2), (2, 2), (1, 1), (0, 0), (0, 0))
X = stored("x", (R, 6), "float64")


def differentiated(case):
    """A case whose value is made of the gradients of another. The sines keep any order from vanishing."""

    def graph(*xs):
        slopes = ops.grad(ops.sin(case.graph(*xs) / 4), xs)
        return sum((slope * ops.sin(x + 1)).mean() for slope, x in zip(slopes, xs, strict=True))

    return Case(case.name, case.shapes, graph, None)


def assert_slopes_match_differences(case):
    traced = Traced(case, "float64")
    inputs, random = traced.draw(2, **SIZES), np.random.default_rng(3)
    *names, upstream = inputs
    slopes, value = Runner("numpy", traced.outputs[1:])(inputs, **SIZES), Runner("numpy", traced.outputs[:1])
    assert slopes[-1].any()
    for name, slope in zip(names, slopes, strict=True):
        nudge = random.normal(size=slope.shape)
        (up,), (down,) = (value(inputs | {name: inputs[name] + step * nudge}, **SIZES) for step in (1e-6, -1e-6))
        assert (slope * nudge).sum() == pytest.approx(
            ((up - down) * inputs[upstream]).sum() / 2e-6, rel=2e-5, abs=1e-10
        )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_second_and_third_derivatives_match_finite_differences(case):
    assert_slopes_match_differences(differentiated(case))
    assert_slopes_match_differences(differentiated(differentiated(case)))


def test_every_primitive_that_gives_floats_has_a_rule():
    nodes = in_order(Table(CASES, "float32").outputs)
    floats = {node.op for node in nodes if node.inputs and node.dtype in FLOATS}
    assert floats & {*meanings.ELEMENTWISE, *meanings.SHAPED} <= set(RULES)


@functools.cache
def second_order(device, dtype):
    names = ("convolution to the same size", "overlapping pooling", "scan backwards", "lookup")
    table = Table([differentiated(each) for each in CASES if each.name in names], dtype)
    return table.results(device, [{"rows": 5, "time": 5}, {"rows": 1, "time": 2}])


def test_compiled_second_derivatives_agree_with_float64(compiled):
    for name, found in second_order(compiled, "float32").items():
        assert_close(found, second_order("numpy", "float64")[name], 2e-5)


def values(outputs, x):
    return Runner("numpy", outputs)({"x": x}, rows=len(x))


@pytest.mark.parametrize("name", ["softplus", "softmax", "log_softmax", "logsumexp", "elu", "mish"])
def test_three_derivatives_match_jax_also_at_zero(name):
    jax = pytest.importorskip("jax")
    x, ours, theirs = normal(2, 6), getattr(ops, name, None) or ACTIVATIONS[name], getattr(jax.nn, name)
    theirs = functools.partial(theirs, axis=-1) if name == "logsumexp" else theirs
    x[0, :2] = 0
    y = ours(X)
    for _ in range(3):
        y = ops.grad(y * y, X)
        theirs = jax.grad(lambda x, f=theirs: (f(x) ** 2).sum())
    assert_close(values([y], x.astype(float)), [np.asarray(jax.jit(theirs)(x))], 1e-4)


def test_powers_have_every_derivative_at_zero():
    y, x = X**2.0, np.arange(6.0)[None]
    for expected in (2 * x, 2 + 0 * x, 0 * x, 0 * x):
        y = ops.grad(y * (1 + 0 * X), X)
        assert_close(values([y], x), [expected], 1e-12)
    n = X * 0  # ∂²(xⁿ)/∂x∂n is 1 / x there
    base = X + 1
    assert_close(values([ops.grad(ops.grad(base**n, base), n)], x), [1 / (x + 1)], 1e-12)
    n, log = X + 2, np.log(x.clip(1))  # xⁿ log x goes to 0 with x
    found = values([ops.grad(ops.grad(n * ops.stop_gradient(X) ** n, n), n)], x)
    assert_close(found, [x ** (x + 2) * log * (2 + (x + 2) * log)], 1e-12)


def test_a_gradient_passes_between_precisions_and_has_that_of_its_x():
    x, slope = normal(3, 6).astype(float), ops.grad(ops.sin(X.astype("float32")), X)
    assert slope.dtype == "float64"
    assert_close(values([slope], x), [np.cos(x)], 1e-6)


@pytest.mark.parametrize("case", [each for each in CASES if "scan" in each.name], ids=lambda case: case.name)
def test_a_loop_that_is_rebuilt_on_other_weights_does_the_same_maths(case):
    traced = Traced(case, "float64")
    inputs, weights = traced.draw(1, **SIZES), traced.inputs[-1]
    *given, last, _ = inputs.values()
    found = Runner("numpy", with_leaves(traced.outputs[:1], {weights: -weights}))(inputs, **SIZES)
    assert_close(found, [case.reference(*given, -last)], 1e-12)


def test_batch_norm_has_the_second_derivatives_of_its_formula():
    model = random_model([nk.BatchNorm(center=False, scale=False)], (6,), dtype="float64")
    centred = X - X.mean(0)
    found = []
    for y in (model.layers[0].forward(X, Context(training=True)), centred / ops.sqrt(ops.var(X, 0) + 0.001)):
        found += values([ops.grad(ops.sin(ops.grad(ops.sin(y), X)), X)], normal(5, 6).astype(float))
    assert_close(found[:1], found[1:], 1e-10)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.reshape(-1, 2, 3),
        lambda x: x.T,
        lambda x: x[:, :1],
        lambda x: x[:, 4],
        lambda x: x[:, ::-2].T[None],
    ],
)
def test_a_view_has_that_view_of_the_gradient(view):
    x = normal(3, 6).astype(float)
    y = ops.sin(X.reshape(-1, 2, 3).reshape(-1, 3, 2)).sum() + (X.T.T**2).sum()
    assert_close(values([ops.grad(y, view(X))], x), [view(np.cos(x) + 2 * x)], 1e-12)


def test_several_tensors_give_as_many_gradients():
    x, (a, b) = normal(3, 6).astype(float), ops.split(X, 2, 1)
    assert isinstance(ops.grad(a * b, (a, b)), tuple)
    assert_close(values(ops.grad(a * b, [a, b]), x), [x[:, 3:], x[:, :3]], 0)


@pytest.mark.parametrize("end", [ops.relu, lambda x: x + np.ones(1), lambda x: ops.relu(x + np.ones(1))])
def test_max_pooling_does_not_get_past_x_unnoticed(end):
    image = end(X.reshape(-1, 2, 3, 1))
    with pytest.raises(nk.NetkilnError, match="cannot follow x into max pooling"):
        ops.grad(windows.pool("max_pool", image, HALVING) + image.sum(), image)
    for kept in (opaque(image), image + 0):
        (slope,) = values([ops.grad(windows.pool("max_pool", kept, HALVING), kept)], np.arange(6.0)[None])
        assert slope.ravel().tolist() == [0, 0, 0, 0, 1, 0]


def outer_x_in_a_step():
    ops.scan(lambda state, x: ((ops.grad(state[0] * X, X),), x), (X,), X[:, None])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.grad(X, ops.sin(X)), "does not depend on its x"),
        (lambda: ops.grad(X * 2, X.astype("int32")), "its x holds int32"),
        (lambda: ops.grad(X > 0, X), "its y holds bool"),
        (lambda: ops.grad(X, [X, 2.0]), "needs a tensor for x, not 2.0"),
        (lambda: ops.grad(X + ops.zeros_like(X), ops.zeros_like(X)), "fixed numbers"),
        (lambda: ops.grad((t := nk.tensor([1.0], device="numpy")) * t, t), "works inside a model"),
        (outer_x_in_a_step, "inside the step of a scan"),
    ],
)
def test_what_has_no_gradient_is_refused(call, message):
    with pytest.raises(nk.NetkilnError, match=message):
        call()


def test_a_sketch_on_unrelated_tensors_gives_zeros():
    with sketching():
        slope = ops.grad(stored("other", (R, 1), "float64"), X[:, :2])
    assert_close(values([slope], np.ones((3, 6))), [np.zeros((3, 2))], 0)


class Curvature(nk.Layer):
    """The second derivative of a small network by its first input."""

    activation: str = "tanh"

    def build(self, shape):
        self.inner, self.outer = self.weight((shape[-1], 4)), self.weight((4, 1))

    def forward(self, x, context):
        u = ops.sin(ACTIVATIONS[self.activation](x @ self.inner) @ self.outer)
        return ops.grad(ops.grad(u, x[..., :1]), x[..., :1])


class Descent(nk.Cell):
    """Its state runs down the slope of an energy."""

    units: int

    def build(self, features):
        self.inner, self.kernel = self.weight((self.units, 4)), self.weight((features, 4))
        return [self.units]

    def step(self, state, x):
        h = state[0] - ops.grad(ops.tanh(state[0] @ self.inner + x @ self.kernel), state[0])
        return (h,), h


class Sensitivity(nk.Layer):
    """How the last state of a recurrence changes with each step."""

    def build(self, shape):
        self.kernel = self.weight((shape[-1], shape[-1]))

    def forward(self, x, context):
        (h,), _ = ops.scan(lambda state, now: ((ops.tanh(state[0] @ self.kernel + now),), now), (x[:, 0],), x)
        return ops.grad(h, x) + ops.grad(h, self.kernel).sum()


@pytest.fixture(autouse=True)
def _registered(forget):
    for each in (Curvature, Descent, Sensitivity):
        nk.register(each)


def test_a_layer_gives_and_learns_from_the_curvature_that_jax_finds(device):
    jax = pytest.importorskip("jax")
    model, x = random_model([Curvature()], (2,), device=device), normal(5, 2)

    def loss(weights):
        def u(row):
            return jax.numpy.sin(jax.numpy.tanh(row @ weights[0]) @ weights[1])[0]

        return (jax.vmap(jax.hessian(u))(x)[:, 0, 0] ** 2).mean()

    ours, theirs = (
        model.gradients(x, np.zeros((5, 1)), loss="mse"),
        jax.jit(jax.value_and_grad(loss))(model.get_weights()),
    )
    assert_close([ours[0], *ours[1]], [theirs[0], *theirs[1]], 1e-5)


@pytest.mark.parametrize("layer", [Descent(3), Sensitivity()], ids=repr)
def test_a_gradient_inside_or_through_a_scan_trains(layer):
    assert_gradients_match_differences(
        random_model([nk.Dense(2), layer.replace()], (4, 2), dtype="float64"), normal(3, 4, 2)
    )


def test_rtrl_gives_the_gradients_of_bptt_or_refuses():
    x, y = normal(3, 4, 2), normal(3, 4, 1, seed=5)
    model = random_model([Descent(3, return_sequences=True), Curvature()], (None, 2), dtype="float64")
    assert_close(model.gradients(x, y, loss="mse", method="rtrl")[1], model.gradients(x, y, loss="mse")[1], 1e-10)
    model = random_model([nk.GRU(1, return_sequences=True), Sensitivity()], (None, 2))
    with pytest.raises(nk.NetkilnError, match=r"\(Sensitivity\)"):
        model.gradients(x, y, loss="mse", method="rtrl")


def test_unequal_lengths_give_what_each_gives_alone_or_are_refused():
    rows, model = [normal(4, 2), normal(2, 2, seed=3)], random_model([Curvature(), nk.GlobalAvgPool1D()], (None, 2))
    assert_close(model.predict(rows), [model.predict(each[None])[0] for each in rows], 1e-6)
    with pytest.raises(nk.NetkilnError, match=r"differ in length.*\(Sensitivity\)"):
        random_model([Sensitivity()], (None, 2)).predict(rows)


@pytest.mark.parametrize("layer", [*map(Curvature, ACTIVATIONS), Descent(3), Sensitivity()], ids=repr)
def test_it_exports_to_onnx(layer, tmp_path):
    from formats.test_onnx_export import Exported

    model, x = random_model([layer.replace()], (4, 2)), normal(3, 4, 2)
    assert_close([Exported(model, tmp_path / "m.onnx")(x)], [model.predict(x)], 1e-5)


def test_export_names_a_gradient_that_onnx_lacks(tmp_path):
    pytest.importorskip("onnx")

    @nk.register
    class Winners(nk.Layer):
        def forward(self, x, context):
            return ops.grad(windows.pool("max_pool", x, HALVING), x)

    with pytest.raises(nk.NetkilnError, match=r"\(Winners\) uses the operation pool_winner"):
        random_model([Winners()], (2, 2, 1)).export(tmp_path / "m.onnx")
