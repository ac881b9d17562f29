import html
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netkiln as nk
from evaluation.test_backtest import fitted, load, shops
from widgets.conftest import plain, runs_elsewhere, show  # noqa: F401
from widgets.data_driver import columns, predict, view
from widgets.screen_driver import text, train, visible, wait_for_redraw, wait_until

# ruff: noqa: F811 (the fixtures are imported)


def wait_for(screen, sheet, words):
    wait_until(lambda: words in html.unescape(sheet.value))
    wait_for_redraw(screen)


def test_after_training_a_newest_first_file_is_forecast_past_its_end_and_written(plain):
    frame = shops(2).replace({"s1": "=1+1"})[::-1]
    bench, screen = plain(data=load(frame, horizon=12))
    pane = view(screen, "Forecast")
    assert "Train the network" in pane.chart.value
    train(screen, 1)
    wait_for(screen, pane.table, "2018-12-01")
    best = bench.model.report(bench.data).scores.loc["rmse", "smoothing"]
    assert f"exponential smoothing gets {best:,.4g}" in text(screen.status.words)

    pane.series.value, pane.steps.value, pane.interval.value = "=1+1", "15", (0.8,)
    wait_until(lambda: "2019-03-01" in pane.table.value and "95%" not in pane.table.value)
    wanted = bench.model.forecast(frame, steps=15, intervals=[0.8])
    wait_for(screen, pane.table, f"{wanted.loc[wanted['shop'] == '=1+1', 'sales'].iloc[-1]:.1f}")
    pane.writer.save.click()
    written = pd.read_csv(pane.writer.path.value, parse_dates=["month"])
    assert [*written] == ["shop", "month", "sales", "sales_low_80", "sales_high_80"]
    assert {*written["shop"]} == {"s0", "'=1+1"}
    assert_allclose(written.iloc[:, 2:], wanted.iloc[:, 2:], rtol=1e-6)
    pane.steps.value = "many"
    assert "Steps is a whole number" in text(screen.notices.error)

    frame.to_csv("shops.csv", index=False)
    shown = columns(predict(screen, "shops.csv"))
    assert [*shown] == ["shop", "made_at", "steps_ahead", "month", "sales"]
    assert (shown["month"]["cells"][0], shown["month"]["cells"][11]) == ("2018-01-01", "2018-12-01")
    screen.data.source.value = "penguins"
    assert not visible(screen.views.tabs["Forecast"])


def test_a_reopened_model_without_data_forecasts_from_a_file_and_its_plans(plain):
    frame = shops(1, 99)
    (model := fitted(load(frame[:96], known=["promotion"]))).save("model.h5")
    frame[:96].to_csv("past.csv", index=False)
    frame[96:][["month", "promotion"]].to_csv("plans.csv", index=False)
    _, screen = plain(model=nk.load("model.h5"))
    pane = view(screen, "Forecast")
    assert "Open the rows" in pane.chart.value
    for box, path, sheet, words in (
        (pane.rows, "past.csv", pane.chart, "needs 'promotion'"),
        (pane.plans, "plans.csv", pane.table, "2018-03-01"),
    ):
        box.path.value = path
        box.open.click()
        wait_for(screen, sheet, words)
    pane.writer.save.click()
    wanted = model.forecast("past.csv", future="plans.csv", intervals=[0.95])["sales_high_95"]
    assert_allclose(pd.read_csv("past-forecast.csv")["sales_high_95"], wanted, rtol=1e-4)


@pytest.mark.parametrize("split", [(0.7, 0.15, 0.15), (0.85, 0.15, 0)])
def test_results_has_the_backtest_and_trains_a_copy_only_when_asked(plain, split):
    bench, screen = plain(data=load(shops(2), split=split))
    train(screen, 1)
    (results := view(screen, "Results")).tabs["Backtest"].click()
    section = results.sections["Backtest"]
    if not split[2]:
        wait_for(screen, section.sheet, "has seen the newest rows")
        assert "MASE" not in section.sheet.value
        section.start.click()
    wait_for(screen, section.sheet, "By step ahead")
    assert section.sheet.value == bench.model.backtest(bench.data)._repr_html_()
    section.writer.save.click()
    assert Path(section.writer.path.value).read_text("utf-8-sig").startswith("series,target,origin,steps_ahead,time")
