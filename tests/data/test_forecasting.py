"""What a model that was fitted on a series predicts, forecasts and scores."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netkiln as nk
from netkiln.errors import DataError, NetkilnWarning, OptionError, StateError

FRAME = pd.DataFrame(
    {"day": pd.date_range("2024-01-01", periods=100), "level": np.random.default_rng(0).normal(50, 5, 100).round(2)},
    index=np.arange(100) + 1000,
)
LEVEL = FRAME["level"].to_numpy()


def linear(frame=FRAME, kernel=None, **options):
    data = nk.data.series(frame, **{"target": "level", "window": 2} | options)
    model = nk.Sequential([nk.Flatten(), nk.Dense(data.preprocessing.outputs)], device="numpy", seed=0)
    model.fit(data, progress=False)
    if kernel is not None:
        model.set_weights([np.array(kernel), np.zeros(len(kernel[0]))])
    return model, data


AVERAGE = [[0.5], [0.5]]  # of the window's two values, in any units


def test_predict_gives_a_dated_forecast_for_each_row_with_a_full_window(tmp_path):
    linear(kernel=AVERAGE)[0].save(tmp_path / "model.h5")
    model = nk.load(tmp_path / "model.h5", device="numpy")
    table = model.predict(FRAME)
    assert list(table) == ["level", "day", "made_at"]
    assert list(table.index) == list(FRAME.index[1:])
    assert_allclose(table["level"], (LEVEL[1:] + LEVEL[:-1]) / 2, rtol=1e-6)
    assert list(table["day"]) == list(pd.date_range("2024-01-03", periods=99))
    pd.testing.assert_frame_equal(model.predict(FRAME[::-1]), table[::-1])
    assert_allclose(model.predict(LEVEL)[:, 0], table["level"], rtol=1e-6)
    assert list(model.predict(FRAME, keep=["day"])) == ["day", "level", "predicted_day", "made_at"]
    code = "import sys, netkiln; netkiln.load('model.h5', device='numpy'); sys.exit('pandas' in sys.modules)"
    path = os.environ | {"PYTHONPATH": nk.__path__[0].removesuffix("netkiln")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=path, check=True)


@pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")
def test_changing_a_later_row_changes_no_earlier_forecast():
    frame = FRAME.assign(wind=np.where(np.arange(100) // 10 == 4, np.nan, LEVEL[::-1])).drop([1047, 1048])
    model = linear(frame, window=6)[0]
    changed = frame.copy()
    changed.loc[1050:, ["level", "wind"]] += 9
    before, after = model.predict(frame), model.predict(changed)
    pd.testing.assert_frame_equal(before.loc[:1049], after.loc[:1049], check_exact=True)
    assert before.loc[1050, "level"] != after.loc[1050, "level"]


def test_forecast_feeds_on_its_own_values():
    expected = list(LEVEL[-2:])
    for _ in range(5):
        expected.append(np.mean(expected[-2:]))
    table = linear(kernel=AVERAGE)[0].forecast(FRAME, steps=5)
    assert_allclose(table["level"], expected[2:], rtol=1e-6)
    assert list(table["day"]) == list(pd.date_range("2024-04-10", periods=5))


def test_forecast_goes_a_horizon_at_a_time():
    model = linear(kernel=np.eye(2), horizon=2)[0]
    assert_allclose(model.forecast(FRAME, steps=5)["level"], LEVEL[[-2, -1, -2, -1, -2]], rtol=1e-6)
    assert len(model.forecast(FRAME)) == 2


def test_the_calendar_is_an_input_whose_future_is_known():
    model = linear(inputs=["level", "day"])[0]
    table = model.forecast(FRAME, steps=3)
    again = model.predict(pd.concat([FRAME, table]))
    assert_allclose(again["level"].iloc[-4:-1], table["level"], rtol=1e-5)


def test_forecast_refuses_what_it_cannot_know():
    frame = FRAME.assign(wind=LEVEL[::-1])
    model = linear(frame, horizon=2)[0]
    assert len(model.forecast(frame, steps=2)) == 2
    with pytest.raises(OptionError, match=r"future of 'wind'.*steps=2"):
        model.forecast(frame, steps=3)
    with pytest.raises(DataError, match="window of 2 steps, but the rows make only 1"):
        model.forecast(frame[:1])
    with pytest.raises(OptionError, match="horizon=0"):
        linear(frame, horizon=0)[0].forecast(frame)
    with pytest.raises(StateError, match=r"nk\.data\.series"):
        nk.Sequential([nk.Dense(1)]).forecast(frame)


def test_an_irregular_series_is_forecast_without_invented_dates():
    frame = FRAME.assign(day=pd.to_datetime(LEVEL.cumsum(), unit="h"))
    model = linear(frame)[0]
    assert list(model.forecast(frame, steps=3)) == ["level"]
    assert list(model.predict(frame)) == ["level", "made_at"]


def test_scores_and_the_last_value_baseline_count_the_same_known_targets():
    level = np.where(np.isin(np.arange(100), [30, 90, 93]), np.nan, LEVEL)
    with pytest.warns(NetkilnWarning):
        model, data = linear(FRAME.assign(level=level), kernel=[[0, 0], [1, 1]], horizon=2)
    latest = pd.Series(level).ffill().to_numpy()
    errors = np.array([level[t + lead] - latest[t] for t in range(84, 98) for lead in (1, 2)])
    scores = model.evaluate(data)
    for name in ("", "baseline_"):
        assert scores[f"{name}rmse"] == pytest.approx(np.sqrt(np.nanmean(errors**2)), rel=1e-5)
        assert scores[f"{name}mae"] == pytest.approx(np.nanmean(np.abs(errors)), rel=1e-5)
    assert data.baseline_name == "repeating the last value"


def test_other_data_is_scored_with_the_model_s_own_scaling():
    model, other = linear(kernel=AVERAGE)[0], FRAME.assign(level=LEVEL * 2)
    errors = np.abs(2 * LEVEL[2:] - LEVEL[1:-1] - LEVEL[:-2])
    assert model.evaluate(other)["mae"] == pytest.approx(errors.mean(), rel=1e-5)
    data = nk.data.series(other, target="level", window=2)
    assert model.evaluate(data)["mae"] == pytest.approx(errors[-15:].mean(), rel=1e-5)
    assert model.forecast(data).equals(model.forecast(other))
    with pytest.warns(NetkilnWarning, match=r"cut anew.*window of 2 steps.*window of 9 steps"):
        assert model.evaluate(nk.data.series(other, target="level", window=9)) == model.evaluate(data)
    with pytest.raises(DataError, match="other data"):
        model.evaluate(nk.data.table(other, target="level"))


@pytest.mark.filterwarnings("error")
def test_a_forecast_from_only_the_newest_rows_or_from_none_says_so():
    data = nk.data.series(FRAME, target="level", window=20)
    model = nk.Sequential([nk.WindowScaling(), nk.Flatten(), nk.Dense(1)], device="numpy", seed=0)
    model.fit(data, progress=False)
    model.forecast(FRAME[-13:])
    with pytest.warns(NetkilnWarning, match="only 3 steps.*pass the earlier rows"):
        model.forecast(FRAME[-3:])
    with pytest.raises(OptionError, match="Pass the values so far"):
        model.forecast(6)
