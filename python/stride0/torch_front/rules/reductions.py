"""Sums, extremes, variances and pools."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from stride0.torch_front.module import (
    Module,
    UnsupportedError,
    Value,
    extent_of,
    integers,
    is_static,
)
from stride0.torch_front.rules.site import (
    REDUCTIONS,
    Rule,
    Site,
    rule,
)


def _axes_of(value: Value, axes: Any) -> list[int]:
    """None and the empty list mean all."""
    rank = len(value.shape)
    axes = [axes] if isinstance(axes, int) else axes
    return sorted({axis % rank for axis in axes}) if axes and rank else list(range(rank))


def _count(m: Module, value: Value, axes: Sequence[int], less: Any = 0) -> Value:
    count = m.convert(m.extent(extent_of(math.prod(value.shape[a] for a in axes))), value.dtype)
    if not less:
        return count
    fewer = m.map("subtract", count, m.constant(less, value.dtype))
    return m.map("maximum", fewer, m.constant(0, value.dtype))


def _mean_of(m: Module, value: Value, axes: Sequence[int], less: Any = 0) -> Value:
    total = m.reduce("add", value, 0, axes)
    return m.map("divide", total, m.expand(_count(m, value, axes, less), total.shape))


def _centred(m: Module, value: Value, mean: Value, axes: Sequence[int]) -> Value:
    ones = tuple(1 if axis in axes else n for axis, n in enumerate(value.shape))
    return m.map("subtract", value, m.expand(m.reshape(mean, ones), value.shape))


def _exact_mean_of(m: Module, value: Value, axes: Sequence[int]) -> Value:
    """Of equal numbers, it is that number. A norm would magnify any error in it."""
    mean = _mean_of(m, m.convert(value, torch.float64), axes)
    if value.dtype != torch.float64:
        return m.convert(mean, value.dtype)
    error = _mean_of(m, _centred(m, value, mean, axes), axes)
    is_finite = m.map("is_finite", error, dtype=torch.bool)
    return m.map("select", is_finite, m.map("add", mean, error), mean)


def _reduction(name: str, start_for: Callable[[Any], Any]) -> Rule:
    def apply(s: Site, x: Any, axes: Any = None, *_: Any) -> Value:
        value = s.m.convert(s.cast(x, s.wide if name == "mean" else s.result.dtype), s.wide)
        axes = _axes_of(value, None if isinstance(axes, torch.dtype) else axes)
        if name == "mean":
            return s.m.reshape(_mean_of(s.m, value, axes), s.shape)
        return s.m.reshape(s.m.reduce(name, value, start_for(s.wide), axes), s.shape)

    return apply


def _extreme(dtype: Any, sign: int) -> Any:
    if dtype.is_floating_point or dtype == torch.bool:
        return sign * math.inf if dtype.is_floating_point else sign > 0
    return torch.iinfo(dtype).max if sign > 0 else torch.iinfo(dtype).min


def _quantifier(name: str, start: bool) -> Rule:
    def apply(s: Site, x: Any, axis: Any = None, *_: Any) -> Value:
        value = s.m.convert(s.value(x), torch.bool)
        return s.m.reshape(s.m.reduce(name, value, start, _axes_of(value, axis)), s.shape)

    return apply


rule("sum", "sum.dim_IntList", kind=REDUCTIONS)(_reduction("add", lambda _: 0))
rule("mean", "mean.dim", kind=REDUCTIONS)(_reduction("mean", lambda _: 0))
rule("amax", kind=REDUCTIONS)(_reduction("maximum", lambda dtype: _extreme(dtype, -1)))
rule("amin", kind=REDUCTIONS)(_reduction("minimum", lambda dtype: _extreme(dtype, 1)))
rule("any", "any.dim", kind=REDUCTIONS)(_quantifier("or", False))
rule("all", "all.dim", kind=REDUCTIONS)(_quantifier("and", True))


@rule("var_mean.correction", kind=REDUCTIONS)
def _variance_and_mean(s: Site, x: Any, axes: Any, correction: Any, keep: bool) -> list[Value]:
    if isinstance(correction, torch.fx.Node) or not math.isfinite(correction or 0):
        raise UnsupportedError("its correction is symbolic or not finite")
    m, value = s.m, s.m.convert(s.value(x), s.wide)
    axes = _axes_of(value, axes)
    mean = _exact_mean_of(m, value, axes)
    centred = _centred(m, value, mean, axes)
    variance = _mean_of(
        m, m.map("multiply", centred, centred), axes, 1 if correction is None else correction
    )
    return [m.reshape(variance, s.shape), m.reshape(mean, s.shape)]


rule("var.correction", kind=REDUCTIONS)(lambda *arguments: _variance_and_mean(*arguments)[0])


@rule("max_pool2d_with_indices")
def _max_pool(
    s: Site, x: Any, size: Any, stride: Any, padding: Any, dilation: Any, ceil: bool
) -> list[Value | None]:
    """Without the indices."""
    value = s.value(x)
    if ceil or not is_static([*size, *stride, *padding, *dilation]):
        raise UnsupportedError("it has ceil_mode or a symbolic window")

    def for_each_axis(pair: Sequence[int], others: int) -> list[int]:
        return [others] * (len(value.shape) - 2) + [pair[0], pair[-1]]

    pads = [[own, own] for own in for_each_axis(padding, 0)]
    attributes = (
        integers("window_dimensions", for_each_axis(size, 1)),
        integers("window_strides", for_each_axis(stride or size, 1)),
        integers("window_dilations", for_each_axis(dilation, 1)),
        f"padding = dense<{pads}> : tensor<{len(pads)}x2xi64>",
    )
    operands = [value, s.m.constant(_extreme(value.dtype, -1), value.dtype)]
    body = s.m.body("maximum", value.dtype)
    return [s.m.op("reduce_window", operands, s.shape, value.dtype, *attributes, body=body), None]
