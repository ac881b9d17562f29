"""Ways in which a new user once lost work, or was told something false."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netkiln as nk
from netkiln.devices import choose
from widgets.data_driver import columns, file_pane, open_path, open_text, predict, set_column, upload, view
from widgets.screen_driver import (
    add_layer,
    ask_as_tab,
    at_stake,
    field,
    step,
    stop,
    text,
    train,
    type_into,
    visible,
    wait_for_status,
)

RANDOM = np.random.default_rng(0)
VISITS = pd.DataFrame(
    {"patient": np.arange(60) // 3, "a": RANDOM.normal(size=60).round(2), "ill": ["y"] * 30 + ["n"] * 30}
)


def kinds(screen):
    return [card.form.cls.__name__ for card in screen.stack.cards]


def test_a_run_that_ruins_trained_weights_says_so_and_can_be_undone(plain):
    bench, screen = plain(data=nk.data.sample("penguins"))
    type_into(screen.settings.run_form, "patience", "1")
    type_into(screen.settings.optimizer_form, "learning_rate", "0.05")
    train(screen, 30)
    model, weights, status = bench.model, bench.model.get_weights(), text(screen.status.words)
    assert "No gain in 1 epoch." in status
    done = len(model.history["loss"])
    for way_back in (screen.notices.undo, screen.stack.template.undo):
        step(screen)
        wait_for_status(screen, f"Paused at epoch {done + 1} of {done + 30}, after 1 step of this run")
        type_into(screen.settings.optimizer_form, "learning_rate", "300")
        screen.controls.pause.click()
        wait_for_status(screen, f"the best since epoch {done + 1}")
        assert "Before it, that was" in text(screen.notices.weights)
        way_back.click()
        np.testing.assert_equal(model.get_weights(), weights)
        assert (bench.model, text(screen.status.words)) == (model, status)
    train(screen, 1)
    exec(bench.code(), script := {"your_data": bench.data})
    np.testing.assert_equal(script["model"].get_weights(), model.get_weights())


@pytest.mark.parametrize("task", ["classes", "recordings"])
def test_roles_and_split_outlast_opening_again_and_saving(plain, task):
    VISITS.to_csv("visits.csv", index=False)
    bench, screen = plain(data="visits.csv")
    if task == "recordings":
        screen.data.target.value = "a"
        screen.data.task.value = task
        screen.data.target.value = "ill"  # which the id depends on
        assert field(view(screen).forms["recording"], "id").value == "patient"
    else:
        set_column(view(screen), "patient", role="group")
    type_into(view(screen).forms["splitting"], "test", "0.3")
    train(screen, 1)
    screen.save.save.click()
    model, test, score = bench.model, bench.data.test.x, text(screen.status.words).split(". ")[1]
    open_path(screen, "visits.csv")
    assert bench.model is model
    screen.data.source.value = "penguins"
    open_path(screen, "visits.csv")
    np.testing.assert_equal(bench.data.test.x, test)
    screen.notices.undo.click()

    screens = [screen]
    for order in (["visits.nk.h5", "visits.csv"], ["visits.csv", "visits.nk.h5"]):
        other, screen = plain(data=order[0])
        open_path(screen, order[1])
        np.testing.assert_equal(other.data.test.x, test)
        screens.append(screen)
    for screen in screens:
        wait_for_status(screen, score)
        assert (screen.data.task.value, "may have" in text(screen.status.words)) == (task, False)
        assert task == "recordings" or columns(view(screen))["patient"]["role"] == "group"
    type_into(view(screen).forms["splitting"], "split_seed", "1")
    wait_for_status(screen, "may have been trained on those rows")


def test_the_names_that_one_file_was_given_do_not_replace_the_header_of_another(plain):
    VISITS.to_csv("bare.csv", index=False, header=False)
    VISITS.to_csv("named.csv", index=False)
    bench, screen = plain(data="bare.csv")
    type_into(view(screen).forms["reading"], "names", "u, v, w")
    train(screen, 1)
    bench.model.save("plain.nk.h5")
    for each in (screen, plain(model="plain.nk.h5")[1]):
        open_path(each, "named.csv")
        assert list(columns(view(each))) == ["patient", "a", "ill"]


def test_saved_is_said_only_of_the_weights_in_the_file(plain):
    bench, screen = plain()
    type_into(screen.settings.run_form, "epochs", "1")
    step(screen)
    screen.save.save.click()
    assert text(screen.save.result).startswith("Saved")
    screen.controls.pause.click()
    wait_for_status(screen, "Finished")
    assert text(screen.save.result).startswith("The weights have changed since two-spirals.nk.h5 was written")
    assert at_stake(bench) == "The trained model has not been saved."


def test_layers_stay_in_the_order_of_adding_and_a_fix_deletes_none_of_them(plain):
    bench, screen = plain(data=nk.data.sample("digits"))
    while screen.stack.cards:
        screen.stack.cards[0].remove.click()
    for name in (added := ["Conv2D", "MaxPool2D", "Conv2D", "MaxPool2D", "Flatten", "Dense"]):
        add_layer(screen, name)
    assert kinds(screen) == added
    screen.stack.cards[3].fix.click()
    type_into(screen.stack.cards[-1].form, "units", "64")
    screen.stack.fix.click()
    assert [each.units for each in bench.model.layers[-2:]] == [64, 10]
    type_into(screen.stack.cards[-1].form, "units", "7")
    assert screen.stack.fix.description.endswith("instead")
    screen.stack.fix.click()
    assert [each.units for each in bench.model.layers[-2:]] == [64, 10]


def test_a_reopened_run_has_its_score_and_runs_say_what_they_began_from(plain):
    bench, screen = plain()
    train(screen, 1)
    score = text(screen.status.words).split(". ")[1]
    step(screen, 3)
    stop(screen)
    first, second = bench.runs.itertuples()
    assert [row[-9][0] for row in view(screen, "Runs").table.contents["rows"]] == [first.Index, "new weights"]
    assert second.val_loss == bench.model.evaluate(bench.data, part="validation")["loss"]
    _, screen = plain(data=first.file)
    wait_for_status(screen, f"Ready to train on after 1 epoch. {score}")
    assert "may have" not in text(screen.status.words)


@pytest.mark.parametrize("way", ["deleted", "discarded on closing", "discarded when offered"])
def test_a_run_that_was_done_away_with_is_not_offered_back(plain, way):
    bench, screen = plain()
    train(screen, 1)
    if way == "deleted":
        (pane := view(screen, "Runs")).delete.click()
        pane.confirm.click()
    if way == "discarded on closing":
        step(screen)
        ask_as_tab(bench, "discard")
    bench.close()
    if way == "discarded when offered":
        plain()[1].notices.discard.click()
    assert not visible(plain()[1].notices.recovery)


def test_times_in_order_make_a_series_or_a_warning(plain):
    days = pd.date_range("2020-01-01", periods=120)
    levels = pd.DataFrame({"date": days, "level": np.sin(np.arange(120) / 3).round(3)})
    bench, screen = plain()
    open_text(screen, pd.concat([levels[:50], levels[49:]]).to_csv(index=False), "repeated.csv")
    assert screen.data.task.value == "forecast"
    open_text(screen, "Year,Value\n" + "".join(f"{1900 + i},{x}\n" for i, x in enumerate(levels.level)), "years.csv")
    assert (screen.data.task.value, bench.data.preprocessing.input_names) == ("forecast", ["Value"])
    longer = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=300), "level": np.sin(np.arange(300) / 3)})
    open_text(screen, longer.assign(level=longer.level.mask(longer.index == 235)).to_csv(index=False), "gap.csv")
    assert kinds(screen) == ["LSTM", "Dense"]
    open_text(screen, levels.assign(rain=levels.level[::-1].to_numpy() / 3).to_csv(index=False), "three.csv")
    assert "in order of 'date', and are split at random" in text(view(screen).doubts)


def test_undo_leaves_the_device_alone(show):
    bench, screen = show()
    screen.settings.device.value = "numpy"
    step(screen)
    add_layer(screen, "Dropout")
    screen.settings.device.value = "auto"
    screen.stack.template.undo.click()
    assert (screen.settings.device.value, bench.model.device) == ("auto", choose("auto").name)


def test_a_typed_rate_outlasts_another_optimizer_and_a_cosine_lasts_the_run(plain):
    bench, screen = plain()
    settings = screen.settings

    def decay_steps():
        return int(field(settings.schedule_form.subforms["schedule"], "decay_steps").value)

    settings.optimizer.value = "SGD"
    assert float(field(settings.optimizer_form, "learning_rate").value) == nk.SGD().learning_rate
    type_into(settings.optimizer_form, "learning_rate", "0.2")
    settings.optimizer.value = "RMSprop"
    assert float(field(settings.optimizer_form, "learning_rate").value) == 0.2

    type_into(settings.schedule_form, "schedule", "cosine_decay")
    type_into(settings.run_form, "epochs", "1,000")
    assert decay_steps() == 1000 * -(-len(bench.data.train) // 32)
    type_into(settings.schedule_form.subforms["schedule"], "decay_steps", "77")
    type_into(settings.run_form, "epochs", "5")
    assert decay_steps() == 77
    type_into(settings.schedule_form.subforms["schedule"], "decay_steps", "2")
    for is_spent in (False, True):
        train(screen, 1)
        assert ("learning rate to 0" in text(screen.notices.warnings)) == is_spent


def test_predictions_keep_ids_as_they_are_spelled_and_go_only_to_a_csv_file(plain):
    VISITS.to_csv("visits.csv", index=False)
    VISITS[:3].assign(code=["01", "002", "30"]).to_csv("new.csv", index=False)
    _, screen = plain(data="visits.csv")
    train(screen, 1)
    pane = predict(screen, "new.csv")
    pane.keep.value = ["code"]
    pane.writer.save.click()
    assert pd.read_csv("new-predictions.csv", dtype=str)["code"].tolist() == ["01", "002", "30"]
    pane.writer.path.value = "out.xlsx"
    pane.writer.save.click()
    assert ("a name for Excel" in text(screen.notices.error), Path("out.xlsx").exists()) == (True, False)


def test_an_uploaded_image_is_predicted_under_its_own_name(plain):
    image = pytest.importorskip("PIL.Image")
    for number in range(8):
        Path(f"pictures/{number % 2}").mkdir(parents=True, exist_ok=True)
        image.new("L", (4, 4), number * 30).save(f"pictures/{number % 2}/{number}.png")
    _, screen = plain(data="pictures")
    train(screen, 1)
    upload((pane := file_pane(screen)).box.upload, "cat.png", Path("pictures/0/0.png").read_bytes())
    pane.writer.save.click()
    assert pd.read_csv("cat-predictions.csv")["file"].tolist() == ["cat.png"]


def test_prose_opens_as_text_and_a_table_in_a_txt_file_as_a_table(plain):
    _, screen = plain()
    open_text(
        screen, "It was the best of times, it was the worst of times.\nSo he said; and left.\n\n" * 30, "tale.txt"
    )
    assert (screen.data.task.value, text(screen.data.problem)) == ("text", "")
    open_text(screen, "colour size kind\n" + "red big a\nblue small b\n" * 20, "words.txt")
    assert screen.data.task.value == "classes"
