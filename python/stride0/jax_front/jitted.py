"""What `stride0.jit` gives: it turns a call's trees of arrays, numbers and keys into a list."""

import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, update_wrapper
from types import MethodType
from typing import Any

import jax
import numpy as np

from stride0.arrays import is_a
from stride0.jax_front.eager import EagerCall
from stride0.jax_front.generalised import Generalised, Static
from stride0.jax_front.operation import Arrays, is_traced
from stride0.jax_front.tracing import is_exporting

_NUMBERS = (bool, int, float, complex)
_REMEMBERED_CALLS = 4096


@dataclass
class _KeyData:
    """A random key as the integers that it holds. Its tree gives the key back."""

    key: Any


jax.tree_util.register_pytree_node(
    _KeyData,
    lambda own: ([jax.random.key_data(own.key)], jax.random.key_impl(own.key)),
    lambda impl, data: jax.random.wrap_key_data(data[0], impl=impl),
)


def _is_key(leaf: Any) -> bool:
    dtype = getattr(leaf, "dtype", None)
    return not isinstance(dtype, np.dtype) and isinstance(leaf, jax.Array)


def _flatten(tree: Any) -> tuple[list[Any], Any]:
    leaves, structure = jax.tree_util.tree_flatten(tree)
    if any(map(_is_key, leaves)):
        tree = structure.unflatten(_KeyData(leaf) if _is_key(leaf) else leaf for leaf in leaves)
        leaves, structure = jax.tree_util.tree_flatten(tree)
    return leaves, structure


def _described(leaf: Any) -> tuple[Any, ...]:
    """Its shape, its type in its own framework, and whether that gives way to other types."""
    if type(leaf) in _NUMBERS:
        return (), type(leaf).__name__, type(leaf) is not bool
    try:
        return leaf.shape, leaf.dtype, getattr(leaf, "weak_type", False)
    except AttributeError:
        raise TypeError(
            f"a {type(leaf).__name__} is neither an array nor a number; "
            "list its argument in static_argnums or static_argnames"
        ) from None


def _converted(leaf: Any, dtype: np.dtype[Any]) -> Any:
    if is_a(leaf, "torch", "Tensor"):
        return leaf.to(getattr(sys.modules["torch"], dtype.name))
    return leaf.astype(dtype)


def _as_set(items: Any) -> set[Any]:
    return {items} if isinstance(items, int | str) else set(items)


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
        self._shapes = shapes
        self._settings = settings
        self._static = _as_set(static_argnums) | _as_set(static_argnames)
        if self._static:
            # Such an argument may come by position or by name.
            for index, (name, own) in enumerate(inspect.signature(function).parameters.items()):
                if own.kind is own.POSITIONAL_OR_KEYWORD and self._static & {index, name}:
                    self._static |= {index, name}
        self._by_structure: dict[Hashable, Generalised] = {}
        self._plan = lru_cache(_REMEMBERED_CALLS)(self._make_plan)

    @property
    def compilations(self) -> int:
        """How many modules it has needed so far, with those for vmap and grad."""
        return sum(own.compilations for own in self._by_structure.values())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        original = partial(self._function, *arguments, **keywords)
        if is_exporting.get():  # it becomes a part of its caller's module
            return original()
        if self._static:
            arguments = tuple(
                self._hidden(value, index, index - len(arguments))
                for index, value in enumerate(arguments)
            )
            keywords = {name: self._hidden(value, name) for name, value in keywords.items()}
        leaves, structure = _flatten((arguments, keywords))
        traced = is_traced(leaves)
        if traced and not all(isinstance(n, int) for leaf in leaves for n in np.shape(leaf)):
            return original()  # for jax.export with symbolic shapes
        described = tuple(map(_described, leaves))
        operation, build, types, conversions, eager = self._plan(
            structure, described, jax.config.jax_enable_x64
        )
        for index, dtype in conversions:
            leaves[index] = _converted(leaves[index], dtype)
        if traced:
            results = operation(*leaves)
        elif not types:
            results = []
        elif any(isinstance(leaf, jax.Array) for leaf in leaves):
            results = eager(leaves)
        else:
            results = build.function(*leaves)
            results = [results] if len(types) == 1 else results
        return build.remark.unflatten(results)

    def _hidden(self, value: Any, *places: int | str) -> Any:
        return value if self._static.isdisjoint(places) else Static(value, type(value))

    def _flat(self, structure: Any, *arrays: Any) -> tuple[Arrays, Static]:
        def shown(value: Any) -> Any:
            return value.value if isinstance(value, Static) else value

        arguments, keywords = structure.unflatten(arrays)
        results = self._function(
            *map(shown, arguments), **{k: shown(v) for k, v in keywords.items()}
        )
        leaves, result_structure = _flatten(results)
        return leaves, Static(result_structure)

    def _spelled(self, structure: Any) -> Sequence[str | None]:
        """A shape for each leaf. `shapes` is a prefix of the positional arguments' tree."""
        if self._shapes is None:
            return ()
        arguments, keywords = structure.children()
        given = (
            [self._shapes] * len(arguments.children())
            if isinstance(self._shapes, str)
            else self._shapes
        )
        if len(given) != len(arguments.children()):
            raise TypeError(
                f"shapes has {len(given)} entries, but the call has "
                f"{len(arguments.children())} positional arguments"
            )
        texts, prefix = jax.tree.flatten(tuple(given), is_leaf=lambda text: text is None)
        parts = prefix.flatten_up_to(
            arguments.unflatten([np.zeros(2, np.uint32)] * arguments.num_leaves)
        )
        each = [
            text for text, part in zip(texts, parts, strict=True) for _ in jax.tree.leaves(part)
        ]
        return each + [None] * keywords.num_leaves

    def _make_plan(self, structure: Any, described: Sequence[Any], has_64_bits: bool) -> Any:
        types, conversions = [], []
        for index, (shape, dtype, is_weak) in enumerate(described):
            own = jax.numpy.dtype(str(dtype).removeprefix("torch."))
            types.append(
                jax.core.ShapedArray(tuple(shape), jax.dtypes.canonicalize_dtype(own), is_weak)
            )
            if types[-1].dtype != own and not isinstance(dtype, str):
                conversions.append((index, types[-1].dtype))
        key = structure, has_64_bits
        if key not in self._by_structure:
            flat = partial(self._flat, structure)
            self._by_structure[key] = Generalised(flat, self._settings, self._spelled(structure))
        operation = self._by_structure[key]
        build, results = operation.build_for(tuple(types))
        return operation, build, results, conversions, EagerCall(operation, build.function, results)
