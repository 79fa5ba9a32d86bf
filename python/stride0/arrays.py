"""What differs between NumPy, PyTorch and JAX: exporting an array, and making a result."""

import ctypes
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NoReturn

import numpy as np

from stride0._call import is_packed, use_openmp_for, with_type
from stride0.errors import CallError, Error

# MLIR's element types, as NumPy and PyTorch both spell them.
TYPE_NAMES = {
    "i1": "bool",
    "bf16": "bfloat16",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}

# DLPack's code and bits for the types that NumPy gets from ml_dtypes, and cannot export.
_EXTENSION_TYPES = {
    "bfloat16": (4, 16),
    "float8_e4m3fn": (10, 8),
    "float8_e5m2": (12, 8),
    "int4": (0, 4),
    "uint4": (1, 4),
}
_NIBBLES = ("int4", "uint4")
_DLPACK_VERSION = (1, 1)
_CUDA_DEVICES = (2, 13)
_REMEMBERED_SHAPES = 1024
_DEFAULT_STREAM = 1  # as DLPack spells it
# What Python raised within this thread's call, while it compiled the code that the call lacked.
interruption = threading.local()


@cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name not in _EXTENSION_TYPES:
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def is_a(array: object, module: str, name: str) -> bool:
    """Without importing a framework that the program does not use."""
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name))


def _export_numpy(array: Any) -> object:
    if extension := _EXTENSION_TYPES.get(array.dtype.type.__name__):  # dtype.name is slow
        words = array.view(np.uint8 if array.itemsize == 1 else np.uint16)
        return with_type(words.__dlpack__(**_version_for(array)), *extension)
    return array.__dlpack__(**_version_for(array))


def _version_for(array: Any) -> dict[str, Any]:
    """Only DLPack 1.0 can describe a read-only array."""
    return {} if array.flags.writeable else {"max_version": (1, 0)}


def _export_torch(writes: bool, tensor: Any) -> object:
    # DLPack cannot say that a view is lazily conjugated or negated.
    if tensor.is_neg() or tensor.is_conj():
        raise BufferError("call resolve_conj() and resolve_neg() on it first")
    torch = sys.modules["torch"]
    if writes:  # so that autograd refuses a backward pass that needs the old values
        torch.autograd.graph.increment_version(tensor)
    if (name := str(tensor.dtype).removeprefix("torch.")) in _NIBBLES:  # which it cannot export
        capsule = torch.utils.dlpack.to_dlpack(tensor.view(torch.uint8))
        return with_type(capsule, *_EXTENSION_TYPES[name])
    return torch.utils.dlpack.to_dlpack(tensor)


def _export_other(array: Any, element: str, stream: int) -> object:
    if is_a(array, "jax", "Array"):
        if array.dtype.type.__name__ in _NIBBLES:  # which it cannot export
            return _export_numpy(np.asarray(array))
        array.block_until_ready()
    # The array's framework makes our stream wait for its own work.
    is_on_cuda = (
        hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _CUDA_DEVICES
    )
    options = {"stream": stream or _DEFAULT_STREAM} if is_on_cuda else {}
    try:
        capsule = array.__dlpack__(max_version=_DLPACK_VERSION, **options)
    except TypeError:  # from before DLPack 1.0
        capsule = array.__dlpack__(**options)
    if element in _NIBBLES and is_packed(capsule):
        raise BufferError("its elements are packed, and each must have a byte to itself")
    return capsule


def _loses_a_gradient(tensor: Any) -> bool:
    return bool(tensor.requires_grad and sys.modules["torch"].is_grad_enabled())


@cache
def _share_torchs_threads() -> None:
    torch = sys.modules["torch"]
    use_openmp_for(torch.Tensor, ctypes.CDLL(torch._C.__file__)._handle, torch.get_num_threads)


def _torch_exporter(tensor: Any, element: str, writes: bool, watches_gradients: bool) -> object:
    """From PyTorch 2.10 on, a tensor can be described without making a capsule."""
    kind = type(tensor)
    if element in _NIBBLES or not hasattr(kind, "__dlpack_c_exchange_api__"):
        return None if watches_gradients else partial(_export_torch, writes)
    tests = [kind.is_neg, kind.is_conj] if element.startswith("complex") else [kind.is_neg]
    if watches_gradients:  # the attribute alone is quicker, where it is likely to be false
        tests.append(_loses_a_gradient if tensor.requires_grad else "requires_grad")
    mark = sys.modules["torch"]._C._increment_version if writes else None
    return (kind.__dlpack_c_exchange_api__, mark, *tests)


def tensor_maker(shape: Sequence[int], order: Sequence[int], dtype: Any) -> Callable[[], Any]:
    """Of an empty tensor on the CPU, as Inductor makes them: `torch.empty` is much slower."""
    empty = sys.modules["torch"]._C._dynamo.guards._empty_strided_cpu
    return partial(empty, tuple(shape), strides_for(shape, order), dtype)


