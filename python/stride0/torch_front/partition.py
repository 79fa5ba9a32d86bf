"""Finds subgraphs: connected sets of supported ops that can each run as one call.

PyTorch's ops stay where they are. A subgraph runs where its last op stood, so its other ops wait
until then. They wait only where no effect shows it, and where it costs little memory.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from stride0.torch_front.classifying import Kinds, is_heavy_work
from stride0.torch_front.nodes import (
    Node,
    bytes_of,
    changes_an_input,
    is_the_callers,
    name_of,
    tensors_of,
    writes_in_place,
)
from stride0.torch_front.rules import RAISING
from stride0.torch_front.scratch import Scratch

# Of a subgraph's ops and their operands. It bounds the parameters, and the time to compile.
_MOST_WEIGHT = 1000
# How many of its largest tensor a subgraph may store: three, and small values beside them.
_MOST_STORED = 3.5
# The same for the inputs that it holds beside its results, where eager has one or the other.
_MOST_HELD = 4
# A group that holds more memory than it saves waits for no more of PyTorch's ops than this.
_SHORT_WAIT = 2


@dataclass(eq=False)
class Subgraph:
    nodes: list[Node]
    all_nodes: list[Node]  # with the views and fills that it computes, which others may use too
    inputs: list[Node]
    outputs: list[Node]
    anchor: Node  # it runs where this one stood


@dataclass(eq=False)
class _Group:
    nodes: list[Node]
    place: int
    weight: int
    raises: bool
    stored: list[Node]
    largest: int  # the bytes of its largest result
    spent_bytes: int  # of the inputs that nothing needs afterwards
    result_bytes: int  # of those that PyTorch reads
    is_open: bool = True  # until something else reads it
    advanced_bytes: int = 0  # what it adds by running ops before their time


class Partition:
    """A *place* is a position in the graph."""

    def __init__(self, graph: Any, kinds: Kinds) -> None:
        self._kinds = kinds
        self._nodes = list(graph.nodes)
        self._places = {node: place for place, node in enumerate(self._nodes)}
        self._readers = kinds.readers
        self._scratch = Scratch(kinds, self._places)
        self._earliest = dict(self._places)  # a view may be taken as soon as its base is there
        for node in self._nodes:
            if node in kinds.light and node not in kinds.filled:
                self._earliest[node] = max(map(self._earliest.__getitem__, node.all_input_nodes))
        self._group_of: dict[Node, _Group] = {}
        self._last_readers: dict[Node, Node] = {}
        self._last_write = self._last_effect = -1
        self._writes_before: list[int] = []
        # The places of the latest ops and subgraphs that made tensors.
        self._allocations = deque([-1] * (_SHORT_WAIT + 1), _SHORT_WAIT + 1)
        for place, node in enumerate(self._nodes):
            self._writes_before.append(self._last_write)
            if node in kinds.work:
                self._take(node, place)
            elif node not in kinds.light:
                self._pass(node, place)
        for group in self._groups():
            self._advance(group)
        self.subgraphs: list[Subgraph] = []
        for group in self._groups():
            first = group.nodes[0]
            count = sum(node.target is not operator.getitem for node in group.nodes)
            if count > 1 or changes_an_input(first) or kinds.races.wins_alone(first):
                self.subgraphs.append(self._subgraph_of(group))
            else:
                kinds.reasons[first] = "there is nothing beside it to fuse it with"

    def _groups(self) -> list[_Group]:
        return sorted(set(self._group_of.values()), key=lambda group: group.place)

    def _groups_read_by(self, nodes: Iterable[Node]) -> list[_Group]:
        sources = (own for node in nodes for own in self._kinds.sources_of(node))
        return list(dict.fromkeys(self._group_of[own] for own in sources if own in self._group_of))

    def _fit_together(self, earlier: _Group, later: _Group) -> bool:
        if earlier.weight + later.weight > _MOST_WEIGHT:
            return False
        largest = max(earlier.largest, later.largest)
        spent, results = (
            earlier.spent_bytes + later.spent_bytes,
            earlier.result_bytes + later.result_bytes,
        )
        if min(spent, results) > _MOST_HELD * largest:
            return False
        newest = self._nodes[later.place]
        scratch = self._scratch.bytes_beyond_eager(earlier.stored, later.stored, newest)
        return scratch <= _MOST_STORED * largest

    def _merge(self, part: _Group, whole: _Group) -> None:
        whole.nodes += part.nodes
        whole.weight += part.weight
        whole.stored += part.stored
        whole.largest = max(whole.largest, part.largest)
        whole.spent_bytes += part.spent_bytes
        whole.result_bytes += part.result_bytes
        whole.raises |= part.raises
        self._group_of.update(dict.fromkeys(part.nodes, whole))

    def _pass(self, node: Node, place: int) -> None:
        """Notes an op of PyTorch's."""
        for group in self._groups_read_by([node]):
            group.is_open = False
        if node.op != "call_function" or node.target is operator.getitem:
            return
        if writes_in_place(node):
            self._last_write = place
        if node.is_impure() or (tensors_of(node) and not is_heavy_work(node)):
            self._last_effect = place  # it may draw numbers, or raise an error of its own
        if tensors_of(node):
            self._allocations.append(place)

    def _take(self, node: Node, place: int) -> None:
        if node in self._group_of:
            return
        nodes = [node, *(user for user in node.users if user.target is operator.getitem)]
        weight = len(nodes) + len(node.all_input_nodes)
        stored = [own for own in nodes if own in self._scratch.stored]
        spent = sum(
            bytes_of(own) for own in self._kinds.sources_of(node) if self._is_spent_by(node, own)
        )
        results = sum(
            bytes_of(own) for own in nodes if not self._kinds.work.issuperset(self._readers[own])
        )
        raises = name_of(node) in RAISING
        own = _Group(nodes, place, weight, raises, stored, bytes_of(node), spent, results)
        self._group_of.update(dict.fromkeys(nodes, own))
        sources = [group for group in self._groups_read_by([node]) if group.is_open]
        for group in sorted(sources, key=lambda source: -source.place):
            if self._fit_together(group, own) and self._can_wait(group):
                own = self._joined(group, own, place)
            else:
                group.is_open = False
                self._allocations.append(place - 1)
        for group in self._siblings_of(node, own):
            if group.is_open and self._fit_together(group, own) and self._can_wait(group):
                own = self._joined(group, own, place)

    def _is_spent_by(self, node: Node, source: Node) -> bool:
        is_inner = source in self._group_of and self._group_of[source].is_open
        return self._readers[source][-1] is node and not is_inner and not is_the_callers(source)

    def _joined(self, first: _Group, second: _Group, place: int) -> _Group:
        part, whole = sorted((second, first), key=lambda either: either.weight)
        self._merge(part, whole)
        whole.place = place
        return whole

    def _siblings_of(self, node: Node, own: _Group) -> list[_Group]:
        """Those that last read its large operands, so that one pass may serve both."""
        large = [each for each in self._kinds.sources_of(node) if 2 * bytes_of(each) >= own.largest]
        readers = [self._last_readers[each] for each in large if each in self._last_readers]
        self._last_readers |= dict.fromkeys(large, node)
        return [
            group
            for group in dict.fromkeys(map(self._group_of.__getitem__, readers))
            if group is not own
        ]

    def _bytes_freed_by(self, group: _Group, place: int) -> int:
        """Of the results of other ops, those that only this group needs after `place`."""

        def is_needed_later(node: Node) -> bool:
            others = (own for own in reversed(self._readers[node]) if own not in members)
            return self._places.get(next(others, None), -1) > place

        members = set(group.nodes)
        sources = {own for node in members for own in self._kinds.sources_of(node)} - members
        return sum(
            bytes_of(own)
            for own in sources
            if own.op == "call_function" and not is_needed_later(own)
        )

    def _can_wait(self, group: _Group) -> bool:
        if group.place < self._last_write or (group.raises and group.place < self._last_effect):
            return False
        latest = self._allocations[-1]
        if latest <= group.place:
            return True

        # Eager would have freed the inputs that are held, and would hold the results instead.
        held = self._bytes_freed_by(group, latest)
        saved = sum(
            bytes_of(node)
            for node in group.nodes
            if any(self._places[reader] > latest for reader in self._readers[node][-1:])
        )
        return held <= saved * (2 if self._allocations[0] < group.place else 1)

    def _advance(self, group: _Group) -> None:
        """A group joins the last one that it reads, if it can run there and adds little memory."""
        others = [own for own in self._groups_read_by(group.nodes) if own is not group]
        if group.raises or not others:
            return
        host = max(others, key=lambda own: own.place)
        if not self._fit_together(host, group) or self._writes_before[group.place] > host.place:
            return

        def is_member(node: Node) -> bool:
            return self._group_of.get(node) in (group, host)

        advanced = host.advanced_bytes + sum(map(bytes_of, self._outputs_of(group)))
        advanced -= self._bytes_freed_by(group, host.place)
        _, inputs = self._surroundings(group.nodes, is_member)
        if 2 * advanced <= host.largest and all(self._earliest[own] < host.place for own in inputs):
            host.advanced_bytes = advanced
            self._merge(group, host)

    def _outputs_of(self, group: _Group) -> list[Node]:
        return [
            node
            for node in group.nodes
            if any(self._group_of.get(reader) is not group for reader in self._readers[node])
        ]

    def _surroundings(
        self, nodes: list[Node], is_member: Callable[[Node], bool]
    ) -> tuple[list[Node], list[Node]]:
        """The views and fills that are computed with `nodes`, and the inputs of all these."""
        inlined, inputs, seen, waiting = [], [], set(nodes), list(nodes)
        while waiting:
            for own in waiting.pop().all_input_nodes:
                if own in seen or is_member(own):
                    continue
                seen.add(own)
                if own in self._kinds.filled or is_member(self._kinds.origins.get(own)):
                    inlined.append(own)
                    waiting.append(own)
                else:
                    inputs.append(own)
        return inlined, inputs

    def _subgraph_of(self, group: _Group) -> Subgraph:
        place_of = self._places.__getitem__
        group.nodes.sort(key=place_of)
        inlined, inputs = self._surroundings(group.nodes, set(group.nodes).__contains__)
        all_nodes = sorted([*group.nodes, *inlined], key=place_of)
        return Subgraph(
            group.nodes, all_nodes, inputs, self._outputs_of(group), self._nodes[group.place]
        )
