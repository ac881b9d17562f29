"""The errors and the warning that netkiln raises. Each error is also the fitting built-in one."""

import difflib
from collections.abc import Iterable


class NetkilnError(Exception):
    """The base of every error that bad input causes."""


class OptionError(NetkilnError, ValueError):
    """An argument has an unknown name or a value that it cannot take."""


class ShapeError(NetkilnError, ValueError):
    """Arrays, layers or tensors do not fit together."""


class DataError(NetkilnError, ValueError):
    """The data cannot be read or used as it is."""


class FileError(NetkilnError, OSError):
    """A file cannot be opened or written."""


class FormatError(FileError, ValueError):
    """A file opens, but is not a model that this version can load."""


class DeviceError(NetkilnError, RuntimeError):
    """A device is unavailable or has failed."""


class TooLargeError(NetkilnError, MemoryError):
    """Something is beyond a stated limit, or cannot fit in memory."""


class DivergenceError(NetkilnError, ArithmeticError):
    """Training produced infinite or undefined numbers."""


class StateError(NetkilnError, RuntimeError):
    """The call makes no sense yet, or not just now."""


class NetkilnWarning(UserWarning):
    """Something that the user should know, though the work went on."""


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """The message for a name that is not among the `known` ones, with the nearest as a suggestion."""
    names = [str(each) for each in known]
    by_lower_case = {each.lower(): each for each in names}
    near = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""
    listed = ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
    return f"There is no {kind} named {name!r}.{hint}" + (f" The choices are: {listed}." if names else "")
