"""A saved preprocessing meets new rows."""

import copy
import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from netkiln.data import arrays, preprocessing_from_config, sample, table, write_csv
from netkiln.errors import DataError, FileError, FormatError, NetkilnWarning, OptionError, ShapeError

ALL = (1, 0, 0)
# Each number column has mean 2 and deviation 1, so a value encodes as itself less 2.
TRAINING = "a,b,colour,y\n1.0,3,red,no\n3.0,1,blue,yes\n1.0,1,red,no\n3.0,3,red,yes\n"


def reloaded(data):
    return preprocessing_from_config(json.loads(json.dumps(data.preprocessing.to_config(), allow_nan=False)))


@pytest.fixture
def trained(write):
    return lambda text=TRAINING, target="y", **options: reloaded(
        table(write(text, "training.csv"), target=target, split=ALL, **options)
    )


@pytest.mark.parametrize(
    "text",
    [
        "a,b,colour\n2.5,1,red\n",
        "colour,extra,b,a\nred,?!,1,2.5\n",
        "A ;B;Colour\n2,5;1;RED\n",
        "Rows to predict\n\ny\ta\tb\tcolour\n\t2.5\t1.0\tred\n",
    ],
)
def test_one_row_is_matched_by_name_however_its_file_is_spelled(trained, write, text):
    assert trained().encode_inputs(write(text)).tolist() == [[0.5, -1, 0, 1]]


def test_rows_in_memory_may_take_many_forms(trained):
    row = {"colour": "red", "a": 2.5, "b": "1"}
    for raw in (row, [row], pd.DataFrame([row]), [[2.5, 1, "red"]]):
        assert trained().encode_inputs(raw).tolist() == [[0.5, -1, 0, 1]]
    assert trained().encode_inputs(pd.DataFrame([row])[:0]).shape == (0, 4)


def test_a_missing_column_is_named(trained, write):
    with pytest.raises(DataError, match="needs the column 'b', but the table has only 'a', 'colour'"):
        trained().encode_inputs(write("a,colour\n1,red\n"))
    with pytest.raises(ShapeError, match="3 values"):
        trained().encode_inputs(np.zeros((1, 4)))


@pytest.mark.parametrize(
    ("row", "message", "expected"),
    [
        ("2,2,green", "did not see.*'green'", [0, 0, 0.25, 0.75]),
        (",3,red", r"Gaps are filled.*'a' \(1\)", [0, 1, 0, 1]),
        ("-9999,2,red", "far outside", [-10001, 0, 0, 1]),
    ],
)
def test_what_training_never_saw_is_a_warning(trained, write, row, message, expected):
    with pytest.warns(NetkilnWarning, match=message):
        assert trained().encode_inputs(write(f"a,b,colour\n{row}\n")).tolist() == [expected]


def test_saved_marks_for_missing_apply_to_files_and_arrays(trained, write):
    preprocessing = trained(inputs=["a", "b"], missing=-200)
    for raw in (write("a,b\n-200,3\n"), np.array([[-200, 3]])):
        with pytest.warns(NetkilnWarning, match="Gaps are filled"):
            assert preprocessing.encode_inputs(raw).tolist() == [[0, 1]]


def test_a_category_that_looks_like_a_number_stays_a_category(trained, write):
    preprocessing = trained("size,y\n1,no\nS,yes\nM,no\nL,yes\n")
    for raw in (write("size\n1\n"), pd.DataFrame({"size": [1.0]}), np.array([[1]])):
        assert preprocessing.encode_inputs(raw).tolist() == [[1, 0, 0, 0]]


def test_the_training_file_settles_what_one_row_leaves_open(trained, write):
    preprocessing = trained("day;a;y\n13/01/2024;1,0;no\n21/02/2024;3,0;yes\n")
    with pytest.warns(NetkilnWarning) as caught:
        row = preprocessing.read(write("day;a\n01/02/2024;1,250\n"))
    assert row.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), 1.25]
    assert len(caught) == 2


