"""Says in plain words what seems to be going wrong with training, and what to try."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from netkiln.training.loop import History
from netkiln.training.watching.probe import Probe
from netkiln.training.watching.trail import Moment, Trail

_RISE = 0.15  # of the validation loss over its lowest, that counts as overfitting
_MOST_EPOCHS = 25  # of a stretch, that are looked at
_VANISHED = 1e-3  # of the last layer's gradient
_MOST_OUTPUTS = 3  # that get a hint each


def present_hints(model: Any, x: Any, y: Any) -> list[str]:
    probe = Probe.of(model, x, y)
    return hints(probe, Trail(probe.twin.original).now(len(model.history.get("loss", ()))), model.history)


@np.errstate(all="ignore")
def hints(probe: Probe, now: Moment, history: History, *, early: bool = False) -> list[str]:
    """Causes come before their symptoms. While a run is `early`, it is not yet held against the baseline."""
    losses = history.get("loss", [])
    if not now.epoch:
        return []
    if not probe.runs_network:
        return []  # the losses of a step of one's own, such as a GAN's, need not fall
    if found := _divergence(probe, now, losses):
        return [found]  # all else follows from it
    stuck = _dead_units(probe, now) or _vanishing(probe, now)
    overfitting = _overfitting(losses, history.get("val_loss", []))
    weak = filter(None, (_baseline(probe.of_output(each.output), now) for each in probe.objectives if not early))
    return [*filter(None, [stuck, overfitting]), *itertools.islice(weak, _MOST_OUTPUTS)]


def _divergence(probe: Probe, now: Moment, losses: Sequence[float]) -> str:
    """Both the epochs and the present weights must show it: a spike passes, and so may a rough first epoch."""
    untrained = probe.untrained_loss
    limit = untrained + abs(untrained)
    if (losses and not statistics.median(losses[-3:]) > limit) or (present := probe.loss(now)) <= limit:
        return ""
    return (
        f"Training is diverging: the loss is {present:.3g}, and an untrained network's is {untrained:.3g}. "
        "Start again with a tenth of the learning rate, or clip the gradients."
    )


def _overfitting(training: Sequence[float], validation: Sequence[float]) -> str:
    # Stretches of epochs count as their medians, so that noise does not look like a trend. Earlier ones are shorter.
    stretches: list[slice] = []
    stop = min(len(training), len(validation))
    while stop > 0:
        start = max(stop - max(stop // 10, 2), 0)
        stretches.insert(0, slice(start, stop, -(-(stop - start) // _MOST_EPOCHS)))
        stop = start
    ours, theirs = (np.array([statistics.median(x[each]) for each in stretches]) for x in (training, validation))
    if len(stretches) < 3 or not np.isfinite(theirs[-3:]).all():
        return ""
    best = int(np.nanargmin(theirs))
    margin = max(_RISE * abs(theirs[best]), 0.05 * abs(np.nanmax(theirs[: best + 1])))
    if theirs[-2:].min() <= theirs[best] + margin or ours[-1] > ours[best] - 0.1 * abs(ours[best]):
        return ""
    epoch = min(range(*stretches[best].indices(len(validation))), key=lambda each: validation[each])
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


def vanished(probe: Probe, now: Moment) -> dict[str, tuple[str, float]]:
    """For each layer that the gradient hardly reaches: the last layer, and which share of that one's gradient it gets.

    Only layers on the way to one loss compare: another loss may be in other units, and an output may have none.
    """
    norms = probe.step(now).gradient
    routes = ([name for name in route if name in norms] for route in probe.routes)
    pairs = ((name, x[-1]) for x in routes if x and norms[x[0]] < _VANISHED * norms[x[-1]] for name in x)
    return {name: (last, norms[name] / norms[last]) for name, last in pairs if norms[name] < _VANISHED * norms[last]}


def _vanishing(probe: Probe, now: Moment) -> str:
    if not (found := vanished(probe, now)):
        return ""
    first, (last, share) = next(iter(found.items()))
    size = f"{1 / share:,.0f} times smaller than at {last}" if share > 1e-9 else "next to nothing"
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
    assert probe.objective
    output = probe.network.outputs[probe.objective.output].name
    subject = "The network" if len(probe.network.outputs) == 1 else f"The output {output}"
    if probe.objective.classes:
        scores = f"accuracy {1 - ours.mean():.1%} against {1 - theirs.mean():.1%}"
    else:
        scores = f"RMSE {math.sqrt(ours.mean()):,.4g} against {math.sqrt(theirs.mean()):,.4g}"
    return (
        f"{subject} does {'hardly' if gain.mean() > 0 else 'no'} better than {probe.baseline_name}: {scores} on "
        f"{probe.shown}. Train longer, change the learning rate, or check that the inputs tell of the target."
    )
