"""Auto on the screen, and cross-validation under Results."""

import threading

import pytest

import netkiln as nk
from every_kind import two_fits
from netkiln.recipes import kinds
from widgets.conftest import plain, runs_elsewhere, show  # noqa: F401
from widgets.random_user import bits, write_table
from widgets.screen_driver import (
    saved_setup,
    text,
    train,
    type_into,
    visible,
    wait_for_end,
    wait_for_status,
    wait_until,
)


@pytest.fixture
def follow(monkeypatch):
    return lambda procedure: monkeypatch.setattr(kinds, "PROCEDURES", [(bool, procedure)])


def test_auto_leaves_what_nk_auto_gives_and_the_screen_says_so(plain, follow):  # noqa: F811
    follow(two_fits)
    bench, screen = plain(data=write_table())
    before = [each.to_config() for each in bench.model.layers]
    screen.controls.auto.click()
    wait_for_status(screen, "Finished")
    model = bench.model
    assert bits(model) == bits(nk.auto(bench.data, device="numpy", progress=False))
    assert f"Test accuracy {model.evaluate(bench.data)['accuracy']:.1%}" in text(screen.status.words)
    assert [card.form.cls for card in screen.stack.cards] == [nk.Dense] * 2
    assert "A &lt;small&gt; network" in screen.reasons.widget.value
    assert screen.stack.template.picker.label == "chosen by Auto"
    exec(bench.code(), made := {})
    assert bits(made["model"]) == bits(model)

    screen.stack.template.undo.click()
    assert [each.to_config() for each in bench.model.layers] == before
    assert not visible(screen.reasons.widget)
    screen.stack.template.redo.click()
    assert bench.model is model
    screen.save.save.click()
    assert "A &lt;small&gt; network" in plain(data="t.csv", model="t.nk.h5")[1].reasons.widget.value


def test_no_validation_score_of_weights_that_have_learned_those_rows_passes_as_held_out(plain, follow):  # noqa: F811
    follow(two_fits)
    bench, screen = plain(data=write_table())
    earlier = nk.Sequential([nk.Dense(4), nk.Dense(2, activation="softmax")], seed=0, device="numpy")
    honest = earlier.fit(bench.data, epochs=2, progress=False)["val_loss"]
    screen.controls.auto.click()
    wait_for_status(screen, "Finished")
    assert bench.runs["val_loss"].tolist() == pytest.approx([min(honest)])
    screen.plots.panel.go_to("Confusion matrix")
    assert "training rows" in screen.plots.panel.figures[0]["caption"]

    type_into(screen.stack.cards[1].form, "use_bias", False)  # the first layer keeps its weights
    train(screen)
    assert "has learned from the validation rows" in text(screen.notices.warnings)
    assert (len(bench.runs), bench.runs["val_loss"].count()) == (2, 1)
    screen.controls.reset.click()
    train(screen)
    assert (text(screen.notices.warnings), bench.runs["val_loss"].count()) == ("", 2)


def test_auto_can_be_paused_and_stopped_and_refuses_edits_meanwhile(plain, follow):  # noqa: F811
    def endless(data, trainer):
        trainer.fit(nk.template(data).replace(epochs=10**6, patience=None))
        pytest.fail("Stop ends the procedure.")

    follow(endless)
    bench, screen = plain(data=write_table())
    screen.controls.auto.click()
    wait_for_status(screen, "validation accuracy")
    screen.controls.pause.click()
    wait_for_status(screen, "Auto is paused in fit 1 (Table)")
    type_into(screen.stack.cards[0].form, "units", "5")
    assert "Auto is choosing" in text(screen.notices.error)
    held = bits(bench.model)
    screen.controls.stop.click()
    wait_for_status(screen, "Stopped")
    assert bits(bench.model) == held
    assert "Auto has not run to its end" in bench.code()
    assert bench.runs["status"].tolist() == ["stopped"]


@pytest.mark.parametrize("fails", [False, True])
def test_trained_weights_stay_if_nothing_comes_of_auto(plain, follow, fails):  # noqa: F811
    stopped = threading.Event()

    def procedure(data, trainer):
        if fails:
            trainer.fit(nk.template(data).replace(epochs=1))
            raise nk.NetkilnError("It is out of luck.")
        stopped.wait()
        trainer.say("This is too late.")

    follow(procedure)
    bench, screen = plain(data=write_table())
    untrained = bits(bench.model)
    train(screen)
    model, before = bench.model, (bits(bench.model), saved_setup(bench), text(screen.status.words))
    screen.controls.auto.click()
    if not fails:
        screen.controls.stop.click()
        stopped.set()
    wait_for_end(screen)
    assert (bits(bench.model), saved_setup(bench), text(screen.status.words)) == before
    assert (bench.model is model, len(bench.runs)) == (True, 1)
    assert ("out of luck" in text(screen.notices.error)) == fails
    screen.stack.template.undo.click()  # Auto has left no step of its own to undo
    assert bits(bench.model) == untrained


def test_cross_validation_on_the_screen_is_that_of_the_api(plain, orders):  # noqa: F811
    bench, screen = plain(data=write_table())
    type_into(screen.settings.run_form, "epochs", "2")
    screen.views.tabs["Results"].click()
    screen.views.panes["Results"].tabs["Cross-validation"].click()
    section = screen.views.panes["Results"].sections["Cross-validation"]
    section.folds.value = 3
    section.start.click()
    wait_until(lambda: "95% interval" in section.sheet.value)
    options = {"epochs": 2, "optimizer": nk.Adam(0.003), "callbacks": [nk.EarlyStopping(patience=50)]}
    ours = nk.cross_validate(bench.model, bench.data, 3, progress=False, **options)
    assert section.latest.result.scores.equals(ours.scores)
    assert f"{ours.scores.loc['accuracy', 'mean']:.1%}" in section.sheet.value
    assert "have changed since" not in section.sheet.value
    type_into(screen.settings.run_form, "epochs", "3")
    assert "have changed since" in section.sheet.value
