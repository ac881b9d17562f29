"""`nk.auto` for a table, or for any rows of numbers: an ensemble of small networks over embedded columns."""

import math
from collections.abc import Sequence

import numpy as np

from netkiln.data import Dataset
from netkiln.data.numeric.dataset import ArrayPreprocessing
from netkiln.data.numeric.stored import chunks
from netkiln.data.report import count, quoted, short
from netkiln.data.tables.preprocessing import TablePreprocessing
from netkiln.layers import Layer
from netkiln.layers.core import Dense, Dropout
from netkiln.layers.ensemble import Ensemble
from netkiln.layers.pretrained import suited
from netkiln.layers.table_embedding import RobustScaling, TableEmbedding
from netkiln.model.model import Model
from netkiln.network.architecture import Architecture
from netkiln.recipes.recipe import Recipe
from netkiln.recipes.starters import output_layer
from netkiln.recipes.trainer import Trainer
from netkiln.training.optimizers import Adam

# Work is counted as weights times rows, and at an effort of 1 a fit may take about this much.
_WORK = 2e11
_STEP_WORK = 12  # updating a weight costs as much as taking so many rows through it
_MEMBERS, _FEWEST_EPOCHS, _USUAL_EPOCHS, _MOST_STEPS = 12, 6, 30, 6000
_LARGE_ROWS = 50_000  # from where on the network is wider, and the last fit goes on from the first
_LONG_TAIL, _RARE = 3.0, 0.05  # a skewness, and a class's share
_TRUSTED_ROWS = 30  # the lowest loss on so few validation rows is half chance, so it only half decides when to stop


def suits(data: Dataset) -> bool:
    return isinstance(data.preprocessing, TablePreprocessing | ArrayPreprocessing) and len(data.input_shape) == 1


def procedure(data: Dataset, trainer: Trainer) -> Model:
    recipe = table_recipe(data, trainer.effort)
    _explain(data, recipe, trainer)
    if not len(data.validation):
        trainer.say("There are no validation rows to say when to stop, so it trains for a usual number of epochs.")
        epochs = round(_usual_epochs(recipe))
        return trainer.fit(recipe.replace(epochs=min(epochs, recipe.epochs), patience=None))
    model = trainer.fit(recipe)
    if _has_long_tail(data):
        other = trainer.fit(table_recipe(data, trainer.effort, from_zero=True))
        plain, curved = (
            each._evaluate(trainer.recipe_of(each).data, part="validation", metrics=["rmse", "mae"])[0]
            for each in (model, other)
        )
        # A few rows of the tail decide the RMSE, so it is not trusted alone.
        model = other if any(curved[name] < plain[name] for name in ("rmse", "mae")) else model
        trainer.say(
            "The target has a long tail, so an exponential output was tried too. Its validation RMSE and MAE are "
            f"{curved['rmse']:.3g} and {curved['mae']:.3g}, against {plain['rmse']:.3g} and {plain['mae']:.3g}, so it "
            f"is {'used, and never predicts below 0' if model is other else 'not used'}."
        )
    return finished(model, trainer)


