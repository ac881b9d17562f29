"""How one press of Train goes, and what that means as arguments of `start`."""

import glob
import os
import re
from dataclasses import KW_ONLY
from typing import Any, Literal, Self

import numpy as np

import netkiln as nk
from netkiln.data import Dataset, Preprocessing
from netkiln.errors import FileError
from netkiln.options import Declared, option
from netkiln.recipes.recipe import Recipe
from netkiln.training import LOSSES, METRICS
from netkiln.training.fit_options import FIT
from netkiln.training.hit_rates import scope_after
from netkiln.training.metrics import label_of
from netkiln.training.objective import choose_objective
from netkiln.training.schedules import SCHEDULES, Schedule
from netkiln_widgets.sources.named import NamedArrays
from netkiln_widgets.state.recurrence import can_learn_online

CONFUSION = "confusion_matrix"  # not a curve, so it is made once, of the test part
LEARNING = ("learner", "truncate", "update_every")  # the options for recurrent networks alone


def metric_label(name: str, scope: str = "") -> str:
    """`scope` says which class precision, recall and F1 are of."""
    return label_of(name) + scope_after(name, scope)


def metrics_for(data: Dataset | None) -> list[str]:
    """Those that suit the data. The first is always measured."""
    if data is None:
        return []
    classes = data.task == "classes"
    names = (name for name in METRICS if METRICS[name].suits(classes))
    return list(dict.fromkeys(["accuracy" if classes else "rmse", *names]))


