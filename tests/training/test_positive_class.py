"""Precision, recall and F1 are of the class that the user chose, and say which that is."""

import ast
import contextlib
import pickle
import warnings

import numpy as np
import pytest

import netkiln as nk
from netkiln import overview

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::netkiln.NetkilnWarning")

RATES = ["precision", "recall", "f1"]
X = np.random.default_rng(0).normal(size=(300, 3))
LABELS = np.where(X[:, 0] + X[:, 2] > 1.2, "cancer", "normal")
FRAME = pd.DataFrame({"size": X[:, 0], "shade": X[:, 1], "finding": LABELS})


def scans(**options):
    return nk.data.table(FRAME, target="finding", **options)


def network(units=2):
    return nk.Sequential([nk.Dense(units, activation="sigmoid" if units == 1 else "softmax")], seed=0, device="numpy")


def fitted(data, units=2):
    model = network(units)
    model.fit(data, epochs=4, optimizer=nk.Adam(0.1), metrics=RATES, progress=False)
    return model


def counted(model, rows, label):
    """From the predicted labels."""
    said, is_so = model.predict(rows)["finding"] == label, rows["finding"] == label
    hits = (said & is_so).sum()
    assert 0 < hits < is_so.sum() or label == "normal"
    return pytest.approx([hits / said.sum(), hits / is_so.sum(), 2 * hits / (said.sum() + is_so.sum())])


def rates(scores):
    return [scores[name] for name in RATES]


@pytest.mark.parametrize("units", [1, 2])
@pytest.mark.parametrize("label", ["cancer", "normal"])
def test_the_scores_are_of_the_chosen_class_also_after_loading(tmp_path, units, label):
    model = fitted(data := scans(positive=label.upper()), units)
    assert [model.history[f"val_{name}"][-1] for name in RATES] == counted(model, data.validation.raw, label)
    model.save(tmp_path / "m.h5")
    loaded = nk.load(tmp_path / "m.h5", device="numpy")
    for given in (data, scans(), data.test.raw):
        scores = loaded.evaluate(given)
        assert rates(scores) == counted(model, data.test.raw, label)
    text = str(pickle.loads(pickle.dumps(scores)))
    assert text.endswith(f"# precision, recall and f1 of '{label}'")
    assert ast.literal_eval(text) == scores
    assert f"(of '{label}')" in overview.of_file(tmp_path / "m.h5")


def test_the_choice_changes_neither_the_weights_nor_a_file_without_it():
    with pytest.warns(nk.NetkilnWarning, match="of 'normal' may flatter.*positive='cancer'"):
        plain = fitted(scans())
    np.testing.assert_array_equal(plain.get_weights()[0], fitted(scans(positive="cancer")).get_weights()[0])
    assert "positive" not in plain.preprocessing.to_config()
    with pytest.warns(nk.NetkilnWarning, match="commoner class"):
        assert rates(plain.evaluate(scans())) == counted(plain, scans().test.raw, "normal")
    assert type(plain.evaluate(scans(), metrics=["accuracy"])) is dict


@pytest.mark.parametrize("seed", [0, 1])
def test_the_datas_choice_comes_before_the_models(seed):
    model, other = fitted(scans(positive="normal")), scans(positive="cancer", seed=seed)
    with pytest.warns(nk.NetkilnWarning, match="same split and seed") if seed else contextlib.nullcontext():
        scores = model.evaluate(other)
    assert rates(scores) == counted(model, other.test.raw, "cancer")
    assert "of 'cancer'" in str(scores)
    assert model.preprocessing.positive == "normal"
    with pytest.warns(nk.NetkilnWarning, match="earlier values are now NaN"):
        history = model.fit(other, progress=False)
    assert model.preprocessing.positive == "cancer"
    assert "of 'cancer'" in str(history)
    assert np.isnan(model.history["recall"]).tolist() == [True] * 4 + [False]


def test_every_loader_of_two_classes_takes_it(tmp_path):
    image = pytest.importorskip("PIL.Image")
    for i in range(20):
        (folder := tmp_path / "scans" / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        image.new("L", (2, 2), i).save(folder / f"{i}.png")
    (tmp_path / "bits.txt").write_text("abb" * 50)
    recordings = FRAME.assign(id=np.arange(300) // 3, finding=np.repeat(["a", "b"] * 50, 3))
    for data, label in (
        (nk.data.arrays(X, LABELS == "normal", positive=np.False_), False),
        (nk.data.arrays(X, np.eye(2)[(X[:, 0] > 0) * 1], positive=0), 0),
        (nk.data.images(tmp_path / "scans", positive="a"), "a"),
        (nk.data.text(tmp_path / "bits.txt", window=3, positive="a"), "a"),
        (nk.data.sequences(recordings, id="id", target="finding", positive="a"), "a"),
        (nk.data.sample("two-spirals", positive="a"), "a"),
    ):
        restored = nk.data.preprocessing_from_config(data.preprocessing.to_config())
        assert (restored.positive, restored.scored) == (label, 0)
        assert f"The positive class is {label!r}" in repr(data)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: scans(positive="cancr"), "Did you mean 'cancer'"),
        (lambda: scans(positive=["cancer"]), "label of one class"),
        (lambda: nk.data.table(FRAME, target="size", positive=1), "is numbers"),
        (lambda: nk.data.sample("penguins", positive="Adelie"), "has 3"),
        (lambda: nk.data.preprocessing_from_config(scans().preprocessing.to_config() | {"positive": []}), "damaged"),
    ],
)
def test_a_class_that_cannot_be_positive_is_refused(call, words):
    with pytest.raises(nk.NetkilnError, match=words):
        call()


def test_the_progress_line_names_the_class_or_the_average(capsys):
    network().fit(scans(positive="cancer"), metrics=["recall"])
    network(3).fit(X, X.argmax(1), metrics=["f1"])
    network(1).fit(X, LABELS == "cancer", metrics=["f1"])
    named = [line.split("(")[1].split(")")[0] for line in capsys.readouterr().out.splitlines()]
    assert named == ["of 'cancer'", "averaged over the classes", "of class 1"]
    with pytest.warns(nk.NetkilnWarning, match=r"positive=0 to nk\.data\.arrays"):
        network(1).fit(X, LABELS == "normal", metrics=["f1"])


def test_streams_kept_runs_and_sweeps_keep_it(tmp_path):
    model, runs = fitted(scans(positive="cancer")), nk.Runs(tmp_path / "runs")
    model.stream().save(tmp_path / "stream.h5")
    assert nk.load_stream(tmp_path / "stream.h5", device="numpy").model.preprocessing.positive == "cancer"
    runs.keep(model, scans())
    sweep = nk.sweep(model, scans(), monitor="val_recall", epochs=4, folder=runs.folder, workers=1, progress=False)
    assert "by val_recall of 'cancer'" in repr(sweep)
    assert [*runs.table["scored_class"], *sweep.table["scored_class"]] == ["'cancer'"] * 3
    assert [sweep.table[f"val_{name}"][0] for name in RATES] == counted(sweep.best, scans().validation.raw, "cancer")
    with warnings.catch_warnings(action="error"), pytest.raises(nk.NetkilnWarning, match="commoner"):
        nk.sweep(network(), scans(), monitor="val_recall", folder=runs.folder)
