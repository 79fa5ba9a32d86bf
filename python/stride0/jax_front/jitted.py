"""What `stride0.jit` gives: it turns a call's trees of arrays, numbers and keys into a list."""

import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, update_wrapper
from operator import attrgetter
from types import MethodType
from typing import Any

import jax
import numpy as np

from stride0.arrays import is_a
from stride0.jax_calls.internals import trace_settings, with_weak_type, xla_jit
from stride0.jax_calls.operation import (
    Arrays,
    device_of,
    is_inlining,
    is_traced,
    plain_type,
    varying_axes,
)
from stride0.jax_front.builds import Builds
from stride0.jax_front.eager import EagerCall
from stride0.jax_front.spelled import Spelled, spellings_of, symbolic_types
from stride0.jax_front.traced import Traced
from stride0.jax_front.trees import Flattened, Static, flatten

_NUMBERS = (bool, int, float, complex)
_REMEMBERED_CALLS = 4096

# From a call's leaves to its results. None leaves the call to jax.jit.
Plan = Callable[[list[Any]], Any] | None


@cache
def _describer(kind: Any) -> Callable[[Any], Hashable]:
    """It gives all else that a plan depends on in a leaf of this class."""
    if issubclass(kind, jax.core.Tracer):
        return jax.typeof  # type: ignore[no-any-return]
    if issubclass(kind, jax.Array):
        return lambda own: (own.aval, own.committed and own.sharding)
    if issubclass(kind, np.ndarray):
        return lambda own: (own.shape, own.dtype, getattr(own, "weak_type", False))
    if issubclass(kind, _NUMBERS):
        return type
    if hasattr(kind, "shape") and hasattr(kind, "dtype"):
        return attrgetter("shape", "dtype")
    raise TypeError(
        f"a {kind.__name__} is neither an array nor a number; "
        "list its argument in static_argnums or static_argnames"
    )


def _own_dtype(leaf: Any) -> Any:
    return jax.numpy.dtype(str(leaf.dtype).removeprefix("torch."))


def _type_of(leaf: Any) -> Any:
    if isinstance(leaf, (*_NUMBERS, jax.Array, np.ndarray, np.generic)):
        return plain_type(leaf)
    return jax.core.ShapedArray(tuple(leaf.shape), jax.dtypes.canonicalize_dtype(_own_dtype(leaf)))


def _converted(leaf: Any, dtype: np.dtype[Any]) -> Any:
    if is_a(leaf, "torch", "Tensor"):
        return leaf.to(getattr(sys.modules["torch"], dtype.name))
    return leaf.astype(dtype)


def _is_for_xla(leaves: Arrays) -> bool:
    """Whether they are on an accelerator or on several devices, or have symbols for extents."""
    devices = set()
    for leaf in leaves:
        if isinstance(leaf, jax.core.Tracer):
            like = jax.typeof(leaf)
            if any(like.sharding.spec) or not all(isinstance(n, int) for n in like.shape):
                return True
        elif isinstance(leaf, jax.Array) and leaf.committed:
            devices |= leaf.devices()
    return len(devices) > 1 or any(device.platform != "cpu" for device in devices)


def _keeps_variance(flat: Flattened, leaves: Arrays) -> bool:
    """Under shard_map, whether each result differs between shards wherever any argument does."""
    closed = jax.make_jaxpr(lambda *arrays: flat(*arrays))(*leaves)
    axes = varying_axes(leaves)
    return (
        not closed.effects
        and not is_traced(closed.consts)
        and all(like.manual_axis_type.varying == axes for like in closed.out_avals)
    )


def _as_set(items: Any) -> set[Any]:
    return {items} if isinstance(items, int | str) else set(items)


@dataclass
class _Export:
    operation: Spelled
    flat: Flattened


