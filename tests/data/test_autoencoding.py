"""Data whose targets are its own inputs."""

import numpy as np
import pytest

import netkiln as nk

pd = pytest.importorskip("pandas")


def on_a_line(count):
    t = np.random.default_rng(0).normal(size=count)
    return pd.DataFrame({"a": 100 + 10 * t, "b": -t, "c": 0.01 * t, "label": np.where(t > 0, "x", "y")})


def test_a_saved_autoencoder_gives_an_odd_row_its_distance_from_the_others(tmp_path):
    data = nk.data.autoencoding(nk.data.table(on_a_line(60), target="label"))
    model = nk.Sequential([nk.Dense(1), nk.Dense(3)], seed=0, device="numpy")
    model.fit(data, epochs=150, batch_size=64, optimizer=nk.SGD(0.3), progress=False)
    model.save(tmp_path / "m.h5")
    model = nk.load(tmp_path / "m.h5", device="numpy")
    rows = on_a_line(3).drop(columns="label").assign(id=[7, 8, 9])
    rows.loc[1, "b"] += 5
    made = model.predict(rows, keep=["id"])
    assert list(made.columns) == ["id", "reconstruction_error", "a", "b", "c"]
    seen = data.train.raw[["a", "b", "c"]]
    scaled = (rows[["a", "b", "c"]] - seen.mean()) / seen.std(ddof=0)
    errors = np.sqrt(((made[["a", "b", "c"]] - scaled) ** 2).mean(axis=1))
    np.testing.assert_allclose(made["reconstruction_error"], errors, atol=1e-5)
    assert errors[1] > 100 * errors[[0, 2]].max()
    assert model.evaluate(rows)["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert model.evaluate(nk.data.autoencoding(nk.data.table(on_a_line(90), target="label")))["rmse"] < 0.02


def test_an_image_is_its_own_target_as_one_row():
    digits = nk.data.sample("digits")
    np.testing.assert_array_equal(nk.data.autoencoding(digits).test.y, np.reshape(digits.test.x[:], (-1, 64)))


def test_other_data_is_refused():
    with pytest.raises(nk.NetkilnError, match="not a series"):
        nk.data.autoencoding(nk.data.sample("sunspots"))
    with pytest.raises(nk.NetkilnError, match=r"takes data from nk\.data"):
        nk.data.autoencoding(np.zeros((4, 4)))


def small_pictures():
    return nk.data.autoencoding(nk.data.sample("digits"))


@pytest.mark.parametrize("loss", [None, "binary_cross_entropy"])
def test_an_autoencoder_of_images_may_end_in_a_sigmoid_and_is_scored_as_numbers(loss, tmp_path):
    data = small_pictures()
    model = nk.Sequential([nk.Flatten(), nk.Dense(8), nk.Dense(64, activation="sigmoid")], seed=0, device="numpy")
    model.fit(data, epochs=3, batch_size=100, optimizer=nk.Adam(0.03), loss=loss, progress=False)
    model.save(tmp_path / "m.h5")
    model, y = nk.load(tmp_path / "m.h5", device="numpy"), data.test.y
    made = model.predict(data.test)
    mse, entropy = np.mean((made - y) ** 2), -np.mean(y * np.log(made) + (1 - y) * np.log1p(-made))
    scores = model.evaluate(data)
    assert (scores["loss"], scores["rmse"]) == pytest.approx((entropy if loss else mse, np.sqrt(mse)), rel=1e-4)
    assert "accuracy" not in scores
    assert mse < np.mean((data.train.y.mean(0) - y) ** 2)


@pytest.mark.parametrize(
    ("layers", "options", "words"),
    [
        ([nk.Flatten(), nk.Dense(64, activation="softmax")], {}, "cannot give each pixel its own value"),
        ([nk.Flatten(), nk.Dense(64)], {"loss": "binary_cross_entropy"}, 'with activation="sigmoid"'),
        ([nk.Flatten(), nk.Dense(64, activation="sigmoid")], {"loss": "cross_entropy"}, "is for classes"),
        ([nk.Flatten(), nk.Dense(64, activation="sigmoid")], {"metrics": ["accuracy"]}, "needs classes"),
        ([nk.Conv2D(1, 1, activation="sigmoid")], {}, r"End with nk\.Flatten\(\)\.$"),
    ],
)
def test_an_ending_that_does_not_suit_pixels_is_refused_with_the_way_out(layers, options, words):
    with pytest.raises(nk.NetkilnError, match=words):
        nk.Sequential(layers, device="numpy").fit(small_pictures(), epochs=0, progress=False, **options)


def test_a_sigmoid_suits_a_flattened_image_but_not_a_tables_standardised_columns():
    model = nk.Sequential([nk.Conv2D(1, 1, activation="sigmoid"), nk.Flatten()], device="numpy")
    assert "val_rmse" in model.fit(small_pictures(), batch_size=2000, progress=False)
    table = nk.data.autoencoding(nk.data.table(on_a_line(60), target="label"))
    with pytest.raises(nk.NetkilnError, match=r"cannot reach every standardised target\. End with nk\.Dense\(3\)"):
        nk.Sequential([nk.Dense(3, activation="sigmoid")], device="numpy").fit(table)
