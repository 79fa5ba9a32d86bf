"""Runs an op in eager, on tiny tensors.

PyTorch's tracing accepts types and numbers that its kernels refuse. Only they know which.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from stride0.torch_front.layouts import hint
from stride0.torch_front.module import UnsupportedError
from stride0.torch_front.rules import arguments_of


def _shrunk(extent: Any) -> int:
    """Shapes that agree or broadcast still do."""
    return min(int(hint(extent)), 2)


def _tiny(argument: Any) -> Any:
    if isinstance(argument, torch.Tensor):
        shape = list(map(_shrunk, argument.shape))
        return torch.zeros(shape, dtype=argument.dtype, device="cpu")
    is_symbolic = isinstance(argument, torch.SymInt | torch.SymFloat | torch.SymBool)
    return hint(argument) if is_symbolic else argument


# Arguments that must fit the tiny tensors, by name, from the tiny arguments.
_FITTED: dict[str, Callable[[Mapping[str, Any]], Any]] = {
    "size": lambda own: list(map(_shrunk, own["size"])),
    "normalized_shape": lambda own: list(map(_shrunk, own["normalized_shape"])),
    "N": lambda own: _shrunk(own["N"]),
    "C": lambda own: _shrunk(own["C"]),
    "HxW": lambda own: math.prod(own["input"].shape[2:]),
    "group": lambda own: _shrunk(own["group"]),
    "kernel_size": lambda own: [1],
    "padding": lambda own: [0],
}


def try_in_eager(op: Any, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    """Its results' types. Raises UnsupportedError if eager raises, as it will at the call."""
    with _disable_current_modes(), no_python_dispatcher(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tiny = {
            name: tree_map(_tiny, own) for name, own in arguments_of(op, positional, named).items()
        }
        tiny |= {name: _FITTED[name](tiny) for name in tiny.keys() & _FITTED}
        if op.overloadpacket is torch.ops.aten.arange:
            tiny["end"] = tiny.get("start", 0)
        try:
            results = tree_leaves(op(**tiny))
        except Exception as error:
            raise UnsupportedError(f"eager refuses it: {error}") from error
    return [own.dtype for own in results if own is not None]
