"""All that docs/api.md promises stays as public_api.txt lists it. `make api` rewrites it."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import netkiln as nk
from netkiln.data.reading.options import Reading
from public_names import MEMBERS, MODULES, NAMED, VARIABLES, class_of, signature

DOCS = Path(__file__).parents[1] / "docs"
LISTING = Path(__file__).with_name("public_api.txt")
KINDS = MEMBERS | {"Sequential": MEMBERS["Model"]}


@pytest.fixture(autouse=True)
def _all_is_installed():
    pytest.importorskip("pandas")
    pytest.importorskip("anywidget")


def exported(thing):
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return f" is a {', '.join(each.__name__ for each in thing.__bases__)}"
    return "" if inspect.ismodule(thing) or inspect.isabstract(thing) or thing is nk.Tensor else signature(thing)


def member(cls, name):
    if inspect.isfunction(found := getattr(cls, name, None)):
        return signature(found)
    if not hasattr(cls, name):
        source = "".join(inspect.getsource(each) for each in cls.__mro__ if each.__module__.startswith("netkiln"))
        assert re.search(rf"(?m)(self\.|^    ){name}(:| =)", source), f"{cls.__name__} has no {name}."
    return ""


def signatures():
    for module in MODULES:
        yield from (f"{module.__name__}.{name}{exported(getattr(module, name))}" for name in module.__all__)
    yield from (f"reading option {each.name}={each.default!r}" for each in dataclasses.fields(Reading))
    for kind, names in KINDS.items():
        yield from (f"{kind}.{name}{member(class_of(kind), name)}" for name in names)


def surface():
    return {*signatures(), *(f"{kind} {name}" for kind, names in NAMED.items() for name in names)}


def listed():
    return set(LISTING.read_text("utf-8").splitlines())


def test_nothing_that_was_promised_has_changed_or_gone():
    assert sorted(listed() - surface()) == [], "Only a new keyword-only option may change a line of the listing."


def test_every_public_signature_is_listed():
    assert sorted(set(signatures()) - listed()) == [], "`make api` adds these to the listing."


@pytest.mark.parametrize(("variable", "kind"), VARIABLES.items())
def test_the_manual_uses_only_public_members(variable, kind):
    text = "".join(page.read_text("utf-8") for page in DOCS.rglob("*.md"))
    text = re.sub(r"`model\.(py|safetensors)`", "", text)  # the names of files
    of_keras = {"compile", "load_weights", "trainable", "learning_rate"}
    used = set(re.findall(rf"(?<![\w./\"]){variable}\.([a-z_]+)\b", text)) - of_keras
    assert used
    assert used <= set(KINDS[kind])


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in sorted(surface())), "utf-8")
