"""Starts a model from the weights of another, where their names and shapes match."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from numpy.typing import NDArray

from netkiln.errors import OptionError

Weights = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, repr=False)
class Inherited:
    """What `model.inherit` did, by names such as "dense_1/kernel"."""

    copied: list[str]
    skipped: dict[str, str]  # the model's other weights, each with the reason
    unused: list[str]  # the source's weights that the model has no name for

    def __repr__(self) -> str:
        total = len(self.copied) + len(self.skipped)
        lines = [
            f"Copied {len(self.copied)} of {total} weight arrays"
            + (f": {', '.join(self.copied)}." if self.copied else ".")
        ]
        lines += [f"Skipped {name}: {why}." for name, why in self.skipped.items()]
        return "\n".join(lines + [f"Only the source has {', '.join(self.unused)}."] * bool(self.unused))


def match(ours: Weights, theirs: Weights, pattern: str | Sequence[str]) -> Inherited:
    chosen, copied, skipped = _chosen(list(ours), pattern), [], {}
    for name, values in ours.items():
        if name not in chosen:
            skipped[name] = "the pattern leaves it out"
        elif name not in theirs:
            skipped[name] = "the source has no weight of that name"
        elif theirs[name].shape != values.shape:
            skipped[name] = f"its shape is {values.shape} here, and {theirs[name].shape} in the source"
        else:
            copied.append(name)
    return Inherited(copied, skipped, [name for name in theirs if name not in ours])


def _chosen(names: list[str], given: Any) -> set[str]:
    patterns = given if isinstance(given, list | tuple) else [given]
    chosen = set()
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise OptionError(f'inherit, option pattern: it must be text such as "conv*", but is {pattern!r:.80}.')
        found = {
            name
            for name in names
            if any(each == pattern or fnmatchcase(each, pattern) for each in (name, name.rpartition("/")[0]))
        }
        if names and not found:
            raise OptionError(f"The pattern {pattern!r} matches none of the model's weights: {', '.join(names):.600}.")
        chosen |= found
    return chosen
