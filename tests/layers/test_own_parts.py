"""Layers of the user's own that hold layers, read masks, add to the loss or take several values."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, assert_same_weights, normal

X, QUIET = normal(6, 3), {"progress": False}


class Block(nk.Layer):
    width: int = 4

    def build(self, shape):
        self.first = nk.Dense(self.width, activation="tanh")
        self.rest = [nk.BatchNorm(), nk.Dropout(0.3)]
        self.last = nk.Sequential([nk.Dense(shape[-1])])

    def forward(self, x, context):
        h = self.first(x)
        for layer in self.rest:
            h = layer(h)
        return self.last(h)


def test_layers_as_attributes_train_as_the_same_layers_in_a_chain_and_are_saved(tmp_path):
    nk.register(Block)
    own = nk.Sequential([Block()], input_shape=(3,), seed=0, device="numpy")
    layers = [nk.Dense(4, activation="tanh"), nk.BatchNorm(), nk.Dropout(0.3), nk.Dense(3)]
    chain = nk.Sequential(layers, input_shape=(3,), seed=0, device="numpy")
    assert list(own.named_weights())[::3] == [
        "block_1/first/kernel",
        "block_1/rest_1/beta",
        "block_1/last/dense_1/kernel",
    ]
    own.save(tmp_path / "m.h5")
    loaded = nk.load(tmp_path / "m.h5", device="numpy")
    for model in (own, chain, loaded):
        model.fit(X, X, epochs=3, **QUIET)
    assert_same_weights(own, chain)
    assert_same_weights(own, loaded)


def test_a_layer_made_in_forward_is_refused():
    class Forgetful(nk.Layer):
        def forward(self, x, context):
            return nk.Dense(2)(x)

    with pytest.raises(nk.NetkilnError, match=r"Make that layer in build\(\)"):
        nk.Sequential([Forgetful()], input_shape=(3,))


class Sparse(nk.Layer):
    def forward(self, x, context):
        context.add_loss(0.5 * nk.ops.square(x).sum(-1))
        return x


def test_an_added_loss_counts_in_the_score_and_the_gradient_with_or_without_targets():
    model = nk.Sequential([nk.Dense(2, use_bias=False), Sparse()], input_shape=(3,), seed=0, device="numpy")
    h = X @ model.get_weights()[0]
    loss, (slope,) = model.gradients(X)
    assert loss == pytest.approx(0.5 * (h**2).sum(1).mean(), rel=1e-5)
    assert_close(slope, X.T @ h / 6)
    assert model.evaluate(X, np.ones((6, 2)))["loss"] == pytest.approx(loss + ((h - 1) ** 2).mean(), rel=1e-5)
    with pytest.raises(nk.NetkilnError, match="targets are missing"):
        model.fit(X, loss="mse")
    with pytest.raises(nk.NetkilnError, match="add_loss"):
        model.stream()


def test_an_added_loss_leaves_the_padding_out():
    model = nk.Sequential([nk.Dense(2, bias_initializer="ones"), Sparse()], input_shape=(None, 3), device="numpy")
    rows = [X[:2], X]
    assert model.evaluate(rows)["loss"] == pytest.approx(np.mean([model.evaluate(x[None])["loss"] for x in rows]), 1e-5)


def test_a_layer_that_reads_the_mask_may_look_along_time():
    class Mean(nk.Layer):
        def forward(self, x, context):
            real = context.mask(x)[..., None]
            return nk.ops.where(real, x, 0).sum(1) / real.sum(1)

    model = nk.Sequential([nk.Masking(mask_value=9), nk.Rescaling(2, offset=1), Mean()], input_shape=(None, 3))
    rows = [X[:2], np.concatenate([X[:1], np.full((2, 3), 9), X[1:]])]
    assert_close(model.predict(rows), 2 * np.array([X[:2].mean(0), X.mean(0)]) + 1)


def test_a_layer_may_take_and_give_several_values_and_differentiate_one_by_another():
    class Slope(nk.Layer):
        def forward(self, values, context):
            u, t = values
            return {"slope": nk.ops.grad(u, t), "double": 2 * u}

    t = nk.Input((3,))
    model = nk.Model(t, Slope()([nk.Dense(1, activation="tanh")(t), t]), seed=0, device="numpy")
    kernel, found = model.get_weights()[0], model.predict(X)
    assert_close(found["slope"], (1 - np.tanh(X @ kernel) ** 2) * kernel.T)
    assert_close(found["double"], 2 * np.tanh(X @ kernel))


def test_the_usual_slips_in_forward_get_advice():
    class WithNumpy(nk.Layer):
        def forward(self, x, context):
            return np.tanh(x)

    class AsInPytorch(nk.Layer):
        def forward(self, x):
            return x

    for layer, advice in ((WithNumpy(), r"nk\.ops\.tanh"), (AsInPytorch(), r"forward\(self, x, context\)")):
        with pytest.raises(nk.NetkilnError, match=f"Layer 1 .*{advice}"):
            nk.Sequential([layer], input_shape=(3,), device="numpy")
