"""One table reads the same from every format, and a format that is not read is named."""

import bz2
import datetime
import gzip
import io
import json
import pickle
import tarfile
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlwt

from netkiln.data import read_table, series, table
from netkiln.errors import DataError, NetkilnWarning, OptionError

FRAME = pd.DataFrame(
    {
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-02"]),
        "city": ["Zürich", "St. John's, NL", "Oslo"],
        "temp": [1.234, np.nan, -30.75],
        "count": [10, 20, 30],
    }
)
CSV = FRAME.to_csv(index=False)
LINES = FRAME.to_json(orient="records", lines=True, date_format="iso", force_ascii=False)
ARFF = """% Weather, "as measured
@RELATION weather
@attribute day date "yyyy-MM-dd"
@attribute 'city' string
@attribute temp\treal
@attribute count integer

@data
2024-01-31, Zürich, 1.234, 10
% a remark
"2024-02-01",'St. John\\'s, NL',?,20 % another
{0 2024-02-02, 1 'Oslo', 2 -30.75, 3 30}
"""


def saved(save, **options):
    save(stream := io.BytesIO(), **options)
    return stream.getvalue()


def xls(rows, merges=()):
    book, dated = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    sheet = book.add_sheet("Data", cell_overwrite_ok=True)
    for i, row in enumerate(rows):
        for j, value in enumerate(row):
            if pd.notna(value):
                sheet.write(i, j, value, dated if isinstance(value, datetime.date) else xlwt.Style.default_style)
    for merge in merges:
        sheet.merge(*merge)
    return saved(book.save)


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(name, content):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo(name)).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


