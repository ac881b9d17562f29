"""The ways of trying a model under Predict. Each is checked on a model that is opened from its file, without data."""

import base64
import html
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import netkiln as nk
from every_kind import KINDS
from generative import Contest, gan, vae
from widgets.data_driver import columns, predict, upload, upload_files, view, way
from widgets.pen import DIGITS
from widgets.screen_driver import has_class, text, train, visible, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")


@pytest.fixture
def opened(show):
    def opened(model):
        model.save("model.h5")
        _, screen = show(model=nk.load("model.h5", device="numpy"))
        return view(screen, "Predict"), screen

    return opened


def fitted(data, *layers, epochs=1):
    head = nk.Dense(data.preprocessing.outputs, activation="softmax" if data.task == "classes" else "linear")
    model = nk.Sequential([*layers, head], device="numpy", seed=0)
    model.fit(data, epochs=epochs, optimizer=nk.Adam(0.02), batch_size=128, progress=False)
    return model


def titles(pane):
    return [tab.description for tab in pane.tabs.children]


def page(sheet):
    """Its markup, once the work is done."""
    wait_until(lambda: not has_class(sheet, "working-on"))
    return sheet.value.partition("</style>")[2]


def words(sheet):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page(sheet))).split())


def answers(sheet):
    return re.findall(r"<b>(.*?)</b></div>", page(sheet))


def pictures(sheet):
    found = re.findall(r"data:image/png;base64,([^\"]+)", page(sheet))
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each)))) for each in found]


def fill(fields, **values):
    fields.value = [values.get(each.label, old) for each, old in zip(fields.fields, fields.value, strict=True)]


def png(pixels):
    Image.fromarray(pixels).save(made := io.BytesIO(), "png")
    return made.getvalue()


