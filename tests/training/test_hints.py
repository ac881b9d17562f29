"""Each hint, on a run that has the fault and on a like one that has not."""

import numpy as np
import pytest

import netkiln as nk

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4))
Y = X @ [1, -2, 0.5, 1] / 2.5
SIGNS = (Y > 0).astype(int)
KINDS = {
    "diverging": "is diverging",
    "overfitting": "is overfitting",
    "dead": "are dead",
    "vanishing": "gradient vanishes",
    "baseline": "better than",
}


def kinds(hints):
    return {kind for kind, words in KINDS.items() for each in hints if words in each}


def fitted(layers, data, epochs, optimizer, **options):
    model = nk.Sequential(layers, device="numpy", seed=1)
    model.fit(data, epochs=epochs, optimizer=optimizer, batch_size=64, progress=False, **options)
    return model


@pytest.mark.filterwarnings("ignore:Training seems to diverge")
@pytest.mark.parametrize(("rate", "expected"), [(1.1, {"diverging"}), (0.1, set())])
def test_a_rate_beyond_the_stable_one_diverges(rate, expected):
    data = nk.data.arrays(X, Y)
    model = fitted([nk.Dense(1)], data, 5, nk.SGD(rate))
    assert (model.history["loss"][-1] > 2 * model.history["loss"][0]) == bool(expected)
    assert kinds(model.hints(data)) == expected


@pytest.mark.parametrize(("noise", "expected"), [(1.0, {"overfitting"}), (0.0, set())])
def test_learning_noise_by_heart_is_overfitting(noise, expected):
    data = nk.data.arrays(X[:100], Y[:100] + noise * np.random.default_rng(1).normal(size=100), split=(0.4, 0.6, 0))
    model = fitted(
        [nk.Dense(64, activation="tanh"), nk.Dense(64, activation="tanh"), nk.Dense(1)], data, 150, nk.Adam(0.01)
    )
    curve = model.history["val_loss"]
    assert (curve[-1] > min(curve) + 0.2) == bool(expected)
    assert kinds(model.hints(data)) - {"baseline"} == expected


def test_overfitting_is_still_named_long_after_it_began():
    data = nk.data.arrays(X, Y)
    model = fitted([nk.Dense(1)], data, 10, nk.SGD(0.1))
    epochs = np.arange(1, 50_001)
    model.history = {"loss": [*1 / epochs], "val_loss": [*1 / epochs + 0.4 * np.tanh(epochs / 1000)]}
    (hint,) = model.hints(data)
    assert "since epoch 50 " in hint  # where 1 / e² = 0.4 / 1000


@pytest.mark.parametrize("killed", [14, 0])
def test_units_that_no_row_can_wake_are_dead(killed):
    data = nk.data.arrays(X, Y)
    model = nk.Sequential([nk.Dense(16, activation="relu"), nk.Dense(1)], input_shape=(4,), device="numpy", seed=1)
    weights = model.get_weights()
    weights[1][:killed] = -20
    model.set_weights(weights)
    model.fit(data, epochs=10, optimizer=nk.Adam(0.02), progress=False)
    assert [each.partition(":")[0] for each in model.hints(data)] == ["14 of the 16 units of dense_1 are dead"][:killed]


@pytest.mark.parametrize(("activation", "expected"), [("sigmoid", {"vanishing", "baseline"}), ("tanh", set())])
def test_a_deep_stack_of_sigmoids_loses_its_gradient(activation, expected):
    data = nk.data.arrays(X, SIGNS)
    layers = [*(nk.Dense(8, activation=activation) for _ in range(8)), nk.Dense(2, activation="softmax")]
    model = fitted(layers, data, 10, nk.SGD(0.1))
    first, *_, last, _ = model.gradients(data)[1]
    assert (np.linalg.norm(first) < 1e-3 * np.linalg.norm(last)) == bool(expected)
    assert kinds(model.hints(data)) == expected


@pytest.mark.parametrize("y", [Y, SIGNS], ids=["numbers", "classes"])
@pytest.mark.parametrize("shuffled", [True, False])
def test_targets_that_the_inputs_do_not_tell_leave_it_at_the_baseline(y, shuffled):
    data = nk.data.arrays(X, np.random.default_rng(2).permutation(y) if shuffled else y)
    model = fitted([nk.Dense(data.preprocessing.outputs)], data, 10, nk.SGD(0.2))
    assert kinds(hints := model.hints(data)) == ({"baseline"} if shuffled else set())
    scores = model.evaluate(data, part="validation")
    name, style = ("rmse", ".4g") if y is Y else ("accuracy", ".1%")
    assert all(
        f"{scores[name]:{style}} against {scores[f'baseline_{name}']:{style}} on 45 validation" in x for x in hints
    )


def test_an_untrained_model_has_no_hints():
    assert nk.Sequential([nk.Dense(1)], device="numpy").hints(X, Y) == []
