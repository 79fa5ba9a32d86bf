"""All that we take from JAX's private modules. pyproject.toml names the versions that have it."""

from typing import Any

from jax._src import api, config
from jax._src.lib import xla_client
from jax._src.literals import TypedNdArray
from jax._src.util import cache

# A program may have put stride0.jit in the place of jax.jit.
xla_jit = api.jit


@cache()  # type: ignore[untyped-decorator]
def trace_settings() -> object:
    """Another object whenever jax.jit would trace again: for other settings, or cleared caches."""
    return object()


def adopted(array: Any, like: Any, sharding: Any, device: Any, committed: bool) -> Any:
    """A NumPy array as JAX's, on a CPU. jax.device_put does the same in eight times as long."""
    return xla_client.batched_device_put(like, sharding, [array], [device], committed)


def guards_transfers() -> bool:
    return config.transfer_guard_host_to_device.value not in (None, "allow")


def with_weak_type(array: Any, like: Any) -> Any:
    """A NumPy array whose type gives way to others in JAX, as a Python number's does."""
    return TypedNdArray(array, like)
