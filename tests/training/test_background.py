"""`model.start`, and Ctrl-C."""

import queue
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_same_weights
from training.small_problems import LABELS, X, classifier

PATIENCE = 60  # seconds, only so that a hang fails


def wait_for(states, wanted):
    while states.get(timeout=PATIENCE) != wanted:
        pass


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_a_run_pauses_resumes_and_stops_and_the_model_is_usable_meanwhile(device, tmp_path):
    model, states = classifier(device), queue.Queue()
    run = model.start(X, LABELS, epochs=10**9, listener=lambda run: states.put(run.state))
    try:
        wait_for(states, "running")
        assert model.predict(X).sum(1) == pytest.approx(np.ones(50), abs=1e-5)
        model.save(tmp_path / "running.h5")
        with pytest.raises(nk.NetkilnError, match="The model is training"):
            model.fit(X, LABELS)
        run.pause()
        wait_for(states, "paused")
        weights, epoch = model.get_weights(), run.progress.epoch
        assert not run.wait(0.05)
        assert_same_weights(model, weights)
        run.resume()
        while run.progress.epoch <= epoch:
            wait_for(states, "running")
        run.pause()
        wait_for(states, "paused")
    finally:
        run.stop()
    assert run.wait(PATIENCE)
    assert (run.state, run.error) == ("stopped", None)
    assert not np.array_equal(model.get_weights()[0], weights[0])
    assert len(nk.load(tmp_path / "running.h5", device=device).fit(X, LABELS, progress=False)["loss"]) == 1


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_a_paused_run_steps_one_batch_at_a_time_with_the_same_bits(device):
    stepped, fitted, states = classifier(device), classifier(device), queue.Queue()
    options = {"epochs": 3, "batch_size": 10, "shuffle": False}
    run = stepped.start(X, LABELS, paused=True, listener=lambda run: states.put(run.state), **options)
    try:
        wait_for(states, "paused")
        assert_same_weights(stepped, fitted)
        for steps in range(1, 8):
            run.step()
            wait_for(states, "paused")
            assert (run.progress.steps, len(run.history["loss"])) == (steps, steps // 5)
            if steps == 3:
                by_hand = classifier(device)
                by_hand.fit(X[:30], LABELS[:30], batch_size=10, shuffle=False, progress=False)
                assert_same_weights(stepped, by_hand)
        run.resume()
        assert run.wait(PATIENCE)
    finally:
        run.stop()
    assert run.history == fitted.fit(X, LABELS, progress=False, **options)
    assert_same_weights(stepped, fitted)


def test_a_run_that_is_watched_gives_the_same_bits_as_fit():
    started, fitted = classifier(), classifier()
    run = started.start(X, LABELS, epochs=20)
    while not run.wait(0):
        started.evaluate(X, LABELS)
    assert (run.state, run.history) == ("finished", fitted.fit(X, LABELS, epochs=20, progress=False))
    assert_same_weights(started, fitted)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fails_at", [{"running", "failed"}, {"finished"}])
def test_a_listener_that_raises_fails_the_run_and_frees_the_model(fails_at):
    def listener(run):
        if run.state in fails_at:
            raise KeyError(run.state)

    model = classifier()
    run = model.start(X, LABELS, listener=listener)
    assert run.wait(PATIENCE)
    assert run.state == "failed"
    assert run.error.args[0] in fails_at - {"failed"}
    assert len(model.fit(X, LABELS, progress=False)["loss"]) == 1


def test_bad_input_is_raised_by_start_itself():
    with pytest.raises(nk.NetkilnError, match="Did you mean 'epochs'"):
        classifier().start(X, LABELS, epoch=2)
    with pytest.raises(nk.NetkilnError, match="out of range"):
        classifier().start(X, LABELS + 1)


INTERRUPTED = """
import gc, signal, sys
import numpy as np
import netkiln as nk

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(120)  # so that a fit that does not stop fails the test
units, rows, rounds = map(int, sys.argv[1:])
model = nk.Sequential([nk.Dense(units, activation="tanh"), nk.Dense(units), nk.Dense(1)], device="cpu", seed=0)
x = np.random.default_rng(0).normal(size=(rows, 4))

class Announce(nk.Callback):
    def on_epoch_begin(self, epoch, logs):
        if epoch == 1:
            gc.collect()  # Python drops a Ctrl-C that lands in the finalizer of an earlier round's garbage
            print("training", flush=True)

for _ in range(rounds):
    try:
        model.fit(x, x[:, 0], epochs=10**9, batch_size=rows, metrics=["mae"], callbacks=[Announce()], progress=False)
    except KeyboardInterrupt:
        model.save("m.h5")
        assert np.array_equal(nk.load("m.h5", device="cpu").predict(x[:4]), model.predict(x[:4]))
        run = model.start(x[:4], x[:4, 0])
        assert run.wait(60) and run.state == "finished"
        print("usable", flush=True)
"""


@pytest.mark.parametrize(("units", "rows", "rounds"), [(8, 8, 10), (1024, 8192, 1)], ids=["short steps", "long steps"])
def test_ctrl_c_stops_a_fit_and_leaves_a_usable_model(units, rows, rounds, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(nk.__file__).parents[1]))
    command = [sys.executable, "-c", INTERRUPTED, str(units), str(rows), str(rounds)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            for number in range(rounds):
                assert process.stdout.readline() == "training\n"
                with pytest.raises(subprocess.TimeoutExpired):  # lets it get well into a step
                    process.wait(0.02 + 0.001 * number)
                process.send_signal(signal.SIGINT)
                assert process.stdout.readline() == "usable\n"
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
