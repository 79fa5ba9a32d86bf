"""Checks, times and tunes stride0's kernels on an NVIDIA GPU.

Run it in the folder that `make gpu-check` writes. It needs only the driver. Where PyTorch and NumPy
are installed, it times PyTorch too, and where JAX is, whole programs. The exit status is 1 if
anything failed or ran out of time.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cases import check_case
from contest import time_workload
from driver import the_device
from jobs import Job, Outcome, run_jobs
from report import CHECKED_PHASES, Report, failures, print_report, share_of_copy
from sweep import sweep_workload
from workloads import OURS, Workloads

KIT = Path(__file__).resolve().parent
SIZES = ("memory", "cache", "odd")
# With less, a sweep's time would all go to starting it.
SHORTEST_SWEEP = 3
Outcomes = Iterator[tuple[str, Outcome]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--phases", nargs="+", choices=CHECKED_PHASES, default=CHECKED_PHASES)
    add("--skip", nargs="+", choices=(*CHECKED_PHASES, "torch"), default=())
    add("--match", default="", help="only workloads and cases whose name matches this")
    add("--sizes", nargs="+", choices=SIZES, default=SIZES, help="memory is timed, else the first")
    add(
        "--library",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="also checks and times this build of the workloads, or this other kit's",
    )
    add("--out", type=Path, default=Path("results"), help="gets results.json and gpu.db")
    add("--deadline", type=float, default=450, help="seconds for everything")
    add("--budget", type=float, default=200, help="seconds for the sweep, slowest workloads first")
    add("--timeout", type=float, default=90, help="seconds for one case or workload")
    add("--rounds", type=int, default=5, help="of which each time is the median")
    add("--ulp", type=int, default=0, help="how far a workload's floats may be from the CPU's")
    add("--torch-device", choices=("cuda", "cpu"), default="cuda", help="cpu is for rehearsals")
    add("-j", type=int, default=min(len(os.sched_getaffinity(0)), 14), help="processes that check")
    options = parser.parse_args()
    if min(options.j, options.rounds) < 1:
        parser.error("-j and --rounds must be at least 1")
    for folder in options.library:
        if not any(folder.rglob("share/stride0/*.json")):
            parser.error(f"{folder} holds no library")
    return options


def builds_of(folders: list[Path]) -> dict[str, Path]:
    builds = {OURS: KIT / "workloads"}
    for number, folder in enumerate((path.resolve() for path in folders), 2):
        is_kit = (folder / "check.py").exists()
        builds[f"{number}:{folder.name}"] = folder / "workloads" if is_kit else folder
    return builds


def with_a_peer(module: str, function: str, *arguments: object) -> Outcome:
    """Imports the framework only once it is called, which is in a child process."""
    outcome: Outcome = getattr(import_module(module), function)(*arguments)
    return outcome


class Check:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.deadline = time.monotonic() + options.deadline
        self.size = "memory" if "memory" in options.sizes else options.sizes[0]
        self.workloads = Workloads(
            self.index_of("workloads"), KIT / "reference", builds_of(options.library)
        )
        self.report: Report = {
            "size": self.size,
            "builds": {who: str(path) for who, path in self.workloads.builds.items()},
            "suites": {},
            "torch": None,
            "seconds": {},
            "remarks": [],
        }
        for name, entry in self.workloads.index.items():
            self.report["suites"].setdefault(entry["suite"], []).append(name)

    def index_of(self, part: str) -> dict[str, Any]:
        path = KIT / part / "index.json"
        index = json.loads(path.read_text()) if path.exists() else {}
        return {name: entry for name, entry in index.items() if re.search(self.options.match, name)}

    def run(self, job: Job, names: Iterable[str], processes: int) -> Outcomes:
        return run_jobs(job, names, processes, self.options.timeout, self.deadline)

    def record(self, phase: str, outcomes: Outcomes) -> None:
        start = time.monotonic()
        self.report[phase] = {}
        for name, outcome in outcomes:
            self.report[phase][name] = outcome
            if "failure" in outcome:
                print(f"{phase}, {name}: {outcome['failure']}", flush=True)
            if phase in ("time", "programs", "sweep"):
                self.save()
        self.report["seconds"][phase] = seconds = time.monotonic() - start
        print(f"{phase}: {len(self.report[phase])} in {seconds:.0f} s", flush=True)
        self.save()

    def save(self) -> None:
        (self.options.out / "results.json").write_text(json.dumps(self.report, indent=1))

    def find_device(self) -> None:
        def ask(_: str) -> Outcome:
            return {"name": the_device().name, "is_stand_in": the_device().is_stand_in}

        ((_, found),) = self.run(ask, ["device"], 1)
        if "failure" in found:
            raise SystemExit(f"There is no usable CUDA device: {found['failure']}")
        self.report["device"] = found["name"]
        self.on_stand_in = found["is_stand_in"]
        if self.on_stand_in:
            self.report["remarks"].append("This is a stand-in and no GPU: its times mean nothing.")

    def cases(self) -> Outcomes:
        index = self.index_of("cases")
        refused = {name: entry["error"] for name, entry in index.items() if entry.get("refused")}
        self.report["refused"] = refused
        yield from unbuilt({name: index[name] for name in index if name not in refused})
        yield from self.run(partial(check_case, KIT / "cases", index), built(index), self.options.j)

    def values(self) -> Outcomes:
        index = self.workloads.index
        yield from unbuilt(index)
        names = [f"{name} {size}" for size in self.options.sizes for name in built(index)]
        yield from self.run(partial(self.workloads.check, self.options.ulp), names, self.options.j)

    def may_use_torch(self) -> bool:
        if "torch" in self.options.skip or not (find_spec("torch") and find_spec("numpy")):
            return False
        return self.options.torch_device == "cpu" or not self.on_stand_in

    def warm_up(self) -> Outcomes:
        """It leaves at least half of the time for the timing."""
        options, names = self.options, built(self.workloads.index)
        job = partial(
            with_a_peer, "torch_peers", "warm_up", self.workloads, self.size, options.torch_device
        )
        halfway = (time.monotonic() + self.deadline) / 2
        for name, outcome in run_jobs(job, names, options.j, options.timeout, halfway):
            self.report["torch"] = self.report["torch"] or outcome.get("torch")
            yield name, outcome
        if names and not self.report["torch"]:
            self.report["remarks"].append("PyTorch is not timed: it did not work on this device.")

    def time(self) -> Outcomes:
        yield from unbuilt(self.workloads.index)
        torch_device = self.options.torch_device if self.report["torch"] else None
        job = partial(time_workload, self.workloads, self.size, self.options.rounds, torch_device)
        yield from self.run(job, built(self.workloads.index), 1)

    def programs(self) -> Outcomes:
        index = self.index_of("programs")
        if index and not find_spec("jax"):
            self.report["remarks"].append("The whole programs are not run: they need JAX.")
            return
        yield from unbuilt(index)
        if not built(index):
            return
        with tempfile.TemporaryDirectory() as folder:
            shutil.unpack_archive(KIT / "programs/libraries.zip", folder)
            job = partial(with_a_peer, "jax_peer", "race", Path(folder), self.options.rounds)
            yield from self.run(job, built(index), 1)

    def sweep(self) -> Outcomes:
        index, times = self.index_of("sweep"), self.report.get("time", {})
        yield from unbuilt(index)
        names = sorted(built(index), key=lambda name: share_of_copy(times.get(name, {})) or 1)
        # A sweep finishes the measurement that it has begun.
        end = min(time.monotonic() + self.options.budget, self.deadline - 3 * SHORTEST_SWEEP)
        database = self.options.out / "gpu.db"
        for done, name in enumerate(names):
            now = time.monotonic()
            if now >= end:
                self.report["remarks"].append(f"No time was left to sweep {len(names) - done}.")
                break
            budget = min(max((end - now) / (len(names) - done), SHORTEST_SWEEP), end - now)
            limit = min(budget + self.options.timeout, self.deadline - now)
            yield name, sweep_workload(KIT / "sweep", name, database, budget, limit)


def built(index: dict[str, Any]) -> list[str]:
    return [name for name, entry in index.items() if "error" not in entry]


def unbuilt(index: dict[str, Any]) -> Outcomes:
    for name, entry in index.items():
        if "error" in entry:
            yield name, {"failure": f"not compiled: {entry['error']}"}


def main() -> int:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    check = Check(options)
    check.find_device()
    for phase in CHECKED_PHASES:
        if phase in options.phases and phase not in options.skip:
            if phase == "time" and check.may_use_torch():
                check.record("warm-up", check.warm_up())
            check.record(phase, getattr(check, phase)())
    print_report(check.report)
    if not any(check.report.get(phase) for phase in CHECKED_PHASES):
        raise SystemExit("Nothing in this folder was selected")
    return 1 if failures(check.report) else 0


if __name__ == "__main__":
    sys.exit(main())
