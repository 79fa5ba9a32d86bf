"""A JAX function of a list of arrays, traced for one call's shapes as jax.jit would trace it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import jax
import numpy as np

from stride0.jax_calls.internals import trace_settings, xla_jit
from stride0.jax_calls.operation import Arrays, Call, Operation, is_inlining, is_traced, plain_type
from stride0.jax_front.builds import Builds
from stride0.jax_front.template import LONGEST_BUILT_IN
from stride0.jax_front.trees import flatten, is_key

Flat = Callable[..., Arrays]
_REMEMBERED_DERIVATIONS = 256
# A function can have only so many arguments.
_MOST_PASSED_CONSTANTS = 512
_NO_MESH = jax.sharding.AbstractMesh((), ())


@contextmanager
def tracing_for_a_module() -> Iterator[None]:
    """The module is for one device, and has the functions that it calls as its parts."""
    token = is_inlining.set(True)
    try:
        with jax.sharding.use_abstract_mesh(_NO_MESH):
            yield
    finally:
        is_inlining.reset(token)


def _is_built_in(constant: Any) -> bool:
    return constant.size <= LONGEST_BUILT_IN and constant.dtype.kind in "biu"


def _captured(constant: Any) -> Any:
    """jax.jit does not see later changes to an array either."""
    if is_traced([constant]):
        return constant
    return np.asarray(constant) if isinstance(constant, jax.Array) else np.array(constant)


class Derivable(Operation):
    """Its batches and gradients are traces of its `flat` function, and so are compiled whole."""

    flat: Flat

    def __init__(self, name: str, builds: Builds) -> None:
        self.name = name
        self.builds = builds
        self._derivations: dict[Hashable, Traced] = {}

    def _derived(self, key: Hashable, flat: Flat, arrays: Arrays) -> Arrays:
        types = tuple(map(plain_type, arrays))
        key = key, types, trace_settings()
        if (derived := self._derivations.get(key)) is None:
            derived = Traced(flat, types, self.name, self.builds)
            if not derived.is_ours:
                return flat(*arrays)
            if len(self._derivations) >= _REMEMBERED_DERIVATIONS:
                self._derivations.clear()
            if not is_traced(derived.constants):
                self._derivations[key] = derived
        return derived(*arrays, *derived.constants)

    def batched(self, arrays: Arrays, axes: tuple[int | None, ...]) -> Arrays:
        return self._derived(axes, jax.vmap(self.flat, axes), arrays)

    def pull_back(self, arrays: Arrays, wanted: tuple[bool, ...], cotangents: Arrays) -> Arrays:
        """It computes the forward pass again, which is cheaper than storing what lies between."""
        places = [index for index, is_wanted in enumerate(wanted) if is_wanted]
        seeded = tuple(index for index, own in enumerate(cotangents) if own is not None)
        flat = self.flat

        def backward(*given: Any) -> Arrays:
            def forward(varied: dict[int, Any]) -> Arrays:
                results = flat(*(varied.get(i, given[i]) for i in range(len(wanted))))
                return [results[index] for index in seeded]

            _, pull = jax.vjp(forward, {index: given[index] for index in places})
            (found,) = pull(list(given[len(wanted) :]))
            return [found[index] for index in places]

        given = [*arrays, *(cotangents[index] for index in seeded)]
        return self._derived((wanted, seeded), backward, given)


class Closure:
    """The arrays that a trace closes over. Most become arguments, so that the code fits any."""

    def __init__(self, constants: Arrays) -> None:
        self._all = list(constants)
        long = [i for i, own in enumerate(constants) if is_key(own) or not _is_built_in(own)]
        traced = [i for i, own in enumerate(constants) if is_traced([own])]
        self._passed = sorted({*long[:_MOST_PASSED_CONSTANTS], *traced})
        arrays, self._structure = flatten([constants[i] for i in self._passed])
        self.arguments = list(map(_captured, arrays))

    def constants_from(self, arguments: Arrays) -> Arrays:
        constants = list(self._all)
        for i, own in zip(self._passed, self._structure.unflatten(arguments), strict=True):
            constants[i] = own
        return constants


class Traced(Derivable):
    """It takes the function's arrays, and then its `constants`: arrays that it closes over."""

    def __init__(self, function: Flat, types: Sequence[Any], name: str, builds: Builds) -> None:
        super().__init__(name, builds)

        # A new function, since JAX holds a function's traces for as long as that lives.
        def fresh(*arrays: Any) -> Arrays:
            return function(*arrays)

        count = len(types)
        with tracing_for_a_module():
            self._traced = xla_jit(fresh, keep_unused=True).trace(*types)
            closed = self._traced.jaxpr
            if closed.consts or len(closed.in_avals) > count:
                # This shows traced constants too, and finds the trace in JAX's cache.
                closed, self._traced = jax.make_jaxpr(fresh)(*types), None
        # Printing, collectives and mutable arrays are for XLA.
        self.is_ours = not closed.effects
        self.result_types = list(closed.out_avals)
        closure, jaxpr = Closure(closed.consts if self.is_ours else ()), closed.jaxpr
        self.constants = closure.arguments
        self._types = [*types, *map(plain_type, self.constants)]
        self.flat = lambda *arrays: jax.core.eval_jaxpr(
            jaxpr, closure.constants_from(arrays[count:]), *arrays[:count]
        )

    @cached_property
    def _call(self) -> Call:
        with tracing_for_a_module():
            traced = self._traced or xla_jit(self.flat, keep_unused=True).trace(*self._types)
            lowered = traced.lower(lowering_platforms=("cpu",))
        self._traced = None
        steady = {extent for constant in self.constants for extent in constant.shape}
        # The data of a random key.
        steady |= {like.shape[-1] for like in self._types if like.dtype == np.uint32 and like.shape}
        function, extra = self.builds.for_module(lowered, self.name, self._types, steady)
        return Call(function, extra, self.result_types)

    def call_for(self, arrays: Arrays) -> Call:
        return self._call
