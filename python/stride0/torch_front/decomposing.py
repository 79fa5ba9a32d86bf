"""Lets PyTorch spell ops in terms of those that have rules, where that gives eager's answer."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.utils._pytree import tree_leaves

from stride0.torch_front.conversions import holds, widened
from stride0.torch_front.layouts import hint
from stride0.torch_front.module import UnsupportedError, check_tensor, shape_of
from stride0.torch_front.rules import DECOMPOSED, arguments_of
from stride0.torch_front.trial import try_in_eager

aten = torch.ops.aten
# Eager compares their input with numbers that it has not rounded to a narrow float.
_THRESHOLDS = {aten.threshold_backward, aten.hardtanh_backward}
# These only pick their numbers, so an infinity does no harm.
_PICKS = {aten.masked_fill, aten.hardtanh, *_THRESHOLDS}


def _takes(op: Any, dtype: Any, number: Any) -> bool:
    """Whether the decomposition treats a number as eager's kernel does."""
    if isinstance(number, float):
        if op.overloadpacket in _THRESHOLDS and not dtype.is_floating_point:
            return False
        if op.overloadpacket not in _PICKS and not math.isfinite(number):
            return False
    return holds(dtype, number)


def _check(op: Any, positional: Sequence[Any], named: Mapping[str, Any]) -> None:
    arguments = arguments_of(op, positional, named)
    tensors = [own for own in tree_leaves(arguments) if isinstance(own, torch.Tensor)]
    for tensor in tensors:
        check_tensor(tensor)
    if 0 in shape_of(tensors[0]):
        raise UnsupportedError("it is on an empty tensor")
    if {hint(extent) for extent in arguments.get("normalized_shape", ())} == {1}:
        raise UnsupportedError("it normalises one element, so its gradient is rounding alone")
    dtype = tensors[0].dtype
    # A norm may have wider weights. For other ops, eager would first convert to a common type.
    if "_norm" not in op.name() and {own.dtype for own in tensors} - {dtype, torch.bool}:
        raise UnsupportedError("it mixes types")
    for parameter in op._schema.arguments:
        if parameter.type.kind() == "NumberType" and not _takes(
            op, dtype, arguments[parameter.name]
        ):
            raise UnsupportedError("only eager knows what to do with one of its numbers")
    try_in_eager(op, positional, named)


def _decomposed(op: Any, decomposition: Callable[..., Any], *positional: Any, **named: Any) -> Any:
    try:
        _check(op, positional, named)
        if op.overloadpacket in _THRESHOLDS:
            gradient, x, *numbers = positional
            return decomposition(gradient, x.to(widened(x.dtype)), *numbers).to(x.dtype)
        return decomposition(*positional, **named)
    except Exception:
        return NotImplemented  # the op stays whole, and PyTorch runs it


def decompositions() -> dict[Any, Callable[..., Any]]:
    table = get_decompositions([getattr(aten, name) for name in DECOMPOSED])
    return {op: partial(_decomposed, op, own) for op, own in table.items()}
