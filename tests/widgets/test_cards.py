"""Blocks, sub-forms, and what a card can do without being unfolded."""

import numpy as np
import pytest

import netkiln as nk
from netkiln.layers import LAYERS
from widgets.screen_driver import add_layer, facts, field, text, train, type_into, visible


def paths(card):
    return list(card.paths.values())


def menu(screen):
    screen.stack.add.click()
    rows = [row.children for row in screen.stack.menu.children]
    families = {text(title): [each.description for each in buttons] for title, *buttons in rows}
    screen.stack.add.click()
    return families


@pytest.fixture
def nested(show):
    """A block within a block, on the spirals."""
    block = nk.Residual([nk.Dense(5), nk.Concat([[nk.Dense(3)], [nk.Dense(1)]])])
    model = nk.Sequential([nk.Dense(4), block, nk.Dense(2, activation="softmax")], seed=0)
    return show(data=nk.data.sample("two-spirals"), model=model)


def test_layers_are_added_edited_moved_and_removed_inside_a_block(show):
    bench, screen = show()
    add_layer(screen, "Residual")
    main, shortcut = paths(screen.stack.cards[2])
    for name in ("Dense", "Dropout", "LayerNorm"):
        add_layer(screen, name, main)
    add_layer(screen, "Dense", shortcut)
    type_into(main.list.cards[0].form, "activation", "relu")
    main.list.cards[2].up.click()
    main.list.cards[2].remove.click()
    expected = nk.Residual([nk.Dense(32, activation="relu"), nk.LayerNorm()], shortcut=[nk.Dense(32)])
    assert bench.model.layers[2].to_config() == expected.to_config()
    assert [facts(card) for card in (*main.list.cards, *shortcut.list.cards, screen.stack.cards[2])] == [
        f"→ features 32 · {count} weights" for count in (288, 64, 288, 640)
    ]


def test_branches_are_added_and_removed_but_the_last_stays(show):
    bench, screen = show()
    add_layer(screen, "Concat")
    card = screen.stack.cards[2]
    card.add_branch[0].click()
    add_layer(screen, "Dense", paths(card)[1])
    assert facts(card) == "→ features 48 · 288 weights"
    paths(card)[0].remove.click()
    assert [len(branch) for branch in bench.model.layers[2].branches] == [1, 0]
    paths(card)[1].remove.click()
    assert facts(card) == "→ features 32 · 288 weights"
    assert paths(card)[0].remove.disabled


def test_an_error_is_on_the_card_at_fault_and_nowhere_else(nested):
    _, screen = nested
    residual = screen.stack.cards[1]
    concat = paths(residual)[0].list.cards[1]
    branch = paths(concat)[1]
    add_layer(screen, "Conv2D", branch)
    assert "needs an image" in text(branch.list.cards[1].error)
    assert [text(each) for each in (residual.error, concat.error, screen.stack.problem)] == ["", "", ""]
    assert text(screen.status.words) == "Fix conv2d_1 before training."

    branch.list.cards[1].remove.click()
    type_into(branch.list.cards[0].form, "units", "2")
    assert "a vector of 5 and a vector of 4" in text(residual.error)
    assert facts(concat) == "→ features 5 · 30 weights"


def test_freezing_keeps_the_trained_model_and_holds_that_layer_still(nested):
    bench, screen = nested
    train(screen)
    model, before = bench.model, bench.model.named_weights()
    card = paths(screen.stack.cards[1])[0].list.cards[0]
    card.freeze.click()
    assert facts(card) == "→ features 5 · 25 frozen weights"
    assert not visible(screen.notices.offer)
    train(screen)
    assert bench.model is model
    still = [name for name, array in model.named_weights().items() if np.array_equal(array, before[name])]
    assert still == ["dense_2/kernel", "dense_2/bias"]


