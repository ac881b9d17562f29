"""A network's connections in a form that can be changed. Every change leaves a graph that `nk.Model` would take."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from netkiln.errors import OptionError
from netkiln.layers.wiring import LayerCall, SitePath, ValueRef, Wiring
from netkiln.network.architecture import InputSpec, check_names


@dataclass(eq=False)
class Vertex:
    """An input, an output, or one call of a layer."""

    node: Any = None  # of a call: its layer's, in the tree
    sources: list["Outlet"] = field(default_factory=list)
    takes_list: bool = False
    port: InputSpec = InputSpec(())  # noqa: RUF009 (it cannot change; of an output, only the name counts)

    @property
    def is_join(self) -> bool:
        """Whether it does nothing but merge its sources."""
        return self.node is not None and self.node.layer.joins and not self.node.layer.nests


class Outlet(NamedTuple):
    vertex: Vertex
    key: int | str | None = None  # which of its values, if it gives several


class Links:
    """`keeps_names` says that the output's name matters even if there is only one input and one output."""

    def __init__(
        self,
        inputs: Sequence[InputSpec],
        nodes: Sequence[Any],
        wiring: Wiring,
        outputs: Sequence[str],
        keeps_names: bool,
    ) -> None:
        self.inputs, self.keeps_names = [Vertex(port=each) for each in inputs], keeps_names
        values = list(self.inputs)
        for number, (layer, given) in enumerate(wiring.calls):
            sources = [Outlet(values[value], key) for value, key in wiring.sources_of(number)]
            values.append(Vertex(nodes[layer], sources, isinstance(given, list)))
        self.calls = values[len(inputs) :]
        self.outputs = [
            Vertex(None, [Outlet(values[value], key)], port=InputSpec((), name))
            for name, (value, key) in zip(outputs, wiring.outputs, strict=True)
        ]
        self.first_names = {each: each.port.name for each in (*self.inputs, *self.outputs)}
        self._shared: defaultdict[SitePath, list[tuple[Any, SitePath]]] = defaultdict(list)
        for later, first in wiring.shared:
            for each in [later] if self._shared[first] else [first, later]:
                self._shared[first].append((nodes[int(each[0])], each[1:]))

    @property
    def takers(self) -> list[Vertex]:
        return [*self.calls, *self.outputs]

    def calls_of(self, node: Any) -> list[Vertex]:
        return [each for each in self.calls if each.node is node]

    def outlet(self, vertex: Vertex) -> Outlet:
        """The first of its values that is in use."""
        return next(source for each in self.takers for source in each.sources if source.vertex is vertex)

    def insert_before(self, taker: Vertex, source: int, node: Any) -> Vertex:
        new = Vertex(node, [taker.sources[source]])
        taker.sources[source] = Outlet(new)
        self.calls.insert(self.takers.index(taker) if taker.node else len(self.calls), new)
        return new

    def insert_after(self, vertex: Vertex, node: Any) -> Vertex:
        """All that took its value take the new layer's."""
        new = Vertex(node, [outlet := self.outlet(vertex)])
        for each in self.takers:
            each.sources = [Outlet(new) if source == outlet else source for source in each.sources]
        self.calls.insert(self.calls.index(vertex) + 1 if vertex.node else 0, new)
        return new

    def join(self, one: Vertex, other: Vertex, node: Any) -> Vertex:
        """What the two give is merged, and goes on in place of `other`'s; or of `one`'s, if that comes from `other`."""
        if one is other:
            raise OptionError("A join takes two different layers. Choose another one to join it with.")
        one, other = (other, one) if other in self._leading_to([one]) else (one, other)
        added = self.outlet(one)
        extends = other.is_join and type(other.node.layer) is type(node.layer) and not node.layer.exactly_two
        merge = other if extends else self.insert_after(other, node)
        merge.sources, merge.takes_list = [*merge.sources, added], True
        return merge

    def add_input(self, port: InputSpec, taker: Vertex, source: int, node: Any) -> Vertex:
        """It is merged with that source of `taker`, by `node` unless the taker is a join itself."""
        check_names("inputs and outputs", [*self._names(), port.name])
        self.inputs.append(new := Vertex(port=port))
        merge = taker if taker.is_join and not taker.node.layer.exactly_two else self.insert_before(taker, source, node)
        merge.sources, merge.takes_list = [*merge.sources, Outlet(new)], True
        return new

    def add_output(self, name: str, vertex: Vertex, nodes: Sequence[Any]) -> None:
        """Through a chain of new layers."""
        check_names("inputs and outputs", [*self._names(), name])
        outlet = self.outlet(vertex)
        for node in nodes:
            self.calls.append(Vertex(node, [outlet]))
            outlet = Outlet(self.calls[-1])
        self.outputs.append(Vertex(None, [outlet], port=InputSpec((), name)))

    def rename(self, vertex: Vertex, name: str) -> None:
        if name != vertex.port.name:
            check_names("inputs and outputs", [*self._names(), name])
            vertex.port = vertex.port._replace(name=name)
            self.keeps_names |= vertex in self.outputs

    def remove(self, vertex: Vertex) -> None:
        """A layer's first source takes its place. What then leads to no output, or comes from no input, goes too."""
        if vertex.node:
            self.calls.remove(vertex)
            for each in self.takers:
                each.sources = [vertex.sources[0] if source.vertex is vertex else source for source in each.sources]
            return
        ports, kind = (self.inputs, "input") if vertex in self.inputs else (self.outputs, "output")
        if len(ports) == 1:
            raise OptionError(f"A network needs an {kind}, and this is its only one.")
        ports.remove(vertex)
        gone = {vertex}
        for each in self.takers:
            left = [source for source in each.sources if source.vertex not in gone]
            if not left or (each.sources[0].vertex in gone and not each.is_join):
                gone.add(each)
            else:
                self._give(each, left)
        self.calls, self.outputs = ([x for x in each if x not in gone] for each in (self.calls, self.outputs))
        if not self.outputs:
            raise OptionError(f"Every output needs the input {vertex.port.name}. Remove what it is joined with first.")

    def cut(self, taker: Vertex, source: int) -> None:
        """Removes one of several arrows into a layer."""
        self._give(taker, [each for i, each in enumerate(taker.sources) if i != source])

    def _give(self, taker: Vertex, sources: list[Outlet]) -> None:
        is_alone, taker.sources = len(sources) == 1 < len(taker.sources), sources
        if is_alone and taker.is_join:
            self.remove(taker)
        elif is_alone:
            taker.takes_list = False

    def settle(self) -> list[Any]:
        """Drops what leads to no output, and puts each call after its sources. Returns the layers' nodes in order."""
        needed = self._leading_to(self.outputs)
        self.inputs, calls = ([x for x in each if x in needed] for each in (self.inputs, self.calls))
        waiting, takers = dict[Vertex, int](), defaultdict[Vertex, list[int]](list)
        for number, each in enumerate(calls):
            sources = {source.vertex for source in each.sources if source.vertex.node}
            waiting[each] = len(sources)
            for source in sources:
                takers[source].append(number)
        # As near to the present order as can be, since that decides the first weights.
        ready, self.calls = [number for number, each in enumerate(calls) if not waiting[each]], []
        while ready:
            self.calls.append(done := calls[heapq.heappop(ready)])
            for number in takers[done]:
                waiting[calls[number]] -= 1
                if not waiting[calls[number]]:
                    heapq.heappush(ready, number)
        return [*dict.fromkeys(each.node for each in self.calls)]

    def wiring(self) -> Wiring:
        positions = {node: i for i, node in enumerate(self.settle())}
        numbers = {each: i for i, each in enumerate([*self.inputs, *self.calls])}

        def sources(vertex: Vertex) -> list[ValueRef]:
            return [ValueRef(numbers[each], key) for each, key in vertex.sources]

        calls = (LayerCall(positions[x.node], sources(x) if x.takes_list else sources(x)[0]) for x in self.calls)
        groups = [[(positions[x], *rest) for x, rest in each if x in positions] for each in self._shared.values()]
        is_named = self.keeps_names or len(self.inputs) + len(self.outputs) > 2
        return Wiring(
            len(self.inputs),
            tuple(calls),
            tuple(sources(each)[0] for each in self.outputs),
            tuple(each.port.name for each in self.outputs) if is_named else None,
            tuple((later, each[0]) for each in groups for later in each[1:]),
        )

    def _names(self) -> list[str]:
        return [*dict.fromkeys(each.port.name for each in (*self.inputs, *self.outputs))]

    def _leading_to(self, ends: Sequence[Vertex]) -> set[Vertex]:
        found, waiting = set[Vertex](), list(ends)
        while waiting:
            if (each := waiting.pop()) not in found:
                found.add(each)
                waiting += (source.vertex for source in each.sources)
        return found
