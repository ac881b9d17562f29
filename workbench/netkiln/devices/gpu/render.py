"""Renders a plan as GPU kernels. The text is the same for OpenCL and CUDA, after a header for the dialect."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from netkiln.devices.expressions import block, text
from netkiln.devices.gpu.cores import CORES, bodies
from netkiln.devices.gpu.sequences import is_small, whole_sequence
from netkiln.devices.gpu.writer import THREADS, Body, Decisions, KernelWriter, pieces, source_file
from netkiln.graph.access import Access, Buffer
from netkiln.graph.fuse import fuse
from netkiln.graph.kernels import Repeat, Work, flattened
from netkiln.graph.plan import ITEM_BYTES, Plan, plan
from netkiln.graph.program import Program
from netkiln.graph.sizes import STEP, Dim, Shape, evaluate, symbols

SET_BY_ADVANCE = ["rows", "cursor", "turn", "batch", "end"]  # the start of the table of sizes


@dataclass(frozen=True)
class KernelCall:
    """A kernel in its place. Its arguments are step, the table of sizes, the flags, `at`, and then `arrays`."""

    name: str
    groups: Dim
    at: int  # where its offsets start among those in the table
    arrays: tuple[Buffer | None, ...]  # None is the scratch memory


@dataclass
class RenderedKernels:
    plan: Plan
    calls: list[tuple[list[KernelCall], Dim]] = field(default_factory=list)  # some calls, and how often they are made
    decisions: Decisions = field(default_factory=dict)
    accesses: list[Access] = field(default_factory=list)  # whose offsets follow the symbols in the table
    symbols: list[str] = field(default_factory=SET_BY_ADVANCE.copy)
    twins: dict[str, range] = field(default_factory=dict)  # the 4-byte words of each array that are updated
    kernels: dict[str, str] = field(default_factory=dict)  # text: name, so that equal kernels are compiled once
    shapes: set[Shape] = field(default_factory=set)  # of all that is indexed with ints
    commit: list[str] = field(default_factory=list)

    @property
    def commit_groups(self) -> Dim:
        return pieces(max(map(len, self.twins.values()), default=0), THREADS)

    def sizes(self, given: Mapping[str, int]) -> dict[str, int]:
        """With those that follow from them."""
        sizes = {**given, "cursor": 0, "turn": 0, "step": 0}
        return sizes | {str(x): rule(*(evaluate(d, sizes) for d in dims)) for (rule, dims), x in self.decisions.items()}

    def launches(self, sizes: Mapping[str, int]) -> Iterator[tuple[KernelCall, int, int]]:
        """The calls of a step, each with its groups and its `step`. The commit and `advance` follow them."""
        for calls, count in self.calls:
            groups = [evaluate(each.groups, sizes) for each in calls]
            for step in range(evaluate(count, sizes)):
                yield from ((call, many, step) for call, many in zip(calls, groups, strict=True) if many > 0)

    def source(self, dialect: str) -> str:
        headers = [source_file(f"{dialect}.h"), text("netkiln.devices", "common.h"), source_file("shared.h")]
        kernels = [f"NK_KERNEL void {name}{rest}\n" for rest, name in self.kernels.items()]
        return "\n".join([f"#define NK_THREADS {THREADS}", *headers, *kernels, *self.commit])


def render(program: Program) -> RenderedKernels:
    rendered = RenderedKernels(plan(fuse(program), lambda work: False))
    for phase, work in ((i, job.works[0]) for i, jobs in enumerate(rendered.plan.phases) for job in jobs):
        first = len(rendered.accesses)
        _add(work, rendered)
        for buffer in (each.buffer for each in rendered.accesses[first:]):
            if buffer.kind == "scratch" and buffer not in rendered.plan.shared:  # it is between one work's kernels
                rendered.plan.shared[buffer] = range(phase, phase + 1)
                rendered.shapes.add(buffer.shape)
    for place, _ in program.updates:
        words = ITEM_BYTES[place.dtype] // 4
        start, stop = (words * evaluate(place.setting.offset + size, {}) for size in (0, place.size))
        known = rendered.twins.get(place.setting.array, range(start, stop))
        rendered.twins[place.setting.array] = range(min(known.start, start), max(known.stop, stop))
    rendered.commit = _commit(list(rendered.twins.values()))
    return rendered


def _add(work: Work, rendered: RenderedKernels) -> None:
    kernels = [each for each in flattened([work]) if 0 not in each.shape]
    for kernel in kernels:
        is_gather = kernel.core is not None and kernel.core.op == "gather"  # its table is indexed with longs
        rendered.shapes |= {kernel.shape, *(() if is_gather else (each.shape for each in kernel.reads))}
    apart = (body for each in kernels for body in bodies(KernelWriter(each, rendered.decisions)))
    if not isinstance(work, Repeat):
        rendered.calls += [([_call(each, rendered)], each.repeats) for each in apart]
    elif kernels and is_small(kernels):
        whole = whole_sequence(kernels, work.length, rendered.decisions)
        rendered.calls.append(([_call(whole, rendered)], whole.repeats))
    else:
        assert all(each.core is None or each.core.op in CORES for each in kernels), "a sort has steps of its own"
        rendered.calls.append(([_call(each, rendered) for each in apart], work.length))


def _call(body: Body, rendered: RenderedKernels) -> KernelCall:
    writer = body.writer
    used = sorted(writer.symbols - symbols(STEP))
    rendered.symbols += [name for name in used if name not in rendered.symbols]
    head = ["const int step", "NK_GLOBAL const long *size", "NK_GLOBAL int *flags", "const int at"]
    head += [f"NK_GLOBAL char *array{i}" for i in range(len(writer.arrays))]
    lines = [f"const long {name} = size[{rendered.symbols.index(name)}];" for name in used]
    definition = "\n".join(block(f"({', '.join(head)})", lines + body.lines))
    name = rendered.kernels.setdefault(definition, f"{body.kind}_{len(rendered.kernels)}")
    rendered.accesses += writer.accesses
    return KernelCall(name, body.groups, len(rendered.accesses) - len(writer.accesses), tuple(writer.arrays))


def _commit(spans: list[range]) -> list[str]:
    """The kernel that makes all of a step's updates count at once, unless one of them was not finite."""
    head = ["const int step", "NK_GLOBAL const int *flags"]
    lines = ["const long i = (long)NK_GROUP * NK_THREADS + NK_THREAD;", "if (flags[0]) return;"]
    for i, span in enumerate(spans):
        head += [f"NK_GLOBAL const int *from{i}", f"NK_GLOBAL int *to{i}"]
        lines.append(f"if (i < {len(span)}) to{i}[{span.start} + i] = from{i}[{span.start} + i];")
    return block(f"NK_KERNEL void commit({', '.join(head)})", lines) if spans else []
