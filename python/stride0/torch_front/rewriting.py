"""Writes the graphs that run: the whole one, which calls its subgraphs, and each of those."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch

from stride0.torch_front.nodes import Node, name_of
from stride0.torch_front.partition import Subgraph

# A tensor's methods of these names take the ops' arguments, and a third of their time to call.
_METHODS = {"view", "expand", "t", "transpose.int", "permute", "unsqueeze", "addmm", "mm", "bmm"}


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    inputs: Sequence[Node]


def in_pytorch(subgraph: Subgraph, inputs: Sequence[Node]) -> Callable[..., Any]:
    """A function of `inputs` that gives the subgraph's outputs."""
    graph = torch.fx.Graph()
    copies = {node: graph.placeholder(f"input{index}") for index, node in enumerate(inputs)}
    for node in subgraph.all_nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        copies[node].meta = {}
    graph.output([copies[node] for node in subgraph.outputs])
    module = cache(partial(torch.fx.GraphModule, torch.nn.Module(), graph))  # seldom needed
    return lambda *arguments: module().forward(*arguments)


def _steps(graph: Any, calls: Mapping[Subgraph, Call], optional: Collection[Node]) -> list[Any]:
    """Nodes and subgraphs, in the order to run them."""
    subgraph_of = {node: subgraph for subgraph in calls for node in subgraph.nodes}
    places: dict[Any, float] = {node: place for place, node in enumerate(graph.nodes)}
    places |= {node: places[subgraph.anchor] for node, subgraph in subgraph_of.items()}
    # By when each is needed. A subgraph that runs early brings the views that it reads forward.
    deadlines: dict[Node, float] = {}

    def need(nodes: Sequence[Node], place: float) -> None:
        deadlines.update({node: min(place, deadlines.get(node, place)) for node in nodes})

    for subgraph, call in calls.items():
        need(call.inputs, places[subgraph.anchor] - 0.5)
    for node in reversed(graph.nodes):
        if node not in subgraph_of and (node in deadlines or node not in optional):
            need([node], places[node])
            need(node.all_input_nodes, deadlines[node])
    nodes = [node for node in graph.nodes if node in deadlines and node not in subgraph_of]
    for node in nodes:  # a view of a subgraph's result waits for it
        places[node] = max([deadlines[node], *(places[own] for own in node.all_input_nodes)])
    places |= {subgraph: places[subgraph.anchor] for subgraph in calls}
    return sorted([*calls, *nodes], key=places.__getitem__)


def rewritten(
    module: Any, calls: Mapping[Subgraph, Call], optional: Collection[Node]
) -> Callable[[list[Any]], Any]:
    """Leaves out the nodes of `optional` that nothing reads.

    The function takes its arguments out of a list, so that each is freed after its last use.
    """
    new = torch.fx.Graph()
    arguments = new.placeholder("arguments")
    copies = {
        node: new.call_function(operator.getitem, (arguments, index))
        for index, node in enumerate(module.graph.find_nodes(op="placeholder"))
    }
    new.call_method("clear", (arguments,))
    for step in _steps(module.graph, calls, optional):
        if isinstance(step, Subgraph):
            call = calls[step]
            results = new.call_function(call.function, tuple(copies[own] for own in call.inputs))
            for index, output in enumerate(step.outputs):
                copies[output] = new.call_function(operator.getitem, (results, index))
        elif step.op != "placeholder":
            copy = copies[step] = new.node_copy(step, copies.__getitem__)
            if step.target is not operator.getitem and (name := name_of(step)) in _METHODS:
                copy.op, copy.target = "call_method", name.split(".")[0]
    function: Any = partial(torch.fx.GraphModule(module, new).forward)
    function._boxed_call = True
    return function  # type: ignore[no-any-return]
