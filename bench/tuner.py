"""Measures the tuner itself: what it finds, whether that holds, and whether it keeps its budget."""

import argparse
import math
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import definitions
import stride0
from stride0.command import EXECUTABLE
from timing import Work, alternate, print_header, print_row, speeds_in_pairs

BENCH = Path(__file__).parent
WORKLOADS = {
    name: (path.with_name(f"{name}.mlir"), sizes)
    for path in sorted(BENCH.glob("*/shapes.txt"))
    for name, sizes in definitions.read_shapes(path)
}
LEAST_GAIN = 0.97
Databases = dict[str, Path | None]


def in_a_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def programs() -> dict[str, Callable[..., Work]]:
    for module in ("dense", "iterative", "stencils"):
        import_module(module)
    return dict(import_module("catalogue").PROGRAMS)


def finished(name: str, jit: Any, cut: float = 0) -> Work:
    call, wait = programs()[name](jit, cut), import_module("jax").block_until_ready
    wait(call())
    return lambda: wait(call())


def announced(outcomes: list[dict[str, Any]]) -> float:
    """Over all of a program's compiled functions."""
    wholes = {own["whole"]["shapes"]: own["whole"] for own in outcomes if own["whole"]["ns"]}
    untuned, tuned = (sum(own[key] for own in wholes.values()) for key in ("untuned_ns", "ns"))
    return float(untuned / tuned) if wholes else 1.0


def tune(name: str, size: str, database: Path, budget: float) -> float:
    if name in WORKLOADS:
        module, sizes = WORKLOADS[name]
        shapes = [sizes[size]]
        return announced(
            stride0.tune(module, database, shapes=shapes, budget=budget, progress=False)
        )
    call = finished(name, stride0.jit)
    database.touch()
    with stride0.tuning(database, budget=budget, progress=False) as outcomes:
        call()
    return announced(outcomes)


def tuned_gain(measure: Callable[[], dict[str, float]]) -> float:
    """The least of many timings is low by chance, so a low one is taken three times more."""
    gain = measure().get("tuned", math.inf)
    return gain if gain >= LEAST_GAIN else statistics.median(measure()["tuned"] for _ in range(3))


def program_gains(name: str, _: str, databases: Databases) -> dict[str, float]:
    def calls_at(cut: float) -> dict[str, Work]:
        return {
            who: finished(name, partial(stride0.jit, db=db), cut) for who, db in databases.items()
        }

    calls = calls_at(0)
    times = alternate(
        {"untuned": calls["untuned"], "XLA": finished(name, import_module("jax").jit)}, rounds=5
    )
    rounds = 41 if times["untuned"] < 5000 else 15
    return speeds_in_pairs(calls, rounds) | {
        "untuned / XLA": times["XLA"] / times["untuned"],
        "least elsewhere": min(
            tuned_gain(partial(speeds_in_pairs, calls_at(cut), rounds)) for cut in (0.3, 0.7)
        ),
    }


def resized(sizes: dict[str, str], size: str, factor: float) -> str:
    """Changes the call's first extent that is over 4 and differs between the workload's sizes."""
    extents = zip(*(re.findall(r"\d+", own) for own in (sizes[size], *sizes.values())), strict=True)
    extent = next(int(own[0]) for own in extents if int(own[0]) > 4 and len(set(own)) > 1)
    return re.sub(rf"(?<!\d){extent}(?!\d)", str(math.ceil(extent * factor)), sizes[size])


