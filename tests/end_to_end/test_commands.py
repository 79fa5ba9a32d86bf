"""The commands as users type them, with input as they really have it."""

import json
import re
import resource

import numpy as np
import pytest

from tools import ADD, ROOT, WORKLOADS, save, stride0

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.array([[10], [20]], np.float32)


def result_of(module, inputs, folder, *more, **options):
    stride0("run", module, *inputs, "-o", folder / "out", *more, **options)
    return np.load(folder / "out/out0.npy")


def test_text_as_people_save_it(tmp_path):
    folder = tmp_path / "a folder"
    folder.mkdir()
    module = folder / "my module.mlir"
    module.write_bytes(b"\xef\xbb\xbf" + ADD.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    inputs = save(folder, A, B)
    assert (result_of(module, inputs, folder) == A + B).all()
    assert (result_of("-", inputs, folder, input=ADD.read_text()) == A + B).all()
    assert (result_of(module, inputs, folder, "--reference") == A + B).all()


def test_bytecode_from_a_file_and_from_standard_input(tmp_path):
    inputs = save(tmp_path, A)
    expected = result_of(ROOT / "tests/modules/stored.mlir", inputs, tmp_path, "--reference")
    bytecode = ROOT / "tests/modules/stored.mlirbc"
    assert (result_of(bytecode, inputs, tmp_path) == expected).all()
    with bytecode.open("rb") as file:
        assert (result_of("-", inputs, tmp_path, "--reference", stdin=file) == expected).all()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_of_every_version_order_and_endianness(tmp_path, version):
    inputs = save(tmp_path, A, B)
    with inputs[0].open("wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(A.astype(">f4")), version)
    assert (result_of(ADD, inputs, tmp_path) == A + B).all()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            [A],
            "add.mlir:1:1: @main: it takes 2 inputs (tensor<?x?xf32>, tensor<?x?xf32>), but got 1",
        ),
        ([A, B.astype(float)], "in1.npy holds tensor<2x1xf64>"),
        (
            [A, A.T],
            "add.mlir:2:8: chlo.broadcast_add: the shapes [2, 3] and [3, 2] do not broadcast",
        ),
    ],
)
def test_wrong_inputs_are_refused_and_nothing_is_written(tmp_path, arrays, message):
    done = stride0("run", ADD, *save(tmp_path, *arrays), "-o", tmp_path / "out", status=1)
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"ML\xefR\rMLIR23.0.0git\0", "this MLIR bytecode is damaged"),
        (b"ML\xefR\rStableHLO_v1.15.0\0", "StableHLO portable artifact"),
        (b"4\0\0\0ML\xefR\rStableHLO_v1.15.0\0", "this is a serialized JAX export"),
        ("func".encode("utf-16"), "save it as UTF-8"),
        (b"", "there is no public function"),
    ],
)
def test_other_kinds_of_file_are_named(tmp_path, start, message):
    (tmp_path / "m").write_bytes(start)
    assert message in stride0("explain", tmp_path / "m", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", ADD], "--output is required"),
        (["explain", ADD, "--shapes", "4y4"], "write a shape as 64x768"),
        (["explain", ADD, "--target", "tpu"], "expected host, cuda, opencl"),
        (["explain", ADD, "--schedule", "fast"], "is not a schedule family"),
        (["compile", ADD, "-o", "unused", "--name", "a;b"], "is not a C identifier"),
        (["compile", ADD, "-o", "unused", "--name", "stride0"], "is taken by its runtime"),
        (["complie"], "not expected: complie"),
        (["explain", ADD, "--db", ""], "the database's name is empty"),
        (["explain", ADD, "--db", "a", "--schedule", "rows"], "excludes"),
        (["tune", ADD, "--db", "a", "--budget", "nan"], "positive number of seconds"),
        (["tune", ADD, "--db", "a", "--report", "./a"], "--report ./a would replace a"),
    ],
)
def test_bad_usage(arguments, message):
    assert message in stride0(*arguments, status=2).stderr


def test_explain_shows_checks_patterns_variants_and_schedules():
    text = stride0("explain", ADD, "--shapes", "64 X 768, 64x1", "--detail").stdout
    assert "do not broadcast" in text
    assert "any call: blocks" in text
    assert (
        "pattern 1p,0p,1p/long: long rows; input 0 is dense; input 1 expands along each row" in text
    )
    assert "untuned schedule 'rows vector=" in text