def table_recipe(data: Dataset, effort: float, *, first: Sequence[Layer] = (), from_zero: bool = False) -> Recipe:
    """The layers `first` come before the ensemble, and may add features after those of the table's own columns."""
    rows, is_table = len(data.train), isinstance(data.preprocessing, TablePreprocessing)
    start, data = suited([*first, *[RobustScaling(from_zero=from_zero)] * is_table, TableEmbedding()], data)
    embedding = start[-1]
    assert isinstance(embedding, TableEmbedding)
    features = data.input_shape[0] if embedding.leading is None else embedding.leading
    member: list[Layer] = [embedding.replace(size=4 if features <= 150 else 2 if features <= 600 else 1)]
    for _ in range(2):
        member += [Dense(256 if rows >= _LARGE_ROWS else 128, activation="gelu"), Dropout(0.05)]
    member.append(output_layer(data).replace(activation="exponential") if from_zero else output_layer(data))

    batch = int(np.clip(2 ** round(math.log2(rows / 100)), 32, 1024))
    steps = math.ceil(rows / batch)
    affordable = _WORK * effort / _epoch_work([*start[:-1], *member], data, batch)
    most = min(max(round(_MEMBERS * math.sqrt(effort)), 1), 64)
    members = int(np.clip(affordable // _USUAL_EPOCHS, min(2, most), most))
    epochs = min(affordable / members, effort * max(_MOST_STEPS / steps, 4 * _USUAL_EPOCHS), 500 * effort)
    optimizer = Adam(0.004, beta_2=0.99, use_ema=True, ema_momentum=1 - 1 / max(50, steps // 2))
    return Recipe(
        name="Table ensemble" + ", exponential" * from_zero,
        data=data,
        layers=[*start[:-1], Ensemble(member, members=members)],
        optimizer=optimizer,
        epochs=max(round(max(epochs, _FEWEST_EPOCHS * effort)), 1),
        batch_size=batch,
        patience=max(400 // steps, 3 if rows >= _LARGE_ROWS else 12),
        options={"loss": "poisson"} if from_zero else {},
    )


def _epoch_work(layers: Sequence[Layer], data: Dataset, batch: int) -> float:
    """Of one member. A row meets every weight of a dense layer, but only a few of an embedding's."""
    weights = Architecture((), tuple(layers), "float32").for_input(data.input_shape).build().trainable()
    dense = sum(each.size for each in weights if isinstance(each.site.layer, Dense))
    return len(data.train) * (dense + sum(each.size for each in weights) * _STEP_WORK / batch)


def finished(model: Model, trainer: Trainer) -> Model:
    """The model that has learned from the validation rows too."""
    recipe, best = trainer.recipe_of(model), trainer.best_epoch(model)
    held_out = len(recipe.data.validation)
    if len(recipe.data.train) >= _LARGE_ROWS and best > _FEWEST_EPOCHS / 2:
        trainer.say(f"It goes on from epoch {best:,}, the best, for one more, to learn from the validation rows too.")
        return trainer.finish(recipe.replace(epochs=1), model, afresh=False)
    trust, usual = held_out / (held_out + _TRUSTED_ROWS), _usual_epochs(recipe)
    epochs = min(max(round(best**trust * usual ** (1 - trust)), 1), recipe.epochs)
    trainer.say(
        f"The validation loss was lowest after {count(best, 'epoch')}. The ensemble then starts again, and learns "
        f"from the training and the validation rows together for {count(epochs, 'epoch')}."
    )
    return trainer.finish(recipe.replace(epochs=epochs), model)


def _usual_epochs(recipe: Recipe) -> float:
    """A small table is learned by heart within a few dozen steps."""
    return max(5.5 * math.sqrt(len(recipe.data.train)) / recipe.steps_per_epoch, 15)


def _has_long_tail(data: Dataset) -> bool:
    from netkiln.data.tables.dataset import TableDataset
    from netkiln.data.tables.recoding import predicts_amounts

    if not isinstance(data, TableDataset) or not predicts_amounts(data):
        return False
    cubes = sum(np.sum(np.asarray(each, float) ** 3, axis=0) for each in chunks(data.train.y))  # it is standardised
    return bool(np.min(cubes) / len(data.train) > _LONG_TAIL)


def _explain(data: Dataset, recipe: Recipe, trainer: Trainer) -> None:
    known, ensemble = recipe.data.preprocessing, recipe.layers[-1]
    assert isinstance(ensemble, Ensemble)
    together = f"the average of {ensemble.members} small networks" if ensemble.members > 1 else "one small network"
    trainer.say(f"With {count(len(data.train), 'training row')}, this table gets {together}.")
    scaled = " Numbers are first scaled so that outliers do no harm." * isinstance(known, TablePreprocessing)
    trainer.say(f"Each number and each category becomes a learned vector, called an embedding.{scaled}")
    if added := [name for name in known._indexed if name not in getattr(data.preprocessing, "columns", ())]:
        trainer.say(f"That also takes in {quoted(added)}, with too many categories for a plain network.")
    if data.task == "classes":
        counts = sum(np.bincount(each, minlength=known.outputs) for each in chunks(data.train.y))
        if (share := np.min(counts) / len(data.train)) < _RARE / max(known.outputs / 2, 1):
            way = " To find more of it, lower the threshold." * (known.outputs == 2)
            trainer.say(
                f"The class {short(known.classes[int(np.argmin(counts))])} is rare, at {share:.2%}. It gets no extra "
                f"weight, so that its probabilities stay true.{way}"
            )
