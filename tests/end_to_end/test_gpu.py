"""OpenCL runs on the CPU through PoCL. CUDA's PTX is assembled and read here, and run elsewhere."""

import os
import re
import shutil

import numpy as np
import pytest

from tools import ADD, ADD_OUTPUT, BUILD, EXAMPLES, WORKLOADS, records, run, stride0

needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not on the PATH")
WIDE = r"(v4\.[bfu]32|v2\.[bu]64)"


def example_with(target, folder):
    stride0("compile", ADD, "--target", target, "--variants", 2, "-o", folder)
    run(
        "cc",
        EXAMPLES / "add.c",
        f"-I{folder}/include",
        folder / "lib/libadd.a",
        "-lm",
        "-o",
        folder / "app",
    )
    return folder / "app"


def ptx_of(folder, *arguments):
    """Each variant's description and the file with its PTX."""
    environment = {**os.environ, "STRIDE0_DUMP": str(folder)}
    stride0("compile", *arguments, "--target", "cuda", "-o", folder / "out", env=environment)
    return [(text.read_text(), text.with_suffix(".ptx")) for text in folder.glob("*.txt")]


def test_an_opencl_library_runs_from_c(tmp_path):
    assert run(example_with("opencl", tmp_path)).stdout == ADD_OUTPUT


def test_opencl_is_tuned_and_benchmarked(tmp_path):
    options = (ADD, "--target", "opencl", "--shapes", "64x99,1x99", "--db", tmp_path / "a.db")
    stride0("tune", *options, "--budget", 1)
    *measured, winner = records(tmp_path / "a.db")
    assert {record["outcome"] for record in measured} - {"winner"} == {"ok"}
    assert winner["schedule"] in stride0("bench", *options).stdout


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has an NVIDIA GPU")
def test_a_missing_cuda_driver_is_an_error(tmp_path):
    message = re.compile("no CUDA driver|CUDA could not start")
    assert message.search(run(example_with("cuda", tmp_path), status=1).stderr)
    done = stride0(
        "tune", ADD, "--target=cuda", "--shapes=4x4,4x4", "--db", tmp_path / "a.db", status=1
    )
    assert message.search(done.stderr)


@pytest.mark.parametrize(
    ("module", "shapes", "is_tiled"),
    [(ADD, "64x768,1x768", False), (WORKLOADS / "transposing_broadcast.mlir", "2x128x64", True)],
)
def test_halides_generator_builds_cuda_pipelines(tmp_path, module, shapes, is_tiled):
    generator = (BUILD / "bin/stride0-generator", "-g", "stride0_kernel", "-f", "kernel")
    parameters = ("target=host-cuda", f"module={module}", f"shapes={shapes}")
    run(*generator, "-o", tmp_path, "-e", "object", *parameters)
    code = (tmp_path / "kernel.o").read_bytes()
    assert b"st.global" in code
    assert (b"ld.shared" in code) == is_tiled


def test_arithmetic_on_constants_stays_on_the_device(tmp_path):
    ops = ("sqrt %c", "exponential %c", "tan %c", "power %c, %x", "atan2 %x, %c")
    types = ", ".join(["tensor<4xf32>"] * len(ops))
    (tmp_path / "m.mlir").write_text(
        f"func.func @main(%x: tensor<4xf32>) -> ({types}) {{\n"
        "%c = stablehlo.constant dense<3.0> : tensor<4xf32>\n"
        + "".join(f"%{i} = stablehlo.{op} : tensor<4xf32>\n" for i, op in enumerate(ops))
        + f"return %0, %1, %2, %3, %4 : {types}\n}}"
    )
    stride0("compile", tmp_path / "m.mlir", "--target=cuda", "-o", tmp_path / "library")
    x = np.float32([-1, 0.5, 2, 7])
    np.save(tmp_path / "x.npy", x)
    stride0("run", tmp_path / "m.mlir", tmp_path / "x.npy", "--target=opencl", "-o", tmp_path)
    for i, expected in enumerate((np.sqrt(3), np.exp(3), np.tan(3), 3**x, np.arctan2(x, 3))):
        np.testing.assert_allclose(np.load(tmp_path / f"out{i}.npy"), expected, rtol=1e-6)


def test_dense_patterns_load_128_bits_ahead_of_their_uses_and_do_not_divide(tmp_path):
    names = ("row_bias", "column_scale", "outer_product", "narrow_rows", "alternating_rank6")
    variants = ptx_of(tmp_path, *(WORKLOADS / f"{name}.mlir" for name in names), "--variants", 0)
    wide = [(text, path.read_text()) for text, path in variants if "vector=" in text]
    assert len(wide) >= len(names)
    for text, ptx in wide:
        assert re.search(rf"st\.global\.{WIDE}", ptx), text
        assert not re.search(r"\b(div|rem)\.[su]\d|\.ftz|\.approx", ptx), text
        if "flat=" not in text:
            assert all(re.fullmatch(WIDE, kind) for kind in re.findall(r"st\.global\.(\S+)", ptx))
            assert re.search(rf"ld\.global(\.nc)?\.{WIDE}", ptx), text
            assert ptx.rindex("ld.global") < ptx.index("st.global"), text


@needs_ptxas
def test_workloads_assemble_without_spills(tmp_path):
    modules = [*WORKLOADS.glob("*.mlir"), *WORKLOADS.parent.glob("reduce/*.mlir")]
    modules += WORKLOADS.parent.glob("indexed/*.mlir")
    variants = ptx_of(tmp_path, *sorted(modules), "--one-function", "--variants", 0)
    assert len(variants) > len(modules)
    for text, path in variants:
        done = run("ptxas", "-arch=sm_90", "-v", path, "-o", tmp_path / "kernel.cubin")
        assert set(re.findall(r"(\d+) bytes spill", done.stderr)) == {"0"}, text
