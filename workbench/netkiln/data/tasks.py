"""Generated tasks for recurrent networks, as plain arrays. docs/guide/series.md gives their sources.

A stream is (steps, features), and a set of sequences is (rows, steps, features). The same seed gives the same data.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.data.limits import check_fits
from netkiln.errors import OptionError
from netkiln.options import Option

__all__ = [
    "adding",
    "continual_reber",
    "copy_bits",
    "copy_memory",
    "embedded_reber",
    "influence_balancing",
    "mackey_glass",
    "parity",
    "sine",
    "temporal_xor",
]

_Array = NDArray[Any]
_SYMBOLS = "BTPSXVE"
_END = 5
_GRAPH = ({"T": 1, "P": 2}, {"S": 1, "X": 3}, {"T": 2, "V": 4}, {"X": 2, "S": _END}, {"P": 3, "V": _END})
_MACKEY_GLASS_SUBSTEPS, _MACKEY_GLASS_WARM_UP = 10, 500


def _check(task: str, least: int = 1, **sizes: Any) -> None:
    for name, size in sizes.items():
        Option(name, "integer", minimum=least, maximum=10**8).check(size, task)


def _random(task: str, seed: int | None, numbers: int) -> np.random.Generator:
    """For a task whose arrays hold that many numbers."""
    check_fits(16 * numbers, f"The task {task}", "Ask for fewer rows or steps.")
    return np.random.default_rng(Option("seed", "integer", optional=True, minimum=0).check(seed, task))


def _one_hot(indices: Any, size: int) -> _Array:
    return np.eye(size, dtype=np.float32)[indices]


@advising
def sine(*, steps: int = 2000, period: float = 50.0, noise: float = 0.05, seed: int | None = 0) -> _Array:
    """sin(2πt / period) for t from 0, plus normal noise with the deviation `noise`: (steps, 1)."""
    _check("sine", steps=steps)
    Option("period", "number", above=0).check(period, "sine")
    Option("noise", "number", minimum=0).check(noise, "sine")
    errors = _random("sine", seed, steps).normal(0, noise, steps)
    return (np.sin(2 * np.pi * np.arange(steps) / period) + errors).astype(np.float32)[:, None]


@advising
def temporal_xor(*, steps: int = 10_000, delay: int = 2, seed: int | None = 0) -> tuple[_Array, _Array]:
    """A stream of random bits x, and y[t] = x[t] XOR x[t − delay]: both (steps, 1). Bits before the first are 0."""
    _check("temporal_xor", steps=steps, delay=delay)
    bits = _random("temporal_xor", seed, steps).integers(0, 2, (steps, 1))
    answers = bits.copy()
    answers[delay:] ^= bits[:-delay]
    return bits.astype(np.float32), answers.astype(np.float32)


@advising
def adding(*, rows: int = 10_000, steps: int = 100, seed: int | None = 0) -> tuple[_Array, _Array]:
    """x (rows, steps, 2) is a uniform value and a marker, which is 1 once in each half. y (rows, 1) sums those two."""
    _check("adding", rows=rows)
    _check("adding", 2, steps=steps)
    random = _random("adding", seed, rows * steps)
    values, markers = random.random((rows, steps), np.float32), np.zeros((rows, steps), np.float32)
    for start, stop in ((0, steps // 2), (steps // 2, steps)):
        markers[np.arange(rows), random.integers(start, stop, rows)] = 1
    return np.stack([values, markers], axis=-1), (values * markers).sum(axis=1, keepdims=True)


@advising
def copy_memory(*, rows: int = 10_000, delay: int = 100, seed: int | None = 0) -> tuple[_Array, _Array]:
    """Ten symbols from 0 to 7, `delay` − 1 blanks (8), a delimiter (9) and ten blanks, during which to recall them.

    x is one-hot, (rows, delay + 20, 10). y (rows, delay + 20) holds class labels: blanks, then the ten symbols.
    """
    _check("copy_memory", rows=rows, delay=delay)
    symbols = _random("copy_memory", seed, 4 * rows * (delay + 20)).integers(0, 8, (rows, 10))
    shown, wanted = np.full((2, rows, delay + 20), 8, np.int32)
    shown[:, :10], shown[:, -11], wanted[:, -10:] = symbols, 9, symbols
    return _one_hot(shown, 10), wanted


@advising
def copy_bits(
    *, rows: int = 10_000, shortest: int = 1, longest: int = 20, bits: int = 8, seed: int | None = 0
) -> tuple[_Array, _Array, _Array]:
    """Some vectors of random bits, a delimiter, and blanks, during which to recall the vectors in order.

    x is (rows, 2 × longest + 1, bits + 1), with the delimiter in its last column, and y is (rows, steps, bits).
    `recall` (rows, steps) is 1 at the steps that have a target: give it to `fit` as `sample_weight`.
    """
    _check("copy_bits", rows=rows, shortest=shortest, bits=bits)
    _check("copy_bits", shortest, longest=longest)
    steps = np.arange(2 * longest + 1)
    random = _random("copy_bits", seed, rows * len(steps) * bits)
    lengths = random.integers(shortest, longest + 1, (rows, 1))
    shown, recall = steps < lengths, (steps > lengths) & (steps <= 2 * lengths)
    x, y = (np.zeros((rows, len(steps), width), np.float32) for width in (bits + 1, bits))
    x[shown, :bits] = y[recall] = random.integers(0, 2, (lengths.sum(), bits))
    x[steps == lengths, bits] = 1
    return x, y, recall.astype(np.float32)


@advising
def parity(*, rows: int = 10_000, bits: int = 16, seed: int | None = 0) -> tuple[_Array, _Array]:
    """x (rows, 1, bits) is one step, with +1 or −1 in 1 to `bits` random places. y (rows,) is 1 if the +1 are odd."""
    _check("parity", rows=rows, bits=bits)
    random = _random("parity", seed, 2 * rows * bits)
    used = random.permuted(np.arange(bits) < random.integers(1, bits + 1, (rows, 1)), axis=1)
    x = used * random.choice([-1, 1], (rows, bits))
    return x.astype(np.float32)[:, None], ((x == 1).sum(axis=1) % 2).astype(np.int32)


def _reber_string(random: np.random.Generator) -> Iterator[tuple[str, str]]:
    """Each symbol of an embedded Reber string, with the symbols that were legal in its place."""
    arm = "TP"[random.integers(2)]
    yield from (("B", "B"), (arm, "TP"), ("B", "B"))
    node = 0
    while node != _END:
        legal = "".join(_GRAPH[node])
        symbol = legal[random.integers(2)]
        yield symbol, legal
        node = _GRAPH[node][symbol]
    yield from (("E", "E"), (arm, arm), ("E", "E"))


def _next_symbols(string: list[tuple[str, str]]) -> tuple[_Array, _Array, _Array]:
    indices = np.array([_SYMBOLS.index(symbol) for symbol, _ in string], np.int32)
    legal = np.array([[symbol in allowed for symbol in _SYMBOLS] for _, allowed in string[1:]])
    return _one_hot(indices[:-1], len(_SYMBOLS)), indices[1:], legal


@advising
def embedded_reber(*, rows: int = 256, seed: int | None = 0) -> tuple[list[_Array], list[_Array], list[_Array]]:
    """Strings of the embedded Reber grammar over B, T, P, S, X, V, E, as three lists with an entry for each string.

    x (steps, 7) is one-hot, y (steps,) is the next symbol's index, and `legal` (steps, 7) marks all that could be next.
    """
    _check("embedded_reber", rows=rows)
    random = _random("embedded_reber", seed, 100 * rows)
    x, y, legal = zip(*(_next_symbols(list(_reber_string(random))) for _ in range(rows)), strict=True)
    return list(x), list(y), list(legal)


@advising
def continual_reber(*, steps: int = 100_000, seed: int | None = 0) -> tuple[_Array, _Array, _Array]:
    """Embedded Reber strings joined into one stream: x (steps, 7), y (steps,) and `legal` (steps, 7)."""
    _check("continual_reber", steps=steps)
    random = _random("continual_reber", seed, 16 * steps)
    stream: list[tuple[str, str]] = []
    while len(stream) <= steps:
        stream += _reber_string(random)
    return _next_symbols(stream[: steps + 1])


@advising
def influence_balancing(*, units: int = 23, positive: int = 10) -> tuple[_Array, _Array]:
    """A (units, units) and v (units,) of the system s ← A s + θ v, whose loss at each step is ½(s₁ − 1)².

    θ raises s₁ at first and lowers it in the long run, so a truncated gradient has the wrong sign.
    """
    _check("influence_balancing", units=units, positive=positive)
    if positive > units:
        raise OptionError(f"influence_balancing has {units:,} units, so positive cannot be {positive:,}. Lower it.")
    check_fits(24 * units * units, "The task influence_balancing", "Ask for fewer units.")
    return (np.eye(units) + np.eye(units, k=1)) / 2, np.where(np.arange(units) < positive, 1.0, -1.0)


@advising
def mackey_glass(
    *, steps: int = 4000, delay: int = 17, later_delay: int = 30, change_at: int | None = None, seed: int | None = 0
) -> _Array:
    """dx/dt = 0.2 x(t − τ) / (1 + x(t − τ)¹⁰) − 0.1 x(t), once each unit of time: (steps, 1).

    τ is `delay`, and `later_delay` from step `change_at`, by default half way. The seed draws the starting history.
    """
    _check("mackey_glass", steps=steps, delay=delay, later_delay=later_delay)
    change_at = steps // 2 if change_at is None else change_at
    _check("mackey_glass", 0, change_at=change_at)
    fine, history = _MACKEY_GLASS_SUBSTEPS, max(delay, later_delay)
    random = _random("mackey_glass", seed, 3 * fine * (steps + history))
    x = [1.2 + random.uniform(-0.1, 0.1)] * (history * fine + 1)
    start, decay = len(x) - 1 + _MACKEY_GLASS_WARM_UP * fine, 0.05 / fine
    for now in range(len(x) - 1, start + (steps - 1) * fine):
        then = now - fine * (delay if now < start + change_at * fine else later_delay)
        drive = sum(0.2 * each / (1 + each**10) for each in x[then : then + 2]) / (2 * fine)
        x.append((x[now] * (1 - decay) + drive) / (1 + decay))  # the trapezoidal rule
    return np.array(x[start::fine], np.float32)[:, None]
