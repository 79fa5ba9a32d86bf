"""Checks and times a whole program beside jax.jit. Only child processes import this."""

import os
from pathlib import Path
from typing import Any

import dense  # noqa: F401
import iterative  # noqa: F401
import jax
import numpy as np
import stencils  # noqa: F401
from calls import DeviceResult, Tensor, load
from catalogue import function_and_arguments
from driver import the_device
from jobs import Outcome
from timing import alternate
from workloads import OURS

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# Or else XLA rounds the factors of a product to 10 bits.
jax.config.update("jax_default_matmul_precision", "highest")


def as_numpy(array: Any) -> Any:
    is_a_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_a_key else array)


def race(folder: Path, rounds: int, name: str) -> Outcome:
    """Each call is waited for, and takes arrays that are on the device."""
    device, function = the_device(), load(folder)[name]
    jitted, given = function_and_arguments(name)
    arrays = [jax.numpy.asarray(array) for array in given]
    arguments = [
        Tensor(element, array.shape, array.tobytes(), True)
        for element, array in zip(function.arguments, map(as_numpy, arrays), strict=True)
    ]
    results = [DeviceResult(*result) for result in function.result_types(arguments)]
    call = function.bind([*arguments, *results], device.stream)
    call()
    for i, (result, wanted) in enumerate(zip(results, map(as_numpy, jitted(*arrays)), strict=True)):
        own = np.frombuffer(result.take(), wanted.dtype).reshape(wanted.shape)
        if not np.linalg.norm(own * 1.0 - wanted) <= 1e-3 * np.linalg.norm(wanted):
            return {"failure": f"result {i} differs from jax.jit's"}

    def ours() -> None:
        call()
        device.synchronise()

    contenders = {OURS: ours, "jax.jit": lambda: jax.block_until_ready(jitted(*arrays))}
    times = alternate(contenders, rounds=1 if device.is_stand_in else rounds, pause=0)
    return {"us": times, "backend": jax.default_backend()}
