"""What holds for every registered layer. A new one is covered as soon as it is registered."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, normal, random_model
from netkiln.layers import ACTIVATIONS, LAYERS
from netkiln.layers.activations import reach
from netkiln.network.outline import outline
from netkiln.options import REQUIRED, options_of
from netkiln.training import LOSSES

SHAPES = [(6, 5, 2), (7, 2), (3,)]
BEYOND_THE_DEFAULTS = [
    nk.Conv2D(4, (2, 3), strides=(2, 1), padding=((0, 1), (2, 0)), dilation_rate=(1, 2), groups=2),
    nk.Conv2DTranspose(2, 3, strides=2, padding=1, output_padding=1),
    nk.Conv1D(3, 3, strides=2, padding="same"),
    nk.Conv1D(3, 2, padding="causal", dilation_rate=2),
    nk.AvgPool1D(3, strides=2, padding="same"),
    nk.MinPool1D(3, strides=2, padding=1, ceil_mode=True),
    nk.AvgPool2D(3, strides=2, padding=1, ceil_mode=True),
    nk.PReLU(shared=True),
    nk.ReLU(negative_slope=0.3, max_value=0.9, threshold=0.1),
    nk.Dropout(0.5, spatial=True),
    nk.Masking([nk.GRU(2, return_sequences=True)], repeat=True),
    nk.Resizing(4, 9, interpolation="nearest", pad_to_aspect_ratio=True, fill_value=0.5),
    nk.RandomCrop(4, 3),
    nk.RandomRotation((0.1, 0.4), fill_mode="constant", interpolation="nearest"),
    nk.MultiHeadAttention(2, 3, causal=True, value_dim=2, dropout=0.3, output_shape=(2, 2), use_gate=True),
    nk.TransformerBlock(2, 3, sliding_window=2, dropout=0.2, norm_first=False, layer_scale=0.1, use_bias=False),
    nk.PositionEncoding(learned=True, max_length=9),
    nk.PatchEmbedding(3, (3, 2), class_token=True),
    nk.UpSampling((2, 3), interpolation="bilinear"),
    nk.Slice(1, -1, axis=1),
    nk.Slice(-2, step=2),
    nk.Masking([]),
    nk.Residual([nk.Concat([[nk.Dense(2)], [nk.LayerNorm()]])], shortcut=[nk.Dense(4)], activation="tanh"),
    nk.Concat([[nk.Conv1D(2, 2)], []], axis=1),
    nk.Ensemble([nk.Dense(3, activation="softmax")], members=2),
    nk.Ensemble([nk.Ensemble([nk.Dense(1, activation="sigmoid")], members=2)], members=2),
    nk.Quantiles([nk.Dense(3)], levels=[0.2, 0.7, 0.9], spread=[nk.Dense(2)]),
    nk.ExponentialSmoothing([nk.Flatten(), nk.Dense(4)], season=2, horizon=4, multiplicative=True),
]
EXAMPLES = [
    cls(**{each.name: each.suggested for each in options_of(cls) if each.default is REQUIRED or each.suggested})
    for cls in map(LAYERS.__getitem__, LAYERS)
    if not cls.joins
] + BEYOND_THE_DEFAULTS


def stack_for(layer):
    """With weights before it, so that the gradient of its input is checked too. Ids have none."""
    if isinstance(layer, nk.Masking) and layer.layers is None:  # its mask reaches the loss, so it comes from the data
        return [layer.replace(), nk.Dense(2)]
    return [layer.replace()] if isinstance(layer, nk.Embedding) else [nk.Dense(2), layer.replace()]


def takes(layer, shape):
    return outline(stack_for(layer), shape)[-1].output_shape is not None


def first_shape(layer):
    return next(shape for shape in SHAPES if takes(layer, shape))


def inputs_for(layer, shape):
    x = normal(3, *shape)
    return np.floor(3 * abs(x)) if isinstance(layer, nk.Embedding) else x


def assert_gradients_match_differences(model, x, y=None, loss="mse"):
    weights, random = model.get_weights(), np.random.default_rng(4)
    y = random.normal(size=model.predict(x).shape) if y is None else y
    trainable = [i for i, name in enumerate(model.named_weights()) if "moving" not in name]
    for index, gradient in zip(trainable, model.gradients(x, y, loss=loss)[1], strict=True):
        direction, losses = random.normal(size=gradient.shape), []
        for step in (1e-6, -1e-6):
            model.set_weights([each + step * direction if i == index else each for i, each in enumerate(weights)])
            losses.append(model.gradients(x, y, loss=loss)[0])
        assert (gradient * direction).sum() == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-6, abs=1e-8)
    model.set_weights(weights)


@pytest.mark.parametrize("layer", EXAMPLES + [nk.Activation(name) for name in ACTIVATIONS], ids=repr)
def test_gradients_match_finite_differences(layer):
    shape = first_shape(layer)
    assert_gradients_match_differences(random_model(stack_for(layer), shape, dtype="float64"), inputs_for(layer, shape))


def takes_any_length(layer):
    return takes(layer, (7, 2)) and repr(layer) != "PReLU()" and not isinstance(layer, nk.ExponentialSmoothing)


@pytest.mark.parametrize("layer", [*filter(takes_any_length, EXAMPLES)], ids=repr)
def test_one_model_takes_sequences_of_any_length(layer):
    model = random_model(stack_for(layer), (None, 2), dtype="float64")
    for length in (8, 5):
        x = inputs_for(layer, (length, 2))
        assert_close(model.predict(x), random_model(stack_for(layer), (length, 2), dtype="float64").predict(x), 1e-12)
        assert_gradients_match_differences(model, x)


@pytest.mark.parametrize("layer", EXAMPLES, ids=repr)
def test_it_is_saved_and_its_repr_builds_it_again(layer, tmp_path):
    shape = first_shape(layer)
    model, x = random_model(stack_for(layer), shape), inputs_for(layer, shape)
    model.save(tmp_path / "m.h5")
    loaded = nk.load(tmp_path / "m.h5", device="numpy")
    np.testing.assert_array_equal(loaded.predict(x), model.predict(x))
    assert [eval(repr(x), vars(nk)).to_config() for x in loaded.layers] == [x.to_config() for x in stack_for(layer)]


@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name != "exponential"])
def test_an_activation_stays_finite_far_from_zero(name):
    model, x = random_model([nk.Dense(4), nk.Activation(name)], (2,)), 1e4 * normal(8, 2)
    loss, gradients = model.gradients(x, np.zeros((8, 4)), loss="mae")
    assert all(np.isfinite(each).all() for each in [loss, *gradients])


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("leaky_relu", (-np.inf, np.inf)),
        ("exponential", (0, np.inf)),
        ("softplus", (0, np.inf)),
        ("elu", (-1, np.inf)),
        ("relu6", (0, 6)),
        ("softmax", (0, 1)),
        ("log_softmax", (-np.inf, 0)),
        ("own:relu", (-np.inf, np.inf)),
    ],
)
def test_the_reach_of_an_activation_is_found_by_trying_it(name, ends):
    assert reach(name) == ends


@pytest.mark.parametrize("loss", list(LOSSES))
def test_the_gradient_of_every_loss_matches_finite_differences(loss):
    activation = {"cross_entropy": "softmax"}.get(loss, "sigmoid")
    model, y = random_model([nk.Dense(3, activation=activation)], (2,), dtype="float64"), np.eye(3)[[0, 2, 1, 1]]
    assert_gradients_match_differences(model, normal(4, 2), y, loss)


def image_layers():
    block = nk.Residual([nk.Conv2D(4, 3, padding="same", groups=2), nk.BatchNorm(), nk.PReLU(shared=True)])
    pools = nk.Concat([[nk.MaxPool2D(ceil_mode=True)], [nk.AvgPool2D(3, strides=2, padding="same")]])
    return [nk.Conv2DTranspose(4, 2, strides=(2, 1)), block, pools, nk.Flatten(), nk.Dropout(0.3), nk.Dense(3)]


def sequence_layers():
    first = [nk.Embedding(20, 3), nk.Conv1D(4, 2, padding="causal", activation="gelu"), nk.ZeroPadding((1, 0))]
    return [*first, nk.MinPool1D(), nk.LayerNorm(), nk.Slice(1, axis=1), nk.GlobalMaxPool1D(), nk.Dense(3)]


@pytest.mark.parametrize(
    ("layers", "shape", "batches"),
    [
        (image_layers, (3, 4, 2), [normal(5, 3, 4, 2)]),
        (sequence_layers, (None,), [np.floor(5 * abs(normal(5, length))) for length in (6, 11, 4)]),
    ],
    ids=["images", "sequences"],
)
def test_a_deep_stack_trains_alike_on_every_device(device, layers, shape, batches):
    model, reference = random_model(layers(), shape, device=device), random_model(layers(), shape, dtype="float64")
    for x in batches:
        ours, theirs = (
            each.fit(x, np.arange(5) % 3, optimizer=nk.SGD(0.01), batch_size=3, epochs=2, progress=False)
            for each in (model, reference)
        )
        assert_close(ours["loss"], theirs["loss"], 1e-4)
    assert_close(model.get_weights(), reference.get_weights(), 1e-4)


@pytest.mark.parametrize("layer", EXAMPLES, ids=repr)
def test_whole_numbers_give_what_the_same_floats_do(layer):
    shape = first_shape(layer)
    x = np.arange(2 * np.prod(shape)).reshape(2, *shape) % 3
    found = []
    for dtype in ("int32", "float32"):
        model = nk.Sequential([nk.Input(shape, dtype=dtype), layer.replace()], device="numpy", seed=0)
        found.append(model.predict(x))
    np.testing.assert_allclose(*found, atol=1e-6)
