"""Sweeps, here and through bundles."""

import glob
import json
import os
import platform
import pty
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest

from tools import ADD, REDUCTIONS, STRIDE0, WORKLOADS, contents, records, run, stride0

SHAPES = ("--shapes", "64x99,1x99")


def winners(database):
    """Those for a whole size class."""
    return [r for r in records(database) if r["outcome"] == "winner" and ":" not in r["size"]]


def test_a_winner_is_stored_reported_and_built_in(tmp_path):
    database, report = tmp_path / "new/a.db", tmp_path / "a.html"
    (tmp_path / "linked.html").touch()
    report.symlink_to("linked.html")
    done = stride0(
        "tune", ADD, *SHAPES, "--db", database, "--budget", 3, "--json", "--report", report
    )
    *candidates, result, last = map(json.loads, done.stdout.splitlines())
    assert len(candidates) >= 2
    assert {candidate["outcome"] for candidate in candidates} <= {"ok", "busy"}
    assert last["tuned"] == 1
    assert result["faster"] == (result["ns"] < result["untuned_ns"])
    assert re.fullmatch(r"add\.mlir:\d", result["lines"])
    assert last["functions"] == [result["whole"]]
    assert result["whole"]["faster"] == result["faster"]
    (winner,) = winners(database)
    assert (winner["schedule"] == result["schedule"]) == result["whole_class"]
    assert result["schedule"] in (tmp_path / "linked.html").read_text()
    for shapes, own in ((SHAPES[1], result), ("70x99,1x99", winner)):
        explained = stride0("explain", ADD, "--db", database, "--shapes", shapes).stdout
        assert f"    tuned schedule '{own['schedule']}'" in explained


def test_all_shapes_of_a_class_are_timed_and_the_last_line_says_what_is_next(tmp_path):
    database = tmp_path / "it's.db"
    done = stride0("tune", ADD, *SHAPES, "--shapes=99x77,1x77", "--db", database, "--budget", 2)
    assert {record["shapes"] for record in records(database)} == {SHAPES[1], "99x77,1x77"}
    first, second, last = done.stdout.splitlines()
    assert second.startswith("  at 99x77,1x77: ")
    for line in (first, second):
        change = re.search(r"([\d.]+ \w+) -> ([\d.]+ \w+)", line)
        assert change[1] != change[2] if change else "no change" in line
    assert shlex.split(last.split("ext: ")[1]) == [
        *("stride0", "compile", str(ADD), "--db", str(database), "-o", "out")
    ]


