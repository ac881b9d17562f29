"""Files that are uploaded, dropped or picked."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from widgets.data_driver import open_text, upload, upload_files
from widgets.screen_driver import send, text

TABLE = ("a,b\n" + "".join(f"{i % 7},{i % 2}\n" for i in range(60))).encode()


def pictures():
    files = {}
    for number in range(24):
        Image.fromarray(np.full((8, 8), 10 * number, np.uint8)).save(content := io.BytesIO(), "png")
        files[f"pets/{('cat', 'dog')[number % 2]}/{number}.png"] = content.getvalue()
    return files


@pytest.fixture
def stored(tmp_path_factory, monkeypatch):
    """Lists the computer's temporary files."""
    monkeypatch.setattr("tempfile.tempdir", str(folder := tmp_path_factory.mktemp("temporary")))
    return lambda: [each for each in folder.rglob("*") if each.is_file()]


def test_a_folder_and_its_zip_give_the_same_classes_and_a_second_upload_leaves_the_first(plain, stored):
    bench, screen = plain()
    upload_files(screen.data.upload, pictures())
    assert (bench.data.name, bench.data.preprocessing.classes) == ("pets", ["cat", "dog"])
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in pictures().items():
            archive.writestr(name, content)
    upload(screen.data.upload, "pets.zip", packed.getvalue())
    assert (bench.data.name, bench.data.preprocessing.classes) == ("pets.zip", ["cat", "dog"])
    upload(screen.data.upload, "pets.zip", b"other")
    assert {x.read_bytes() for x in stored() if x.suffix == ".zip"} == {packed.getvalue(), b"other"}


def test_the_file_box_does_not_go_on_naming_a_file_that_other_data_has_replaced(plain):
    _, screen = plain()
    for replace in (
        lambda: upload(screen.data.upload, "rows.csv", TABLE),
        lambda: setattr(screen.data.source, "value", "penguins"),
        screen.stack.template.undo.click,
    ):
        open_text(screen, TABLE.decode(), "rows.csv")
        assert screen.data.path.value == "rows.csv"
        replace()
        assert screen.data.path.value == ""


def test_an_upload_that_cannot_be_taken_leaves_nothing_and_the_next_one_arrives(plain, stored):
    bench, screen = plain()
    control, before = screen.data.upload, bench.data
    for name in ("../a.csv", "a/../../b.csv", f"{Path.cwd()}/a.csv", "..\\a.csv", "C:a.csv", ""):
        upload_files(control, {"good.csv": TABLE, name: TABLE})
        assert "names a path outside itself" in text(screen.notices.error)
    twice = {"upload": "x", "size": 2, "parts": [("a.csv", 0)] * 2, "last": True}
    refused = {
        "two files named": (twice, [b"1", b"2"]),
        "GB free": ({**twice, "size": 10**18}, [b"1", b"2"]),
        "no files in it": ({**twice, "parts": []}, []),
        "could not read": ({"upload": "x", "unreadable": "It is gone."}, []),
        "one file or one folder": ({"paths": ["a.csv", "b.csv"]}, []),
    }
    for words, message in refused.items():
        send(control, *message)
        assert words in text(screen.notices.error)
    assert (stored(), [*Path.cwd().iterdir()], bench.data) == ([], [], before)

    for start in range(0, len(TABLE), 100):
        piece = {"upload": "x", "size": len(TABLE), "parts": [("t.csv", start)], "last": start + 100 >= len(TABLE)}
        send(control, piece, [TABLE[start : start + 100]])
    assert bench.data.frame["a"].tolist() == [i % 7 for i in range(60)]


def test_the_dialog_lists_folders_first_and_says_what_it_leaves_out(tmp_path, monkeypatch):
    browse = pytest.importorskip("netkiln_widgets.controls.browse")
    monkeypatch.setattr(browse, "MOST_ENTRIES", 3)
    (tmp_path / "zoo").mkdir()
    for name in ("b.csv", "A.csv", "c.csv", ".hidden"):
        (tmp_path / name).write_text("12345")
    found = browse.listing(tmp_path)
    assert [(name, size) for name, _, size in found["entries"]] == [("zoo", None), ("A.csv", 5), ("b.csv", 5)]
    assert found["remark"].startswith("1 more")
    assert [each[0] for each in browse.listing(tmp_path, "C.C")["entries"]] == ["c.csv"]
    assert "cannot be read" in browse.listing(tmp_path / "absent")["remark"]
