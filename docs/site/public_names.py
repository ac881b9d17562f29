"""Every public name: the exports, and the members that docs/api.md lists. The reference and the tests both use it."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import netkiln as nk
from netkiln.data.dataset import Part, Preprocessing
from netkiln.devices import KINDS, DeviceInfo
from netkiln.layers import ACTIVATIONS, Context
from netkiln.layers.initializers import INITIALIZERS
from netkiln.model.streams import Stream
from netkiln.network.inheritance import Inherited
from netkiln.pretrained.base import Base
from netkiln.recipes.recipe import Recipe
from netkiln.training import LOSSES, METRICS
from netkiln.training.background import Run
from netkiln.training.callbacks import Progress
from netkiln.training.online.learner import Cost

_TABLE = re.findall(r"(?m)^\| `(\w+)` \|.*\| `(.*)` \|$", (Path(__file__).parents[1] / "api.md").read_text("utf-8"))
MEMBERS = {kind: names.split() for kind, names in _TABLE}
MODULES = (nk, nk.data, nk.data.tasks, nk.ops)
# What an option names with a string.
NAMED = {"activation": ACTIVATIONS, "initializer": INITIALIZERS, "loss": LOSSES, "metric": METRICS, "device": KINDS}
# What the manual calls an object of each class.
VARIABLES = {"model": "Model", "stream": "Stream", "run": "Run", "bench": "Workbench", "context": "Context"}


def class_of(kind: str) -> type:
    """The class of a row of the table. Many are only ever given to the user, and so are not exported."""
    from netkiln.diagram.front import Diagram
    from netkiln.evaluation.backtest import Backtest
    from netkiln.evaluation.report import ModelReport
    from netkiln.experiments.cross_validation import CrossValidation
    from netkiln.experiments.sweep import Sweep
    from netkiln.explanations.results import Explanation, Reasons

    classes = [Context, Cost, DeviceInfo, Inherited, nk.data.Dataset, Part, Preprocessing, Progress, Run, Stream, Sweep]
    classes += [Backtest, CrossValidation, Diagram, Explanation, ModelReport, Reasons, Recipe, Base]
    return {each.__name__: each for each in classes}.get(kind) or getattr(nk, kind)


def exports() -> Iterator[tuple[str, Any]]:
    """Each exported class and function, by the name that a user writes."""
    for module in MODULES:
        for name in module.__all__:
            if not inspect.ismodule(thing := getattr(module, name)):
                yield f"{module.__name__.replace('netkiln', 'nk')}.{name}", thing


def things() -> dict[str, Any]:
    """The exports, the classes of the table, and their methods."""
    found = dict(exports())
    for kind, names in MEMBERS.items():
        if (cls := class_of(kind)) not in found.values():
            found[kind] = cls
        found |= {f"{kind}.{name}": each for name in names if inspect.isfunction(each := getattr(cls, name, None))}
    return found


def known_names() -> dict[str, str]:
    """From each name as the manual writes it, such as `model.fit`, to that name in the reference."""
    found = {name: name for name, _ in exports()}
    for kind, members in MEMBERS.items():
        full = next((name for name, thing in exports() if thing is class_of(kind)), kind)
        found[kind] = full
        for owner in (kind, full, kind.lower(), *(name for name, each in VARIABLES.items() if each == kind)):
            found |= {f"{owner}.{member}": f"{full}.{member}" for member in members}
    return found


def is_called_by_users(name: str, thing: Any) -> bool:
    """The other classes are only ever given to the user, so their constructors are private."""
    if inspect.isfunction(thing):
        return True
    return name.startswith("nk.") and thing not in (nk.Tensor, nk.data.Dataset) and not issubclass(thing, Exception)


def signature(thing: Any) -> str:
    """Without annotations, which may be improved."""
    parameters = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def docstring(thing: Any) -> str:
    """Its own, and not one that it inherits."""
    return inspect.cleandoc(thing.__doc__ or "")


def sections(text: str) -> dict[str, str]:
    """The text under each heading of a docstring, such as Args. What comes before them has an empty one."""
    first, *rest = re.split(r"(?m)^(Equation|Shapes|Args|Returns|Yields|Raises|Attributes|Example):\n", text)
    pairs = zip(rest[::2], rest[1::2], strict=True)
    return {"": first.strip(), **{title: textwrap.dedent(body).strip() for title, body in pairs}}


def entries(section: str) -> dict[str, str]:
    """What a section such as Args says of each name."""
    found = re.findall(r"(?ms)^(\**\w+): (\S.*?)(?=^\S|\Z)", section)
    return {name: " ".join(text.split()) for name, text in found}
