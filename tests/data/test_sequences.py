"""Labelled recordings, and text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netkiln as nk
from netkiln.errors import DataError, NetkilnWarning, OptionError, StateError


def walks():
    """Walk i has 3 + i % 5 steps, and its height rises or falls by 1 at each. The rows are shuffled."""
    rows = [
        {"walk": f"w{i}", "t": t, "height": t * (1 - i % 2 * 2), "way": ["up", "down"][i % 2], "walker": i // 4}
        for i in range(40)
        for t in range(3 + i % 5)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


def load(frame, **options):
    return nk.data.sequences(frame, **{"id": "walk", "time": "t", "target": "way", "inputs": ["height"]} | options)


def heights(data, x):
    return data.preprocessing.table.inputs[0].scaling.undo(x)[..., 0]


def test_each_recording_is_whole_in_one_part_in_time_order_and_padded_at_the_end():
    data = load(walks())
    assert data.input_shape == (None, 1)
    seen = []
    for part in (data.train, data.validation, data.test):
        for name, x, y, length in zip(part.raw["walk"].unique(), part.x, part.y, part.lengths, strict=True):
            seen.append(i := int(name[1:]))
            assert_allclose(heights(data, x[:length]), np.arange(3 + i % 5) * (-1) ** i, atol=1e-5)
            assert not x[length:].any()
            assert data.preprocessing.classes[y] == ["up", "down"][i % 2]
    assert sorted(seen) == list(range(40))


def test_a_group_s_recordings_stay_together():
    data = load(walks(), group="walker", inputs=None)
    assert data.preprocessing.input_names == ["height"]
    assert sum(part.raw["walker"].nunique() for part in (data.train, data.validation, data.test)) == 10


def test_a_gap_is_filled_from_its_own_recording_alone():
    data = load(walks())
    new = pd.DataFrame({"walk": list("aaabb"), "t": [0, 1, 2, 0, 1], "height": [1, 4, None, None, 2]})
    with pytest.warns(NetkilnWarning, match="last earlier value"):
        first, second = data.preprocessing.encode_inputs(new)
    assert_allclose(heights(data, first), [1, 4, 4], atol=1e-5)
    assert_allclose(heights(data, second), [data.train.raw["height"].median(), 2], atol=1e-5)


def test_a_saved_model_labels_each_recording_of_a_file(tmp_path):
    frame = walks()
    model = nk.Sequential([nk.SimpleRNN(4), nk.Dense(2, activation="softmax")], device="numpy", seed=0)
    model.fit(load(frame), epochs=15, optimizer=nk.Adam(learning_rate=0.05), progress=False)
    model.save(tmp_path / "model.h5")
    frame.drop(columns="way").to_csv(tmp_path / "new.csv", index=False)
    table = nk.load(tmp_path / "model.h5", device="numpy").predict(tmp_path / "new.csv")
    assert list(table.index) == list(frame["walk"].unique())
    assert table["way"].to_dict() == dict(zip(frame["walk"], frame["way"], strict=True))
    assert model.evaluate(frame)["accuracy"] == model.evaluate(load(frame, seed=1))["accuracy"] == 1


def test_a_number_for_each_recording_may_stand_in_one_of_its_rows():
    frame = walks().assign(cost=lambda f: (f["walk"].str[1:].astype(int) + 0.5).where(f["t"] == 2))
    data = load(frame, target="cost", split=(1, 0, 0))
    assert_allclose(np.sort(data.preprocessing.decode_numbers(data.train.y)[:, 0]), np.arange(40) + 0.5, atol=1e-4)


def test_a_recording_with_two_labels_is_refused():
    frame = walks()
    frame.loc[0, "way"] = "down"
    with pytest.raises(DataError, match="walk 'w0' has several"):
        load(frame)


LINE = "the café is open\n"


def test_a_text_s_rows_are_its_windows_and_their_next_characters(write):
    data = nk.data.text(write("\ufeff" + (LINE * 20).replace("\n", "\r\n")), window=5)
    characters, parts = np.array(data.preprocessing.classes), (data.train, data.validation, data.test)
    assert [len(part) for part in parts] == [233, 51, 51]
    assert "".join(characters[np.concatenate([part.y for part in parts])]) == (LINE * 20)[5:]
    assert "".join(characters[data.test.x[0]]) == (LINE * 20)[284:289]


def character_model(path, epochs):
    data = nk.data.text(path, window=4)
    size = data.preprocessing.outputs
    model = nk.Sequential([nk.Embedding(size, 8), nk.Flatten(), nk.Dense(size)], device="numpy", seed=0)
    model.fit(data, epochs=epochs, optimizer=nk.Adam(learning_rate=0.05), progress=False)
    return model


def test_a_saved_model_goes_on_with_the_text_it_learned(write, tmp_path):
    character_model(write(LINE * 20), 5).save(tmp_path / "model.h5")
    model = nk.load(tmp_path / "model.h5", device="numpy")
    assert model.generate("t", length=33, temperature=0) == LINE * 2
    assert list(model.predict(["the caf", "is o"])["next"]) == ["é", "p"]
    assert model.evaluate(nk.data.text(write(LINE * 9), window=4))["accuracy"] == 1
    with pytest.raises(DataError, match="has 'z', but the model knows only"):
        model.generate("z")
    with pytest.raises(OptionError, match="temperature"):
        model.generate("t", temperature=-1)


def test_temperature_sharpens_the_probabilities_and_a_seed_repeats_the_draw(write):
    model = character_model(write("ab" * 20), 1)
    model.set_weights([*map(np.zeros_like, model.get_weights()[:2]), np.log([1.0, 2.0])])
    written = model.generate("", length=1500, temperature=0.5, seed=1)
    assert written.count("b") / 1500 == pytest.approx(0.8, abs=0.04)
    assert model.generate("", length=50, temperature=0.5, seed=1) == written[:50]


def test_what_is_no_usable_text_is_refused(write):
    with pytest.raises(DataError, match="shorter window"):
        nk.data.text(write(LINE))
    with pytest.raises(DataError, match="encoding="):
        nk.data.text(write(LINE * 20, encoding="cp1252"))
    assert "é" in nk.data.text(write(LINE * 20, encoding="cp1252"), encoding="cp1252").preprocessing.classes
    with pytest.raises(StateError, match=r"nk\.data\.text"):
        nk.Sequential([nk.Dense(1)]).generate("Once")
