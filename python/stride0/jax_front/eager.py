"""Calls on JAX's arrays outside `jax.jit`.

Taking such arrays in and out costs over 100 µs. XLA's own dispatch costs a tenth of that, but has
to be compiled for each shape, so only a shape that keeps coming back goes that way.
"""

from collections.abc import Sequence
from typing import Any

import jax

from stride0._call import Function
from stride0.jax_front.operation import Arrays, Operation, into_jax_arrays, obstacle_to_jit

# These lose about as much time as the compiling takes.
DIRECT_CALLS = 200
# XLA would copy or refuse the arrays of other frameworks.
_DISPATCHED = (jax.Array, bool, int, float, complex)


class EagerCall:
    """For arguments of one set of shapes and types."""

    def __init__(self, operation: Operation, function: Function, results: Sequence[Any]) -> None:
        self._operation = operation
        self._function = function
        self._results = results
        self._calls = 0
        self._dispatch: Any = None

    def __call__(self, arrays: Arrays) -> Any:
        if self._dispatch and all(isinstance(array, _DISPATCHED) for array in arrays):
            # These are constants to any function that JAX is tracing.
            with jax.core.eval_context():
                return self._dispatch(*arrays)
        self._calls += 1
        if (
            self._calls == DIRECT_CALLS
            and jax.default_backend() == "cpu"
            and jax.device_count() == 1
            and not obstacle_to_jit(self._function)
        ):
            self._dispatch = jax.jit(self._operation)
        return into_jax_arrays(self._function, arrays, self._results)
