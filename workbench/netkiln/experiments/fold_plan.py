"""Checks all that `nk.cross_validate` is given, and deals the folds, before any of them starts."""

import secrets
from dataclasses import replace
from typing import Any

from netkiln.data import Dataset
from netkiln.data.folding import Folds
from netkiln.data.report import count
from netkiln.data.time_series.simple_forecasts import is_forecast
from netkiln.errors import OptionError, unknown
from netkiln.experiments.fingerprints import Fingerprint
from netkiln.experiments.fold import FoldOrder
from netkiln.experiments.payload import Payload
from netkiln.experiments.plan import fresh_callbacks, with_their_positive
from netkiln.experiments.trial_config import ROW_OPTIONS, TrialConfig, checked_metrics
from netkiln.model.model import Model
from netkiln.network.first_values import SEED
from netkiln.options import Option
from netkiln.recipes.front import auto, checked_data, new_trainer
from netkiln.recipes.starters import until_no_gain
from netkiln.training.callbacks import Callback, EarlyStopping
from netkiln.training.fit_options import FIT

OWNER = "cross_validate"
FOLDS = Option("folds", "integer", minimum=2, maximum=1000)
_OWN_OPTIONS = ["folds", "seed", "workers", "client", "device", "progress", "wait"]


class FoldPlan:
    def __init__(
        self, model: Any, data: Any, folds: Any, seed: Any, device: str | None, options: dict[str, Any]
    ) -> None:
        if model is not auto and not isinstance(model, Model):
            raise OptionError(f"{OWNER} takes a model, or nk.auto itself without a call, not {model!r:.80}.")
        data, folds = checked_data(data, OWNER), FOLDS.check(folds, OWNER)
        seed = secrets.randbits(32) if seed is None else SEED.check(seed, OWNER)
        known = ["effort", "pretrained", "metrics"] if model is auto else [*FIT.keys() - ROW_OPTIONS, "callbacks"]
        for name in options.keys() - known:
            what = f"option of {OWNER} with {'nk.auto' if model is auto else 'a model'}"
            raise OptionError(unknown(what, name, sorted([*known, *_OWN_OPTIONS])))
        self.name, self.baseline_name, self.doubts = data.name, data.baseline_name, list[str]()
        if is_forecast(data):
            self.baseline_name = "the best of the last value, the last season and exponential smoothing"
        self.device: str = device or (model._device_for_copies if isinstance(model, Model) else "auto")

        learner: TrialConfig | dict[str, Any]
        if not isinstance(model, Model):
            learner, callbacks = {"effort": 1, "pretrained": True} | options, list[Callback]()
            asked, training = checked_metrics(learner.pop("metrics", None)), "nk.auto chose and trained a model"
            new_trainer(seed=seed, device=self.device, progress=False, **learner)  # which checks them
        else:
            data = with_their_positive(data, [model])
            learner, callbacks, training = self._of_model(model, data, options)
            asked = learner.config["metrics"]
        self.metrics = _metrics(data, asked or [])

        dealt = Folds.of(data, folds, seed, validates=model is auto or bool(callbacks))
        self.orders = [FoldOrder(number, learner, seed, self.device, self.metrics) for number in range(folds)]
        code = Fingerprint((getattr(learner, "config", None), callbacks, self.metrics))
        self.payload = Payload((dealt,), {"callbacks": callbacks}, code.definitions, code.modules)
        self.doubts += dealt.doubts
        rows = f"the {len(dealt.pool.train):,} rows outside the test part" if len(data.test) else "all the rows"
        self.about = f"{folds:,} folds of {rows}, {dealt.manner}. In each, the preprocessing was fitted and {training}."

    def _of_model(
        self, model: Model, data: Dataset, options: dict[str, Any]
    ) -> tuple[TrialConfig, list[Callback], str]:
        """Without `epochs`, a trained model gets as many as it has had, and a new one trains until it stops gaining."""
        options, had = dict(options), len(model.history.get("loss", ()))
        callbacks = fresh_callbacks(options.pop("callbacks", None))
        if options.get("epochs") is None:
            usual = until_no_gain(data)
            options["epochs"] = had or usual["epochs"]
            if not (had or callbacks):
                monitor = "val_loss" if len(data.validation) else "loss"
                callbacks = [EarlyStopping(monitor=monitor, patience=usual["patience"])]
        config = TrialConfig.of(model, options)
        config = config if config.frozen else replace(config, input_shape=None)  # each fold has its own
        if config.config.get("step"):
            raise OptionError("A model with a training step of its own has no predictions that a fold could score.")
        config.build(None, "numpy", 0).check(data, loss=config.config["loss"])
        if config.frozen and had:
            self.doubts.append(
                "Frozen layers keep their trained weights in every fold. If they learned from these rows, the scores "
                "flatter the model. Unfreeze them to start them afresh."
            )
        epochs = "up to " * bool(callbacks) + count(config.config["epochs"], "epoch")
        return config, callbacks, f"new weights were trained for {epochs}"


def _metrics(data: Dataset, asked: list[str]) -> list[str]:
    """The first is the one that the verdict goes by."""
    known = data.preprocessing
    is_binary = len(known.classes) == 2 and len(known.output_shape) == 1
    usual = ["rmse", "mae", "r2"] if data.task == "numbers" else ["accuracy", *["auc"] * is_binary]
    usual += ["f1"] * known.predicts_masks
    return list(dict.fromkeys([*usual, *asked]))
