"""`nk.sweep` and `nk.cross_validate`. They import the rest when called, so that `import netkiln` stays quick."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from netkiln.arguments import advising
from netkiln.data import Dataset
from netkiln.errors import warn
from netkiln.experiments.runs import Runs
from netkiln.model.model import Model

if TYPE_CHECKING:
    from netkiln.experiments.cross_validation import CrossValidation
    from netkiln.experiments.sweep import Sweep


@functools.partial(advising, options_of=Model.fit)
def sweep(
    model: Model | Mapping[str, Model],
    data: Dataset | tuple[Any, Any],
    space: Mapping[str, Any] | None = None,
    *,
    seeds: int | Sequence[int] = 1,
    monitor: str | None = None,
    tries: int | None = None,
    prune: bool = True,
    workers: int | None = None,
    client: Any = None,
    device: str | None = None,
    folder: str | os.PathLike[str] | None = None,
    progress: bool = True,
    wait: bool = True,
    **options: Any,
) -> "Sweep":
    """Trains a model once for each of several settings and seeds, and finds the best setting.

    Each trial starts from new weights, and the model itself stays as it is. A frozen layer that has been trained keeps
    its weights. The test part is never scored. Each trial is kept as a run when it ends, so the same call goes on with
    an interrupted sweep. A script needs no `if __name__ == "__main__":`.

    A trial that raises an error or loses its process is marked `failed`, and one whose loss stops being finite
    `diverged`. The others go on, and a warning at the end gives the first cause.

    Args:
        model: The model whose layers and settings are varied, or a dict of models by name, to compare them.
        data: A dataset from `nk.data`, or a pair `(x, y)` together with `validation_split` or `validation_data`. For a
            model with several inputs or outputs, it is a pair of dicts.
        space: A dict from what is to vary to a list of up to 200 values, or to an `nk.Range`. A name is an option of
            the optimizer (`"learning_rate"`, which for a schedule is its first rate), of `fit` (`"batch_size"`) or of a
            layer (`"layers.0.units"`), or it is a whole layer (`"layers.0"`). With lists alone, every combination is
            tried. Every name and value is checked before the first trial.
        seeds: How many seeds each setting is trained with, from 0; or a list of seeds. All settings get the same ones.
        monitor: The validation score that chooses, such as `"val_f1"`. A trial's score is that of its last epoch, or of
            the epoch that `nk.EarlyStopping` went back to. The default is `"val_loss"`. If the trials have different
            losses, or a regularizer or a layer adds a penalty, it is the first metric instead. With several outputs you
            must then name it, as in `"val_sold_accuracy"`.
        tries: With an `nk.Range`, how many settings are tried for each model. By default 30.
        prune: With an `nk.Range`, whether poor trials end early. After a quarter of its epochs, a trial is `pruned`
            when its best score so far is worse than the median, at that epoch and with that seed, of the finished
            settings that inform it. Turn it off for networks that learn late.
        workers: How many processes train at once. By default the threads of `nk.set_threads` are shared out: one
            process for each, or fewer processes with several threads where there are few trials. On a GPU the default
            is one.
        client: A `dask.distributed` client, whose cluster trains instead.
        device: Where trials run. By default it is the model's device, or on a cluster each worker's `"auto"`.
        folder: Where the trials are kept as runs. By default it is `runs` in the working folder.
        progress: Whether to print how many trials have ended.
        wait: With False, the result comes at once and fills as trials end.
        **options: Those of `fit`, such as `epochs`, for every trial. Each trial gets its own copy of the `callbacks`.

    Returns:
        A `Sweep`, with a `summary` of the settings, a `table` of the trials, and the `best` model.

    Example:
        >>> data, model = nk.data.sample("penguins"), nk.Sequential([nk.Dense(3, activation="softmax")])
        >>> result = nk.sweep(model, data, {"learning_rate": [1e-5, 0.1]}, epochs=5, workers=1, progress=False)
        >>> result.best.optimizer.learning_rate
        0.1
    """
    from netkiln.experiments.plan import SweepPlan
    from netkiln.experiments.sweep import Sweep
    from netkiln.experiments.workload import hiring

    runs = Runs(folder)
    plan = SweepPlan(model, data, space, seeds, tries, prune, monitor, options)
    devices = [device or each._device_for_copies for each in plan.models.values()]
    hire = hiring("sweep", plan.payload, devices, workers, client)
    for each in () if device or client is not None else plan.models.values():
        each._placement.warn_if_slow(stacklevel=3)
    runs._files.prepare()
    for doubt in plan.doubts:
        warn(doubt)
    result = Sweep(plan, runs, device or (None if client is None else "auto"), hire)
    if not wait:
        result._start()
        return result
    try:
        result._complete(result.name, "trials", progress)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"The trials that ended are kept in {runs.folder}. Run the same sweep again to go on.")
        raise
    if failures := sum(trial.status in ("failed", "diverged") for trial in result._trials()):
        message = f"{failures:,} of {plan.count:,} trials failed or diverged. {result._first_failure()}"
        warn(message)
    return result


@functools.partial(advising, options_of=Model.fit)
def cross_validate(
    model: Model | Callable[..., Model],
    data: Dataset,
    folds: int = 5,
    *,
    seed: int | None = 0,
    workers: int | None = None,
    client: Any = None,
    device: str | None = None,
    progress: bool = True,
    wait: bool = True,
    **options: Any,
) -> "CrossValidation":
    """Scores a way of training several times over, each time on other rows that it has not seen.

    That gives a steadier score than one split does. The training and validation rows are dealt into folds: stratified
    for classes, with groups kept whole, and in time order for a series or a text. For each fold, the preprocessing is
    fitted and new weights are trained on the other rows. The test part is not used, and the model is not changed.

    Args:
        model: A model, whose layers, loss, optimizer, batch size and metrics are used; or `nk.auto` itself, which then
            chooses anew in each fold.
        data: A dataset from `nk.data`. To use every row, load it with `split=(0.85, 0.15, 0)`.
        folds: How many folds there are, from 2 to 1,000. With fewer than five, the intervals are very wide.
        seed: Decides the folds and the first weights. None draws one.
        workers: How many processes train at once, as for `nk.sweep`.
        client: A `dask.distributed` client, whose cluster trains instead.
        device: Where the folds train. By default it is the model's device.
        progress: Whether to print how many folds have ended.
        wait: With False, the result comes at once and fills as folds end.
        **options: Those of `fit`; or `effort`, `pretrained` and `metrics` for `nk.auto`. Without `epochs`, a trained
            model gets as many as it has had, and a new one trains until its validation loss stops falling. Give
            `callbacks` and `class_weight` again, since a model does not remember them. Callbacks and `nk.auto` need a
            validation part, which each fold takes from its own training rows.

    Returns:
        A `CrossValidation`, which prints each score's mean, 95% interval and baseline.

    Example:
        >>> data, model = nk.data.sample("penguins"), nk.Sequential([nk.Dense(3, activation="softmax")])
        >>> result = nk.cross_validate(model, data, optimizer=nk.Adam(0.1), epochs=5, workers=1, progress=False)
        >>> print(result.scores.loc["accuracy", "mean"] > 0.9)
        True
    """
    from netkiln.experiments.cross_validation import CrossValidation
    from netkiln.experiments.fold_plan import OWNER, FoldPlan
    from netkiln.experiments.workload import hiring

    plan = FoldPlan(model, data, folds, seed, device, options)
    result = CrossValidation(plan, hiring(OWNER, plan.payload, [plan.device], workers, client))
    for doubt in plan.doubts:
        warn(doubt)
    result._complete("cross-validation", "folds", progress) if wait else result._start()
    return result
