"""The live plots of graphs, of models without targets, and of steps of one's own."""

import base64
import io
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import netkiln as nk
from training.graph_problems import PRICE, SERIES, SOLD, TABLE, X, Y, two_way
from training.test_own_steps import Adversarial, Squares, gan, optimizers

pytest.importorskip("anywidget")
from netkiln.training.watching import trail
from netkiln_widgets.plots import page
from widgets.plot_driver import LISTED, choose, listed, sent

RANDOM = np.random.default_rng(0)
IMAGES, REAL = RANDOM.random((10, 4, 6, 1)).astype("float32"), RANDOM.normal(size=(12, 4))
ALWAYS = ["Loss", "Heat maps", "Histograms", "Gradients"]


@pytest.fixture
def fitted(cell, monkeypatch):
    """Fits in a cell, and returns the panel and the still. The usual plots and `titles` must all be drawn."""
    monkeypatch.setattr(trail, "_ALLOWANCE", 1e9)
    monkeypatch.setattr(
        page, "_item", lambda *_: {}
    )  # Bokeh's figures take most of the time; the browser's tests see them

    def fitted(titles, model, *data, **options):
        with cell() as outputs:
            model.fit(*data, **options)
        panel = cell.panels[-1]
        offered = [each for views in panel.views.values() for each in views]
        assert listed(offered) == [*ALWAYS, *titles]
        for title in [*sorted({*offered} - LISTED), *titles, *ALWAYS[::-1]]:
            panel.go_to(title)
            assert (panel.page, panel.placeholder) == (title, "")
        assert not any("could not" in each for each in panel.hints)
        return panel, outputs[0]

    return fitted


def captions(panel, title):
    panel.go_to(title)
    return [each["caption"] for each in panel.figures]


def gallery(panel):
    """The pixels of each line, from 0 to 1."""
    panel.go_to("Images")
    opened = lambda address: Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))  # noqa: E731
    return {x["text"]: np.array([opened(each) for each in x["images"]]) / 255 for x in panel.frame["images"]}


def test_two_inputs_and_two_outputs_each_have_their_own_plots(fitted):
    model, titles = two_way(), ["Gradient by lag", "Against actual", "Confusion matrix", "Activations", "States"]
    panel, still = fitted(titles, model, X, Y, validation_data=(X, Y), metrics=["rmse", "recall"], epochs=2)
    history, answers = model.history, model.predict(X)
    shown = ["Total loss", "price: Loss", "price: RMSE, in the target's units", "sold: Loss", "sold: Recall of class 1"]
    assert captions(panel, "Loss") == shown
    for key, values in history.items():
        np.testing.assert_allclose(sent(panel, key, "value"), values, rtol=1e-6)
    scores = (
        f"validation: price RMSE {history['val_price_rmse'][-1]:.4g}, sold loss {history['val_sold_loss'][-1]:#.3g}"
    )
    assert scores in panel.status

    assert captions(panel, "Against actual")[0] == "price: 40 validation rows"
    np.testing.assert_allclose(sent(panel, "against actual", "predicted"), answers["price"][:, 0], atol=1e-5)
    assert captions(panel, "Confusion matrix")[0] == "sold: 40 validation rows, by class"
    assert panel.note == f"Accuracy {np.mean((answers['sold'][:, 0] > 0.5) == SOLD):.1%}"

    row = int(np.argmin([len(each) for each in SERIES]))
    choose(panel, Row=row)
    shown = captions(panel, "Activations")
    assert [*shown[:2], shown[-1]] == ["Input table (3)", "Input series (2 × 2)", "Output sold, from dense_3 (1)"]
    np.testing.assert_array_equal(sent(panel, "input x['table']", "value"), TABLE[row])
    np.testing.assert_array_equal(sent(panel, "input x['series']", "image"), SERIES[row].T)
    assert f"price {PRICE[row]:.4g}, predicted {answers['price'][row, 0]:.4g}; sold {SOLD[row]}" in panel.note
    panel.go_to("Gradient by lag")
    np.testing.assert_allclose(sent(panel, "lags of gru_1", "value"), model.gradient_by_lag(X, Y)["gru_1"], rtol=1e-4)

    assert still["text/plain"].startswith("table, series → 7 layers → price, sold: ")
    svg = ElementTree.fromstring(base64.b64decode(still["text/html"].split("base64,")[1].split('"')[0]))
    assert [chart[0].text for chart in svg] == ["Total loss", "price: RMSE, in the target's units", "sold: Loss"]


