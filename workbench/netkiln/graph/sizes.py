"""Sizes that are known only at run time: polynomials over named symbols, such as `rows * time * 8`."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from netkiln.graph.formulas import Formula, Unknown


@dataclass(frozen=True)
class _Quotient:
    dividend: Size
    divisor: int

    def __str__(self) -> str:
        return f"(({self.dividend}) / {self.divisor})"


@dataclass(frozen=True, repr=False, eq=False)
class Size(Unknown):
    """A polynomial in normal form, so that equal sizes compare equal. Its text is an expression in C."""

    terms: tuple[tuple[_Factors, int], ...]

    def __add__(self, other: Dim) -> Dim:
        return _added(self, other) if isinstance(other, int | Size) else self._with(operator.add, other)

    def __mul__(self, other: Dim) -> Dim:
        return _multiplied(self, other) if isinstance(other, int | Size) else self._with(operator.mul, other)

    def _with(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        if isinstance(other, numbers.Integral):
            return operation(self, int(other))
        return getattr(Unknown, f"__{operation.__name__}__")(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __pow__(self, exponent: Any) -> Any:
        is_small = isinstance(exponent, int) and 0 <= exponent <= 4
        return product([self] * exponent) if is_small else Formula("power", (self, exponent))

    def __floordiv__(self, divisor: int) -> Dim:
        if not isinstance(divisor, numbers.Integral) or divisor < 1:
            return super().__floordiv__(divisor)
        if all(count % divisor == 0 for _, count in self.terms):
            return _collect((factors, count // int(divisor)) for factors, count in self.terms)
        return Size((((_Quotient(self, int(divisor)),), 1),))

    def __eq__(self, other: Any) -> Any:
        same = isinstance(other, Size) and self.terms == other.terms
        return same or (self._is_open(other) and Formula("equal", (self, other)))

    def __ne__(self, other: Any) -> Any:
        same = isinstance(other, Size) and self.terms == other.terms
        return not same and (not self._is_open(other) or Formula("not_equal", (self, other)))

    def _is_open(self, other: Any) -> bool:
        """Whether only a run can say if the two are equal.

        The engine asks whether they are the same in every run, for which "no" is right. A user's code asks whether
        they are the same in this one. Both use `==` on the same shapes, so only the caller tells them apart.
        """
        package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
        if package == "netkiln" or package in sys.stdlib_module_names or not isinstance(other, numbers.Real | Unknown):
            return False
        return not (isinstance(other, int) and never_negative(self - other - 1))

    @functools.cached_property
    def names(self) -> set[str]:
        factors = [each for factors, _ in self.terms for each in factors]
        return {name for each in factors for name in ([each] if isinstance(each, str) else each.dividend.names)}

    def __hash__(self) -> int:
        return hash(self.terms)

    def __repr__(self) -> str:
        products = (
            " * ".join([str(count)] * (count != 1 or not factors) + [str(each) for each in factors])
            for factors, count in self.terms
        )
        return " + ".join(products).replace("+ -", "- ")


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]
_Factors: TypeAlias = tuple[str | _Quotient, ...]


def _terms(dim: Dim) -> tuple[tuple[_Factors, int], ...]:
    return dim.terms if isinstance(dim, Size) else (((), dim),)


def _collect(terms: Iterable[tuple[_Factors, int]]) -> Dim:
    totals: Counter[_Factors] = Counter()
    for factors, count in terms:
        totals[tuple(sorted(factors, key=str))] += count
    kept = sorted((term for term in totals.items() if term[1]), key=lambda term: (-len(term[0]), str(term[0])))
    return Size(tuple(kept)) if any(factors for factors, _ in kept) else totals[()]


# Tracing and planning ask for the same few results thousands of times.
@functools.lru_cache(4096, typed=True)
def _added(size: Size, other: Dim) -> Dim:
    return _collect(size.terms + _terms(other))


@functools.lru_cache(4096, typed=True)
def _multiplied(size: Size, other: Dim) -> Dim:
    return _collect((a + b, m * n) for a, m in size.terms for b, n in _terms(other))


def symbol(name: str) -> Size:
    return Size((((name,), 1),))


ROWS = symbol("rows")  # in this batch
TIME = symbol("time")  # steps in a sequence
CURSOR = symbol("cursor")  # rows before this batch
TURN = symbol("turn")  # batches before this one
STEP = symbol("step")  # rounds of a scan that are done


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def _leading(dim: Dim) -> tuple[_Factors, int]:
    """The first term, in an order that multiplying by another term keeps."""
    return min(_terms(dim), key=lambda term: (-len(term[0]), [str(each) for each in term[0]]))


def quotient(whole: Dim, part: Dim) -> Dim | None:
    """`whole / part` by long division, or None where that leaves a remainder."""
    divisors, divisor = _leading(part)
    if not divisor:
        return None
    result: Dim = 0
    while whole != 0:
        factors, count = _leading(whole)
        if count % divisor or Counter(divisors) - Counter(factors):
            return None
        term = _collect([(tuple((Counter(factors) - Counter(divisors)).elements()), count // divisor)])
        result, whole = result + term, whole - term * part
    return result


def evaluate(dim: Dim, values: Mapping[str, int]) -> int:
    if not isinstance(dim, Size):
        return dim
    return sum(
        count * math.prod(values[f] if isinstance(f, str) else evaluate(f.dividend, values) // f.divisor for f in fs)
        for fs, count in dim.terms
    )


def never_negative(dim: Dim) -> bool:
    """True if that is plain, given that every symbol is at least 1."""
    grows = all(count > 0 and all(isinstance(f, str) for f in factors) for factors, count in _terms(dim) if factors)
    return grows and sum(count for _, count in _terms(dim)) >= 0


def symbols(*dims: Dim) -> set[str]:
    """The names that the sizes depend on."""
    found: set[str] = set()
    for dim in dims:
        if isinstance(dim, Size):
            found |= dim.names
    return found


def has_rows(shape: Shape) -> bool:
    """Whether the first axis, and no other, counts the rows of a batch."""
    return bool(shape) and shape[0] == ROWS and "rows" not in symbols(*shape[1:])
