"""Planning: sorts kernels into phases of independent jobs, and lets buffers share memory."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from netkiln.graph.access import Buffer
from netkiln.graph.kernels import Work
from netkiln.graph.sizes import evaluate, product

ALIGNMENT = 64  # bytes: a cache line, and the widest vector
ITEM_BYTES = {"bool": 4, "int32": 4, "float32": 4, "float64": 8}  # a bool as wide as a float vectorises beside it


@dataclass(eq=False)
class Job:
    """One kernel, or a chain of kernels that a task runs from end to end on its own block of rows."""

    works: list[Work]
    chained: bool
    private: dict[Buffer, range] = field(default_factory=dict)  # used by this chain alone: the works that it lasts


@dataclass(eq=False)
class Plan:
    """No job needs another of its own phase, so a phase's jobs can run in any order or all at once."""

    phases: list[list[Job]]
    shared: dict[Buffer, range]  # scratch for whole batches: the phases that it lasts


def plan(works: Sequence[Work], can_chain: Callable[[Work], bool]) -> Plan:
    """Puts each work in the earliest phase that it can have."""
    phase_of: dict[Work, int] = {}
    for work in works:
        phase_of[work] = max(
            (phase_of[each] + (not _follows_by_rows(work, each, can_chain)) for each in work.after), default=0
        )
    _join_first_chain(works, phase_of, can_chain)
    phases = []
    for number in range(max(phase_of.values(), default=-1) + 1):
        members = [work for work in works if phase_of[work] == number]
        chain = [work for work in members if can_chain(work)]
        phases.append([Job(chain, True)] * bool(chain) + [Job([each], False) for each in members if each not in chain])

    uses: defaultdict[Buffer, list[tuple[int, Job, int]]] = defaultdict(list)
    for number, jobs in enumerate(phases):
        for job in jobs:
            for position, work in enumerate(job.works):
                for access in (*work.reads, *work.writes):
                    if access.buffer.kind == "scratch":
                        uses[access.buffer].append((number, job, position))
    shared = {}
    for buffer, found in uses.items():
        (first_phase, first_job, first), (last_phase, last_job, last) = found[0], found[-1]
        if first_job is last_job and first_job.chained:
            first_job.private[buffer] = range(first, last + 1)
        else:
            shared[buffer] = range(first_phase, last_phase + 1)
    return Plan(phases, shared)


def _join_first_chain(works: Sequence[Work], phase_of: dict[Work, int], can_chain: Callable[[Work], bool]) -> None:
    """Work that only the second phase's chain is waiting for joins that chain, and its results stay in the cache."""
    if not any(phase_of[work] == 1 and can_chain(work) for work in works):
        return
    users: defaultdict[Work, list[Work]] = defaultdict(list)
    for work in reversed(works):
        next_users = [each for each in users[work] if phase_of[each] <= 1]
        joins = (phase_of[each] == 1 and _follows_by_rows(each, work, can_chain) for each in next_users)
        if phase_of[work] == 0 and can_chain(work) and all(joins):
            phase_of[work] = 1
        for each in work.after:
            users[each].append(work)


def _follows_by_rows(work: Work, earlier: Work, can_chain: Callable[[Work], bool]) -> bool:
    made = {access.buffer for access in earlier.writes}
    return can_chain(work) and can_chain(earlier) and all(a.keeps_rows for a in work.reads if a.buffer in made)


def arrange(lifetimes: Mapping[Buffer, range], sizes: Mapping[str, int]) -> tuple[dict[Buffer, int], int]:
    """A byte offset for each buffer, and the bytes in all. Buffers that are never alive together may overlap."""

    def length(buffer: Buffer) -> int:
        needed = max(evaluate(product(buffer.shape), sizes), 0) * ITEM_BYTES[buffer.dtype]
        return -(-needed // ALIGNMENT) * ALIGNMENT

    spans: dict[Buffer, tuple[int, int]] = {}
    for buffer in sorted(lifetimes, key=length, reverse=True):
        life, needed, offset = lifetimes[buffer], length(buffer), 0
        rivals = (spans[b] for b in spans if lifetimes[b].start < life.stop and life.start < lifetimes[b].stop)
        for start, end in sorted(rivals):
            if offset + needed <= start:
                break
            offset = max(offset, end)
        spans[buffer] = (offset, offset + needed)
    return {buffer: start for buffer, (start, _) in spans.items()}, max((end for _, end in spans.values()), default=0)