def test_an_output_is_chosen_among_those_of_its_kind_and_one_without_a_loss_is_left_out(fitted):
    x, rows = nk.Input((2,)), TABLE[:, :2]
    outputs = {"free": nk.Dense(1)(x), "<b>\x01": nk.Dense(1, activation="sigmoid")(x)}
    model = nk.Model(x, outputs | {"kind": nk.Dense(3, activation="softmax")(x)}, device="numpy", seed=0)
    y, titles = {"<b>\x01": SOLD, "kind": np.arange(40) % 3}, ["Decision boundary", "Confusion matrix", "Activations"]
    panel, still = fitted(titles, model, rows, y, loss={"free": None})
    assert "<b>" not in still["text/html"]
    ElementTree.fromstring(base64.b64decode(still["text/html"].split("base64,")[1].split('"')[0]))
    choose(panel, Output=1)
    assert captions(panel, "Decision boundary") == ["kind: Predicted class"]
    assert [label for _, label in panel.controls[0]["choices"]] == ["<b>\x01", "kind"]
    assert len(sent(panel, "rows of class 2", "x")) == 13
    panel.go_to("Confusion matrix")
    assert panel.note == f"Accuracy {np.mean(model.predict(rows)['kind'].argmax(1) == y['kind']):.1%}"


def test_inside_shows_each_call_of_a_shared_layer_and_the_layers_that_a_layer_holds(fitted):
    class Twice(nk.Layer):
        def build(self, shape):
            self.inner = nk.Dense(3)

        def forward(self, x, context):
            return {"low": self.inner(x), "high": self.inner(2 * x)}

    encoder, a, b = nk.Sequential([nk.Dense(3)], name="encoder"), nk.Input((3,), name="a"), nk.Input((3,), name="b")
    halves = Twice()(encoder(a) - encoder(b))
    model = nk.Model([a, b], nk.Dense(1)(halves["low"] * halves["high"]), device="numpy", seed=0)
    panel, _ = fitted(["Against actual", "Activations"], model, [TABLE, -TABLE], PRICE)
    assert captions(panel, "Heat maps") == ["encoder/dense_1 (3 × 3)", "twice_1/inner (3 × 3)", "dense_1 (3 × 1)"]
    panel.go_to("Activations")
    kernel, bias, inner, shift = model.get_weights()[:4]
    first, second = TABLE[0] @ kernel + bias, -TABLE[0] @ kernel + bias
    low, high = (each * (first - second) @ inner + shift for each in (1, 2))
    expected = {
        "encoder/dense_1": first,
        "encoder/dense_1, call 2": second,
        "twice_1/inner": low,
        "twice_1: high": high,
    }
    for name, values in (expected | {"twice_1/inner, call 2": high}).items():
        np.testing.assert_allclose(sent(panel, f"output of {name}", "value"), values, atol=1e-5)


def test_masks_stand_under_their_images_and_mistakes_are_counted_by_image(fitted):
    masks, x = (IMAGES[..., 0] * 3).astype(int), nk.Input((4, 6, 1))
    y = nk.Conv2D(3, 1, activation="softmax")(nk.Concatenate()([x, nk.Conv2D(2, 3, padding="same")(x)]))
    model = nk.Model(x, y, device="numpy", seed=0)
    panel, _ = fitted(["Images", "Confusion matrix", "Activations"], model, IMAGES, masks)
    choose(panel, From_row=2)
    lines, predicted = gallery(panel), model.predict(IMAGES).argmax(-1)
    np.testing.assert_allclose(lines["Input"], IMAGES[2:, ..., 0], atol=0.005)
    colours = np.array([lines["Actual"][masks[2:] == each][0] for each in range(3)])
    assert len(np.unique(colours, axis=0)) == 3
    np.testing.assert_array_equal(lines["Actual"], colours[masks[2:]])
    np.testing.assert_array_equal(lines["Predicted"], colours[predicted[2:]])
    panel.go_to("Confusion matrix")
    shares, worst = (predicted != masks).mean((1, 2)), panel.frame["mistakes"][0]
    assert (worst["text"], worst["details"]) == (
        f"{shares.max():.1%} of the pixels are wrong",
        f"index {shares.argmax()}",
    )