class Jitted:
    def __init__(
        self,
        function: Callable[..., Any],
        shapes: Any,
        static_argnums: int | Iterable[int],
        static_argnames: str | Iterable[str],
        settings: dict[str, Any],
    ) -> None:
        update_wrapper(self, function)
        self._function = function
        self._name = getattr(function, "__name__", "function")
        self._shapes = shapes
        self._static = _as_set(static_argnums) | _as_set(static_argnames)
        if self._static:
            # Such an argument may come by position or by name.
            for index, (name, own) in enumerate(inspect.signature(function).parameters.items()):
                if own.kind is own.POSITIONAL_OR_KEYWORD and self._static & {index, name}:
                    self._static |= {index, name}
        self._builds = Builds(settings)
        self._plans: dict[Hashable, Plan] = {}
        self._exports: dict[Hashable, _Export] = {}
        self._in_jax = xla_jit(Flattened.unhiding(function))

    @property
    def compilations(self) -> int:
        """How many modules it has needed so far, with those for vmap and grad."""
        return self._builds.count

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._static:
            arguments = tuple(
                self._hidden(value, index, index - len(arguments))
                for index, value in enumerate(arguments)
            )
            keywords = {name: self._hidden(value, name) for name, value in keywords.items()}
        if is_inlining.get():  # it becomes a part of its caller's module
            return self._in_jax(*arguments, **keywords)
        leaves, structure = jax.tree_util.tree_flatten((arguments, keywords))
        described = [(leaf.__class__, _describer(leaf.__class__)(leaf)) for leaf in leaves]
        key = trace_settings(), structure, *described
        try:
            plan = self._plans[key]
        except KeyError:
            plan = self._plan(key, structure, leaves)
        return plan(leaves) if plan else self._in_jax(*arguments, **keywords)

    def _hidden(self, value: Any, *places: int | str) -> Any:
        return value if self._static.isdisjoint(places) else Static(value, type(value))

    def _trace(self, structure: Any, types: Sequence[Any]) -> tuple[Traced | Spelled, Flattened]:
        flat = Flattened(self._function, structure)
        if self._shapes is not None:
            symbolic = symbolic_types(spellings_of(self._shapes, structure), types)
            key = trace_settings(), structure, *((str(t), t.weak_type) for t in symbolic)
            if (export := self._exports.get(key)) is None:
                export = _Export(Spelled(flat, symbolic, self._name, self._builds), flat)
            if export.operation.can_be_exported:
                self._exports[key] = export
                return export.operation, export.flat
        return Traced(flat, types, self._name, self._builds), flat

    def _plan(self, key: Hashable, given: Any, leaves: list[Any]) -> Plan:
        if jax.config.jax_disable_jit or _is_for_xla(leaves):
            return None
        leaves, structure = flatten(given.unflatten(leaves))
        if jax.sharding.get_abstract_mesh().manual_axes and not _keeps_variance(
            Flattened(self._function, structure), leaves
        ):
            return None
        types = list(map(_type_of, leaves))
        operation, flat = self._trace(structure, types)
        plan = _plan_for(operation, flat.results, leaves, types) if operation.is_ours else None
        if plan and structure != given:
            plan = _on_plain_arrays(plan, given)
        # A traced value that the function closes over is another one next time.
        if not is_traced(operation.constants):
            if len(self._plans) >= _REMEMBERED_CALLS:
                self._plans.pop(next(iter(self._plans)), None)
            self._plans[key] = plan
        return plan


def _on_plain_arrays(plan: Callable[[list[Any]], Any], structure: Any) -> Plan:
    return lambda leaves: plan(flatten(structure.unflatten(leaves))[0])


def _plan_for(operation: Traced | Spelled, tree: Any, leaves: Arrays, types: Arrays) -> Plan:
    run = _runner_for(operation, leaves, types)
    conversions = [
        (index, like.dtype)
        for index, (leaf, like) in enumerate(zip(leaves, types, strict=True))
        if hasattr(leaf, "dtype") and _own_dtype(leaf) != like.dtype
    ]

    def plan(leaves: list[Any]) -> Any:
        for index, dtype in conversions:
            leaves[index] = _converted(leaves[index], dtype)
        return tree.unflatten(run(leaves))

    return plan


def _runner_for(
    operation: Traced | Spelled, leaves: Arrays, types: Arrays
) -> Callable[[Arrays], Arrays]:
    """Its results are of the leaves' framework."""
    constants = operation.constants
    if not operation.result_types:
        return lambda _: ()
    if is_traced([*leaves, *constants]):
        return lambda own: operation(*own, *constants)
    call = operation.call_for(types)
    if any(isinstance(leaf, jax.Array) for leaf in leaves):
        return EagerCall(operation, call, constants, device_of(leaves))
    function, rest = call.function, (*constants, *call.extra)
    if any(is_a(leaf, "torch", "Tensor") for leaf in leaves):
        if len(call.types) == 1:
            return lambda own: (function(*own, *rest),)
        return lambda own: function(*own, *rest)
    layouts = [(like.shape, like.dtype) for like in call.types]
    weak = [(index, like) for index, like in enumerate(call.types) if like.weak_type]

    def into_numpy_arrays(own: Arrays) -> Arrays:
        results: list[Any] = function(*own, *rest, out=[np.empty(*layout) for layout in layouts])
        for index, like in weak:
            results[index] = with_weak_type(results[index], like)
        return results

    return into_numpy_arrays
