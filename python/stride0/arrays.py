"""What differs between NumPy, PyTorch and JAX: exporting an array, and making a result."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn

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
    if array.dtype.name == "bfloat16":
        return mark_bfloat16(_export_numpy(array.view(np.uint16)))
    # Only DLPack 1.0 can describe a read-only array.
    return array.__dlpack__() if array.flags.writeable else array.__dlpack__(max_version=(1, 0))


def _torch_exporter() -> Callable[[Any], object]:
    to_dlpack = sys.modules["torch"].utils.dlpack.to_dlpack

    def export(tensor: Any) -> object:
        # DLPack cannot say that a view is lazily conjugated or negated.
        if tensor.is_conj() or tensor.is_neg():
            raise BufferError("call resolve_conj() and resolve_neg() on it first")
        return to_dlpack(tensor)

    return export


class Adapter:
    """Serves one function's calls in whatever its quick path leaves over."""

    exporters: ClassVar[dict[type, Callable[[Any], object]]] = {np.ndarray: np.ndarray.__dlpack__}

    def __init__(self, arguments: Sequence[str], results: Sequence[str]) -> None:
        self._arguments = [TYPE_NAMES[element] for element in arguments]
        self._results = [TYPE_NAMES[element] for element in results]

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
                return _export_numpy(array)
            if _is(array, "torch", "Tensor"):
                return self.exporters.setdefault(type(array), _torch_exporter())(array)
            if _is(array, "jax", "Array"):
                array.block_until_ready()
            return array.__dlpack__()
        except BufferError as error:
            raise CallError(f"{place} cannot be shared through DLPack: {error}") from error

    def allocate(
        self, shapes: Sequence[Sequence[int]], arguments: Sequence[Any], on_device: Any
    ) -> tuple[Any, ...]:
        """PyTorch tensors if an argument is one, and otherwise NumPy arrays."""
        tensors = [a for a in (on_device, *arguments) if _is(a, "torch", "Tensor")]
        pairs = zip(shapes, self._results, strict=True)
        if not tensors:
            return tuple(np.empty(shape, numpy_type(name)) for shape, name in pairs)
        torch = sys.modules["torch"]
        return tuple(
            torch.empty(shape, dtype=getattr(torch, name), device=tensors[0].device)
            for shape, name in pairs
        )

    @staticmethod
    def stream_of(array: Any) -> int:
        if not _is(array, "torch", "Tensor"):
            return 0
        return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)

    @staticmethod
    def fail(status: int, message: bytes) -> NoReturn:
        raise {1: CallError, 2: MemoryError}.get(status, Error)(message.decode(errors="replace"))
