"""Moving and copying layers, fixes, Undo, templates, and what becomes of trained weights."""

import json
from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from netkiln.network.outline import multiply_adds
from widgets.data_driver import open_path, view
from widgets.screen_driver import (
    add_layer,
    field,
    fields,
    has_class,
    saved_setup,
    send,
    text,
    train,
    type_into,
    visible,
)

pd = pytest.importorskip("pandas")


def stack(bench):
    return [repr(each) for each in bench.model.layers]


def every_card(cards):
    for card in cards:
        yield card
        for path in card.paths.values():
            yield from every_card(path.list.cards)


def shown_on(card):
    values = [getattr(each, "label", each.value) for each in fields(card.form).values()]
    return card.name.placeholder, has_class(card.freeze, "pressed"), values


def given(plain, layers, shape=None, sample="two-spirals"):
    model = nk.Sequential(layers, input_shape=shape, seed=0, device="numpy")
    return plain(data=nk.data.sample(sample), model=model)


def test_layers_move_into_through_and_out_of_a_block(plain):
    bench, screen = given(plain, [nk.Dropout(0.1), nk.Concat([[], [nk.LayerNorm()]]), nk.Dense(2)])
    screen.stack.cards[0].move_to.label = "concat_1: branch 2"
    assert stack(bench)[0] == "Concat(((), (LayerNorm(), Dropout(0.1))))"
    first, second = screen.stack.cards[0].paths.values()
    second.list.cards[0].up.click()
    assert stack(bench)[:2] == ["LayerNorm()", "Concat(((), (Dropout(0.1),)))"]

    block = screen.stack.cards[1]
    first, second = block.paths.values()
    drop = {"card": second.list.cards[0].widget.model_id, "path": first.list.widget.model_id, "before": 0}
    send(screen.page, drop)
    assert stack(bench)[1] == "Concat(((Dropout(0.1),), ()))"
    send(screen.page, drop | {"card": block.widget.model_id})
    assert "into itself" in text(screen.notices.error)
    first.list.cards[0].down.click()
    assert stack(bench) == ["LayerNorm()", "Concat(((), ()))", "Dropout(0.1)", "Dense(2)"]


def test_a_duplicate_has_the_options_but_not_the_names(plain):
    layers = [nk.Residual([nk.Dense(1, name="inner")], name="outer"), nk.LSTM(3), nk.Dense(1)]
    bench, screen = given(plain, layers, sample="sunspots")
    screen.stack.cards[1].duplicate.click()
    screen.stack.cards[0].duplicate.click()
    assert stack(bench)[1:4] == ["Residual((Dense(1),))", "LSTM(3, return_sequences=True)", "LSTM(3)"]
    assert not screen.controls.train.disabled


def test_cards_label_their_axes_and_count_their_cost(plain):
    _, screen = plain(data=nk.data.sample("digits"))
    conv, _, flatten, dense = screen.stack.cards
    assert text(screen.stack.input) == "Input: height 8 × width 8 × channels 1"
    assert [text(each.output) for each in (conv, flatten, dense)] == [
        "→ height 8 × width 8 × channels 16",
        "→ features 256",
        "→ classes 10",
    ]
    assert text(conv.facts) == f"160 weights · {8 * 8 * 16 * 9:,} multiply-adds"
    conv.freeze.click()
    assert text(screen.stack.total) == "In all: 2,730 weights · 11.8k multiply-adds · 160 frozen"


def test_multiply_adds_match_their_closed_forms():
    layers = [nk.Conv1D(6, 3, groups=2), nk.Bidirectional(nk.LSTM(5)), nk.Dense(7), nk.Conv2D(1, 1), nk.Dense(1)]
    lstm = 4 * 5 * (6 + 5)
    for length, steps in ((20, 18), (None, 48)):
        assert multiply_adds(layers, (length, 4), 50) == {
            "conv1d_1": steps * 6 * 3 * 2,
            "lstm_1": steps * lstm,
            "lstm_2": steps * lstm,
            "bidirectional_1": 2 * steps * lstm,
            "dense_1": 70,
        }


