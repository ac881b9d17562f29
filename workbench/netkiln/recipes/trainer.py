"""`Trainer`: carries out the fits that a kind of data asks for, and keeps the reasons for them."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from netkiln.console import print_safely
from netkiln.data import Dataset
from netkiln.data.regrouping import with_validation_learned, without_test
from netkiln.drawing.blocks import WIDTH
from netkiln.errors import FileError, NetkilnError
from netkiln.model.model import Model
from netkiln.pretrained.base import Base, base_of
from netkiln.pretrained.checkpoint import CheckpointFiles
from netkiln.recipes.recipe import Recipe
from netkiln.training.callbacks import Callback

NOTE = "auto"  # the entry of `model.notes` that has the reasons
Procedure = Callable[[Dataset, "Trainer"], Model]


def is_being_chosen(model: Model) -> bool:
    """Whether it is one of the fits on the way, whose faults are not for the user to mend."""
    return isinstance(note := model.notes.get(NOTE), dict) and "epochs" not in note


class Trainer:
    """A procedure trains only through this, so that the screen's subclass can show, pause and stop every fit."""

    def __init__(
        self,
        *,
        effort: float = 1,
        seed: int = 0,
        pretrained: bool = True,
        device: str = "auto",
        progress: bool = False,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.effort, self.seed, self.pretrained, self.device, self.progress = effort, seed, pretrained, device, progress
        self.callbacks = callbacks  # that every fit is given
        self.reasons: list[str] = []
        self._fits: dict[Model, Recipe] = {}  # each model's latest
        self._best_epochs: dict[Model, int] = {}

    def say(self, reason: str) -> None:
        """A sentence on what was chosen and why. It is shown at once, and saved with the model."""
        self.reasons.append(reason)
        if self.progress:
            print_safely(textwrap.fill(reason, WIDTH))

    def fit(self, recipe: Recipe, model: Model | None = None) -> Model:
        """Trains a new model of the recipe's layers, or else trains `model` on."""
        model = model or recipe._new_model(self.seed, self.device)
        options, before = recipe._fit_options(), len(model.history.get("loss", ()))
        self._fits[model], model.notes[NOTE] = recipe, {"reasons": [*self.reasons]}
        try:
            self._train(model, recipe, options | {"callbacks": [*options["callbacks"], *self.callbacks]})
        except KeyboardInterrupt:
            for stopper in (each for each in options["callbacks"] if hasattr(each, "model")):
                stopper.on_train_end({})  # back to the best weights
            raise
        best = [each.best_epoch + 1 for each in options["callbacks"]]
        self._best_epochs[model] = best[0] if best else len(model.history.get("loss", ())) - before
        return model

    def base(self, name: str) -> Base | None:
        """A pretrained network; or None if that is not wanted, or if it cannot be had, which is then said."""
        try:
            return self._fetched(name) if self.pretrained else None
        except FileError as error:
            self.pretrained = False  # as the call that gives this model again would have it
            self.say(f"It trains from scratch, since it could not get a pretrained network. {error}")
            return None

    def _fetched(self, name: str) -> Base:
        files = CheckpointFiles(name, download=True)
        if self.progress and not files.is_here:
            print_safely(f"Downloading {files.described}.")
        return base_of(files)

    def heed(self) -> None:
        """For slow work between fits, to call now and then. On the screen, a pause waits here and Stop ends it."""

    def recipe_of(self, model: Model) -> Recipe:
        """That of its latest fit."""
        return self._fits[model]

    def best_epoch(self, model: Model) -> int:
        """How many epochs of its latest fit led to the weights that it kept."""
        return self._best_epochs[model]

    def finish(self, recipe: Recipe, scored: Model, *, afresh: bool = True) -> Model:
        """Learns from the training and the validation rows together, for all of the recipe's epochs.

        `scored` has not learned from the validation rows, and its predictions of them stand for the result's from now
        on. With `afresh` the result is a new model, and otherwise it is `scored`, trained on.
        """
        if not len(recipe.data.validation):
            return scored
        last = recipe.replace(data=with_validation_learned(recipe.data), patience=None)
        answers, model = scored._held_out_on(recipe.data), None if afresh else scored
        try:
            model = self.fit(last, model)
        finally:
            if model:  # also if it was interrupted, and has learned from only some of them
                model._keep_held_out(answers)
        return model

    def follow(self, procedure: Procedure, data: Dataset) -> Model:
        """The one way in, so that no procedure is ever handed a test row."""
        return self._signed(procedure(data := without_test(data), self), data)

    def best_so_far(self, data: Dataset) -> Model | None:
        """After an interruption: the model that does best on the validation part, of those that take this data."""
        data, errors = without_test(data), dict[Model, float]()
        for model, recipe in reversed(self._fits.items()):
            is_half_finished = len(data.validation) and not len(recipe.data.validation) and not model._kept.learned
            if model.history.get("loss") and not is_half_finished:
                try:
                    scores = model._evaluate(data, part="validation" if len(data.validation) else "train")[0]
                except NetkilnError:  # such as a head that was fitted on another network's features
                    continue
                errors[model] = 0 if model._kept.learned else scores.get("rmse", scores["loss"])
        best = min(errors, key=lambda each: errors[each] if errors[each] >= 0 else math.inf, default=None)
        if best:
            self.say(f"It was stopped before the end, so this is the best model so far ({self._fits[best].name}).")
        return best and self._signed(best, data)

    def _signed(self, model: Model, data: Dataset) -> Model:
        model._calibrate(data)
        options = {"seed": self.seed, "effort": self.effort, "pretrained": self.pretrained}
        model.notes[NOTE] = {"reasons": [*self.reasons], "epochs": len(model.history.get("loss", ())), **options}
        return model

    def _train(self, model: Model, recipe: Recipe, options: dict[str, Any]) -> None:
        model.fit(recipe.data, progress=self.progress, **options)
