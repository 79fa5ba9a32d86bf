"""Recording a library's calls, and tuning and compiling for them."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stride0 as package

from tools import ADD, REDUCTIONS, records, run, stride0

PROGRAM = r"""
#include <add.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static float data[3][64];

static int call(int64_t rows) {
  int64_t shape[] = {rows, 4};
  DLTensor t[3];
  for (int i = 0; i < 3; ++i) t[i] = (DLTensor){data[i], {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape};
  return add_main(&t[0], &t[1], &t[2]);
}

int main(int argc, char** argv) {
  call(1);
  if (add_record_calls(argv[1]) != 0) return puts(add_last_error()), 1;
  if (chdir("/") != 0 || call(2) + call(3) + call(2) != 0 || call(-1) != 1) return 2;
  if (fork() == 0) return call(5);
  wait(0);
  return 0;
}
"""


def counts(file):
    header, _, *lines = file.read_text().splitlines()
    assert header == "stride0-calls 1"
    return {line.split("\t")[3]: int(line.split("\t")[0]) for line in lines}


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("add")
    stride0("compile", ADD, "--variants=0", "-o", out)
    return out


def test_c_programs_add_to_one_file_when_they_end_and_replace_no_other(folder, tmp_path):
    (tmp_path / "app.c").write_text(PROGRAM)
    library = (f"-I{folder}/include", folder / "lib/libadd.a", "-lm")
    run("cc", tmp_path / "app.c", *library, "-o", tmp_path / "app")
    run("./app", "a.calls", cwd=tmp_path)
    file = tmp_path / "a.calls"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run("./app", "a.calls", cwd=tmp_path), range(4)))
    assert counts(file) == {"2x4,2x4": 10, "3x4,3x4": 5, "5x4,5x4": 5}

    assert "does not start with" in run("./app", "app.c", cwd=tmp_path, status=1).stdout
    assert (tmp_path / "app.c").read_text() == PROGRAM
    assert "no/a: cannot write it" in run("./app", "no/a", cwd=tmp_path, status=1).stdout


def test_the_file_is_bounded_and_keeps_the_calls_that_take_the_time(folder, tmp_path):
    add, x = package.load(folder).default, ones(1, 10_000)
    with package.record(tmp_path / "a.calls"):
        for length in range(1, 10_000):
            add(x[:, :length], x[:, :1])
            if length > 9000:
                add(x[:, :2], x[:, :2])
    found = counts(tmp_path / "a.calls")
    assert len(found) <= 4096
    assert found["1x2,1x2"] == 999


def test_every_command_takes_the_calls_with_their_strides(folder, tmp_path):
    add, calls = package.load(folder).default, tmp_path / "a.calls"
    with package.record(calls):
        with pytest.raises(package.Error, match="already"), package.record(tmp_path / "b"):
            pass
        add(ones(2, 3), ones(1, 3), out=ones(3, 2).T)
        for _ in range(50):
            add(ones(200, 128).T, ones(1, 200))
    add(ones(9, 9), ones(9, 9))
    assert counts(calls) == {"128x200/1x128,1x200": 50, "2x3,1x3,out=2x3/1x2": 1}

    explained = stride0("explain", ADD, "--calls", calls).stdout
    assert "128x200/1x128,1x200 (50 calls, about 100% of the time)" in explained
    assert "squares" in explained
    built = [
        stride0("compile", ADD, "--variants=0", *more, "-o", tmp_path).stdout
        for more in ((), ("--calls", calls))
    ]
    plain, more = (int(re.search(r"(\d+) variants", text)[1]) for text in built)
    assert more > plain
    done = stride0("tune", ADD, "--calls", calls, "--db", tmp_path / "a.db", "--budget=1", "--json")
    assert json.loads(done.stdout.splitlines()[0])["pattern"] == "tx,1=,1p/long"
    stride0("bundle", ADD, "--calls", calls, "--candidates=2", "-o", tmp_path)
    run(tmp_path / "sweep", "--db", tmp_path / "b.db", "--exhaustive")
    assert {record["shapes"] for record in records(tmp_path / "b.db")} == set(counts(calls))

    (tmp_path / "edited.mlir").write_text(ADD.read_text().replace("_add", "_multiply"))
    edited = stride0("explain", tmp_path / "edited.mlir", "--calls", calls)
    assert "another version" in edited.stderr
    other = stride0("explain", REDUCTIONS / "softmax.mlir", "--calls", calls, status=1)
    assert "there is no call of softmax" in other.stderr


def test_a_function_may_have_the_recorders_name(tmp_path):
    (tmp_path / "k.mlir").write_text(ADD.read_text().replace("@main", "@record_calls"))
    stride0("compile", tmp_path / "k.mlir", "--variants=0", "-o", tmp_path)
    with package.record(tmp_path / "a.calls"):
        assert package.load(tmp_path).record_calls(ones(1, 1), ones(1, 1)) == 2
    assert counts(tmp_path / "a.calls") == {"1x1,1x1": 1}


@pytest.mark.usefixtures("cache")
def test_tuning_a_block_gives_the_same_function_new_code(tmp_path):
    add, x = package.compile(ADD, variants=0), ones(64, 99)
    before = add._adapter.entries
    with package.tuning(tmp_path / "a.db", budget=1, progress=False) as outcomes:
        add(x, x[:1])
    assert [outcome["shapes"] for outcome in outcomes] == ["64x99,1x99"]
    assert add._adapter.entries != before
    assert (add(x, x[:1]) == 2).all()
