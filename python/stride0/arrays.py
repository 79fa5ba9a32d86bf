"""What differs between NumPy, PyTorch and JAX: exporting an array, and making a result."""

import sys
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np

from stride0._call import mark_bfloat16
from stride0.errors import CallError, Error

# MLIR's element types, as NumPy and PyTorch both spell them.
TYPE_NAMES = {
    "i1": "bool",
    "bf16": "bfloat16",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}


@cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def _is(array: object, module: str, name: str) -> bool:
    """Without importing a framework that the program does not use."""
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name))


def _export_numpy(array: Any) -> object:
    if array.dtype.type.__name__ == "bfloat16":  # dtype.name takes microseconds
        return mark_bfloat16(array.view(np.uint16).__dlpack__(**_version_for(array)))
    return array.__dlpack__(**_version_for(array))


def _version_for(array: Any) -> dict[str, Any]:
    """Only DLPack 1.0 can describe a read-only array."""
    return {} if array.flags.writeable else {"max_version": (1, 0)}


def _export_torch(writes: bool, tensor: Any) -> object:
    # DLPack cannot say that a view is lazily conjugated or negated.
    if tensor.is_neg() or tensor.is_conj():
        raise BufferError("call resolve_conj() and resolve_neg() on it first")
    if writes:  # so that autograd refuses a backward pass that needs the old values
        sys.modules["torch"].autograd.graph.increment_version(tensor)
    return sys.modules["torch"].utils.dlpack.to_dlpack(tensor)


def _torch_exporter(kind: Any, element: str, writes: bool) -> object:
    """From PyTorch 2.10 on, a tensor can be described without making a capsule."""
    if not hasattr(kind, "__dlpack_c_exchange_api__"):
        return partial(_export_torch, writes)
    hooks = [kind.is_neg, kind.is_conj] if element.startswith("complex") else [kind.is_neg]
    if writes:
        hooks.append(sys.modules["torch"].autograd.graph.increment_version)
    return (kind.__dlpack_c_exchange_api__, *hooks)


def _empty_tensor(device: Any, shape: Sequence[int], element: str) -> Any:
    torch = sys.modules["torch"]
    return torch.empty(shape, dtype=getattr(torch, element), device=device)


class Adapter:
    """Serves one function's calls in whatever its quick path leaves over."""

    def __init__(self, arguments: Sequence[str], results: Sequence[str]) -> None:
        self._arguments = [TYPE_NAMES[element] for element in arguments]
        self._results = [TYPE_NAMES[element] for element in results]
        # The quick path: for each tensor, by the array's type. It learns what each is given.
        self.exporters: list[dict[type, object]] = [
            {np.ndarray: np.ndarray.__dlpack__} for _ in (*arguments, *results)
        ]

    def export(self, array: Any, index: int, writes: bool) -> object:
        place = f"out[{index - len(self._arguments)}]" if writes else f"argument {index}"
        if not writes and isinstance(array, np.generic):
            array = np.asarray(array)
        elif not writes and isinstance(array, bool | int | float | complex):
            dtype = numpy_type(self._arguments[index])
            if isinstance(array, float) and dtype.kind in "biu":
                raise TypeError(f"{place} must be {dtype}, but is the float {array}")
            array = np.asarray(array, dtype)
        if writes and _is(array, "jax", "Array"):
            raise TypeError(f"{place} is a JAX array, which cannot be written to")
        if not hasattr(array, "__dlpack__"):
            raise TypeError(f"{place} is a {type(array).__name__}, not an array with __dlpack__")
        try:
            if isinstance(array, np.ndarray):
                self.exporters[index][type(array)] = _export_numpy
                return _export_numpy(array)
            if _is(array, "torch", "Tensor"):
                element = (self._arguments + self._results)[index]
                self.exporters[index][type(array)] = _torch_exporter(type(array), element, writes)
                return _export_torch(writes, array)
            if _is(array, "jax", "Array"):
                array.block_until_ready()
            return array.__dlpack__()
        except BufferError as error:
            raise CallError(f"{place} cannot be shared through DLPack: {error}") from error

    def allocate(
        self, shapes: Sequence[Sequence[int]], arguments: Sequence[Any], on_device: Any
    ) -> tuple[Any, ...]:
        """PyTorch tensors if an argument is one, and otherwise NumPy arrays."""
        for array in (on_device, *arguments):
            if (
                array is not None
                and type(array) is not np.ndarray
                and _is(array, "torch", "Tensor")
            ):
                return tuple(map(partial(_empty_tensor, array.device), shapes, self._results))
        return tuple(map(np.empty, shapes, map(numpy_type, self._results)))

    @staticmethod
    def stream_of(array: Any) -> int:
        if not _is(array, "torch", "Tensor"):
            return 0
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)

    @staticmethod
    def fail(status: int, message: bytes) -> NoReturn:
        raise {1: CallError, 2: MemoryError}.get(status, Error)(message.decode(errors="replace"))
