"""What each plot sends, against the model's own answers."""

import dataclasses
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import netkiln as nk

pytest.importorskip("anywidget")
from netkiln.training.watching import trail
from netkiln.training.watching.probe import Probe
from netkiln_widgets.plots.live import PlotPanel
from netkiln_widgets.plots.pacing import DRAWING, Pace
from netkiln_widgets.state.subject import Subject, recorder, trail_of
from widgets.plot_driver import choose, sent

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.fixture
def plotted(monkeypatch):
    """Trains the layers on the data, and returns the model with a panel that is open on a plot."""
    monkeypatch.setattr(trail, "_ALLOWANCE", 1e9)
    panel = PlotPanel()

    def plotted(title, layers, *data, epochs=2, input_shape=None):
        model = nk.Sequential(layers, input_shape=input_shape, device="numpy", seed=0)
        model.fit(
            *data, epochs=epochs, batch_size=2000, optimizer=nk.Adam(0.05), callbacks=[recorder()], progress=False
        )
        panel.show(Subject(model, Probe.of(model, *data)))
        panel.go_to(title)
        assert (panel.page, panel.placeholder) == (title, "")
        return model, panel

    yield plotted
    panel.close()


def test_a_long_curve_keeps_its_spike_and_its_smoothing_is_a_moving_mean(plotted):
    model, panel = plotted("Loss", [nk.Dense(2)], nk.data.sample("two-spirals"))
    curve = RANDOM.random(50_000) + np.arange(50_000) / 10_000
    curve[31_337] = 99
    model.history = {"loss": curve.tolist()}
    panel.show(Subject(model))
    epochs, values = sent(panel, "loss", "epoch"), sent(panel, "loss", "value")
    assert len(epochs) <= 1000
    assert (epochs[values.argmax()], values.max()) == (31_338, 99)
    at, smooth = (sent(panel, "smooth loss", column, variant=1) for column in ("epoch", "value"))
    means = pd.Series(curve).rolling(1001, center=True).mean().to_numpy()[at.astype(int) - 1]
    np.testing.assert_allclose(smooth[3:-3], means[3:-3], rtol=1e-5)


def test_the_slider_goes_back_to_the_weights_and_predictions_of_an_earlier_epoch(plotted):
    data, layers = nk.data.sample("penguins"), [nk.Dense(3, activation="softmax")]
    earlier, _ = plotted("Loss", layers, data, epochs=2)
    model, panel = plotted("Heat maps", layers, data, epochs=6)
    assert [label for _, label in panel.controls[0]["choices"]] == [*"012345", "latest"]
    np.testing.assert_array_equal(sent(panel, "dense_1/kernel", "image"), model.get_weights()[0])
    choose(panel, Epoch=2)
    np.testing.assert_array_equal(sent(panel, "dense_1/kernel", "image"), earlier.get_weights()[0])
    panel.go_to("Confusion matrix")
    assert panel.note == f"Accuracy {earlier.history['val_accuracy'][-1]:.1%}"


@pytest.mark.parametrize(
    ("cell", "gates"),
    [(nk.LSTM, ["input", "forget", "candidate", "output"]), (nk.GRU, ["update", "reset", "candidate"])],
)
def test_gates_are_labelled_and_stay_apart_when_sampled(plotted, cell, gates):
    model, panel = plotted("Heat maps", [cell(70), nk.Dense(1)], RANDOM.normal(size=(4, 2, 3)), np.zeros(4), epochs=1)
    axis = panel.figures[0]["item"]["doc"]["roots"][0]["attributes"]["below"][0]["attributes"]
    assert [name for _, name in axis["major_label_overrides"]["entries"]] == gates
    blocks = np.split(model.get_weights()[0], len(gates), axis=1)
    name = next(iter(model.named_weights()))
    np.testing.assert_array_equal(sent(panel, name, "image"), np.hstack([each[:, ::2] for each in blocks]))


def test_the_histograms_run_from_the_first_weights_to_the_last(plotted):
    x = RANDOM.normal(size=(20, 30))
    model, panel = plotted("Histograms", [nk.Dense(8)], x, x[:, :8], epochs=8)
    first = nk.Sequential([nk.Dense(8)], input_shape=(30,), device="numpy", seed=0)
    image, low, height = (sent(panel, "histograms of dense_1/kernel", column) for column in ("image", "y", "dh"))
    for column, each in ((0, first), (-1, model)):
        counts = np.histogram(each.get_weights()[0], len(image), (low - 1e-7, low + height + 1e-7))[0]
        np.testing.assert_allclose(image[:, column], counts / 240, atol=1e-6)
    panel.go_to("Gradients")
    assert sent(panel, "gradient of dense_1", "epoch").tolist() == list(range(9))
    size = np.sqrt(sum((each**2).sum() for each in model.gradients(x, x[:, :8])[1]))
    assert sent(panel, "gradient of dense_1", "value")[-1] == pytest.approx(size, rel=1e-5)


