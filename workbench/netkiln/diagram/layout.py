"""Where boxes and arrows go. igraph's layered layout puts them in lanes, which wind through the room like a road."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

Point = tuple[float, float]
_SCALES = (1.2, 1.1, 1.0, 0.92, 0.85, 0.78)  # below the last, the words cannot be read
_PAD, _LANE_GAP, _ROW_GAP, _TURN, _WIRE = 12, 14, 22, 16, 7


class Shape2D(NamedTuple):
    width: float
    height: float
    gap: float = 0  # that it needs after it, for the words on its arrows


class Route(NamedTuple):
    path: str
    label: Point
    tip: Point
    way: int  # 1 if it ends pointing to the right, or else -1


class Layout(NamedTuple):
    width: float
    height: float
    scale: float
    centres: list[Point]
    routes: list[Route]


class _Stop(NamedTuple):
    """A box, or where an arrow passes a rank."""

    rank: int
    lane: float
    shape: Shape2D


def laid_out(shapes: Sequence[Shape2D], edges: Sequence[tuple[int, int]], width: float, height: float) -> Layout:
    """Each box comes after those that it takes. The result is as large as fits; if none does, it is higher."""
    stops, chains = _in_lanes(shapes, edges)
    ranks: defaultdict[int, list[int]] = defaultdict(list)
    for i, each in sorted(enumerate(stops), key=lambda pair: pair[1][:2]):
        ranks[each.rank].append(i)
    across = _packed(stops, [*ranks.values()])
    widths = [max(stops[i].shape.width for i in rank) for rank in ranks.values()]
    gaps = [max(stops[i].shape.gap for i in rank) for rank in ranks.values()]
    wires = Counter(stops[i].rank for chain in chains for i in chain[:-1])  # that leave each rank
    margin = _PAD + _TURN + _WIRE * min(max(map(len, ranks.values())), 6)

    def wound(scale: float) -> tuple[float, float, list[list[int]], list[list[float]], float]:
        room = max(width / scale, max(widths) + 2 * margin)
        rows = _rows(widths, gaps, wires, room - 2 * _PAD)
        rows = rows if len(rows) == 1 else _rows(widths, gaps, wires, room - 2 * margin)
        spans = [
            [
                f(across[i] + s * stops[i].shape.height / 2 for r in row for i in ranks[r])
                for f, s in ((min, -1), (max, 1))
            ]
            for row in rows
        ]
        return scale, room, rows, spans, sum(high - low + _ROW_GAP for low, high in spans) + 2 * _PAD + 6 - _ROW_GAP

    # Of those that fit the largest is best, unless a little smaller one saves a turn.
    tried = [*map(wound, _SCALES)]
    fitting = [each for each in tried if each[0] * each[-1] <= height] or tried[-1:]
    scale, room, rows, spans, whole = max(fitting, key=lambda each: each[0] - 0.3 * min(len(each[2]), 2))

    lengths = [sum(widths[r] + gaps[r] for r in row) - gaps[row[-1]] for row in rows]
    longest, top = max(lengths), float(_PAD)
    left, right = (room - longest) / 2, (room + longest) / 2
    along, down, row_of = dict[int, float](), dict[int, float](), dict[int, int]()
    for number, (row, (low, high), length) in enumerate(zip(rows, spans, lengths, strict=True)):
        way, x = (-1, right) if number % 2 else (1, left)
        spare = (longest - length) / max(len(row) - 1, 1) * (row is not rows[-1])
        for rank in row:
            along[rank], row_of[rank] = x + way * widths[rank] / 2, number
            x += way * (widths[rank] + gaps[rank] + spare)
            # On the way back the lanes are mirrored, so that no two arrows cross in the turn.
            down |= {i: top + (high - across[i] if number % 2 else across[i] - low) for i in ranks[rank]}
        top += high - low + _ROW_GAP

    def route(chain: list[int]) -> Route:
        path, labels, turns = "", [], []
        for a, b in itertools.pairwise(chain):
            r, y, to_y = stops[a].rank, down[a], down[b]
            out, way = (-1 if row_of[each] % 2 else 1 for each in (r, r + 1))
            x, to_x = along[r] + out * widths[r] / 2, along[r + 1] - way * widths[r + 1] / 2
            path = (path or f"M{along[r] + out * stops[a].shape.width / 2:.1f},{y:.1f}") + f"H{x:.1f}"
            if out == way:
                middle = (x + to_x - 4 * way) / 2
                path += f"C{middle:.1f},{y:.1f} {middle:.1f},{to_y:.1f} {to_x - 8 * way:.1f},{to_y:.1f}"
                labels.append((middle, (y + to_y) / 2 - 6))
            else:
                inner = min(max(sum(down[i] > y for i in ranks[r]), sum(down[i] < to_y for i in ranks[r + 1])), 5)
                turn = (right if out > 0 else left) + out * (_TURN + _WIRE * inner + 4)
                path += f"H{turn - 10 * out:.1f}q{10 * out},0 {10 * out},10V{to_y - 10:.1f}q0,10 {-10 * out},10"
                turns.append((turn - 4 * out, (y + to_y) / 2 + 3 + 12 * inner))
        labels = [(along[stops[i].rank], down[i] - 5) for i in chain[1:-1]] or labels
        tip = along[r + 1] - way * stops[b].shape.width / 2
        return Route(f"{path}H{tip - 5 * way:.1f}", (labels or turns)[len(labels) // 2], (tip, to_y), way)

    centres = [(along[stops[i].rank], down[i]) for i in range(len(shapes))]
    return Layout(room, whole, min(scale, width / room), centres, [*map(route, chains)])


def _in_lanes(shapes: Sequence[Shape2D], edges: Sequence[tuple[int, int]]) -> tuple[list[_Stop], list[list[int]]]:
    """The boxes' stops and then the arrows'; and for each arrow, all the stops from its start to its end."""
    import igraph

    ranks = [0] * len(shapes)
    for a, b in sorted(edges, key=lambda edge: edge[1]):
        ranks[b] = max(ranks[b], ranks[a] + 1)
    for start in {a for a, _ in edges if not ranks[a]}:  # an input stands just before the first layer that takes it
        ranks[start] = min(ranks[b] for a, b in edges if a == start) - 1
    found = igraph.Graph(len(shapes), edges, directed=True).layout_sugiyama(layers=ranks)
    stops, chains = [_Stop(r, x, shape) for r, (x, _), shape in zip(ranks, found.coords, shapes, strict=True)], []
    for (a, b), passes in zip(edges, found.edge_routing, strict=True):
        chains.append([a, *range(len(stops), len(stops) + len(passes)), b])
        stops += [_Stop(ranks[a] + i, x, Shape2D(0, 0)) for i, (x, _) in enumerate(passes, 1)]
    return stops, chains


def _packed(stops: Sequence[_Stop], ranks: list[list[int]]) -> dict[int, float]:
    """How far each stop is from the road's middle, in pixels. igraph takes an arrow to be as wide as a box."""
    across = {rank[0]: 0.0 for rank in ranks if len(rank) == 1}
    for is_narrow, group in itertools.groupby(ranks, lambda rank: len(rank) == 1):
        if is_narrow:
            continue
        part = list(group)
        boxes = [[i for i in rank if stops[i].shape.width] for rank in part]
        lanes = {i: stops[i].lane for rank in part for i in rank}
        for a, b in (pair for rank in part for pair in itertools.pairwise(rank)):
            lanes[b] = max(lanes[b], lanes[a] + 0.25)  # now and then igraph gives two stops one place
        if all(len(each) == 1 for each in boxes):  # one line of layers stays straight, and skips pass beside it
            lanes = {
                i: n - rank.index(box) for rank, (box,) in zip(part, boxes, strict=True) for n, i in enumerate(rank)
            }
        # Packed to either side; halfway between, a fork stands in the middle of its branches.
        one, other = (_pushed(stops, part, lanes, side) for side in (1, -1))
        found = {i: (one[lane] + other[lane]) / 2 for i, lane in lanes.items()}
        middles = [found[i] for each in boxes for i in each]
        across |= {i: y - (min(middles) + max(middles)) / 2 for i, y in found.items()}
    return across


def _pushed(stops: Sequence[_Stop], ranks: list[list[int]], lanes: dict[int, float], side: int) -> dict[float, float]:
    needs = defaultdict(list)
    for a, b in (pair for rank in ranks for pair in itertools.pairwise(rank[::side])):
        needs[lanes[b]].append((lanes[a], (stops[a].shape.height + stops[b].shape.height) / 2 + _LANE_GAP))
    at, reached = dict[float, float](), 0.0
    for lane in sorted(set(lanes.values()))[::side]:
        at[lane] = reached = max([reached, *(at.get(before, reached) + gap for before, gap in needs[lane])])
    return {lane: side * each for lane, each in at.items()}


def _rows(widths: Sequence[float], gaps: Sequence[float], wires: Counter[int], room: float) -> list[list[int]]:
    """A row ends where few arrows have to turn, if that leaves it more than half full."""
    rows, start = [], 0
    while start < len(widths):
        stop, used = start + 1, widths[start]
        while stop < len(widths) and (used := used + gaps[stop - 1] + widths[stop]) <= room:
            stop += 1
        if stop < len(widths):
            stop = min(range(stop, (start + stop) // 2, -1), key=lambda each: wires[each - 1])
        rows.append([*range(start, stop)])
        start = stop
    return rows
