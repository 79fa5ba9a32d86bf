"""Measures the tuner itself: what it finds, whether that holds, and whether it keeps its budget."""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import definitions
import stride0
from stride0.command import EXECUTABLE
from timing import print_header, print_row, speeds_in_pairs

BENCH = Path(__file__).parent
SUITES = [path.parent.name for path in sorted(BENCH.glob("*/shapes.txt"))]
SECONDS_FOR_A_PATTERN = 5
LEAST_GAIN = 0.97
TABLE = "256"  # entries, for indices of one byte


def other_sizes(odd: str) -> Iterator[str]:
    """The odd call, and the same with a third and four times its first extent that is over 4."""
    yield odd
    extent = next(int(n) for n in re.findall(r"\d+", odd) if int(n) > 4 and n != TABLE)
    for other in (extent // 3 + 1, 4 * extent):
        yield re.sub(rf"(?<!\d){extent}(?!\d)", str(other), odd)


def compare(name: str, shapes: str, functions: dict[str, stride0.Function]) -> dict[str, float]:
    """Each one's speed over the first's. Empty if the call is refused."""
    arguments = definitions.make_arguments(name, shapes)
    try:
        results = definitions.as_tuple(next(iter(functions.values()))(*arguments))
    except stride0.CallError:
        return {}
    out = tuple(definitions.aligned_empty(result.shape, result.dtype) for result in results)
    contenders = {who: partial(own, *arguments, out=out) for who, own in functions.items()}
    return speeds_in_pairs(contenders)


def least_gain(name: str, calls: list[str], functions: dict[str, stride0.Function]) -> float:
    """The least of many timings is low by chance, so a low one is taken three times more."""
    gains = []
    for shapes in calls:
        timings = [compare(name, shapes, functions)]
        if any(gain < LEAST_GAIN for gain in timings[0].values()):
            timings = [compare(name, shapes, functions) for _ in range(3)]
        gains += [statistics.median(own[who] for own in timings) for who in list(timings[0])[1:]]
    return min(gains)


def search(module: Path, sizes: dict[str, str], size: str, folder: Path) -> tuple[float, ...]:
    """The gains of a whole search and of a short one, and the least gains elsewhere."""
    name, shapes = module.stem, sizes[size]
    whole, short = (folder / f"{name}.{size}.{kind}.db" for kind in ("whole", "short"))
    command: list[str | Path] = [EXECUTABLE, "tune", module, "--shapes", shapes, "--json", "--db"]
    events = subprocess.check_output([*command, whole, "--exhaustive"], text=True)
    patterns = events.count('"event": "result"')
    subprocess.check_output([*command, short, f"--budget={SECONDS_FOR_A_PATTERN * patterns}"])
    untuned = {"untuned": stride0.compile(module)}
    tuned = untuned | {
        "whole": stride0.compile(module, db=whole),
        "short": stride0.compile(module, db=short),
    }
    # The same code at other addresses, which shows the noise.
    twins = untuned | {"twin": stride0.compile(module, variants=24)}
    timings = [compare(name, shapes, tuned) for _ in range(3)]
    others = list(other_sizes(sizes["odd"] if size == "cache" else shapes))
    row = (
        *(statistics.median(own[who] for own in timings) for who in ("whole", "short")),
        *(least_gain(name, others, functions) for functions in (tuned, twins)),
    )
    print_row(name, patterns, *row)
    return row


def measure_searches(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for suite in options.suites:
            print_header(suite, "patterns", "exhaustive", "5 s each", "least elsewhere", "its twin")
            rows = [
                search(
                    BENCH / suite / f"{name}.mlir",
                    sizes,
                    options.size,
                    options.keep or Path(folder),
                )
                for name, sizes in definitions.read_shapes(BENCH / suite / "shapes.txt")
                if re.search(options.match, name)
            ]
            if rows:
                means = [statistics.geometric_mean(row[i] for row in rows) for i in range(4)]
                print_row("geometric mean", "", *means)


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
            tune = seconds_and_megabytes("tune", module, "--budget=10", "--db", f"{folder}/db")
        print_row(Path(*module.parts[-2:]), *tune, *seconds_and_megabytes("bench", module))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    searches = commands.add_parser("search", help="a short search beside an exhaustive one")
    searches.set_defaults(run=measure_searches)
    searches.add_argument("--suites", nargs="+", default=SUITES, choices=SUITES)
    searches.add_argument("--match", default="", help="only workloads whose name matches this")
    searches.add_argument("--size", default="cache", choices=definitions.SIZES)
    searches.add_argument("--keep", type=Path, help="a folder for the databases")
    budgets = commands.add_parser("budget", help="time and memory, with made-up calls")
    budgets.set_defaults(run=measure_budgets)
    budgets.add_argument("modules", nargs="+", type=Path)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
