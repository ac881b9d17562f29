"""The options of data that the screen has forms for, beside those that the loaders declare themselves."""

from typing import Any, Self

from netkiln.data.pictures.dataset import checked_size
from netkiln.data.splits import DEFAULT_SPLIT
from netkiln.data.time_series.series_preprocessing import SeriesPreprocessing
from netkiln.errors import OptionError
from netkiln.options import Declared, option, options_of


def chosen(declared: Declared) -> dict[str, Any]:
    """The options that differ from their defaults."""
    values = {each: getattr(declared, each.name) for each in options_of(type(declared))}
    return {each.name: value for each, value in values.items() if value != each.default}


def column_names(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
        raise OptionError(f"it must be a list of column names, but is {value!r:.80}.")
    return tuple(value)


class Splitting(Declared):
    """The shares that are held out. Training gets the rest."""

    validation: float = option(default=DEFAULT_SPLIT[1], help="The share that checks each epoch", minimum=0, below=1)
    test: float = option(default=DEFAULT_SPLIT[2], help="The share for the final score", minimum=0, below=1)
    split_seed: int = option(default=0, help="Decides which rows go to which part", minimum=0)

    def __post_init__(self) -> None:
        if self.validation + self.test >= 1:
            raise OptionError("Validation and Test must add up to less than 1, to leave rows for training.")

    def arguments(self) -> dict[str, Any]:
        return {
            "split": (round(1 - self.validation - self.test, 12), self.validation, self.test),
            "seed": self.split_seed,
        }

    def chosen(self) -> dict[str, Any]:
        """The arguments that differ from a loader's own."""
        return {name: each for name, each in self.arguments().items() if each not in (DEFAULT_SPLIT, 0)}


class Forecasting(Declared):
    """How a table is taken as a series."""

    window: int | None = option(default=None, help="How many past steps the network sees", minimum=1)
    horizon: int = option(default=1, help="How many steps ahead it forecasts; 0 is the present step", minimum=0)
    time: str | None = option(default=None, help="The name of the column of times")
    id: str | None = option(default=None, help="The name of the column that tells several series apart", added=True)
    zone: str | None = option(default=None, help="The dates' time zone, such as Europe/Rome", added=True)
    # The form leaves these two to the columns' roles.
    known: Any = option(default=None, convert=column_names, optional=True, added=True)
    static: Any = option(default=None, convert=column_names, optional=True, added=True)

    @classmethod
    def of(cls, series: SeriesPreprocessing) -> Self:
        named = {"time": series.clock.name, "id": series.id, "zone": series.clock.zone}
        given: dict[str, Any] = named | {"known": series.known, "static": series.static}
        return cls(window=series.window, horizon=series.horizon, **{name: x or None for name, x in given.items()})

    def role_of(self, name: str) -> str:
        """Or nothing, if the column has none of a series' own."""
        roles = dict.fromkeys(self.known or (), "known") | dict.fromkeys(self.static or (), "static")
        return "id" if name == self.id else roles.get(name, "")

    def with_role(self, name: str, role: str) -> Self:
        known, static = (
            [*(x for x in names or () if x != name), *[name] * (role == option)] or None
            for option, names in (("known", self.known), ("static", self.static))
        )
        id = name if role == "id" else None if self.id == name else self.id
        return self.replace(id=id, known=known, static=static if id or role == "static" else None)


class Recording(Declared):
    """How a table's rows make up recordings."""

    id: str | None = option(default=None, help="The name of the column that says which recording a row belongs to")
    time: str | None = option(default=None, help="The name of the column that orders a recording's steps")


class TextOptions(Declared):
    window: int = option(default=64, help="How many characters the network sees", minimum=1)
    encoding: str = option(default="utf-8-sig", help="The text encoding, such as cp1252")
    every_step: bool = option(default=False, help="Predict the next character at each step of the window", added=True)


class Sizing(Declared):
    size: Any | None = option(default=None, help="Height and width to stretch to, as in 64, 48", convert=checked_size)
    channels: int | None = option(
        default=None, help="Take the images as grey (1) or in colour (3)", minimum=1, maximum=3
    )


class Labelling(Declared):
    """Where images get their targets from, if that is not found by itself."""

    labels: str | None = option(default=None, help="A table of file names and labels; it may lie with the images")
    target: str | None = option(default=None, help="That table's column to predict")
    masks: str | None = option(default=None, help="The folder of masks, or no if none of the files is one")


class SoundOptions(Declared):
    seconds: float | None = option(default=None, help="Each sound is cut or padded to this length", above=0)
    bands: int = option(default=40, help="How many bands of pitch the spectrogram has; 0 for the samples", minimum=0)


class ArrayOptions(Declared):
    inputs: str | None = option(default=None, help="The name of the file's array of inputs")
    scale: bool = option(default=True, help="Whether the inputs are standardised, or pixels divided by 255")
