"""Help answers where it is asked: every public name says what it takes and gives, and its example is right."""

import doctest
import inspect
import io
import re
import sys

import cloudpickle
import numpy as np
import pytest

import netkiln as nk
from netkiln.options import Declared, option, options_of

pytest.importorskip("pandas")
pytest.importorskip("anywidget")

from public_names import MEMBERS, NAMED, class_of, docstring, entries, is_called_by_users, sections, things

THINGS = things()
# These train in earnest, download or start processes, so they run in the second tier and on the usual device.
HEAVY = re.compile(r"nk\.(auto|pretrained|sweep|cross_validate|Classifier|Regressor|Workbench)\(")


def faults(name, thing):
    parts = sections(text := docstring(thing))
    if not re.match(r".{10,}\.(\n\n|$)", text):
        yield "It does not begin with one sentence on a line of its own."
    if is_called_by_users(name, thing):
        signature = inspect.signature(thing)
        wanted, given = (
            set(signature.parameters) - {"self"},
            {each.lstrip("*") for each in entries(parts.get("Args", ""))},
        )
        takes_any = any(each.kind == each.VAR_KEYWORD for each in signature.parameters.values())
        yield from (f"Args lacks {each}." for each in sorted(wanted - given))
        yield from (f"Args has {each}, which it does not take." for each in sorted(given - wanted) if not takes_any)
        if inspect.isfunction(thing) and signature.return_annotation is not None and "Returns" not in parts:
            yield "It has no Returns."
    used = "" if name in MEMBERS else rf"\b{name.rpartition('.')[2]}\b"  # a class that is given is never named
    if not re.search(rf"(?m)^(>>>|\.\.\.) .*{used}", parts.get("Example", "")):
        yield "It has no Example that uses it."
    if inspect.isclass(thing) and issubclass(thing, Declared) and "Args:" in (vars(thing)["__doc__"].docstring or ""):
        yield "Its Args are written by hand, but follow from its options."
    if inspect.isclass(thing) and issubclass(thing, nk.Layer) and thing not in (nk.Layer, nk.Cell) and "." in name:
        yield from (f"It has no {title}." for title in ("Equation", "Shapes") if title not in parts)


@pytest.mark.parametrize("name", THINGS)
def test_a_docstring_gives_the_parameters_the_result_and_an_example(name):
    assert list(faults(name, THINGS[name])) == []


@pytest.mark.parametrize("kind", MEMBERS)
def test_a_class_explains_its_attributes(kind):
    cls = class_of(kind)
    explained = set(entries(sections(docstring(cls)).get("Attributes", "")))
    if issubclass(cls, Declared):
        explained |= {each.name for each in options_of(cls)}
    for name in MEMBERS[kind]:
        member = inspect.getattr_static(cls, name, None)
        if inspect.isfunction(member) or ((hasattr(member, "fget") or hasattr(member, "func")) and member.__doc__):
            explained.add(name)
    assert set(MEMBERS[kind]) - explained == set()


@pytest.mark.parametrize("kind", [each for each in NAMED if each != "device"])
def test_whatever_an_option_names_says_what_it_is(kind):
    summaries = {name: docstring(NAMED[kind][name]).partition("\n")[0] for name in NAMED[kind]}
    assert [name for name, text in summaries.items() if not re.fullmatch(r"\S+ .+\.", text)] == []


def with_examples():
    for thing, name in {thing: name for name, thing in THINGS.items()}.items():  # an inherited method, once
        if ">>> " in (text := docstring(thing)):
            yield pytest.param(name, marks=[pytest.mark.slow] if HEAVY.search(text[text.index(">>> ") :]) else [])


@pytest.mark.parametrize("name", list(with_examples()))
@pytest.mark.filterwarnings("ignore::netkiln.NetkilnWarning")
def test_an_example_gives_what_it_shows(name, request, tmp_path, monkeypatch):
    text = docstring(THINGS[name])
    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("slow"):  # compiling them all would take minutes
        monkeypatch.setattr(sys.modules["netkiln.devices"], "_PREFERRED", ("numpy",))
    if ".export(" in text:
        pytest.importorskip("onnx")
    test = doctest.DocTestParser().get_doctest(text, {"nk": nk, "np": np, "__name__": "__main__"}, name, None, 0)
    report = io.StringIO()
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.FAIL_FAST
    failed, tried = doctest.DocTestRunner(verbose=False, optionflags=flags).run(test, out=report.write)
    assert not failed, report.getvalue()
    assert tried == text.count(">>> ")


def test_the_help_of_ones_own_layer_has_its_options():
    class Scale(nk.Layer):
        """Multiplies.

        Example:
            >>> Scale(2)
        """

        factor: float = option(1.0, "What it multiplies by", above=0, maximum=1000)
        mode: str = option("a", choices=("a", "b"))

    wanted = (
        "Multiplies.\n\nArgs:\n    factor: What it multiplies by. Above 0 and at most 1000.\n"
        '    mode: One of `"a"`, `"b"`.\n    name: '
    )
    for each in (Scale, Scale(), cloudpickle.loads(cloudpickle.dumps(Scale))):
        assert inspect.getdoc(each).startswith(wanted)
        assert inspect.getdoc(each).endswith("\n\nExample:\n    >>> Scale(2)")
