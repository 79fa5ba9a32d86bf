"""Lets PyTorch spell ops in terms of those that have rules, where that gives eager's answer."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.utils._pytree import tree_leaves

from stride0.torch_front.conversions import holds
from stride0.torch_front.module import UnsupportedError, check_tensor
from stride0.torch_front.rules import DECOMPOSED, arguments_of
from stride0.torch_front.trial import try_in_eager


def _check(op: Any, positional: Sequence[Any], named: Mapping[str, Any]) -> None:
    arguments = arguments_of(op, positional, named)
    tensors = [own for own in tree_leaves(arguments) if isinstance(own, torch.Tensor)]
    for tensor in tensors:
        check_tensor(tensor)
    dtype = tensors[0].dtype
    for parameter in op._schema.arguments:
        own = arguments[parameter.name]
        is_number = parameter.type.kind() == "NumberType"
        if is_number and not holds(dtype, own):
            raise UnsupportedError("its type may not hold one of its numbers")
    try_in_eager(op, positional, named)


def _decomposed(op: Any, decomposition: Callable[..., Any], *positional: Any, **named: Any) -> Any:
    try:
        _check(op, positional, named)
        return decomposition(*positional, **named)
    except Exception:
        return NotImplemented  # the op stays whole, and PyTorch runs it


def decompositions() -> dict[Any, Callable[..., Any]]:
    table = get_decompositions([getattr(torch.ops.aten, name) for name in DECOMPOSED])
    return {op: partial(_decomposed, op, own) for op, own in table.items()}
