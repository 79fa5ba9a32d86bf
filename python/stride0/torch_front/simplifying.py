"""Rewrites of a graph that leave less to do between its matrix products."""

import operator
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from stride0.torch_front.module import shape_of
from stride0.torch_front.rules import RULES, example
from stride0.torch_front.symbols import Node
from stride0.torch_front.translation import is_reshape, is_view, name_of

aten = torch.ops.aten
# A tensor's methods of these names take the ops' arguments, and a third of their time to call.
_METHODS = {"view", "expand", "t", "transpose.int", "permute", "unsqueeze", "addmm", "mm", "bmm"}


def _storage_of(node: Node) -> Any:
    own = node.meta.get("val")
    is_dense = isinstance(own, torch.Tensor) and own.layout == torch.strided
    return StorageWeakRef(own.untyped_storage()) if is_dense else None


def _merge_repeats(graph: Any) -> None:
    """PyTorch's own pass for this takes -0.0 for 0.0."""
    # The caller may write to a result, so each keeps its own memory.
    kept = {None, *map(_storage_of, graph.output_node().all_input_nodes)}
    firsts: dict[str, Node] = {}
    for node in list(graph.nodes):
        if name_of(node) in RULES and _storage_of(node) not in kept:
            first = firsts.setdefault(repr((node.target, node.args, node.kwargs)), node)
            if first is not node:
                node.replace_all_uses_with(first)
                graph.erase_node(node)


def _shorten_reshapes(graph: Any) -> None:
    for node in graph.nodes:
        if node.target is aten.view.default and is_reshape(node.args[0]):
            node.update_arg(0, node.args[0].args[0])
    graph.eliminate_dead_code()


def _is_read_only_by_our_ops(node: Node) -> bool:
    return all(
        name_of(user) in RULES and (not is_view(user) or _is_read_only_by_our_ops(user))
        for user in node.users
    )


def _take_bias(graph: Any, product: Node) -> None:
    """`addmm` first fills its result with the bias, which the next region can add for nothing."""
    bias, *factors = product.args
    result, last = example(product), product
    if len(product.users) == 1 and is_reshape(user := next(iter(product.users))):
        last = user
    if (
        product.kwargs
        or result.dtype not in (torch.float32, torch.float64)  # others would round twice
        or result.device.type != "cpu"
        or example(bias).ndim != 1
        or shape_of(example(last))[-1:] != shape_of(result)[-1:]
        or not _is_read_only_by_our_ops(last)
    ):
        return
    product.target, product.args = aten.mm.default, tuple(factors)
    with graph.inserting_after(last):
        total = graph.call_function(aten.add.Tensor, (last, bias))
    total.meta["val"] = example(last)
    last.replace_all_uses_with(total, lambda user: user is not total)


def _writes_in_place(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def simplify(graph: Any) -> None:
    graph.eliminate_dead_code()
    if any(_writes_in_place(node) for node in graph.nodes):
        return
    _merge_repeats(graph)
    _shorten_reshapes(graph)
    for product in graph.find_nodes(op="call_function", target=aten.addmm.default):
        _take_bias(graph, product)


def call_directly(graph: Any) -> None:
    for node in graph.nodes:
        if node.target is not operator.getitem and (name := name_of(node)) in _METHODS:
            node.op, node.target = "call_method", name.split(".")[0]
