"""The tables. The most important come last, for a log of which only the end is kept."""

import statistics
from collections.abc import Iterable
from typing import Any

from jobs import Outcome
from timing import print_header, print_row
from workloads import OURS

CHECKED_PHASES = ("cases", "values", "time", "programs", "sweep")
SHARE_OF_COPY = 0.85
MOST_LINES, LINE_WIDTH = 14, 190
Report = dict[str, Any]


def failures(report: Report) -> list[str]:
    return [
        f"{phase}, {name}: {outcome['failure']}"
        for phase in CHECKED_PHASES
        for name, outcome in report.get(phase, {}).items()
        if "failure" in outcome
    ]


def best_time(outcome: Outcome, *contenders: str) -> float | None:
    times = {who: t for who, t in outcome.get("us", {}).items() if who not in outcome["rejected"]}
    return min((times[who] for who in contenders if who in times), default=None)


def ratio(over: float | None, under: float | None) -> float | None:
    return over / under if over and under else None


def share_of_copy(outcome: Outcome) -> float | None:
    return ratio(best_time(outcome, "copy", "plain copy"), best_time(outcome, OURS))


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known else None


def print_cells(*cells: object) -> None:
    print_row(*("-" if cell is None else cell for cell in cells))


def print_list(title: str, lines: list[str]) -> None:
    if lines:
        print(f"\n{title}:")
        for line in lines[:MOST_LINES]:
            print(f"- {line[:LINE_WIDTH]}")
    if len(lines) > MOST_LINES:
        print(f"- and {len(lines) - MOST_LINES} more, in results.json")


def print_sweep(outcomes: dict[str, Outcome]) -> None:
    print_header("sweep, µs", "pattern", "untuned", "tuned", "schedule", "measured")
    for name, outcome in outcomes.items():
        for k in outcome.get("kernels", []):
            times = k["untuned_ns"] / 1000, k["ns"] / 1000
            print_row(
                name, k["pattern"], *times, k["schedule"], f"{k['measured']}/{k['candidates']}"
            )


def print_programs(outcomes: dict[str, Outcome]) -> None:
    timed = {name: outcome for name, outcome in outcomes.items() if "us" in outcome}
    backends = "/".join({outcome["backend"] for outcome in timed.values()})
    print_header("programs, µs", OURS, f"jax.jit on {backends}", f"jax.jit / {OURS}")
    ratios = {name: ratio(own["us"]["jax.jit"], own["us"][OURS]) for name, own in timed.items()}
    for name, outcome in timed.items():
        print_cells(name, *outcome["us"].values(), ratios[name])
    print_cells("geometric mean", "", "", mean_of(ratios.values()))


def print_times(report: Report) -> list[str]:
    """Returns the summary's lines."""
    builds = list(report["builds"])
    rivals: dict[str, tuple[str, ...]] = {"copy": ("copy", "plain copy")}
    if report["torch"]:
        rivals |= {"eager": ("eager", "eager kernel"), "compile": ("torch.compile",)}
    columns = {who: (who,) for who in builds} | rivals
    compared = list(columns)[1:]
    titles = [f"{who} / {OURS}" for who in compared]
    print_header(f"{report['size']}, µs", *columns, *titles, "GB/s", "host µs")
    ratios: dict[str, list[float | None]] = {}

    def print_means(title: str, names: list[str]) -> None:
        means = map(mean_of, zip(*(ratios[name] for name in names), strict=True))
        print_cells(f"**{title}**, geometric mean", *[""] * len(columns), *means, "", "")

    for suite, members in report["suites"].items():
        names = [name for name in members if name in report["time"]]
        for name in names:
            outcome = report["time"][name]
            ours, *others = (best_time(outcome, *column) for column in columns.values())
            ratios[name] = [ratio(other, ours) for other in others]
            speed = ratio(outcome.get("bytes", 0) / 1000, ours)
            print_cells(
                name, ours, *others, *ratios[name], speed, outcome.get("host_us", {}).get(OURS)
            )
        if names:
            print_means(suite, names)
    print_means("all", list(ratios))

    def count_under(who: str, bound: float) -> str:
        known = [r for own in ratios.values() if (r := own[compared.index(who)])]
        return f"{sum(r < bound for r in known)} of {len(known)}"

    summary = [f"Under {SHARE_OF_COPY:.0%} of the copy: {count_under('copy', SHARE_OF_COPY)}"]
    if report["torch"]:
        summary.append(f"Behind torch.compile: {count_under('compile', 1)}")
        summary.append(f"Behind eager PyTorch: {count_under('eager', 1)}")
    return summary


def print_report(report: Report) -> None:
    if report.get("sweep"):
        print_sweep(report["sweep"])
    if report.get("programs"):
        print_programs(report["programs"])
    if report.get("refused"):
        print(f"\nCases refused at compile time: {', '.join(report['refused'])}")
    notes = [
        f"{name}, {who}: {note}"
        for name, outcome in report.get("time", {}).items()
        for who, note in (outcome.get("notes", {}) | outcome.get("rejected", {})).items()
    ]
    print_list("Notes on the times", notes)
    print_list("Failures", failures(report))
    summary = print_times(report) if report.get("time") else []
    for phase in CHECKED_PHASES:
        if phase in report:
            outcomes = report[phase].values()
            failed = sum("failure" in outcome for outcome in outcomes)
            line = f"{phase}: {len(outcomes) - failed} passed, {failed} failed"
            if phase == "cases":
                known = sum("known" in outcome for outcome in outcomes)
                line += (
                    f", {known} known to differ, {len(report['refused'])} refused at compile time"
                )
            summary.append(line)
    summary.append(", ".join(f"{phase} {s:.0f} s" for phase, s in report["seconds"].items()))
    print(f"\nOn {report['device']}{f', with PyTorch {v}' if (v := report['torch']) else ''}:")
    for line in summary + report["remarks"]:
        print(f"- {line}")
