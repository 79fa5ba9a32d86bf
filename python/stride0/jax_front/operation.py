"""A compiled function as an operation that JAX can jit, vectorise and differentiate."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from stride0._call import Function, add_xla_target, xla_handler
from stride0.arrays import TYPE_NAMES, numpy_type
from stride0.errors import Error

Arrays = Sequence[Any]
# XLA shares memory that starts at a multiple of this, and copies any other.
_ALIGNMENT = 64


def is_traced(arrays: Arrays) -> bool:
    return any(isinstance(array, jax.core.Tracer) for array in arrays)


def stand_in_for(array: Any) -> Any:
    """Zeros of the same shape and type, which take no memory."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def result_types(function: Function, arrays: Arrays) -> list[Any]:
    binding = function._adapter
    types = (numpy_type(TYPE_NAMES[result["element"]]) for result in binding.results)
    return list(map(jax.core.ShapedArray, map(tuple, function.shapes(*arrays)), types))


def _shareable(like: Any) -> Any:
    size = like.size * like.dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return np.ndarray(like.shape, like.dtype, memory, -memory.ctypes.data % _ALIGNMENT)


def into_jax_arrays(function: Function, arrays: Arrays, types: Sequence[Any]) -> list[Any]:
    results = function(*arrays, out=[_shareable(like) for like in types])
    return list(jax.device_put(results, may_alias=True))


class Operation(ABC):
    """From a list of arrays to a list of arrays."""

    @abstractmethod
    def compiled_for(self, arrays: Arrays) -> tuple[Function, Sequence[Any]]:
        """The function, and the types of its results."""

    @abstractmethod
    def batched(self, arrays: Arrays, axes: tuple[int | None, ...]) -> Arrays:
        """Each result has the batch as its first axis."""

    @abstractmethod
    def pull_back(self, arrays: Arrays, wanted: tuple[bool, ...], cotangents: Arrays) -> Arrays:
        """Those of the wanted arguments. None stands for a cotangent that is zero."""

    def __call__(self, *arrays: Any) -> Arrays:
        function, types = self.compiled_for(arrays)
        if not is_traced(arrays):
            return into_jax_arrays(function, arrays, types)

        def bind(*arrays: Any) -> Arrays:
            results: Arrays = _primitive.bind(
                *arrays, operation=self, function=function, types=tuple(types)
            )
            return results

        def forward(*primals: Any) -> tuple[Arrays, Any]:
            values = [primal.value for primal in primals]
            # Residuals hold only arrays, so the flags are spelled as trees without leaves.
            return self(*values), (values, [() if p.perturbed else None for p in primals])

        def backward(residuals: Any, cotangents: Arrays) -> tuple[Any, ...]:
            values, marks = residuals
            wanted = tuple(
                mark is not None and jax.numpy.issubdtype(value.dtype, np.inexact)
                for value, mark in zip(values, marks, strict=True)
            )
            given = [
                None if isinstance(c, SymbolicZero) or c.dtype == jax.dtypes.float0 else c
                for c in cotangents
            ]
            found = iter(self.pull_back(values, wanted, given))
            return tuple(next(found) if is_wanted else None for is_wanted in wanted)

        differentiable = jax.custom_vjp(bind)
        differentiable.defvjp(forward, backward, symbolic_zeros=True)
        results: Arrays = differentiable(*arrays)
        return results


@cache
def _register_handler() -> None:
    jax.ffi.register_ffi_target("stride0", xla_handler(), platform="cpu")


def obstacle_to_jit(function: Function) -> str | None:
    binding = function._adapter
    if "cuda" in binding.target:
        return "a function for CUDA cannot run under jax.jit; call it outside"
    if binding.entries is None:
        return "this library is too old to run under jax.jit; compile it again"
    if any(t["element"] in ("i4", "ui4") for t in binding.arguments + binding.results):
        return "XLA packs 4-bit integers, so this function cannot run under jax.jit"
    return None


def _custom_call(*arrays: Any, operation: Operation, function: Function, types: Arrays) -> Any:
    if obstacle := obstacle_to_jit(function):
        raise Error(obstacle)
    binding = function._adapter
    _register_handler()
    add_xla_target(binding.name, *binding.entries)
    kept = binding.exported.module_kept_var_idx if binding.exported else range(len(arrays))
    shapes = [jax.ShapeDtypeStruct(like.shape, like.dtype) for like in types]
    return jax.ffi.ffi_call("stride0", shapes)(*(arrays[i] for i in kept), function=binding.name)


def _batched(arrays: Arrays, axes: Any, *, operation: Operation, **_: Any) -> Any:
    results = operation.batched(arrays, tuple(axes))
    return results, [0] * len(results)


_primitive = Primitive("stride0")
_primitive.multiple_results = True
_primitive.def_impl(
    lambda *arrays, operation, function, types: into_jax_arrays(function, arrays, types)
)
_primitive.def_abstract_eval(lambda *arrays, operation, function, types: types)
mlir.register_lowering(_primitive, mlir.lower_fun(_custom_call), platform="cpu")
batching.primitive_batchers[_primitive] = _batched
