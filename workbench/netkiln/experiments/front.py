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
    """Trains a fresh copy of the model, or of each in a dict, for each setting in `space` and each seed.

    `space` maps names such as "learning_rate" or "layers.0.units" to lists of values, which make a grid, or to an
    `nk.Range`, in which Optuna `tries` so many settings. `options` are those of `fit`. Trials run in local processes,
    or on a Dask `client`'s cluster. Each is kept as a run in `folder`, so the same call resumes an interrupted sweep.
    The result has `table`, `summary` and `best`. Without `wait`, it comes at once and fills as trials end.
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
    """Scores a way of training on rows that it has not seen, several times over, and so more steadily than one split.

    The training and validation rows are dealt into folds: stratified for classes, with groups kept whole, and in time
    order for a series or a text. For each fold, the preprocessing is fitted and new weights are trained on the other
    rows. The test part is not used, and the model is not changed.

    Args:
        model: A model, whose layers and settings are used; or `nk.auto`, which then chooses anew in each fold.
        data: From one of the loaders in `nk.data`.
        folds: How many folds there are.
        seed: Decides the folds and the first weights. None draws one.
        workers: How many processes train at once. By default, one for each core.
        client: A Dask client, whose cluster trains instead.
        device: By default, the model's.
        progress: Whether to show how many folds have ended.
        wait: Without it, the result comes at once and fills as folds end.
        **options: Those of `fit`; or `effort`, `pretrained` and `metrics` for `nk.auto`. Without `epochs`, a trained
            model gets as many as it has had, and a new one trains until its validation loss stops falling.

    Returns:
        A result that prints. Its `scores` has each mean, 95% interval and baseline, and `folds` each fold's scores.

    Example:
        model = nk.Sequential([nk.Dense(16, activation="relu"), nk.Dense(3, activation="softmax")])
        nk.cross_validate(model, nk.data.sample("penguins"), epochs=30).scores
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
