"""The layers that resize and augment images, against Keras."""

import functools
import itertools

import numpy as np
import pytest

import netkiln as nk
from harness import Runner
from layers.random_models import assert_close, normal, quick_keras, random_model
from netkiln.graph.differentiate import gradients
from netkiln.graph.primitives import constant, stored
from netkiln.graph.sizes import ROWS
from netkiln.layers import Context
from netkiln.layers.resampling import FILTERS

pytestmark = pytest.mark.slow

IMAGES = normal(3, 9, 14, 2)
FILL_MODES = ("reflect", "wrap", "nearest", "constant")


def traced(layer, x, training=True, key=7):
    given = stored("x", (ROWS, *x.shape[1:]), x.dtype.name)
    return given, layer.forward(given, Context(training=training, key=constant(key, "int32")))


def ours(layer, x, **how):
    return Runner("numpy", [traced(layer, x, **how)[1]])({"x": x}, rows=len(x))[0]


def theirs(layer, x, training=True, **changes):
    options = {name: value for name, value in layer.options().items() if name != "enabled"} | changes
    with quick_keras() as keras:
        twin = getattr(keras.layers, type(layer).__name__)(**options)
        call = functools.partial(twin, training=training)
        # Run op by op, the random layers share what JAX compiles. Each new size would compile every op again.
        return np.asarray((call if training else pytest.importorskip("jax").jit(call))(x))


@pytest.mark.parametrize(
    "layer",
    [
        *(nk.Resizing(20, 5, interpolation=each) for each in ("nearest", *FILTERS)),
        *(nk.Resizing(4, 17, interpolation=each, antialias=True) for each in FILTERS),
        nk.Resizing(9, 1, interpolation="lanczos3"),
        *(nk.Resizing(*size, crop_to_aspect_ratio=True) for size in [(5, 5), (3, 11), (40, 1)]),
        *(nk.Resizing(*size, pad_to_aspect_ratio=True, fill_value=2) for size in [(5, 5), (3, 11), (9, 14)]),
        *(nk.CenterCrop(*size) for size in [(4, 7), (9, 13), (12, 5), (10, 30)]),
    ],
    ids=repr,
)
def test_a_new_size_has_the_pixels_that_keras_gives(layer):
    assert_close(ours(layer, IMAGES, training=False), theirs(layer, IMAGES, training=False))


@pytest.mark.parametrize(
    "layer",
    [
        *(nk.RandomRotation((0.13, 0.13), fill_mode=each, fill_value=3) for each in FILL_MODES),
        *(nk.RandomZoom((0.93, 0.93), fill_mode=each, interpolation="nearest", fill_value=3) for each in FILL_MODES),
        nk.RandomZoom((-0.3, -0.3), (0.4, 0.4)),
        nk.RandomTranslation((0.3, 0.3), (-1, -1)),
        nk.RandomTranslation((0.5, 0.5), (-0.25, -0.25), interpolation="nearest", fill_mode="wrap"),  # ties
        nk.RandomBrightness((0.2, 0.2), value_range=(-1, 2)),
    ],
    ids=repr,
)
def test_a_range_of_one_value_transforms_as_in_keras(layer):
    assert_close(ours(layer, IMAGES), theirs(layer, IMAGES))


def test_contrast_scales_each_channel_about_its_mean_as_in_keras():
    layer = nk.RandomContrast((0.2, 0.6), value_range=(-1, 2))
    found, mean = ours(layer, IMAGES), IMAGES.mean((1, 2), keepdims=True)
    inside = (found > -1) & (found < 2)
    drawn = np.nanmedian(np.where(inside, (found - mean) / (IMAGES - mean), np.nan), (1, 2, 3), keepdims=True)
    with quick_keras() as keras:
        twin = keras.layers.RandomContrast((0.2, 0.6), value_range=(-1, 2))
        assert_close(found, twin.transform_images(IMAGES, {"contrast_factor": drawn}))


MANY = 4000
# Each pixel holds its own row and column, so an output shows where it was read from.
PLACES = np.broadcast_to(np.stack(np.mgrid[:5, :7], -1), (MANY, 5, 7, 2)).astype("float32")


def distance(sample, other):
    """Kolmogorov and Smirnov's. Two samples of MANY from one distribution exceed 0.055 about once in 100,000."""
    at = np.concatenate([sample, other])
    return (
        abs(np.searchsorted(np.sort(sample), at, "right") - np.searchsorted(np.sort(other), at, "right")).max() / MANY
    )


