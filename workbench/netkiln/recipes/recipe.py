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
    """The layers of a network for one dataset, and the settings to train them with.

    `nk.template` gives one. It cannot be changed, but `replace` makes a changed copy.

    Attributes:
        name: The template's name, as on the screen.
        data: The dataset that it is made for, encoded as the layers need it.
        layers: A list of layers, as `nk.Sequential` takes them.
        optimizer: The optimizer, whose learning rate may be a schedule. Each fit uses a new copy.
        epochs: The most passes over the training rows.
        batch_size: How many rows each update learns from.
        patience: Training stops after so many epochs without a lower validation loss, and goes back to the best
            weights. Without a validation part it watches the training loss. None runs all the epochs.
        options: A dict of any other options for `model.fit`, such as `loss`.
        input_shape: The model's input shape if it is not the data's, as for a GAN, which takes noise. Otherwise None.

    Example:
        >>> recipe = nk.template(nk.data.sample("penguins"))
        >>> deeper = nk.Sequential([nk.Dense(64, activation="relu"), *recipe.layers])
        >>> [layer.units for layer in deeper.layers]
        [64, 32, 32, 3]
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
        """Makes a copy with some settings changed.

        Args:
            **changes: The new value of each attribute that is to differ, such as `epochs` or `layers`.

        Returns:
            A new recipe. This one stays as it is.

        Example:
            >>> recipe = nk.template(nk.data.sample("penguins"))
            >>> recipe.replace(epochs=5).epochs, recipe.epochs
            (5, 500)
        """
        known = [each.name for each in dataclasses.fields(self)]
        for name in changes.keys() - known:
            raise no_option("replace", name, known)
        return dataclasses.replace(self, **changes)

    def fit(self, *, seed: int | None = 0, device: str = "auto", progress: bool = True) -> Model:
        """Builds a new model from the layers, and trains it on the recipe's data.

        Args:
            seed: Decides the first weights and the order of the rows. None draws a seed.
            device: Where it trains: `"auto"`, or a name from `nk.devices()`, such as `"cpu"` or `"cuda"`.
            progress: Whether to show the training, as `model.fit` does.

        Returns:
            The trained model, a `nk.Sequential`.

        Example:
            >>> recipe = nk.template(nk.data.sample("penguins"))
            >>> model = recipe.replace(epochs=2).fit(progress=False)
            >>> len(model.history["val_loss"])
            2
        """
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
