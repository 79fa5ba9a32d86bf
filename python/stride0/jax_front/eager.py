"""Calls on JAX's arrays outside `jax.jit`.

Taking such arrays in and out costs a few microseconds for each. XLA's own dispatch costs less, but
has to be compiled for each shape, so only a shape that keeps coming back goes that way.
"""

from typing import Any

import jax
import numpy as np

from stride0.jax_calls.internals import adopted, guards_transfers, xla_jit
from stride0.jax_calls.operation import Arrays, Call, Operation, obstacle_to_jit, shareable

# These lose about as much time as the compiling takes.
DIRECT_CALLS = 200
# XLA would copy or refuse the arrays of other frameworks.
_DISPATCHED = (jax.Array, bool, int, float, complex)


def _is_plain(array: Any) -> bool:
    return not isinstance(array, jax.core.Tracer) and isinstance(
        array.sharding, jax.sharding.SingleDeviceSharding
    )


class EagerCall:
    """For arguments of one set of shapes and types, on one device."""

    def __init__(self, operation: Operation, call: Call, constants: Arrays, device: Any) -> None:
        self._operation = operation
        self._call = call
        self._constants = constants
        self._device = device
        self._calls = 0
        self._placements: list[tuple[Any, ...]] = []  # of the results, once they are known
        self._dispatch: Any = None

    def __call__(self, arrays: Arrays) -> Any:
        if self._dispatch and all(isinstance(array, _DISPATCHED) for array in arrays):
            # These are constants to any function that JAX is tracing.
            with jax.core.eval_context():
                return self._dispatch(*arrays)
        self._calls += 1
        operation, constants = self._operation, self._constants
        if (
            self._calls == DIRECT_CALLS
            and jax.default_backend() == "cpu"
            and not obstacle_to_jit(self._call.function)
        ):
            self._dispatch = xla_jit(lambda *own: operation(*own, *constants))
        if self._placements and not guards_transfers():
            return self._call_on_the_cpu([*arrays, *constants])
        results = self._call.into_jax_arrays([*arrays, *constants], self._device)
        if jax.default_backend() == "cpu" and all(map(_is_plain, results)):
            self._placements = [
                (own.aval, own.sharding, own.device, own.committed) for own in results
            ]
        return results

    def _call_on_the_cpu(self, arrays: Arrays) -> list[Any]:
        """Its results lie as those of the first call did."""
        given = [np.asarray(own) if isinstance(own, jax.Array) else own for own in arrays]
        out = [shareable(like.shape, like.dtype) for like in self._call.types]
        self._call.function(*given, *self._call.extra, out=out)
        return [adopted(own, *where) for own, where in zip(out, self._placements, strict=True)]
