"""Finds a graph's symbolic integers from its inputs, so that none needs an intermediate tensor."""

import operator
from contextlib import suppress
from functools import reduce
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import FloorDiv

from stride0.torch_front.module import Extent, UnsupportedError, extent_of
from stride0.torch_front.nodes import Node

_OPERATORS = {sympy.Add: operator.add, sympy.Mul: operator.mul, FloorDiv: operator.floordiv}


def _computes_an_integer(node: Node) -> bool:
    targets = torch.ops.aten.sym_size.int, *_OPERATORS.values()
    return node.target in targets and isinstance(node.meta.get("val"), torch.SymInt)


class Symbols:
    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._inputs = graph.find_nodes(op="placeholder")
        self._last = self._inputs[-1] if self._inputs else None
        self._nodes: dict[Extent, Node] = {}
        self.nodes: set[Node] = set()  # those that it has added, which stand before all ops
        for node in [node for node in graph.nodes if _computes_an_integer(node)]:
            with suppress(UnsupportedError):
                node.replace_all_uses_with(self.node_for(extent_of(node.meta["val"])))
                graph.erase_node(node)

    def node_for(self, extent: Extent) -> Node:
        if isinstance(extent, int | sympy.Integer):
            return int(extent)
        if extent not in self._nodes:
            self._nodes[extent] = self._find(extent)
        return self._nodes[extent]

    def _add(self, target: Any, value: Any, *arguments: Any) -> Node:
        with self._graph.inserting_after(self._last):
            node = self._last = self._graph.call_function(target, arguments)
        node.meta["val"] = value
        self.nodes.add(node)
        return node

    def _find(self, extent: Extent) -> Node:
        for node in self._inputs:
            own = node.meta.get("val")
            if isinstance(own, torch.SymInt) and extent_of(own) == extent:
                return node
            for axis, size in enumerate(own.shape if isinstance(own, torch.Tensor) else ()):
                if extent_of(size) == extent:
                    return self._add(torch.ops.aten.sym_size.int, size, node, axis)
        if (function := _OPERATORS.get(type(extent))) is None:
            raise UnsupportedError("one of its extents does not follow from the graph's inputs")

        def apply(*operands: Node) -> Node:
            values = (own if isinstance(own, int) else own.meta["val"] for own in operands)
            return self._add(function, function(*values), *operands)

        return reduce(apply, map(self.node_for, extent.args))
