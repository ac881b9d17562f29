import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_same_weights, normal
from training.small_problems import LABELS, X, classifier, passing_through

OF_CLASSES = ["accuracy", "precision", "recall", "f1", "confusion_matrix"]


@pytest.mark.parametrize("one_hot", [False, True])
def test_scores_of_several_classes_are_averaged_over_them(one_hot):
    actual, predicted = np.array([0, 0, 0, 1, 1, 2]), [0, 0, 1, 1, 2, 2]
    y = np.eye(3)[actual] if one_hot else actual
    scores = passing_through(3, "softmax").evaluate(np.eye(3)[predicted], y, metrics=OF_CLASSES, batch_size=4)
    np.testing.assert_array_equal(scores["confusion_matrix"], [[2, 1, 0], [0, 1, 1], [0, 0, 1]])
    expected = [4 / 6, (1 + 1 / 2 + 1 / 2) / 3, (2 / 3 + 1 / 2 + 1) / 3, (4 / 5 + 1 / 2 + 2 / 3) / 3]
    assert [scores[name] for name in OF_CLASSES[:4]] == pytest.approx(expected)


@pytest.mark.parametrize("activation", ["sigmoid", "linear"])
def test_scores_of_two_classes_are_those_of_class_one(activation):
    logits, actual = [0.2, 3, 0.1, -1, -2, -0.1, -3], [1, 1, 0, 1, 1, 0, 0]
    scores = passing_through(1, activation).evaluate(logits, actual, loss="binary_cross_entropy", metrics=OF_CLASSES)
    np.testing.assert_array_equal(scores["confusion_matrix"], [[2, 1], [2, 2]])
    assert [scores[name] for name in OF_CLASSES[:4]] == pytest.approx([4 / 7, 2 / 3, 1 / 2, 4 / 7])


def test_scores_of_numbers_are_over_all_rows_not_batch_by_batch():
    x, y = normal(11, 2), normal(11, 2, seed=3) * [1, 5]
    scores = passing_through(2).evaluate(x, y, metrics=["mae", "rmse", "r2"], batch_size=4)
    squares = (x - y) ** 2
    r2 = np.mean(1 - squares.mean(0) / y.var(0))
    expected = {"loss": squares.mean(), "mae": abs(x - y).mean(), "rmse": np.sqrt(squares.mean()), "r2": r2}
    assert scores == pytest.approx(expected, rel=1e-5)


def test_each_step_of_a_sequence_may_have_a_label():
    logits, labels = normal(4, 5, 3), np.arange(20).reshape(4, 5) % 3
    scores = nk.Sequential([nk.Activation("softmax")], device="numpy").evaluate(logits, labels)
    losses = np.log(np.exp(logits).sum(-1)) - np.take_along_axis(logits, labels[..., None], -1)[..., 0]
    assert scores == pytest.approx({"loss": losses.mean(), "accuracy": np.mean(logits.argmax(-1) == labels)})


@pytest.mark.parametrize("y", [LABELS, np.eye(3)[LABELS]], ids=["labels", "one-hot"])
def test_balanced_class_weights_give_each_class_the_same_total(y):
    balanced, by_hand = classifier(), classifier()
    balanced.fit(X, y, class_weight="balanced", progress=False)
    by_hand.fit(X, y, sample_weight=(50 / 3 / np.bincount(LABELS))[LABELS], progress=False)
    assert_same_weights(balanced, by_hand)
