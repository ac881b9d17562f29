"""The errors and the warning that netkiln raises. Each error is also the fitting built-in one."""

import difflib
import inspect
import warnings
from collections.abc import Iterable


class NetkilnError(Exception):
    """The base of every error that bad input causes.

    Each is also the fitting built-in error, so you can catch that instead: `ValueError` for a bad option, shape or
    dataset, `OSError` for a file, `MemoryError` for what is too large, and `RuntimeError` for a device that fails or a
    call at the wrong time.

    Example:
        >>> try:
        ...     nk.Dense(0)
        ... except nk.NetkilnError as error:
        ...     print(error)
        Dense, option units: it must be at least 1, but is 0.
    """


class OptionError(NetkilnError, ValueError):
    """An argument has an unknown name or a value that it cannot take."""


class CallError(OptionError, TypeError):
    """A call does not fit the signature, or an argument is of the wrong type."""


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
    """Training produced infinite or undefined numbers, usually because the learning rate is too high.

    It is also an `ArithmeticError`. The model keeps finite weights, from before the trouble began.

    Example:
        >>> model = nk.Sequential([nk.Dense(1)], seed=0)
        >>> try:
        ...     model.fit([[1.0]], [2.0], optimizer=nk.SGD(1e6), epochs=20, progress=False)
        ... except nk.DivergenceError:
        ...     print(np.isfinite(model.get_weights()[0]).all())
        True
    """


class StateError(NetkilnError, RuntimeError):
    """The call makes no sense yet, or not just now."""


class NetkilnWarning(UserWarning):
    """Something that you should know, though the work went on.

    It is a `UserWarning`, so Python's `warnings` module can hide it or turn it into an error.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(record=True, action="always", category=nk.NetkilnWarning) as caught:
        ...     nk.Sequential([nk.Dense(1)]).learning_rate = 0.1
        >>> print(caught[0].message)
        Setting learning_rate on Sequential has no effect: netkiln never reads it. ...
    """


def warn(message: str) -> None:
    """A warning that points at the caller's own code, however deep in netkiln it arises."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("netkiln."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, NetkilnWarning, stacklevel=level)


def nearest(name: object, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The one of `known` that `name` is most likely a slip for, if any is at least `cutoff` alike."""
    by_lower_case = {each.lower(): each for each in known}
    near = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[near[0]] if near else None


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """The message for a name that is not among the `known` ones, with the nearest as a suggestion."""
    names = [str(each) for each in known]
    hint = "" if (near := nearest(name, names)) is None else f" Did you mean {near!r}?"
    listed = ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
    return f"There is no {kind} named {name!r}.{hint}" + (f" The choices are: {listed}." if names else "")
