"""Exports a function for as many shapes as it can take, from those of one call."""

import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax

_Extent: Any = type(jax.export.symbolic_shape("n")[0])
_watching = threading.RLock()
is_exporting = ContextVar("is_exporting", default=False)


@dataclass(frozen=True)
class Trace:
    exported: Any
    # Expressions in the symbols that the function took to be other than zero.
    assumptions: frozenset[str] = frozenset()

    def holds_for(self, shapes: Sequence[Sequence[int]]) -> bool:
        """The module's own checks cover the rest."""
        values = {
            str(symbol): extent
            for aval, shape in zip(self.exported.in_avals, shapes, strict=True)
            for symbol, extent in zip(aval.shape, shape, strict=True)
        }
        names = {"floordiv": int.__floordiv__, "mod": int.__mod__, **values}
        # JAX has printed these from symbols that we named.
        return all(eval(text.replace("^", "**"), names) != 0 for text in self.assumptions)


@contextmanager
def _noting_assumptions(assumptions: set[str]) -> Iterator[None]:
    """JAX answers `n == 4` with False and `if n % 2` with True, and cannot find `n` in a table.

    Where the user's code asks, that holds only for some calls.
    """
    tracer = threading.get_ident()

    def is_the_user_asking() -> bool:
        caller = sys._getframe(2)
        if caller.f_code.co_name == "__ne__":
            caller = sys._getframe(3)
        is_jax = caller.f_globals.get("__name__", "").partition(".")[0] in ("jax", "jaxlib")
        is_inner = is_jax or caller.f_code.co_filename == "<string>"  # as of a dataclass
        return threading.get_ident() == tracer and (
            not is_inner or caller.f_code.co_name.startswith("array_eq")
        )

    def equals(extent: Any, other: Any) -> Any:
        answer = own["__eq__"](extent, other)
        if answer is False and isinstance(other, _Extent | int) and is_the_user_asking():
            assumptions.add(str(extent - other))
        return answer

    def is_true(extent: Any) -> bool:
        if is_the_user_asking():
            assumptions.add(str(extent))
        return True

    def hashed(extent: Any) -> Any:
        if is_the_user_asking():
            assumptions.add("0")
        return own["__hash__"](extent)

    watchers = {"__eq__": equals, "__bool__": is_true, "__hash__": hashed}
    with _watching:
        own = {name: vars(_Extent).get(name, lambda _: True) for name in watchers}
        try:
            for name, watcher in watchers.items():
                setattr(_Extent, name, watcher)
            yield
        finally:
            for name, method in own.items():
                setattr(_Extent, name, method)


def export(function: Callable[..., Any], types: Sequence[Any], shapes: Sequence[Any]) -> Any:
    specs = [
        jax.ShapeDtypeStruct(shape, like.dtype, weak_type=like.weak_type)
        for like, shape in zip(types, shapes, strict=True)
    ]
    # A new function each time, since JAX would answer from its cache and assume nothing.
    fresh = jax.jit(lambda *arrays: function(*arrays), keep_unused=True)
    token = is_exporting.set(True)
    try:
        return jax.export.export(fresh, platforms=["cpu"])(*specs)
    finally:
        is_exporting.reset(token)


def generalised(function: Callable[..., Any], types: Sequence[Any]) -> Trace:
    """Extents of 0 and 1 stay, since they mean more. The others become symbols if they can."""
    shapes = [like.shape for like in types]

    def attempt(symbol_of: Callable[[int, int], Hashable]) -> Trace | None:
        """`symbol_of` takes an extent and its axis from the end. None keeps the extent."""
        scope = jax.export.SymbolicScope()
        symbols: dict[Hashable, str] = {}

        def spell(extent: int, axis: int) -> str:
            key = symbol_of(extent, axis) if extent > 1 else None
            return str(extent) if key is None else symbols.setdefault(key, f"d{len(symbols)}")

        texts = [",".join(map(spell, shape, range(-len(shape), 0))) for shape in shapes]
        symbolic = [jax.export.symbolic_shape(text, scope=scope) for text in texts]
        assumptions: set[str] = set()
        try:
            with _noting_assumptions(assumptions):
                exported = export(function, types, symbolic)
        except Exception:  # whatever the function meets when an extent is no int
            return None
        trace = Trace(exported, frozenset(assumptions))
        return trace if trace.holds_for(shapes) else None

    best = attempt(lambda extent, axis: (extent, axis)) or attempt(lambda extent, _: extent)
    if best:
        return best
    best = Trace(export(function, types, shapes))  # an error here is the function's own
    free: set[int] = set()
    for extent in dict.fromkeys(extent for shape in shapes for extent in shape if extent > 1):
        free.add(extent)
        if trace := attempt(lambda own, _: own if own in free else None):
            best = trace
        else:
            free.remove(extent)
    return best