def test_a_form_answers_as_predict_does_for_every_kind_of_column(opened):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.normal(5, 2, 90), "rooms": random.integers(1, 7, 90)})
    frame["<b>side"] = random.choice(["north", "south", None], 90, p=[0.2, 0.6, 0.2])
    frame["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, 90), "D")
    frame["lift"], frame["price"] = random.random(90) < 0.3, 100 * frame["size"]
    model = fitted(data := nk.data.table(frame, target="price"), epochs=3)
    model.report(data)
    pane, screen = opened(model)
    form = way(pane, "Form")
    assert titles(pane) == ["Form", "File"]
    assert (form.fields.value[2], form.fields.fields[1].span, visible(form.example)) == ("south", (1, 6, 1), False)

    fill(form.fields, size="7.5", rooms="", sold="2021-03-04", lift="True", **{"<b>side": "(missing)"})
    row = {"size": 7.5, "rooms": np.nan, "<b>side": None, "sold": pd.Timestamp("2021-03-04"), "lift": True}
    price, low, high = model.predict(pd.DataFrame([row]), intervals=0.9).iloc[0]
    assert f"price {price:.4g} 90% interval: {low:.4g} to {high:.4g}" in words(form.answer).replace(",", "")
    assert "Gaps are filled" in words(form.answer)
    chart = base64.b64decode(re.search(r'svg\+xml;base64,([^"]+)', page(form.reasons))[1]).decode()
    assert "size = 7.5" in chart

    for change, refusal in (({"size": "big"}, "size takes a number"), ({"sold": "soon"}, "sold takes a date")):
        form.reset.click()
        fill(form.fields, **change)
        assert (refusal in words(form.answer), answers(form.answer), words(form.reasons)) == (True, [], "")
    assert text(screen.notices.error) == ""


def test_the_form_keeps_its_values_and_follows_the_weights_as_training_goes_on(plain):
    bench, screen = plain(data=(data := nk.data.sample("penguins")))
    assert titles(view(screen, "Predict")) == ["File"]
    train(screen, 1)
    form = way(view(screen, "Predict"), "Form")
    form.example.click()
    held_out = data.test.raw[data.test.raw["body_mass_g"] == float(form.fields.value[4])]
    row = held_out[held_out["bill_length_mm"] == float(form.fields.value[1])]
    for _ in range(2):
        chances = bench.model.predict(row, probabilities=True).iloc[0]
        assert f"Adelie {chances['probability_Adelie']:.1%}" in words(form.answer)
        train(screen, 1)


def test_a_text_classifier_shades_the_words_of_a_typed_text(opened):
    texts = [f"the {thing} was {word} that day" for thing in ("soup", "tea", "room") for word in ("good", "bad")] * 9
    frame = pd.DataFrame({"review": texts, "mood": ["glad", "sad"] * 27})
    data = nk.data.table(frame, target="mood", kinds={"review": "text"})
    form = way(opened(fitted(data, epochs=20))[0], "Form")
    assert "Type a text" in words(form.answer)
    fill(form.fields, review="a bad <i>tea")
    assert answers(form.answer) == ["sad"]
    shares = {word: float(x) for x, word in re.findall(r'title="(\S+)">(\S+?)</span>', page(form.reasons))}
    assert (max(shares, key=shares.get), "&lt;i&gt;tea" in shares) == ("bad", True)


def test_a_graph_gets_a_field_for_each_number_and_an_answer_for_each_output(opened):
    a, b = nk.Input((2,), name="a"), nk.Input((1,), name="b")
    h = nk.Concatenate()([a, b])
    model = nk.Model([a, b], {"cost": nk.Dense(1)(h), "kind": nk.Dense(3, activation="softmax")(h)}, device="numpy")
    model.fit([np.ones((2, 2)), np.ones((2, 1))], [np.ones(2), np.arange(2)], progress=False)
    form = way(opened(model)[0], "Form")
    fill(form.fields, **{"a[1]": "2", "b[0]": "-1"})
    found = model.predict([np.array([[0, 2]]), np.array([[-1]])])
    assert answers(form.answer) == [f"{found['cost'].item():.4g}", str(found["kind"].argmax())]


@pytest.mark.parametrize(
    "form", ["sample", *(pytest.param(x, marks=pytest.mark.slow) for x in ("dark ink", "columns"))]
)
def test_drawn_digits_are_read_wherever_they_are_on_the_pad(opened, form):
    data = nk.data.sample("digits")
    x, y = np.asarray(data.train.x), data.train.y
    if form == "dark ink":
        data = nk.data.arrays(255 - 255 * x, y, scale=False)
    elif form == "columns":
        data = nk.data.table(pd.DataFrame(16 * x.reshape(-1, 64)).add_prefix("p").assign(digit=y), target="digit")
    first = [nk.Rescaling(1 / 255, offset=-0.7)] * (form == "dark ink") + [nk.GaussianNoise(1)] * (form == "columns")
    pane = opened(fitted(data, *first, nk.Flatten(), nk.Dense(32, activation="relu"), epochs=12))[0]
    assert titles(pane)[0] == "Draw"
    pad, read = way(pane, "Draw"), []
    for digit, strokes in enumerate(DIGITS):
        pad.pad.value = [(np.array(each) * (0.3 + digit / 15) + digit).tolist() for each in strokes]
        read += answers(pad.answer)
    assert sum(map(str.__eq__, read, "0123456789")) >= 8, read
    assert (pictures(pad.answer)[0].mean() > 128) == (form == "dark ink")
    pad.clear.click()
    assert "Draw a digit" in words(pad.answer)


def test_dropped_pictures_are_paged_with_their_classes_and_maps(opened):
    model = fitted(KINDS["images"](), nk.Conv2D(2, 1), nk.Flatten())
    pane, screen = opened(model)
    mode, paths = way(pane, "Pictures"), sorted(Path("pictures/a").iterdir())[:7]
    upload_files(mode.drop, {each.name: each.read_bytes() for each in paths} | {"broken.png": b"no"})
    shown, names = answers(mode.sheet), re.findall(r"\d+\.png", words(mode.sheet))
    assert shown == model.predict([f"pictures/a/{each}" for each in names])["label"].tolist()
    assert (len(shown), words(mode.sheet).count("Saliency Grad-CAM")) == (6, 6)
    np.testing.assert_array_equal(pictures(mode.sheet)[0][..., 0], Image.open(f"pictures/a/{names[0]}"))
    assert ("broken.png" in text(mode.warnings), "upload" in text(mode.warnings)) == (True, False)
    mode.pager.later.click()
    assert (len(answers(mode.sheet)), text(mode.pager.place)) == (1, "Pictures 7 to 7 of 7")
    upload(mode.drop, "notes.png", b"no")
    assert ("not an image" in text(screen.notices.error), len(answers(mode.sheet))) == (True, 1)


@pytest.mark.parametrize("from_files", [True, False])
def test_a_mask_tints_just_its_own_pixels(opened, from_files):
    data = KINDS["masks"]()
    model = nk.Sequential([nk.Conv2D(1, 1, activation="sigmoid")], device="numpy")
    model.fit(*[data] if from_files else [data.train.x[:], data.train.y[:]], progress=False)
    model.set_weights([np.full((1, 1, 1, 1), 20.0), np.array([-10.0])])
    mode = way(opened(model)[0], "Masks")
    upload(mode.drop, "new.png", png(pixels := np.uint8(200) * np.tri(4, dtype=np.uint8)))
    covered = pictures(mode.sheet)[1][25::50, 25::50]
    np.testing.assert_array_equal(np.ptp(covered, axis=-1) > 0, pixels > 0)
    assert "62.5%" in words(mode.sheet)


def test_sounds_have_a_player_and_their_classes(opened):
    model = fitted(KINDS["sounds"](), nk.Flatten())
    mode = way(opened(model)[0], "Sounds")
    upload(mode.drop, "new.wav", Path("tones/b/1.wav").read_bytes())
    chance = model.predict("tones/b/1.wav", probabilities=True)["probability_b"].item()
    assert (f"b {chance:.1%}" in words(mode.sheet), "<audio" in page(mode.sheet)) == (True, True)


def test_a_prompt_is_continued_as_generate_does_with_the_seed_that_is_shown(opened):
    model = fitted(KINDS["text"](), nk.Embedding(4, 2), nk.Flatten())
    pane, screen = opened(model)
    mode = way(pane, "Prompt")
    fill(mode.fields, Prompt="ab", Length="20")
    mode.generate.click()
    seed = int(re.search(r"seed (\d+)", words(mode.written))[1])
    assert f"<b>ab</b>{model.generate('ab', length=20, seed=seed)[2:]}</p>" in page(mode.written)
    fill(mode.fields, Prompt="abz", Length="1e9")
    mode.generate.click()
    assert ("has 'z'" in words(mode.next), "from 1 to 2,000" in text(screen.notices.error)) == (True, True)


def test_samples_are_new_at_each_press_and_follow_the_sliders(opened):
    model, decoder = vae("numpy")
    model.fit(np.ones((2, 8, 8, 1)), np.ones((2, 64)), progress=False)
    pane = opened(model)[0]
    mode = way(pane, "Samples")
    before = pictures(mode.many)
    mode.again.click()
    assert (len(before), np.array_equal(before, pictures(mode.many))) == (40, False)
    fill(mode.fields, **{"code 2": "2.5"})
    expected = 255 * decoder.predict(np.array([[0, 2.5]])).reshape(8, 8)
    np.testing.assert_allclose(pictures(mode.one)[0], expected, atol=0.6)
    upload(way(pane, "Pictures").drop, "new.png", png(np.full((8, 8), 255, np.uint8)))
    expected = 255 * model.predict(np.ones((1, 8, 8, 1))).reshape(8, 8)
    np.testing.assert_allclose(pictures(pane.modes["Pictures"].sheet)[1], expected, atol=0.6)

    pane = opened(gan(Contest())[0])[0]
    assert (titles(pane), "1,000 samples" in words(way(pane, "Samples").many)) == (["Samples", "File"], True)


def test_a_files_rows_are_paged_and_rounded_but_written_in_full(opened):
    model = fitted(KINDS["classes"]())
    pd.concat([KINDS["classes"]().train.raw.assign(code=0.123456789)] * 2).to_csv("new.csv", index=False)
    pane = predict(opened(model)[1], "new.csv")
    pane.probabilities.value, pane.keep.value = True, ["code"]
    pane.pager.later.click()
    expected = model.predict("new.csv", probabilities=True)["probability_low"]
    assert columns(pane)["probability_low"]["cells"] == [f"{each:.3f}" for each in expected[30:60]]
    assert (columns(pane)["code"]["cells"][0], text(pane.pager.place)[:13]) == ("0.123456789", "Rows 31 to 60")
    pane.writer.save.click()
    np.testing.assert_allclose(pd.read_csv("new-predictions.csv")["probability_low"], expected, rtol=1e-6)
