"""Rewrites of a graph that leave less to do between its matrix products."""

import math
from typing import Any

import torch

from stride0.torch_front.module import shape_of
from stride0.torch_front.nodes import (
    Node,
    bytes_of,
    is_fill,
    is_reshape,
    is_view,
    mark_final_copies,
    name_of,
    readers_of,
    storage_of,
    writes_in_place,
)
from stride0.torch_front.rules import RULES, example

aten = torch.ops.aten
# So few nodes apart, a value is seldom stored for its repeat.
_NEAR = 32
_OF_SLICES = ("slice_scatter", "select_scatter")


def merge_repeats(graph: Any, spare_bytes: float = math.inf) -> None:
    """PyTorch's own pass for this takes -0.0 for 0.0, and one random draw for another.

    The values that are kept for distant repeats take at most `spare_bytes` together.
    """
    mark_final_copies(graph)
    if any(map(writes_in_place, graph.nodes)):
        return
    # The caller may write to a result, so each keeps its own memory.
    kept = {None, *map(storage_of, graph.output_node().all_input_nodes)}
    firsts: dict[str, tuple[Node, int]] = {}
    paid_for = set()
    for place, node in enumerate(list(graph.nodes)):
        if name_of(node) not in RULES or storage_of(node) in kept:
            continue
        key = repr((node.target, node.args, node.kwargs))
        first, first_place = firsts.setdefault(key, (node, place))
        if first is node:
            continue
        if not (
            is_view(node) or is_fill(node) or place - first_place <= _NEAR or first in paid_for
        ):
            if bytes_of(node) > spare_bytes:
                firsts[key] = node, place
                continue
            spare_bytes -= bytes_of(node)
            paid_for.add(first)
        node.replace_all_uses_with(first)
        graph.erase_node(node)


def _shorten_reshapes(graph: Any) -> None:
    for node in graph.nodes:
        if node.target is aten.view.default and is_reshape(inner := node.args[0]):
            node.update_arg(0, inner.args[0])
            if not inner.users:
                graph.erase_node(inner)


def _skip_copies_into_slices(graph: Any) -> None:
    """Such a copy has the slice's gaps, and would take as much memory as the whole."""
    for node in graph.find_nodes(op="call_function", target=aten.copy.default):
        if all(name_of(own) in _OF_SLICES and own.args[0] is not node for own in node.users):
            old, new = node.args[:2]
            if example(old).dtype != getattr(example(new), "dtype", None):
                continue
            if shape_of(example(old)) == shape_of(example(new)):
                node.replace_all_uses_with(new)
                graph.erase_node(node)


def _resolve_conjugates(graph: Any) -> None:
    """Tracing spells a conjugate as a copy of a view, which only PyTorch can read."""
    for node in graph.find_nodes(op="call_function", target=aten.clone.default):
        if name_of(view := node.args[0]) == "_conj" and not node.kwargs:
            node.target, node.args = aten._conj_physical.default, view.args
            if not view.users:
                graph.erase_node(view)


def _take_bias(graph: Any, product: Node) -> None:
    """`addmm` first fills its result with the bias, which the next subgraph can add for nothing."""
    bias, *factors = product.args
    result, last = example(product), product
    if len(product.users) == 1 and is_reshape(user := next(iter(product.users))):
        last = user
    if (
        product.kwargs
        or result.dtype not in (torch.float32, torch.float64)  # others would round twice
        or result.device.type != "cpu"
        or (example(bias).ndim, example(bias).dtype) != (1, result.dtype)
        or shape_of(example(last))[-1:] != shape_of(result)[-1:]
        or any(name_of(reader) not in RULES for reader in readers_of(last))
    ):
        return
    product.target, product.args = aten.mm.default, tuple(factors)
    with graph.inserting_after(last):
        total = graph.call_function(aten.add.Tensor, (last, bias))
    total.meta["val"] = example(last)
    last.replace_all_uses_with(total, lambda user: user is not total)


def simplify(graph: Any) -> None:
    # A program may repeat work in order to save memory.
    merge_repeats(graph, spare_bytes=max(map(bytes_of, graph.nodes)))
    if any(map(writes_in_place, graph.nodes)):
        return
    _shorten_reshapes(graph)
    _skip_copies_into_slices(graph)
    _resolve_conjugates(graph)
    for product in graph.find_nodes(op="call_function", target=aten.addmm.default):
        _take_bias(graph, product)