def test_a_loaders_masks_are_shown_as_they_were_drawn(fitted, tmp_path):
    masks = RANDOM.random((20, 4, 4)) < 0.3
    for folder, level in (("images", 90), ("masks", 255)):
        (tmp_path / folder).mkdir()
        for i, each in enumerate(masks):
            Image.fromarray((level * each).astype("uint8")).save(tmp_path / folder / f"{i:02}.png")
    data, model = nk.data.images(tmp_path, flip=True), nk.Sequential([nk.Conv2D(2, 1, activation="softmax")], seed=0)
    panel, _ = fitted(["Images", "Confusion matrix", "Activations"], model.to("numpy"), data)
    lines = gallery(panel)
    np.testing.assert_array_equal(lines["Actual"].any(-1), lines["Input"] > 0)
    panel.go_to("Confusion matrix")
    assert panel.note == f"Accuracy {model.history['val_accuracy'][-1]:.1%}"


def test_an_image_of_numbers_is_shown_a_channel_at_a_time_with_its_errors_by_image(fitted):
    model, y = nk.Sequential([nk.Conv2D(2, 1)], device="numpy", seed=0), np.concatenate([IMAGES, 1 - IMAGES], -1)
    panel, _ = fitted(["Images", "Against actual", "Activations"], model, IMAGES, y)
    choose(panel, Channel=1)
    np.testing.assert_allclose(gallery(panel)["Actual"], y[:8, ..., 1], atol=0.005)
    panel.go_to("Against actual")
    errors = np.sqrt(np.mean((model.predict(IMAGES) - y) ** 2, (1, 2, 3)))
    assert [each["details"] for each in panel.frame["errors"]] == [f"index {i}" for i in np.argsort(-errors)]
    assert panel.frame["errors"][0]["text"] == f"RMSE {errors.max():.4g}"


def test_a_model_without_targets_shows_its_reconstructions(fitted):
    class Reconstruction(nk.Layer):
        def forward(self, x, context):
            context.add_loss((x[0] - x[1]) ** 2)
            return x[1]

    x = nk.Input((4, 6, 1))
    code = nk.GRU(3)(nk.Reshape((4, 6))(x))
    y = Reconstruction()([x, nk.Reshape((4, 6, 1))(nk.Dense(24, activation="sigmoid")(code))])
    model = nk.Model(x, y, device="numpy", seed=0)
    lines = gallery(fitted(["Images", "Activations", "States"], model, IMAGES)[0])
    assert list(lines) == ["Input", "Output"]
    np.testing.assert_allclose(lines["Output"], model.predict(IMAGES)[:8, ..., 0], atol=0.005)


def test_a_gan_has_a_curve_for_each_loss_and_inside_follows_its_step(fitted):
    model, noise = gan(), REAL[:, :2] * 2
    panel, still = fitted(["Activations"], model, REAL, noise, step=Adversarial(), optimizer=optimizers(), epochs=2)
    assert captions(panel, "Loss") == ["Total loss", "maker: Loss", "critic: Loss"]
    assert f"maker loss {model.history['maker_loss'][-1]:#.3g}, critic loss" in panel.status
    assert still["text/plain"].startswith("maker → critic: 17 weights.")
    panel.go_to("Gradients")
    ratio = sent(panel, "update of maker/dense_1", "value") / sent(panel, "gradient of maker/dense_1", "value")
    assert ratio[-1] == pytest.approx(0.3 / np.sqrt(sum((x**2).sum() for x in model.get_weights()[:2])), rel=1e-3)
    choose(panel, Row=11)
    shown = ["x (4)", "y (2)", "maker/dense_1 (4)", "critic/dense_1 (1)", "critic/dense_1, call 2 (1)"]
    assert captions(panel, "Activations") == shown
    kernel, bias = model.get_weights()[2:]
    np.testing.assert_allclose(sent(panel, "output of critic/dense_1", "value"), model.predict(noise)[11], atol=1e-5)
    np.testing.assert_allclose(
        sent(panel, "output of critic/dense_1, call 2", "value"), REAL[11] @ kernel + bias, atol=1e-5
    )


