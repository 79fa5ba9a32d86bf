"""Times the workloads beside NumPy, PyTorch, XLA and IREE. See `make bench-peers`."""

import argparse
import ctypes
import re
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import definitions
import indexed
import iree.compiler
import iree.runtime
import jax
import reductions
import stride0
import torch
import wide
from timing import Work, alternate, print_header, print_row

PEERS = ("NumPy", "PyTorch", "torch.compile", "XLA", "IREE")
SUITES = {
    "workloads": definitions.programs,
    "wide": wide.programs,
    "reduce": reductions.programs,
    "reduce_more": reductions.programs,
    "indexed": indexed.programs,
}


def iree_contender(lowered: Any, arguments: list[Any]) -> Work | None:
    """None where IREE cannot compile the module, or take its types from Python."""
    try:
        code = iree.compiler.compile_str(
            lowered.as_text(),
            input_type="stablehlo",
            target_backends=["llvm-cpu"],
            extra_args=["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"],
        )
        module = iree.runtime.load_vm_flatbuffer(code, driver="local-task")
        device = iree.runtime.get_device("local-task")
        # A scatter overwrites its argument there, so the trial gets copies of its own.
        trial, work = (
            partial(module.main, *(iree.runtime.asdevicearray(device, a) for a in arguments))
            for _ in range(2)
        )
        trial()
    except (iree.compiler.CompilerToolError, ValueError, RuntimeError, KeyError):
        return None
    return work


def peers_for(suite: str, name: str, arguments: list[Any]) -> dict[str, Work]:
    """Each compiler gets static shapes."""
    programs = SUITES[suite]
    tensors = [definitions.to_torch(torch, array) for array in arguments]
    eager = programs(definitions.torch_dialect(torch))[name]
    torch.compiler.reset()
    arrays = [jax.numpy.asarray(array) for array in arguments]
    jitted = jax.jit(programs(definitions.jax_dialect(jax))[name], keep_unused=True)

    def xla() -> Any:
        results = jitted(*arrays)
        (results[0] if isinstance(results, tuple) else results).block_until_ready()
        return results

    peers: dict[str, Work] = {
        "NumPy": partial(programs(definitions.numpy_dialect())[name], *arguments),
        "PyTorch": partial(eager, *tensors),
        "torch.compile": partial(torch.compile(eager, dynamic=False), *tensors),
        "XLA": xla,
    }
    if kernel := reductions.torch_kernels(torch).get(name):
        peers["PyTorch's kernel"] = partial(kernel, *tensors)
    if work := iree_contender(jitted.lower(*arrays), arguments):
        peers["IREE"] = work
    return peers


def compare(suite: str, name: str, shapes: str, rounds: int, **settings: Any) -> float:
    """Prints one row, and gives the best peer's time over ours."""
    function = stride0.compile(Path(__file__).with_name(suite) / f"{name}.mlir", **settings)
    arguments = definitions.make_arguments(name, shapes)
    expected = definitions.as_tuple(function(*arguments))
    jax.config.update("jax_enable_x64", arguments[0].dtype.name == "float64")
    contenders = peers_for(suite, name, arguments)
    contenders["stride0"] = partial(function, *arguments)
    for who, work in contenders.items():
        definitions.check_agreement(f"{name}: {who}", work(), expected)
    times = alternate(contenders, rounds=rounds)
    ours = times.pop("stride0")
    times["PyTorch"] = min(times["PyTorch"], times.get("PyTorch's kernel", times["PyTorch"]))
    ratio = min(times.values()) / ours
    print_row(name, ours, *(times.get(peer, "-") for peer in PEERS), ratio)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=SUITES)
    parser.add_argument("--match", default="", help="only workloads whose name matches this")
    parser.add_argument("--sizes", nargs="+", default=definitions.SIZES, choices=definitions.SIZES)
    parser.add_argument("--db", type=Path, help="tuned schedules for stride0")
    parser.add_argument("--target", default="host", help="what stride0 compiles for")
    options = parser.parse_args()
    settings = {"db": options.db, "target": options.target}
    # XLA is faster at small sizes when it need not hand each call to another thread.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    for suite in options.suites:
        workloads = dict(definitions.read_shapes(Path(__file__).with_name(suite) / "shapes.txt"))
        names = [name for name in workloads if re.search(options.match, name)]
        for size in options.sizes if names else ():
            print_header(f"{suite}, {size}, µs", "stride0", *PEERS, "best peer / stride0")
            ratios = []
            for name in names:
                rounds = 5 if size == "memory" else 9
                ratios.append(compare(suite, name, workloads[name][size], rounds, **settings))
                # The allocator is told to keep its pages, and would fill the machine.
                ctypes.CDLL(None).malloc_trim(0)
            print_row("geometric mean", *[""] * (len(PEERS) + 1), statistics.geometric_mean(ratios))


if __name__ == "__main__":
    main()
