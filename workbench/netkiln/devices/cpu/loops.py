"""Element-wise maths and reductions as plain nested loops, written so that a C compiler vectorises them."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from netkiln.devices.expressions import C_TYPES, block, combine, identity, not_finite, statements
from netkiln.graph.access import Access, collapse
from netkiln.graph.plan import ITEM_BYTES
from netkiln.graph.sizes import Dim, Shape, product, quotient, symbol, symbols
from netkiln.graph.tensor import Tensor, depending_on, in_order

LANES = 16  # partial sums along a row; fixed, so that the order of a sum does not depend on the processor
VECTOR = 8
ROLLED, FENCE = "NK_ROLLED", "NK_FENCE;"
JAMMED = 4  # rows that a sum down the columns adds between a load and a store of its total
_JAMMED_LINES = 6  # a longer expression gains little, and would take longer to compile
CACHED_BYTES = 12 * 2**20  # a kernel that updates more would, with the old copy, fill the last cache
STAGED = 64  # numbers that wait to be streamed out; with many more, reading and writing would take turns
_SLOW = frozenset({"exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf"})


class Function(NamedTuple):
    """A C function of the address of each access, and then of each size. Unless it returns 0, the step fails."""

    accesses: Sequence[Access]
    sizes: dict[str, Dim]  # by the name of its parameter
    body: list[str]

    def parameters(self) -> str:
        pointers = [
            f"long p{i}" if each.buffer.kind == "counter" else f"{C_TYPES[each.buffer.dtype]} *restrict p{i}"
            for i, each in enumerate(self.accesses)
        ]
        return ", ".join(pointers + [f"long {name}" for name in self.sizes])


class _Nest:
    """The loops over some accesses of one shape, and the element that each has in the innermost."""

    def __init__(self, accesses: Sequence[Access]) -> None:
        self.accesses = accesses
        self.shape, self.strides = collapse(accesses[0].shape, *(each.strides for each in accesses))
        # Sizes that the compiler would gain nothing by knowing are passed, so that more loops are one function.
        self.passed: dict[str, Dim] = {}
        is_open = bool(symbols(*self.shape[-1:]))
        shape = [self._passing(dim) if is_open or symbols(dim) else dim for dim in self.shape[:-1]]
        if is_open:
            vectors = quotient(self.shape[-1], LANES)  # then there is no remainder
            shape.append(self._passing(self.shape[-1]) if vectors is None else self._passing(vectors) * LANES)
            self.strides = [(*(step and self._passing(step) for step in each[:-1]), each[-1]) for each in self.strides]
        self.shape = (*shape, *self.shape[len(shape) :])
        self.elements = []
        for i, (access, strides) in enumerate(zip(accesses, self.strides, strict=True)):
            index = sum(symbol(f"i{axis}") * stride for axis, stride in enumerate(strides))
            self.elements.append(f"(int)(p{i} + {index})" if access.buffer.kind == "counter" else f"p{i}[{index}]")

    def _passing(self, dim: Dim) -> Dim:
        name = next((name for name, each in self.passed.items() if each == dim), f"n{len(self.passed)}")
        self.passed[name] = dim
        return symbol(name)

    def function(self, body: list[str], *more: Dim) -> Function:
        names = symbols(*self.shape, *(stride for each in self.strides for stride in each), *more)
        return Function(self.accesses, {name: self.passed.get(name, symbol(name)) for name in sorted(names)}, body)


def _loop(name: str, count: Dim, body: list[str], start: str = "0") -> list[str]:
    return block(f"for (long {name} = {start}; {name} < {count}; {name}++)", body)


def _loops(shape: Shape, body: list[str], rolled: bool = False, fenced: Container[int] = ()) -> list[str]:
    for axis in reversed(range(len(shape))):
        body = [ROLLED] * rolled + _loop(f"i{axis}", shape[axis], [FENCE] * (axis in fenced) + body)
    return body


def _whole_vectors(shape: Shape, body: list[str]) -> list[str]:
    """Loops with no slow remainder: the last vector of a row overlaps the one before, and writes the same again."""
    if not shape or not isinstance(width := shape[-1], int) or width < VECTOR // 2:
        return _loops(shape, body)
    vector = VECTOR if width >= VECTOR else VECTOR // 2
    if width % vector == 0:
        return _loops(shape, body, rolled=True)
    inner = f"const long i{len(shape) - 1} = nk_min(done, {width - vector}) + l;"
    lanes = [ROLLED, *_loop("l", vector, [inner, *body])]
    return _loops(shape[:-1], [ROLLED, *block(f"for (long done = 0; done < {width}; done += {vector})", lanes)])


def _assignments(
    loads: Mapping[Tensor, Access], stores: Sequence[tuple[Tensor, Access]], elements: Sequence[str]
) -> list[str]:
    body, values = statements([value for value, _ in stores], dict(zip(loads, elements, strict=False)))
    for (_, access), element, value in zip(stores, elements[len(loads) :], values, strict=True):
        body.append(f"{element} = {value};")
        if access.buffer.kind == "next":
            # x − x has no bits set unless x is infinite or NaN, which is the cheapest test for a vector.
            test = f"bits_of({value} - {value})" if access.buffer.dtype == "float32" else not_finite(value)
            body.append(f"rejected |= {test};")
    return body


def map_function(loads: Mapping[Tensor, Access], stores: Sequence[tuple[Tensor, Access]]) -> Function:
    nest = _Nest([*loads.values(), *(access for _, access in stores)])
    loops = _whole_vectors(nest.shape, _assignments(loads, stores, nest.elements))
    return nest.function(["int rejected = 0;", *loops, "return rejected;"])


def outgrows_cache(writes: Sequence[Access]) -> bool:
    updated = sum(product(each.shape) * ITEM_BYTES[each.buffer.dtype] for each in writes if each.buffer.kind == "next")
    return isinstance(updated, int) and updated > CACHED_BYTES


def streaming_function(loads: Mapping[Tensor, Access], stores: Sequence[tuple[Tensor, Access]]) -> Function:
    """As `map_function`, but if it is one long loop, the new state goes around the cache."""
    nest = _Nest([*loads.values(), *(access for _, access in stores)])
    flat = {i: each.buffer for i, each in enumerate(nest.accesses) if nest.strides[i] == (1,)}
    if not (new := [i for i in flat if flat[i].kind == "next"]):
        return map_function(loads, stores)
    elements = [f"staged{i}[l]" if i in new else each for i, each in enumerate(nest.elements)]
    piece = [
        *(f"nk_fetch_ahead(p{i} + done, {STAGED} * sizeof *p{i});" for i in flat if flat[i].kind == "current"),
        *(f"_Alignas(NK_LINE) {C_TYPES[flat[i].dtype]} staged{i}[{STAGED}];" for i in new),
        ROLLED,
        *_loop("l", STAGED, ["const long i0 = done + l;", *_assignments(loads, stores, elements)]),
        *(f"nk_stream(p{i} + done, staged{i}, sizeof staged{i});" for i in new),
        f"done += {STAGED};",
    ]
    body = [
        *block(f"if (done + {STAGED} <= {nest.shape[0]} && nk_starts_line(p{new[0]} + done))", piece),
        *block("else", ["const long i0 = done++;", *_assignments(loads, stores, nest.elements)]),
    ]
    loop = block(f"for (long done = 0; done < {nest.shape[0]};)", body)
    return nest.function(["int rejected = 0;", *loop, "nk_end_stream();", "return rejected;"])


def second_stage(loads: Mapping[Tensor, Access], values: Sequence[Tensor]) -> tuple[set[Tensor], list[Tensor]]:
    """The nodes from a slow function of a slow function on, and the values that they need of the others.

    A processor cannot look far enough ahead to overlap such long chains, so two loops are faster than one.
    """
    order = [node for node in in_order(values, lambda node: node not in loads) if node not in loads]
    slow = [node for node in order if node.op in _SLOW]
    behind = depending_on(slow, order)
    late = depending_on([node for node in slow if node.inputs[0] in behind], order)
    needed = (each for node in order if node in late for each in node.inputs)
    return late, list(dict.fromkeys(each for each in needed if each not in late and each.op != "constant"))


def _down_columns(shape: Shape, body: list[str]) -> list[str]:
    """The last two loops of a sum over the last axis but one. They add in the same order as plain loops would."""
    *outer, height, width = shape
    row, column = f"i{len(outer)}", f"i{len(outer) + 1}"
    jammed = [line for i in range(JAMMED) for line in block("", [f"const long {row} = done + {i};", *body])]
    return [
        "long done = 0;",
        *block(f"for (; done + {JAMMED} <= {height}; done += {JAMMED})", [ROLLED, *_loop(column, width, jammed)]),
        ROLLED,
        *_loop(row, height, [ROLLED, *_loop(column, width, body)], "done"),
    ]


def reduce_function(core: Tensor, operands: Mapping[Tensor, Access], shape: Shape, result: Access) -> Function:
    """`shape` is that of the input, and `result` is dense."""
    kept = iter(result.strides)
    spread = tuple(0 if axis in core.setting else next(kept) for axis in range(len(shape)))
    nest = _Nest([Access(result.buffer, result.offset, shape, spread), *operands.values()])
    total = nest.elements[0]
    lines, (value,) = statements(core.inputs, dict(zip(operands, nest.elements[1:], strict=True)))

    def add_to(place: str) -> list[str]:
        return [*lines, f"{place} = {combine(core, place, value)};"]

    def halved(half: int) -> list[str]:
        return [ROLLED, *_loop("l", half, [f"lane[l] = {combine(core, 'lane[l]', f'lane[l + {half}]')};"])]

    width = nest.shape[-1] if nest.shape and nest.strides[0][-1] == 0 else 1
    is_plain_sum = core.op == "sum" and len(lines) <= _JAMMED_LINES
    if is_plain_sum and nest.strides[0][-2:] == (0, 1) and nest.shape[-1] not in range(VECTOR):
        outer, body = nest.shape[:-2], _down_columns(nest.shape, add_to(total))
    elif isinstance(width, int) and width < 2 * LANES:
        outer, body = nest.shape, add_to(total)
    else:
        inner = f"i{len(nest.shape) - 1}"
        kind = "double" if (core.op, core.dtype) == ("sum", "float32") else C_TYPES[core.dtype]
        whole = _loop("l", LANES, [f"const long {inner} = done + l;", *add_to("lane[l]")])
        body = [
            f"{kind} lane[{LANES}];",
            *_loop("l", LANES, [f"lane[l] = {identity(core)};"]),
            "long done = 0;",
            *block(f"for (; done + {LANES} <= {width}; done += {LANES})", whole),
            *_loop(inner, width, add_to("lane[0]"), "done"),
            *(line for half in (8, 4, 2, 1) for line in halved(half)),
            f"{total} = {combine(core, total, 'lane[0]')};",
        ]
        outer = nest.shape[:-1]
    reduced = [axis for axis, stride in enumerate(nest.strides[0]) if stride == 0]
    body = _loops(outer, body, fenced=reduced[:-1])
    start = _loop("i", product(result.shape), [f"p0[i] = {identity(core)};"])
    return nest.function([*start, *body, "return 0;"], *result.shape)
