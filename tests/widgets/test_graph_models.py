"""Graphs, models inside models and steps of the user's own on the screen."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import netkiln as nk
from widgets.data_driver import open_path, predict, view
from widgets.screen_driver import add_layer, step, stop, text, train, type_into, visible, wait_for_status

RANDOM = np.random.default_rng(0)
ARRAYS = {"table": RANDOM.normal(size=(40, 3)), "ids": RANDOM.integers(5, size=(40, 4))}
ARRAYS |= {"price": ARRAYS["table"].sum(1), "sold": (ARRAYS["ids"][:, 0] > 2).astype(int)}


def shop(device="numpy"):
    table, ids = nk.Input((3,), name="table"), nk.Input((4,), name="ids", dtype="int32")
    twice = nk.Dense(3, activation="tanh", name="twice")
    h = nk.Concatenate()([twice(twice(table)), nk.Flatten()(nk.Embedding(5, 2)(ids))])
    outputs = {"price": nk.Dense(1)(h), "sold": nk.Dense(1, activation="sigmoid")(h)}
    return nk.Model([table, ids], outputs, seed=0, device=device)


def skip(name="<b>it's</b>"):
    x = nk.Input((2,))
    inner = nk.Sequential([nk.Dense(2, activation="tanh")], name="inner")
    return nk.Model(x, nk.Dense(2, activation="softmax", name=name)(x + inner(inner(x))), seed=0, device="numpy")


def assert_script_repeats(bench, **variables):
    exec(bench.code(), variables)
    np.testing.assert_equal(variables["model"].named_weights(), bench.model.named_weights())
    return variables


def test_a_graph_has_a_card_for_each_layer_and_says_which_arrays_it_needs(plain):
    bench, screen = plain(model=shop())
    assert [card.form.cls for card in screen.stack.cards] == [*map(type, bench.model.layers)]
    assert not any(map(visible, [screen.stack.add, screen.stack.cards[1].up]))
    assert text(screen.stack.total) == "In all: 46 weights"
    assert "needs arrays named 'table' and 'ids'" in text(screen.status.words).replace("', '", "' and '")

    screen.data.source.value = "penguins"
    assert "needs arrays named" in text(screen.stack.problem)
    assert (screen.controls.train.disabled, visible(screen.stack.fix)) == (True, False)


@pytest.mark.parametrize("given", ["npz", "hdf5", "dict", "pair"])
def test_named_arrays_are_split_and_each_output_is_scored_beside_a_guess(plain, given):
    x, y = ({name: ARRAYS[name] for name in names} for names in (("table", "ids"), ("price", "sold")))
    np.savez("shop.npz", **ARRAYS)
    with h5py.File("shop.h5", "w") as file:
        file.update(ARRAYS)
    data = {"npz": "shop.npz", "hdf5": "shop.h5", "dict": ARRAYS, "pair": (x, y)}[given]
    bench, screen = plain(data=data, model=shop())
    train(screen, 2)
    script = assert_script_repeats(bench, your_arrays=data)
    parts = [script[name][1]["price"] for name in ("train", "validation", "test")]
    assert ([*map(len, parts)], sorted(np.concatenate(parts))) == ([28, 6, 6], sorted(ARRAYS["price"]))

    (inputs, actual), status = script["test"], text(screen.status.words)
    predicted = bench.model.predict(inputs)
    ours, guess = (np.sqrt(np.mean((x - actual["price"]) ** 2)) for x in (predicted["price"][:, 0], parts[0].mean()))
    assert f"Test RMSE {ours:.4g} for price; always guessing the mean gets {guess:.4g}." in status
    ours, guess = np.mean((predicted["sold"][:, 0] > 0.5) == actual["sold"]), np.mean(actual["sold"] == 0)
    assert f"Test accuracy {ours:.1%} for sold; always guessing the commonest class gets {guess:.1%}." in status


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ids": None}, "has no array named 'ids'"),
        ({"price": None, "sold": None}, "has no array named 'price'"),
        ({"price": np.zeros(39)}, "'table' has 40 and 'price' has 39"),
        ({"sold": np.array(["no"] * 40)}, "Number classes from 0"),
        ({"table": np.zeros((40, 7))}, "table"),
    ],
)
def test_arrays_that_do_not_suit_are_explained(plain, change, words):
    model = shop()
    bench, screen = plain(
        data={name: each for name, each in (ARRAYS | change).items() if each is not None}, model=model
    )
    assert words in text(screen.data.problem) + text(screen.stack.problem)
    assert (screen.controls.train.disabled, bench.model) == (True, model)


def test_an_output_without_targets_is_left_out_with_a_warning(plain):
    bench, screen = plain(data={name: ARRAYS[name] for name in ("table", "ids", "sold")}, model=shop())
    assert "no targets for 'price'" in text(view(screen).doubts)
    train(screen, 1)
    assert bench.model.loss == {"price": None, "sold": "binary_cross_entropy"}


def test_a_graph_is_reset_kept_restored_saved_exported_and_predicts(plain):
    np.savez("shop.npz", **ARRAYS)
    model = shop()
    inputs = {name: ARRAYS[name] for name in ("table", "ids")}
    model.fit(inputs, {name: ARRAYS[name] for name in ("price", "sold")}, loss_weights={"sold": 2}, progress=False)
    model.save("shop.nk.h5")
    bench, screen = plain(data="shop.npz")
    open_path(screen, "shop.nk.h5")  # after its data
    wait_for_status(screen, "may have been trained on those rows")
    assert "loss weights (2.0 for sold)" in text(screen.settings.in_code)
    screen.controls.reset.click()
    np.testing.assert_equal(bench.model.get_weights(), shop().get_weights())
    screen.stack.cards[0].freeze.click()
    step(screen, 2)
    stop(screen)
    np.testing.assert_equal(bench.model.get_weights()[0], shop().get_weights()[0])
    assert_script_repeats(bench)
    scores = text(screen.status.words).partition("\n")[2]
    bench.save_setup("shop.nk.json")
    bench.close()

    for way in ("restore", "runs", "set-up"):
        other, screen = plain(data="shop.nk.json") if way == "set-up" else plain()
        if way == "set-up":
            step(screen, 2)
            stop(screen)
        else:
            (screen.notices.restore if way == "restore" else view(screen, "Runs").open).click()
        wait_for_status(screen, scores)
        np.testing.assert_equal(other.model.get_weights(), bench.model.get_weights())

    predict(screen, "shop.npz").writer.save.click()
    np.testing.assert_allclose(
        pd.read_csv("shop-predictions.csv")["sold"], other.model.predict(inputs)["sold"][:, 0], 1e-6
    )
    screen.save.path.value = "again.nk.h5"
    screen.save.save.click()
    assert 'model.predict({"table": x1, "ids": x2})' in screen.save.code.text
    view(screen, "Export").writers["ONNX"].save.click()
    assert (text(screen.notices.error), Path("shop.onnx").exists()) == ("", True)


def test_a_graph_with_one_way_trains_on_a_dataset_and_its_names_stay_text(plain):
    bench, screen = plain(data=nk.data.sample("two-spirals"), model=skip())
    assert screen.stack.cards[-1].name.value == "<b>it's</b>"
    assert "<summary>1 layer inside" in screen.stack.cards[0].inner.value
    train(screen, 1)
    type_into(screen.settings.start_form, "seed", "1")
    assert text(screen.notices.weights) == "Every layer keeps its trained weights."
    train(screen, 1)
    assert f"Test accuracy {bench.model.evaluate(bench.data)['accuracy']:.1%}" in text(screen.status.words)
    assert_script_repeats(bench, your_data=bench.data)


def test_a_frozen_base_under_a_new_head_is_one_card_and_keeps_its_weights(plain):
    base = skip("top")
    base.fit(RANDOM.normal(size=(8, 2)), np.arange(8) % 2, progress=False)
    base.trainable, learned = False, base.get_weights()
    nk.Sequential([base, nk.Dense(2, activation="softmax")], device="numpy", seed=3).save("head.nk.h5")
    bench, screen = plain(model="head.nk.h5")
    screen.data.source.value = "two-spirals"
    assert [text(card.facts).partition(" · ")[0] for card in screen.stack.cards] == ["12 frozen weights", "6 weights"]
    train(screen, 1)
    for change in (
        lambda: add_layer(screen, "Dropout"),
        screen.controls.reset.click,
        lambda: type_into(view(screen).forms["splitting"], "split_seed", "1"),
    ):
        change()
        train(screen, 1)
        np.testing.assert_equal(bench.model.get_weights()[:4], learned)
    screen.stack.cards[0].freeze.click()
    type_into(screen.stack.cards[0].form, "as_in_prediction", True)
    train(screen, 1)
    assert not np.array_equal(bench.model.get_weights()[0], learned[0])
    assert assert_script_repeats(bench)["model"].layers[0].as_in_prediction
    bench.save_setup("head.nk.json")
    assert plain(data="head.nk.json")[0].model.fingerprint == bench.model.fingerprint


@pytest.mark.parametrize("name", ["2.15_seed_21.h5", "3.5_seed_11.keras"])
def test_a_keras_graph_opens_and_its_script_builds_it_again(plain, name):
    bench, screen = plain(data=Path(__file__).parents[1] / "formats/earlier_keras" / name)
    fingerprint = bench.model.fingerprint
    assert [card.name.placeholder for card in screen.stack.cards] == [x._built.name for x in bench.model.layers]
    screen.controls.reset.click()
    assert assert_script_repeats(bench)["model"].fingerprint == fingerprint


class Contest(nk.TrainingStep):
    def losses(self, model, x, y, context):
        fake, real = model(context.normal((x.shape[0], 3))), model["critic"](x)
        return {"maker": nk.ops.softplus(-fake), "critic": nk.ops.softplus(fake) + nk.ops.softplus(-real)}


def test_a_model_trains_with_its_own_step_and_optimizers_or_says_why_not(plain):
    maker = nk.Sequential([nk.Dense(2)], input_shape=(3,), name="maker")
    model = nk.Sequential([maker, nk.Sequential([nk.Dense(1)], name="critic")], device="numpy", seed=0)
    optimizers = {"maker": nk.SGD(0.3), "critic": nk.SGD(0.1)}
    model.fit(np.zeros((4, 2)), step=Contest(), optimizer=optimizers, progress=False)
    bench, screen = plain(model=model)
    screen.data.source.value = "penguins"
    assert "its own step, Contest, which cannot use this data" in text(screen.stack.problem)
    screen.data.source.value = "two-spirals"
    assert not visible(screen.settings.optimizer)
    screen.controls.reset.click()
    train(screen, 2)
    assert "Test loss" in text(screen.status.words)
    assert len(bench.model.history["critic_loss"]) == 2
    assert_script_repeats(bench, Contest=Contest)
