"""Finds machine code for a trace, and compiles only for a structure that it has not seen."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from threading import Lock
from typing import Any

from jax.extend import mlir
from jax.extend.mlir.dialects import stablehlo

from stride0._call import Function
from stride0.compiler import compile, compile_for_a_front
from stride0.errors import CallError, CompileError
from stride0.jax_front.operation import stand_in_for
from stride0.jax_front.outline import Outline
from stride0.jax_front.template import Template

# Our own forms of these are more accurate than XLA's, but up to a thousand times slower.
_BETTER_EXPANDED = re.compile(r"complex<|chlo\.(zeta|polygamma|digamma|bessel_i1e)")


def _spelling(arrays: Iterable[Any]) -> list[str]:
    """As `shapes=` takes a call."""
    call = ",".join(
        "x".join(map(str, like.shape)) or ("=0" if like.dtype.kind in "iu" else "scalar")
        for like in arrays
    )
    return [call] if call else []


def _outline_of(module: Any) -> Outline:
    outline = Outline(module)
    if not _BETTER_EXPANDED.search(outline.structure):
        return outline
    # Storing a module expands such ops as XLA does.
    stored = mlir.serialize_portable_artifact(module, stablehlo.get_current_version(), True)
    with module.context:
        return Outline(mlir.deserialize_portable_artifact(stored))


class Builds:
    """Of one jitted function, and of what JAX derives from it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.count = 0
        self._settings = settings
        self._lock = Lock()
        self._by_structure: dict[str, list[tuple[Template, Function]]] = defaultdict(list)

    def for_module(
        self, lowered: Any, name: str, types: Sequence[Any], steady: Iterable[int]
    ) -> tuple[Function, list[Any]]:
        """The function, and the arguments that it takes after the module's."""
        outline = _outline_of(lowered.compiler_ir())
        arrays = list(map(stand_in_for, types))
        with self._lock:
            builds = self._by_structure[outline.structure]
            try:
                function, extra = self._find(builds, outline) or self._add(
                    builds, outline, name, arrays, steady
                )
                function.shapes(*arrays, *extra)
                return function, extra
            except (CompileError, CallError, OverflowError):
                pass  # an op needs a number that we have hidden, or the module itself is refused
            located = partial(lowered.as_text, debug_info=True)
            function = compile_for_a_front(
                lowered.as_text(), name, _spelling(arrays), located=located, **self._settings
            )
            self.count += 1
            return function, []

    @staticmethod
    def _find(
        builds: list[tuple[Template, Function]], outline: Outline
    ) -> tuple[Function, list[Any]] | None:
        for template, function in builds:
            if (extra := template.extra_arguments(outline)) is not None:
                return function, extra
        return None

    def _add(
        self,
        builds: list[tuple[Template, Function]],
        outline: Outline,
        name: str,
        arrays: list[Any],
        steady: Iterable[int],
    ) -> tuple[Function, list[Any]]:
        template = Template(outline, [template for template, _ in builds], steady)
        extra = template.extra_arguments(outline)
        if extra is None:
            raise OverflowError("a constant is too large for an extent")
        shapes = _spelling(arrays + extra)
        function = compile_for_a_front(template.text, name, shapes, **self._settings)
        builds.append((template, function))
        self.count += 1
        return function, extra

    def for_export(self, exported: Any, types: Sequence[Any]) -> Function:
        try:
            function = compile(exported, shapes=_spelling(types), **self._settings)
        except CompileError:  # as when an array of integers gives extents, and needs its values
            function = compile(exported, **self._settings)
        self.count += 1
        return function
