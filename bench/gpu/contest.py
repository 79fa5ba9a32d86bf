"""Times a workload beside a copy of as many bytes, and beside PyTorch."""

import statistics
import time
from collections.abc import Callable
from functools import partial

from calls import Tensor
from driver import the_device
from elements import ELEMENTS, random_block
from jobs import Outcome, describe
from timing import Work, alternate
from workloads import OURS, Workloads

# Calls take turns on sets of tensors that together are far larger than an L2 cache.
ROTATED_BYTES = 256 << 20
FEWEST_SETS, MOST_SETS = 4, 1024
# A contender that needs longer for all the sets is too slow to gain from the cache, and uses fewer.
LONGEST_TURN = 0.02

Capture = Callable[[list[Work]], Work]


def seconds_of(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def plainly(calls: list[Work]) -> Work:
    return lambda: [call() for call in calls]


class Contest:
    def __init__(self) -> None:
        self._turns: dict[str, Work] = {}
        self._calls: dict[str, int] = {}
        self.notes: dict[str, str] = {}

    def enter(self, who: str, calls: list[Work], capture: Capture) -> None:
        """`calls` has one call for each set of tensors."""
        once = plainly([calls[0], the_device().synchronise])
        once()
        calls = calls[: max(1, int(LONGEST_TURN / seconds_of(once)))]
        try:
            self._turns[who] = capture(calls)
        except Exception as error:
            self._turns[who] = plainly(calls)
            self.notes[who] = f"timed without a graph: {describe(error)}"
        self._calls[who] = len(calls)

    def microseconds(self, rounds: int) -> dict[str, float]:
        times = alternate(self._turns, the_device().synchronise, rounds, pause=0)
        return {who: turn / self._calls[who] for who, turn in times.items()}


def copies_of(size: int, count: int) -> list[Work]:
    """Each reads half of `size` bytes, and writes the other half."""
    element = ELEMENTS["f32"]
    make = partial(Tensor, ELEMENTS["ui8"], (size // 2,), random_block(element, 0), True)
    return [
        partial(the_device().copy, make().address, make().address, size // 2) for _ in range(count)
    ]


def time_workload(
    workloads: Workloads, size: str, rounds: int, torch_device: str | None, name: str
) -> Outcome:
    device, functions, shapes = (
        the_device(),
        workloads.functions(name),
        workloads.shapes(name, size),
    )

    def make_set() -> list[Tensor]:
        arguments = workloads.arguments(name, size, True)
        types = functions[OURS].result_types(arguments)
        return arguments + [Tensor(e, shape, random_block(e, 0), True) for e, shape in types]

    sets = [make_set()]
    arguments, results = sets[0][: len(shapes)], sets[0][len(shapes) :]
    moved = sum(t.size for t in results + [arguments[i] for i in workloads.arguments_read(name)])
    count = min(max(ROTATED_BYTES // moved + 1, FEWEST_SETS), MOST_SETS)
    if device.is_stand_in:
        count = rounds = 1
    sets += [make_set() for _ in range(count - 1)]

    contest = Contest()
    capture = device.capture if device.has_graphs else plainly
    host = {}
    for who, function in functions.items():
        calls = [function.bind(tensors, device.stream) for tensors in sets]
        contest.enter(who, calls, capture)
        host[who] = statistics.median(seconds_of(calls[0]) for _ in range(3 * rounds)) * 1e6
        device.synchronise()
    # The driver may copy by other means in a graph. The report takes the faster.
    copies = copies_of(moved, count)
    contest.enter("copy", copies, capture)
    contest.enter("plain copy", copies, plainly)
    rejected = {}
    if torch_device:
        from torch_peers import enter_peers

        rejected = enter_peers(contest, torch_device, name, arguments, results, count)
    return {
        "bytes": moved,
        "sets": count,
        "us": contest.microseconds(rounds),
        "host_us": host,
        "notes": contest.notes,
        "rejected": rejected,
    }
