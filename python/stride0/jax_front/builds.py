"""Finds machine code for a trace, and compiles only for a structure that it has not seen."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from threading import Lock
from typing import Any

import jax.numpy as jnp
from jax.extend import mlir
from jax.extend.mlir.dialects import stablehlo

from stride0._call import Function
from stride0.compiler import compile, compile_for_a_front
from stride0.errors import CallError, CompileError
from stride0.jax_calls.operation import stand_in_for
from stride0.jax_front.outline import Outline
from stride0.jax_front.template import Template
from stride0.locations import with_origins

# Our own forms of these are more accurate than XLA's, but up to a thousand times slower.
_BETTER_EXPANDED = re.compile(r"complex<|chlo\.(zeta|polygamma|digamma|bessel_i1e)")


def spelling_of_a_call(arrays: Iterable[Any]) -> list[str]:
    """As `shapes=` takes a call."""
    call = ",".join(
        "x".join(map(str, like.shape)) or ("=0" if like.dtype.kind in "biu" else "scalar")
        for like in arrays
    )
    return [call] if call else []


def _expanded(module: Any) -> Outline:
    """As an export stores it: with XLA's expansions of special functions, and of the newest ops."""
    weeks = stablehlo.StablehloCompatibilityRequirement.WEEK_4
    version = stablehlo.get_version_from_compatibility_requirement(weeks)
    stored = mlir.serialize_portable_artifact(module, version, True)
    with module.context:
        return Outline(mlir.deserialize_portable_artifact(stored))


def _if_it_accepts(
    function: Function | None, arrays: list[Any], extra: list[Any]
) -> tuple[Function, list[Any]] | None:
    if function is None:
        return None
    try:
        function.shapes(*arrays, *extra)
    except CallError:
        return None
    return function, extra


class Builds:
    """Of one jitted function, and of what JAX derives from it."""

    def __init__(self, name: str, settings: dict[str, Any], explains: bool, falls_back: bool):
        self.count = 0
        self.refused: dict[Hashable, str] = {}  # why, by the kind of equation
        self._name = name
        self.explains = explains
        self.falls_back = falls_back
        self._settings = settings
        self._lock = Lock()
        self._by_structure: dict[str, list[tuple[Template, Function | None]]] = defaultdict(list)

    def explain(self, text: str) -> None:
        if self.explains:
            print(f"stride0: {self._name}: {text}", file=sys.stderr)

    def leave(self, parts: Sequence[str]) -> None:
        """Notes what XLA runs, and why."""
        if parts and not self.falls_back:
            lines = "".join(f"\n  {part}" for part in parts)
            raise CompileError(f"{self._name}: fallback is off, and XLA would run:{lines}")
        for part in parts:
            self.explain(f"leaves to XLA {part}")

    def _compile(self, text: str, arrays: list[Any], why: str, **options: Any) -> Function:
        shapes = spelling_of_a_call(arrays)
        function = compile_for_a_front(text, self._name, shapes, **options, **self._settings)
        self.explain(f"compiles again, since {why}" if self.count else "compiles")
        self.count += 1
        if self.explains:
            function._adapter.codes[-1].explain = self.explain
        return function

    def for_module(
        self, lowered: Any, types: Sequence[Any], steady: Iterable[int]
    ) -> tuple[Function, list[Any]]:
        """The function, and the arguments that it takes after the module's."""
        module, arrays = lowered.compiler_ir(), list(map(stand_in_for, types))
        with self._lock:
            outline = Outline(module)
            found = None
            if not _BETTER_EXPANDED.search(outline.structure):
                found = self._generalised(outline, arrays, steady)
            if found := found or self._generalised(_expanded(module), arrays, steady):
                return found
            # An op needs a number that a template hides, or the module itself is refused.
            located = partial(lowered.as_text, debug_info=True)
            why = "an op needs one of its numbers at compile time"
            return self._compile(lowered.as_text(), arrays, why, located=located), []

    def _generalised(
        self, outline: Outline, arrays: list[Any], steady: Iterable[int]
    ) -> tuple[Function, list[Any]] | None:
        builds = self._by_structure[outline.structure]
        for template, function in builds:
            if (extra := template.extra_arguments(outline)) is not None:
                return _if_it_accepts(function, arrays, extra)
        template = Template(outline, [own for own, _ in builds], steady)
        if (extra := template.extra_arguments(outline)) is None:
            return None
        try:
            why = builds[-1][0].obstacle_to(outline) if builds else "its ops or their types are new"
            located = partial(with_origins, template.text, outline.origins())
            function = self._compile(template.text, arrays + extra, why, located=located)
            function._adapter.constants = {
                place: float(own)
                for place, own in enumerate(extra, len(arrays))
                if own.shape == ()
                and jnp.issubdtype(own.dtype, jnp.floating)
                and math.isfinite(own)
            }
        except CompileError:
            function = None
        builds.append((template, function))
        return _if_it_accepts(function, arrays, extra)

    def for_export(self, exported: Any, types: Sequence[Any]) -> Function:
        try:
            function = compile(exported, shapes=spelling_of_a_call(types), **self._settings)
        except CompileError:  # as when an array of integers gives extents, and needs its values
            function = compile(exported, **self._settings)
        self.explain("compiles again, for other types or settings" if self.count else "compiles")
        self.count += 1
        return function
