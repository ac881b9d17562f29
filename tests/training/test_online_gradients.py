"""At fixed weights, every exact method gives BPTT's gradient."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, normal, random_model
from layers.test_recurrent import Gated

EACH = {"return_sequences": True}
LENGTHS = (5, 7, 2)
X = [normal(length, 2, seed=length) for length in LENGTHS]
STACKS = {
    "SimpleRNN": [nk.SimpleRNN(3, **EACH)],
    "LSTM": [nk.LSTM(3, peepholes=True, **EACH)],
    "two LSTMs": [nk.LSTM(2, **EACH), nk.LSTM(2, **EACH)],
    "GRU": [nk.GRU(3, **EACH), nk.GRU(2, reset_after=False, **EACH)],
    "LRU": [nk.LRU(3, **EACH)],
    "own cell": [Gated(3, **EACH)],
    "last step only": [nk.LSTM(2, **EACH), nk.LRU(2), nk.Dense(2)],
    "mixed stack": [
        nk.Dense(3, activation="tanh", kernel_regularizer="l2"),
        nk.LSTM(2, **EACH),
        nk.LayerNorm(),
        nk.Residual([nk.GRU(2, trainable=False, **EACH), nk.PReLU(shared=True)]),
        nk.Concat([[nk.LRU(1, **EACH)], [nk.SimpleRNN(2, **EACH)]]),
        nk.Dense(2),
    ],
}


def problem(layers, **options):
    model = random_model(layers, (None, 2), dtype="float64", **options)
    y = [normal(*each.shape, seed=9) for each in model.predict(X)]
    masks = [np.arange(length) % 3 for length in LENGTHS] if y[0].ndim == 2 else [1, 2, 0.5]
    return model, lambda **method: model.gradients(X, y, loss="mse", sample_weight=masks, **method)


def assert_same(found, expected, tolerance=1e-10):
    assert found[0] == pytest.approx(expected[0], rel=tolerance)
    assert_close(found[1], expected[1], tolerance)


def assert_matches_differences(model, gradients):
    weights, random = model.named_weights(), np.random.default_rng(0)
    learned = [each.name for each in model._state.network.weights if each.trainable]
    direction = {name: random.normal(size=weights[name].shape) for name in learned}
    slope = sum((a * b).sum() for a, b in zip(gradients()[1], direction.values(), strict=True))
    losses = []
    for size in (1e-6, -1e-6):
        model.set_weights([value + size * direction.get(name, 0) for name, value in weights.items()])
        losses.append(gradients()[0])
    assert slope == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("name", STACKS)
def test_rtrl_its_block_form_bptt_and_finite_differences_agree(name):
    model, gradients = problem(STACKS[name])
    for method in ({"method": "rtrl"}, {"method": "rtrl", "update_every": 3}, {"truncate": 7}):
        assert_same(gradients(**method), gradients())
    assert_matches_differences(model, lambda: gradients(method="rtrl"))


@pytest.mark.parametrize(
    ("name", "every"), [*((name, 1) for name in STACKS), ("two LSTMs", 3), ("mixed stack", 3), ("two LSTMs", 17)]
)
def test_rtrl_stays_exact_across_the_folds_of_its_log(name, every):
    model, x = random_model(STACKS[name], (None, 2), dtype="float64"), [normal(37, 2), normal(20, 2, seed=1)]
    y = [normal(*each.shape, seed=9) for each in model.predict(x)]
    assert_same(model.gradients(x, y, loss="mse", method="rtrl", update_every=every), model.gradients(x, y, loss="mse"))


def mixing(mix):
    class Mixing(nk.Cell):
        def build(self, features):
            self.w = self.weight((features + 4, 8), "glorot_uniform")
            return (4,)

        def step(self, state, x):
            h = nk.ops.tanh(mix(nk.ops.concatenate([x, *state], axis=1) @ self.w))
            return (h,), h

    return nk.Sequential([Mixing()], input_shape=(None, 2), device="numpy", dtype="float64", seed=0)


@pytest.mark.parametrize(
    "mix",
    [
        lambda z: z[:, ::-1][:, :4],
        lambda z: z[:, 1:5],
        lambda z: z[:, ::2],
        lambda z: z[:, :4] * z[:, 4:5],
        lambda z: nk.ops.concatenate([z[:, 7:], z[:, :3]], axis=1),
        lambda z: z.reshape(-1, 4, 2).sum(2),
        lambda z: z.reshape(-1, 4, 2)[:, :, 0],
        lambda z: z.reshape(-1, 2, 4)[:, 1],
    ],
)
def test_rtrl_is_exact_for_a_cell_that_moves_numbers_between_its_units(mix):
    model, x, y = mixing(mix), normal(1, 5, 2), normal(1, 4, seed=1)
    assert_same(model.gradients(x, y, loss="mse", method="rtrl"), model.gradients(x, y, loss="mse"))


def test_rtrl_with_an_update_at_every_step_is_the_textbook_recursion(device):
    """The weights differ at every step here, so this cannot be checked against BPTT."""
    model = random_model([nk.SimpleRNN(3, use_bias=False)], (None, 2), dtype="float64", device=device)
    xs, ys = normal(40, 2), normal(40, 3, seed=1)
    weights, h, influence = np.vstack(model.get_weights()), np.zeros(3), np.zeros((3, 5, 3))
    for x, y in zip(xs, ys, strict=True):
        u = np.concatenate([x, h])
        h = np.tanh(u @ weights)
        moved = np.einsum("as,aio->sio", weights[2:], influence) + np.einsum("i,so->sio", u, np.eye(3))
        influence = (1 - h * h)[:, None, None] * moved
        weights = weights - 0.1 * np.einsum("s,sio->io", 2 * (h - y) / 3, influence)
    stream = model.stream(loss="mse", optimizer=nk.SGD(0.1))
    for part in (slice(0, 16), slice(16, 21), slice(21, 40)):  # one ends just as the log is full
        stream.run(xs[part], ys[part])
    assert_close([np.vstack(model.get_weights())], [weights], 1e-10)


def test_compiled_rtrl_is_exact_for_a_mixed_stack(cpu):
    _, gradients = problem(STACKS["mixed stack"], device=cpu)
    assert_same(gradients(method="rtrl"), gradients())


def test_compiled_rtrl_is_exact_across_folds_for_several_streams(cpu):
    model = random_model(STACKS["LSTM"], (None, 2), dtype="float64", device=cpu)
    x, y = normal(2, 37, 2), normal(2, 37, 3, seed=1)
    found = model.gradients(x, y, loss="mse", method="rtrl", update_every=2)
    model.to("numpy")
    assert_same(found, model.gradients(x, y, loss="mse"))


def test_an_embedding_below_a_cell_has_its_influence():
    model = random_model([nk.Embedding(4, 2), nk.GRU(3), nk.Dense(4, activation="softmax")], (None,), dtype="float64")
    ids = np.random.default_rng(0).integers(4, size=(2, 6))
    for every in (1, 4):
        assert_same(model.gradients(ids, [1, 3], method="rtrl", update_every=every), model.gradients(ids, [1, 3]))


@pytest.mark.parametrize("every", [1, 2])
def test_dropout_masks_are_part_of_the_influence(every):
    model, gradients = problem([nk.Dense(4), nk.Dropout(0.5), nk.GRU(3, **EACH), nk.Dropout(0.5), nk.LSTM(1, **EACH)])
    assert_same(gradients(method="rtrl", training=False), gradients(training=False))
    assert gradients(method="rtrl")[0] != pytest.approx(gradients(training=False)[0])
    assert_matches_differences(model, lambda: gradients(method="rtrl", update_every=every))


def test_truncation_carries_the_state_but_cuts_the_gradient():
    class Decaying(nk.Cell):
        def build(self, features):
            self.gain = self.weight((1,), "ones")
            return (1,)

        def step(self, state, x):
            h = 0.5 * state[0] + self.gain * x
            return (h,), h

    model = nk.Sequential([Decaying()], input_shape=(None, 1), device="numpy", dtype="float64")
    loss, (slope,) = model.gradients(np.ones((1, 4, 1)), [0], loss="mae", truncate=2)
    assert (loss, slope[0]) == (1 + 0.5 + 0.25 + 0.125, 1 + 0.5)


@pytest.mark.parametrize("every", [1, 3])
def test_a_trace_is_exact_for_one_diagonal_layer_and_says_so(every):
    model, gradients = problem([nk.Dense(2, trainable=False), nk.LRU(3, **EACH), nk.Dense(2)])
    assert_same(gradients(method="trace", update_every=every), gradients())
    assert model.stream(method="trace").cost.exact


@pytest.mark.parametrize("cell", [nk.SimpleRNN(3), nk.LSTM(3, peepholes=True), nk.GRU(3), Gated(3)], ids=repr)
def test_a_trace_is_exact_just_as_far_as_units_leave_each_other_alone(cell):
    model, gradients = problem([cell.replace(**EACH)])
    assert not model.stream(method="trace").cost.exact
    with pytest.raises(AssertionError):
        assert_same(gradients(method="trace"), gradients(), 1e-3)
    weights = model.get_weights()
    recurrent = weights[0][2:] if isinstance(cell, Gated) else weights[1]
    recurrent *= np.tile(np.eye(3), recurrent.shape[1] // 3)
    model.set_weights(weights)
    assert_same(gradients(method="trace"), gradients())


def test_a_trace_follows_only_each_units_weight_onto_itself():
    model = random_model([nk.SimpleRNN(3, use_bias=False)], (None, 2), dtype="float64")
    xs, y = normal(6, 2), normal(3, seed=1)
    weights, h, trace = np.vstack(model.get_weights()), np.zeros(3), np.zeros((5, 3))
    for x in xs:
        u, before = np.concatenate([x, h]), trace
        h = np.tanh(u @ weights)
        trace = (1 - h * h) * (u[:, None] + np.diag(weights[2:]) * before)
    error = 2 * (h - y) / 3 * (1 - h * h)  # the last step itself is differentiated in full
    found = model.gradients(xs[None], y[None], loss="mse", method="trace")[1]
    assert_close(np.vstack(found), np.outer(u, error) + weights[2:] @ error * before, 1e-10)


@pytest.mark.parametrize("mix", [lambda z: z[:, 1:5], lambda z: z[:, ::2]])
def test_a_trace_is_refused_where_a_slice_moves_numbers_between_units(mix):
    with pytest.raises(nk.NetkilnError, match="no trace"):
        mixing(mix).gradients(normal(1, 5, 2), normal(1, 4), loss="mse", method="trace")


@pytest.mark.parametrize("method", ["rtrl", "trace"])
@pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")
def test_an_influence_beyond_a_million_starts_again_whatever_its_sign_and_the_size_of_the_error(method):
    """The state rests at 0, while the kernel's influence on it triples at each step."""
    model = nk.Sequential([nk.SimpleRNN(1, use_bias=False)], input_shape=(None, 1), device="numpy", dtype="float64")
    for length, influence in ((14, (3**14 - 1) / 2), (15, 1), (16, 4)):
        for y in (1e-3, 1e3):
            model.set_weights([[[0.0]], [[3.0]]])
            stream = model.stream(loss="mse", method=method, optimizer=nk.SGD(1.0))
            stream.run(-np.ones(length), [*[np.nan] * (length - 1), y])
            assert model.get_weights()[0].item() == pytest.approx(-2 * y * influence)


@pytest.mark.parametrize("method", ["rtrl", "trace"])
def test_an_influence_that_overflows_is_dropped_and_the_stream_goes_on(method):
    model = nk.Sequential([nk.SimpleRNN(1, use_bias=False)], input_shape=(None, 1), device="numpy")
    model.set_weights([[[0.0]], [[1e35]]])
    with pytest.warns(nk.NetkilnWarning, match="blew up 19 times"):  # once for each two steps after the first two
        assert not model.stream(method=method, update_every=2).run(np.full(40, 1e5)).any()


@pytest.mark.parametrize(
    ("layers", "method", "exact"),
    [
        ([nk.Dense(2), nk.LRU(2)], {"method": "trace"}, False),
        ([nk.LRU(2, **EACH), nk.LRU(2)], {"method": "trace"}, False),
        ([nk.Dense(2), nk.LSTM(2)], {"method": "rtrl", "update_every": 4}, True),
        ([nk.LRU(2)], {"truncate": 50}, False),
    ],
)
def test_a_stream_says_whether_its_gradient_is_exact(layers, method, exact):
    assert random_model(layers, (None, 2)).stream(**method).cost.exact is exact