@pytest.mark.parametrize(
    ("sample", "layers", "label"),
    [
        ("digits", [nk.Conv2D(2, 9)], 'Set Padding to "same"'),
        ("digits", [nk.Residual([nk.Conv2D(1, 3)])], 'Set Padding to "same" inside'),
        ("digits", [nk.Residual([nk.Conv2D(4, 3, strides=2, padding="same")])], "Put Conv2D(4, 1, strides=2) on"),
        ("digits", [nk.MaxPool1D(2)], "Change it to MaxPool2D"),
        ("digits", [nk.Flatten(), nk.Conv2D(2, 3)], "Move it before Flatten"),
        ("digits", [nk.GRU(2)], "Put Reshape((8, 8)) before it"),
        ("sunspots", [nk.GRU(2), nk.Bidirectional(nk.GRU(2))], "Turn on Return sequences above"),
        ("two-spirals", [nk.Dense(2, name="a"), nk.Dense(2, name="a")], "Give it a name of its own"),
        ("two-spirals", [nk.Conv2D(2, 3)], "Switch it off"),
    ],
)
def test_a_mistake_comes_with_a_fix_that_works(plain, sample, layers, label):
    bench, screen = plain()
    screen.data.source.value = sample
    Path("a.nk.json").write_text(json.dumps(saved_setup(bench) | {"layers": [each.to_config() for each in layers]}))
    open_path(screen, "a.nk.json")
    assert bench.model is None
    (card,) = [card for card in every_card(screen.stack.cards) if visible(card.fix)]
    assert text(card.error)
    assert card.fix.description.startswith(label)
    card.fix.click()
    assert bench.model is not None


def test_each_layer_keeps_its_own_trained_weights_when_names_shift(plain):
    bench, screen = plain()
    train(screen, 1)
    trained = bench.model.named_weights()
    screen.stack.cards[1].duplicate.click()
    screen.stack.cards[2].up.click()  # the copy takes the name dense_2
    screen.stack.cards[0].name.value = "eyes"
    type_into(screen.stack.cards[2].form, "activation", "relu")
    now = bench.model.named_weights()
    for ours, theirs in (("eyes", "dense_1"), ("dense_3", "dense_2"), ("dense_4", "dense_3")):
        np.testing.assert_equal(
            [now[f"{ours}/kernel"], now[f"{ours}/bias"]], [trained[f"{theirs}/{x}"] for x in ("kernel", "bias")]
        )
    assert not now["dense_2/bias"].any()
    assert text(screen.notices.weights) == "Trained weights are kept in eyes, dense_3, dense_4. New weights in dense_2."
    assert [visible(card.kept) for card in screen.stack.cards] == [True, False, True, True]


def test_every_member_of_an_ensemble_keeps_its_trained_weights(plain):
    bench, screen = given(plain, [nk.Ensemble([nk.Dense(3), nk.Dense(2, activation="softmax")], members=2)])
    train(screen, 1)
    trained = bench.model.get_weights()
    type_into(screen.stack.cards[0].form, "members", "3")
    np.testing.assert_equal(bench.model.get_weights()[:8], trained)
    model = nk.Sequential([bench.model.layers[0].replace(members=3)], seed=1, device="numpy")
    assert len(model.inherit(bench.model, layers={"dense_2": "dense_2"}).copied) == 6


def test_weights_come_back_when_they_fit_again_even_after_a_mistake(plain):
    bench, screen = given(plain, [nk.Bidirectional(nk.GRU(2)), nk.Dense(1)], sample="sunspots")
    train(screen, 1)
    trained = bench.model.get_weights()
    ahead = next(iter(screen.stack.cards[0].paths.values())).list
    type_into(ahead.cards[0].form, "units", "3")
    assert text(screen.notices.weights) == "This network starts from new weights."
    add_layer(screen, "Conv2D")
    type_into(ahead.cards[0].form, "units", "2")
    screen.stack.cards[1].remove.click()
    np.testing.assert_equal(bench.model.get_weights(), trained)


def test_other_data_starts_afresh_unless_the_model_was_handed_in(plain):
    bench, screen = plain()
    add_layer(screen, "Dropout")
    train(screen, 1)
    bench.model.save("m.nk.h5")
    trained = bench.model.get_weights()
    type_into(view(screen).forms["splitting"], "split_seed", "1")  # whose test rows it has been trained on
    assert not bench.model.get_weights()[1].any()
    assert text(screen.notices.weights) == "This network starts from new weights."
    screen.data.source.value = "penguins"
    assert text(screen.notices.weights) == "The network that was trained on two-spirals has been set aside."

    bench, screen = plain(data="m.nk.h5")
    screen.data.source.value = "penguins"
    screen.stack.fix.click()
    assert text(screen.notices.weights) == "Trained weights are kept in dense_2. New weights in dense_1, dense_3."
    np.testing.assert_equal(bench.model.get_weights()[2:4], trained[2:4])


