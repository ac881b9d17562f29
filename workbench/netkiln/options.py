"""Classes that declare their options once, as fields. Checks, forms, help and saved descriptions all follow."""

import dataclasses
import functools
import inspect
import math
import numbers
import re
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self, TypeVar, dataclass_transform

from netkiln.arguments import advising, plain
from netkiln.docstrings import OptionsDoc, with_options
from netkiln.errors import OptionError, unknown
from netkiln.keras_hints import check_assignment
from netkiln.registry import Registry as Registry
from netkiln.registry import exact, is_built_in, saved_name

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
REQUIRED: Any = dataclasses.MISSING
Kind = Literal["flag", "integer", "number", "text", "choice", "custom", "stack", "stacks"]
_KINDS: dict[Any, Kind] = {bool: "flag", int: "integer", float: "number", str: "text"}
_INSTEAD = {  # for the options of other libraries
    "lr": " Use learning_rate.",
    **dict.fromkeys(("input_shape", "input_dim"), " Give input_shape to Sequential, or leave it out."),
}


def snake_case(name: str) -> str:
    """Model files name their layers by it, so what it gives for a name must never change."""
    return re.sub(r"(?:(?<=[a-z])|(?<=\dD))(?=[A-Z])", "_", name.replace("ReLU", "Relu")).lower()


@dataclasses.dataclass(frozen=True)
class Option:
    """One declared option: all that is needed to check a value and to draw a form field for it."""

    name: str
    kind: Kind
    default: Any = dataclasses.field(default_factory=lambda: REQUIRED)
    help: str = ""
    optional: bool = False  # None is allowed
    none_means: Any = None  # where it is not, the value that it stands for
    positional: bool = False
    advanced: bool = False  # a form folds it away
    added: bool = False  # since the first release; a file names it only where it is not at its default
    suggested: Any = None  # what a form starts with where there is no default
    choices: Registry[Any] | tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None
    convert: Callable[[Any], Any] | None = None  # checks a "custom" value and returns its normal form

    def check(self, value: Any, owner: str) -> Any:
        """Returns `value` as plain data, or raises an error that says what `owner` wanted."""
        if value is None and self.optional:
            return None
        try:
            return self.normal_form(value)
        except OptionError as error:
            raise OptionError(f"{owner}, option {self.name}: {error}") from None

    def normal_form(self, value: Any) -> Any:
        value = plain(value)
        value = self.none_means if value is None else value
        if self.convert:
            return self.convert(value)
        if isinstance(self.choices, Registry):
            # Where the choices are classes, one may come with options of its own.
            return instance(value, self.choices) if isinstance(value, Declared | Mapping) else self._named(value)
        if self.kind == "choice":
            if not isinstance(value, str) or value not in self.choices:
                raise OptionError(unknown("choice", value, self.choices))
            return value
        wanted, words = {
            "flag": (bool, "True or False"),
            "integer": (numbers.Integral, "a whole number"),
            "number": (numbers.Real, "a number"),
            "text": (str, "text"),
        }[self.kind]
        if not isinstance(value, wanted) or isinstance(value, bool) != (self.kind == "flag"):
            raise OptionError(f"it must be {words}, but is {value!r}.")
        if self.kind in ("integer", "number"):
            self._check_bounds(value)
        return float(typing.cast(float, value)) if self.kind == "number" else value

    def saved(self, value: Any) -> Any:
        """A value in its normal form, as data that JSON can hold."""
        if hasattr(value, "to_config"):
            return value.to_config()
        if isinstance(value, list | tuple):
            return [self.saved(each) for each in value]
        return saved_name(value) if isinstance(self.choices, Registry) and isinstance(value, str) else value

    def _named(self, value: Any) -> str:
        registry = typing.cast(Registry[Any], self.choices)
        if not inspect.isfunction(value):
            return registry.spelling(value)
        # Its name alone would stand for whichever function is registered under it.
        if (name := registry.name_of(value)) is None:
            raise OptionError(
                f"The function {value.__name__} is not a registered {registry.kind}. Define it with def, and put "
                "@nk.register above it, so that it can be saved by name."
            )
        return name

    def _check_bounds(self, value: Any) -> None:
        if not -math.inf < value < math.inf:
            raise OptionError(f"it must be finite, but is {value!r}.")
        for bound, words, holds in (
            (self.minimum, "at least", lambda bound: value >= bound),
            (self.maximum, "at most", lambda bound: value <= bound),
            (self.above, "above", lambda bound: value > bound),
            (self.below, "below", lambda bound: value < bound),
        ):
            if bound is not None and not holds(bound):  # type: ignore[no-untyped-call]
                raise OptionError(f"it must be {words} {bound:,}, but is {value!r}.")


def option(default: Any = REQUIRED, help: str = "", **details: Any) -> Any:
    """A field with more to say than its type and default; `details` are those of `Option`."""
    if isinstance(details.get("choices"), Registry):  # these are the built-in ones, whatever a user registers
        default, details["none_means"] = exact(default), exact(details.get("none_means"))
    return dataclasses.field(default=default, metadata={"help": help, **details})


def options_of(cls: type) -> tuple[Option, ...]:
    """The options that a `Declared` class declares, as its constructor takes them; of the named, its own first."""
    return _options_of(cls)


