"""A table's columns of free text."""

import warnings

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import netkiln as nk
from netkiln.data.encoding.bag import Bag, words_of
from netkiln.data.tables.texts import text_columns, with_texts
from reviews import reviews


def test_a_bag_weighs_words_and_pairs_as_scikit_learn_does():
    texts = list(reviews(150)["review"])
    bag = Bag.fit(texts)
    theirs = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(texts)
    assert sorted(bag.words) == list(theirs.get_feature_names_out())
    new = ["Great great GREAT phone, I think!", "the unheard battery is awful", ""]
    expected = theirs.transform(new).toarray()[:, [theirs.vocabulary_[each] for each in bag.words]]
    np.testing.assert_allclose(bag.encode(new)[:, : len(bag.words)], expected, atol=1e-4)


def test_a_new_word_is_known_by_its_parts():
    bag = Bag.fit(["broken", "broke", "lovely", "loved"])
    (row,) = bag.encode(["unbroken"])
    assert {bag.terms[i] for i in np.flatnonzero(row)} == {"-bro-", "-rok-", "-oke-", "-brok-", "-roke-", "-broke-"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\u2019t   BUY!", "don ' t buy !"),
        ("Straße ÉTÉ e\u0301te\u0301", "strasse été été"),
        ("很好用ok", "很 好 用 ok"),
        ("बहुत अच्छा", "बहुत अच्छा"),
        ("love😍😍\u2764\ufe0f\0it", "love 😍 😍 \u2764 it"),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert words_of(text) == words.split()


def test_a_file_of_sentences_alone_trains_saves_and_predicts(tmp_path):
    reviews(400)[["review", "liked"]].to_csv(path := tmp_path / "reviews.txt", sep="\t", index=False, header=False)
    data = nk.data.table(path, target="column_2")
    model = nk.Sequential([nk.Dense(2, activation="softmax")], device="numpy", seed=0)
    model.fit(data, epochs=15, optimizer=nk.Adam(0.05), progress=False)
    assert model.evaluate(data)["accuracy"] > 0.9
    model.save(saved := tmp_path / "model.h5")
    with h5py.File(saved) as file:
        assert file.attrs["format_version"] == 2
    loaded, texts = nk.load(saved, device="numpy"), ["a great case", "awful, " * 50_000, "", None]
    assert list(loaded.predict(texts)["column_2"][:2]) == ["yes", "no"]
    pd.testing.assert_frame_equal(loaded.predict(texts, probabilities=True), model.predict(texts, probabilities=True))
    with pytest.warns(nk.NetkilnWarning, match="1 text with no word that training saw"):
        loaded.predict(["很好用"])
    with pytest.raises(nk.NetkilnError, match="put it in a list"):
        loaded.predict("a great case")


def test_a_table_that_has_other_inputs_takes_its_text_only_when_asked():
    frame = reviews()
    plain, declared = (nk.data.table(frame, target="liked", kinds=kinds) for kinds in (None, {"review": "text"}))
    assert (plain.input_shape, text_columns(plain)) == ((3,), ["review"])
    assert "Pass kinds={'review': 'text'}" in "\n".join(plain.report)
    taken = with_texts(plain, None, "")
    np.testing.assert_array_equal(taken.test.x, np.roll(declared.test.x, 3, axis=1))
    assert not text_columns(nk.data.table(frame, target="liked", inputs=["price"]))
    assert not text_columns(nk.data.table(frame, target="liked", kinds={"review": "category"}))


def test_text_among_the_inputs_stays_a_category_where_it_was_one():
    with pytest.warns(nk.NetkilnWarning) as caught:
        few = nk.data.table(reviews(), target="liked", inputs=["review"])
    assert "looks like free text" in str(caught[0].message)
    assert (few.preprocessing.inputs[0].kind, text_columns(few)) == ("category", ["review"])
    assert nk.data.table(reviews(3000), target="liked", inputs=["review"]).preprocessing.inputs[0].kind == "text"


def test_the_rows_numbers_give_way_to_the_text():
    data = nk.data.table(reviews()[["review", "liked"]].reset_index(), target="liked")
    assert data.preprocessing.columns == ["index"]
    assert with_texts(data, None, "").preprocessing.columns == ["review"]


def test_text_without_spaces_is_found():
    letters = np.random.default_rng(0).choice(list("很好用不坏手机电池太差了"), (60, 12))
    data = nk.data.table(pd.DataFrame({"text": map("".join, letters), "y": [0, 1] * 30}), target="y")
    assert "text: 好" in data.preprocessing.input_names


def test_the_bag_comes_from_the_training_rows_alone():
    frame = reviews()[["review", "liked"]]
    data = nk.data.table(frame, target="liked")
    frame.loc[data.test.raw.index.union(data.validation.raw.index), "review"] += " secret"
    assert nk.data.table(frame, target="liked").preprocessing.to_config() == data.preprocessing.to_config()


def test_a_table_on_disk_takes_its_text_as_one_in_memory_does(tmp_path):
    reviews().to_csv(path := tmp_path / "reviews.csv", index=False)
    small, large = (with_texts(nk.data.table(path, target="liked", on_disk=x), None, "") for x in (False, True))
    order = np.argsort(small.test.raw.index)
    np.testing.assert_allclose(large.test.x[:], small.test.x[order], atol=1e-6)


@pytest.mark.parametrize("damage", [{"words": []}, {"rarity": [1.0]}, {"subwords": ["great"]}, {"words": [1]}])
def test_a_damaged_bag_is_refused(damage):
    config = nk.data.table(reviews()[["review", "liked"]], target="liked").preprocessing.to_config()
    config["inputs"][0]["bag"] |= damage
    with pytest.raises(nk.NetkilnError, match="damaged"):
        nk.data.preprocessing_from_config(config)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", 'great, really\r\n\r\n"awful", it is\n'),
        ("named.txt", 'Review\ngreat, really\n"awful", it is'),
        ("column.csv", 'review\n"great, really"\n"""awful"", it is"\n'),
        ("table.txt", 'id,review\n1,"great, really"\n2,"""awful"", it is"\n'),
    ],
)
def test_a_text_to_predict_does_not_end_at_its_comma(tmp_path, name, content):
    known = nk.data.table(reviews()[["review", "liked"]], target="liked").preprocessing
    (tmp_path / name).write_text(content)
    assert list(known.read(tmp_path / name)["review"]) == ["great, really", '"awful", it is']