def test_undo_and_redo_walk_through_every_kind_of_change(plain):
    bench, screen = plain()
    tools = screen.stack.template

    def state():
        rate = field(screen.settings.optimizer_form, "learning_rate").value
        return bench.data.name, [*map(shown_on, screen.stack.cards)], bench.model and stack(bench), rate

    states = [state()]
    assert tools.undo.disabled
    for change in (
        lambda: add_layer(screen, "Conv2D"),
        screen.stack.cards[1].remove.click,
        lambda: setattr(tools.picker, "value", "Image"),
        lambda: screen.stack.cards[0].freeze.click(),
        lambda: type_into(screen.settings.optimizer_form, "learning_rate", "0.5"),
    ):
        change()
        states.append(state())
    assert len(set(map(str, states))) == 6
    for button, expected in ((tools.undo, states[-2::-1]), (tools.redo, states[1:])):
        for each in expected:
            button.click()
            assert state() == each
        assert button.disabled


def test_a_trained_network_stays_within_reach_of_undo(plain, monkeypatch):
    monkeypatch.setattr("netkiln_widgets.state.history.MOST_STEPS", 2)
    bench, screen = plain()
    add_layer(screen, "Dropout")
    train(screen, 1)
    model = bench.model
    for _ in range(2):
        screen.stack.template.undo.click()
    for units in "3456":  # which ends Redo, and then fills the history
        type_into(screen.stack.cards[0].form, "units", units)
    screen.notices.undo.click()
    assert bench.model is model


def test_a_template_takes_the_users_table_as_it_needs(plain):
    steps = np.arange(200)
    bench, screen = plain(data=pd.DataFrame({"a": np.cos(steps / 3), "b": np.sin(steps / 7), "c": np.sin(steps / 3)}))
    picker = screen.stack.template.picker
    assert picker.label == "Table"
    for name, task, first in (("Autoencoder", "autoencode", "Dense"), ("Online", "forecast", "LSTM(12)")):
        picker.label = name
        assert (bench.data.name, screen.data.task.value, picker.label) == ("DataFrame", task, name)
        assert stack(bench)[0].startswith(first)
    type_into(view(screen).forms["forecasting"], "horizon", "3")
    assert stack(bench) == ["LSTM(12)", "Dense(3)"]
    picker.label = "Image (on the sample digits)"
    assert (bench.data.name, saved_setup(bench)["training"].get("learner", "bptt")) == ("digits", "bptt")


def test_every_template_comes_ready_to_train(plain):
    from netkiln.recipes.templates import TEMPLATES

    _, screen = plain()
    picker = screen.stack.template.picker
    for template in (each for each in TEMPLATES if each.sample):
        screen.data.source.value = template.sample
        picker.value = template.name
        assert (text(screen.status.words), picker.label) == ("Ready to train.", template.name)


def test_a_setting_of_the_users_outlives_new_data(plain):
    _, screen = plain()
    type_into(screen.settings.run_form, "batch_size", "8")
    screen.data.source.value = "sunspots"
    shown = fields(screen.settings.run_form) | fields(screen.settings.optimizer_form)
    assert [shown[each].value for each in ("Batch size", "Patience", "Learning rate")] == ["8", "50", "0.01"]


def test_a_choice_made_before_the_lists_are_redrawn_means_what_it_said(plain):
    """The browser sends a position in the list as it last saw it."""
    bench, screen = plain(data=nk.data.sample("digits"))
    type_into(screen.stack.cards[0].form, "filters", "3")
    source, picker = screen.data.source, screen.stack.template.picker
    seen = [label for label, _ in source.options], [label for label, _ in picker.options]
    source.index = seen[0].index("sunspots (sample)")
    source.index = seen[0].index("penguins (sample)")
    picker.index = seen[1].index("Table")
    assert (bench.data.name, picker.value) == ("penguins", "Table")
