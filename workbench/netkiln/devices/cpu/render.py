"""Renders a plan as one C program: its loops, its jobs, and `nk_step`, which runs the phases in turn."""

import functools
import re
from dataclasses import dataclass, replace
from typing import cast

from netkiln.devices.cpu.chains import can_chain, row_cost, with_packing
from netkiln.devices.cpu.cores import CORES
from netkiln.devices.cpu.library import Library, c_text, with_prelude
from netkiln.devices.cpu.loops import map_function, outgrows_cache, second_stage, streaming_function
from netkiln.devices.cpu.lowering import lowered, steady_nodes, takes_strides
from netkiln.devices.cpu.preparation import set_apart
from netkiln.devices.cpu.repeats import job_table
from netkiln.devices.cpu.scattering import without_dense_gradients
from netkiln.devices.cpu.task import COUNT, FIRST, Task, Unit
from netkiln.devices.cpu.tasks import extents
from netkiln.devices.expressions import block
from netkiln.graph.access import Access, collapse
from netkiln.graph.fuse import fuse
from netkiln.graph.kernels import Kernel, Repeat, Work
from netkiln.graph.plan import Plan, plan
from netkiln.graph.program import Program
from netkiln.graph.sizes import STEP, symbol, symbols
from netkiln.graph.tensor import Tensor

_SET_BY_RUNTIME = ["rows", "cursor", "turn"]
_LONG_KERNEL = 300_000  # multiply-adds for one row: microseconds, where a call takes nanoseconds


@dataclass
class Rendered:
    source: str
    plan: Plan
    unit: Unit
    symbols: list[str]  # in the order of the frame's sizes
    twins: list[str]  # the arrays that are updated, in the order of the frame's addresses
    preparing: int  # the first phases, which run only when one of the `sources` has been written to
    sources: list[str]
    has_long_kernels: bool


def cut_name(phase: int, job: int, axis: int) -> str:
    return f"cut{phase}_{job}_{axis}"


def parallel_name(phase: int) -> str:
    return f"parallel{phase}"


def render(program: Program, library: Library, splits: bool) -> Rendered:
    """With `splits`, threads share the work on each row."""
    program = lowered(without_dense_gradients(program), library)
    works = with_packing(fuse(program, True, takes_strides), steady_nodes(program), library)
    for work in works:
        if not work.by_rows:
            _flatten(cast(Kernel, work))
    steady, rest = set_apart(works)
    first, then = (plan(each, functools.cache(lambda work: can_chain(work, splits))) for each in (steady, rest))
    later = {each: range(len(first.phases) + at.start, len(first.phases) + at.stop) for each, at in then.shared.items()}
    planned = Plan(first.phases + then.phases, first.shared | later)
    twins = list(dict.fromkeys(place.setting.array for place, _ in program.updates))
    unit = Unit(library, {})
    used = {(a.buffer.name, a.buffer.kind): a.buffer for work in works for a in (*work.reads, *work.writes)}
    for name in twins:
        for kind in ("current", "next"):
            buffer = used.get((name, kind)) or replace(used[name, "next"], kind="current")
            unit.buffers[buffer] = len(unit.buffers)

    texts = [
        _job(Task(unit, job), [cut_name(number, index, axis) for axis in range(2)])
        for number, jobs in enumerate(planned.phases)
        for index, job in enumerate(jobs)
    ]
    unit.symbols.update(map(parallel_name, range(len(planned.phases))))
    names = _SET_BY_RUNTIME + sorted(unit.symbols - symbols(STEP, *FIRST, *COUNT) - set(_SET_BY_RUNTIME))
    places = {name: f"f->size[{i}]" for i, name in enumerate(names)}

    def resolved(text: str) -> str:
        return re.sub(r"\b[a-z]\w*", lambda word: places.get(word[0], word[0]), text)

    are_long = row_cost(rest) > _LONG_KERNEL * len(rest)
    source = with_prelude(
        *map(c_text, ("maths.h", "gather.h", "streaming.h", "jobs.h")),
        *(f"static __attribute__((noinline)) int {name}{text}\n" for text, name in unit.functions.items()),
        *job_table([resolved("\n".join(each)) for each in texts], are_long),
        resolved("\n".join(_phases(planned, len(first.phases)))),
    )
    sources = {each.buffer.name for work in steady for each in work.reads if each.buffer.kind == "bound"}
    return Rendered(source, planned, unit, names, twins, len(first.phases), sorted(sources), are_long)


