"""A tiny folder of `make gpu-check`, whose script runs on the stand-in for the CUDA driver."""

import json
import os
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from tools import ADD, BUILD, ROOT, STRIDE0, WORKLOADS, records, run, save, stride0

STAND_IN = os.environ.get("STRIDE0_STAND_IN", str(BUILD / "tests/cuda"))
X = np.float32([[1, 2, np.nan], [4, 5, 6]])
STATIC_ADD = ADD.read_text().replace("?x?", "2x3")
COUNT_TO = """func.func @main(%shape: tensor<1xi64>) -> tensor<?xi32> {
  %r = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi64>) -> tensor<?xi32>
  return %r : tensor<?xi32>
}"""


def write_case(folder, module, inputs, expected):
    (folder / "run0").mkdir(parents=True)
    (folder / "module.mlir").write_text(module)
    (folder / "tolerance.json").write_text('{"ulp": 1}')
    save(folder / "run0", *inputs)
    np.save(folder / "run0/out0.npy", expected)


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu_check")
    cases = folder / "cases/own"
    one_up = np.nextafter(X + X, np.inf)
    write_case(cases / "near", STATIC_ADD, (X, X), one_up)
    write_case(cases / "far", STATIC_ADD, (X, X), np.nextafter(one_up, np.inf))
    write_case(cases / "extents", COUNT_TO, (np.int64([3]),), np.int32([0, 1, 2]))
    write_case(cases / "invalid", "func.func @main(", (), X)
    run(
        *(sys.executable, ROOT / "bench/gpu_kit.py", "--exe", STRIDE0, "-o", folder / "kit", "-j1"),
        *("--match=^(expand_rows|centred_scan)$", "--cases", cases.parent, "--every=1"),
        *("--parts", "workloads", "cases", "sweep", *["programs"] * bool(find_spec("jax"))),
        *("--sweep-size=cache", "--candidates=2"),
    )
    return folder / "kit"


def check(kit, out, *flags, status=0):
    """Without site packages, as on a machine with only Python."""
    command = (sys.executable, "-S", kit / "check.py", "--sizes=odd", "--out", out, *flags)
    done = run(*command, status=status, env={**os.environ, "LD_LIBRARY_PATH": STAND_IN})
    return done.stdout, json.loads((out / "results.json").read_text())


def test_every_phase_runs(kit, tmp_path):
    printed, report = check(kit, tmp_path, "--match=near|invalid|expand_rows", "--budget=1")
    assert "cases: 1 passed, 0 failed, 0 known to differ, 1 refused" in printed
    for phase in ("values", "time", "sweep"):
        assert f"{phase}: 1 passed, 0 failed" in printed
    assert "its times mean nothing" in printed
    # Of the second argument, only the shape is used.
    assert report["time"]["expand_rows"]["bytes"] == (1 + 77) * 1024 * 4
    assert records(tmp_path / "gpu.db")[-1]["outcome"] == "winner"


def test_the_counts_need_no_gpu(kit):
    environment = {**os.environ, "LD_LIBRARY_PATH": STAND_IN}
    run(sys.executable, kit / "counts.py", "--size=cache", env=environment)
    row = json.loads((kit / "counts.json").read_text())["expand_rows"]
    assert (row["launches"], row["moved"], row["128 bits"]) == (1, 1, "100%")


@pytest.mark.skipif(not find_spec("jax"), reason="`make setup-frameworks` installs JAX")
def test_a_whole_program_runs_beside_jax(kit, tmp_path):
    command = (sys.executable, kit / "check.py", "--phases=programs", "--out", tmp_path)
    done = run(*command, env={**os.environ, "LD_LIBRARY_PATH": STAND_IN, "JAX_PLATFORMS": "cpu"})
    assert "programs: 1 passed, 0 failed" in done.stdout


def test_a_wrong_expected_value_fails_only_its_case(kit, tmp_path):
    printed, _ = check(kit, tmp_path, "--phases=cases", "-j1", status=1)
    assert "own/far: run0: WrongValues: out0[0] is 2.0, expected 2.0000004" in printed
    assert "cases: 2 passed, 1 failed" in printed


def test_a_library_that_differs_from_the_cpu_fails(kit, tmp_path):
    text = (WORKLOADS / "expand_rows.mlir").read_text()
    wrong = "%3 = stablehlo.not %2 : tensor<?x1024xi32>\nreturn %3"
    (tmp_path / "expand_rows.mlir").write_text(text.replace("return %2", wrong, 1))
    library = tmp_path / "wrong"
    stride0(
        "compile", tmp_path / "expand_rows.mlir", "--target=cuda", "--variants=0", "-o", library
    )
    printed, _ = check(kit, tmp_path, "--phases=values", "--library", library, status=1)
    assert "expand_rows odd: 2:wrong: WrongValues: out0[0]" in printed
