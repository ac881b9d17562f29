"""`nk.auto` on tables with free text, and a text base on the screen."""

import numpy as np
import pytest

import netkiln as nk
from netkiln.errors import FileError
from netkiln.recipes import texts
from netkiln.recipes.trainer import Trainer
from pretrained.sentences import small_encoder
from reviews import reviews
from widgets.conftest import plain, runs_elsewhere, show  # noqa: F401
from widgets.data_driver import predict
from widgets.screen_driver import facts, text, train

# ruff: noqa: F811 (the fixtures are imported)


def quick(data, **options):
    model = nk.auto(data, **{"effort": 0.1, "device": "numpy", "progress": False} | options)
    return model, " ".join(model.notes["auto"]["reasons"])


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Which has a small network with random weights under every name."""
    folder = small_encoder(tmp_path / "encoder")
    monkeypatch.setattr(Trainer, "_fetched", lambda *_: nk.pretrained(folder))


def test_offline_it_learns_a_bag_of_words_and_says_so(monkeypatch):
    def fail(*_):
        raise FileError("The hub cannot be reached.")

    monkeypatch.setattr(Trainer, "_fetched", fail)
    model, said = quick(data := nk.data.table(reviews(300)[["review", "liked"]], target="liked"), effort=0.5)
    assert "cannot be reached" in said
    assert "bag of words" in said
    assert model.evaluate(data)["accuracy"] > 0.9


def test_it_learns_from_a_text_that_the_loader_left_out_and_from_the_other_columns():
    frame = reviews(300)
    frame["worth"] = 2.0 * (frame.pop("liked") == "yes") + (frame["price"] - 20) / 5  # each has a variance of 1
    model, said = quick(data := nk.data.table(frame, target="worth"), pretrained=False, effort=0.03)
    assert "other columns" in said
    assert model.evaluate(data)["r2"] > 0.7
    again = nk.Sequential([each.replace() for each in model.layers], device="numpy")
    again.fit(data, epochs=1, progress=False)
    assert again.preprocessing.columns == model.preprocessing.columns == ["price", "shop", "review"]


def test_a_text_that_says_nothing_is_left_out():
    frame = reviews(300).assign(liked=lambda rows: abs(rows["price"] - 20) > 3)
    model, _ = quick(nk.data.table(frame, target="liked"), pretrained=False, effort=0.03)
    assert model.preprocessing.columns == ["price", "shop"]


def test_a_text_that_does_not_fit_in_memory_is_left_out(monkeypatch):
    data = nk.data.table(reviews(100), target="liked")
    monkeypatch.setattr("netkiln.data.limits.memory_allowance", lambda: 50_000)
    model, said = quick(data, effort=0.01)
    assert ("would not fit" in said, model.preprocessing.columns) == (True, ["price", "shop"])


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(("gain", "first"), [(texts._CLEAR_GAIN, "BagOfWords"), (0, "TextBase")])
def test_the_encoder_gives_way_only_to_a_bag_that_is_clearly_better(monkeypatch, gain, first):
    monkeypatch.setattr(texts, "_CLEAR_GAIN", gain)
    model, said = quick(nk.data.table(reviews(150)[["review", "liked"]], target="liked"))
    assert "by MiniLM" in said
    assert type(model.layers[0]).__name__ == first


@pytest.mark.usefixtures("hub")
def test_with_more_effort_the_encoder_is_fine_tuned_beside_other_columns(monkeypatch):
    monkeypatch.setattr(texts, "_TUNING_EFFORT", 0)
    monkeypatch.setattr(texts, "_CLEAR_GAIN", 0)
    monkeypatch.setattr(texts, "_loss", lambda model, _: 1 / sum(x.size for x in model._network.trainable()))
    model, said = quick(nk.data.table(reviews(40).assign(title=reviews(40, 1)["review"]), target="liked"), effort=0.02)
    assert "Unfreezing the last 2 blocks" in said
    first = nk.Sequential([nk.pretrained(model.layers[0].source)], input_shape=(20,), device="numpy").named_weights()
    changed = {
        name.split("/")[1] for name, each in first.items() if not np.array_equal(each, model.named_weights()[name])
    }
    assert changed == {"block_1", "block_2"}


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("The café was closed, and it is a shame.", "MiniLM"),
        ("Braund, Mr. Owen Harris", "MiniLM"),
        ("Der Akku ist nicht gut", "Multilingual MiniLM"),
        ("La batería no dura nada", "Multilingual MiniLM"),
        ("电池太差了, iPhone", "Multilingual MiniLM"),
    ],
)
def test_other_languages_get_the_multilingual_encoder(text, title):
    assert texts._encoder_for([text]).title == title


def test_a_text_base_gets_a_card_trains_and_predicts_a_file_of_lines(plain, tmp_path):
    reviews(40)[["review", "liked"]].to_csv("rows.csv", index=False)
    layers = [nk.pretrained(small_encoder(tmp_path / "encoder")), nk.Dense(2, activation="softmax")]
    bench, screen = plain(data="rows.csv", model=nk.Sequential(layers, device="numpy"))
    train(screen, 1)
    assert text(screen.notices.error) == ""
    assert "features 12" in facts(screen.stack.cards[0])
    (tmp_path / "new.txt").write_text("great, really\nawful\n")
    assert "2 predictions" in text(predict(screen, tmp_path / "new.txt").status)
    exec(bench.code(), made := {})
    assert made["model"].preprocessing.to_config() == bench.model.preprocessing.to_config()


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(
    ("spelled", "kinds", "is_fetched"),
    [(str.title, None, False), (str.title, {"review": "text"}, True), (str.upper, None, True)],
)
def test_no_encoder_is_fetched_for_names_unless_they_are_asked_for(spelled, kinds, is_fetched):
    frame = reviews(60).assign(review=lambda rows: rows["review"].map(spelled))
    _, said = quick(nk.data.table(frame, target="liked", kinds=kinds, split=(0.85, 0, 0.15)), effort=0.01)
    assert ("by MiniLM" in said, "looks like names" in said) == (is_fetched, not is_fetched)
