"""Several series in one table, inputs that are known in advance, and the scaling of each window."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netkiln as nk
from data.long_tables import shops, with_future
from netkiln.data import preprocessing_from_config
from netkiln.data.folding import Folds
from netkiln.data.regrouping import with_validation_learned, without_test
from netkiln.errors import DataError, FormatError, NetkilnWarning, OptionError

SHOPS = shops()


def load(table=SHOPS, **options):
    usual = {"target": "sales", "id": "shop", "known": ["fair"], "static": ["region"], "window": 8, "horizon": 3}
    return nk.data.series(table, **usual | options)


def fitted(data):
    layers = [nk.WindowScaling(), nk.Flatten(), nk.Dense(data.preprocessing.outputs)]
    model = nk.Sequential(layers, device="numpy", seed=0)
    model.fit(data, epochs=1, optimizer=nk.Adam(0.01), progress=False)
    return model


@pytest.fixture(scope="module")
def model():
    return fitted(load())


@pytest.mark.parametrize(("window", "horizon"), [(8, 3), (2, 5)])
def test_each_window_holds_its_own_series_past_and_the_plans_for_its_whole_horizon(window, horizon):
    data = load(SHOPS.sample(frac=1, random_state=0), window=window, horizon=horizon)
    known, scale = data.preprocessing, data.preprocessing.scaling.scale[0]
    fair = known.table.inputs[known.table.columns.index("fair")].scaling
    for name in ("train", "validation", "test"):
        part, ends = getattr(data, name), data.ends[name]
        for x, y, end, series in zip(part.x[:], part.y, ends, data.series_of(ends), strict=True):
            own = SHOPS[SHOPS["shop"] == data.ids[series]]
            past, coming = (
                own[own["month"] <= data.steps.times[end]][-window:],
                own[own["month"] > data.steps.times[end]],
            )
            assert_array_equal(x[:, -1], [0] * (window - len(past)) + [1] * len(past))
            assert_allclose(x[-len(past) :, 0] * scale, past["sales"], rtol=1e-6)
            assert_allclose(y[~np.isnan(y)] * scale, coming["sales"][: np.count_nonzero(~np.isnan(y))], rtol=1e-6)
            plans = fair.undo(x[:, known.roles["ahead"][::-1]]).T.ravel()[-horizon:]
            assert_allclose(plans[: len(coming)], coming["fair"][:horizon], atol=1e-6)


def target_months(data, part):
    ends, y = data.ends[part], getattr(data, part).y
    return data.steps.times[(ends[:, None] + data.preprocessing.leads)[~np.isnan(y)]]


def test_series_that_end_together_are_split_at_common_dates():
    for data in (load(), Folds.of(load(), 3, 0, validates=True)[1]):
        train, validation, test = (target_months(data, part) for part in ("train", "validation", "test"))
        assert train.max() < validation.min() <= validation.max() < test.min()


def test_series_from_different_times_are_each_split_by_their_own_rows():
    table = shops((40, 20, 60))
    table["month"] = [
        month - pd.DateOffset(years=10 * int(shop[-1])) for shop, month in table[["shop", "month"]].values
    ]
    assert np.diff(load(table, split=(0.5, 0.25, 0.25)).spans).tolist() == [[20, 10, 10], [10, 5, 5], [30, 15, 15]]


def test_regrouping_moves_whole_parts_and_forgets_the_test_rows():
    data = load()
    first_test = target_months(data, "test").min()
    hidden, merged = without_test(data), with_validation_learned(data)
    assert_array_equal(hidden.validation.y, data.validation.y)
    assert hidden.frame["month"].max() == target_months(merged, "train").max() == first_test - pd.DateOffset(months=1)
    assert (len(hidden.test), len(merged.validation)) == (0, 0)


def test_a_short_series_with_a_long_horizon_has_validation_windows():
    rows = SHOPS[:60][["month", "sales"]]
    data = nk.data.series(rows, target="sales", horizon=18, split=(0.85, 0.15, 0))
    assert data.validation.known.sum(axis=1).tolist() == list(range(9, 0, -1))
    assert_allclose(data.preprocessing.decode_numbers(data.validation.y)[0, :9], rows["sales"][51:], rtol=1e-6)
    assert np.isfinite(fitted(data).history["val_loss"]).all()


def test_one_network_forecasts_new_series_of_any_size_and_heeds_the_plans(cpu):
    model = nk.Sequential([nk.Flatten(), nk.Dense(3)], device=cpu, seed=0)
    data = load(shops([60] * 12), window=12, split=(1, 0, 0))
    model.fit(data, epochs=40, loss="mae", optimizer=nk.Adam(0.003), progress=False)
    assert isinstance(model.layers[0], nk.WindowScaling)
    new = shops((40, 30, 20, 14), seed=1).assign(sales=lambda table: table["sales"] * 1e3)
    coming = new[new["month"] >= "2024-10-01"]
    made = model.forecast(with_future(new, 3))
    assert list(made)[:3] == ["shop", "month", "sales"]
    assert_array_equal(made[["shop", "month"]], coming[["shop", "month"]])
    assert np.abs(made["sales"].to_numpy() / coming["sales"] - 1).mean() < 0.1  # a fair alone is 0.5


def test_a_forecast_is_the_same_from_future_rows_from_plans_and_after_saving(model, tmp_path):
    past, plans = SHOPS[SHOPS["month"] < "2024-10-01"], SHOPS[SHOPS["month"] >= "2024-10-01"][["shop", "month", "fair"]]
    expected = model.forecast(with_future(SHOPS, 3))
    model.save(tmp_path / "model.h5")
    past[::-1].to_csv(tmp_path / "past.csv", index=False)
    plans.to_csv(tmp_path / "plans.csv", index=False)
    again = nk.load(tmp_path / "model.h5", device="numpy").forecast(
        tmp_path / "past.csv", future=tmp_path / "plans.csv"
    )
    assert_allclose(again.sort_values(["shop", "month"])["sales"], expected["sales"], rtol=1e-6)
    last = model.predict(with_future(SHOPS, 3)).groupby("shop").tail(1)
    assert_allclose(last[["sales+1", "sales+2", "sales+3"]].to_numpy().ravel(), expected["sales"], rtol=1e-6)
    shared = model.forecast(past, future=plans[:3].drop(columns="shop"))
    assert_allclose(shared["sales"][:3], expected["sales"][:3], rtol=1e-6)
    assert len(shared) == 12


def test_a_series_forecast_depends_on_no_other_series_and_scales_with_its_own(model):
    table = with_future(SHOPS, 3)
    alone = table[table["shop"] == "shop 0.2"]
    together = model.forecast(table).query("shop == 'shop 0.2'")["sales"]
    assert_allclose(model.forecast(alone.assign(sales=alone["sales"] / 1e6))["sales"] * 1e6, together, rtol=1e-4)


def test_a_series_of_zeros_is_not_forecast_at_the_size_of_the_others(model):
    closed = with_future(SHOPS[:60].assign(sales=0.0), 3)
    assert model.forecast(closed)["sales"].abs().max() < 10  # the largest training value is above 10,000


def test_ids_and_times_may_be_levels_of_the_index(model):
    table = with_future(SHOPS, 3)
    assert_array_equal(load(table.set_index(["shop", "month"])).test.y, load(table).test.y)
    assert_allclose(model.forecast(table.set_index(["shop", "month"]))["sales"], model.forecast(table)["sales"])


def test_an_explanation_gives_a_known_column_the_credit_for_its_plans():
    model = fitted(data := load(horizon=1))
    kernel = np.zeros(model.input_shape)
    kernel[-1, model.preprocessing.input_names.index("fair+1")] = 1
    model.set_weights([kernel.reshape(-1, 1), np.zeros(1)])
    importance = model.explain(data).importance.iloc[:, 0]
    assert importance["fair"] != 0
    assert importance[["region", "(calendar)"]].tolist() == [0, 0]
    assert model.explain(with_future(SHOPS[-5:], 4)).contributions.index.tolist() == ["2024-08-01 in shop 0.3"]


def test_beyond_the_horizon_forecasts_are_fed_back_beside_the_plans(model):
    table = with_future(SHOPS[:108], 6)
    made = model.forecast(table)
    table.loc[table["sales"].isna() & (table["month"] < "2024-10-01"), "sales"] = made["sales"][
        made.index <= 3
    ].to_numpy()
    assert_allclose(model.forecast(table)["sales"], made["sales"][made.index > 3], rtol=1e-5)


def test_a_part_predicts_one_row_for_each_of_its_windows(model):
    data = load()
    errors = model.predict(data.test).filter(like="sales+").to_numpy() - data.preprocessing.decode_numbers(data.test.y)
    assert np.nanmean(np.abs(errors)) == pytest.approx(model.evaluate(data)["mae"], rel=1e-4)


def test_missing_plans_are_refused_or_reported(model):
    with pytest.raises(DataError, match=r"needs 'fair' for the 3 steps.*future="):
        model.forecast(SHOPS)
    with pytest.warns(NetkilnWarning, match="Left out the series 'shop 0.3', with no future of 'fair'"):
        assert len(model.forecast(with_future(SHOPS, 3)[:-3])) == 9
    with pytest.warns(NetkilnWarning, match="takes their last values to go on"):
        assert len(model.forecast(with_future(SHOPS, 2))) == 8


def test_rows_without_a_target_at_the_end_do_not_move_the_forecast():
    rows = SHOPS[:60][["month", "fair", "sales"]]
    model = nk.Sequential([nk.Flatten(), nk.Dense(3)], device="numpy", seed=0)
    data = nk.data.series(with_future(rows, 3), target="sales", horizon=3)
    assert_array_equal(data.test.y, nk.data.series(rows[:-3], target="sales", horizon=3).test.y)
    model.fit(data, progress=False)
    pd.testing.assert_frame_equal(model.forecast(with_future(rows, 3)), model.forecast(rows[:-3]))


def test_the_time_as_an_input_is_only_its_place_in_the_calendar():
    data = nk.data.series(SHOPS[:60], target="sales", inputs=["sales", "month"])
    assert data.preprocessing.input_names == ["sales", "month (year sin)", "month (year cos)"]
    years = pd.DataFrame({"year": np.arange(1950, 2010), "sales": SHOPS["sales"][:60]})
    assert nk.data.series(years, target="sales", inputs=["sales", "year"]).preprocessing.input_names == ["sales"]


@pytest.mark.parametrize(
    ("step", "lengths", "seasons"),
    [("MS", [12], (12,)), ("MS", [], ()), ("D", [7], (7,)), ("B", [5], (5,)), ("h", [24], (24,)), (None, [17], (17,))],
)
def test_seasons_are_found_where_the_values_have_them(step, lengths, seasons):
    steps = np.arange(400)
    values = np.random.default_rng(0).normal(0.1, 0.3, 400).cumsum() + sum(
        3 * np.sin(steps * 2 * np.pi / n) for n in lengths
    )
    table = pd.DataFrame(
        {"time": pd.date_range("1990-01-01", periods=400, freq=step) if step else steps, "level": values}
    )
    assert nk.data.series(table, target="level").seasons == seasons


@pytest.mark.parametrize(
    "times",
    [
        pd.bdate_range("2024-01-01", periods=110),
        pd.date_range("2024-01-01 09:00", periods=210, freq="bh"),
        pd.date_range("2024-10-20", "2024-10-27 07:00", freq="h", tz="Europe/Rome"),
        pd.date_range("2024-01-01 09:00", "2024-04-04 09:00", freq="D", tz="Europe/Rome"),
        pd.bdate_range("2023-10-02 16:00", "2024-03-14 16:00", tz="America/New_York", normalize=False),
    ],
)
def test_forecasts_get_the_real_dates_of_business_days_and_of_local_time(times, tmp_path):
    rows = pd.DataFrame({"time": times[:-10], "level": np.sin(np.arange(len(times) - 10))})
    fitted(nk.data.series(rows, target="level", window=3)).save(tmp_path / "model.h5")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    model = nk.load(tmp_path / "model.h5", device="numpy")
    for source in (rows, tmp_path / "rows.csv"):
        assert list(map(str, model.forecast(source, steps=10)["time"])) == list(map(str, times[-10:]))
        assert model.predict(source)["time"].iloc[-1] == times[-10]


def test_local_hours_without_offsets_keep_the_hour_that_comes_twice():
    times = pd.date_range("2024-10-20", "2024-11-03", freq="h", tz="Europe/Rome")
    rows = pd.DataFrame({"time": times.tz_localize(None), "level": np.arange(len(times)) * 1.0})
    data = nk.data.series(rows, target="level", zone="Europe/Rome").recut(calendar=True)
    assert_array_equal(data.values[:, 0], rows["level"])
    wave = data.steps.x[:, data.preprocessing.input_names.index("(day sin)")]
    assert_allclose(wave, np.sin(times.hour * np.pi / 12), atol=1e-6)


def test_a_few_weekend_trading_days_invent_no_steps():
    days = pd.bdate_range("2020-01-01", periods=500).delete([20, 150, 300])
    days = days.union(pd.to_datetime(["2020-02-01", "2020-11-14", "2021-03-07"]))
    data = nk.data.series(pd.DataFrame({"day": days, "price": np.sin(np.arange(500))}), target="price")
    assert_array_equal(data.steps.times, days)
    assert_array_equal(
        data.preprocessing.clock.after(days[-1:], np.arange(1, 8)), pd.bdate_range(days[-1], periods=8)[1:]
    )


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"id": None, "static": None}, DataError, "several series, pass id='shop'"),
        ({"id": "region", "static": None, "table": shops([30] * 6)}, DataError, "within the values of 'region'"),
        ({"id": "sales"}, OptionError, "both the id and a target"),
        ({"id": ["shop", "region"]}, OptionError, "one column"),
        ({"known": ["sales"]}, OptionError, "both a target and known"),
        ({"static": ["fair"], "known": None}, DataError, "'fair' has 2 in 'shop 0.0'"),
        ({"id": None, "table": SHOPS[:60]}, OptionError, "with id="),
        ({"horizon": 55}, DataError, "in its longest series"),
        ({"zone": "Atlantis"}, OptionError, "time zone"),
    ],
)
def test_roles_that_cannot_be_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        load(**options)


@pytest.mark.parametrize("damage", [{"id": 3}, {"known": ["sales"]}, {"calendar": ["day"]}, {"padded": False}])
def test_a_damaged_description_is_refused(model, damage):
    with pytest.raises(FormatError, match="damaged"):
        preprocessing_from_config(json.loads(json.dumps(model.preprocessing.to_config())) | damage)


def test_onnx_refuses_by_name_what_it_cannot_make(model, tmp_path):
    with pytest.raises(OptionError, match="known in advance and calendar inputs and padding"):
        model.export(tmp_path / "model.onnx")


def test_a_stream_that_learns_nothing_agrees_with_predict_in_each_series():
    model, table = fitted(load()), with_future(SHOPS[108:], 3)
    made = model.stream(optimizer=nk.SGD(0)).observe(table).set_index(["shop", "made_at"])
    expected = model.predict(table).set_index(["shop", "made_at"])
    assert len(made) == table["sales"].count()
    assert_allclose(made.loc[expected.index].filter(like="sales"), expected.filter(like="sales"), rtol=1e-4)


def test_a_stream_of_several_series_goes_on_from_its_file_as_if_it_had_not_stopped(tmp_path):
    table, path = shops((14, 10, 6)), tmp_path / "stream.h5"
    fitted(load()).stream().save(path)
    whole, pieces = nk.load_stream(path, device="numpy").observe(with_future(table, 3)), []
    for months in (9, 5, 3):  # the third shop opens in the second piece
        stream, rows = nk.load_stream(path, device="numpy"), with_future(table, months)
        pieces.append(stream.observe(rows[rows["month"] <= table["month"].max() - pd.DateOffset(months=months - 3)]))
        stream.save(path)
    pd.testing.assert_frame_equal(pd.concat(pieces, ignore_index=True), whole, check_exact=True)


def test_a_stream_shares_out_the_rate_of_a_batch_and_leaves_the_models_own(tmp_path):
    model = fitted(load())
    model.stream().observe(with_future(SHOPS[-5:], 3))
    model.stream().save(tmp_path / "stream.h5")
    loaded = nk.load_stream(tmp_path / "stream.h5", device="numpy")
    loaded.observe(with_future(SHOPS[-5:], 3))
    assert (loaded.optimizer.learning_rate, loaded.model.optimizer.learning_rate) == (0.01 / 32, 0.01)
    assert model.stream(optimizer=nk.Adam(0.01)).optimizer.learning_rate == 0.01


@pytest.mark.parametrize("spelling", ["periods", "parts"])
def test_a_long_table_whose_repeated_times_are_not_dates_is_told_to_name_its_id(spelling):
    table = shops([30] * 4)[["shop", "month", "sales"]]
    if spelling == "periods":
        table = table.assign(month=table["month"].dt.strftime("%Y M%m"))
    else:
        table = table.assign(year=table["month"].dt.year, month=table["month"].dt.month)
    with pytest.warns(NetkilnWarning) as caught:
        nk.data.series(table, target="sales")
    assert any("end to end as one. Pass id='shop'." in str(each.message) for each in caught)
    assert "a step of 1 month" in str(nk.data.series(table, target="sales", id="shop"))


def test_the_hours_of_numbered_days_are_not_taken_for_several_series():
    table = pd.DataFrame({"day": np.arange(240) // 24, "hour": np.arange(240) % 24, "load": np.sin(np.arange(240))})
    with pytest.warns(NetkilnWarning, match="Each row is a step"):
        nk.data.series(table, target="load")
