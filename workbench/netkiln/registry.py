"""Things by name. The user's own and the built-in ones never take each other's place, whatever they are called.

A later release may add a built-in with a name that a user has chosen. So a name that the user types means their own
thing first, while files write "own:snake" for that, and a bare "snake" only for the built-in one.
"""

import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from netkiln.errors import OptionError, unknown

T = TypeVar("T")
E = TypeVar("E")
OWN, BUILT_IN = "own:", "nk:"


class Exact(str):
    """A name as files have it: without "own:", it means the built-in one."""


def exact(saved: Any) -> Any:
    """JSON from a file, with its texts marked so."""
    if isinstance(saved, dict):
        return {key: exact(each) for key, each in saved.items()}
    if isinstance(saved, list):
        return [exact(each) for each in saved]
    return Exact(saved) if isinstance(saved, str) else saved


def is_built_in(thing: Any) -> bool:
    return str(thing.__module__).startswith("netkiln.")  # a function that exec made may have no module


def saved_name(thing: str | type) -> Exact:
    """What a file calls a class, or a name that `Registry.spelling` gave."""
    if isinstance(thing, type):
        return Exact(thing.__name__ if is_built_in(thing) else OWN + thing.__name__)
    return Exact(thing if isinstance(thing, Exact) or thing.startswith(OWN) else OWN + thing)


def _key(name: object) -> str:
    return name.lower().replace("_", "") if isinstance(name, str) else ""


class Registry(Generic[T]):
    """Things of one kind, by name, in the order of their definition. Case and underscores do not matter.

    `elsewhere` has the names that other libraries use for an entry, so that an error can lead from them to ours.
    """

    def __init__(self, kind: str, elsewhere: Mapping[str, Sequence[str]] | None = None) -> None:
        self.kind = kind
        self._ours = {_key(theirs): ours for ours, names in (elsewhere or {}).items() for theirs in names}
        self._entries: dict[str, tuple[str, T]] = {}  # by the key of the saved name

    def add(self, entry: E, name: str | None = None) -> E:
        """Registers `entry` under its own name, or replaces the one that has it. Works as a decorator."""
        name = name or entry.__name__  # type: ignore[attr-defined]
        saved = name if name.startswith(OWN) or is_built_in(entry) else OWN + name
        self._entries[_key(saved)] = (saved, typing.cast(T, entry))
        return entry

    def _find(self, name: object) -> tuple[str, T] | None:
        key = _key(name)
        if isinstance(name, Exact) or key.startswith(BUILT_IN):
            return self._entries.get(key.removeprefix(BUILT_IN))
        return self._entries.get(OWN + key) or self._entries.get(key)

    def _entry(self, name: object) -> tuple[str, T]:
        if found := self._find(name):
            return found
        if isinstance(name, str) and name.startswith(OWN):
            raise OptionError(f"There is no {self.kind} named {name.removeprefix(OWN)!r:.80} among your own.")
        if ours := self._ours.get(_key(name)):
            raise OptionError(f"There is no {self.kind} named {name!r}. Use {ours!r}.")
        if isinstance(name, type) and hasattr(name, "to_config"):
            raise OptionError(f"{name.__name__} is a class. Call it, as in {name.__name__}(...).")
        if isinstance(name, Exact) and self.is_own(str(name)):
            raise OptionError(
                f"There is no built-in {self.kind} named {name!r}. If a later netkiln has it, update; "
                f"yours is written {OWN + name!r}."
            )
        raise OptionError(unknown(self.kind, name, self))

    def _spelled(self, saved: str) -> str:
        if not saved.startswith(OWN):
            return Exact(saved)
        bare = saved.removeprefix(OWN)
        return saved if _key(bare) in self._entries else bare

    def spelling(self, name: object) -> str:
        """The name as it was registered. It keeps its meaning from now on, and equals no other entry's."""
        return self._spelled(self._entry(name)[0])

    def name_of(self, entry: Any) -> str | None:
        """The spelling of this very class or function, if it is registered."""
        return next((self._spelled(saved) for saved, each in self._entries.values() if each is entry), None)

    def is_own(self, name: object) -> bool:
        return bool((found := self._find(name)) and found[0].startswith(OWN))

    def typed(self, name: str) -> str:
        """What a user's code has to say for this spelling."""
        return BUILT_IN + name if not self.is_own(name) and self.is_own(str(name)) else name

    def __getitem__(self, name: object) -> T:
        return self._entry(name)[1]

    def __contains__(self, name: object) -> bool:
        return self._find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return (self._spelled(saved) for saved, _ in self._entries.values())