def test_saved_options_apply_but_yield_to_a_file_that_is_plainly_different(trained, write):
    options = {"skip": 1, "separator": ";", "decimal": ",", "dayfirst": True}
    preprocessing = trained("x;x;x\nday;a;y\n01/01/2024;1,0;no\n01/03/2024;3,0;yes\n", **options)
    for text in ("x;x\nday;a\n01/02/2024;1,250\n", "day,a\n2024-02-01,1.25\n"):
        assert preprocessing.read(write(text)).to_numpy().tolist() == [[pd.Timestamp("2024-02-01"), 1.25]]
    assert preprocessing.read(write("day,a\n02/13/2024,1\n"))["day"][0] == pd.Timestamp("2024-02-13")


def test_date_and_time_may_come_apart_or_together(trained, write):
    preprocessing = trained("day,time,y\n2024-01-01,00:00,no\n2024-01-01,12:00,yes\n")
    for text in ("time,day\n18:00,2024-01-01\n", "day\n2024-01-01 18:00\n"):
        assert preprocessing.encode_inputs(preprocessing.read(write(text))).tolist() == [[2]]


@pytest.mark.parametrize("names", [None, ["y", "a", "b"]])
def test_rows_without_a_header_may_lack_the_target(trained, write, names):
    preprocessing = trained("0,1,3\n1,3,1\n0,1,1\n1,3,3\n", "y" if names else "column_1", names=names)
    for text in ("1,2.5,1\n", "2.5,1\n", ",2.5,1\n"):
        assert preprocessing.encode_inputs(write(text)).tolist() == [[0.5, -1]]
    with pytest.raises(DataError, match="needs 3, or 2 without the target"):
        preprocessing.encode_inputs(write("1,2,3,4,5\n"))


def test_predictions_keep_order_index_and_asked_columns(trained):
    rows = pd.DataFrame({"id": ["007", "008"], "y": ["no", "no"]}, index=[5, 5])
    outputs = np.array([[0.25, 0.75], [1, 0]])
    made = trained().predictions(rows, outputs, probabilities=True, keep=["id", "y"])
    expected = rows.assign(predicted_y=["yes", "no"], probability_no=[0.25, 1], probability_yes=[0.75, 0])
    pd.testing.assert_frame_equal(made, expected)
    with pytest.raises(OptionError, match="no column to keep named 'idd'"):
        trained().predictions(rows, outputs, probabilities=False, keep=["idd"])


def test_numbers_are_predicted_in_their_units(trained):
    made = trained(target=["a", "b"]).predictions(
        pd.DataFrame({"colour": ["red"]}), np.array([[0.5, -1]], np.float32), probabilities=False, keep=[]
    )
    assert made.to_dict("list") == {"a": [2.5], "b": [1]}


@pytest.mark.parametrize("labels", [[0, 1], [False, True], [0.0, 1.0], ["0", "1"], [0.5, 2.5], ["no", "yes"]])
def test_class_labels_come_back_with_their_type(labels):
    frame = pd.DataFrame({"a": np.arange(20) * 0.5, "y": labels * 10})
    preprocessing = reloaded(table(frame, target="y", task="classes"))
    made = preprocessing.predictions(frame[:2], np.eye(2), probabilities=False, keep=[])["y"].tolist()
    assert [(type(label), label) for label in made] == [(type(label), label) for label in labels]
    for raw in (frame[:2], frame["y"][:2], labels, np.array(labels)[:, None]):
        assert preprocessing.encode_targets(raw).tolist() == [0, 1]


def test_an_unknown_or_missing_label_is_refused(trained):
    with pytest.raises(DataError, match="has 'maybe', but the model's classes are 'no', 'yes'"):
        trained().encode_targets(["no", "maybe"])
    with pytest.raises(DataError, match=r"missing.*position 1"):
        trained().encode_targets(["no", np.nan])


def places(config):
    """Every container and key within a description."""
    for key in list(config) if isinstance(config, dict) else range(len(config)):
        yield config, key
        if isinstance(config[key], dict | list):
            yield from places(config[key])


