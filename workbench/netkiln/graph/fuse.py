"""Fusion: turns a program's graph into kernels.

Views become strides. A product, a reduction or the like starts a kernel. Element-wise nodes wait until something
needs one of them in memory; then it and all that waited for it join the kernel of one of their inputs if that makes
no cycle, and otherwise start their own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import cast

from netkiln.graph.access import Access, Buffer, dense_strides
from netkiln.graph.attention import spelled_out
from netkiln.graph.kernels import Kernel, Repeat, Work, dependencies_first
from netkiln.graph.primitives import BATCHED, ELEMENTWISE, PRODUCTS, matrix_rows
from netkiln.graph.program import Program
from netkiln.graph.scan import Loop
from netkiln.graph.sizes import STEP, Dim, product
from netkiln.graph.tensor import REDUCTIONS, VIEWS, Tensor, in_order

_LEAVES = frozenset({"stored", "constant", "array", "arange", "placeholder", "stacked", "final"})
Strided = Callable[[Tensor, Tensor], bool]


def fuse(program: Program, attends: bool = False, takes_strides: Strided = lambda core, operand: False) -> list[Work]:
    """The program's kernels, each behind those that it needs.

    A device that `attends` has kernels for attention. `takes_strides` tells the operands of its own cores that need
    not be dense.
    """
    program = program if attends else spelled_out(program)
    buffers: dict[tuple[str, str], Buffer] = {}
    updated = {place for place, _ in program.updates}

    def slot(place: Tensor, kind: str) -> Access:
        name, offset, strides = place.setting
        buffer = buffers.setdefault((name, kind), Buffer(kind, place.dtype, name=name))  # type: ignore[arg-type]
        return Access(buffer, offset, place.shape, strides or dense_strides(place.shape))

    def leaf(node: Tensor) -> Access:
        if node.op == "arange":
            return Access.dense(Buffer("counter", "int32"), node.shape, node.setting)
        if node.op == "array":
            return Access.dense(Buffer("constant", node.dtype, node.shape, data=node.setting), node.shape)
        return slot(node, "current" if node in updated else "bound")

    wanted = [(value, slot(place, "bound")) for place, value in program.outputs]
    wanted += [(value, slot(place, "next")) for place, value in program.updates]
    return _Fuser(lambda node: node.op in ("stored", "array", "arange"), leaf, takes_strides).run(wanted)


def matrix(access: Access) -> Access | None:
    """(..., n) as (m, n)."""
    return access.reshaped((product(access.shape[:-1]), access.shape[-1]))


def matrices(access: Access, rows: range) -> Access | None:
    """(P..., M..., Q..., k) as (P..., Q..., m, k), where `rows` are the axes M."""
    shape, at = access.shape, rows.start
    if (merged := access.reshaped((*shape[:at], product(shape[at : rows.stop]), *shape[rows.stop :]))) is None:
        return None
    moved = ((*each[:at], *each[at + 1 : -1], each[at], each[-1]) for each in (merged.shape, merged.strides))
    return Access(merged.buffer, merged.offset, *moved)


class _Fuser:
    """Fuses one graph, or one loop's body. `outside` tells the nodes whose memory comes from `fetch`.

    `copy_before` copies a node before the loop, or gives None for one that changes from step to step.
    """

    def __init__(
        self,
        outside: Callable[[Tensor], bool],
        fetch: Callable[[Tensor], Access],
        takes_strides: Strided,
        copy_before: Callable[[Tensor], Access | None] = lambda node: None,
    ) -> None:
        self.outside, self.fetch, self.takes_strides, self.copy_before = outside, fetch, takes_strides, copy_before
        self.works: list[Work] = []
        self.owner: dict[Tensor, Kernel] = {}  # where a node is computed
        self.places: dict[Tensor, Access] = {}  # where a node can be read
        self.makers: defaultdict[Buffer, list[Work]] = defaultdict(list)
        self.users: defaultdict[Tensor, dict[Tensor | None, None]] = defaultdict(dict)

    def run(self, wanted: Sequence[tuple[Tensor, Access]]) -> list[Work]:
        order = in_order([value for value, _ in wanted], lambda node: not self.outside(node))
        order = [node for node in order if not self.outside(node)]
        for node in order:
            for each in node.inputs:
                self.users[each][node] = None
        for value, _ in wanted:
            self.users[value][None] = None
        # A concatenation that only goes out, or is kept by a loop, is put together in its place, which saves a copy.
        counts = Counter(value for value, _ in wanted)
        once = [(value, access) for value, access in wanted if counts[value] == 1]
        direct = {x: access for x, access in once if len(self.users[x]) == 1 or access.buffer.kind == "scratch"}
        for node in order:
            if node.op == "scan":
                self._add_loop(node)
            elif node.op == "concatenate":
                self._add_concatenation(node, direct.get(node))
            elif node.op in VIEWS:
                self._place(node)
            elif node.op not in ELEMENTWISE and node.op not in _LEAVES:
                self._add_core(node)
        for value, access in wanted:
            if self.places.get(value) is not access:
                self._write(value, access)
        return dependencies_first(self.works)

    def _waiting(self, node: Tensor) -> bool:
        return node.op in ELEMENTWISE and node not in self.owner and not self.outside(node)

    def _is_redone(self, node: Tensor) -> bool:
        """Whether each kernel that needs it computes it again, as a normalisation's `x - mean` from an x in memory."""
        return node.op == "subtract" and node.inputs[1].op == "broadcast" and node.inputs[0] in self.places

    def _start(self, kernel: Kernel) -> Kernel:
        self.works.append(kernel)
        return kernel

    def _read(self, work: Work, access: Access) -> Access:
        work.after += [each for each in self.makers[access.buffer] if each not in work.after]
        return access

    def _place(self, node: Tensor) -> Access:
        """Where `node` can be read. It is written to memory if it is not there yet."""
        if node not in self.places:
            if self.outside(node):
                self.places[node] = self.fetch(node)
            elif node.op in VIEWS:
                source = node.inputs[0]
                self.places[node] = self._place(source).viewed(node) or cast(Access, self._copy(source).viewed(node))
            else:
                self.places[node] = self._copy(node)
        return self.places[node]

    def _copy(self, node: Tensor) -> Access:
        access = Access.scratch(node.shape, node.dtype)
        self.makers[access.buffer].append(self._write(node, access))
        return access

    def _write(self, node: Tensor, access: Access) -> Kernel:
        if self._waiting(node):
            self._settle(node)
        kernel = self.owner.get(node)
        if kernel is None:
            loads = {} if node.op == "constant" else {node: self._place(node)}
            kernel = self._start(Kernel(node.shape, loads=loads))
            for each in loads.values():
                self._read(kernel, each)
        kernel.stores.append((node, access))
        return kernel

    def _settle(self, root: Tensor) -> None:
        """Gives a kernel to `root` and to the element-wise nodes that waited for it."""
        cone = in_order([root], self._waiting)
        inputs = [node for node in cone if not self._waiting(node) and node.op != "constant"]
        hosts = [self.owner[node] for node in reversed(inputs) if node in self.owner]
        kernel = next((host for host in hosts if self._can_join(host, inputs)), None) or self._start(Kernel(root.shape))
        for node in inputs:
            if self.owner.get(node) is not kernel:
                kernel.loads[node] = self._read(kernel, self._place(node))
        self.owner.update({x: kernel for x in cone if self._waiting(x) and (x is root or not self._is_redone(x))})

    def _can_join(self, host: Kernel, inputs: Sequence[Tensor]) -> bool:
        needed: list[Work] = []
        for node in inputs:
            if node not in self.owner:
                needed += self.makers[self._place(node).buffer]
            elif self.owner[node] is not host:
                needed.append(self.owner[node])
        seen = set(needed)
        while needed and host not in seen:
            earlier = [each for each in needed.pop().after if each not in seen]
            seen.update(earlier)
            needed += earlier
        return host not in seen

    def _add_core(self, node: Tensor) -> None:
        if node.op in REDUCTIONS:
            # Maths that only the reduction uses is done inside it.
            def private(each: Tensor) -> bool:
                return self._waiting(each) and (len(self.users[each]) == 1 or self._is_redone(each))

            sources = [each for each in in_order(node.inputs, private) if not private(each) and each.op != "constant"]
            operands = {each: self._place(each) for each in sources}
        else:
            operands = {each: self._operand(node, each) for each in node.inputs}
        kernel = self.owner[node] = self._start(Kernel(node.shape, node, operands))
        for access in operands.values():
            self._read(kernel, access)

    def _operand(self, core: Tensor, node: Tensor) -> Access:
        """A product takes any strided matrix; the other cores take dense arrays."""
        access = self._place(node)
        if core.op in BATCHED:
            has_matrix_rows = core.op == "batched_outer_sum" or node is core.inputs[0]
            fits = not has_matrix_rows or matrices(access, matrix_rows(core)) is not None
        else:
            fits = matrix(access) is not None if core.op in PRODUCTS else access.is_dense
            fits = fits or self.takes_strides(core, node)
        return access if fits and access.buffer.kind != "counter" else self.copy_before(node) or self._copy(node)

    def _add_concatenation(self, node: Tensor, place: Access | None) -> None:
        whole = self.places[node] = place or Access.scratch(node.shape, node.dtype)
        start: Dim = 0
        for piece in node.inputs:
            count = piece.shape[node.setting]
            self.makers[whole.buffer].append(self._write(piece, whole.narrow(node.setting, start, count)))
            start = start + count

    def _add_loop(self, node: Tensor) -> None:
        loop: Loop = node.setting
        repeat = Repeat([], loop.length)
        now = loop.length - 1 - STEP if loop.reverse else STEP
        given = {stand_in: self._place(sequence).at(1, now) for stand_in, sequence in loop.steps.items()}
        wanted, pairs = [], []
        for (stand_in, first), updated in zip(loop.states.items(), loop.updated, strict=True):
            # A state has two halves, which take turns as the old one and the new.
            pair = Access.scratch((first.shape[0], 2, *first.shape[1:]), first.dtype)
            self.makers[pair.buffer].append(self._write(first, pair.at(1, 0)))
            given[stand_in] = self._read(repeat, pair.at(1, STEP % 2))
            wanted.append((updated, pair.at(1, 1 - STEP % 2)))
            pairs.append(pair)
        results = [user for user in self.users[node] if user is not None]
        for result in results:
            if result.op == "final":
                self.places[result] = pairs[result.setting].at(1, loop.length % 2)
            else:
                self.places[result] = Access.scratch(result.shape, result.dtype)
                wanted.append((result.setting, self.places[result].at(1, now)))
        body = _Fuser(
            lambda each: each in given or each not in loop.varying,
            lambda each: self._read(repeat, given.get(each) or self._place(each)),
            self.takes_strides,
            lambda each: None if each in given or each in loop.varying else self._read(repeat, self._copy(each)),
        )
        repeat.kernels = cast(list[Kernel], body.run(wanted))
        assert all(each.by_rows for each in repeat.kernels), "a thread takes only some rows through the loop"
        self.works.append(repeat)
        for result in results:
            self.makers[self.places[result].buffer].append(repeat)
