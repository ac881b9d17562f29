"""A user who works the screen at random, and after each action checks all that it says against the model itself."""

import random
import re
from pathlib import Path

import numpy as np
import pandas as pd

import netkiln as nk
from widgets.data_driver import open_path, view
from widgets.screen_driver import (
    add_layer,
    at_stake,
    field,
    has_class,
    is_running,
    step,
    text,
    type_into,
    visible,
    wait_for_end,
    wait_for_redraw,
    wait_until,
)


def write_table():
    x = np.random.default_rng(0).normal(size=(40, 2)).round(2)
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": np.where(x.sum(1) > 0, "up", "down")}).to_csv("t.csv", index=False)
    return "t.csv"


def bits(model):
    return b"".join(each.tobytes() for each in model.get_weights())


class RandomUser:
    def __init__(self, bench, screen, seed):
        self.bench, self.screen, self.random = bench, screen, random.Random(seed)
        self.done, self.saved = [], []
        self.is_paused = False  # by Step, until a button lets the run go on
        self.trained = {}  # the weights that runs and cells have ended with, with the arrays of each

    def work(self, count):
        names = [name for name in vars(RandomUser) if name.startswith("do_")]
        names += ["do_train", "do_train", "do_step", "do_undo", "do_undo", "do_save"]
        for _ in range(count):
            self.done.append(name := self.random.choice(names))
            getattr(self, name)()
            self.wait()
            try:
                self.check()
            except AssertionError as error:
                error.add_note(f"After {self.done}, with the status {text(self.screen.status.words)!r}")
                raise
        self.check_that_undo_reaches_all_trained_weights()

    def wait(self):
        self.is_paused &= is_running(self.screen)  # an edit may have ended the run
        if not self.is_paused:
            wait_for_end(self.screen)
        wait_until(lambda: "Scoring" not in text(self.screen.status.words))
        wait_for_redraw(self.screen)

    def keep_it_short(self):
        """Undo or other data may have brought back hundreds of epochs."""
        if not is_running(self.screen):
            type_into(self.screen.settings.run_form, "epochs", "3")
            type_into(self.screen.settings.auto_form, "effort", "0.01")

    def press(self, button):
        if not button.disabled and visible(button):
            button.click()

    def type(self, form, name, *values):
        if not field(form, name).disabled:
            type_into(form, name, self.random.choice(values))

    def card(self):
        return self.random.choice(self.screen.stack.cards)

    def do_train(self):
        self.keep_it_short()
        self.press(self.screen.controls.pause if self.is_paused else self.screen.controls.train)
        self.is_paused = False

    def do_auto(self):
        self.keep_it_short()
        self.press(self.screen.controls.auto)

    def do_step(self):
        if not self.screen.controls.step.disabled and not self.is_paused:
            self.keep_it_short()
            step(self.screen)
            self.is_paused = True

    def do_stop(self):
        self.press(self.screen.controls.stop)
        self.is_paused = False

    def do_reset(self):
        self.press(self.screen.controls.reset)

    def do_undo(self):
        self.press(self.screen.stack.template.undo)

    def do_redo(self):
        self.press(self.screen.stack.template.redo)

    def do_go_back(self):
        if visible(self.screen.notices.offer):
            self.screen.notices.undo.click()

    def do_rate(self):
        self.type(self.screen.settings.optimizer_form, "learning_rate", "0.01", "3")

    def do_patience(self):
        self.type(self.screen.settings.run_form, "patience", "", "1")

    def do_resize(self):
        if (card := self.card()).form.cls is nk.Dense:
            self.type(card.form, "units", "2", "32")

    def do_add_or_remove(self):
        cards = self.screen.stack.cards
        cards[0].remove.click() if len(cards) > 3 else add_layer(self.screen, "Dense")

    def do_fix(self):
        self.press(self.screen.stack.fix)

    def do_freeze(self):
        self.screen.stack.cards[0].freeze.click()

    def do_split(self):
        self.type(view(self.screen).forms["splitting"], "split_seed", "0", "1")
        self.screen.views.tabs["Network"].click()

    def do_open_again(self):
        open_path(self.screen, self.random.choice(["t.csv", *["t.nk.h5"] * Path("t.nk.h5").exists()]))

    def do_save(self):
        self.press(self.screen.save.save)
        self.screen.save.replace.click()
        self.saved.append(self.bench.model.get_weights())

    def do_bring_back(self):
        if names := [*self.bench.runs.index]:
            (runs := view(self.screen, "Runs")).table.chosen = [self.random.choice(names)]
            runs.open.click()
            assert "Unexpected" not in text(self.screen.notices.error)
            self.screen.views.tabs["Network"].click()

    def do_cell(self):
        if self.bench.model and not is_running(self.screen):
            self.bench.model.set_weights([each / 2 + 0.01 for each in self.bench.model.get_weights()])
            self.screen.notebook.run_cell()
            self.remember()

    def remember(self):
        self.trained[bits(self.bench.model)] = self.bench.model.get_weights()

    def check(self):
        screen, model, data = self.screen, self.bench.model, self.bench.data
        status, notice = text(screen.status.words), text(screen.notices.weights)
        assert "Unexpected" not in text(screen.notices.error)
        assert [card.form.cls for card in screen.stack.cards] == [type(each) for each in model.layers]
        assert [has_class(x.freeze, "pressed") for x in screen.stack.cards] == [
            not each.trainable for each in model.layers
        ]
        assert screen.settings.device.value == model.device == "numpy"
        assert text(screen.data.summary).startswith(f"{len(data.train)} rows to train on")
        for run in self.bench.runs.itertuples():  # also one that an edit has stopped
            if run.Index not in self.done:
                self.done.append(run.Index)
                kept = nk.load(run.file, device="numpy")
                self.trained[bits(kept)] = kept.get_weights()

        epochs = len(model.history.get("loss", ()))
        if found := re.search(r"after (\d+) epoch", status):
            assert int(found[1]) == epochs
        if found := re.search(r"Paused at epoch (\d+)", status):
            assert int(found[1]) in (epochs, epochs + 1)
        if found := re.search(r"Test accuracy ([\d.]+)%", status):
            assert found[1] == f"{100 * model.evaluate(data)['accuracy']:.1f}"
        assert found or not status.startswith(("Finished", "Stopped", "Ready to train on"))
        if found := re.search(r"those of epoch (\d+), the best(?: since epoch (\d+))?", status):
            losses = model.history["val_loss"]
            assert losses[int(found[1]) - 1] == min(losses[int(found[2] or 1) - 1 :])
            np.testing.assert_allclose(model.evaluate(data, part="validation")["loss"], losses[int(found[1]) - 1], 1e-5)

        if said := text(screen.save.result):
            assert said.startswith("Saved") == (bits(nk.load("t.nk.h5", device="numpy")) == bits(model))
        is_in_a_file = Path("t.nk.h5").exists() and bits(nk.load("t.nk.h5", device="numpy")) == bits(model)
        if status.startswith(("Finished", "Stopped")):
            assert bool(at_stake(self.bench)) != is_in_a_file

        if "starts from new weights" in notice:
            layers = [each.replace() for each in model.layers]
            assert bits(model) == bits(nk.Sequential(layers, input_shape=(2,), seed=model.seed, device="numpy"))
        for card in (each for each in screen.stack.cards if visible(each.kept)):
            kernel = model.named_weights()[f"{card.name.placeholder}/kernel"]
            earlier = (each for weights in (*self.trained.values(), *self.saved) for each in weights)
            assert any(np.array_equal(kernel, each) for each in earlier)

    def check_that_undo_reaches_all_trained_weights(self):
        self.do_stop()
        self.wait()
        if not self.screen.controls.train.disabled and (script := self.bench.code()).startswith("import"):  # no doubts
            has_run = "repeats every run so far" in text(view(self.screen, "Code").verdict)
            self.screen.views.tabs["Network"].click()
            exec(script.rpartition("print" if has_run else "model.fit")[0], made := {})
            assert bits(made["model"]) == bits(self.bench.model), script
        reached = {bits(self.bench.model)}
        for button in (self.screen.stack.template.redo, self.screen.stack.template.undo):
            while not button.disabled:
                button.click()
                reached.add(bits(self.bench.model))
        assert self.trained, "No action has trained anything."
        assert not set(list(self.trained)[-15:]) - reached, self.done
