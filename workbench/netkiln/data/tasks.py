"""Generated tasks for recurrent networks, as plain arrays.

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
    """Generates a noisy sine wave, sin(2πt / period) for t from 0.

    Args:
        steps: How many values to make.
        period: How many steps one cycle takes.
        noise: The standard deviation of the normal noise that is added.
        seed: Decides the random draws. `None` gives others each time.

    Returns:
        The values, as (steps, 1).

    Example:
        >>> nk.data.tasks.sine(steps=4, period=12, noise=0).ravel().round(2)
        array([0.  , 0.5 , 0.87, 1.  ], dtype=float32)
    """
    _check("sine", steps=steps)
    Option("period", "number", above=0).check(period, "sine")
    Option("noise", "number", minimum=0).check(noise, "sine")
    errors = _random("sine", seed, steps).normal(0, noise, steps)
    return (np.sin(2 * np.pi * np.arange(steps) / period) + errors).astype(np.float32)[:, None]


@advising
def temporal_xor(*, steps: int = 10_000, delay: int = 2, seed: int | None = 0) -> tuple[_Array, _Array]:
    """Generates a stream of random bits, whose target is each bit XOR an earlier one.

    A network must remember `delay` bits to solve it. Guessing is right half the time.

    Args:
        steps: How many bits to make.
        delay: How many steps back the other bit lies. Bits before the first count as 0.
        seed: Decides the random draws. `None` gives others each time.

    Returns:
        `x` and `y`, both (steps, 1), where y[t] = x[t] XOR x[t − delay].

    Example:
        >>> x, y = nk.data.tasks.temporal_xor(steps=100, delay=2)
        >>> np.array_equal(y[2:], x[2:] != x[:-2])
        True
    """
    _check("temporal_xor", steps=steps, delay=delay)
    bits = _random("temporal_xor", seed, steps).integers(0, 2, (steps, 1))
    answers = bits.copy()
    answers[delay:] ^= bits[:-delay]
    return bits.astype(np.float32), answers.astype(np.float32)


@advising
def adding(*, rows: int = 10_000, steps: int = 100, seed: int | None = 0) -> tuple[_Array, _Array]:
    """Generates sequences of numbers, two of which are marked and must be added.

    It tests a long memory. Always answering 1 has a mean squared error of 0.167 (Arjovsky, Shah and Bengio 2016).

    Args:
        rows: How many sequences to make.
        steps: The length of each.
        seed: Decides the random draws. `None` gives others each time.

    Returns:
        `x` (rows, steps, 2) and `y` (rows, 1). A step holds a uniform value from 0 to 1 and a marker, which is 1 once
        in each half of the sequence. `y` is the sum of the two marked values.

    Example:
        >>> x, y = nk.data.tasks.adding(rows=5, steps=10)
        >>> np.allclose(x[0, x[0, :, 1] == 1, 0].sum(), y[0])
        True
    """
    _check("adding", rows=rows)
    _check("adding", 2, steps=steps)
    random = _random("adding", seed, rows * steps)
    values, markers = random.random((rows, steps), np.float32), np.zeros((rows, steps), np.float32)
    for start, stop in ((0, steps // 2), (steps // 2, steps)):
        markers[np.arange(rows), random.integers(start, stop, rows)] = 1
    return np.stack([values, markers], axis=-1), (values * markers).sum(axis=1, keepdims=True)


@advising
def copy_memory(*, rows: int = 10_000, delay: int = 100, seed: int | None = 0) -> tuple[_Array, _Array]:
    """Generates sequences of ten symbols that must be recalled after a wait.

    A sequence is ten symbols from 0 to 7, then `delay` − 1 blanks (8), a delimiter (9), and ten more blanks during
    which to recall the symbols. A network with no memory has a cross-entropy of 10 ln 8 / (delay + 20) nats at best
    (Arjovsky, Shah and Bengio 2016).

    Args:
        rows: How many sequences to make.
        delay: How many steps lead from the last symbol to the delimiter.
        seed: Decides the random draws. `None` gives others each time.

    Returns:
        `x`, one-hot as (rows, delay + 20, 10), and `y` (rows, delay + 20), which has a class for each step: blanks,
        and then the ten symbols.

    Example:
        >>> x, y = nk.data.tasks.copy_memory(rows=5, delay=30)
        >>> x.shape, np.array_equal(x[:, :10].argmax(-1), y[:, -10:])
        ((5, 50, 10), True)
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
    """Generates sequences of bit vectors that must be repeated after a delimiter.

    It is the copy task of the Neural Turing Machine (Graves, Wayne and Danihelka 2014). Guessing gets half the bits
    wrong.

    Args:
        rows: How many sequences to make.
        shortest: The fewest vectors in a sequence.
        longest: The most vectors in a sequence.
        bits: How many bits a vector has.
        seed: Decides the random draws. `None` gives others each time.

    Returns:
        `x`, `y` and `recall`, each with 2 × longest + 1 steps. `x` (rows, steps, bits + 1) has the vectors, the
        delimiter in its last column, and then zeros. `y` (rows, steps, bits) has the vectors after the delimiter.
        `recall` (rows, steps) is 1 at those steps: give it to `model.fit` as `sample_weight`.

    Example:
        >>> x, y, recall = nk.data.tasks.copy_bits(rows=1, shortest=2, longest=2)
        >>> recall.tolist(), np.array_equal(x[0, :2, :8], y[0, 3:])
        ([[0.0, 0.0, 0.0, 1.0, 1.0]], True)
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
    """Generates single steps of +1, −1 and 0, whose target is whether the count of +1 is odd.

    It is a task for adaptive computation time (Graves 2016). Guessing is right half the time.

    Args:
        rows: How many examples to make.
        bits: How many entries a step has. From 1 to all of them, in random places, are +1 or −1.
        seed: Decides the random draws. `None` gives others each time.

    Returns:
        `x` (rows, 1, bits), and `y` (rows,), which is 1 for an odd count and 0 for an even one.

    Example:
        >>> x, y = nk.data.tasks.parity(rows=50, bits=4)
        >>> np.array_equal((x == 1).sum(axis=(1, 2)) % 2, y)
        True
    """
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
    """Generates strings of the embedded Reber grammar, to predict each next symbol.

    The symbols are B, T, P, S, X, V and E, in that order. A string's last symbol but one repeats its second, so the
    network must remember that. The task is solved when the legal symbols always rank first (Hochreiter and Schmidhuber
    1997).

    Args:
        rows: How many strings to make.
        seed: Decides the random draws. `None` gives others each time.

    Returns:
        Three lists with an entry for each string: `x` (steps, 7), which is one-hot; `y` (steps,), the index of the
        next symbol; and `legal` (steps, 7), which is true for every symbol that could have come next.

    Example:
        >>> x, y, legal = nk.data.tasks.embedded_reber(rows=1)
        >>> [symbol for symbol, may in zip("BTPSXVE", legal[0][0]) if may]  # after the first B
        ['T', 'P']
    """
    _check("embedded_reber", rows=rows)
    random = _random("embedded_reber", seed, 100 * rows)
    x, y, legal = zip(*(_next_symbols(list(_reber_string(random))) for _ in range(rows)), strict=True)
    return list(x), list(y), list(legal)


@advising
def continual_reber(*, steps: int = 100_000, seed: int | None = 0) -> tuple[_Array, _Array, _Array]:
    """Generates one unbroken stream of embedded Reber strings, to learn online.

    The best cross-entropy is 0.404 nats, or 0.462 without remembering each string's second symbol. The task is from
    Gers, Schmidhuber and Cummins (2000).

    Args:
        steps: The length of the stream.
        seed: Decides the random draws. `None` gives others each time.

    Returns:
        `x` (steps, 7), `y` (steps,) and `legal` (steps, 7), as for one string of `nk.data.tasks.embedded_reber`.

    Example:
        >>> x, y, legal = nk.data.tasks.continual_reber(steps=100)
        >>> x.shape, bool(legal[np.arange(100), y].all())
        ((100, 7), True)
    """
    _check("continual_reber", steps=steps)
    random = _random("continual_reber", seed, 16 * steps)
    stream: list[tuple[str, str]] = []
    while len(stream) <= steps:
        stream += _reber_string(random)
    return _next_symbols(stream[: steps + 1])


@advising
def influence_balancing(*, units: int = 23, positive: int = 10) -> tuple[_Array, _Array]:
    """Gives a linear system on which a truncated gradient has the wrong sign.

    The state follows s ← A s + θ v, and the loss at each step is ½(s₁ − 1)². The weight θ raises s₁ at first, but
    lowers it in the long run. With the defaults the best θ is −1/6, and a truncated gradient leads away from it (Tallec
    and Ollivier 2017).

    Args:
        units: The size of the state.
        positive: How many of the first units θ pushes up. It pushes the others down.

    Returns:
        `A` (units, units) and `v` (units,).

    Example:
        >>> A, v = nk.data.tasks.influence_balancing()
        >>> round(float(np.linalg.solve(np.eye(23) - A, v)[0]), 6)  # where s₁ settles if θ is 1
        -6.0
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
    """Generates the chaotic Mackey-Glass series, with a delay that changes on the way.

    It follows dx/dt = 0.2 x(t − τ) / (1 + x(t − τ)¹⁰) − 0.1 x(t), with one step for each unit of time. The next value
    is nearly a linear function of the last few, so forecast it with a longer horizon.

    Args:
        steps: How many values to make.
        delay: The delay τ at first.
        later_delay: The delay from the step `change_at` on.
        change_at: The step at which the delay changes. By default it is half way.
        seed: Decides the history before the first step. `None` gives another each time.

    Returns:
        The values, as (steps, 1).

    Example:
        >>> nk.data.tasks.mackey_glass(steps=200).shape
        (200, 1)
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
