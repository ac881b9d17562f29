"""The manual's examples that need a pretrained network run, on the files that those pages hand to the reader."""

import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from manual import blocks

ROOT = Path(__file__).parents[2]
DATA = ROOT / "notebooks/data"


def run(page):
    names = {}
    for example in blocks(page, "py"):
        exec(compile(example, page, "exec"), names)
    return SimpleNamespace(**names)


@pytest.fixture
def flowers(tmp_path, monkeypatch):
    """Only twelve photos each of two kinds, since every photo takes DINOv2 a tenth of a second."""
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(DATA / "flowers.zip") as whole, zipfile.ZipFile("flowers.zip", "w") as some:
        for kind in ("daisy", "tulips"):
            for name in [each for each in whole.namelist() if f"/{kind}/" in each][:12]:
                some.writestr(name, whole.read(name))


def test_the_page_on_photos_names_the_flowers(flowers):
    page = run("jobs/photos.md")
    assert page.model.layers[0].source == "facebook/dinov2-small"
    assert page.model.evaluate(page.data)["accuracy"] == 1
    assert "Grad-CAM" in Path("where-it-looks.html").read_text("utf-8")


def test_the_page_on_pretrained_networks_trains_a_head_and_tunes_the_base(flowers):
    page = run("guide/pretrained.md")
    assert page.model.evaluate(page.data)["accuracy"] == 1
    assert page.model.layers[0].trainable


def test_the_page_on_text_tells_praise_from_complaint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "reviews.csv", tmp_path)
    page = run("jobs/text.md")
    assert page.model.layers[0].source == "sentence-transformers/all-MiniLM-L6-v2"
    assert page.model.evaluate(page.data)["accuracy"] > 0.85
    assert page.bag.evaluate(page.data)["accuracy"] > 0.75