def moved(array: Any) -> Any:
    """A copy that starts on a random cache line of a page."""
    start = 64 * random.randrange(64)
    room = definitions.aligned_empty((start + array.nbytes,), "uint8")
    copy = room[start:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def compare(name: str, shapes: str, functions: dict[str, stride0.Function]) -> dict[str, float]:
    """Each one's speed over the first's. Empty if the call is refused."""
    arguments = definitions.make_arguments(name, shapes)
    try:
        results = definitions.as_tuple(next(iter(functions.values()))(*arguments))
    except stride0.CallError:
        return {}
    is_large = max(array.nbytes for array in (*arguments, *results)) > 1 << 24
    timings = []
    # The tensors' addresses move a ratio by a few percent.
    for _ in range(1 if is_large else 7):
        given, out = tuple(map(moved, arguments)), tuple(map(moved, results))
        contenders = {who: partial(own, *given, out=out) for who, own in functions.items()}
        timings.append(speeds_in_pairs(contenders, 15))
    return {who: statistics.median(own[who] for own in timings) for who in functions}


def workload_gains(name: str, size: str, databases: Databases) -> dict[str, float]:
    module, sizes = WORKLOADS[name]
    functions = {
        who: stride0.compile(module, db=db, shapes=[sizes[size]]) for who, db in databases.items()
    }
    timings = [compare(name, sizes[size], functions) for _ in range(3)]
    others = [("odd", 1), ("odd", 1 / 3), ("odd", 4)] if size == "cache" else [(size, 0.7)]
    elsewhere = [
        tuned_gain(partial(compare, name, resized(sizes, *other), functions)) for other in others
    ]
    gains = {who: statistics.median(own[who] for own in timings) for who in functions}
    return gains | {"least elsewhere": min(elsewhere)}


def gains_of(name: str, options: argparse.Namespace, folder: Path) -> dict[str, float]:
    budgets = {"tuned": options.budget} | ({"longer": options.longer} if options.longer else {})
    paths = {who: folder / f"{name}.{options.size}.{who}.db" for who in budgets}
    said = [in_a_new_process(tune, name, options.size, paths[who], budgets[who]) for who in budgets]
    measure = workload_gains if name in WORKLOADS else program_gains
    gains: dict[str, float] = in_a_new_process(
        measure, name, options.size, {"untuned": None} | paths
    )
    del gains["untuned"]
    return {"announced": said[0]} | gains


def measure_gains(options: argparse.Namespace) -> None:
    names = WORKLOADS if options.suite == "workloads" else programs()
    rows: list[dict[str, float]] = []
    with tempfile.TemporaryDirectory() as folder:
        for name in filter(re.compile(options.match).search, names):
            rows.append(gains_of(name, options, options.keep or Path(folder)))
            if len(rows) == 1:
                print_header(options.suite, *rows[0])
            print_row(name, *rows[-1].values())
    print_row(
        "geometric mean", *(statistics.geometric_mean(row[key] for row in rows) for key in rows[0])
    )


def seconds_and_megabytes(*arguments: object) -> tuple[float, float, int]:
    """With the exit status. The memory is that of its largest process."""
    start = time.monotonic()
    process = subprocess.Popen([EXECUTABLE, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return time.monotonic() - start, usage.ru_maxrss / 1000, process.returncode


def measure_budgets(options: argparse.Namespace) -> None:
    print_header(
        "without shapes", "tune --budget 10, s", "MB", "status", "bench, s", "MB", "status"
    )
    for module in options.modules:
        with tempfile.TemporaryDirectory() as folder:
            tuning = seconds_and_megabytes("tune", module, "--budget=10", "--db", f"{folder}/db")
        print_row(Path(*module.parts[-2:]), *tuning, *seconds_and_megabytes("bench", module))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    gains = commands.add_parser("gains", help="what is announced, and what a new process finds")
    gains.set_defaults(run=measure_gains)
    gains.add_argument("suite", choices=["workloads", "programs"])
    gains.add_argument("--match", default="", help="only those whose name matches this")
    gains.add_argument("--size", default="cache", choices=["cache", "memory"], help="of workloads")
    gains.add_argument("--budget", type=float, default=30)
    gains.add_argument(
        "--longer", type=float, help="the budget of a second search, to compare with"
    )
    gains.add_argument("--keep", type=Path, help="a folder for the databases")
    budgets = commands.add_parser("budget", help="time and memory, with made-up calls")
    budgets.set_defaults(run=measure_budgets)
    budgets.add_argument("modules", nargs="+", type=Path)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