def _phases(planned: Plan, preparing: int) -> list[str]:
    functions, calls, first = [], [], 0
    for number, jobs in enumerate(planned.phases):
        head = f"static void phase{number}(frame *f, long task, char *own)"
        functions += block(head, [f"nk_run_task(f, task, own, jobs + {first});"])
        calls.append(f"nk_run_phase(f, phase{number}, jobs + {first}, {len(jobs)}, {parallel_name(number)});")
        first += len(jobs)
    once = block("if (f->stale)", [*calls[:preparing], "f->stale = __atomic_load_n(&f->stop, __ATOMIC_SEQ_CST);"])
    return functions + block("void nk_step(frame *f)", once + calls[preparing:])


def _flatten(kernel: Kernel) -> None:
    """Merges the axes of plain element-wise work, so that it is cut evenly whatever its first axis was."""
    if kernel.core is None:
        kernel.shape, strides = collapse(kernel.shape, *(each.strides for each in (*kernel.reads, *kernel.writes)))
        merged = iter(strides)
        kernel.loads = {node: replace(a, shape=kernel.shape, strides=next(merged)) for node, a in kernel.loads.items()}
        kernel.stores = [(node, replace(a, shape=kernel.shape, strides=next(merged))) for node, a in kernel.stores]


def _job(task: Task, cuts: list[str]) -> list[str]:
    """The body of an `nk_job`."""
    lines, count = [], "1"
    for axis, extent in reversed(list(enumerate(extents(task.job)))):
        whole, cut = task.number(extent), task.number(symbol(cuts[axis]))
        pieces = f"nk_pieces({whole}, {cut})"
        position = "task" if count == "1" else f"task / {count}"
        lines.append(f"const long {FIRST[axis]} = {position} % {pieces} * {cut};")
        lines.append(f"const long {COUNT[axis]} = nk_min({cut}, {whole} - {FIRST[axis]});")
        count = pieces if count == "1" else f"{count} * {pieces}"
    for position_in_job, work in enumerate(task.job.works):
        task.position = position_in_job
        lines += _work(task, work)
    return [f"const long tasks = {count};", *block("if (task >= 0 && task < tasks)", lines), "return tasks;"]


def _work(task: Task, work: Work) -> list[str]:
    if isinstance(work, Repeat):
        body = [line for kernel in work.kernels for line in _work(task, kernel)]
        return block(f"for (long {STEP} = 0; {STEP} < {task.number(work.length)}; {STEP}++)", body)
    loads = {node: _share(task, access) for node, access in work.loads.items()}
    stores = [(node, _share(task, access)) for node, access in work.stores]
    lines = []
    if (core := work.core) is not None:
        # The core writes straight to a plain store of its own value; otherwise to memory that stays in the cache.
        plain = [
            i for i, (node, a) in enumerate(work.stores) if node is core and a.is_dense and a.buffer.kind != "next"
        ]
        result = stores.pop(plain[0])[1] if plain else task.temporary(stores[0][1].shape, core.dtype)
        lines = CORES[core.op](task, core, work.operands, result)
        loads[core] = result
    if stores and outgrows_cache(work.writes):
        return lines + task.call(streaming_function(loads, stores))
    return lines + (_maths(task, loads, stores, work not in task.job.works) if stores else [])


def _maths(task: Task, loads: dict[Tensor, Access], stores: list[tuple[Tensor, Access]], repeated: bool) -> list[str]:
    """In a repeat a task's share is small, so what one loop leaves for the next stays in the cache."""
    late, needed = second_stage(loads, [value for value, _ in stores])
    if not (repeated and late):
        return task.call(map_function(loads, stores))
    early = [(value, access) for value, access in stores if value not in late]
    known = dict(early) | loads
    early += [(each, task.temporary(stores[0][1].shape, each.dtype)) for each in needed if each not in known]
    known = dict(early) | loads
    second = map_function({each: known[each] for each in needed}, [each for each in stores if each[0] in late])
    return task.call(map_function(loads, early)) + task.call(second)


def _share(task: Task, access: Access) -> Access:
    for cut, axis in enumerate(task.axes):
        access = task.share(access, axis, cut)
    return access
