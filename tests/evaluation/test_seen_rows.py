"""A model notices when its training rows come back as test rows."""

import warnings

import numpy as np
import pytest

import netkiln as nk
from netkiln.evaluation.seen_rows import SPLIT_ANEW

pd = pytest.importorskip("pandas")


def loader(kind, rows=200):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(rows, 3)), random.integers(2, size=rows)
    if kind == "arrays":
        return lambda **options: nk.data.arrays(x, y, **options)
    frame = pd.DataFrame((x > 0) * 1.0 if kind == "few values" else x, columns=list("abc")).assign(y=y)
    return lambda **options: nk.data.table(pd.concat([frame] * (1 + (kind == "copies"))), target="y", **options)


def fitted(data):
    model = nk.Sequential([nk.Flatten(), nk.Dense(data.preprocessing.outputs, activation="softmax")], device="numpy")
    model.fit(data, batch_size=1024, progress=False)
    return model


def is_warned(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **options)
    return SPLIT_ANEW in [str(each.message) for each in caught]


@pytest.mark.parametrize("load", ["table", "arrays", "digits"])
def test_another_split_of_the_training_data_is_warned_of_also_after_loading(load, tmp_path):
    load = (lambda **options: nk.data.sample("digits", **options)) if load == "digits" else loader(load)
    fitted(load(seed=0)).save(tmp_path / "m.h5")
    model = nk.load(tmp_path / "m.h5", device="numpy")
    assert not is_warned(model.evaluate, load(seed=0))
    assert is_warned(model.evaluate, load(seed=1))
    assert is_warned(model.evaluate, load(seed=0, split=(0.4, 0.1, 0.5)))
    assert not is_warned(model.evaluate, load(seed=1), part="train")


def test_a_report_warns_of_it_and_an_earlier_fit_counts():
    load = loader("table")
    model = fitted(load(seed=0))
    assert not is_warned(model.report, load(seed=0))
    model.fit(load(seed=1), progress=False)
    assert is_warned(model.report, load(seed=1))


@pytest.mark.parametrize("kind", ["few values", "copies"])
def test_rows_that_merely_repeat_are_no_other_split(kind):
    data = loader(kind)(seed=0)
    model = fitted(data)
    model.fit(loader("table", 90)(seed=0), progress=False)  # so that the samples differ, and the parts are searched
    assert not is_warned(model.evaluate, data)