def test_taking_in_the_text_does_not_warn_again_of_what_the_loader_has_said():
    frame = reviews(100)
    frame.loc[::5, ["price", "review"]] = None
    frame.loc[nk.data.table(frame, target="liked").validation.raw.index[0], "shop"] = "east"
    with pytest.warns(nk.NetkilnWarning, match="'east'"):
        data = nk.data.table(frame, target="liked")
    assert any(each.startswith("Gaps are filled") for each in data.report)
    with warnings.catch_warnings(action="error"):
        known = with_texts(data, None, "BagOfWords").preprocessing
    assert known.columns == ["price", "shop", "review"]

    without_price = nk.data.table(frame.assign(shop="north"), target="liked", inputs=["shop"])
    with pytest.warns(nk.NetkilnWarning, match="Gaps are filled .* 'price'"):  # which its loader had no cause to say
        without_price.encoded_with(known)


def test_texts_of_which_a_few_repeat_often_are_not_quietly_taken_as_categories():
    texts = ["nothing more to add here"] * 70 + [f"the item number {i} was fine" for i in range(30)]
    with pytest.warns(nk.NetkilnWarning, match="looks like free text.*kinds="):
        nk.data.table(pd.DataFrame({"remark": texts, "liked": ["yes", "no"] * 50}), target="liked", split=(1, 0, 0))
