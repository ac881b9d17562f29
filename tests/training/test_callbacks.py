import pytest

import netkiln as nk
from training.small_problems import LABELS, X, classifier, passing_through


def walk(model, *callbacks, epochs=20):
    """The bias goes up by 1 an epoch, past the validation target of 3, so val_loss is 2, 1, 0, 1, 2, ..."""
    options = {"loss": "mae", "optimizer": nk.SGD(1), "validation_data": ([0], [3]), "progress": False}
    return model.fit([0], [100], epochs=epochs, callbacks=callbacks, **options)


def bias(model):
    return model.get_weights()[1].item()


@pytest.mark.parametrize(
    ("options", "epochs", "kept"),
    [
        ({}, 4, 3),
        ({"patience": 3}, 6, 3),
        ({"patience": 3, "restore_best_weights": False}, 6, 6),
        ({"min_delta": 1.5}, 2, 1),
    ],
)
def test_early_stopping_waits_and_goes_back_to_the_best(options, epochs, kept):
    model = passing_through(1)
    assert len(walk(model, nk.EarlyStopping(**options))["loss"]) == epochs
    assert bias(model) == kept


def test_stop_at_knows_which_way_a_score_improves():
    assert walk(passing_through(1), nk.StopAt("val_loss", 1))["val_loss"] == [2, 1]
    options = {"optimizer": nk.Adam(0.03), "callbacks": [nk.StopAt("accuracy", 0.8)], "progress": False}
    *earlier, last = classifier().fit(X, LABELS, epochs=200, **options)["accuracy"]
    assert max(earlier) < 0.8 <= last


def test_checkpoints_hold_each_epoch_or_the_best(tmp_path):
    best = nk.ModelCheckpoint(tmp_path / "best.h5", save_best_only=True)
    walk(passing_through(1), nk.ModelCheckpoint(tmp_path / "{epoch}-{val_loss:.0f}.h5"), best, epochs=4)
    saved = {path.stem: bias(nk.load(path, device="numpy")) for path in tmp_path.iterdir()}
    assert saved == {"1-2": 1, "2-1": 2, "3-0": 3, "4-1": 4, "best": 3}


def test_an_own_callback_is_called_in_order_and_may_stop_the_fit():
    calls = []

    class Recorder(nk.Callback):
        def on_train_begin(self, logs):
            calls.append("begin")

        def on_epoch_begin(self, epoch, logs):
            calls.append(epoch)

        def on_epoch_end(self, epoch, logs):
            calls.append(logs)
            self.model.stop_training = epoch == 1

        def on_train_end(self, logs):
            calls.append("end")

    walk(passing_through(1), Recorder())
    assert calls == ["begin", 0, {"loss": 100, "val_loss": 2}, 1, {"loss": 99, "val_loss": 1}, "end"]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [("learning_rate", 10, 21), ("learning_rate", nk.ExponentialDecay(8, 1, 0.5), 13), ("momentum", 0.5, 3.5)],
)
def test_a_change_to_the_optimizer_takes_effect_in_the_running_fit(name, value, expected, tmp_path):
    class Change(nk.Callback):
        def on_epoch_end(self, epoch, logs):
            setattr(self.model.optimizer, name, value)
            self.model.save(tmp_path / "m.h5")

    model = passing_through(1)
    walk(model, Change(), epochs=3)
    assert bias(model) == pytest.approx(expected)


def test_a_method_that_would_never_be_called_is_refused():
    class Batchwise(nk.Callback):
        def on_batch_end(self, batch, logs): ...

    with pytest.raises(nk.NetkilnError, match="on_batch_end would never be called"):
        walk(passing_through(1), Batchwise())


def test_watching_a_missing_score_says_how_to_get_it():
    with pytest.raises(nk.NetkilnError, match="give fit some validation data"):
        classifier().fit(X, LABELS, callbacks=[nk.EarlyStopping()], progress=False)


def test_progress_ends_with_the_last_scores(capsys):
    history = classifier().fit(X, LABELS, epochs=2)
    assert f"epoch 2/2  loss {history['loss'][-1]:.4g}" in capsys.readouterr().out
