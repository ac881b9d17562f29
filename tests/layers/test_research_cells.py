"""The unitary RNN, the Neural Turing Machine and adaptive computation time, and what of `Cell` they rest on."""

import numpy as np
import pytest

import netkiln as nk
from layers import research_references as references
from layers.random_models import assert_close, assert_same_weights, normal, random_model
from layers.test_every_layer import assert_gradients_match_differences
from netkiln.devices.gpu.render import render
from netkiln.layers.unitary import permutation
from netkiln.training import programs
from netkiln.training.objective import choose_objective

X = normal(3, 6, 2).astype(float)
CELLS = {
    "unitary": nk.UnitaryRNN(5),
    "ntm": nk.NTM(3, memory=(5, 2)),
    "act": nk.ACT(nk.LSTM(3), max_steps=3, time_penalty=0.3),
}
NESTED = {
    "act of ntm": nk.ACT(nk.NTM(2, memory=(3, 2)), max_steps=2),
    "act of unitary": nk.ACT(nk.UnitaryRNN(2), max_steps=2),
    "act of act": nk.ACT(nk.ACT(nk.GRU(2), max_steps=2, time_penalty=0.2), max_steps=2),
}
REFERENCES = {
    "unitary": references.unitary,
    "ntm": lambda xs, *weights: references.ntm(xs, 5, 2, *weights),
    "act": lambda xs, *weights: references.act_of_lstm(xs, 3, *weights),
}
each_cell = pytest.mark.parametrize("name", CELLS)


def model_of(name, *after, every_step=True, dtype="float64", device="numpy"):
    cell = (CELLS | NESTED)[name].replace(return_sequences=every_step)
    return random_model([cell, *after], (None, 2), dtype=dtype, device=device)


def expected(name, model, key):
    return np.array([[step[key] for step in REFERENCES[name](xs, *model.get_weights())] for xs in X])


@each_cell
def test_outputs_and_shown_states_follow_the_papers_equations(name):
    model = model_of(name)
    assert_close(model.predict(X), expected(name, model, "output"), 1e-8)
    assert_close(model_of(name, every_step=False).predict(X), expected(name, model, "output")[:, -1], 1e-8)
    shown = model.layer_states(0, X)
    assert set(shown) == set(next(REFERENCES[name](X[0], *model.get_weights()))) - {"output", "cost"}
    for key, values in shown.items():
        assert_close(values, expected(name, model, key), 1e-8)


@pytest.mark.parametrize("name", CELLS | NESTED)
def test_gradients_match_finite_differences(name):
    assert_gradients_match_differences(model_of(name, nk.Dense(1)), X[:, :4])


@pytest.mark.parametrize(
    ("name", "every_step", "update_every"),
    [*((name, True, 1) for name in CELLS | NESTED), ("act", False, 1), ("act", False, 2), ("unitary", False, 2)],
)
def test_rtrl_gives_the_gradient_of_bptt_on_unequal_sequences_with_missing_targets(name, every_step, update_every):
    model, x = model_of(name, nk.Dense(1), every_step=every_step), [X[0, :4], X[1, :3]]
    y, weights = ([each[:, :1] for each in x], [[0, 2, 0, 1], [1, 3, 0]]) if every_step else (X[:2, 0, :1], [1, 2])
    loss, slopes = model.gradients(x, y, sample_weight=weights)
    online = model.gradients(x, y, sample_weight=weights, method="rtrl", update_every=update_every)
    assert online[0] == pytest.approx(loss, rel=1e-10)
    assert_close(online[1], slopes, 1e-10)


def all_three(**options):
    branches = [[CELLS["unitary"]], [CELLS["ntm"]], [nk.ACT(nk.SimpleRNN(3), max_steps=2)]]  # few kernels to compile
    return random_model([nk.Concat(branches), nk.Dense(1)], (None, 2), **options)


@pytest.mark.slow
def test_all_three_train_alike_on_every_device(compiled):
    model, reference = all_three(device=compiled), all_three(dtype="float64")
    ours, theirs = (
        each.fit(X, X[:, 0, :1], optimizer=nk.SGD(0.02), batch_size=2, epochs=2, progress=False)
        for each in (model, reference)
    )
    assert_close(ours["loss"], theirs["loss"], 1e-4)
    assert_close(model.get_weights(), reference.get_weights(), 1e-4)


@pytest.mark.slow
def test_all_three_compile_for_cuda():
    nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")
    network = all_three()._state.network
    aim = programs.Aim(
        (programs.Goal(choose_objective(network.outputs[0], X, "mse", (), None), False, 0, False),), (), None
    )
    source = render(programs.training_step(network, aim, nk.SGD()).program).source("cuda")
    nvrtc.compileProgram(program := nvrtc.createProgram(source, "kernels.cu", [], []), ["-arch=sm_90"])
    assert b".text.commit" in nvrtc.getCUBIN(program)


@each_cell
def test_a_saved_model_goes_on_bit_for_bit(name, tmp_path):
    model = model_of(name, nk.Dense(2), dtype="float32")
    model.fit(X, X, progress=False)
    model.save(tmp_path / "m.h5")
    loaded = nk.load(tmp_path / "m.h5", device="numpy")
    for each in (model, loaded):
        each.fit(X, X, progress=False)
    assert_same_weights(loaded, model)


