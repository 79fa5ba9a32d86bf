"""What the end-to-end tests share."""

import os
import platform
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
# Without fused multiply-add or f16 conversions, on x86.
BASELINE = "x86-64-linux" if platform.machine() == "x86_64" else "arm-64-linux"
ADD_OUTPUT = "11 12 13\n21 22 23\n"


RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def assert_trees_close(got, expected, tolerance=2e-5):
    """Of JAX's trees. An error counts beside its value, or the usual value if that is larger."""
    import jax

    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for own, wanted in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        own, wanted = np.asarray(own), np.asarray(wanted)
        assert (own.shape, own.dtype) == (wanted.shape, wanted.dtype)
        if not jax.numpy.issubdtype(wanted.dtype, np.inexact):
            np.testing.assert_array_equal(own, wanted)
            continue
        own, wanted = (x.astype(complex if x.dtype.kind == "c" else float) for x in (own, wanted))
        sizes = abs(wanted[np.isfinite(wanted) & (wanted != 0)])
        np.testing.assert_allclose(
            own, wanted, tolerance, tolerance * np.median(sizes if sizes.size else 0)
        )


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


def evaluate(folder, arguments, types, ops, way):
    """Each op's result. `ops` holds pairs of its text and its result's element type; the vectors
    `arguments` are %a0, %a1, ... `way` is a target, or "reference"."""
    inputs = [f"tensor<?x{element}>" for element in types]
    outputs = [f"tensor<?x{element}>" for _, element in ops]
    parameters = ", ".join(f"%a{i}: {tensor}" for i, tensor in enumerate(inputs))
    lines = [f"func.func @main({parameters}) -> ({', '.join(outputs)}) {{"]
    for i, (op, _) in enumerate(ops):
        used = ", ".join(inputs[: op.count("%a")])
        lines.append(f"%r{i} = {op} : ({used}) -> {outputs[i]}")
    lines.append(f"return {', '.join(f'%r{i}' for i in range(len(ops)))} : {', '.join(outputs)}}}")
    (module := folder / "ops.mlir").write_text("\n".join(lines))
    option = "--reference" if way == "reference" else f"--target={way}"
    stride0("run", module, *save(folder, *arguments), "-o", folder / "out", option)
    return [np.load(folder / f"out/out{i}.npy") for i in range(len(ops))]


def records(database):
    rows = [line.split("\t") for line in database.read_text().splitlines()[2:]]
    found = [{"size": r[2], "shapes": r[6], "schedule": r[7], "outcome": r[8]} for r in rows]
    # Other tests run at the same time.
    return [
        {**own, "outcome": own["outcome"].replace("busy", "ok")}
        for own in found
        if own["outcome"] != "traits"
    ]


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def readme_example(name):
    """Its path, if the README shows it as it is."""
    assert (EXAMPLES / name).read_text() in (ROOT / "README.md").read_text()
    return EXAMPLES / name
