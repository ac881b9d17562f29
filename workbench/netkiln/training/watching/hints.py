"""Says in plain words what seems to be going wrong with training, and what to try."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from netkiln.training.loop import History
from netkiln.training.watching.probe import Probe, Step
from netkiln.training.watching.trail import Moment, Trail

_RISE = 0.15  # of the validation loss over its lowest, that counts as overfitting
_VANISHED = 1e-3  # of the last layer's gradient


def present_hints(model: Any, x: Any, y: Any) -> list[str]:
    probe = Probe.of(model, x, y)
    return hints(probe, Trail(probe.twin.original).now(len(model.history.get("loss", ()))), model.history)


@np.errstate(all="ignore")
def hints(probe: Probe, now: Moment, history: History, *, early: bool = False) -> list[str]:
    """Causes come before their symptoms. While a run is `early`, it is not yet held against the baseline."""
    losses = history.get("loss", [])[:]
    if not now.epoch:
        return []
    step = probe.step(now)
    if found := _divergence(losses or [step.loss], probe.untrained_loss):
        return [found]  # all else follows from it
    dead = _dead_units(probe, now)
    overfitting = _overfitting(losses, history.get("val_loss", [])[: len(losses)])
    return [*filter(None, [dead or _vanishing(step), overfitting, "" if early else _baseline(probe, now)])]


def _divergence(losses: Sequence[float], untrained: float) -> str:
    recent = float(np.median(losses[-max(len(losses) // 50, 3) :]))  # a spike that passes is not divergence
    recovering = losses[-1] < 0.8 * max(losses[-3:])  # as after a rough first epoch
    if not recent > untrained + abs(untrained) or (recovering and len(losses) <= 3):
        return ""
    return (
        f"Training is diverging: the loss is {recent:.3g}, and was {untrained:.3g} before any training. "
        "Start again with a tenth of the learning rate, or clip the gradients."
    )


def _overfitting(training: Sequence[float], validation: Sequence[float]) -> str:
    width = max(len(validation) // 20, 2)
    if len(validation) < 3 * width:
        return ""
    # Each stretch of epochs counts as its median, so that noise does not look like a trend.
    ours, theirs = (np.array(x[len(x) % width :], float).reshape(-1, width) for x in (training, validation))
    ours, theirs = np.median(ours, axis=1), np.median(theirs, axis=1)
    if not np.isfinite(theirs[-3:]).all():
        return ""
    best = int(np.nanargmin(theirs))
    margin = max(_RISE * abs(theirs[best]), 0.05 * abs(np.nanmax(theirs[: best + 1])))
    if theirs[-2:].min() <= theirs[best] + margin or ours[-1] > ours[best] - 0.1 * abs(ours[best]):
        return ""
    epoch = int(np.nanargmin(validation))
    return (
        f"The network is overfitting: since epoch {epoch + 1:,} the training loss has fallen, but the validation loss "
        f"has risen from {validation[epoch]:.3g} to {validation[-1]:.3g}. "
        "Stop earlier, add Dropout, or use fewer units."
    )


def _dead_units(probe: Probe, now: Moment) -> str:
    found = {name: dead for name, dead in probe.dead_units(now).items() if dead.mean() > 0.6}
    if not found:
        return ""
    name, dead = next(iter(found.items()))
    return (
        f"{dead.sum():,} of the {len(dead):,} units of {name} are dead: they give 0 for every row tried, and so no "
        "longer learn. Start again with a lower learning rate, or use leaky_relu."
    )


def _vanishing(step: Step) -> str:
    if len(step.gradient) < 2:
        return ""
    (first, small), *_, (last, large) = step.gradient.items()
    if not small < _VANISHED * large:
        return ""
    size = f"{large / small:,.0f} times smaller than at {last}" if small > 1e-9 * large else "next to nothing"
    return (
        f"The gradient vanishes: at {first} it is {size}, so the first layers hardly learn. "
        "Use relu in place of sigmoid or tanh, fewer layers, BatchNorm, or Residual blocks."
    )


def _baseline(probe: Probe, now: Moment) -> str:
    ours, theirs = probe.outcomes(now).errors()
    gain = theirs - ours
    # A small gain that chance could explain does not count.
    if gain.mean() > min(0.1 * theirs.mean(), 2 * gain.std() / math.sqrt(len(gain))) or not ours.any():
        return ""
    if probe.objective.classes:
        scores = f"accuracy {1 - ours.mean():.1%} against {1 - theirs.mean():.1%}"
    else:
        scores = f"RMSE {math.sqrt(ours.mean()):,.4g} against {math.sqrt(theirs.mean()):,.4g}"
    return (
        f"The network does {'hardly' if gain.mean() > 0 else 'no'} better than {probe.baseline_name}: {scores} on "
        f"{probe.shown}. Train longer, change the learning rate, or check that the inputs tell of the target."
    )