def test_a_damaged_description_is_refused_or_still_works(write):
    sets = [table(write(TRAINING), target="y", split=ALL), arrays(np.eye(8), np.arange(8) / 2), sample("digits")]
    for data in sets:
        config, refused = copy.deepcopy(data.preprocessing.to_config()), 0
        for holder, key in list(places(config)):
            sound = holder[key]
            for damage in (None, "text", -1, float("nan"), 10**400, [], [[1]], {}):
                holder[key] = damage
                try:
                    preprocessing = preprocessing_from_config(config)
                except FormatError:
                    refused += 1
                else:
                    assert preprocessing.input_shape == data.input_shape
                    assert preprocessing.describe()
            holder[key] = sound
        assert refused > 100


def test_arrays_are_predicted_without_pandas_or_pillow(trained):
    configs = [trained(inputs=["a", "b"]).to_config(), sample("digits").preprocessing.to_config()]
    script = f"""
import sys, numpy as np, netkiln.data
for preprocessing in map(netkiln.data.preprocessing_from_config, {configs!r}):
    print(preprocessing.encode_inputs(np.ones((1, *preprocessing.input_shape))).max())
print(sorted({{"pandas", "PIL", "pyarrow"}} & set(sys.modules)))
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["-1.0", "1.0", "[]"]


def test_written_text_does_not_run_as_a_formula_and_numbers_stay_numbers():
    texts = ["=1+1", "+x", "-x", "@SUM(A1)", " =x", "a;=x", "-3.5", "a-b", "x\r=y"]
    write_csv(pd.DataFrame({"=name": texts, "n": -1.5}), stream := io.StringIO())
    header, *rows = csv.reader(io.StringIO(stream.getvalue()))
    assert header == ["'=name", "n"]
    assert [row[0] for row in rows] == ["'=1+1", "'+x", "'-x", "'@SUM(A1)", "' =x", "a;'=x", "-3.5", "a-b", "x\n'=y"]
    assert {row[1] for row in rows} == {"-1.5"}


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_csv(pd.DataFrame({"a": [1]}), path := tmp_path / "out.csv")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FileError, match=r"out\.csv cannot be written: No space"):
        write_csv(pd.DataFrame({"a": [2]}), path)
    assert path.read_text() == "a\n1\n"
    assert list(tmp_path.iterdir()) == [path]


def test_marks_for_missing_leave_kept_columns_alone(trained, write):
    rows = trained(missing=0).read(write("id,land,a,b,colour\n0,NA,1,3,red\n1,NO,3,1,red\n"))
    assert rows[["id", "land"]].to_numpy().tolist() == [[0, "NA"], [1, "NO"]]


def test_a_value_that_equals_a_column_name_does_not_make_a_header(trained, write):
    preprocessing = trained("1,b,no\n3,c,yes\n1,c,no\n3,b,yes\n", names=["a", "b", "y"])
    assert preprocessing.encode_inputs(write("3,b\n1,c\n")).tolist() == [[1, 1, 0], [-1, 0, 1]]


def test_a_row_of_a_dataframe_is_one_row(trained):
    rows = pd.read_csv(io.StringIO(TRAINING))
    for known in (trained(), trained(inputs=["a"]), trained(inputs=["a", "b"], kinds={"b": "category"})):
        for frame in (rows, rows[known.columns]):
            np.testing.assert_array_equal(
                known.encode_inputs(known.read(frame.iloc[1])), known.encode_inputs(rows)[1:2]
            )


def test_predictions_for_a_column_line_up_with_its_table(trained):
    known, column = trained(inputs=["a"]), pd.Series([3.0, 1.0], index=[7, 0])
    raw = known.read(column)
    assert known.encode_inputs(raw).tolist() == [[1], [-1]]
    assert known.predictions(raw, np.eye(2), probabilities=False, keep=[])["y"].to_dict() == {7: "no", 0: "yes"}


@pytest.mark.filterwarnings("error")
def test_times_of_day_are_not_missed_where_their_dates_are_not_read():
    days = pd.date_range("2024-01-01", periods=4)
    rows = pd.DataFrame({"day": days, "at": ["08:15", "09:30", "17:45", "23:05"], "y": [1.5, 3.5, 1.5, 3.5]})
    known = reloaded(table(rows, target="y", split=ALL))
    assert known.encode_targets(rows).ravel().tolist() == [-1, 1, -1, 1]
    with pytest.warns(NetkilnWarning, match="taken at midnight"):
        known.encode_inputs(rows[["day"]])
