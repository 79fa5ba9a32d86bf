"""Finds regions: the largest connected sets of supported ops that can each run as one call."""

import operator
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import torch
from networkx.utils import UnionFind

from stride0.torch_front.layouts import order_of
from stride0.torch_front.module import UnsupportedError
from stride0.torch_front.rules import HEAVY
from stride0.torch_front.symbols import Node, Symbols
from stride0.torch_front.translation import Translation, is_fill, is_view, name_of

_HEAVY_WORK = ("mm", "addmm", "bmm", "baddbmm", "convolution", "_scaled_dot_product")


@dataclass(eq=False)
class Region:
    nodes: list[Node]
    inlined: set[Node] = field(default_factory=set)  # views and fills, which others may use too
    outputs: list[Node] = field(default_factory=list)


class Partition:
    """A node's *level* counts the ops of PyTorch's that must run before it, one after another."""

    def __init__(self, graph: Any, symbols: Symbols) -> None:
        self.reasons: dict[Node, str] = {}  # for the ops that are left to PyTorch
        self._nodes = list(graph.nodes)
        self._work: set[Node] = set()
        self._light: set[Node] = set()
        for node in self._nodes:
            self._classify(node, symbols)
        self.levels: dict[Node, int] = defaultdict(int)
        for node in self._nodes:
            is_ours = node in self._work or node in self._light
            # What needs only numbers, such as a product of extents, waits for nothing new.
            waits = not is_ours and any(
                _holds_tensors(own) and own.op != "placeholder" for own in node.all_input_nodes
            )
            self.levels[node] = (
                max((self.levels[own] for own in node.all_input_nodes), default=0) + waits
            )
        for group in sorted(self._groups(), key=lambda own: -self.levels[own[0]]):
            self._postpone(group)
        self.regions = [
            self._region_of(group) for group in self._groups() if self._is_worth_a_call(group)
        ]

    def _classify(self, node: Node, symbols: Symbols) -> None:
        if node.op != "call_function" or not _holds_tensors(node):
            return
        if node.target is operator.getitem:
            for kind in (self._work, self._light):
                if node.args[0] in kind:
                    kind.add(node)
            return
        try:
            if name_of(node).startswith(_HEAVY_WORK):
                raise UnsupportedError("it is a matrix product, a convolution or attention")
            Translation([node], (), symbols)
            for tensor in () if is_view(node) else _tensors_of(node):
                order_of(tensor)
        except UnsupportedError as error:
            self.reasons[node] = str(error)
            return
        (self._light if is_view(node) or is_fill(node) else self._work).add(node)

    def _base_of(self, node: Node) -> Node:
        while node in self._light and is_view(node):
            node = node.args[0]
        return node

    def _users_of(self, node: Node) -> list[Node]:
        """Through its views."""
        return [
            last
            for user in node.users
            for last in (self._users_of(user) if user in self._light and is_view(user) else [user])
        ]

    def _groups(self) -> list[list[Node]]:
        sets = UnionFind()
        work = [node for node in self._nodes if node in self._work]
        for node in work:
            for source in map(self._base_of, node.all_input_nodes):
                if source in self._work and self.levels[source] == self.levels[node]:
                    sets.union(source, node)
        groups = defaultdict(list)
        for node in work:
            groups[sets[node]].append(node)
        return list(groups.values())

    def _postpone(self, group: list[Node]) -> None:
        """A group that only later ones read joins the first of them, which saves storing it."""
        users = {user for node in group for user in self._users_of(node)} - set(group)
        if users and users <= self._work:
            self.levels.update(dict.fromkeys(group, min(self.levels[user] for user in users)))

    def _is_worth_a_call(self, group: list[Node]) -> bool:
        if len(group) > 1 or name_of(group[0]) in HEAVY:
            return True
        self.reasons[group[0]] = "there is nothing beside it to fuse it with"
        return False

    def _region_of(self, group: list[Node]) -> Region:
        members = set(group)
        region = Region(group)
        for node in self._light:
            base = self._base_of(node)
            if base in members or (base in self._light and is_fill(base)):
                region.inlined.add(node)
        region.outputs = [
            node for node in group if any(user not in members for user in self._users_of(node))
        ]
        return region


def _tensors_of(node: Node) -> list[Any]:
    own = node.meta.get("val")
    return [
        part
        for part in (own if isinstance(own, tuple | list) else [own])
        if isinstance(part, torch.Tensor)
    ]


def _holds_tensors(node: Node) -> bool:
    return bool(_tensors_of(node))
