"""A pretrained base on the screen and in nk.auto: the short list, the download, its card, and its code."""
# ruff: noqa: F811 (the fixtures are imported)

import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from pretrained.small_hub import small_hub, write_photos
from widgets.conftest import plain, runs_elsewhere, show  # noqa: F401
from widgets.data_driver import view
from widgets.random_user import bits, write_table
from widgets.screen_driver import text, train, type_into, visible, wait_for_status, wait_until

NAME = "facebook/dinov2-small"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with small_hub(tmp_path, monkeypatch, [NAME]) as server:
        yield server


@pytest.fixture
def photos(plain, tmp_path):
    return plain(data=write_photos(tmp_path / "photos", size=(33, 36)))


def choose_first(screen):
    screen.stack.pretrained.toggle.click()
    button, about = screen.stack.pretrained.choices.children[0].children
    words = text(about)
    button.click()
    return words


def wait_for_download(screen):
    for each in threading.enumerate():
        if each.name == "netkiln-download":
            each.join()
    assert not visible(screen.download.widget)


def test_from_the_short_list_to_code_that_gives_the_same_weights(hub, photos, plain):
    bench, screen = photos
    assert "88 MB · Apache 2.0" in choose_first(screen)
    assert "88 MB, licence Apache 2.0) is not on this computer yet. Download it" in text(screen.download.words)
    assert hub.asked == []
    screen.download.accept.click()
    wait_for_download(screen)
    base, _ = screen.stack.cards
    assert (text(base.base.source), bench.model.input_shape) == (NAME, (16, 16, 3))
    published = bits(bench.model)
    train(screen, 2)
    base.base.blocks.value = 1
    train(screen, 1)
    type_into(base.form, "rate_factor", "0.5")
    base.name.value = "eyes"
    train(screen, 1)
    code = bench.code()
    assert "model.layers[0].unfreeze(1)" in code
    assert "will not give" not in code
    exec(code, made := {})
    assert bits(made["model"]) == (tuned := bits(bench.model))

    bench.save_setup("a.nk.json")
    screen.controls.reset.click()
    assert bits(bench.model) == published == bits(plain(data="a.nk.json")[0].model)
    screen.stack.template.undo.click()
    assert (bits(bench.model), screen.stack.cards[0].base.blocks.value) == (tuned, 1)

    shutil.rmtree("cache")
    hub.asked.clear()
    (runs := view(screen, "Runs")).table.chosen = [bench.runs.index[-1]]
    runs.train.click()
    wait_for_status(screen, "Finished")
    other, elsewhere = plain(data="a.nk.json")
    assert (other.model, hub.asked) == (None, [])
    assert "is not on this computer" in text(elsewhere.stack.problem)
    elsewhere.stack.cards[0].base.fetch.click()
    elsewhere.download.accept.click()
    wait_for_download(elsewhere)
    assert bits(other.model) == published


def test_a_download_that_is_cancelled_or_fails_changes_nothing(hub, photos):
    bench, screen = photos
    before, reached, go_on = bench.model, threading.Event(), threading.Event()
    hub.on_weights = lambda contents: (reached.set(), go_on.wait(60), contents)[2]
    choose_first(screen)
    screen.download.accept.click()
    assert reached.wait(60)
    screen.download.cancel.click()
    assert not visible(screen.download.widget)
    go_on.set()
    wait_for_download(screen)
    assert not list(Path("cache").rglob("model.safetensors"))
    screen.stack.pretrained.other.value = "no/such"
    screen.download.accept.click()
    wait_for_download(screen)
    assert "no open model of that name" in text(screen.notices.error)
    assert bench.model is before


@pytest.mark.parametrize("agrees", [True, False])
def test_auto_asks_first_and_its_code_keeps_to_the_answer(hub, photos, agrees):
    bench, screen = photos
    type_into(screen.settings.auto_form, "effort", "0.005")
    screen.controls.auto.click()
    wait_until(lambda: visible(screen.download.widget))
    assert hub.asked == []
    (screen.download.accept if agrees else screen.download.cancel).click()
    wait_for_status(screen, "Finished")
    assert bool(screen.stack.cards[0].base) == agrees
    assert ("pretrained=False" in bench.code()) != agrees


def test_the_list_is_offered_only_for_data_that_a_base_takes(plain, hub, photos):
    assert not visible(plain(data=write_table())[1].stack.pretrained.widget)
    bench, screen = photos
    screen.stack.pretrained.other.value = "served"
    wait_for_download(screen)
    assert 'nk.pretrained("served", ' in bench.code()
    screen.data.source.value = "penguins"
    assert "takes grey or colour pictures" in text(screen.stack.problem)


def test_auto_puts_a_head_on_a_base_and_with_more_effort_tries_to_tune_it(hub, tmp_path):
    def base_bits(base):
        return bits(nk.Sequential([base], device="numpy"))

    data = nk.data.images(write_photos(tmp_path / "photos"))
    model = nk.auto(data, device="numpy", progress=False)
    assert model.layers[0].source == NAME
    assert model.history["loss"][-1] < 0.9 * np.log(2)  # its features are random, but they still show the colour
    assert base_bits(model.layers[0]) == base_bits(nk.pretrained(NAME))
    tuned = nk.auto(data, effort=2, device="numpy", progress=False)
    is_kept = "so that is kept" in " ".join(tuned.notes["auto"]["reasons"])
    assert (base_bits(tuned.layers[0]) == base_bits(model.layers[0])) != is_kept
