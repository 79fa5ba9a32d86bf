"""Calls on JAX's arrays outside `jax.jit`.

Taking such arrays in and out costs over 100 µs. XLA's own dispatch costs a tenth of that, but has
to be compiled for each shape, so only a shape that keeps coming back goes that way.
"""

from typing import Any

import jax

from stride0.jax_calls.internals import xla_jit
from stride0.jax_calls.operation import Arrays, Call, Operation, obstacle_to_jit

# These lose about as much time as the compiling takes.
DIRECT_CALLS = 200
# XLA would copy or refuse the arrays of other frameworks.
_DISPATCHED = (jax.Array, bool, int, float, complex)


class EagerCall:
    """For arguments of one set of shapes and types, on one device."""

    def __init__(self, operation: Operation, call: Call, constants: Arrays, device: Any) -> None:
        self._operation = operation
        self._call = call
        self._constants = constants
        self._device = device
        self._calls = 0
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
        return self._call.into_jax_arrays([*arrays, *constants], self._device)
