"""The diagram on the screen, worked by the messages that its page sends."""

import itertools
import random
import re

import numpy as np
import pytest

import netkiln as nk
from widgets.screen_driver import has_class, send, start, text, train, type_into, wait_for_status, wait_until

RANDOM = np.random.default_rng(0)
ARRAYS = {"x": RANDOM.normal(size=(40, 3)), "y": RANDOM.normal(size=40)}
ARRAYS |= {"steps": RANDOM.normal(size=(40, 5, 2)), "kind": np.arange(40) % 3}
WIDTHS = itertools.count(600)  # a new one is always drawn


def do(screen, what, key=None, **more):
    send(screen.diagram.panel, {"do": what, **({"key": key} if key else {}), **more})
    return text(screen.notices.error)


def facts_on_page(screen):
    """What a page that opens now is told with its picture."""
    panel = screen.diagram.panel
    panel.facts = {}
    do(screen, "room", view="a", width=next(WIDTHS), height=300)
    wait_until(lambda: panel.facts)
    facts = panel.facts
    do(screen, "room", view="a")  # and it closes again
    return facts


def kinds(bench):
    return [type(each).__name__ for each in bench.model.layers]


def assert_script_repeats(bench):
    exec(bench.code(), names := {})
    np.testing.assert_equal(names["model"].named_weights(), bench.model.named_weights())


def test_a_skip_is_made_fixed_trained_and_undone(plain):
    bench, screen = plain()
    train(screen, 1)
    trained = bench.model.named_weights()
    do(screen, "select", "1")
    assert [has_class(each.widget, "selected") for each in screen.stack.cards] == [False, True, False]
    do(screen, "join", "1", other="in0", layer="Add")
    state = screen.diagram.panel.state
    assert (state["selected"], state["fix"]) == ("2", "Put Dense(8) before it")
    assert state["problem"] == text(screen.stack.cards[2].error) != ""
    do(screen, "fix")
    assert kinds(bench) == ["Dense", "Dense", "Dense", "Add", "Dense"]
    w, x = bench.model.named_weights(), bench.data.train.x[:5]
    np.testing.assert_equal(w["dense_4/kernel"], trained["dense_3/kernel"])
    hidden = np.tanh(np.tanh(x @ w["dense_1/kernel"] + w["dense_1/bias"]) @ w["dense_2/kernel"] + w["dense_2/bias"])
    bare = nk.Model((given := nk.Input((2,))), bench.model(given), device="numpy")
    logits = (hidden + x @ w["dense_3/kernel"]) @ w["dense_4/kernel"] + w["dense_4/bias"]
    np.testing.assert_allclose(bare.predict(x), np.exp(logits) / np.exp(logits).sum(1, keepdims=True), 1e-4)
    train(screen, 1)
    assert_script_repeats(bench)

    screen.data.source.value = "penguins"  # the input follows the data, and the output has its fix
    do(screen, "fix")
    assert (bench.model.input_shape, bench.model.output_shape) == (bench.data.input_shape, (3,))
    do(screen, "remove", "2>3:1")
    assert isinstance(bench.model, nk.Sequential)
    for _ in range(7):  # with the number of epochs unchanged, each step was one change
        if bench.model is None or len(bench.model.layers) != 3 or bench.model.input_shape != (2,):
            screen.stack.template.undo.click()
    np.testing.assert_equal(bench.model.named_weights(), trained)


