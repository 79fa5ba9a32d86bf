"""What the end-to-end tests share."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STRIDE0_BUILD", ROOT / "build"))
STRIDE0 = BUILD / "bin/stride0"
EXAMPLES = ROOT / "examples"
ADD = EXAMPLES / "add.mlir"
WORKLOADS = ROOT / "bench/workloads"
REDUCTIONS = ROOT / "bench/reduce"
ADD_OUTPUT = "11 12 13\n21 22 23\n"


def run(*command, status=0, limits=(), **options):
    """Asserts the exit status. `limits` holds pairs for setrlimit."""

    def restrict():
        for kind, value in limits:
            resource.setrlimit(kind, (value, value))

    options.setdefault("timeout", 600)
    done = subprocess.run(
        [str(part) for part in command],
        capture_output=True,
        text=True,
        preexec_fn=restrict,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def stride0(*arguments, **options):
    return run(STRIDE0, *arguments, **options)


def alternating_sum(count):
    """A module whose `main` gives a0 - a1 + a2 - ..., for `count` vectors of i32."""
    vector = "tensor<?xi32>"
    lines = [
        f"func.func @main({', '.join(f'%a{i}: {vector}' for i in range(count))}) -> {vector} {{"
    ]
    total = "%a0"
    for i in range(1, count):
        lines.append(
            f"%s{i} = stablehlo.{'subtract' if i % 2 else 'add'} {total}, %a{i} : {vector}"
        )
        total = f"%s{i}"
    return "\n".join([*lines, f"return {total} : {vector}", "}\n"])


def save(folder, *arrays):
    paths = [folder / f"in{i}.npy" for i in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return paths


def records(database):
    rows = [line.split("\t") for line in database.read_text().splitlines()[2:]]
    return [{"size": r[2], "shapes": r[6], "schedule": r[7], "outcome": r[8]} for r in rows]


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
