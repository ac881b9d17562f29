"""The screen chooses the class that precision, recall and F1 are of, and names it."""

import json
from pathlib import Path

import numpy as np
import pytest

from widgets.screen_driver import text, train, visible

pd = pytest.importorskip("pandas")

X = np.random.default_rng(0).normal(size=(200, 3))
ODD = '<b>"ill" $1$'


def write(rare, common):
    frame = pd.DataFrame({"size": X[:, 0], "shade": X[:, 1], "finding": np.where(X[:, 0] + X[:, 2] > 1, rare, common)})
    frame.to_csv("scans.csv", index=False)


def test_the_class_is_chosen_after_a_warning_and_the_weights_stay(plain):
    write(ODD, "normal")
    bench, screen = plain(data="scans.csv")
    screen.settings.metrics["recall"].value = True
    assert screen.settings.positive.label == "auto: normal"
    train(screen)
    assert "Of 'normal'" in text(screen.status.words)
    assert "Choose the Positive class" in text(screen.notices.warnings)
    weights = bench.model.get_weights()

    screen.settings.positive.label = ODD
    np.testing.assert_equal(bench.model.get_weights(), weights)
    train(screen, 10)
    rows = bench.data.test.raw
    recall = (bench.model.predict(rows)["finding"] == ODD)[rows["finding"] == ODD].mean()
    assert f"Of {ODD!r}: Recall {recall:.3g}." in text(screen.status.words)
    assert "<b>" not in screen.status.words.value
    assert not text(screen.notices.warnings)
    assert list(bench.runs["scored_class"]) == ["'normal'", repr(ODD)]

    exec(bench.code(), namespace := {})
    assert namespace["model"].preprocessing.positive == ODD
    np.testing.assert_equal(namespace["model"].get_weights(), bench.model.get_weights())


def test_a_set_up_keeps_it_and_another_target_drops_it(plain):
    write(0, 1)
    bench, screen = plain(data="scans.csv")
    bench.save_setup("plain.nk.json")
    assert "positive" not in json.loads(Path("plain.nk.json").read_text())["data"]
    screen.settings.positive.label = "0"
    bench.save_setup("chosen.nk.json")
    bench, screen = plain(data="chosen.nk.json")
    assert (bench.data.preprocessing.positive, screen.settings.positive.label) == (0, "0")
    screen.data.target.value = "size"
    assert bench.data.task == "numbers"
    assert not visible(screen.settings.positive)
