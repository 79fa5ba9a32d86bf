"""All that we take from JAX's private modules. pyproject.toml names the versions that have it."""

from typing import Any

from jax._src import api
from jax._src.literals import TypedNdArray
from jax._src.util import cache

# A program may have put stride0.jit in the place of jax.jit.
xla_jit = api.jit


@cache()  # type: ignore[untyped-decorator]
def trace_settings() -> object:
    """Another object whenever jax.jit would trace again: for other settings, or cleared caches."""
    return object()


def with_weak_type(array: Any, like: Any) -> Any:
    """A NumPy array whose type gives way to others in JAX, as a Python number's does."""
    return TypedNdArray(array, like)
