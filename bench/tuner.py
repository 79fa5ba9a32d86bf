"""Measures the tuner itself: what it finds, whether that holds, and whether it keeps its budget."""

import argparse
import math
import os
import re
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import definitions
import stride0
from stride0.command import EXECUTABLE
from timing import print_header, print_row, speeds_in_pairs

BENCH = Path(__file__).parent
SUITES = [path.parent.name for path in sorted(BENCH.glob("*/shapes.txt"))]
SECONDS_FOR_A_PATTERN = 5
SECONDS_IN_MEMORY = 12  # for a workload; an exhaustive search takes minutes there
LEAST_GAIN = 0.97


def resized(sizes: dict[str, str], size: str, factor: float) -> str:
    """Changes the call's first extent that is over 4 and differs between the workload's sizes."""
    extents = zip(*(re.findall(r"\d+", own) for own in (sizes[size], *sizes.values())), strict=True)
    extent = next(int(own[0]) for own in extents if int(own[0]) > 4 and len(set(own)) > 1)
    return re.sub(rf"(?<!\d){extent}(?!\d)", str(math.ceil(extent * factor)), sizes[size])


def compare(name: str, shapes: str, functions: dict[str, stride0.Function]) -> dict[str, float]:
    """Each one's speed over the first's. Empty if the call is refused."""
    arguments = definitions.make_arguments(name, shapes)
    try:
        results = definitions.as_tuple(next(iter(functions.values()))(*arguments))
    except stride0.CallError:
        return {}
    out = tuple(definitions.aligned_empty(result.shape, result.dtype) for result in results)
    contenders = {who: partial(own, *arguments, out=out) for who, own in functions.items()}
    is_large = max(array.nbytes for array in (*arguments, *out)) > 1 << 24
    return speeds_in_pairs(contenders, 15 if is_large else 41)


def least_gain(name: str, calls: list[str], functions: dict[str, stride0.Function]) -> float:
    """The least of many timings is low by chance, so a low one is taken three times more."""
    found = []
    for shapes in calls:
        timings = [compare(name, shapes, functions)]
        if any(gain < LEAST_GAIN for gain in timings[0].values()):
            timings = [compare(name, shapes, functions) for _ in range(3)]
        found += [statistics.median(own[who] for own in timings) for who in list(timings[0])[1:]]
    return min(found)


def tune(module: Path, shapes: str, database: Path, extent: str) -> int:
    """Gives the number of patterns."""
    options: list[str | Path] = ["--shapes", shapes, "--json", "--db", database, extent]
    events = subprocess.check_output([EXECUTABLE, "tune", module, *options], text=True)
    return events.count('"event": "result"')


def gains(module: Path, databases: list[Path], shapes: str, others: list[str]) -> list[float]:
    """Of each database at `shapes`, then the least at the other calls, and the same for noise."""
    name = module.stem
    untuned = {"untuned": stride0.compile(module)}
    tuned = untuned | {own.name: stride0.compile(module, db=own) for own in databases}
    # The same code at other addresses.
    twins = untuned | {"twin": stride0.compile(module, variants=24)}
    timings = [compare(name, shapes, tuned) for _ in range(3)]
    return [
        *(statistics.median(timing[own.name] for timing in timings) for own in databases),
        *(least_gain(name, others, functions) for functions in (tuned, twins)),
    ]


def search_in_cache(module: Path, sizes: dict[str, str], folder: Path) -> list[float]:
    whole, short = (folder / f"{module.stem}.{kind}.db" for kind in ("whole", "short"))
    patterns = tune(module, sizes["cache"], whole, "--exhaustive")
    tune(module, sizes["cache"], short, f"--budget={SECONDS_FOR_A_PATTERN * patterns}")
    others = [resized(sizes, "odd", factor) for factor in (1, 1 / 3, 4)]
    return [patterns, *gains(module, [whole, short], sizes["cache"], others)]


def search_in_memory(module: Path, sizes: dict[str, str], folder: Path) -> list[float]:
    database = folder / f"{module.stem}.memory.db"
    patterns = tune(module, sizes["memory"], database, f"--budget={SECONDS_IN_MEMORY}")
    return [patterns, *gains(module, [database], sizes["memory"], [resized(sizes, "memory", 0.7)])]


def measure_searches(options: argparse.Namespace) -> None:
    search, columns = {
        "cache": (search_in_cache, ["exhaustive", f"{SECONDS_FOR_A_PATTERN} s each"]),
        "memory": (search_in_memory, [f"{SECONDS_IN_MEMORY} s"]),
    }[options.size]
    with tempfile.TemporaryDirectory() as folder:
        for suite in options.suites:
            print_header(suite, "patterns", *columns, "least elsewhere", "its twin")
            rows = []
            for name, sizes in definitions.read_shapes(BENCH / suite / "shapes.txt"):
                if re.search(options.match, name):
                    module = BENCH / suite / f"{name}.mlir"
                    rows.append(search(module, sizes, options.keep or Path(folder)))
                    print_row(name, *rows[-1])
            means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
            print_row("geometric mean", "", *means[1:])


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
    searches = commands.add_parser("search", help="a short search beside an exhaustive one")
    searches.set_defaults(run=measure_searches)
    searches.add_argument("--suites", nargs="+", default=SUITES, choices=SUITES)
    searches.add_argument("--match", default="", help="only workloads whose name matches this")
    searches.add_argument("--size", default="cache", choices=["cache", "memory"])
    searches.add_argument("--keep", type=Path, help="a folder for the databases")
    budgets = commands.add_parser("budget", help="time and memory, with made-up calls")
    budgets.set_defaults(run=measure_budgets)
    budgets.add_argument("modules", nargs="+", type=Path)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
