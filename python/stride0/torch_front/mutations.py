"""A graph changes an input by computing its new value, and copying that into it at the end.

A subgraph writes such a value straight into the input, if nothing needs the old one afterwards.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from stride0.torch_front.module import shape_of
from stride0.torch_front.nodes import Node, is_final_copy, storage_of
from stride0.torch_front.partition import Subgraph
from stride0.torch_front.rules import example


def _strides(node: Node) -> list[str]:
    return list(map(str, example(node).stride()))


def destinations(graph: Any, subgraphs: Iterable[Subgraph]) -> dict[Node, Node]:
    """For some outputs of the subgraphs, the final copy that they make needless."""
    copies = list(filter(is_final_copy, graph.nodes))
    if not copies:
        return {}
    subgraph_of = {node: subgraph for subgraph in subgraphs for node in subgraph.nodes}
    places = {node: place for place, node in enumerate(graph.nodes)}
    sharers = defaultdict(list)
    for node in graph.nodes:
        if not is_final_copy(node):
            sharers[storage_of(node)].append(node)

    def readers(node: Node) -> set[Node]:
        alike = sharers[storage_of(node)]
        return {user for own in alike for user in own.users} - set(alike)

    def is_done_by(node: Node, subgraph: Subgraph) -> bool:
        """Whether its own subgraph runs, or PyTorch runs it where it stands."""
        own = subgraph_of.get(node)
        latest = max(places[node], places[own.anchor if own else node])
        return own is subgraph or latest < places[subgraph.anchor]

    found = {}
    for copy in copies:
        target, value = copy.args[:2]
        if value not in subgraph_of or value in found or storage_of(target) is None:
            continue
        old, new = example(target), example(value)
        others = readers(value) - {copy}
        if (
            (shape_of(old), old.dtype) == (shape_of(new), new.dtype)
            and sum(own.op == "placeholder" for own in sharers[storage_of(target)]) == 1
            and all(is_done_by(own, subgraph_of[value]) for own in readers(target) - {copy})
            and all(own.op != "output" for own in others)
            and (_strides(target) == _strides(value) or others <= set(subgraph_of[value].nodes))
        ):
            found[value] = copy
    return found
