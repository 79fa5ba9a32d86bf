"""A Function from `compile` or `load`, called with its export's structure or under JAX."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from stride0._call import Function
from stride0.arrays import TYPE_NAMES, numpy_type
from stride0.errors import Error
from stride0.jax_calls.operation import (
    Arrays,
    Call,
    Operation,
    is_traced,
    result_types,
    stand_in_for,
)


class Compiled(Operation):
    def __init__(self, function: Function) -> None:
        self._function = function
        self._binding = function._adapter

    def typed(self, arrays: Arrays) -> list[Any]:
        """Gives Python's numbers, and what JAX has made of them, the types of the arguments."""
        binding = self._binding
        types = (
            [aval.dtype for aval in binding.exported.in_avals]
            if binding.exported
            else [numpy_type(TYPE_NAMES[argument["element"]]) for argument in binding.arguments]
        )
        return [
            (jax.numpy if is_traced([array]) else np).asarray(array, dtype)
            if jax.typeof(array).weak_type and jax.numpy.result_type(array, dtype) == dtype
            else array
            for array, dtype in zip(arrays, types, strict=True)
        ]

    def call_for(self, arrays: Arrays) -> Call:
        binding = self._binding
        # The shapes of an export's results follow from those of its arguments alone.
        if not binding.exported and any(set("?*") & set(t["type"]) for t in binding.results):
            for index, argument in enumerate(binding.arguments):
                if argument.get("gives_extents") and is_traced([arrays[index]]):
                    raise Error(
                        f"the values of argument {index} give extents, which JAX must know when it "
                        "traces; make it a NumPy array or a static argument"
                    )
        known = [stand_in_for(array) if is_traced([array]) else array for array in arrays]
        types = result_types(self._function, known)
        if binding.exported:
            types = [
                own.update(weak_type=like.weak_type)
                for own, like in zip(types, binding.exported.out_avals, strict=True)
            ]
        return Call(self._function, (), types)

    def batched(self, arrays: Arrays, axes: tuple[int | None, ...]) -> Arrays:
        """A module has no rule for batches, so it runs once for each member."""

        def member(own: dict[int, Any]) -> Arrays:
            return self(*(own.get(index, array) for index, array in enumerate(arrays)))

        batches = {
            i: jax.numpy.moveaxis(arrays[i], axis, 0)
            for i, axis in enumerate(axes)
            if axis is not None
        }
        results: Arrays = jax.lax.map(member, batches)
        return results

    def _derivative(self) -> Function:
        binding, exported = self._binding, self._binding.exported
        if exported is None or not exported.has_vjp():
            raise Error(
                "this function has no derivative, since its module holds only the forward pass; "
                "use stride0.jit, or compile a JAX export (serialized with vjp_order=1)"
            )
        derivative: Function = binding.derivative or binding.compile_alike(exported.vjp())
        binding.derivative = derivative
        return derivative

    def pull_back(self, arrays: Arrays, wanted: tuple[bool, ...], cotangents: Arrays) -> Arrays:
        derivative = self._derivative()
        exported = derivative._adapter.exported
        # The cotangent of an integer has no elements, and its module takes booleans for it.
        filled = [
            np.broadcast_to(
                np.zeros((), bool if aval.dtype == jax.dtypes.float0 else aval.dtype), like.shape
            )
            if given is None
            else given
            for given, like, aval in zip(
                cotangents,
                self.call_for(arrays).types,
                exported.in_avals[len(arrays) :],
                strict=True,
            )
        ]
        found = Compiled(derivative)(*arrays, *filled)
        return [own for own, is_wanted in zip(found, wanted, strict=True) if is_wanted]


def call_through_jax(function: Function, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    binding = function._adapter
    exported = binding.exported
    mistake = binding.mistake_in(arguments, keywords)
    if mistake and not exported:
        raise mistake
    leaves, options = list(arguments), keywords
    if mistake:
        _, own_keywords = model = exported.in_tree.unflatten(exported.in_avals)
        options = {
            k: v for k, v in keywords.items() if k in binding.OPTIONS and k not in own_keywords
        }
        leaves, tree = jax.tree.flatten(
            (tuple(arguments), {k: v for k, v in keywords.items() if k not in options})
        )
        if tree != exported.in_tree:
            raise TypeError(
                f"{mistake}; its positional and keyword arguments were exported as {model}"
            )
        if "out" in options:
            options["out"] = jax.tree.leaves(options["out"])

    if is_traced(leaves):
        if options:
            raise TypeError(f"'{next(iter(options))}' cannot be given while JAX traces the call")
        operation = Compiled(function)
        results = operation(*operation.typed(leaves))
    elif mistake:
        if wrong := binding.mistake_in(leaves, options):
            raise wrong
        results = function(*leaves, **options)
        results = results if isinstance(results, tuple | list) else [results]
    else:
        raise TypeError("threads must be an integer")
    if mistake:
        return exported.out_tree.unflatten(results)
    return results[0] if len(results) == 1 else tuple(results)
