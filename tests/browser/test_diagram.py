"""The diagram as a user works it: it moves, a graph is built in it by keyboard, and it is saved."""

import json

import numpy as np

from browser.lab_driver import expect


def part(lab, key):
    return lab.screen.locator(f'.nk-diagram [data-key="{key}"]')


def press(lab, *keys):
    for each in keys:
        lab.page.keyboard.press(each)


def test_weights_move_and_a_skip_is_built_by_keyboard_fixed_undone_and_trained(lab):
    diagram = lab.screen.locator(".nk-diagram")
    expect(part(lab, "out0")).to_contain_text("Decision boundary")
    before = part(lab, "0>1").inner_html()
    lab.type("Epochs", 30)
    lab.button("Train").click()
    expect(lab.status).to_contain_text("Finished")
    lab.page.wait_for_function(
        "([lines, was]) => lines.innerHTML !== was", arg=[part(lab, "0>1").element_handle(), before]
    )

    part(lab, "1").click()
    expect(lab.screen.locator(".nk-card.nk-selected").get_by_placeholder("dense_2")).to_be_visible()
    press(lab, "Enter")
    expect(lab.screen.get_by_placeholder("dense_2")).to_be_focused()
    press(lab, "Escape", "j", "Home", "Enter", *"add", "Enter")
    expect(diagram.locator(".nk-d-faulty")).to_have_count(1)
    expect(diagram.locator(".nk-diagram-problem")).to_contain_text("needs values of one shape")
    press(lab, "f")
    expect(diagram.locator(".nk-d-faulty")).to_have_count(0)
    press(lab, "Control+z")
    expect(diagram.locator(".nk-d-faulty")).to_have_count(1)
    expect(lab.screen.locator(".nk-redo")).to_be_enabled()
    press(lab, "Control+y")
    expect(part(lab, "out0").locator("image")).to_be_visible()
    press(lab, "Home", "ArrowRight", "i", *"batch", "Enter")
    expect(part(lab, "0")).to_contain_text("BatchNorm")
    assert lab.evaluate("[type(x).__name__ for x in bench.model.layers]") == [
        "BatchNorm",
        *["Dense"] * 3,
        "Add",
        "Dense",
    ]

    with lab.page.expect_download() as saved:
        lab.button("SVG").click()
    assert ">BatchNorm</text>" in saved.value.path().read_text("utf-8")


def test_an_input_and_an_output_are_added_and_a_recurrent_layer_is_unrolled(lab):
    random = np.random.default_rng(0)
    arrays = {"x": random.normal(size=(40, 3)), "y": random.normal(size=40), "steps": random.normal(size=(40, 7, 2))}
    np.savez(lab.folder / "ports.npz", **arrays, kind=np.arange(40) % 3)
    lab.choose("Device", "numpy")
    lab.type("File", "ports.npz")
    expect(lab.screen).to_contain_text("28 rows to train on")
    expect(part(lab, "in0")).to_contain_text("gives 3")
    part(lab, "0").click()
    press(lab, "n", "Enter")
    expect(part(lab, "in1")).to_contain_text("steps")
    part(lab, "in1").click()
    press(lab, "i", *"gru", "Enter")
    expect(part(lab, "0")).to_contain_text("GRU")
    press(lab, "o", "Enter")
    expect(part(lab, "out1")).to_contain_text("kind")
    lab.type("Epochs", 1)
    lab.button("Train").click()
    expect(lab.status).to_contain_text("for kind")
    lab.button("In time").click()
    expect(lab.screen.locator(".nk-d-chosen")).to_contain_text("back through all 7 steps")


def test_a_thousand_layers_make_a_small_page_that_answers(lab):
    setup = {"format": "netkiln set-up", "version": 1, "data": {"kind": "sample", "sample": "two-spirals"}}
    setup |= {"optimizer": "adam", "training": None, "layers": [{"type": "Activation", "activation": "tanh"}] * 1000}
    (lab.folder / "deep.nk.json").write_text(json.dumps(setup))
    lab.type("File", "deep.nk.json")
    part(lab, "from4").dblclick()
    part(lab, "from4").wait_for(state="detached")
    part(lab, "40").click()
    expect(lab.screen.locator(".nk-card.nk-selected").get_by_placeholder("activation_41")).to_be_visible()
    assert lab.screen.locator("*").count() < 6000