class RunOptions(Declared):
    """All the training settings but the optimizer's."""

    _: KW_ONLY
    batch_size: int = option(default=32, help=FIT["batch_size"].help.partition(".")[0], minimum=1)
    epochs: int = option(default=50, help="How many passes over the training rows one press of Train makes", minimum=1)
    learner: Literal["bptt", "rtrl", "trace"] = option("bptt", FIT["method"].help)
    truncate: int | None = option(None, FIT["truncate"].help, minimum=1)
    update_every: int = option(1, FIT["update_every"].help, minimum=1)
    schedule: Any = option(None, "How the learning rate falls, step by step", choices=SCHEDULES, optional=True)
    loss: str | None = option(None, "What training makes smaller; auto follows the last layer", choices=LOSSES)
    balance_classes: bool = option(False, "Weight the rows so that each class counts equally in the loss")
    metrics: tuple[str, ...] = option((), convert=lambda names: tuple(map(METRICS.spelling, names)))
    watch: str | None = option(None, "The validation score that stopping and checkpoints go by", choices=METRICS)
    patience: int | None = option(
        None, "Stop after so many epochs without a better score, and go back to the best weights", minimum=1
    )
    stop_at: float | None = option(None, "Stop once the watched score is this good")
    checkpoint_file: str | None = option(None, "Save the model here after each epoch; {epoch} stands for its number")
    best_only: bool = option(False, "Write the checkpoint only when the watched score is the best of the run")
    seed: int = option(default=0, help="Decides the first weights, the order of the rows and dropout", minimum=0)
    dtype: Literal["float32", "float64"] = option("float32", "The precision of the weights and of the maths")
    effort: float = option(1.0, "Scales Auto's work: 0.25 for a quick look, 4 for its best", above=0, maximum=100)
    pretrained: bool = option(True, "Let Auto download a pretrained network, for photos or text")

    @classmethod
    def of(cls, recipe: Recipe) -> tuple[nk.Optimizer, Self]:
        """With the recipe's optimizer, less its schedule."""
        (optimizer, schedule), given = _unscheduled(recipe.optimizer), recipe.options
        others = {name: given[name] for name in ("loss", "metrics", "truncate", "update_every") if name in given}
        return optimizer, cls(
            batch_size=recipe.batch_size,
            epochs=recipe.epochs,
            patience=recipe.patience,
            schedule=schedule,
            learner=given.get("method", "bptt"),
            balance_classes=given.get("class_weight") == "balanced",
            **others,
        )

    def of_auto(self, device: str) -> dict[str, Any]:
        """The arguments of `nk.auto`."""
        return {"seed": self.seed, "effort": self.effort, "pretrained": self.pretrained, "device": device}

    def suited_to(self, data: Dataset | None) -> Self:
        """Without what is for the other kind of task."""
        suited = metrics_for(data)
        changes: dict[str, Any] = {"metrics": [name for name in suited[1:] if name in self.metrics]}
        if self.watch and self.watch not in suited:
            changes |= {"watch": None, "stop_at": None}
        if data is None or data.task != "classes":
            changes["balance_classes"] = False
        return self.replace(**changes)

    def taken_from(self, model: nk.Model) -> tuple[Self, nk.Optimizer | None]:
        """The settings that a model was trained with, and its optimizer without the schedule."""
        is_one = isinstance(model.optimizer, nk.Optimizer)
        optimizer, schedule = _unscheduled(model.optimizer) if is_one else (None, None)
        batch_size, metrics = model.batch_size or self.batch_size, [name for name in METRICS if name in model.history]
        loss = model.loss if isinstance(model.loss, str) else None
        loss = None if loss and model.preprocessing and loss == _usual_loss(model, model.preprocessing) else loss
        own = self.replace(batch_size=batch_size, loss=loss, metrics=metrics, schedule=schedule)
        return own.replace(seed=model.seed, dtype=model.dtype), optimizer

    def learning(self, model: nk.Model) -> dict[str, Any]:
        """The learner as arguments of `start` or `stream`. There are none for plain back-propagation."""
        bptt = self.learner == "bptt"
        if (bptt and not self.truncate) or not can_learn_online(model):
            return {}
        truncate, update_every = (self.truncate, None) if bptt else (None, self.update_every)
        return {"method": self.learner, "truncate": truncate, "update_every": update_every}

    def scheduled(self, optimizer: nk.Optimizer) -> nk.Optimizer:
        if not self.schedule:
            return optimizer
        return optimizer.replace(learning_rate=self.schedule.replace(initial_learning_rate=optimizer.learning_rate))

    def arguments(self, model: nk.Model, data: Dataset | NamedArrays, optimizer: nk.Optimizer) -> dict[str, Any]:
        """For `model.start(data, ...)`. It keeps what it is not told, so a setting that went back to auto is named."""
        loss, metrics = self.loss, None
        if isinstance(data, Dataset) and not model._settings.step:
            main, *others = metrics_for(data)
            curves = [name for name in others if name in (*self.metrics, self.watch) and name != CONFUSION]
            loss = loss or (model.loss and _usual_loss(model, data.preprocessing))
            usual = ["f1"] * data.preprocessing.predicts_masks  # which `fit` measures unasked
            differs = curves or any(name in model.history for name in others if name not in usual)
            metrics = list(dict.fromkeys([main, *usual, *curves])) if differs else None
        return {
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            "optimizer": self.scheduled(optimizer),
            **self.learning(model),
            "loss": loss,
            "metrics": metrics,
            "class_weight": "balanced" if self.balance_classes else None,
            "callbacks": self._callbacks(("val_" if len(data.validation) else "") + (self.watch or "loss")),
        }

    def refuse_to_replace_files(self) -> None:
        if self.checkpoint_file:
            pattern = re.sub(r"\{[^}]*\}", "*", glob.escape(os.path.expanduser(self.checkpoint_file)))
            for path in sorted(glob.glob(pattern)):
                raise FileError(f"A checkpoint would replace {path}. Give the checkpoint file another name.")

    def _callbacks(self, monitor: str) -> list[nk.Callback]:
        callbacks: list[nk.Callback] = []
        if self.patience:
            callbacks.append(nk.EarlyStopping(monitor=monitor, patience=self.patience))
        if self.stop_at is not None:
            callbacks.append(nk.StopAt(monitor, self.stop_at))
        if self.checkpoint_file:
            path = os.path.expanduser(self.checkpoint_file)
            callbacks.append(nk.ModelCheckpoint(path, monitor=monitor, save_best_only=self.best_only))
        return callbacks


def _unscheduled(optimizer: nk.Optimizer) -> tuple[nk.Optimizer, Schedule | None]:
    """The screen has a field for each."""
    if isinstance(rate := optimizer.learning_rate, Schedule):
        return optimizer.replace(learning_rate=rate.initial_learning_rate), rate
    return optimizer.replace(), None


def _usual_loss(model: nk.Model, preprocessing: Preprocessing) -> str:
    """What `fit` chooses by itself. Where the task is known, the targets have no say in it."""
    return choose_objective(model._network.outputs[0], np.zeros(1), None, None, preprocessing).loss
