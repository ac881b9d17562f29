"""What a model file's description says without the definitions of the user's own that it names."""

import contextlib
from collections.abc import Iterator
from typing import Any

from netkiln.errors import OptionError
from netkiln.layers import ACTIVATIONS, LAYERS, Layer
from netkiln.options import from_config, options_of
from netkiln.registry import OWN, Registry, exact
from netkiln.training.losses import LOSSES
from netkiln.training.optimizers import OPTIMIZERS, Optimizer
from netkiln.training.own_steps import STEPS

Named = tuple[Registry[Any], str]


def own_things(architecture: dict[str, Any], training: dict[str, Any]) -> list[Named]:
    losses = [*loss.values()] if isinstance(loss := training["loss"], dict) else loss
    parts: list[tuple[Any, Registry[Any]]] = [(architecture["layers"], LAYERS), (losses, LOSSES)]
    parts += [(training["optimizer"], OPTIMIZERS), (training.get("step"), STEPS)]
    return list(dict.fromkeys(each for part, registry in parts for each in _own(part, registry)))


def _own(value: Any, registry: Registry[Any]) -> Iterator[Named]:
    if isinstance(value, str) and value.startswith(OWN):
        yield registry, value
    elif isinstance(value, list):
        for each in value:
            yield from _own(each, registry)
    elif isinstance(value, dict):
        for option, each in value.items():
            if option == "type" or (not isinstance(each, str) and not option.endswith(("initializer", "_rate"))):
                yield from _own(each, registry)
            elif option.endswith("activation"):
                yield from _own(each, ACTIVATIONS)


def needs(architecture: dict[str, Any], training: dict[str, Any]) -> str:
    """Which registrations loading lacks, if any."""
    lacking = [
        f"the {registry.kind} {name.removeprefix(OWN)!r:.80}"
        for registry, name in own_things(architecture, training)
        if name not in registry
    ]
    words = f"It needs definitions of your own: {', '.join(lacking):.1000}."
    advice = "Run them, with @nk.register above each, before loading. On the command line, add --definitions FILE.py."
    return f"{words} {advice}" if lacking else ""


def in_words(config: Any, base: type[Layer | Optimizer] = Layer) -> str:
    """A layer or an optimizer as a call. An option of the user's own is always shown, since its default is unknown."""
    if isinstance(config, list):
        return f"[{', '.join(in_words(each) for each in config)}]"
    if not isinstance(config, dict):
        return repr(config.removeprefix(OWN) if isinstance(config, str) else config)
    if "type" not in config:  # optimizers by layer, or how a model's layers are connected
        named = ", ".join(f"{name!r}: {in_words(each, base)}" for name, each in config.items())
        return "..." if base is Layer else f"{{{named}}}"
    registry: Registry[Any] = LAYERS if base is Layer else OPTIMIZERS
    with contextlib.suppress(OptionError):
        return repr(from_config(exact(config), registry))
    kind = exact(config["type"])
    known = registry[kind] if kind in registry else base  # noqa: SIM401 (it is no dict)
    usual = {each.name: each.saved(each.default) for each in options_of(known)} | {"type": kind}
    words = [f"{name}={in_words(each)}" for name, each in config.items() if name not in usual or each != usual[name]]
    return f"{kind.removeprefix(OWN)}({', '.join(words)})"
