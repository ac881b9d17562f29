"""Public files, unchanged. Most state no licence, so they lie beside the checkout and not in it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from netkiln.data import read_table, series, table
from netkiln.errors import NetkilnWarning

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the folder of real files is not beside the checkout")


@pytest.mark.parametrize(
    ("name", "shape", "column", "total", "gaps"),
    [
        ("airline-passengers.csv", (144, 2), "NoOfPassengers", 40_363, 0),
        ("shampoo-sales.csv", (36, 2), "Sales", 11_253.6, 0),
        ("winequality-red.csv", (1599, 12), "alcohol", 16_666.35, 0),
        ("pima-indians-diabetes.csv", (768, 9), "column_9", 268, 0),
        ("gistemp.csv", (143, 19), "Jan", 8.32, 2),
        ("ENB2012_data.xlsx", (768, 10), "Y1", 17_131.926, 0),
    ],
)
def test_a_real_table_has_its_known_size_and_sum_and_is_ready_to_train(name, shape, column, total, gaps):
    data = table(FOLDER / name, target=column)
    assert data.frame.shape == shape
    assert data.frame[column].sum() == pytest.approx(total)
    assert data.frame.isna().sum().sum() == gaps
    assert np.isfinite(data.train.x).all()


def test_shampoo_periods_are_not_dates():
    assert list(read_table(FOLDER / "shampoo-sales.csv")["Month"][[0, 12, 35]]) == ["1-01", "2-01", "3-12"]


def test_three_bad_temperatures_are_reported_and_missing():
    with pytest.warns(NetkilnWarning, match="line 567 .*line 568 .*line 1292 "):
        temperatures = read_table(FOLDER / "daily-min-temperatures.csv").iloc[:, 1]
    assert (len(temperatures), temperatures.isna().sum()) == (3650, 3)
    assert temperatures.sum() == pytest.approx(40_797.7)


def test_air_quality_reads_without_a_header_and_with_its_stand_in():
    with pytest.warns(NetkilnWarning, match="missing=-200"):
        read_table(FOLDER / "AirQualityUCI-noheader.csv")
    frame = read_table(FOLDER / "AirQualityUCI-noheader.csv", missing=-200)
    assert frame.shape == (9357, 15)
    assert frame.iloc[0, 0] == pd.Timestamp("2004-03-10 18:00")
    assert frame.iloc[:, 2].isna().sum() == 1683
    assert frame.iloc[:, 2].mean() == pytest.approx(2.1527, abs=1e-4)


@pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")
@pytest.mark.parametrize(
    ("name", "column", "steps", "gaps", "total", "following"),
    [
        ("airline-passengers.csv", 1, 144, 0, 40_363, pd.Timestamp("1961-01-01")),
        ("shampoo-sales.csv", 1, 36, 0, 11_253.6, "4-01"),
        ("daily-min-temperatures.csv", 1, 3652, 5, 40_797.7, pd.Timestamp("1991-01-01")),
        ("AirQualityUCI-noheader.csv", 2, 9357, 1683, 2.15275 * 7674, pd.Timestamp("2005-04-04 15:00")),
    ],
)
def test_a_real_series_has_its_known_steps_and_values(name, column, steps, gaps, total, following):
    data = series(FOLDER / name, target=read_table(FOLDER / name).columns[column], missing=-200)
    times, x, y = data.steps
    table = data.preprocessing.forecasts(times, y)
    assert (len(table), table.iloc[:, 0].isna().sum()) == (steps, gaps)
    assert table.iloc[:, 0].sum() == pytest.approx(total, rel=1e-5)
    assert table.iloc[-1, 1] == following
    assert np.isfinite(x).all()
