"""Series on the screen: opening one, training on it, predicting, and learning online."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netkiln as nk
from widgets.data_driver import columns, open_path, predict, set_column, view
from widgets.screen_driver import at_stake, sent, text, train, type_into, visible, wait_for_status

pytestmark = pytest.mark.slow

TEMPERATURES = Path(__file__).resolve().parents[3] / "shared/data/daily-min-temperatures.csv"
DAYS = pd.date_range("2020-01-01", periods=120)
LEVELS = pd.DataFrame({"day": DAYS, "rain": np.arange(120) * 7 % 5, "level": 50 + 10 * np.sin(np.arange(120) / 3)})


@pytest.fixture
def forecasting(show, monkeypatch):
    monkeypatch.setattr("netkiln_widgets.state.online.FEWEST_PIECES", 3)
    monkeypatch.setattr("netkiln_widgets.state.online.UPDATE_SECONDS", 0.02)

    def forecasting(frame=LEVELS, **options):
        with warnings.catch_warnings(action="ignore", category=nk.errors.NetkilnWarning):
            data = nk.data.series(frame, target="level", window=5, **options)
        return show(data=data)

    return forecasting


def linear_rmse(data):
    def design(part):
        return np.column_stack([np.reshape(part.x[:], (len(part), -1)), np.ones(len(part))])

    weights = np.linalg.lstsq(design(data.train), data.train.y)[0]
    decode = data.preprocessing.decode_numbers
    return np.sqrt(np.mean((decode(design(data.test) @ weights) - decode(data.test.y)) ** 2))


@pytest.mark.parametrize("name", ["sunspots", "temperatures"])
def test_an_lstm_beats_the_last_value_and_keeps_up_with_a_linear_fit(show, name):
    bench, screen = show()
    if name == "sunspots":
        screen.data.source.value = name
    elif TEMPERATURES.exists():
        open_path(screen, TEMPERATURES)
    else:
        pytest.skip(f"{TEMPERATURES.name} is not beside the repository.")
    assert [type(each) for each in bench.model.layers] == [nk.LSTM, nk.Dense]
    screen.controls.train.click()
    wait_for_status(screen, "Finished")
    found = re.search(r"Test RMSE ([\d.]+); [a-z ]+ gets ([\d.]+)\.", text(screen.status.words))
    data, decode = bench.data, bench.data.preprocessing.decode_numbers
    last = np.sqrt(np.mean((decode(data.test.x[:][:, -1]) - decode(data.test.y)) ** 2))
    simple = bench.model.report(data).scores.loc["rmse"].filter(regex="^(last_|smoothing)")
    assert simple["last_value"] == pytest.approx(last, rel=1e-3)
    assert float(found[2]) == pytest.approx(simple.min(), rel=1e-3)
    assert float(found[1]) < last
    assert float(found[1]) <= 1.05 * linear_rmse(data)


def test_a_series_with_a_trend_gets_a_network_that_can_follow_it(show):
    bench, screen = show(data=nk.data.sample("co2"))
    screen.controls.train.click()
    wait_for_status(screen, "Finished")
    scores = bench.model.evaluate(bench.data)
    assert scores["rmse"] < scores["baseline_rmse"]


def test_every_sample_opens_with_a_network_that_suits_it_and_a_window_that_can_change(show):
    bench, screen = show()
    for name in nk.data.SAMPLES:
        screen.data.source.value = name
        view(screen)
        assert (name, text(screen.notices.error), text(screen.status.words)) == (name, "", "Ready to train.")
        assert bench.data.name == name

    screen.data.source.value = "sunspots"
    type_into(view(screen).forms["forecasting"], "window", "999")
    assert "Use a shorter window" in text(screen.data.problem)
    type_into(view(screen).forms["forecasting"], "window", "7")
    assert bench.model.input_shape == (7, 1)


def test_a_table_becomes_the_series_that_the_loader_makes_and_back(show):
    bench, screen = show(data=LEVELS.set_index("day"))
    screen.data.task.value = "forecast"
    for name, value in (("window", "5"), ("horizon", "2")):
        type_into(view(screen).forms["forecasting"], name, value)
    expected = nk.data.series(LEVELS.set_index("day"), target="level", window=5, horizon=2)
    assert bench.data.preprocessing.to_config() == expected.preprocessing.to_config()
    details = view(screen)
    assert details.split.value.count("<polyline") == 3
    assert "2020-04-29" in details.split.value
    set_column(details, "rain", role="left out")
    assert bench.data.input_shape == (5, 1)
    screen.data.task.value = "numbers"
    assert not visible(screen.controls.online)


def test_predicting_a_series_shows_the_forecast_beyond_its_end_first(forecasting):
    bench, screen = forecasting()
    train(screen, 1)
    LEVELS.to_csv("levels.csv", index=False)
    pane = predict(screen, "levels.csv")
    assert "2020-04-30" in str(columns(pane)["day"])
    pane.writer.save.click()
    written = pd.read_csv("levels-predictions.csv")
    assert written["level"].iloc[-1] == pytest.approx(bench.model.forecast(LEVELS)["level"].iloc[0], rel=1e-5)


@pytest.mark.parametrize(("learner", "horizon"), [("bptt", 1), ("rtrl", 3)])
def test_online_plots_what_a_stream_forecasts_and_leaves_the_network_alone(forecasting, learner, horizon):
    rows = LEVELS.drop(index=[40, 41])[::-1]
    bench, screen = forecasting(rows, horizon=horizon)
    type_into(screen.settings.learner.form, "learner", learner)
    before = bench.model.get_weights()
    screen.controls.online.click()
    wait_for_status(screen, "Finished online")
    np.testing.assert_equal(bench.model.get_weights(), before)

    bench.model.fit(bench.data, epochs=0, optimizer=nk.Adam(0.01), progress=False)
    with pytest.warns(nk.errors.NetkilnWarning):
        made = bench.model.stream(method=learner).observe(rows)
    ahead = f"+{horizon}" * (horizon > 1)
    days, levels = DAYS[sent(screen, "target", "step").astype(int) - 1], rows.set_index("day")["level"]
    target, prediction = levels.reindex(days), made.set_index(f"day{ahead}")[f"level{ahead}"][days]
    np.testing.assert_allclose(sent(screen, "target", "value"), target, rtol=1e-5)
    np.testing.assert_allclose(sent(screen, "prediction", "value"), prediction, rtol=1e-5)
    last = levels.reindex(DAYS).ffill().shift(horizon)[days]
    ours, baseline = (((each - target) ** 2).mean() ** 0.5 for each in (prediction, last))
    assert f"RMSE {ours:.4g} over {target.count()} forecasts" in text(screen.status.words)
    assert float(re.search(r" gets ([\d.]+)\.", text(screen.status.words))[1]) <= 1.001 * baseline
    assert sent(screen, "error", "value")[-1] == pytest.approx(((prediction - target)[-100:] ** 2).mean() ** 0.5, 1e-4)


def test_a_saved_model_opens_its_file_as_the_same_series(show):
    LEVELS.to_csv("levels.csv", index=False)
    model = nk.Sequential([nk.Flatten(), nk.Dense(2)])
    model.fit(nk.data.series("levels.csv", target="level", inputs=["level"], window=4, horizon=2), epochs=0)
    bench, screen = show(data="levels.csv", model=model)
    assert (bench.model, screen.data.task.value, bench.data.input_shape) == (model, "forecast", (4, 1))


def test_a_trained_network_goes_online_after_its_training_rows(forecasting):
    bench, screen = forecasting()
    train(screen, 1)
    screen.controls.online.click()
    wait_for_status(screen, "Finished online")
    held_out = len(bench.data.validation) + len(bench.data.test)
    np.testing.assert_allclose(sent(screen, "target", "value"), LEVELS["level"][-held_out:], rtol=1e-5)
    assert np.isfinite(sent(screen, "prediction", "value")).all()


@pytest.mark.parametrize(
    ("rows", "task"),
    [
        (LEVELS[["day", "level"]], "forecast"),
        (LEVELS[["day", "level"]][::-1], "forecast"),
        (LEVELS[["day", "level"]].sample(frac=1, random_state=0), "numbers"),
        (LEVELS[["day", "level"]].loc[np.arange(120) // 2], "numbers"),
        (LEVELS, "numbers"),
    ],
)
def test_times_in_order_beside_one_column_of_numbers_open_as_a_forecast(show, rows, task):
    rows.to_csv("levels.csv", index=False)
    bench, screen = show(data="levels.csv")
    assert (screen.data.task.value, bench.data is None) == (task, False)


def test_the_screen_says_that_save_leaves_out_the_online_copy(forecasting):
    bench, screen = forecasting()
    train(screen, 1)
    screen.controls.online.click()
    wait_for_status(screen, "Export saves the copy.")
    screen.save.save.click()
    assert "without what its copy has learned online" in text(screen.save.result)
    assert at_stake(bench) == "The copy that has learned online has not been saved."
    view(screen, "Export").writers["Online copy"].save.click()
    assert at_stake(bench) == ""


def test_the_online_copy_outlasts_a_press_of_train(forecasting):
    bench, screen = forecasting()
    screen.controls.online.click()
    wait_for_status(screen, "Export saves the copy.")
    learned = nk.load_stream(bench.runs["file"].item()).model
    LEVELS.to_csv("levels.csv", index=False)
    predict(screen, "levels.csv").writer.save.click()
    expected = learned.predict(LEVELS)["level"]
    np.testing.assert_allclose(pd.read_csv("levels-predictions.csv")["level"], expected, rtol=1e-5)
    train(screen, 1)
    assert at_stake(bench) == "The copy that has learned online has not been saved."
    view(screen, "Export").writers["Online copy"].save.click()
    (path,) = Path().glob("*-online.nk.h5")
    np.testing.assert_array_equal(nk.load_stream(path).model.get_weights()[0], learned.get_weights()[0])


def test_online_can_be_paused_and_stopped(forecasting, monkeypatch):
    monkeypatch.setattr("netkiln_widgets.state.online.FEWEST_PIECES", len(LEVELS))  # or it might end between two clicks
    monkeypatch.setattr("netkiln_widgets.state.online.UPDATE_SECONDS", 0.5)
    _, screen = forecasting()
    screen.controls.online.click()
    screen.controls.pause.click()
    wait_for_status(screen, "Paused online")
    assert (screen.controls.train.disabled, screen.controls.pause.description) == (True, "Resume")
    screen.controls.stop.click()
    wait_for_status(screen, "Stopped online")
    assert screen.status.bar.value < 1
    assert not screen.controls.train.disabled
