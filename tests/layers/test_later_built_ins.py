"""A later release adds built-ins with the names that a user has chosen. Programs and files keep their meaning."""

import numpy as np
import pytest

import netkiln as nk
from layers.own_things import define
from layers.random_models import assert_close, assert_same_weights, normal, random_model
from netkiln.formats.script import statement
from netkiln.layers import ACTIVATIONS, LAYERS
from netkiln.training import LOSSES, OPTIMIZERS

X, Y = normal(16, 3), normal(16, 2, seed=3)


def release():
    """Its four have the same options and weights as the user's, so nothing but the name can tell them apart."""

    class Scaled(nk.Layer):
        offset: float = 1.0

        def build(self, shape):
            self.gain = self.weight(shape[-1], "ones")

        def forward(self, x, context):
            return x * self.gain - self.offset

    def bent(x):
        return -x

    def quartic(targets, outputs):
        return abs(outputs - targets)

    class Steady(nk.Optimizer):
        def change(self, gradient, slots, rate, step):
            return 2 * rate * gradient

    for registry, thing in ((LAYERS, Scaled), (ACTIVATIONS, bent), (LOSSES, quartic), (OPTIMIZERS, Steady)):
        thing.__module__ = "netkiln.layers"
        registry.add(thing)
    return Scaled, Steady


def definitions():
    @nk.register
    class Steady(nk.Optimizer):
        def change(self, gradient, slots, rate, step):
            return rate * gradient

    return define()[0], Steady


def program(scaled, steady):
    model = random_model([nk.Residual([scaled(0.5)]), nk.Dense(2, activation="bent")], (3,))
    model.fit(X, Y, loss="quartic", optimizer=steady(1e-4), progress=False)
    return model


def assert_alike(model, other):
    assert (model.fingerprint, model.evaluate(X, Y)) == (other.fingerprint, other.evaluate(X, Y))
    assert_same_weights(model, other)


def trained_on(path):
    model = nk.load(path, device="numpy")
    model.fit(X, Y, progress=False)
    return model


def test_a_program_and_its_file_give_what_they_gave(tmp_path, forget):
    earlier = program(*definitions())
    earlier.save(tmp_path / "m.h5")
    expected = trained_on(tmp_path / "m.h5")
    saved = (tmp_path / "m.h5").read_bytes()  # these spellings are a part of the format
    for words in ('"type": "own:Scaled"', '"activation": "own:bent"', '"loss": "own:quartic"', '"type": "own:Steady"'):
        assert words.encode() in saved
    forget()
    release()
    with pytest.raises(
        nk.NetkilnError, match=r"'Scaled', the activation 'bent', the loss 'quartic', the opt.*'Steady'"
    ):
        nk.load(tmp_path / "m.h5", device="numpy")
    assert_alike(program(*definitions()), earlier)
    assert_alike(trained_on(tmp_path / "m.h5"), expected)


def test_a_file_with_the_built_in_ones_never_gets_the_users(tmp_path, forget):
    later = program(*release())
    later.save(tmp_path / "m.h5")
    expected, scores = trained_on(tmp_path / "m.h5"), later.evaluate(X, Y)
    users = program(*definitions())
    assert users.fingerprint != later.fingerprint
    assert later.evaluate(X, Y) == scores != users.evaluate(X, Y)
    assert_alike(trained_on(tmp_path / "m.h5"), expected)
    forget()  # back to the release that lacks them
    definitions()
    with pytest.raises(nk.NetkilnError, match="no built-in layer named 'Scaled'"):
        nk.load(tmp_path / "m.h5", device="numpy")


def test_defaults_and_the_engines_own_choices_stay_built_in():
    def trained():
        model = random_model([nk.LSTM(2), nk.Dense(2)], (3, 1))
        model.fit(X[..., None], Y, progress=False)
        return model

    expected = trained()
    for name in ("tanh", "sigmoid", "linear", "mse"):
        function = (lambda targets, outputs: outputs) if name == "mse" else (lambda x: 3 * x)
        function.__name__ = name
        nk.register(function)
    assert_same_weights(trained(), expected)


def test_the_users_softmax_is_not_treated_as_one_and_code_can_name_either():
    built_in = nk.Activation("softmax")

    @nk.register
    def softmax(x):
        return 2 * x

    model = random_model([nk.Activation("softmax")], (3,))
    assert model.evaluate(X, X) == pytest.approx({"loss": np.mean(X**2)})
    for layer, expected in ((model.layers[0], 2 * X), (built_in, np.exp(X) / np.exp(X).sum(1, keepdims=True))):
        assert_close(random_model([eval(statement(layer))], (3,)).predict(X), expected)
