"""Times loops and look-ups beside XLA, both under `jax.jit`, and loops beside C."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import iterative  # noqa: F401
import jax
import jax.numpy as jnp
import numpy as np
import stride0
from catalogue import PROGRAMS
from timing import alternate, print_header, print_row

RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return jnp.asarray(RANDOM.normal(size=shape), jnp.float32)


def scan(step: Callable[[Any, Any], Any], rows: Any) -> Any:
    return jax.lax.scan(lambda state, row: (step(state, row),) * 2, rows[0], rows)[1]


def finish(function: Callable[..., Any], *arguments: Any) -> None:
    function(*arguments).block_until_ready()


def against_c() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("by_hand.c"), f"{folder}/by_hand.so"
        flags = ["-O3", "-march=native", "-ffp-contract=off", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        by_hand = ctypes.CDLL(library)
    print_header("µs", "stride0", "C", "stride0 / C")
    for name in ("element_by_element", "centred_scan", "linear_control"):
        call: Any = PROGRAMS[name](jax.jit)
        arguments = list(map(np.array, call.args))
        ours, theirs = (np.zeros_like(call()) for _ in range(2))
        function = stride0.compile(jax.export.export(call.func)(*arguments))
        addresses = [ctypes.c_void_p(array.ctypes.data) for array in (*arguments, theirs)]
        steps = ctypes.c_size_t(max(map(len, arguments)))
        contenders = {
            "stride0": partial(function, *arguments, out=ours),
            "C": partial(getattr(by_hand, name), *addresses, steps),
        }
        times = alternate(contenders)
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5)
        print_row(name, *times.values(), times["stride0"] / times["C"])


def against_xla() -> None:
    average = partial(scan, lambda state, row: 0.9 * state + row)
    centred = partial(scan, lambda state, row: state - state.mean() + row)
    places = jnp.asarray(RANDOM.integers(256, size=(256, 256)), jnp.int32)
    cases: list[tuple[str, Callable[..., Any], list[Any]]] = [
        *((f"recurrence, 1000x{n}", average, [normal(1000, n)]) for n in (8, 64, 1024)),
        *((f"with a mean, 1000x{n}", centred, [normal(1000, n)]) for n in (8, 64, 1024)),
        ("interp", jnp.interp, [normal(65536), jnp.sort(normal(256)), normal(256)]),
        ("searchsorted", jnp.searchsorted, [jnp.sort(normal(4096)), normal(65536)]),
        ("take_along_axis", partial(jnp.take_along_axis, axis=1), [normal(256, 256), places]),
    ]
    print_header("µs", "stride0", "XLA", "XLA / stride0")
    for name, function, arguments in cases:
        contenders = {"stride0": jax.jit(stride0.jit(function)), "XLA": jax.jit(function)}
        ours, theirs = (own(*arguments) for own in contenders.values())
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
        times = alternate(
            {who: partial(finish, own, *arguments) for who, own in contenders.items()}
        )
        print_row(name, *times.values(), times["XLA"] / times["stride0"])


if __name__ == "__main__":
    against_xla()
    against_c()
