"""Losses, optimizers, schedules and a whole fit, beside Keras's."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, keras_gradients, keras_twin, normal, random_model
from training.small_problems import LABELS, X

keras = pytest.importorskip("keras")
jax = pytest.importorskip("jax")

ONE_HOT = np.eye(3, dtype="float32")[LABELS]
TARGETS = 2 * normal(50, 3, seed=5)
WEIGHTS = abs(normal(50, seed=6))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("loss", "activation", "y", "theirs"),
    [
        ("mse", "linear", TARGETS, keras.losses.MeanSquaredError()),
        ("mae", "linear", TARGETS, keras.losses.MeanAbsoluteError()),
        ("huber", "linear", TARGETS, keras.losses.Huber()),
        ("log_cosh", "linear", TARGETS, keras.losses.LogCosh()),
        ("cross_entropy", "softmax", LABELS, keras.losses.SparseCategoricalCrossentropy()),
        ("cross_entropy", "softmax", 0.7 * ONE_HOT + 0.1, keras.losses.CategoricalCrossentropy()),
        ("cross_entropy", "linear", ONE_HOT, keras.losses.CategoricalCrossentropy(from_logits=True)),
        ("binary_cross_entropy", "sigmoid", TARGETS > 0, keras.losses.BinaryCrossentropy()),
        ("binary_cross_entropy", "linear", 0.7 * ONE_HOT, keras.losses.BinaryCrossentropy(from_logits=True)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_loss_and_its_gradient_match(loss, activation, y, theirs, weights):
    model = random_model([nk.Dense(3, activation=activation)], (4,))
    twin = keras_twin(model, lambda k: [k.Dense(3, activation=activation)])
    _, expected, gradients, _ = keras_gradients(twin, X, lambda outputs: theirs(y, outputs, sample_weight=weights))
    assert_close(model.evaluate(X, y, loss=loss, sample_weight=weights, batch_size=7)["loss"], expected)
    assert_close(model.gradients(X, y, loss=loss, sample_weight=weights)[1], gradients)


def ten_steps(ours, theirs):
    """Both sets of weights after ten batches of five rows."""
    model = random_model([nk.Dense(3)], (4,))
    twin = keras_twin(model, lambda k: [k.Dense(3)])
    theirs.build(twin.trainable_variables)

    @jax.jit
    def step(weights, state, x, y):
        gradients = jax.grad(lambda weights: ((x @ weights[0] + weights[1] - y) ** 2).mean())(weights)
        return theirs.stateless_apply(state, gradients, weights)

    weights, state = model.get_weights(), [each.value for each in theirs.variables]
    for start in range(0, 50, 5):
        weights, state = step(weights, state, X[start : start + 5], TARGETS[start : start + 5])
    model.fit(X, TARGETS, optimizer=ours, batch_size=5, shuffle=False, progress=False)
    return model.get_weights(), weights


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[(name, {}) for name in ("SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta")],
        ("SGD", {"momentum": 0.9, "weight_decay": 0.3}),
        ("SGD", {"momentum": 0.8, "nesterov": True, "clipvalue": 0.5}),
        ("SGD", {"clipnorm": 1.0}),
        ("SGD", {"global_clipnorm": 2.0}),
        ("Adam", {"learning_rate": 0.1, "beta_1": 0.7, "beta_2": 0.9, "epsilon": 0.1, "clipnorm": 1.0}),
        ("Adam", {"learning_rate": 0.1, "beta_2": 0.5, "amsgrad": True}),
        # In float32, Keras's 1 − 0.999 ^ step has only four or five digits, and a large rate would show that.
        ("AdamW", {"learning_rate": 0.1, "beta_2": 0.9, "weight_decay": 0.3, "global_clipnorm": 1.0}),
        ("RMSprop", {"learning_rate": 0.03, "momentum": 0.5, "rho": 0.8, "epsilon": 0.1}),
        ("RMSprop", {"learning_rate": 0.03, "centered": True, "weight_decay": 0.3}),
        ("Adagrad", {"learning_rate": 0.1, "initial_accumulator_value": 1.0, "epsilon": 0.1, "clipvalue": 0.5}),
        ("Adadelta", {"learning_rate": 1.0, "rho": 0.8, "epsilon": 0.01, "weight_decay": 0.01}),
    ],
    ids=repr,
)
def test_ten_steps_of_an_optimizer_match(name, options):
    assert_close(*ten_steps(getattr(nk, name)(**options), getattr(keras.optimizers, name)(**options)), 1e-6)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("ExponentialDecay", (0.1, 3, 0.5), {}),
        ("ExponentialDecay", (0.1, 3, 0.5), {"staircase": True}),
        ("InverseTimeDecay", (0.1, 3, 2.0), {}),
        ("InverseTimeDecay", (0.1, 3, 2.0), {"staircase": True}),
        ("CosineDecay", (0.1, 7), {"alpha": 0.2}),
    ],
    ids=repr,
)
def test_ten_steps_of_a_schedule_match(name, arguments, options):
    ours, theirs = (getattr(module, name)(*arguments, **options) for module in (nk, keras.optimizers.schedules))
    assert_close(*ten_steps(nk.SGD(ours, momentum=0.5), keras.optimizers.SGD(theirs, momentum=0.5)), 1e-6)


def test_a_warm_up_is_that_of_keras_from_zero():
    theirs = keras.optimizers.schedules.CosineDecay(0.0, 4, 0.1, warmup_target=0.2, warmup_steps=3)
    ours = nk.CosineDecay(0.2, 4, alpha=0.1, warmup_steps=3)
    assert_close(*ten_steps(nk.SGD(ours), keras.optimizers.SGD(theirs)), 1e-6)


def test_a_fit_with_class_weights_and_validation_has_the_same_history():
    model = random_model([nk.Dense(5, activation="tanh"), nk.BatchNorm(), nk.Dense(3, activation="softmax")], (4,))
    twin = keras_twin(model, lambda k: [k.Dense(5, "tanh"), k.BatchNormalization(), k.Dense(3, "softmax")])
    twin.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
    options = {
        "epochs": 3,
        "batch_size": 16,
        "shuffle": False,
        "validation_split": 0.2,
        "class_weight": {0: 3.0, 2: 0.5},
    }
    theirs = twin.fit(X, LABELS, verbose=0, **options).history
    ours = model.fit(X, LABELS, optimizer=nk.Adam(0.01), progress=False, **options)
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert_close(np.array(ours[name]), theirs[name])
    assert_close(model.get_weights(), twin.get_weights())
