"""`Recipe`: all that one fit needs."""

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from netkiln.arguments import advising
from netkiln.data import Dataset
from netkiln.keras_hints import no_option
from netkiln.layers import Layer
from netkiln.model.model import Model
from netkiln.model.sequential import Sequential
from netkiln.training.callbacks import EarlyStopping
from netkiln.training.optimizers import Adam, Optimizer


@advising
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recipe:
    """Layers for some data, and how to train them. `nk.template` gives one.

    Attributes:
        name: What the screen calls it.
        data: What it is made for, encoded as the layers need it.
        layers: As `nk.Sequential` takes them.
        optimizer: Its learning rate may be a schedule.
        epochs: The most passes over the training rows.
        batch_size: How many rows each update learns from.
        patience: Training stops after so many epochs without a lower loss, and goes back to the best. None runs all.
        options: Any other options of `fit`.
        input_shape: Of the model, where a training step gives it other rows than the data's.
    """

    name: str
    data: Dataset
    layers: Sequence[Layer]
    optimizer: Optimizer = field(default_factory=Adam)
    epochs: int = 50
    batch_size: int = 32
    patience: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    input_shape: tuple[int, ...] | None = None

    def replace(self, **changes: Any) -> Self:
        """A copy with other values, as in `recipe.replace(epochs=5)`."""
        known = [each.name for each in dataclasses.fields(self)]
        for name in changes.keys() - known:
            raise no_option("replace", name, known)
        return dataclasses.replace(self, **changes)

    def fit(self, *, seed: int | None = 0, device: str = "auto", progress: bool = True) -> Model:
        """A new model that is trained on the data, as by Train on the screen. The options are those of `Sequential`."""
        model = self._new_model(seed, device)
        model.fit(self.data, progress=progress, **self._fit_options())
        return model

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.data.train) / self.batch_size)

    def _new_model(self, seed: int | None, device: str) -> Model:
        return Sequential(self.layers, input_shape=self.input_shape or self.data.input_shape, seed=seed, device=device)

    def _fit_options(self) -> dict[str, Any]:
        monitor = "val_loss" if len(self.data.validation) else "loss"
        stopping = [EarlyStopping(monitor=monitor, patience=self.patience)] if self.patience else []
        own = {"epochs": self.epochs, "batch_size": self.batch_size, "optimizer": copy.deepcopy(self.optimizer)}
        return {**own, **self.options, "callbacks": stopping}

    def __repr__(self) -> str:
        patience = f", or until {self.patience:,} bring no gain" if self.patience else ""
        plan = f"{self.optimizer!r} on batches of {self.batch_size:,}, for {self.epochs:,} epochs{patience}"
        return "\n  ".join([f"{self.name}, for {self.data.name}", *map(repr, self.layers), plan])