def test_freezing_in_a_broken_network_leaves_the_one_set_aside_alone(show):
    bench, screen = show()
    train(screen)
    add_layer(screen, "Conv2D")
    screen.stack.cards[0].freeze.click()
    assert "frozen" in facts(screen.stack.cards[0])
    screen.notices.undo.click()
    assert bench.model.layers[0].trainable


def test_a_layer_is_named_and_switched_off_on_its_card(show):
    bench, screen = show()
    first, second, _ = screen.stack.cards
    first.name.value = "eyes"
    second.switch.click()
    assert list(bench.model.named_weights()) == ["eyes/kernel", "eyes/bias", "dense_3/kernel", "dense_3/bias"]
    assert facts(second) == "Switched off"
    second.name.value = "eyes"
    assert "both named 'eyes'" in text(second.error)


def test_a_choice_with_options_gets_a_form_of_its_own(show):
    bench, screen = show()
    card = screen.stack.cards[1]
    type_into(card.form, "kernel_initializer", "constant")
    type_into(card.form.subforms["kernel_initializer"], "value", "0.25")
    np.testing.assert_array_equal(bench.model.get_weights()[2], np.full((8, 8), 0.25))

    type_into(card.form, "kernel_regularizer", "l1_l2")
    penalty = card.form.subforms["kernel_regularizer"]
    type_into(penalty, "l2", "0.5")
    type_into(penalty, "l1", "-1")
    assert "at least 0" in text(card.error)
    assert bench.model.layers[1].kernel_regularizer.options() == {"l1": 0, "l2": 0.5}

    type_into(card.form, "kernel_initializer", "zeros")
    assert list(card.form.subforms) == ["kernel_regularizer"]
    assert not bench.model.get_weights()[2].any()


def test_the_menu_sets_apart_what_does_not_fit_and_a_layer_lands_where_it_does(show):
    bench, screen = show(data=nk.data.sample("digits"))
    families = menu(screen)
    assert sorted(name for names in families.values() for name in names) == sorted(
        x for x in LAYERS if LAYERS[x].family
    )
    assert families["Convolution"] == ["Conv2D", "Conv2DTranspose"]
    assert "Conv1D" in families["For other shapes of input"]
    add_layer(screen, "Conv2D")
    assert [type(each) for each in bench.model.layers[1:4]] == [nk.MaxPool2D, nk.Conv2D, nk.Flatten]


def test_images_start_with_a_convolutional_network_that_learns(show):
    bench, screen = show(data=nk.data.sample("digits"))
    train(screen, 30)
    assert isinstance(bench.model.layers[0], nk.Conv2D)
    assert bench.model.evaluate(bench.data)["accuracy"] > 0.9


def test_what_a_cell_registers_can_be_used_on_the_open_screen(show):
    bench, screen = show()

    @nk.register
    class Times(nk.Layer):
        factor: float

        def forward(self, x, context):
            return x * self.factor

    @nk.register
    def cube(x):
        return x * x * x

    @nk.register
    def quartic(targets, outputs):
        return (targets - outputs) ** 4

    screen.notebook.run_cell()
    assert menu(screen)["Your own"] == ["Times"]
    add_layer(screen, "Times")
    type_into(screen.stack.cards[2].form, "factor", "3")
    type_into(screen.stack.cards[0].form, "activation", "cube")
    field(screen.settings.loss_form, "loss").label = "quartic"
    train(screen)
    model = bench.model
    assert (model.layers[0].activation, model.layers[2].factor, model.loss) == ("cube", 3, "quartic")


def test_closing_frees_nested_cards_and_sub_forms(show):
    from ipywidgets.widgets.widget import _instances

    before = set(_instances)
    bench, screen = show()
    add_layer(screen, "Concat")
    first, second = paths(screen.stack.cards[2])
    add_layer(screen, "Dense", first)
    for choice in ("l1", "l2"):
        type_into(first.list.cards[0].form, "bias_regularizer", choice)
    type_into(screen.settings.schedule_form, "schedule", "cosine_decay")
    second.remove.click()
    first.add.click()
    bench.close()
    assert set(_instances) == before
