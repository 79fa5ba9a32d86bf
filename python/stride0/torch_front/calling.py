"""Calls a subgraph's function from a graph, and finds the memory for its results."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from stride0._call import Function
from stride0.arrays import strides_for, tensor_maker
from stride0.errors import CallError
from stride0.torch_front.layouts import order_of
from stride0.torch_front.module import shape_of
from stride0.torch_front.nodes import Node, is_reshape, name_of, readers_of
from stride0.torch_front.partition import Subgraph
from stride0.torch_front.rewriting import Call, in_pytorch
from stride0.torch_front.rules import example

_REMEMBERED_SHAPES = 1024
_GIVE_NEW_MEMORY = {"mm", "addmm", "bmm", "baddbmm", "convolution"}


class _IndexOutOfRangeError(CallError, IndexError):
    """Code that catches eager's error catches this too."""


def _has_its_memory_alone(node: Node) -> bool:
    while is_reshape(node) and len(node.args[0].users) == 1:
        node = node.args[0]
    return name_of(node) in _GIVE_NEW_MEMORY


def _donor_among(inputs: Sequence[Node], subgraph: Subgraph) -> int | None:
    """An input that nothing else reads can take the result. It is still in the cache."""
    # Autograd would forbid the caller to change a result that is a view.
    if len(subgraph.outputs) > 1 or any(
        own.op == "output" for own in readers_of(subgraph.outputs[0])
    ):
        return None
    result = example(subgraph.outputs[0])
    for index, node in enumerate(inputs):
        if (
            _has_its_memory_alone(node)
            and set(node.users) <= set(subgraph.nodes)
            and (shape_of(example(node)), example(node).dtype) == (shape_of(result), result.dtype)
        ):
            return index
    return None


def caller(
    function: Function,
    inputs: Sequence[Node],
    subgraph: Subgraph,
    targets: Sequence[Node],
    note: Callable[[Exception], None],
) -> Call:
    """`inputs` are the function's. Each output overwrites its target, if it has one.

    PyTorch runs a call that the function refuses, and `note` hears why.
    """
    function._adapter.watches_gradients = False  # PyTorch records them around the whole graph
    tensors = list(map(example, subgraph.outputs))
    orders = list(map(order_of, tensors))
    dtypes = [own.dtype for own in tensors]
    donor = None if any(targets) else _donor_among(inputs, subgraph)
    examples = list(map(example, inputs))
    varying = [
        i
        for i, own in enumerate(examples)
        if isinstance(own, torch.Tensor) and own._has_symbolic_sizes_strides
    ]
    numbers = [i for i, own in enumerate(examples) if isinstance(own, torch.SymInt)]
    # For each call's shapes, the first result's strides and what makes each result.
    layouts: dict[Any, tuple[tuple[int, ...], list[Callable[[], Any]]]] = {}

    count = len(inputs)
    all_inputs = list(dict.fromkeys([*inputs, *subgraph.inputs, *filter(None, targets)]))
    in_place = {i: all_inputs.index(own) for i, own in enumerate(targets) if own}
    run_in_pytorch = in_pytorch(subgraph, all_inputs)

    def run_subgraph(*all_arguments: Any) -> Any:
        arguments = all_arguments[:count]
        key = (*[arguments[i].shape for i in varying], *[arguments[i] for i in numbers])
        try:
            if (layout := layouts.get(key)) is None:
                if len(layouts) > _REMEMBERED_SHAPES:
                    layouts.clear()
                shapes = function.shapes(*arguments)
                makers = list(map(tensor_maker, shapes, orders, dtypes))
                layout = layouts[key] = strides_for(shapes[0], orders[0]), makers
            strides, makers = layout
            if donor is not None and arguments[donor].stride() == strides:
                return function(*arguments, out=[arguments[donor]])
            if not in_place:
                return function(*arguments, out=[make() for make in makers])
            out = [
                all_arguments[in_place[i]] if i in in_place else make()
                for i, make in enumerate(makers)
            ]
            return function(*arguments, out=out)
        except Exception as refusal:  # which leaves the donor as it was
            note(refusal)
            try:
                results = run_in_pytorch(*all_arguments)
            except IndexError as error:
                raise _IndexOutOfRangeError(f"{error}: {refusal}") from None
            for output, argument in in_place.items():
                all_arguments[argument].copy_(results[output])
            return results

    return Call(run_subgraph, all_inputs)