def test_a_gan_on_a_loaders_images_shows_what_it_makes(fitted):
    class Unlabelled(Adversarial):
        def losses(self, model, x, y, context):
            return super().losses(model, x, None, context)

    maker = nk.Sequential([nk.Dense(64, activation="sigmoid"), nk.Reshape((8, 8, 1))], input_shape=(2,), name="maker")
    model = nk.Sequential([maker, nk.Sequential([nk.Flatten(), nk.Dense(1)], name="critic")], device="numpy", seed=0)
    data = nk.data.sample("digits")
    lines = gallery(fitted(["Images", "Activations"], model, data, step=Unlabelled(), batch_size=2000)[0])
    np.testing.assert_allclose(lines["x"], data.validation.x[:8, ..., 0], atol=0.005)
    assert len(np.unique(lines["maker"], axis=0)) == 8


def test_a_step_on_points_in_a_plane_shows_them_beside_those_that_it_makes(fitted):
    maker = nk.Sequential([nk.Dense(2)], input_shape=(2,), name="maker")
    model = nk.Sequential([maker, nk.Sequential([nk.Dense(1)], name="critic")], device="numpy", seed=0)
    panel, _ = fitted(["Points", "Activations"], model, REAL[:, :2], REAL[:, 2:], step=Adversarial())
    panel.go_to("Points")
    np.testing.assert_allclose(sent(panel, "points of real (x)", "y"), REAL[:, 1], rtol=1e-6)
    np.testing.assert_allclose(sent(panel, "points of maker", "x"), maker.predict(REAL[:, 2:])[:, 0], atol=1e-5)


def test_a_step_of_ones_own_on_a_series_is_offered_no_forecast(fitted):
    class Flat(Squares):
        def losses(self, model, x, y, context):
            return (model(x) - y) ** 2

    model = nk.Sequential([nk.GRU(2), nk.Dense(1)], device="numpy", seed=0)
    panel, _ = fitted(["Activations"], model, nk.data.sample("sunspots"), step=Flat(), batch_size=500)
    assert captions(panel, "Loss") == ["Loss"]


def test_a_deep_network_is_shown_in_named_lots_with_the_gradient_of_all_its_layers(fitted):
    model = nk.Sequential([nk.Dense(3) for _ in range(20)], device="numpy", seed=0)
    panel, _ = fitted(["Against actual", "Activations"], model, TABLE, TABLE, batch_size=40)
    choose(panel, Layers=2)
    assert captions(panel, "Heat maps") == ["dense_19 (3 × 3)", "dense_20 (3 × 3)"]
    assert panel.controls[-1]["choices"][1][1] == "10 to 18 of 20: dense_10…"
    panel.go_to("Gradients")
    slopes = model.gradients(TABLE, TABLE)[1]
    norms = [np.sqrt((a**2).sum() + (b**2).sum()) for a, b in zip(slopes[::2], slopes[1::2], strict=True)]
    np.testing.assert_allclose(sent(panel, "gradient by layer", "value"), norms, rtol=1e-4)


def test_gradients_that_are_slow_to_work_out_are_shown_at_fewer_moments(cell, monkeypatch):
    monkeypatch.setattr(trail, "_ALLOWANCE", 1e9)
    monkeypatch.setattr("netkiln_widgets.plots.views.gradients.MOST_SECONDS", 0)
    monkeypatch.setattr("netkiln_widgets.plots.live.PUSH_SECONDS", 1e3)  # so that the run itself works out none
    with cell():
        nk.Sequential([nk.Dense(3)], device="numpy").fit(TABLE, TABLE, batch_size=40, epochs=16)
    (panel := cell.panels[-1]).go_to("Gradients")
    assert sent(panel, "gradient of dense_1", "epoch").tolist() == [0, 4, 8, 12, 16]


def test_the_first_member_stands_for_an_ensemble(fitted):
    model = nk.Sequential([nk.Ensemble([nk.Dense(3), nk.Dense(1)], members=3)], device="numpy", seed=0)
    panel, _ = fitted(["Against actual", "Activations"], model, REAL, REAL[:, 0], epochs=2)
    assert captions(panel, "Activations") == ["Input (4)", "dense_1 (3)", "dense_2 (1)", "ensemble_1 (1)"]
    assert [len(captions(panel, title)) for title in ("Heat maps", "Histograms")] == [2, 4]
