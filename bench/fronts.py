"""Times `stride0.jit` over many lengths, and a direct call on PyTorch's tensors."""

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


def seconds_for_many_lengths(jit: Callable[[Any], Any]) -> float:
    """Nothing is cached from an earlier round."""

    def softmax_and_norm(x: Any, scale: Any) -> Any:
        return jax.nn.standardize(jax.nn.softmax(x)) * scale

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

    rounds = [[seconds_for_many_lengths(jit) for jit in (stride0.jit, jax.jit)] for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print_header("50 lengths with compiling, s", "stride0.jit", "jax.jit", "stride0.jit / jax.jit")
    print_row("softmax and norm", ours, theirs, ours / theirs)


if __name__ == "__main__":
    main()
