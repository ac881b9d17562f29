"""The steps and the words that mattered."""

import numpy as np
import pandas as pd
import pytest
import soundfile

import netkiln as nk


def with_weights(layers, data, weights):
    model = nk.Sequential(layers, device="numpy", seed=0)
    model.fit(data, epochs=0, progress=False)
    model.set_weights(weights)
    return model


def least_squares(data):
    x = np.asarray(data.train.x).reshape(len(data.train), -1)
    fitted = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), data.train.y)[0]
    return with_weights([nk.Flatten(), nk.Dense(1)], data, [fitted[:-1], fitted[-1]])


def test_a_forecast_rests_on_the_planted_lag():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=400), "rain": random.normal(10, 2, 400)})
    frame = frame.assign(wind=random.normal(size=400), river=3 * frame["rain"].shift(3).fillna(10))
    data = nk.data.series(frame, target="river", time="day", inputs=["rain", "wind"], window=6)
    model = least_squares(data)
    found = model.explain(data)
    assert found.steps.index[found.steps["importance"] > 0.01].tolist() == [
        -2
    ]  # three before the step that is predicted
    assert found.importance.index[found.importance["importance"] > 0.01].tolist() == ["rain"]
    reasons = model.explain(frame[-6:])
    assert reasons.predictions.index.tolist() == [frame["day"].iloc[-1]]
    share = 3 * (frame["rain"].iloc[-3] - frame["rain"][:280].mean())
    np.testing.assert_allclose(reasons.steps, [[0, 0, 0, share, 0, 0]], atol=0.01)
    assert "-2" in str(reasons)
    assert "svg" in found._repr_html_()


def test_recordings_of_unequal_length_show_their_own_spikes():
    lengths = np.arange(60) % 7 + 20
    frame = pd.DataFrame({"who": np.repeat(np.arange(60), lengths)})
    frame = frame.assign(step=frame.groupby("who").cumcount(), ill=frame["who"] % 2 * 1.0)
    is_spike = frame["step"] == np.repeat(lengths, lengths) - 1
    frame["pulse"] = np.random.default_rng(0).normal(0, 0.01, len(frame)) + is_spike * frame["ill"]
    data = nk.data.sequences(frame, id="who", time="step", target="ill", task="numbers")
    model = with_weights([nk.GlobalMaxPool1D(), nk.Dense(1)], data, [np.full((1, 1), 0.3), -np.ones(1)])
    for background in (None, data):
        reasons = model.explain(frame[frame["who"].isin([1, 3])], background=background)
        assert reasons.steps.idxmax(axis=1).to_dict() == {1: 20, 3: 22}
        assert reasons.steps.count(axis=1).tolist() == [21, 23]
        change = reasons.predictions["prediction"] - reasons.predictions["average"]
        np.testing.assert_allclose(reasons.steps.sum(axis=1), change)
    steps = model.explain(data, part="train").steps
    assert steps.index[steps["importance"] > 0.02].tolist() == [10]


def test_a_long_sequence_is_explained_in_spans_that_still_add_up():
    model = nk.Sequential([nk.GlobalAvgPool1D()], input_shape=(None, 1), device="numpy")
    x = np.zeros((1, 1000, 1))
    x[0, 615] = 1000
    steps = model.explain(x).steps.iloc[0]
    assert steps[steps != 0].to_dict() == pytest.approx(dict.fromkeys(range(610, 620), 0.1))


def test_a_sound_is_explained_in_seconds_and_hertz(tmp_path):
    time = np.arange(2000) / 4000
    for i in range(8):
        (folder := tmp_path / ["hiss", "tone"][i % 2]).mkdir(exist_ok=True)
        tone = np.sin(2 * np.pi * 1000 * time) * np.exp(-(((time - 0.3) / 0.02) ** 2)) * (i % 2) / 2
        soundfile.write(folder / f"{i}.wav", tone + np.random.default_rng(i).normal(0, 0.01, 2000), 4000)
    data = nk.data.sounds(tmp_path, bands=8, split=(1, 0, 0))
    model = with_weights(
        [nk.GlobalMaxPool1D(), nk.Dense(1, activation="sigmoid")], data, [np.ones((8, 1)) / 8, -np.ones(1)]
    )
    reasons = model.explain([tmp_path / "tone/1.wav"])
    assert reasons.steps.iloc[0].idxmax() == pytest.approx(0.3, abs=0.04)
    bands = sorted(int(each.removesuffix(" Hz")) for each in reasons.contributions.iloc[0].nlargest(3).index)
    assert bands[1] == pytest.approx(1000, abs=50)  # the tone spills into the band on each side


def test_a_character_model_shows_the_character_that_it_repeats(tmp_path):
    (tmp_path / "text.txt").write_text("".join(np.random.default_rng(0).choice([*"<bc"], 20)) * 10)
    data = nk.data.text(tmp_path / "text.txt", window=5)
    layers = [nk.Embedding(3, 3), nk.Flatten(), nk.Dense(3, activation="softmax")]
    model = with_weights(layers, data, [np.eye(3), 9 * np.eye(15, 3, -3), np.zeros(3)])  # the second of the window
    reasons = model.explain(["c<bcb"])
    assert reasons.predictions["explained"].item() == "probability of class '<'"
    assert reasons.words.query("contribution != 0")["word"].to_dict() == {1: "<"}
    assert ">&lt;</span>" in reasons._repr_html_()


def test_a_column_of_text_is_one_column_and_its_words_have_shares():
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(["the", "film", "was", "quite", "long", "so", "superb"], 5)) for _ in range(200)]
    frame = pd.DataFrame({"review": texts, "age": random.normal(size=200)})
    frame["stars"] = 2.0 * frame["review"].str.contains("superb")
    data = nk.data.table(frame, target="stars", task="numbers", kinds={"review": "text"})
    weights = [[name == "review: superb"] for name in data.preprocessing.input_names]
    model = with_weights([nk.Dense(1)], data, [np.array(weights) * 4.0, -np.ones(1)])
    found = model.explain(data)
    assert (found.importance.index.tolist(), list(found.effects)) == (["review", "age"], ["age"])
    assert found.words.loc[0, ["word", "texts"]].tolist() == ["superb", (data.test.raw["stars"] > 0).sum()]
    assert found.words["effect"][0] > 5 * found.words["effect"][1:].abs().max()
    reasons = model.explain(pd.DataFrame({"review": ["the superb film"], "age": 0.0}))
    assert reasons.words.query("contribution > 0")["word"].tolist() == ["superb"]
    assert reasons.words["contribution"].sum() == pytest.approx(reasons.contributions["review"].item())
    assert "in training, with no text." in " ".join(reasons.notes)
    alone = nk.data.table(frame.drop(columns="age"), target="stars", task="numbers", kinds={"review": "text"})
    model = with_weights([nk.Dense(1)], alone, [np.ones((*alone.input_shape, 1)), -np.ones(1)])
    reasons, empty = model.explain(["the superb film"]), model.predict([""])["stars"].item()
    assert "which is for an empty text." in " ".join(reasons.notes)
    assert reasons.predictions["average"].item() == pytest.approx(empty)
    assert f", against {empty:.4g} for an empty text." in " ".join(str(reasons).split())
    assert ", against an average of" in " ".join(str(model.explain(["the superb film"], background=alone)).split())