@each_cell
@pytest.mark.parametrize("method", [{"method": "rtrl"}, {"truncate": 2}], ids=["rtrl", "bptt"])
def test_a_stream_starts_and_restarts_as_predict_does_and_goes_on_from_its_file(name, method, tmp_path):
    model = model_of(name, nk.Dense(2))
    stream, before = model.stream(**method), model.predict(X)
    assert_close(stream.run(X[0]), before[0], 1e-12)
    stream.reset()
    assert_close(stream.run(X[1, :3]), before[1, :3], 1e-12)
    stream.save(tmp_path / "s.h5")
    loaded = nk.load_stream(tmp_path / "s.h5", device="numpy")
    np.testing.assert_array_equal(loaded.run(X[2], X[0]), stream.run(X[2], X[0]))
    assert_same_weights(loaded.model, model)
    assert abs(model.predict(X) - before).max() > 1e-4


@each_cell
def test_a_trace_is_refused_by_name(name):
    with pytest.raises(nk.NetkilnError, match=rf"no trace for layer 1 \({type(CELLS[name]).__name__}\)"):
        model_of(name).stream(method="trace")


def test_rtrl_for_a_large_memory_is_refused_from_its_estimate():
    model = nk.Sequential([nk.NTM(400, memory=(4096, 64))], input_shape=(None, 8), device="numpy")
    with pytest.raises(MemoryError, match=r"influence.*truncate"):
        model.stream(method="rtrl")


def test_the_transition_keeps_the_norm_after_training():
    model = model_of("unitary", nk.Dense(2), dtype="float32")
    first = model.named_weights()
    model.fit(X, X, optimizer=nk.Adam(0.1), epochs=10, progress=False)
    trained = model.named_weights()
    assert all(abs(trained[key] - first[key]).max() > 0.3 for key in first if "phases" in key or "reflections" in key)
    model.set_weights(each * (key != "unitary_rnn_1/bias") for key, each in trained.items())
    norms = model.layer_states(0, np.zeros((1, 100, 2)))["norm"]
    np.testing.assert_allclose(norms, np.linalg.norm(trained["unitary_rnn_1/first_state"]), rtol=1e-4)


def test_the_permutation_that_saved_weights_need_stays_the_same():
    assert permutation(10).tolist() == [9, 8, 4, 3, 0, 1, 7, 2, 6, 5]


def test_each_target_pays_for_the_pondering_since_the_one_before():
    model = model_of("act")
    assert set(model.layer_states(0, X)["ponder steps"].ravel()) == {2, 3}
    costs, outputs = 0.3 * expected("act", model, "cost"), model.predict(X)
    assert model.evaluate(X, outputs)["loss"] == pytest.approx(costs.mean())
    assert model_of("act", every_step=False).evaluate(X, outputs[:, -1])["loss"] == pytest.approx(costs.sum(1).mean())
    weights = np.tile([0, 0, 2, 0, 4, 0], (3, 1))
    assert model.evaluate(X, outputs, sample_weight=weights)["loss"] == pytest.approx(
        (costs * [2, 2, 2, 4, 4, 0]).mean()
    )


def test_act_gives_every_step_if_its_cell_asks_for_that():
    assert random_model([nk.ACT(nk.GRU(3, return_sequences=True), max_steps=2)], (None, 2)).predict(X).shape == (
        3,
        6,
        3,
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [nk.ACT(nk.Dense(3))], r"Layer 1 \(ACT\) needs one recurrent layer inside it"),
        (lambda: [nk.ACT(nk.GRU(2, recurrent_dropout=0.1))], "a cell without recurrent_dropout"),
        (lambda: [nk.ACT([])], "one recurrent layer inside it"),
        (lambda: [nk.ACT(nk.GRU(2)), nk.GRU(2)], r"Set return_sequences=True on layer 1\.$"),
        (lambda: [nk.NTM(4, memory=128)], r"rows and width, such as \(128, 20\)"),
        (lambda: [nk.NTM(4, memory=(0, 4))], "at least 1"),
        (lambda: [nk.UnitaryRNN(10**5)], "at most 1,024"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(nk.NetkilnError, match=message):
        random_model(make(), (None, 2))


class Leaky(nk.Cell):
    def build(self, features):
        self.first, self.decay = self.weight((features,)), self.weight((features,))
        return (features,)

    def start(self):
        return (self.first,)

    def step(self, state, x):
        h = self.decay * state[0] + x
        return (h,), h


@pytest.mark.parametrize("method", ["rtrl", "trace"])
def test_a_learned_first_state_gets_its_gradient_under_every_learner(method):
    model = random_model([Leaky()], (None, 2), dtype="float64")
    (first, decay), x = model.get_weights(), X[:1, :3]
    last = first * decay**3 + x[0, 0] * decay**2 + x[0, 1] * decay + x[0, 2]
    assert_close(model.gradients(x, np.zeros((1, 2)), method=method)[1][0], last * decay**3, 1e-12)


@pytest.mark.parametrize(
    ("name", "wrong", "message"),
    [
        ("start", lambda self: 0, "start must return a value for each"),
        ("start", lambda self: [np.ones(5)], r"Layer 1 \(Leaky\).*\(5,\)"),
        ("penalty", lambda self, state, x: x, "one number for each row"),
        ("show", lambda self, state, x: state, "show must return a dict"),
        ("show", lambda self, state, x: {"h": 1}, "show must return a dict"),
    ],
)
def test_a_mistake_in_a_cells_optional_methods_is_named(name, wrong, message, monkeypatch):
    monkeypatch.setattr(Leaky, name, wrong)
    with pytest.raises(nk.NetkilnError, match=message):
        random_model([Leaky()], (None, 2)).layer_states(0, X)
