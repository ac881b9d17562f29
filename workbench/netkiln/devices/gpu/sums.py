"""Sums, maxima and minima, and how a long one is shared out: among a group's threads, and then among groups.

The order of the additions follows from the sizes alone. Where each row of a batch has results of its own, it does not
follow the batch's size or its padding either.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self, cast

from netkiln.devices.expressions import C_TYPES, block, combine, identity
from netkiln.devices.gpu.writer import ENOUGH_GROUPS, THREADS, Body, KernelWriter, pieces, typical
from netkiln.graph.access import Access
from netkiln.graph.sizes import Dim, product, symbols
from netkiln.graph.tensor import REDUCTIONS, Tensor

WARP = 32
_LONG_SUM = 1024  # a shorter one is over before a second kernel could start
_MOST_SHARES = 2 * ENOUGH_GROUPS
_MANY_RESULTS = 4 * ENOUGH_GROUPS * THREADS  # enough for a thread each


class Terms(NamedTuple):
    length: Dim
    add: list[str]  # statements that bring `term` of `item` into `value`
    are_adjacent: bool  # in memory; if not, the same term of adjacent results is
    setup: Sequence[str] = ()  # what `add` and `bounds` need to know of `item`
    bounds: tuple[str, str] | None = None  # of `term`, unless it runs from 0 to `length`


def beginning(core: Tensor) -> str:
    return f"{C_TYPES[core.dtype]} value = {identity(core) if core.op in REDUCTIONS else 0};"


def joined(core: Tensor, other: str) -> list[str]:
    """Brings the total of some other terms into `value`."""
    total = combine(core, "value", "other") if core.op in REDUCTIONS else "value + other"
    return [f"const {C_TYPES[core.dtype]} other = {other};", f"value = {total};"]


def in_turn(writer: KernelWriter, terms: Terms, lane: str = "0", lanes: int = 1) -> list[str]:
    """One thread's part: `value` from every `lanes`-th term."""
    start, end = terms.bounds or ("0", writer.number(terms.length))
    loop = block(f"for (int term = {start} + {lane}, last = {end}; term < last; term += {lanes})", terms.add)
    return [*terms.setup, beginning(cast(Tensor, writer.kernel.core)), *loop]


def _shares(terms: int, groups: int, least: int) -> int:
    if groups >= ENOUGH_GROUPS or terms < max(_LONG_SUM, 4 * least):
        return 1
    return min(terms // least, -(-_MOST_SHARES // max(groups, 1)))


def _by_rows(writer: KernelWriter) -> bool:
    return "rows" in symbols(*writer.kernel.shape)


def most_shares(writer: KernelWriter, terms: Dim, least: int) -> int:
    """How many shares of at least `least` terms a sum could have, in a batch of the default size."""
    return 1 if _by_rows(writer) and symbols(terms) else _shares(typical(terms, rows=32), 1, least)


class Split(NamedTuple):
    """A sum in shares that different groups make, and a second kernel adds. With one share, that is not launched."""

    writer: KernelWriter
    shares: Dim
    totals: Access

    @classmethod
    def of(cls, writer: KernelWriter, terms: Dim, groups: Dim, least: int) -> Self:
        """For a kernel that would have so many groups if it were not split."""
        if _by_rows(writer):
            shares: Dim = 1 if symbols(terms) else _shares(typical(terms), typical(groups), least)
        elif (isinstance(groups, int) and groups >= ENOUGH_GROUPS) or (isinstance(terms, int) and terms < _LONG_SUM):
            shares = 1
        else:
            shares = writer.decided(_shares, terms, groups, least)
        shape = shares * _is_split(shares), product(writer.kernel.shape)
        return cls(writer, shares, Access.scratch(shape, cast(Tensor, writer.kernel.core).dtype))

    def bounds(self, whole: tuple[str, str]) -> tuple[str, str]:
        """Of the terms of `share`."""
        start, end = (f"nk_share({', '.join(whole)}, share + {i}, {self.writer.number(self.shares)})" for i in (0, 1))
        return whole if self.shares == 1 else (start, end)

    def finish(self) -> list[str]:
        writer = self.writer
        if self.shares == 1:
            return writer.finish()
        keep = [f"{writer.element(self.totals, ['share', 'item'], self.totals.strides)} = value;"]
        if isinstance(self.shares, int):
            return keep
        return [*block(f"if ({writer.number(self.shares)} > 1)", keep), *block("else", writer.finish())]

    def total(self) -> list[Body]:
        if self.shares == 1:
            return []
        writer = self.writer.another()
        add = joined(
            cast(Tensor, writer.kernel.core), writer.element(self.totals, ["term", "item"], self.totals.strides)
        )
        (body,) = summed(writer, Terms(self.shares, add, False), can_split=False)
        return [body._replace(kind="total", groups=body.groups * _is_split(self.shares))]


def _is_split(shares: Dim) -> Dim:
    """0 for one share, and otherwise 1."""
    return pieces(shares - 1, _MOST_SHARES)


def _lanes(terms: Terms, items: Dim) -> int:
    """How many threads share each result. Adjacent threads take adjacent addresses, at least eight of them."""
    if isinstance(terms.length, int) and terms.length <= WARP:
        return 1
    if terms.are_adjacent:
        return WARP if typical(terms.length) <= _LONG_SUM else THREADS
    if typical(items) >= _MANY_RESULTS and typical(terms.length) < _LONG_SUM:
        return 1
    return THREADS // WARP if typical(items) >= ENOUGH_GROUPS * WARP else WARP


def summed(writer: KernelWriter, terms: Terms, can_split: bool = True) -> list[Body]:
    core, items = cast(Tensor, writer.kernel.core), product(writer.kernel.shape)
    if (lanes := _lanes(terms, items)) == 1:
        return [writer.each_item([*in_turn(writer, terms), *writer.finish()])]
    groups = pieces(items, THREADS // lanes)
    split = Split.of(writer, terms.length if can_split else 0, groups, 8 * lanes)
    share = terms._replace(bounds=split.bounds(terms.bounds or ("0", writer.number(terms.length))))
    lines = writer.filled(
        "reduce.cl",
        real=C_TYPES[core.dtype],
        lanes=lanes,
        lane_step=1 if terms.are_adjacent else THREADS // lanes,
        shares=writer.number(split.shares),
        items=writer.number(items),
        add_terms=in_turn(writer, share, "lane", lanes),
        join=joined(core, "totals[NK_THREAD + gap * lane_step]"),
        finish=split.finish(),
    )
    return [writer.body(lines, groups * split.shares), *split.total()]
