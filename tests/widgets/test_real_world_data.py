"""Marking a table's header, and archives, masks, sounds and scientific formats, on the screen."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from widgets.data_driver import columns, open_path, open_text, predict, view
from widgets.screen_driver import send, text, train, type_into, visible

Image = pytest.importorskip("PIL.Image")
pd = pytest.importorskip("pandas")

LOG = "site,north,7\nnote,dry,8\nwhen,level,flow\n0,0,0\n" + "".join(
    f"{i},{i % 7}.5,{i % 5}.25\n" for i in range(1, 41)
)


def click(details, kind, number):
    send(details.first_lines.lines, {"kind": kind, "number": number})


def marks(details):
    return {each["number"]: each["mark"] for each in details.first_lines.lines.lines if each["mark"]}


def trained(bench, screen):
    train(screen, 1)
    return bench.model


@pytest.mark.parametrize(
    "clicks", [[("header", 3), ("data", 5)], [("data", 5), ("header", 2), ("header", 3), ("header", 2)]]
)
def test_clicks_mark_the_header_and_the_first_row(plain, clicks):
    bench, screen = plain()
    open_text(screen, LOG)
    details = view(screen)
    if details.first_lines.toggle.description.startswith("Show"):
        details.first_lines.toggle.click()
    guessed = marks(details)
    assert details.first_lines.lines.lines[0]["text"] == "site,north,7"
    for kind, number in clicks:
        click(details, kind, number)
    for number in [at for at, mark in marks(details).items() if mark == "header" and at != 3]:
        click(details, "header", number)
    assert marks(details) == {3: "header", 5: "data"}
    assert (list(columns(details)), len(bench.data.frame)) == (["when", "level", "flow"], 40)
    assert "header_lines=[3]" in bench.code()
    details.first_lines.unmark.click()
    assert marks(details) == guessed


def test_the_first_lines_open_by_themselves_only_for_a_table_in_doubt(plain):
    _, screen = plain()
    open_text(screen, "a,b\n" + "".join(f"{i % 7},{i % 2}\n" for i in range(60)), "clean.csv")
    lines = view(screen).first_lines
    assert lines.lines.lines == []
    open_text(screen, "a,b\n", "empty.csv")
    assert [each["text"] for each in lines.lines.lines] == ["a,b"]
    assert visible(lines.lines)


def picture(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, "uint8")).save(path)


def test_images_with_masks_get_a_u_net_whose_masks_are_written(plain):
    bench, screen = plain()
    for i in range(10):
        mask = np.roll(np.arange(17 * 18).reshape(17, 18) < 90, 18 * i) * 255
        picture(f"cells/images/{i}.png", mask // 2)
        picture(f"cells/masks/{i}.png", mask)
    open_path(screen, shutil.make_archive("cells", "zip", "cells"))
    assert view(screen).thumbnails.value.count(">mask<") == len(bench.data.train)
    model = trained(bench, screen)
    pane = predict(screen, "cells/images")
    pane.writer.path.value = "found.csv"
    pane.writer.save.click()
    written = pd.read_csv("found.csv")
    np.testing.assert_array_equal(Image.open(written["mask"][3]), model.predict("cells/images")["mask"].iloc[3])


def test_a_table_of_file_names_opens_its_images(plain):
    bench, screen = plain()
    for i in range(40):
        picture(f"scans/all/{i}.png", np.full((4, 4), 6 * i))
    pd.DataFrame({"file": [f"{i}.png" for i in range(40)], "age": np.arange(40) + 0.5}).to_csv(
        "scans/ages.csv", index=False
    )
    open_path(screen, "scans/ages.csv")
    assert (bench.data.input_shape, bench.data.task) == ((4, 4, 1), "numbers")
    assert ".5<" in view(screen).thumbnails.value
    pd.read_csv("scans/ages.csv").assign(a=1, b=2, c=np.arange(40) % 2).to_csv("scans/wide.csv", index=False)
    open_path(screen, "scans/wide.csv")
    screen.data.task.value = "images"
    assert (bench.data.input_shape, bench.data.preprocessing.classes) == ((4, 4, 1), [0, 1])


def test_a_folder_of_sounds_trains_and_comes_back_from_a_set_up(plain):
    soundfile = pytest.importorskip("soundfile")
    bench, screen = plain()
    for i in range(12):
        Path("tones", name := ("low", "high")[i % 2]).mkdir(parents=True, exist_ok=True)
        soundfile.write(f"tones/{name}/{i}.wav", np.sin(np.arange(1600) * (0.1 + i % 2)) / 2, 8000)
    open_path(screen, "tones")
    details = view(screen)
    type_into(details.forms["sound"], "bands", "12")
    assert details.thumbnails.value.count("<img") == len(bench.data.train)
    assert trained(bench, screen).preprocessing.classes == ["high", "low"]
    bench.save_setup("tones.nk.json")
    assert plain(data="tones.nk.json")[0].data.input_shape == bench.data.input_shape == (bench.data.input_shape[0], 12)


def test_scientific_formats_zipped_tables_and_other_libraries_objects_open(plain):
    savemat, xarray = pytest.importorskip("scipy.io").savemat, pytest.importorskip("xarray")
    bench, screen = plain()
    x, y = np.arange(120.0).reshape(40, 3) % 11, np.arange(40) % 2
    savemat("rows.mat", {"x": x, "y": y[:, None]})
    variables = xarray.Dataset({"x": (("row", "column"), x), "y": ("row", y)})
    variables.to_netcdf("rows.nc")
    frame = pd.DataFrame(x, columns=list("abc")).assign(y=y)
    frame.to_csv("rows.csv.zip", index=False)
    for path in ("rows.mat", "rows.nc", "rows.csv.zip"):
        open_path(screen, path)
        assert (bench.data.name, bench.data.input_shape, text(screen.data.problem)) == (path, (3,), "")
    for value in (variables, pytest.importorskip("polars").from_pandas(frame)):
        assert plain(data=value)[0].data.input_shape == (3,)
    Path("walks.ts").write_text("@data\n" + "".join(f"{'1,' * (i % 3 + 1)}{i}:{'ab'[i % 2]}\n" for i in range(20)))
    Path("walks.ts").write_text("@problemName walks\n@classLabel true a b\n" + Path("walks.ts").read_text())
    open_path(screen, "walks.ts")
    assert bench.data.input_shape[0] is None


def test_a_table_too_large_to_open_trains_on_all_its_rows(plain, monkeypatch):
    monkeypatch.setattr("netkiln.data.tables.pieces.whole_file_allowance", lambda: 2000)
    monkeypatch.setattr("netkiln.data.tables.pieces.PIECE_BYTES", 1000)
    bench, screen = plain()
    open_text(screen, "a,b,c\n" + "".join(f"{i % 7},{i % 5},{i % 2}\n" for i in range(900)))
    assert sum(map(len, (bench.data.train, bench.data.validation, bench.data.test))) == 900
    assert list(columns(view(screen))) == ["a", "b", "c"]
    assert isinstance(trained(bench, screen), nk.Sequential)
    screen.data.task.value = "forecast"
    assert "does not fit in memory" in text(screen.data.problem)
