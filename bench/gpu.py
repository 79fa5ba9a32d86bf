"""Checks, tunes and times the workloads on an NVIDIA GPU, beside a copy, PyTorch and JAX.

Run it in the folder that `make bench-gpu` builds. It needs no stride0, only Python with the peers.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import definitions
import torch
from timing import Work, alternate, print_header, print_row

KIT = Path(__file__).resolve().parent
PEERS = ("PyTorch", "torch.compile", "JAX")


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("threads", ctypes.c_int32),
        ("parallel_for", ctypes.c_void_p),
        ("parallel_context", ctypes.c_void_p),
        ("stream", ctypes.c_void_p),
    )


class Call:
    """One call of the library on PyTorch tensors, on PyTorch's current stream."""

    def __init__(self, library: ctypes.CDLL, name: str, tensors: Sequence[Any]) -> None:
        pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
        pointer_in.restype, pointer_in.argtypes = (
            ctypes.c_void_p,
            (ctypes.py_object, ctypes.c_char_p),
        )
        self._capsules = [torch.utils.dlpack.to_dlpack(tensor) for tensor in tensors]
        options = Options(ctypes.sizeof(Options), stream=torch.cuda.current_stream().cuda_stream)
        pointers = (ctypes.c_void_p(pointer_in(c, b"dltensor")) for c in self._capsules)
        self._call = partial(library[f"workloads_{name}_with"], ctypes.pointer(options), *pointers)
        self._last_error = library.workloads_last_error
        self._last_error.restype = ctypes.c_char_p

    def __call__(self) -> None:
        if self._call() != 0:
            raise SystemExit(self._last_error().decode())


def check(
    library: ctypes.CDLL, name: str, arguments: list[Any]
) -> tuple[Call, list[Any], tuple[Any, ...]]:
    """Returns the checked call, its tensors, and NumPy's results."""
    program = definitions.programs(definitions.numpy_dialect())[name]
    expected = definitions.as_tuple(program(*arguments))
    tensors = [definitions.to_torch(torch, array).cuda() for array in arguments]
    results = [torch.full_like(definitions.to_torch(torch, e), 77, device="cuda") for e in expected]
    call = Call(library, name, tensors + results)
    call()
    definitions.check_agreement(f"{name}: stride0", results, expected)
    return call, tensors, expected


def time_workload(library: ctypes.CDLL, name: str, shapes: str) -> dict[str, float]:
    import jax

    arguments = definitions.make_arguments(name, shapes)
    call, tensors, expected = check(library, name, arguments)
    eager = definitions.programs(definitions.torch_dialect(torch))[name]
    torch.compiler.reset()
    jitted = jax.jit(definitions.programs(definitions.jax_dialect(jax))[name])
    contenders: dict[str, Work] = {
        "PyTorch": partial(eager, *tensors),
        "torch.compile": partial(torch.compile(eager, dynamic=False), *tensors),
        "JAX": partial(jitted, *map(jax.numpy.asarray, arguments)),
    }
    for who, work in contenders.items():
        definitions.check_agreement(f"{name}: {who}", work(), expected)
    half = sum(array.nbytes for array in (*arguments, *expected)) // 2
    source, target = (torch.zeros(half, dtype=torch.uint8, device="cuda") for _ in range(2))
    contenders |= {"stride0": call, "copy": partial(target.copy_, source)}
    return alternate(contenders, finish=torch.cuda.synchronize, pause=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", default="gpu.db", help="where the sweep's records go")
    parser.add_argument("--budget", type=float, default=150, help="seconds of tuning; 0 skips it")
    parser.add_argument("--check-only", action="store_true", help="as under compute-sanitizer")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library = ctypes.CDLL(str(KIT / "library/lib/libworkloads.so"))
    workloads = list(definitions.read_shapes(KIT / "shapes.txt"))
    with torch.cuda.stream(torch.cuda.Stream()):
        for name, shapes in workloads:
            for size in ("cache", "odd"):
                check(library, name, definitions.make_arguments(name, shapes[size]))
    print(
        f"All {len(workloads)} workloads agree with NumPy on {torch.cuda.get_device_name()}",
        flush=True,
    )
    if options.check_only:
        return
    if options.budget > 0:
        sweep = [str(KIT / "bundle/sweep"), f"--db={options.db}", f"--budget={options.budget}"]
        subprocess.run(sweep, check=True)

    print_header("memory, µs", "stride0", *PEERS, "copy", "copy / stride0", "best peer / stride0")
    ratios = []
    for name, shapes in workloads:
        times = time_workload(library, name, shapes["memory"])
        ours, peers = times["stride0"], [times[peer] for peer in PEERS]
        ratios.append(min(peers) / ours)
        print_row(name, ours, *peers, times["copy"], times["copy"] / ours, ratios[-1])
    print_row("geometric mean", *[""] * (len(PEERS) + 3), statistics.geometric_mean(ratios))


if __name__ == "__main__":
    main()
