"""The sections of Results that explain a model."""

import numpy as np

import netkiln as nk
from netkiln.drawing.blocks import html_of
from widgets.screen_driver import text, train, visible, wait_for_redraw, wait_until


def opened(screen, title):
    screen.views.tabs["Results"].click()
    screen.views.panes["Results"].tabs[title].click()
    return screen.views.panes["Results"].sections[title]


def shown(screen, section, words):
    wait_until(lambda: words in text(section.sheet))
    wait_for_redraw(screen)
    return section.sheet.value


def test_the_screen_shows_what_explain_gives_for_the_chosen_row_and_class(plain):
    bench, screen = plain(data=nk.data.sample("penguins"))
    train(screen, 2)
    assert shown(screen, opened(screen, "What matters"), "What each column does") == html_of(
        bench.model.explain(bench.data).sections
    )
    reasons = opened(screen, "Reasons")
    reasons.later.click()
    reasons.target.widget.value = "Gentoo"
    expected = bench.model.explain(bench.data.test.raw[1:2], target="Gentoo", background=bench.data)
    page = shown(screen, reasons, "probability of Gentoo")
    assert all(each.html() in page for each in expected.sections[0].blocks)
    assert f"Its actual class is {bench.data.test.raw['species'].iloc[1]!r}" in text(reasons.sheet)


def test_pictures_have_reasons_alone(plain):
    pixels = np.random.default_rng(0).random((40, 8, 8, 1))
    _, screen = plain(data=nk.data.arrays(pixels, pixels.mean((1, 2, 3))))
    train(screen, 1)
    reasons = opened(screen, "Reasons")
    reasons.earlier.click()
    assert shown(screen, reasons, "Grad-CAM").count("data:image/png") == 3
    assert (reasons.rows.description, reasons.rows.value) == ("Test picture", 5)
    assert not visible(screen.views.panes["Results"].tabs["What matters"])
    assert not visible(reasons.target.widget)