def test_an_input_and_an_output_train_on_arrays_of_their_names_and_reopen(plain):
    np.savez("rows.npz", **ARRAYS)
    bench, screen = plain(data="rows.npz")
    assert "give the input a shape" in do(screen, "input", "0", name="absent")
    assert "named 'y'" in do(screen, "output", "0", name="y")
    do(screen, "input", "0", name="steps")
    assert screen.diagram.panel.state["fix"] == "Put Flatten() before it"
    do(screen, "insert", "in1>0:1", layer="GRU")
    do(screen, "output", "2", name="kind")
    assert (bench.model.input_shape, kinds(bench)[:2]) == ({"x": (3,), "steps": (5, 2)}, ["GRU", "Concatenate"])
    type_into(screen.stack.cards[0].form, "units", "2")
    train(screen, 1)
    assert "for kind" in text(screen.status.words)
    assert_script_repeats(bench)

    bench.save_setup("graph.nk.json")
    bench.model.save("graph.nk.h5")
    rows = {name: ARRAYS[name] for name in ("x", "steps")}
    said = nk.load("graph.nk.h5", device="numpy").predict(rows)
    assert said["kind"].shape == (40, 3)
    np.testing.assert_equal(said, bench.model.predict(rows))
    again, other = plain(data="graph.nk.json")
    train(other, 1)
    np.testing.assert_equal(again.model.named_weights(), bench.model.named_weights())

    do(other, "remove", "in1")
    do(other, "remove", "out1")
    assert (again.model.input_shape, "GRU" in kinds(again), other.controls.train.disabled) == ((3,), False, False)


@pytest.mark.parametrize("seed", range(1))
def test_random_edits_leave_a_network_that_its_python_builds_or_a_mistake_that_is_named(plain, seed):
    (bench, screen), draw = plain(), random.Random(seed)
    for number in range(12):
        can = facts_on_page(screen)["can"]
        key, edit = draw.choice([(key, edit) for key, edits in can.items() for edit in edits])
        joinable = [each for each in can if "join" in can[each] and each != key] or [key]
        more = {
            "insert": {"layer": draw.choice(["Dense", "Residual", "Dropout", "LSTM"])},
            "join": {"other": draw.choice(joinable), "layer": draw.choice(["Add", "Concatenate"])},
            "input": {"name": f"in_{number}", "shape": "3"},
        }.get(edit, {"name": f"port_{number}"} if edit in ("output", "rename") else {})
        assert "Error" not in do(screen, edit.removeprefix("un"), key, **more)
        if bench.model is None:
            assert screen.diagram.panel.state["problem"]
            assert do(screen, "fix") == ""
        if bench.model is not None and not text(screen.stack.problem):
            exec(bench.code().partition("model.fit")[0], names := {})
            assert names["model"].fingerprint == bench.model.fingerprint


def test_a_click_that_was_meant_for_an_earlier_network_changes_nothing(plain):
    bench, screen = plain()
    seen = facts_on_page(screen)["revision"]
    do(screen, "remove", "0", revision=seen)
    assert ("has changed" in do(screen, "remove", "0", revision=seen), len(bench.model.layers)) == (True, 2)


def test_drawing_live_changes_no_weight(plain):
    bench, screen = plain()
    panel, pictures = screen.diagram.panel, []
    panel.observe(lambda change: pictures.append(change.new), "picture")
    assert panel.picture == ""  # no page shows it yet
    do(screen, "room", view="a", width=600, height=300)
    wait_until(lambda: pictures)
    start(screen, 10**6)
    wait_until(lambda: len(pictures) > 2)
    screen.controls.stop.click()
    wait_for_status(screen, "Stopped")
    assert_script_repeats(bench)
    lines = re.compile(r'nk-d-(above|below)" stroke-width="[\d.]+" stroke-opacity="([\d.]+)').findall
    last = lines(bench.model.diagram().svg)
    wait_until(lambda: lines(panel.picture) == last)
    assert (len(last), last != lines(pictures[0]), panel.note) == (96, True, "")


def test_a_long_network_has_cards_for_the_layers_around_the_chosen_one(plain):
    _, screen = plain(
        model=nk.Sequential([nk.Activation("tanh") for _ in range(130)], input_shape=(2,), device="numpy")
    )
    assert [each.index for each in screen.stack.cards] == [*range(24)]
    do(screen, "fold", "from104")
    do(screen, "select", "110")
    (card,) = [each for each in screen.stack.cards if has_class(each.widget, "selected")]
    assert (len(screen.stack.cards), card.name.placeholder) == (24, "activation_111")
