"""Timing contenders in alternation."""

import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial

Work = Callable[[], object]


def _seconds_each(work: Work, calls: int, finish: Work = lambda: None) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    finish()
    return (time.perf_counter() - start) / calls


def alternate(
    contenders: Mapping[str, Work],
    finish: Work = lambda: None,
    rounds: int = 9,
    pause: float = 0.01,
) -> dict[str, float]:
    """Each one's median microseconds for a call. `finish` waits for work that is only queued."""

    seconds_each = partial(_seconds_each, finish=finish)
    calls = {}
    for name, work in contenders.items():
        seconds_each(work, 1)
        calls[name] = max(1, int(0.005 / min(seconds_each(work, 2) for _ in range(2))))
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(pause)  # until the last contender's threads have stopped spinning
            seconds_each(work, calls[name] // 2 + 1)
            times[name].append(seconds_each(work, calls[name]) * 1e6)
    return {name: statistics.median(own) for name, own in times.items()}


def speeds_in_pairs(contenders: Mapping[str, Work], rounds: int = 41) -> dict[str, float]:
    """Each one's speed over the first's in the same short round, for differences of a few %."""

    first = next(iter(contenders.values()))
    calls = max(1, int(0.001 / min(_seconds_each(first, 1) for _ in range(9))))
    turns = []
    for _ in range(rounds):
        turn = []
        for work in contenders.values():
            time.sleep(0.0003)  # until the last contender's threads have stopped spinning
            _seconds_each(work, calls)
            turn.append(_seconds_each(work, calls))
        turns.append([turn[0] / own for own in turn])
    return dict(zip(contenders, map(statistics.median, zip(*turns, strict=True)), strict=True))


def print_row(*cells: object) -> None:
    def show(cell: object) -> str:
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.1f}" if cell >= 10 else f"{cell:.2f}"

    print("| " + " | ".join(map(show, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")