@functools.cache
def _options_of(cls: type) -> tuple[Option, ...]:
    hints = typing.get_type_hints(cls)
    depth = {name: i for i, base in enumerate(cls.__mro__) for name in inspect.get_annotations(base)}
    fields = sorted(dataclasses.fields(cls), key=lambda field: depth[field.name] if field.kw_only else -1)
    return tuple(_option(cls, field, hints[field.name]) for field in fields)


def _option(cls: type, field: dataclasses.Field[Any], hint: Any) -> Option:
    members = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    details = {"optional": type(None) in members, "positional": not field.kw_only, **field.metadata}
    if typing.get_origin(members[0]) is Literal:
        details["choices"] = typing.get_args(members[0])
    kind = "choice" if "choices" in details else "custom" if "convert" in details else _KINDS.get(members[0])
    if kind is None:
        raise OptionError(f"{cls.__name__}.{field.name} is a {hint}, but an option is a bool, int, float or str.")
    return Option(field.name, details.pop("kind", kind), field.default, **details)


def documenting(cls: type) -> Callable[[F], F]:
    """For a function that takes the options of `cls` as keywords: its docstring lists them."""

    def documented(function: F) -> F:
        function.__doc__ = with_options(function.__doc__, options_of(cls), list(inspect.signature(function).parameters))
        return function

    return documented


@dataclass_transform(eq_default=False)
class Declared:
    """The base of layers, optimizers and the like. Annotated fields are options, checked whenever they are set."""

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise OptionError(
                f"{cls.__name__} cannot have an __init__, because it is copied and saved by its options. "
                "Declare them as fields, such as `units: int = 32`."
            )
        docstring = cls.__doc__  # before dataclass makes one up
        dataclasses.dataclass(cls, repr=False, eq=False)
        cls.__doc__ = typing.cast(str, OptionsDoc(docstring, options_of))
        cls.__init__ = _with_clear_errors(cls.__init__)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        check_assignment(self, name, (each.name for each in options_of(type(self))))
        for each in options_of(type(self)):
            if each.name == name:
                value = each.check(value, type(self).__name__)
        super().__setattr__(name, value)

    def options(self) -> dict[str, Any]:
        """Every option's value."""
        return {each.name: getattr(self, each.name) for each in options_of(type(self))}

    @advising
    def replace(self, **changes: Any) -> Self:
        """Makes a copy with some options changed.

        Args:
            **changes: The new value of each option that is to differ.

        Returns:
            A new object of the same class. This one stays as it is.

        Example:
            >>> nk.Adam(0.01).replace(clipnorm=1)
            Adam(learning_rate=0.01, clipnorm=1.0)
        """
        return type(self)(**{**self.options(), **changes})

    def to_config(self) -> dict[str, Any]:
        """The type's name and the options, as data that JSON can hold."""
        options = [
            each for each in options_of(type(self)) if not each.added or getattr(self, each.name) != each.default
        ]
        return {"type": saved_name(type(self)), **{each.name: each.saved(getattr(self, each.name)) for each in options}}

    def __repr__(self) -> str:
        words = []
        for each in options_of(type(self)):
            value = getattr(self, each.name)
            if each.default is REQUIRED and each.positional:
                words.append(repr(value))
            elif value != each.default:
                words.append(f"{each.name}={value!r}")
        return f"{type(self).__name__}({', '.join(words)})"


def from_config(config: Any, registry: Registry[type[T]]) -> T:
    """The reverse of `Declared.to_config`. Only a registered class is ever made."""
    if not isinstance(config, Mapping) or "type" not in config:
        raise OptionError(f"{config!r:.80} does not describe any {registry.kind}.")
    cls = registry[config["type"]]
    if not isinstance(cls, type):
        raise OptionError(f"The {registry.kind} {config['type']!r} has no options: give just its name.")
    return cls(**{name: value for name, value in config.items() if name != "type"})


def instance(value: Any, registry: Registry[type[T]]) -> T:
    """An object of a registered class, from itself, its name or its configuration."""
    if not isinstance(value, Declared):
        return from_config(value if isinstance(value, Mapping) else {"type": value}, registry)
    name = saved_name(type(value))
    if name not in registry or not isinstance(registry[name], type):
        own = not is_built_in(type(value))
        advice = "Put @nk.register above its class." if own else f"The choices are: {', '.join(registry)}."
        raise OptionError(f"{value!r} is not a registered {registry.kind}. {advice}")
    return typing.cast(T, value)


@functools.cache
def _signature_of(init: Callable[..., None]) -> inspect.Signature:
    return inspect.signature(init)


def _with_clear_errors(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def checked(self: Declared, /, *args: Any, **kwargs: Any) -> None:
        names = [each.name for each in options_of(type(self))]
        for name in kwargs:
            if name not in names:
                advice, value = _INSTEAD.get(name, ""), vars(type(self)).get(name)
                if isinstance(value, bool | int | float | str):
                    advice = f" To make it one, give it a type, as in `{name}: {type(value).__name__} = {value!r}`."
                raise OptionError(unknown(f"option of {type(self).__name__}", name, names) + advice)
        try:
            _signature_of(init).bind(self, *args, **kwargs)
        except TypeError as error:
            raise OptionError(
                f"{type(self).__name__}: {error}. Give its options by name: {', '.join(names)}."
            ) from None
        init(self, *args, **kwargs)

    return checked
