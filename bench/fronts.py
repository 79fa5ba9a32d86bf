"""Times `stride0.jit` at new sizes, and a direct call on PyTorch's tensors."""

import operator
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import stride0
import torch
from timing import alternate, print_header, print_row


def softmax_and_norm(x: Any, scale: Any) -> Any:
    return jax.nn.standardize(jax.nn.softmax(x)) * scale


def decayed_rows(x: Any, scale: Any) -> Any:
    return jax.lax.scan(lambda state, row: (0.9 * state + row, state), scale, x)[1]


FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "softmax and norm": softmax_and_norm,
    "gradient of a loss": jax.grad(lambda x, scale: jax.nn.log_softmax(x * scale)[:, 0].mean()),
    "scan": decayed_rows,
    "running sum": lambda x, scale: x.cumsum(1) * scale,
    "one product": lambda x, scale: x * scale,
}


def milliseconds_at_a_new_size(function: Callable[[Any, Any], Any]) -> list[float]:
    """Ours and jax.jit's. No size comes twice, or one would find the other's work in a cache."""
    contenders = stride0.jit(function), jax.jit(function)
    times: tuple[list[float], ...] = [], []
    for turn in range(32):
        rows, columns = 40 + 2 * turn, 300 + 4 * turn
        arguments = np.ones((rows, columns), "f"), np.ones(columns, "f")
        start = time.perf_counter()
        jax.block_until_ready(contenders[turn % 2](*arguments))
        times[turn % 2].append(time.perf_counter() - start)
    return [1000 * statistics.median(own[1:]) for own in times]


def seconds_for_many_lengths(jit: Callable[[Any], Any]) -> float:
    """Nothing is cached from an earlier round."""
    calls = [(np.random.rand(32, n).astype("f"), np.ones(n, "f")) for n in range(100, 600, 10)]
    jax.clear_caches()
    with tempfile.TemporaryDirectory() as os.environ["STRIDE0_CACHE"]:
        start = time.perf_counter()
        function = jit(softmax_and_norm)
        for arguments in calls:
            jax.block_until_ready(function(*arguments))
        return time.perf_counter() - start


def main() -> None:
    add = stride0.compile(Path(__file__).parents[1] / "examples/add.mlir")
    x, row, out = (np.ones(shape, "f") for shape in [(8, 64), (1, 64), (8, 64)])
    tensors = [torch.from_numpy(array) for array in (x, row, out)]
    times = alternate(
        {
            "on NumPy arrays": partial(add, x, row, out=out),
            "on tensors": partial(add, *tensors[:2], out=tensors[2]),
            "torch.add": partial(torch.add, *tensors[:2], out=tensors[2]),
            "on tensors, allocating": partial(add, *tensors[:2]),
            "torch.add, allocating": partial(torch.add, *tensors[:2]),
        }
    )
    print_header("a direct call, µs", *times)
    print_row("8x64 + 1x64", *times.values())

    jitted, arrays = stride0.jit(operator.add), [jax.numpy.asarray(own) for own in (x, row)]
    times = alternate(
        {
            "on NumPy arrays": partial(jitted, x, row),
            "on tensors": partial(jitted, *tensors[:2]),
            "on JAX arrays": partial(jitted, *arrays),
            "jax.jit": partial(jax.jit(operator.add), *arrays),
        }
    )
    print_header("stride0.jit, µs", *times)
    print_row("8x64 + 1x64", *times.values())

    print_header("a new size, ms", "stride0.jit", "jax.jit", "stride0.jit / jax.jit")
    for name, function in FUNCTIONS.items():
        ours, theirs = milliseconds_at_a_new_size(function)
        print_row(name, ours, theirs, ours / theirs)

    rounds = [[seconds_for_many_lengths(jit) for jit in (stride0.jit, jax.jit)] for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print_header("50 lengths with compiling, s", "stride0.jit", "jax.jit", "stride0.jit / jax.jit")
    print_row("softmax and norm", ours, theirs, ours / theirs)


if __name__ == "__main__":
    main()