def test_the_boundary_is_the_models_answer_at_each_point_in_original_units(plotted):
    rows = pd.DataFrame({"age": RANDOM.uniform(20, 80, 200), "pay": RANDOM.uniform(1e4, 9e4, 200)})
    data = nk.data.table(rows.assign(kind=np.where(rows["age"] * 500 + 2e4 > rows["pay"], "no", "yes")), target="kind")
    model, panel = plotted("Decision boundary", [nk.Dense(1, activation="sigmoid")], data, epochs=30)
    image, left, bottom, width, height = (sent(panel, "boundary", each) for each in ("image", "x", "y", "dw", "dh"))
    up, across = RANDOM.integers(len(image), size=(2, 200))
    points = {"age": left + (across + 0.5) / len(image) * width, "pay": bottom + (up + 0.5) / len(image) * height}
    answers = (model.predict(pd.DataFrame(points))["kind"] == "yes").astype(int)
    assert 0 < answers.mean() < 1
    assert image[up, across].astype(int).tolist() == answers.tolist()
    yes = data.validation.raw.query("kind == 'yes'")
    np.testing.assert_allclose(np.sort(sent(panel, "rows of class 1", "y")), np.sort(yes["pay"]), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Gaps are filled")
def test_the_worst_mistakes_are_the_surest_wrong_validation_rows(plotted):
    data = nk.data.sample("penguins")
    model, panel = plotted("Confusion matrix", [nk.Dense(3)], data, epochs=1)
    rows = data.validation.raw
    answers = model.predict(rows, probabilities=True)
    cells = panel.frame["confusion_matrix"]["data"]
    counts = dict(
        zip(
            zip(cells["actual"], cells["predicted"], strict=True), sent(panel, "confusion_matrix", "count"), strict=True
        )
    )
    assert counts == pd.Series(zip(rows["species"], answers["species"], strict=True)).value_counts().to_dict()
    sureness = answers.iloc[:, 1:].max(axis=1)[answers["species"] != rows["species"]].sort_values(ascending=False)
    assert [each["details"].split(",")[0] for each in panel.frame["mistakes"]] == [
        f"index {i}" for i in sureness.index[:12]
    ]
    worst = sureness.index[0]
    assert (
        panel.frame["mistakes"][0]["text"]
        == f"{rows['species'][worst]}, predicted {answers['species'][worst]} ({sureness[worst]:.0%})"
    )


def test_a_forecast_stands_at_its_own_date_beside_what_came_and_the_last_value(plotted):
    days = pd.date_range("2024-01-01", periods=120, freq="min")
    rows = pd.DataFrame({"at": days, "a": RANDOM.normal(size=120), "b": 1e3 + RANDOM.normal(size=120).cumsum()})
    data = nk.data.series(rows, target=["a", "b"], window=4, horizon=3)
    model, panel = plotted("Forecast", [nk.Flatten(), nk.Dense(6)], data)
    choose(panel, Target=1, Steps_ahead=2)
    times, known = pd.to_datetime(sent(panel, "forecast", "time"), unit="ms"), rows.set_index("at")["b"]
    assert len(times) == len(data.validation)
    np.testing.assert_allclose(sent(panel, "actual", "value"), known[times], atol=1e-4)
    np.testing.assert_allclose(sent(panel, "baseline", "value"), known.shift(3)[times], atol=1e-4)
    forecasts = model.predict(rows).set_index("at+3")["b+3"][times]
    np.testing.assert_allclose(sent(panel, "forecast", "value"), forecasts, atol=1e-4)
    panel.go_to("Against actual")
    choose(panel, Target=5)
    np.testing.assert_allclose(sent(panel, "against actual", "predicted"), forecasts, atol=1e-4)
    np.testing.assert_allclose(sent(panel, "against actual", "actual"), known[times], atol=1e-4)


def test_inside_shows_each_layers_output_for_the_chosen_validation_row(plotted):
    data = nk.data.sample("digits")
    model, panel = plotted("Activations", [nk.Conv2D(2, 3), nk.Flatten(), nk.Dense(10)], data, epochs=1)
    choose(panel, Row=7)
    maps, outputs = (model.layer_output(each, data.validation)[7] for each in (0, 2))
    np.testing.assert_allclose(sent(panel, "output of dense_1", "value"), outputs, atol=1e-5)
    np.testing.assert_allclose(sent(panel, "output of conv2d_1", "image")[::-1, 7:], maps[..., 1], atol=1e-5)
    assert panel.frame["input"][0]["images"][0].startswith("data:image/png")
    choose(panel, Row=10**9)
    assert panel.note.startswith(f"index {len(data.validation) - 1}:")


def test_a_cells_states_are_drawn_by_their_rank_with_no_plot_code_of_its_own(plotted):
    class Shown(nk.GRU):
        def show(self, state, x):
            (h,), _ = self.step(state, x)
            return {"sum": h.sum(-1), "h": h, "pairs": h[:, :, None] * x[:, None, :]}

    x = RANDOM.normal(size=(5, 6, 2))
    model, panel = plotted("States", [Shown(3, name="cell"), nk.Dense(1)], x, np.zeros(5))
    choose(panel, Row=4, Step=1)
    states = {name: each[4] for name, each in model.layer_states("cell", x).items()}
    np.testing.assert_allclose(sent(panel, "sum of cell", "value"), states["sum"], atol=1e-6)
    np.testing.assert_allclose(sent(panel, "h of cell", "image"), states["h"].T, atol=1e-6)
    np.testing.assert_allclose(sent(panel, "pairs of cell", "image"), states["pairs"][1].T, atol=1e-6)


def test_a_large_sequence_keeps_a_lone_spike(plotted):
    x = np.zeros((2, 601, 301))
    x[0, 333, 299] = -7
    _, panel = plotted("Activations", [nk.GlobalAvgPool1D(), nk.Dense(1)], x, np.zeros(2), epochs=1)
    image = sent(panel, "input", "image")
    assert (image.shape, image.sum(), image[99, 111]) == ((101, 201), -7, -7)


def test_inputs_of_one_step_have_their_ponder_steps_side_by_side(plotted):
    x = 9 * RANDOM.normal(size=(20, 1, 2))
    model, panel = plotted(
        "States", [nk.ACT(nk.SimpleRNN(8, activation="relu"), max_steps=4), nk.Dense(1)], x, np.zeros(20)
    )
    model.set_weights([RANDOM.normal(size=each.shape) for each in model.get_weights()])  # so that the rows differ
    panel.show(panel.subject)
    steps = model.layer_states(0, x)["ponder steps"][:, 0]
    assert len(set(steps)) > 1
    np.testing.assert_array_equal(sent(panel, "ponder steps of act_1", "value"), steps)


@pytest.mark.parametrize("name", ["penguins", "sunspots"])
def test_no_plot_and_no_hint_touches_the_test_part(plotted, name):
    data = dataclasses.replace(nk.data.sample(name), test=None)
    _, panel = plotted("Loss", [nk.Flatten(), nk.Dense(data.preprocessing.outputs)], data, epochs=1)
    for title in [each for titles in panel.views.values() for each in titles]:
        panel.go_to(title)
        assert (title, panel.placeholder) == (panel.page, "")
    assert not any("could not" in each for each in panel.hints)


@pytest.mark.parametrize("every_step", [True, False])
@pytest.mark.parametrize(("units", "activation"), [(3, "softmax"), (1, "sigmoid"), (1, "linear")])
def test_every_plot_takes_sequences_of_any_length(plotted, units, activation, every_step):
    x = np.random.default_rng(0).normal(size=(8, 5, 2))
    y = (x if every_step else x[:, -1])[..., 0] > 0
    layers = [nk.SimpleRNN(3, return_sequences=every_step), nk.Dense(units, activation=activation)]
    _, panel = plotted("Loss", layers, x, y.astype(int), epochs=1, input_shape=(None, 2))
    for title in [each for titles in panel.views.values() for each in titles]:
        panel.go_to(title)
        assert (title, panel.placeholder) == (panel.page, "")


def test_a_costly_job_waits_until_its_cost_is_its_share_of_the_time(monkeypatch):
    clock = [0.0]
    for name in ("monotonic", "thread_time"):
        monkeypatch.setattr(f"netkiln_widgets.plots.pacing.time.{name}", lambda: clock[0])
    pace, waits = Pace(), []
    for cost in (3.0, 0.1, 0.1, 0.1, 0.001, 0.001):  # the first makes the figures
        pace.run(lambda cost=cost: clock.append(clock.pop() + cost), Subject(None), 0.2, 0.02)
        waits.append(pace.due - clock[0])
    assert waits == pytest.approx([0.2, 5, 5, 5, 5, 0.2])


def test_only_the_models_that_trained_last_keep_their_earlier_weights(plotted):
    models = [plotted("Loss", [nk.Dense(3)], np.eye(3), np.eye(3))[0] for _ in range(6)]
    assert [len(trail_of(each).moments) for each in models] == [0, 0, 3, 3, 3, 3]


def test_collecting_a_panel_does_not_wait_for_a_drawing_which_may_be_waiting_for_that_thread():
    kept = [PlotPanel()]
    kept[0].close()
    gone = weakref.ref(kept[0])
    with ThreadPoolExecutor(1) as training, DRAWING:
        training.submit(lambda: (kept.clear(), gc.collect())).result(timeout=30)
    assert gone() is None
