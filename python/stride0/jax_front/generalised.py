"""A JAX function of a list of arrays, compiled once for all the shapes that one trace fits."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from threading import RLock
from typing import Any

import jax

from stride0._call import Function
from stride0.compiler import compile
from stride0.errors import CallError, CompileError
from stride0.jax_front import tracing
from stride0.jax_front.operation import Arrays, Operation, result_types, stand_in_for

_REMEMBERED_CALLS = 4096


@jax.tree_util.register_static
@dataclass(frozen=True)
class Static:
    """A part of a tree's structure. `kind` tells 1 from True and 1.0."""

    value: Hashable
    kind: type | None = None


# It gives arrays, and a remark that the caller gets back.
Flat = Callable[..., tuple[Arrays, Static | None]]


@dataclass(frozen=True)
class Build:
    trace: tracing.Trace
    function: Function
    remark: Any


class Generalised(Operation):
    def __init__(
        self, flat: Flat, settings: dict[str, Any], spelled: Sequence[str | None] = ()
    ) -> None:
        """`spelled` has a symbolic shape for each argument, unless they are to be found."""
        self._flat = flat
        self._settings = settings
        self._spelled = spelled
        self._builds: list[Build] = []
        self._lock = RLock()
        self._derived: dict[Hashable, Generalised] = {}
        self.build_for = lru_cache(_REMEMBERED_CALLS)(self._find)

    @property
    def compilations(self) -> int:
        return len(self._builds) + sum(own.compilations for own in self._derived.values())

    def _find(self, types: tuple[Any, ...]) -> tuple[Build, Sequence[Any]]:
        arrays = list(map(stand_in_for, types))
        kinds = [(like.ndim, like.dtype, like.weak_type) for like in types]
        with self._lock:
            for build in self._builds:
                avals = build.trace.exported.in_avals
                if kinds != [(aval.ndim, aval.dtype, aval.weak_type) for aval in avals]:
                    continue
                try:
                    if build.trace.holds_for([like.shape for like in types]):
                        return build, result_types(build.function, arrays)
                except (CallError, ZeroDivisionError):
                    continue
            build = self._build(types)
            results = result_types(build.function, arrays)
            self._builds.append(build)
            return build, results

    def _build(self, types: tuple[Any, ...]) -> Build:
        if self._spelled:
            scope = jax.export.SymbolicScope()
            shapes = [
                jax.export.symbolic_shape(text, scope=scope, like=like.shape)
                for text, like in zip(self._spelled, types, strict=True)
            ]
            trace = tracing.Trace(tracing.export(self._flat, types, shapes))
        else:
            trace = tracing.generalised(self._flat, types)
        exported = trace.exported
        _, remark = exported.out_tree.unflatten(exported.out_avals)
        call = ",".join(map(_spelling, types))
        try:
            function = compile(exported, shapes=[call] if call else [], **self._settings)
        except CompileError:  # as when an array of integers gives extents, and needs its values
            function = compile(exported, **self._settings)
        return Build(trace, function, remark and remark.value)

    def compiled_for(self, arrays: Arrays) -> tuple[Function, Sequence[Any]]:
        build, results = self.build_for(tuple(map(type_of, arrays)))
        return build.function, results

    def _derive(self, key: Hashable, function: Callable[..., Arrays]) -> "Generalised":
        def flat(*arrays: Any) -> tuple[Arrays, None]:
            return function(*arrays), None

        return self._derived.setdefault(key, Generalised(flat, self._settings))

    def batched(self, arrays: Arrays, axes: tuple[int | None, ...]) -> Arrays:
        return self._derive(axes, jax.vmap(lambda *own: self._flat(*own)[0], axes))(*arrays)

    def pull_back(self, arrays: Arrays, wanted: tuple[bool, ...], cotangents: Arrays) -> Arrays:
        """It computes the forward pass again, which is cheaper than storing what lies between."""
        places = [index for index, is_wanted in enumerate(wanted) if is_wanted]
        seeded = tuple(index for index, own in enumerate(cotangents) if own is not None)

        def backward(*given: Any) -> Arrays:
            def forward(varied: dict[int, Any]) -> Arrays:
                results, _ = self._flat(*(varied.get(i, given[i]) for i in range(len(wanted))))
                return [results[index] for index in seeded]

            _, pull = jax.vjp(forward, {index: given[index] for index in places})
            (found,) = pull(list(given[len(wanted) :]))
            return [found[index] for index in places]

        return self._derive((wanted, seeded), backward)(*arrays, *(cotangents[i] for i in seeded))


def _spelling(like: Any) -> str:
    """As `--shapes` takes it."""
    return "x".join(map(str, like.shape)) or ("=0" if like.dtype.kind in "iu" else "scalar")


def type_of(array: Any) -> Any:
    """Without what JAX notes of devices."""
    aval = jax.typeof(array)
    return jax.core.ShapedArray(aval.shape, aval.dtype, aval.weak_type)