@pytest.mark.parametrize(
    "layer",
    [
        nk.RandomFlip("horizontal"),
        nk.RandomFlip("vertical"),
        nk.RandomRotation(0.2),
        nk.RandomZoom(0.4),
        nk.RandomZoom((0.1, -0.5), 0.3),
        nk.RandomTranslation(0.2, (0, 0.3)),
        nk.RandomContrast((0.2, 0.5)),
        nk.RandomBrightness(0.1, value_range=(-5, 15)),
    ],
    ids=repr,
)
def test_each_row_draws_from_the_distribution_of_keras(layer):
    found, expected = (each[:, 1, 2] for each in (ours(layer, PLACES), theirs(layer, PLACES, seed=0)))
    for mix in ([1, 0], [0, 1], [1, -1]):  # the last tells whether the two axes share a draw
        assert distance((found @ mix).round(4), (expected @ mix).round(4)) < 0.055
    assert not np.array_equal(ours(layer, PLACES[:40]), ours(layer, PLACES[:40], key=8))
    np.testing.assert_array_equal(ours(layer, IMAGES, training=False), IMAGES)


def test_one_number_lets_the_contrast_fall_as_far_as_it_rises():
    np.testing.assert_array_equal(*(ours(nk.RandomContrast(each), PLACES[:9]) for each in (0.3, (0.3, 0.3))))


@pytest.mark.parametrize(
    ("layer", "outcomes"),
    [
        (nk.RandomFlip(), [PLACES[0, ::i, ::j] for i, j in itertools.product((1, -1), repeat=2)]),
        (nk.RandomCrop(4, 5), [PLACES[0, i : i + 4, j : j + 5] for i, j in np.ndindex(2, 3)]),
        (nk.RandomCrop(5, 6), [PLACES[0, :, :6], PLACES[0, :, 1:]]),
    ],
    ids=["flip", "crop", "crop of one axis"],
)
def test_every_outcome_is_equally_likely(layer, outcomes):
    found = ours(layer, PLACES)
    counts = np.array([(found == each).all((1, 2, 3)).sum() for each in outcomes])
    assert counts.sum() == MANY
    assert abs(counts / MANY - 1 / len(outcomes)).max() < 0.03


@pytest.mark.parametrize(("size", "training"), [((4, 4), False), ((12, 5), True)])
def test_a_random_crop_resizes_the_middle_at_prediction_or_if_it_does_not_fit(size, training):
    expected = theirs(nk.Resizing(*size, crop_to_aspect_ratio=True), IMAGES, training=False)
    assert_close(ours(nk.RandomCrop(*size), IMAGES, training=training), expected)


def stack():
    sizes = [nk.Resizing(7, 12, antialias=True), nk.RandomCrop(6, 9), nk.Resizing(8, 8, interpolation="nearest")]
    moves = [nk.RandomFlip(), nk.RandomRotation(0.3), nk.RandomZoom(0.5, fill_mode="constant", fill_value=1)]
    return [*sizes, *moves, nk.RandomContrast(0.3, value_range=(-9, 9)), nk.RandomBrightness(0.1, value_range=(-9, 9))]


def test_outputs_and_gradients_agree_on_every_device(compiled):
    found = []
    for device, x in ((compiled, IMAGES), ("numpy", IMAGES.astype(float))):
        y = given = stored("x", (ROWS, *x.shape[1:]), x.dtype.name)
        context = Context(training=True, key=constant(7, "int32"))
        for layer in stack():
            y = layer.forward(y, context)
        found.append(Runner(device, [y, *gradients(y * y, [given])])({"x": x}, rows=len(x)))
    assert_close(*found, 2e-5)


def test_flips_teach_what_the_training_images_do_not_show():
    """The class is the half that is bright, top or bottom. In training, the bright spot is always on the left."""
    x, y = 0.1 * normal(64, 4, 4, 1), np.arange(64) % 2
    x[np.arange(64), 3 * y, 0] += 1
    losses = []
    for first in ([], [nk.RandomFlip("horizontal")]):
        model = nk.Sequential([*first, nk.Flatten(), nk.Dense(2, activation="softmax")], seed=0, device="numpy")
        model.fit(x, y, optimizer=nk.Adam(0.1), epochs=20, progress=False)
        losses.append(model.evaluate(x[:, :, ::-1], y)["loss"])
    assert losses[1] < 0.05 < 0.3 < losses[0]


@pytest.mark.parametrize(
    ("make", "shape", "message"),
    [
        (lambda: nk.RandomFlip(), (8, 8), "needs an image.*add that axis"),
        (lambda: nk.Resizing(4, 4), (None, 8, 1), "needs an image of fixed size"),
        (lambda: nk.Resizing(4, 4, crop_to_aspect_ratio=True, pad_to_aspect_ratio=True), (8, 8, 1), "not both"),
        (lambda: nk.Resizing(2**20, 1), (2**20 - 1, 1, 1), "Use smaller images"),
        (lambda: nk.RandomRotation(30), (8, 8, 1), "factor: it must be at most 1"),
        (lambda: nk.RandomZoom((0, 0.1, 0.2)), (8, 8, 1), "a number or a pair"),
        (lambda: nk.RandomBrightness(0.1, value_range=255), (8, 8, 1), "a lowest and a highest"),
    ],
)
def test_what_does_not_fit_is_refused(make, shape, message):
    with pytest.raises(nk.NetkilnError, match=message):
        random_model([make()], shape)
