"""A model that keeps its preprocessing: raw values in, original units out."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close
from training.small_problems import LABELS, NUMBERS, X, regressor

RAW_X, RAW_Y = 10.0 * X + 100, 50.0 * NUMBERS + 1000
NAMES = np.array(["ash", "elm", "oak"])[LABELS]


@pytest.fixture
def fitted():
    model, data = regressor(), nk.data.arrays(RAW_X, RAW_Y)
    model.fit(data, epochs=30, optimizer=nk.Adam(0.03), progress=False)
    return model, data


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x).ravel() - y) ** 2))


@pytest.mark.parametrize("part", ["train", "validation", "test"])
def test_any_part_of_other_data_is_scored_with_the_models_own_scaling(fitted, part):
    model, other = fitted[0], nk.data.arrays(RAW_X + 5, 2 * RAW_Y, seed=1)
    x, y = getattr(other, part).raw, other.preprocessing.decode_numbers(getattr(other, part).y).ravel()
    scores = model.evaluate(other, part=part)
    assert scores["rmse"] == pytest.approx(rmse(model, x, y), rel=1e-4)
    mean = other.preprocessing.decode_numbers(other.train.y).mean()
    assert scores["baseline_rmse"] == pytest.approx(np.sqrt(np.mean((y - mean) ** 2)), rel=1e-4)


def test_data_is_scored_on_its_test_part_by_default(fitted):
    model, data = fitted
    assert model.evaluate(data) == model.evaluate(data, part="test") != model.evaluate(data, part="validation")


def test_arrays_are_raw_in_evaluate_and_in_later_fits(fitted):
    model, _ = fitted
    expected = rmse(model, RAW_X, RAW_Y)
    assert expected < 0.3 * RAW_Y.std()
    assert model.evaluate(RAW_X, RAW_Y)["rmse"] == pytest.approx(expected, rel=1e-4)
    history = model.fit(RAW_X, RAW_Y, optimizer=nk.SGD(0), validation_data=(RAW_X, RAW_Y), progress=False)
    assert history["rmse"] + history["val_rmse"] == pytest.approx([expected] * 2, rel=1e-4)


def test_what_would_be_a_guess_is_refused(fitted):
    model, data = fitted
    for call, message in [
        (lambda: model.evaluate(data.validation), 'part="validation"'),
        (lambda: model.fit(data.train), r"model.fit\(data\)"),
        (lambda: model.predict(data), "data.test"),
        (lambda: model.evaluate(data, RAW_Y), "its own targets"),
        (lambda: model.evaluate(RAW_X.tolist()), "targets are missing"),
        (lambda: model.fit(data, validation_split=0.2), "its own validation part"),
    ]:
        with pytest.raises(nk.NetkilnError, match=message):
            call()


def test_a_part_is_predicted_as_the_model_was_trained(fitted):
    model, data = fitted
    assert_close(model.predict(data.test), model.predict(data.test.raw))
    assert_close(regressor().predict(data.test), regressor().predict(data.test.x))


@pytest.mark.parametrize(
    ("ending", "classes"),
    [
        ([nk.Dense(3, activation="softmax")], 3),
        ([nk.Dense(3, activation="softmax"), nk.Activation("linear")], 3),
        ([nk.Dense(3)], 3),
        ([nk.Dense(1, activation="sigmoid")], 2),
        ([nk.Dense(1)], 2),
    ],
    ids=repr,
)
def test_probabilities_agree_with_the_loss_however_the_network_ends(ending, classes):
    x, names, labels = (each[classes > LABELS] for each in (RAW_X, NAMES, LABELS))
    model = nk.Sequential(ending, device="numpy", seed=0)
    model.fit(nk.data.arrays(x, names), class_weight={"elm": 2}, progress=False)
    probabilities = model.predict(x)
    loss = -np.log(probabilities[np.arange(len(x)), labels]).mean()
    expected = {"loss": loss, "accuracy": np.mean(probabilities.argmax(1) == labels)}
    assert model.evaluate(x, names) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("last", "y", "message"),
    [
        (nk.Dense(2), NAMES, r'3 classes.*End with nk.Dense\(3, activation="softmax"\)'),
        (nk.Dense(1, activation="relu"), RAW_Y, "relu, cannot reach every standardised target"),
    ],
    ids=["classes", "numbers"],
)
def test_a_last_layer_that_does_not_suit_the_data_is_refused(last, y, message):
    model, data = nk.Sequential([last], device="numpy"), nk.data.arrays(RAW_X, y)
    for call in (model.check, model.fit):
        with pytest.raises(nk.NetkilnError, match=message):
            call(data)
    assert model.preprocessing is None
