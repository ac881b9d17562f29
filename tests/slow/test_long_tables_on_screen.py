"""A table of several series on the screen: its roles, its set-up and code, and learning online."""

import numpy as np
import pandas as pd
import pytest

import netkiln as nk
from data.long_tables import shops, with_future
from widgets.conftest import plain, runs_elsewhere, show  # noqa: F401
from widgets.data_driver import columns, file_pane, open_path, set_column, view
from widgets.screen_driver import text, type_into, wait_for_status

# ruff: noqa: F811 (the fixtures are imported)

SHOPS = with_future(shops((30, 24, 12)), 2)


def roles(screen):
    return {name: each["role"] for name, each in columns(view(screen)).items()}


def test_three_columns_of_ids_times_and_numbers_open_as_several_series(show):
    shops()[["shop", "month", "sales"]].to_csv("sales.csv", index=False)
    bench, screen = show(data="sales.csv")
    assert (screen.data.task.value, len(bench.data.ids)) == ("forecast", 4)


def test_roles_are_guessed_changed_and_kept_in_the_set_up_and_the_code(show, tmp_path):
    SHOPS.to_csv("sales.csv", index=False)
    bench, screen = show(data="sales.csv")
    assert "in order of 'month' within each 'shop'" in text(view(screen).doubts)
    screen.data.task.value = "forecast"
    guessed = {"shop": "id", "month": "left out", "region": "static", "fair": "known", "sales": "target"}
    assert roles(screen) == guessed
    set_column(view(screen), "fair", role="input")
    assert (bench.data.preprocessing.known, roles(screen)["fair"]) == ((), "input")
    set_column(view(screen), "fair", role="static")
    assert "Give it the role input or known" in text(screen.data.problem)
    set_column(view(screen), "fair", role="known")
    set_column(view(screen), "region", role="left out")
    expected = bench.data.preprocessing.to_config()
    assert (expected["id"], expected["known"], "static" in expected) == ("shop", ["fair"], False)

    bench.save_setup(tmp_path / "sales.nk.json")
    other, second = show()
    open_path(second, tmp_path / "sales.nk.json")
    assert other.data.preprocessing.to_config() == expected
    exec(bench.code().partition("model = ")[0], made := {})
    assert made["data"].preprocessing.to_config() == expected


def test_online_scores_every_series_as_a_stream_does_and_its_script_saves(show, monkeypatch):
    monkeypatch.setattr("netkiln_widgets.state.online.FEWEST_PIECES", 3)
    monkeypatch.setattr("netkiln_widgets.state.online.UPDATE_SECONDS", 0.02)
    data = nk.data.series(SHOPS, target="sales", id="shop", known=["fair"], window=4, horizon=2)
    model = nk.Sequential([nk.WindowScaling(), nk.Flatten(), nk.Dense(2)], seed=0)
    model.fit(data, epochs=1, progress=False)
    bench, screen = show(data=data, model=model)
    type_into(screen.settings.optimizer_form, "learning_rate", "0")
    screen.controls.online.click()
    wait_for_status(screen, "Finished online")
    made = model.stream(optimizer=nk.SGD(0)).observe(SHOPS).rename(columns={"month+2": "month"})
    due = made.merge(SHOPS[data.division > 0].dropna(), on=["shop", "month"])
    assert f" over {len(due)} forecasts;" in text(screen.status.words)
    rmse = np.sqrt(np.mean((due["sales+2"] - due["sales"]) ** 2))
    assert bench.runs["online_rmse"].item() == pytest.approx(rmse, rel=1e-4)

    assert "online" in text(file_pane(screen).status)
    writer = view(screen, "Export").writers["Online copy"]
    writer.save.click()
    months = pd.date_range("2024-11-01", periods=3, freq="MS")
    pd.DataFrame({"shop": "shop 0.0", "month": months, "region": "N", "fair": 0, "sales": [2, None, None]}).to_csv(
        "new-rows.csv", index=False
    )
    found = []
    for _ in range(2):
        exec(writer.code.text, names := {})
        found.append(len(names["forecasts"]))
    assert found == [1, 0]
