import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_same_weights, random_model


def stack(*units, **options):
    return nk.Sequential([nk.Dense(each) for each in units], device="numpy", seed=1, **options)


@pytest.fixture
def donor():
    return random_model([nk.Dense(5), nk.Dense(4), nk.Dense(3), nk.BatchNorm()], (6,))


@pytest.mark.parametrize("through_a_file", [False, True])
def test_matching_weights_are_copied_and_the_rest_is_reported(donor, through_a_file, tmp_path):
    donor.save(tmp_path / "m.h5")
    model = stack(5, 2, 3, 7, input_shape=(6,), dtype="float64")
    before, report = model.named_weights(), model.inherit(tmp_path / "m.h5" if through_a_file else donor)
    assert report.copied == ["dense_1/kernel", "dense_1/bias", "dense_3/bias"]
    for name, values in model.named_weights().items():
        np.testing.assert_array_equal(values, (donor.named_weights() if name in report.copied else before)[name])
    assert set(report.skipped) == set(before) - set(report.copied)
    assert "Skipped dense_2/kernel: its shape is (5, 2) here, and (5, 4) in the source." in str(report)
    assert report.skipped["dense_4/bias"] == "the source has no dense_4/bias"
    assert [name.partition("/")[0] for name in report.unused] == ["batch_norm_1"] * 4


@pytest.mark.parametrize(
    ("pattern", "copied"),
    [
        ("dense_2", ["dense_2/kernel", "dense_2/bias"]),
        ("*/kernel", ["dense_1/kernel", "dense_2/kernel"]),
        (["dense_1/b*", "*2/bias"], ["dense_1/bias", "dense_2/bias"]),
    ],
)
def test_a_pattern_chooses_layers_or_weights(donor, pattern, copied):
    model = stack(5, 4)  # it takes the source's input shape
    assert model.inherit(donor, pattern=pattern).copied == copied
    theirs = donor.named_weights()
    assert [name for name, values in model.named_weights().items() if (values == theirs[name]).all()] == copied


def test_layers_may_come_from_layers_of_other_names(donor):
    model = stack(6, 5, 4)
    report = model.inherit(donor, layers={"dense_2": "dense_1", "dense_3": "dense_2"})
    assert list(report.skipped) == ["dense_1/kernel", "dense_1/bias"]
    np.testing.assert_equal(model.get_weights()[2:], donor.get_weights()[:4])
    with pytest.raises(nk.NetkilnError, match="no layer of the source named 'dense_9'"):
        model.inherit(donor, layers={"dense_2": "dense_9"})


def test_inheriting_nothing_is_not_quiet(donor):
    model = stack(2, input_shape=(6,))
    with pytest.raises(nk.NetkilnError, match=r"'conv\*' matches none of the model's weights: dense_1/kernel"):
        model.inherit(donor, pattern="conv*")
    with pytest.warns(nk.NetkilnWarning, match="No weight was inherited"):
        model.inherit(donor)
    assert_same_weights(model, stack(2, input_shape=(6,)))
