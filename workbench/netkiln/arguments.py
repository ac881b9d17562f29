"""`advising`, which stands before every public call: it takes NumPy's forms of an argument, and explains a bad one."""

import functools
import inspect
import numbers
import os
import sys
import traceback
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from netkiln.errors import CallError, NetkilnError, nearest
from netkiln.keras_hints import NO_PAST, counterpart, no_option, not_a_dataset

F = TypeVar("F", bound=Callable[..., Any])

_LIBRARIES = {"numpy", "pandas", "pyarrow", *sys.stdlib_module_names}
_SINGLE: dict[Any, tuple[Any, str]] = {
    bool: (numbers.Number | str | None, "True or False"),  # whatever `if` can test
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
    os.PathLike: (os.PathLike, "a path"),
    Mapping: (Mapping, "a dict"),
    Callable: (Callable, "a function"),
    type(None): (type(None), "None"),
}


def plain(value: Any) -> Any:
    """A number or a vector of NumPy or pandas as Python's own; anything else as it is."""
    is_small = hasattr(type(value), "tolist") and getattr(value, "ndim", 2) < 2
    return value.tolist() if is_small else value


def advising(thing: F, *, options_of: Callable[..., Any] | None = None) -> F:
    """For a function, or for a class's constructor and public methods. `**options` are those of `options_of`.

    Arguments are held against their annotations only once a call has failed, so no call that works is ever refused.
    """
    if inspect.isclass(thing):
        for name, method in list(vars(thing).items()):
            is_public = name == "__init__" or not name.startswith("_")
            if is_public and inspect.isfunction(method):
                setattr(thing, name, method := method if hasattr(method, "__wrapped__") else advising(method))
                # It may be written in another module, but help and pickle must find it in the class.
                method.__module__, method.__qualname__ = thing.__module__, f"{thing.__qualname__}.{name}"
        return thing
    hints = {**inspect.get_annotations(options_of or thing), **inspect.get_annotations(thing)}
    settings = {name for name, hint in hints.items() if all(map(_is_setting, _members(hint)))}
    order = thing.__code__.co_varnames[: thing.__code__.co_argcount]
    places = [i for i, name in enumerate(order) if name in settings]

    @functools.wraps(thing)
    def advised(*args: Any, **kwargs: Any) -> Any:
        if places:
            args = tuple(plain(each) if i in places else each for i, each in enumerate(args))
        if kwargs:
            kwargs = {name: plain(each) if name in settings else each for name, each in kwargs.items()}
        try:
            return thing(*args, **kwargs)
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            if isinstance(error, NetkilnError) or _is_the_users(error):
                raise
            owner = type(args[0]).__name__ if thing.__name__ == "__init__" else thing.__name__
            given = dict(zip(order, args, strict=False)) | kwargs
            if not (error.__traceback__ and error.__traceback__.tb_next):  # it never got inside
                raise _misfit(owner, inspect.signature(thing), given, error) from None
            for name, value in given.items():
                if not _fits(value, hint := hints.get(name, Any)):
                    raise CallError(f"{owner}: {name} must be {_in_words(hint)}, but is {_shown(value)}.") from error
            raise

    return typing.cast(F, advised)


def _is_the_users(error: Exception) -> bool:
    """Whether it arose in a callback, a layer or the like, whose own error says more."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(not name.startswith("netkiln") and name.partition(".")[0] not in _LIBRARIES for name in modules)


def _misfit(owner: str, signature: inspect.Signature, given: Mapping[str, Any], error: Exception) -> Exception:
    parameters = [each.replace(annotation=each.empty) for name, each in signature.parameters.items() if name != "self"]
    for name, each in signature.parameters.items():
        wants_dataset = getattr(each.annotation, "__name__", "") == "Dataset"
        if wants_dataset and name in given and not isinstance(given[name], each.annotation):
            return not_a_dataset(owner, given[name])  # as in auto(rows, target="price")
    named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
    missing = [each.name for each in named if each.default is each.empty and each.name not in given]
    for name in (name for name in given if name not in signature.parameters):
        # Where any keyword is taken, a strange one is at fault only if it was meant for one that is missing.
        if len(named) == len(parameters) or nearest(name, missing, cutoff=0.8) or counterpart(name, missing):
            return no_option(owner, name, [each.name for each in named])
    if (owner, missing) == ("forecast", ["x"]):  # as one calls it in statsmodels
        return CallError(NO_PAST)
    return CallError(f"These arguments do not fit {owner}{inspect.Signature(parameters)}: {error}.")


def _members(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def _is_setting(hint: Any) -> bool:
    """As opposed to data, which stays an array."""
    kind = typing.get_origin(hint) or hint
    if kind is Sequence:
        return all(map(_is_setting, _members(typing.get_args(hint)[0])))
    return kind is Literal or kind in _SINGLE


def _fits(value: Any, hint: Any) -> bool:
    if len(members := _members(hint)) > 1:
        return any(_fits(value, each) for each in members)
    kind, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind is Literal:
        return isinstance(value, str)
    if kind is Sequence and isinstance(value, list | tuple | range):
        return all(_fits(each, inner[0]) for each in value)
    if kind is Sequence:  # a single entry may stand for a list
        return inner[0] is not Any and _fits(value, inner[0])
    return kind is Any or not isinstance(kind, type) or isinstance(value, _SINGLE.get(kind, [kind])[0])


def _in_words(hint: Any) -> str:
    if len(members := _members(hint)) > 1:
        return " or ".join(dict.fromkeys(map(_in_words, members)))
    kind, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind is Literal:
        return " or ".join(map(repr, inner))
    if kind is Sequence:
        return "a list" if inner[0] is Any else f"a list (each entry {_in_words(inner[0])})"
    return _SINGLE[kind][1] if kind in _SINGLE else f"of the type {kind.__name__}"


def _shown(value: Any) -> str:
    is_table = bool(getattr(value, "shape", ())) and not isinstance(value, type)
    kind = "an array" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
    return f"{kind} of shape {value.shape}" if is_table else f"{value!r:.80}"