@pytest.mark.parametrize("command", ["tune", "compile"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_temporary_folder(tmp_path, command, stop):
    output = ("--db", tmp_path / "a.db") if command == "tune" else ("-o", tmp_path / "out")
    with subprocess.Popen(
        [STRIDE0, command, REDUCTIONS / "softmax.mlir", *output],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
        start_new_session=True,
    ) as process:
        while not any(glob.glob(f"{tmp_path}/.stride0-*/stride0_kernel*")):
            assert process.poll() is None
            time.sleep(0.01)
        # A terminal interrupts the whole group.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    assert process.returncode == -stop
    assert not list(tmp_path.rglob(".stride0-*"))


def test_a_terminal_gets_a_bar_with_the_time_left(tmp_path):
    reader, terminal = pty.openpty()
    subprocess.run(
        [STRIDE0, "tune", ADD, *SHAPES, "--db", tmp_path / "a.db", "--budget", "1"],
        stdout=terminal,
        check=True,
    )
    assert b" s left" in os.read(reader, 1 << 16)


def test_two_writers_and_a_kill_lose_nothing_and_a_rerun_resumes(tmp_path):
    database = tmp_path / "a.db"
    command = [STRIDE0, "tune", ADD, "--db", database, "--exhaustive", "--shapes"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    tuners = [
        subprocess.Popen([*command, s], env=environment) for s in ("64x99,1x99", "64x99,64x1")
    ]
    while not database.exists() or database.read_text().count("64x99,1x99") < 4:
        assert tuners[0].poll() is None
        time.sleep(0.02)
    for tuner, how in zip(tuners, (signal.SIGKILL, signal.SIGINT), strict=True):
        tuner.send_signal(how)
        tuner.wait()
    measured = sum(record["shapes"] == "64x99,1x99" for record in records(database))
    before = database.read_text().splitlines()
    done = stride0("tune", ADD, *SHAPES, "--db", database, "--budget", 1)
    # What was measured on a busy machine is measured again on an idle one.
    idle = sum(
        "\t64x99,1x99\t" in line and bool(re.search("\t(ok|unused)\t", line)) for line in before
    )
    resumed = re.search(r"(\d+) resumed", done.stdout)
    assert (int(resumed[1]) if resumed else 0) in (idle, measured)
    assert done.stderr == ""


@pytest.fixture
def busy_machine():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(4)]
    yield
    for hog in hogs:
        hog.kill()
        hog.wait()
    os.sched_setaffinity(0, cores)


@pytest.mark.usefixtures("busy_machine")
def test_a_busy_machine_is_named_and_gives_no_winner(tmp_path):
    database = tmp_path / "a.db"
    done = stride0("tune", ADD, "--shapes=999x999,1x999", "--db", database, "--budget", 1)
    assert "the machine was too busy to confirm a gain" in done.stdout
    assert "too busy" in stride0("calibrate", "--db", database, status=1).stderr
    rows = [line.split("\t") for line in database.read_text().splitlines()[2:]]
    assert "busy" in {row[8] for row in rows}
    assert {row[10] for row in rows if row[8] == "winner"} == {"0.0"}  # the untuned choice


def test_calibrating_stores_settings_that_a_library_carries(tmp_path):
    database = tmp_path / "a.db"
    done = subprocess.run([STRIDE0, "calibrate", "--db", database], capture_output=True, text=True)
    if "too busy" in done.stderr:
        pytest.skip("the machine is busy")
    (record,) = records(database)
    assert record["schedule"].split()[1:] == [
        line.split(":")[0] for line in done.stdout.splitlines()[:-1]
    ]
    stride0("compile", ADD, "--variants", 0, "-o", tmp_path / "plain")
    assert (
        stride0("compile", ADD, "--variants", 0, "--db", database, "-o", tmp_path / "own").stderr
        == ""
    )
    assert contents(tmp_path / "own") != contents(tmp_path / "plain")


def test_a_bundle_runs_in_an_empty_environment_and_changes_the_library(tmp_path):
    bundle, merged = tmp_path / "bundle", tmp_path / "all.db"
    stride0("bundle", ADD, *SHAPES, "--shapes", "999x3,1x3", "--candidates", 6, "-o", bundle)
    assert "stdc++" not in run("readelf", "-d", bundle / "sweep", bundle / "candidates.so").stdout
    shards = [tmp_path / f"{i}.db" for i in range(2)]
    for i, shard in enumerate(shards):
        run(bundle / "sweep", "--db", shard, "--shard", f"{i}/2", "--budget", 5, env={}, cwd="/")
    assert [winners(shard)[0]["shapes"] for shard in shards] == ["64x99,1x99", "999x3,1x3"]
    assert "expected I/N" in run(bundle / "sweep", "--shard", "2/2", status=2).stderr

    stride0("merge", *shards, "--db", merged)
    assert "Added 0 records" in stride0("merge", *shards, "--db", merged).stdout
    assert len(records(merged)) == sum(len(records(shard)) for shard in shards)
    stride0("compile", ADD, "--variants", 0, "-o", tmp_path / "plain")
    done = stride0("compile", ADD, "--variants", 0, "--db", merged, "-o", tmp_path / "tuned")
    count = sum(record["outcome"] == "winner" for record in records(merged))
    assert f"{count} of them tuned" in done.stdout
    assert contents(tmp_path / "tuned") != contents(tmp_path / "plain")


def test_reductions_are_tuned_here_and_in_a_bundle(tmp_path):
    problem = (REDUCTIONS / "bias_gradient.mlir", "--shapes", "99x70")
    stride0("tune", *problem, "--db", tmp_path / "a.db", "--budget", 2)
    stride0("bundle", *problem, "--candidates", 3, "-o", tmp_path)
    run(tmp_path / "sweep", "--db", tmp_path / "b.db", "--budget", 2)
    for database in (tmp_path / "a.db", tmp_path / "b.db"):
        outcomes = {record["outcome"] for record in records(database)}
        assert outcomes - {"unused"} == {"ok", "winner"}
        assert "tuned schedule 'columns" in stride0("explain", *problem, "--db", database).stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")
def test_a_bundle_for_arm_checks_its_candidates(tmp_path):
    calls = {
        "swiglu_bf16": "3x99,3x99,99",
        "batch_norm_relu": "2x9x7x7,9,9,9,9",
        "image_normalise": "1x9x9x3,3,3",
        "transposing_broadcast": "2x67x17",
    }
    modules = [WORKLOADS / f"{name}.mlir" for name in calls] + [REDUCTIONS / "softmax.mlir"]
    calls["softmax"] = "5x99"
    shapes = [f"--shapes={name}:{call}" for name, call in calls.items()]
    stride0(
        "bundle", *modules, *shapes, "--target", "arm-64-linux", "--candidates", 3, "-o", tmp_path
    )
    run(
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        tmp_path / "sweep",
        "--db",
        tmp_path / "a.db",
        "--exhaustive",
    )
    assert {record["outcome"] for record in records(tmp_path / "a.db")} <= {
        "ok",
        "unused",
        "winner",
    }
    assert len(winners(tmp_path / "a.db")) == 9
    notes = stride0("explain", ADD, "--db", tmp_path / "a.db").stderr
    assert re.search(r"not using \d+ schedules tuned on another machine", notes)