FORMATS = {
    "xlsx": lambda: saved(FRAME.to_excel, index=False, engine="openpyxl", startrow=2, startcol=1),
    "ods": lambda: saved(FRAME.to_excel, index=False, engine="odf"),
    "xls": lambda: xls([FRAME.columns, *FRAME.to_numpy().tolist()]),
    "feather": lambda: saved(FRAME.to_feather),
    "json lines": lambda: LINES,
    "json lines from Windows": lambda: LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "gzipped json lines": lambda: gzip.compress(LINES.encode()),
    "json lines in a fence": lambda: f"```json\n// days\n{LINES}```\n",
    "json list": lambda: FRAME.to_json(orient="records", date_format="iso", indent=2),
    "json list in an object": lambda: json.dumps({"count": 3, "rows": [*map(json.loads, LINES.splitlines())]}),
    "arff": lambda: ARFF,
    "arff from Windows": lambda: ARFF.replace("\n", "\r\n").encode("utf-8-sig"),
    "zip": lambda: zipped({"a/days.csv": CSV, "__MACOSX/a/._days.csv": "x" * 999, "README.txt": "About " * 99}),
    "zipped workbook": lambda: zipped({"days.xlsx": FORMATS["xlsx"]()}),
    "tar": lambda: tarred("days", CSV.encode()),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_table_reads_the_same_from_every_format(write, name):
    frame = read_table(write(FORMATS[name](), "data.bin"))
    pd.testing.assert_frame_equal(frame, FRAME, check_dtype=False)
    assert [each.kind for each in frame.dtypes] == list("MOfi")


@pytest.mark.parametrize("engine", ["openpyxl", "odf", "xls"])
def test_a_label_that_is_merged_down_belongs_to_each_row(write, engine):
    trees = pd.DataFrame({"kind": ["oak"] * 3 + ["ash"] * 2, "tree": list("abcde"), "height": [1.5, 2, 3, 4, 5]})
    if engine == "xls":
        rows = [trees.columns, *trees.assign(kind=["oak", None, None, "ash", None]).to_numpy().tolist()]
        content = xls(rows, [(1, 3, 0, 0), (4, 5, 0, 0)])
    else:
        content = saved(trees.set_index(["kind", "tree"]).to_excel, engine=engine)
    assert read_table(write(content)).to_dict("list") == trees.to_dict("list")


def test_the_largest_table_of_an_archive_is_read_with_a_warning_and_another_can_be_chosen(write):
    path = write(zipped({"about.csv": "a,b\n1,2\n", "days.csv": CSV}), "days.zip")
    with pytest.warns(NetkilnWarning, match="not 'about.csv'. Choose with member="):
        assert len(read_table(path)) == 3
    assert read_table(path, member="about.csv").to_dict("list") == {"a": [1], "b": [2]}
    with pytest.raises(DataError, match=r"Did you mean 'days\.csv'"):
        read_table(path, member="day.csv")


def test_json_fields_may_be_nested_or_absent(write):
    frame = read_table(write('{"id": 1, "at": {"x": 1.5}}\n{"at": {"x": 2.5}, "id": 2, "note": "late"}\n'))
    assert frame.fillna("gap").to_dict("list") == {"id": [1, 2], "at.x": [1.5, 2.5], "note": ["gap", "late"]}


def test_arff_codes_are_categories_and_a_sparse_row_leaves_out_the_first(write):
    path = write("@relation r\n@attribute x numeric\n@attribute grade {7, 3, 5}\n@data\n{0 1.5}\n{1 5}\n{}\n")
    assert read_table(path).to_dict("list") == {"x": [1.5, 0, 0], "grade": ["7", "5", "7"]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"%PDF-1.7\n1 0 obj", "a PDF document"),
        (b"SQLite format 3\0", "an SQLite database"),
        (b"\x89PNG\r\n\x1a\n", "a picture"),
        (saved(FRAME[["count"]].to_stata), "a Stata file"),
        (pickle.dumps([1]), "a Python pickle"),
        (bz2.compress(CSV.encode()), "packed with bzip2"),
        (zipped({"word/document.xml": "", "a.xml": ""}), "a Word document"),
        (zipped({"a.png": "", "b.png": ""}), "none is named like a table"),
        (zipped({"a.zip": zipped({"a.csv": CSV})}), "an archive inside an archive"),
        (zipped({"../a.csv": CSV}), "a path outside itself"),
        ("\ufeff\n<HTML><table>", "a web page"),
        ('{"a": [1, 2], "b": [3, 4]}', "does not have an object for each row"),
        ('{"a": 1}\n{"a": 2\n', "cut-off JSON .*line 3"),
        (ARFF + "2024-02-03,Rome,1\n", "line 13 has 3 cells, but the file declares 4"),
        (ARFF.replace("string", "relational"), "line 4 of this ARFF file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_that_is_not_read_is_named(write, content, words):
    with pytest.raises(DataError, match=f"table.csv: .*{words}"):
        read_table(write(content))


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_frames_are_taken_as_they_are(lazy):
    days = pd.date_range("2024-01-01", periods=30)
    plain = pd.DataFrame({"day": days, "sky": ["sun", "rain", None] * 10, "level": np.arange(30.0) ** 2})
    given = pl.from_pandas(plain).cast({"day": pl.Date, "sky": pl.Categorical, "level": pl.Decimal(9, 3)})
    given = given.lazy() if lazy else given
    data = table(given, target="level")
    np.testing.assert_array_equal(data.train.x, table(plain, target="level").train.x)
    np.testing.assert_array_equal(data.preprocessing.encode_inputs(given), data.preprocessing.encode_inputs(plain))
    steps = series(given.reverse(), target="level", inputs=["level"]).steps
    np.testing.assert_array_equal(steps.times, days)
    assert series(pl.Series("level", plain["level"]), target="level").steps.y.tolist() == steps.y.tolist()


def test_an_ods_sheet_has_durations_of_more_than_a_day(write):
    plain = saved(pd.DataFrame({"lap": [1, 2, 3], "took": [701, 702, 703]}).to_excel, index=False, engine="odf")
    with zipfile.ZipFile(io.BytesIO(plain)) as book, zipfile.ZipFile(stream := io.BytesIO(), "w") as changed:
        for each in book.infolist():
            content = book.read(each)
            for number, spelled in [(701, b"PT23H05M00S"), (702, b"PT26H05M00S"), (703, b"PT100H00M01.5S")]:
                cell = b'office:value-type="time" office:time-value="%s"' % spelled  # as LibreOffice writes it
                content = content.replace(b'office:value-type="float" office:value="%d"' % number, cell)
            changed.writestr(each, content)
    assert read_table(write(stream.getvalue()))["took"].dt.total_seconds().tolist() == [83_100, 93_900, 360_001.5]


@pytest.mark.parametrize(
    ("option", "words"),
    [("input", "option of table named 'input'. Did you mean 'inputs'"), ("drop", "columns to use with inputs=")],
)
def test_a_wrong_keyword_is_held_against_the_loaders_own_options_too(option, words):
    with pytest.raises(OptionError, match=words):
        table(FRAME, target="count", **{option: ["city"]})
