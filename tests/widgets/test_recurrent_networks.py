"""Recurrent cards, the choice of learner, and the gradient by lag."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netkiln as nk
from widgets.data_driver import columns, view
from widgets.screen_driver import add_layer, sent, text, train, type_into, visible


@pytest.fixture
def sunspots(show):
    bench, screen = show(data=nk.data.sample("sunspots"))
    type_into(screen.stack.cards[0].form, "units", "4")
    return bench, screen


def cost(screen):
    deadline = time.monotonic() + 60
    while "Working out" in text(screen.settings.learner.cost):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return text(screen.settings.learner.cost)


def test_a_recurrent_layer_that_is_added_before_another_passes_the_sequence_on(sunspots):
    bench, screen = sunspots
    for name in (names := ["SimpleRNN", "GRU", "LRU", "Bidirectional"]):
        add_layer(screen, name)
    assert [type(each).__name__ for each in bench.model.layers] == [*names, "LSTM", "Dense"]


def test_one_click_mends_a_missing_return_sequences(sunspots):
    bench, screen = sunspots
    add_layer(screen, "GRU")
    assert not any(visible(card.fix) for card in screen.stack.cards)
    type_into(screen.stack.cards[0].form, "return_sequences", False)
    assert bench.model is None
    assert [visible(card.fix) for card in screen.stack.cards] == [False, True, False]
    screen.stack.cards[1].fix.click()
    assert bench.model.layers[0].return_sequences


def test_the_backward_twin_follows_the_forward_layer_until_it_is_edited(sunspots):
    bench, screen = sunspots
    add_layer(screen, "Bidirectional")
    for path, units, expected in ((0, 3, (3, 3)), (1, 5, (3, 5)), (0, 2, (2, 5))):
        type_into([*screen.stack.cards[0].paths.values()][path].list.cards[0].form, "units", str(units))
        block = bench.model.layers[0]
        assert (block.layer[0].units, block.backward_layer[0].units) == expected


def test_the_learner_trains_as_fit_does_and_costs_what_a_stream_says(sunspots):
    bench, screen = sunspots
    type_into(screen.settings.run_form, "batch_size", "4")
    type_into(screen.settings.learner.form, "learner", "rtrl")
    twin = nk.Sequential([each.replace() for each in bench.model.layers], input_shape=(12, 1), seed=0)
    assert cost(screen) == f"For a batch of 4 rows: {twin.stream(method='rtrl', streams=4).cost}."
    train(screen, 1)
    twin.fit(bench.data, batch_size=4, method="rtrl", optimizer=nk.Adam(0.01), progress=False)
    np.testing.assert_equal(bench.model.get_weights(), twin.get_weights())


def test_a_learner_that_cannot_run_says_why_and_other_networks_have_none(sunspots):
    _, screen = sunspots
    type_into(screen.settings.learner.form, "learner", "trace")
    assert "approximate gradient" in cost(screen)
    add_layer(screen, "Bidirectional")
    assert "Bidirectional" in cost(screen)
    for _ in range(2):
        screen.stack.cards[0].remove.click()
    screen.stack.fix.click()
    assert not visible(screen.settings.learner.widget)
    assert "Gradient by lag" not in screen.plots.panel.views["Weights"]
    train(screen, 1)


def test_the_gradient_by_lag_has_a_tab_that_waits_to_be_opened(show):
    bench, screen = show()
    screen.data.source.value = "sunspots"
    assert screen.plots.panel.tab == 0
    screen.plots.panel.go_to("Gradient by lag")
    ((name, sizes),) = bench.model.gradient_by_lag(bench.data).items()
    np.testing.assert_allclose(sent(screen, f"lags of {name}", "value"), sizes, rtol=1e-5)


def test_recordings_and_text_get_recurrent_starters_and_a_preview(show):
    rows = pd.DataFrame([{"id": i, "x": i % 2 + t, "kind": "ab"[i % 2]} for i in range(40) for t in range(2 + i % 3)])
    bench, screen = show(data=nk.data.sequences(rows, id="id", target="kind"))
    assert [type(each) for each in bench.model.layers] == [nk.LSTM, nk.Dense]
    assert (list(columns(view(screen))), text(screen.notices.error)) == (["id", "x", "kind"], "")

    Path("verse.txt").write_text("the cat sat on the mat " * 20)
    bench, screen = show(data=nk.data.text("verse.txt", window=7))
    assert [type(each) for each in bench.model.layers] == [nk.Embedding, nk.LSTM, nk.Dense]
    assert ("he cat " in str(columns(view(screen))["text"]), text(screen.notices.error)) == (True, "")
