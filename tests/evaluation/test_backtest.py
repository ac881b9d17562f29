"""Baselines, backtests and the intervals of forecasts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netkiln as nk
from netkiln.errors import DataError, NetkilnWarning, OptionError, StateError

BASELINES = ["last_value", "last_season", "smoothing"]


def shops(count=3, months=96, seed=0):
    """Of very different sizes, each with a season, a trend, and a promotion now and then."""
    random, t, frames = np.random.default_rng(seed), np.arange(months), []
    for i in range(count):
        promotion, weather = random.random(months) < 0.2, random.normal(size=months)
        shape = 1 + t / 200 + 0.3 * np.sin(t * np.pi / 6 + i) + 0.1 * promotion + random.normal(0, 0.03, months)
        columns = {"sales": 10.0 ** (1 + i % 4) * shape, "promotion": promotion * 1.0, "weather": weather}
        frames.append(
            pd.DataFrame({"shop": f"s{i}", "month": pd.date_range("2010", periods=months, freq="MS")} | columns)
        )
    return pd.concat(frames, ignore_index=True)


def load(frame, **options):
    several = {"id": "shop"} if frame["shop"].nunique() > 1 else {}
    usual = {"target": "sales", "time": "month", "inputs": ["sales"], "window": 12, "horizon": 3}
    return nk.data.series(frame, **usual | several | options)


def fitted(data, last=None, epochs=2, scaled=True):
    layers = [*[nk.WindowScaling()] * scaled, nk.Flatten(), last or nk.Dense(data.preprocessing.outputs)]
    model = nk.Sequential(layers, device="numpy", seed=0)
    model.fit(data, epochs=epochs, batch_size=256, optimizer=nk.Adam(0.02), progress=False)
    return model


def test_a_backtest_is_the_forecasts_from_shortened_series_scored_by_the_definitions():
    frame = shops()
    frame.loc[[75, 88], "sales"] = np.nan
    with pytest.warns(NetkilnWarning, match="Gaps"):
        model = fitted(data := load(frame))
    result = model.backtest(data, origins=4)
    table, wide = result.forecasts, frame.pivot(index="month", columns="shop", values="sales")
    assert [*table["origin"].unique()] == [*wide.index[[83, 86, 89, 92]]]
    assert (len(table), result.retrained, result.warnings) == (4 * 3 * 3 - 1, False, [])

    def at(values, times):
        return np.array([values.loc[each] for each in zip(times, table["series"], strict=True)])

    seasonal = wide.groupby(wide.index.month).ffill().shift(12)
    assert_allclose(table["actual"], at(wide, table["time"]))
    assert_allclose(table["last_value"], at(wide.ffill(), table["origin"]))
    assert_allclose(table["last_season"], at(seasonal, table["time"]))
    with pytest.warns(NetkilnWarning, match="Gaps"):
        made = model.forecast(frame[frame["month"] <= wide.index[83]], intervals=0.8)
    first = table.loc[table["origin"] == wide.index[83], ["model", "low_80", "high_80"]]
    assert_allclose(first, made[["sales", "sales_low_80", "sales_high_80"]], rtol=1e-5)

    unit = at(wide.diff(12).abs().expanding().mean(), table["origin"])
    for name in ("model", *BASELINES):
        error, suffix = (table[name] - table["actual"]).abs(), f"_{name}" * (name != "model")
        parts = pd.DataFrame({"mase": error / unit, "smape": 200 * error / (table[name].abs() + table["actual"])})
        assert_allclose(result.scores.loc[name], [*parts.mean(), error.mean()])
        for found, key in ((result.by_step, "steps_ahead"), (result.by_series, "series")):
            assert_allclose(found[[f"mase{suffix}", f"smape{suffix}"]], parts.groupby(table[key]).mean())
    assert result.coverage.loc[0.8, "coverage"] == table["actual"].between(table["low_80"], table["high_80"]).mean()
    assert "worse than that of the best baseline, exponential smoothing" in " ".join(repr(result).split())


@pytest.mark.parametrize(
    ("count", "scaled", "known", "quantiles", "split"),
    [
        (1, False, False, False, (0.7, 0.15, 0.15)),
        (1, True, True, True, (0.7, 0.15, 0.15)),
        (3, True, True, False, (0.7, 0.15, 0.15)),
        (3, True, False, True, (0.85, 0.15, 0)),
    ],
)
@pytest.mark.filterwarnings("ignore::netkiln.errors.NetkilnWarning")
def test_no_value_after_an_origin_changes_the_forecast_made_at_it(count, scaled, known, quantiles, split):
    """From loading and training to the intervals and the baselines. A plan counts only within the horizon."""

    def forecasts(frame):
        data = load(frame, inputs=["sales", "weather"], known=["promotion"] * known, split=split)
        model = fitted(data, nk.Quantiles([nk.Dense(3)]) if quantiles else None, scaled=scaled)
        return model.backtest(data, origins=3).forecasts.drop(columns="actual")

    before = forecasts(frame := shops(count))
    assert {"model", "low_80", "high_80", *BASELINES} < {*before}
    for origin in before["origin"].unique()[:2]:
        changed, later = frame.copy(), frame["month"] > origin
        changed.loc[later, ["sales", "weather"]] *= -7
        changed.loc[frame["month"] > origin + pd.DateOffset(months=3), "promotion"] += 1
        after, made = forecasts(changed), before["origin"] <= origin
        pd.testing.assert_frame_equal(after[made], before[made], check_exact=True)
        assert (after.loc[~made, ["model", "smoothing"]] != before.loc[~made, ["model", "smoothing"]]).all(axis=None)


def test_rows_that_a_model_has_seen_are_never_scored_as_held_out():
    frame = shops(2)
    fitted(load(frame, split=(0.8, 0.15, 0.05))).save("model.h5")
    model, data = nk.load("model.h5", device="numpy"), load(frame, split=(0.5, 0.2, 0.3))
    result = model.backtest(data, origins=20)
    assert (result.forecasts["time"].min(), result.retrained) == (frame["month"][91], False)
    with pytest.warns(NetkilnWarning, match="trained or validated on some of these test rows"):
        model.report(data)

    model.fit(load(frame, split=(1, 0, 0)), progress=False)
    weights, result = model.get_weights(), model.backtest(data, origins=2)
    assert result.retrained
    assert "forecasts of a copy" in " ".join(repr(result).split())
    np.testing.assert_equal(model.get_weights(), weights)


def test_a_copy_is_doubted_only_if_it_keeps_frozen_weights_that_were_learned():
    data = load(shops(1), split=(0.85, 0.15, 0))
    model = nk.Sequential([nk.Flatten(), nk.Dense(4, trainable=False), nk.Dense(3)], device="numpy", seed=0)
    model.fit(data, progress=False)
    assert model.backtest(data).warnings == []
    model.layers[-1].trainable = False
    model.layers[1].trainable = True
    with pytest.warns(NetkilnWarning, match="frozen layers"):
        model.backtest(data)


def test_rows_that_a_stream_has_learned_from_are_not_held_out_either():
    model = fitted(data := load(frame := shops(1)), scaled=False)
    assert not model.backtest(data).retrained
    model.stream().observe(frame)
    assert model.backtest(data).retrained


@pytest.mark.parametrize("quantiles", [False, True])
def test_intervals_hold_their_share_for_small_and_large_series_at_every_step(quantiles):
    frame = shops(40, 120)
    model = fitted(data := load(frame), nk.Quantiles([nk.Dense(3)]) if quantiles else None, epochs=4)
    result = model.backtest(data, origins=6, intervals=[0.5, 0.8, 0.95])
    assert_allclose(result.coverage["coverage"], [0.5, 0.8, 0.95], atol=0.06)
    assert_allclose(result.by_step["coverage_80"], 0.8, atol=0.08)
    assert_allclose(result.by_series["coverage_80"].groupby(np.arange(40) % 4).mean(), 0.8, atol=0.12)

    made = model.forecast(frame, steps=5, intervals=[0.8])
    assert [*made] == ["shop", "month", "sales", "sales_low_80", "sales_high_80"]
    assert ((made["sales_low_80"] < made["sales"]) & (made["sales"] < made["sales_high_80"])).all()
    above, below = made["sales_high_80"] - made["sales"], made["sales"] - made["sales_low_80"]
    assert np.allclose(above, below) != quantiles
    first = frame[frame["shop"] == "s1"]
    row, own = model.predict(first, intervals=0.8).iloc[-1], model.forecast(first, intervals=0.8).iloc[1]
    assert_allclose([row["sales+2_low_80"], row["sales+2_high_80"]], [*own[-2:]], rtol=0.02)
    model.save("model.h5")
    assert nk.load("model.h5", device="numpy").forecast(frame, steps=5, intervals=[0.8]).equals(made)


def test_without_held_out_rows_an_interval_is_said_to_be_an_estimate():
    model = fitted(load(frame := shops(1), split=(1, 0, 0)))
    with pytest.warns(NetkilnWarning, match="only an estimate"):
        made = model.forecast(frame, intervals=0.9)
    assert (made["sales_high_90"] > made["sales"]).all()


def test_the_report_and_the_hints_compare_with_the_best_baseline_and_evaluate_with_the_last_value():
    frame = shops(1).assign(sales=np.tile(np.random.default_rng(0).uniform(5, 9, 12), 8) + np.arange(96) / 1e3)
    model = fitted(data := load(frame), scaled=False)
    report = model.report(data)
    rmse = report.scores.loc["rmse"]
    assert rmse["last_season"] == pytest.approx(0.012, rel=1e-3)
    assert rmse["last_value"] == pytest.approx(model.evaluate(data)["baseline_rmse"], rel=1e-5)
    assert rmse["smoothing"] < rmse["last_season"]
    assert "Compared with the best baseline, exponential smoothing" in repr(report)
    assert "repeating the last value" not in repr(report)
    assert any("no better than exponential smoothing" in each for each in model.hints(data))


def test_one_huge_series_does_not_decide_what_matters():
    frame = shops(4)
    model = fitted(load(frame), epochs=8)
    larger = frame.assign(sales=frame["sales"] * np.where(frame["shop"] == "s3", 100, 1))
    one, other = (model.explain(load(each)).importance for each in (frame, larger))
    assert one.loc["sales", "low"] > 0
    assert_allclose(other / other.iloc[0, 0], one / one.iloc[0, 0], atol=0.02)


def test_names_stay_text_in_a_backtest_s_page():
    frame = shops(2).replace({"s0": "<img src=x>"}).rename(columns={"sales": "<b>"})
    model = fitted(data := load(frame, target="<b>", inputs=["<b>"]))
    page = model.backtest(data)._repr_html_()
    assert ("&lt;img src=x&gt;" in page, "<img src=x" in page, "<b>" in page) == (True, False, False)


def test_what_has_no_backtest_is_refused():
    data = load(frame := shops(1))
    with pytest.raises(StateError, match="Fit it first"):
        nk.Sequential([nk.Flatten(), nk.Dense(3)], device="numpy").backtest(data)
    model = fitted(data)
    with pytest.raises(DataError, match="but got DataFrame"):
        model.backtest(frame)
    with pytest.raises(OptionError, match="origins"):
        model.backtest(data, origins=0)
    with pytest.raises(OptionError, match="intervals"):
        model.forecast(frame, intervals=[80])


@pytest.mark.parametrize("growth", [1, 1.3])
def test_a_backtest_says_when_an_interval_was_far_too_narrow(growth):
    frame = shops()
    frame["sales"] *= growth ** (frame.groupby("shop").cumcount() - 82).clip(0)  # only in the test part
    result = fitted(data := load(frame)).backtest(data)
    assert (result.coverage.loc[0.8, "coverage"] < 0.6) == (growth > 1)
    assert ("far too narrow" in " ".join(str(result).split())) == (growth > 1)
