"""Times the workloads beside NumPy, PyTorch, XLA and IREE. See `make bench-peers`."""

import argparse
import statistics
from functools import partial
from pathlib import Path
from typing import Any

import definitions
import iree.compiler
import iree.runtime
import jax
import stride0
import torch
from timing import Work, alternate, print_header, print_row

PEERS = ("NumPy", "PyTorch", "torch.compile", "XLA", "IREE")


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
        work = partial(module.main, *(iree.runtime.asdevicearray(device, a) for a in arguments))
        work()
    except (iree.compiler.CompilerToolError, ValueError, RuntimeError, KeyError):
        return None
    return work


def peers_for(name: str, arguments: list[Any]) -> dict[str, Work]:
    """Each compiler gets static shapes."""
    tensors = [definitions.to_torch(torch, array) for array in arguments]
    eager = definitions.programs(definitions.torch_dialect(torch))[name]
    torch.compiler.reset()
    arrays = [jax.numpy.asarray(array) for array in arguments]
    jitted = jax.jit(
        definitions.programs(definitions.jax_dialect(jax.numpy))[name], keep_unused=True
    )

    def xla() -> Any:
        results = jitted(*arrays)
        (results[0] if isinstance(results, tuple) else results).block_until_ready()
        return results

    peers: dict[str, Work] = {
        "NumPy": partial(definitions.programs(definitions.numpy_dialect())[name], *arguments),
        "PyTorch": partial(eager, *tensors),
        "torch.compile": partial(torch.compile(eager, dynamic=False), *tensors),
        "XLA": xla,
    }
    if work := iree_contender(jitted.lower(*arrays), arguments):
        peers["IREE"] = work
    return peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the workloads, from `stride0 compile`")
    parser.add_argument("--match", default="", help="only workloads whose name holds this")
    parser.add_argument(
        "--sizes", nargs="+", default=["cache", "memory"], choices=definitions.SIZES
    )
    options = parser.parse_args()
    library = stride0.load(options.library)
    # XLA is faster at small sizes when it need not hand each call to another thread.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    for size in options.sizes:
        print_header(f"{size}, µs", "stride0", *PEERS, "best peer / stride0")
        ratios = []
        for name, shapes in definitions.read_shapes(Path(__file__).parent / "workloads/shapes.txt"):
            if options.match not in name:
                continue
            arguments = definitions.make_arguments(name, shapes[size])
            expected = definitions.as_tuple(library[name](*arguments))
            out = tuple(
                definitions.aligned_empty(result.shape, result.dtype) for result in expected
            )
            contenders = peers_for(name, arguments)
            contenders["stride0"] = partial(library[name], *arguments, out=out)
            for who, work in contenders.items():
                definitions.check_agreement(f"{name}: {who}", work(), expected)
            times = alternate(contenders, rounds=9 if size != "memory" else 5)
            ours = times.pop("stride0")
            ratios.append(min(times.values()) / ours)
            print_row(name, ours, *(times.get(peer, "-") for peer in PEERS), ratios[-1])
        print_row("geometric mean", *[""] * (len(PEERS) + 1), statistics.geometric_mean(ratios))


if __name__ == "__main__":
    main()