def strides_for(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    """`order` has the axes, innermost first."""
    strides, stride = [0] * len(shape), 1
    for axis in order:
        strides[axis], stride = stride, stride * max(shape[axis], 1)
    return tuple(strides)


@lru_cache(_REMEMBERED_SHAPES)
def _maker_for(element: str, *shape: int) -> Callable[[], Any]:
    return tensor_maker(shape, range(len(shape))[::-1], getattr(sys.modules["torch"], element))


class Adapter:
    """Serves one function's calls in whatever its quick path leaves over."""

    NUMBERS = bool | int | float | complex | np.generic

    def __init__(self, arguments: Sequence[str], results: Sequence[str]) -> None:
        self.watches_gradients = True  # until it has warned
        self._arguments = [TYPE_NAMES[element] for element in arguments]
        self._results = [TYPE_NAMES[element] for element in results]
        # The quick path: for each tensor, by the array's type. It learns what each is given.
        self.exporters: list[dict[type, object]] = [
            {np.ndarray: np.ndarray.__dlpack__} for _ in (*arguments, *results)
        ]

    def export(
        self, array: Any, index: int, stream: int | None, arguments: Sequence[Any]
    ) -> object:
        """None for an argument that is no plain array."""
        writes = index >= len(self._arguments)
        place = f"out[{index - len(self._arguments)}]" if writes else f"argument {index}"
        element = (self._arguments + self._results)[index]
        if not writes and isinstance(array, np.generic):
            array = np.asarray(array)
        elif not writes and isinstance(array, bool | int | float | complex):
            dtype = numpy_type(element)
            if isinstance(array, float) and (dtype.kind in "biu" or element in _NIBBLES):
                raise TypeError(f"{place} must be {dtype}, but is the float {array}")
            array = np.asarray(array, dtype)
        if writes and is_a(array, "jax", "Array"):
            raise TypeError(f"{place} is a JAX array, which cannot be written to")
        if not hasattr(array, "__dlpack__") or is_a(array, "jax.core", "Tracer"):
            if not writes:
                return None
            raise TypeError(f"{place} is a {type(array).__name__}, not an array with __dlpack__")
        try:
            if isinstance(array, np.ndarray):
                if not writes and any(stride % array.itemsize for stride in array.strides):
                    array = array.copy()  # as a field of records has; DLPack counts in elements
                self.exporters[index][type(array)] = _export_numpy
                return _export_numpy(array)
            if is_a(array, "torch", "Tensor"):
                _share_torchs_threads()
                self._warn_of_a_lost_gradient(array, place)
                if quick := _torch_exporter(array, element, writes, self.watches_gradients):
                    self.exporters[index][type(array)] = quick
                return _export_torch(writes, array)
            return _export_other(
                array, element, self.stream_of(*arguments) if stream is None else stream
            )
        except BufferError as error:
            raise CallError(f"{place} cannot be shared through DLPack: {error}") from error

    def _warn_of_a_lost_gradient(self, tensor: Any, place: str) -> None:
        if self.watches_gradients and _loses_a_gradient(tensor):
            self.watches_gradients = False
            warnings.warn(
                f"{place} requires a gradient, but a direct call records none. Detach it, or use "
                "torch.compile(..., backend='stride0')",
                stacklevel=3,
            )

    def makers(
        self, shapes: Sequence[Sequence[int]], arguments: Sequence[Any], on_device: Any
    ) -> list[Callable[[], Any]]:
        """Of the results: PyTorch tensors if an argument is one, and otherwise NumPy arrays."""
        results = zip(shapes, self._results, strict=True)
        tensors = [own for own in (on_device, *arguments) if is_a(own, "torch", "Tensor")]
        if not tensors:
            return [partial(np.empty, tuple(shape), numpy_type(own)) for shape, own in results]
        if on_device is None:
            return [_maker_for(element, *shape) for shape, element in results]
        torch = sys.modules["torch"]
        empty = partial(torch.empty, device=tensors[0].device)
        return [partial(empty, shape, dtype=getattr(torch, element)) for shape, element in results]

    @staticmethod
    def stream_of(*arrays: Any) -> int:
        for array in arrays:
            if is_a(array, "torch", "Tensor") and array.is_cuda:
                return int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream)
        return 0

    @staticmethod
    def fail(status: int, message: bytes) -> NoReturn:
        text, error = message.decode(errors="replace"), vars(interruption).pop("error", None)
        if error is not None and (str(error) or type(error).__name__).startswith(text):
            raise error
        raise {1: CallError, 2: MemoryError}.get(status, Error)(text)
