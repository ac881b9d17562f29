"""`nk.register`: makes a user's own layer, activation, loss, metric or optimizer known by its name."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

from netkiln.arguments import advising
from netkiln.errors import OptionError
from netkiln.layers import ACTIVATIONS, LAYERS, Layer
from netkiln.options import Option
from netkiln.registry import OWN, Registry, is_built_in
from netkiln.training import LOSSES, OPTIMIZERS
from netkiln.training.metrics import METRICS, own_metric
from netkiln.training.optimizers import Optimizer
from netkiln.training.own_steps import STEPS, TrainingStep

T = TypeVar("T")
Better = Literal["higher", "lower"]
_METRIC = Option("metric", "choice", optional=True, choices=("higher", "lower"))


@overload
def register(thing: T, *, metric: Better | None = None) -> T: ...
@overload
def register(*, metric: Better) -> Callable[[T], T]: ...
@advising
def register(thing: Any = None, *, metric: Better | None = None) -> Any:
    """Makes a layer, activation, loss, metric, optimizer or training step of your own known by its name.

    Write `@nk.register` above the definition. The workbench then offers it, and models that use it can be saved and
    loaded. A model file holds only names and options, never code, so run the same definitions before `nk.load`.

    Registering a name again replaces the earlier definition. An activation or a loss then changes in existing models
    too, while a layer changes only in models that are built with the new class.

    Any name will do, even one that is built in now or in a later release. In your code `"swish"` then means yours,
    and `"nk:swish"` the built-in one. Defaults, layers that exist already, saved files and Keras files keep the
    built-in one. A file calls yours `"own:swish"`, and never opens it as anything else. The screen uses that name too
    where there are both.

    Args:
        thing: A subclass of `nk.Layer`, `nk.Optimizer` or `nk.TrainingStep`, or a function of tensors made with
            `def`. With one argument, `f(x)`, it is an activation. With two, `f(targets, outputs)`, it is a loss, and
            what it returns is averaged over each row.
        metric: `"higher"` or `"lower"`, whichever is better, makes `f(actual, predicted)` a metric. It gets NumPy
            arrays of all the rows, and returns one number. For classes those are indices (rows,) and probabilities
            (rows, classes). Numbers are in their original units, (rows,) or (rows, targets).

    Returns:
        The class or the function itself. Given only `metric`, a decorator that registers one.

    Example:
        >>> @nk.register
        ... def cube(x):
        ...     return x * x * x
        >>> nk.Sequential([nk.Activation("cube")], input_shape=(2,)).save("cubes.nk.h5")
        >>> print(nk.load("cubes.nk.h5").predict([[1, 2]]))
        [[1. 8.]]
    """
    if _METRIC.check(metric, "register"):
        if thing is None:
            return functools.partial(register, metric=metric)
        METRICS.add(own_metric(thing, metric == "higher"), OWN + _metric_name(thing))
        return thing
    registry = _registry_for(thing)
    if not (is_built_in(thing) and registry.name_of(thing)):
        registry.add(thing, OWN + thing.__name__)
    return thing


def _metric_name(thing: Any) -> str:
    if _required(thing) != 2:
        raise OptionError(f"A metric is a function f(actual, predicted) that was made with def, not {thing!r:.80}.")
    if thing.__name__ == "loss" or f"{thing.__name__}_".startswith(("val_", "baseline_")):
        raise OptionError(f"A metric named {thing.__name__} would pass for another score. Give it another name.")
    return thing.__name__


def _required(thing: Any) -> int:
    """How many arguments it needs, if it is a function with a name."""
    if not (inspect.isfunction(thing) and thing.__name__.isidentifier()):
        return 0
    return sum(each.default is each.empty for each in inspect.signature(thing).parameters.values())


def _registry_for(thing: Any) -> Registry[Any]:
    for base, registry in ((Layer, LAYERS), (Optimizer, OPTIMIZERS), (TrainingStep, STEPS)):
        if isinstance(thing, type) and issubclass(thing, base):
            return registry
    if (required := _required(thing)) in (1, 2):
        return ACTIVATIONS if required == 1 else LOSSES
    raise OptionError(
        f"{thing!r:.80} cannot be registered. It must be a subclass of nk.Layer, nk.Optimizer or nk.TrainingStep, "
        "or a function made with def: an activation f(x) or a loss f(targets, outputs)."
    )