def test_explain_fits_a_screen_and_says_what_is_slow():
    text = stride0("explain", ROOT / "bench/reduce/softmax.mlir").stdout
    assert len(text.splitlines()) < 20
    assert re.search(r"^  3 +reduce by add .* kB +lanes", text, re.MULTILINE)
    assert "Stages 1 to 4 take turns" in text
    assert "Slow" not in stride0("explain", ADD, "--shapes=64x768,1x768").stdout
    assert "far apart" in stride0("explain", ADD, "--shapes=64x768/7680x10,1x768").stdout
    turned = stride0("explain", ADD, "--shapes=256x768/1x256,1x768").stdout
    assert "Slow in stage 1: no code is built for this layout" in turned


def test_code_is_built_for_the_layout_of_a_given_result(tmp_path):
    def variants(shapes):
        text = stride0("compile", ADD, "--variants=0", f"--shapes={shapes}", "-o", tmp_path).stdout
        return int(re.search(r"(\d+) variants", text)[1])

    assert variants("256x768,256x768,out=256x768/1x256") > variants("256x768,256x768,out=256x768")


def test_a_window_of_many_scattered_elements_gets_no_shuffles(tmp_path):
    """They would take minutes to compile."""
    (module := tmp_path / "pool.mlir").write_text("""
func.func @main(%x: tensor<2x5x9x9xf32>) -> tensor<2x4x3x3xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = "stablehlo.reduce_window"(%x, %zero) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
  }) {window_dimensions = array<i64: 1, 2, 4, 4>, window_strides = array<i64: 1, 1, 2, 2>}
    : (tensor<2x5x9x9xf32>, tensor<f32>) -> tensor<2x4x3x3xf32>
  return %sums : tensor<2x4x3x3xf32>
}""")
    assert re.search(r"2x4x3x3 .* (rows|blocks) vector", stride0("explain", module).stdout)


def test_explain_shows_look_ups_scatters_and_loops(tmp_path):
    indexed = ROOT / "bench/indexed"
    assert re.search(r"in\d\[", stride0("explain", indexed / "embedding.mlir", "--detail").stdout)
    assert (
        "scatter (f32, i32" in stride0("explain", indexed / "segment_sum.mlir", "--detail").stdout
    )
    (tmp_path / "m.mlir").write_text("""
        func.func @main(%x: tensor<?xi32>, %n: tensor<i32>) -> tensor<?xi32> {
          %0:2 = stablehlo.while(%a = %x, %i = %n) : tensor<?xi32>, tensor<i32> cond {
            %more = stablehlo.compare GT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
          } do {
            %b = stablehlo.reverse %a, dims = [0] : tensor<?xi32>
            %j = stablehlo.not %i : tensor<i32>
            stablehlo.return %b, %j : tensor<?xi32>, tensor<i32>
          }
          return %0#0 : tensor<?xi32>
        }""")
    text = stride0("explain", tmp_path / "m.mlir", "--shapes=9,scalar", "--detail").stdout
    assert re.search("compare LT.*A loop starts here.*A routine runs it", text, re.DOTALL)


def test_bench_takes_values_for_extents():
    module = ROOT / "bench/dynamic.mlir"
    done = stride0("bench", module, "--function=unannotated", "--shapes", "=7,1x1024", "--json")
    assert json.loads(done.stdout)["bytes"] == 8 * 4096
    refused = stride0("bench", module, "--function=annotated", "--shapes", "=7,3x1024", status=1)
    assert "is 3, but is declared as expanding" in refused.stderr
    assert "GB/s" in stride0("bench", WORKLOADS / "outer_product.mlir").stdout


def function(name, body, kind="tensor<4xf32>"):
    return f"func.func {name}(%x: {kind}) -> {kind} {{\n{body}\nreturn %y : {kind}\n}}\n"


def call(callee, result="%y", argument="%x"):
    return f"{result} = func.call @{callee}({argument}) : (tensor<4xf32>) -> tensor<4xf32>\n"


