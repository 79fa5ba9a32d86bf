"""Fills, views, concatenations and embeddings."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import sympy
import torch

from stride0.torch_front.module import (
    Extent,
    UnsupportedError,
    Value,
    extent_of,
    shape_of,
)
from stride0.torch_front.rules.site import FILLS, VIEWS, Site, axis_in, example, extent, rule

rule("full", "full_like", kind=FILLS)(lambda s, like, number, *_: s.operand(number, s.result.dtype))
rule("scalar_tensor", kind=FILLS)(lambda s, number, *_: s.operand(number, s.result.dtype))
rule("zeros", "zeros_like", "new_zeros", kind=FILLS)(lambda s, *_: s.operand(0))
rule("ones", "ones_like", "new_ones", kind=FILLS)(lambda s, *_: s.operand(1))


def _counting(s: Site, start: Any, step: Any) -> Value:
    if s.result.dtype.is_floating_point:
        raise UnsupportedError("it counts in floats")
    steps = s.m.op(
        "dynamic_iota", [s.m.vector(s.shape)], s.shape, s.wide, "iota_dimension = 0 : i64"
    )
    return s.map("add", s.map("multiply", steps, step), start)


rule("arange", kind=FILLS)(lambda s, *_: _counting(s, 0, 1))
rule("arange.start", kind=FILLS)(lambda s, start, *_: _counting(s, start, 1))
rule("arange.start_step", kind=FILLS)(lambda s, start, end, step, *_: _counting(s, start, step))


rule("alias", "detach", kind=VIEWS)(lambda s, x: s.value(x))
rule("expand", kind=VIEWS)(lambda s, x, *_: s.m.expand(s.value(x), s.shape))
rule("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims", kind=VIEWS)(
    lambda s, x, *_: s.m.reshape(s.value(x), s.shape)
)
rule("t", kind=VIEWS)(lambda s, x: s.m.transpose(s.value(x), range(len(s.shape))[::-1]))


@rule("permute", kind=VIEWS)
def _permute(s: Site, x: Any, order: Sequence[int]) -> Value:
    return s.m.transpose(s.value(x), [axis % len(order) for axis in order])


@rule("transpose.int", kind=VIEWS)
def _transpose(s: Site, x: Any, a: int, b: int) -> Value:
    order = list(range(len(s.shape)))
    if order:
        order[a], order[b] = order[b], order[a]
    return s.m.transpose(s.value(x), order)


def _position(index: Any, size: Extent) -> Extent:
    """As in a Python slice."""
    own = extent(index or 0)
    if not isinstance(own, int) and not own.is_nonnegative and not own.is_negative:
        raise UnsupportedError("the sign of its start is unknown")
    return extent_of(sympy.Max(own + size, 0) if own < 0 else own and sympy.Min(own, size))


@rule("slice.Tensor", kind=VIEWS)
def _slice(s: Site, x: Any, axis: int, start: Any, end: Any, step: Any) -> Value:
    value = s.value(x)
    if not isinstance(step, int):
        raise UnsupportedError("its step is symbolic")
    axis = axis_in(value, axis)
    return s.m.narrow(value, axis, _position(start, value.shape[axis]), s.shape[axis], step)


@rule("select.int", kind=VIEWS)
def _select(s: Site, x: Any, axis: int, index: Any) -> Value:
    value = s.value(x)
    axis = axis_in(value, axis)
    return s.m.reshape(s.m.narrow(value, axis, _position(index, value.shape[axis]), 1), s.shape)


@rule("split.Tensor", "split_with_sizes", kind=VIEWS)
def _split(s: Site, x: Any, sizes: Any, axis: int) -> list[Value]:
    value = s.value(x)
    axis = axis_in(value, axis)
    lengths = [
        shape_of(part)[axis]
        for part in example(x).split(torch.fx.node.map_aggregate(sizes, example), axis)
    ]
    starts = accumulate(lengths, initial=0)
    return [s.m.narrow(value, axis, *part) for part in zip(starts, lengths, strict=False)]


@rule("cat")
def _concatenate(s: Site, parts: Sequence[Any], axis: int) -> Value:
    values = [s.cast(part, s.result.dtype) for part in parts]
    # An empty vector goes with any shape.
    values = [value for value in values if len(value.shape) == len(s.shape)]
    return s.m.concatenate(values, axis % len(s.shape), s.shape)


@rule("embedding")
def _embedding(s: Site, table: Any, ids: Any, *_: Any) -> Value:
    m, rows, indices = s.m, s.value(table), s.m.convert(s.value(ids), torch.int64)
    low, high = (m.expand(m.extent(n), indices.shape) for n in (0, rows.shape[0]))
    within = m.map("and", m.compare("GE", indices, low), m.compare("LT", indices, high))
    rank = len(indices.shape)
    m.require(
        m.reduce("and", within, True, range(rank)), "an index of an embedding is out of range"
    )
    numbers = (
        f"dimension_numbers = #stablehlo.gather<offset_dims = [{rank}], "
        f"collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = {rank}>"
    )
    operands = [rows, indices, m.vector((1, rows.shape[1]))]
    return m.op("dynamic_gather", operands, s.shape, rows.dtype, numbers)
