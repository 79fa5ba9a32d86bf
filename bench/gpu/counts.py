"""Counts what each workload's kernels do, on the stand-in for the driver. It needs no GPU.

usage: counts.py [--match REGEX] [--size SIZE], in the folder that `make gpu-check` writes
"""

import argparse
import ctypes
import json
import math
import re
import shutil
import subprocess
import tempfile
from ctypes import c_uint64
from functools import partial
from pathlib import Path

from calls import POISON, Tensor
from driver import the_device
from jobs import Outcome, run_jobs
from timing import print_header, print_row
from workloads import OURS, Workloads

KIT = Path(__file__).resolve().parent


class Counts(ctypes.Structure):
    """As in tests/cuda/counts.h."""

    _fields_ = (
        ("kernels", c_uint64),
        ("copies", c_uint64),
        ("moved_bytes", c_uint64),
        ("loaded_bytes", c_uint64),
        ("stored_bytes", c_uint64),
        ("bytes_by_width", c_uint64 * 5),
        ("instructions", c_uint64),
    )


def take_counts() -> tuple[Counts, list[bytes]]:
    """Since the last time, with the kernels' PTX."""
    the_device().synchronise()
    counts = Counts()
    texts: list[bytes] = []
    show = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(texts.append)
    ctypes.CDLL("libcuda.so.1").standInTakeCounts(ctypes.byref(counts), show)
    return counts, texts


def assembled(texts: list[bytes]) -> Outcome:
    if not shutil.which("ptxas"):
        return {"registers": "-", "spills": "-"}
    with tempfile.TemporaryDirectory() as folder:
        command = ("ptxas", "-arch=sm_90", "-v", "-o", f"{folder}/kernel", "/dev/stdin")
        said = b"".join(
            subprocess.run(command, input=text, capture_output=True, check=True).stderr
            for text in texts
        )
    return {
        "registers": max(map(int, re.findall(rb"Used (\d+) registers", said))),
        "spills": sum(map(int, re.findall(rb"(\d+) bytes spill stores", said))),
    }


def count(workloads: Workloads, size: str, name: str) -> Outcome:
    function = workloads.functions(name)[OURS]
    arguments = workloads.arguments(name, size, True)
    results = [Tensor(*result, POISON, True) for result in function.result_types(arguments)]
    needed = results + [arguments[i] for i in workloads.arguments_read(name)]
    take_counts()
    function.bind([*arguments, *results], the_device().stream)()
    counts, texts = take_counts()
    least = sum(tensor.size for tensor in needed)
    widths = list(counts.bytes_by_width)
    return {
        "launches": counts.kernels + counts.copies,
        "moved": counts.moved_bytes / least,
        "accessed": (counts.loaded_bytes + counts.stored_bytes) / least,
        "128 bits": f"{widths[-1] / sum(widths):.0%}",
        "instructions": counts.instructions / max(math.prod(tensor.shape) for tensor in needed),
    } | assembled(texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="")
    parser.add_argument("--size", choices=("memory", "cache", "odd"), default="memory")
    parser.add_argument("-j", type=int, default=2)
    options = parser.parse_args()
    index = json.loads((KIT / "workloads/index.json").read_text())
    workloads = Workloads(index, KIT / "reference", {OURS: KIT / "workloads"})
    names = [name for name in index if re.search(options.match, name)]
    job = partial(count, workloads, options.size)
    rows = dict(run_jobs(job, names, options.j, 3600, math.inf))
    failures = [f"{name}: {row['failure']}" for name, row in rows.items() if "failure" in row]
    if failures:
        raise SystemExit("\n".join(failures))
    (KIT / "counts.json").write_text(json.dumps(rows, indent=1))
    print_header(f"{options.size}, counted", *rows[names[0]])
    for name in names:
        print_row(name, *rows[name].values())


if __name__ == "__main__":
    main()