def call_chain(length, calls):
    body = {1: lambda f: call(f), 2: lambda f: call(f, "%t") + call(f, "%y", "%t")}[calls]
    chain = "".join(function(f"private @f{i}", body(f"f{i + 1}")) for i in range(length))
    last = function(f"private @f{length}", "%y = stablehlo.abs %x : tensor<4xf32>")
    return function("@main", call("f0")) + chain + last


SPLAT = "tensor<1000000x1000000xf32>"
LIMITS = {
    "brackets nest deeper than the limit of 256": "module attributes {a = " + "[" * 100_000,
    "is recursive": function("@main", call("main")),
    "calls and regions nest deeper": call_chain(300, 1),
    "more than the limit of 200000 ops": call_chain(60, 2),
    "rank 65 is above the limit of 64": function("@main", "%y = stablehlo.abs %x : tensor<*xf32>")
    .replace("4x", "1x" * 65)
    .replace("*x", "1x" * 65),
    "is larger than the limit of 262144 MiB": function(
        "@main", f"%y = stablehlo.constant dense<1.0> : {SPLAT}", SPLAT
    ),
}
SMALL_MACHINE = {"limits": [(resource.RLIMIT_AS, 2 << 30)], "timeout": 60}


@pytest.mark.parametrize("message", LIMITS)
def test_limits_are_refused_in_little_memory(tmp_path, message):
    (tmp_path / "m.mlir").write_text(LIMITS[message])
    assert message in stride0("explain", tmp_path / "m.mlir", status=1, **SMALL_MACHINE).stderr


def test_a_huge_file_and_a_huge_result_are_refused(tmp_path):
    with (tmp_path / "m.mlir").open("wb") as file:
        file.truncate(1 << 40)
    done = stride0("explain", tmp_path / "m.mlir", status=1, **SMALL_MACHINE)
    assert "larger than the limit of 512 MiB" in done.stderr
    inputs = save(tmp_path, np.ones((10**6, 1), np.float32), np.ones((1, 10**6), np.float32))
    done = stride0("run", ADD, *inputs, "-o", tmp_path / "out", status=1, **SMALL_MACHINE)
    assert "result 0: a tensor of shape 1000000x1000000 is larger than the limit" in done.stderr


def test_a_chain_of_thousands_of_ops(tmp_path):
    ops = [("add", np.add), ("multiply", np.multiply), ("xor", np.bitwise_xor)]
    x = np.arange(1, 40, dtype=np.int32)
    body, expected = "%v0 = stablehlo.abs %x : tensor<?xi32>\n", x
    for i in range(3000):
        body += f"%v{i + 1} = stablehlo.{ops[i % 3][0]} %v{i}, %x : tensor<?xi32>\n"
        expected = ops[i % 3][1](expected, x)
    (tmp_path / "m.mlir").write_text(
        function("@main", body.replace("%v3000", "%y"), "tensor<?xi32>")
    )
    assert (result_of(tmp_path / "m.mlir", save(tmp_path, x), tmp_path) == expected).all()


def test_a_forced_schedule_is_used_or_reported(tmp_path):
    inputs = save(tmp_path, np.ones((99, 9), np.float32), np.ones((1, 9), np.float32))
    for schedule, warns in (("short_rows", False), ("grid", True)):
        done = stride0("run", ADD, *inputs, "-o", tmp_path / "out", "--schedule", schedule)
        assert ("suits no pattern" in done.stderr) == warns


def test_shapes_pass_over_a_public_helper_with_other_arguments(tmp_path):
    command = ("compile", ROOT / "bench/reduce_more/running_sum.mlir", "--header-only")
    stride0(*command, "--shapes", "8x99", "-o", tmp_path)
    assert "reducer" in (tmp_path / "include/running_sum.h").read_text()
    refused = stride0(*command, "--shapes", "8,8,8", "-o", tmp_path, status=1)
    assert "but the shapes '8,8,8' give 3" in refused.stderr


def test_names_that_would_clash(tmp_path):
    headers = ("--header-only", "-o", tmp_path)
    assert "two things called" in stride0("compile", ADD, ADD, *headers, status=1).stderr
    done = stride0("compile", ADD, "--name", "math", "--shapes", "main:2x2,2x2", *headers)
    assert "hides one of the system's files" in done.stderr
