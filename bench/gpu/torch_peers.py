"""PyTorch's contenders. Only child processes import this."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any

import definitions
import indexed
import reductions
import torch
import wide
from calls import Tensor
from contest import Contest, plainly
from driver import the_device
from jobs import Outcome, describe
from timing import Work
from workloads import OURS, Workloads

TOLERANCES = {torch.bfloat16: 2e-2, torch.float16: 2e-3}


@cache
def set_up(device: str) -> None:
    warnings.simplefilter("ignore")
    config: Any = import_module("torch._inductor.config")
    config.compile_threads = 1
    # Block sizes that were chosen during the warm-up, on a busy device, must not be kept.
    config.autotune_local_cache = False
    if device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured


def programs_for(name: str, device: str) -> dict[str, Callable[..., Any]]:
    set_up(device)
    torch.compiler.reset()
    dialect = definitions.torch_dialect(torch, device)
    suites = (definitions, wide, reductions, indexed)
    (plain,) = (own[name] for suite in suites if name in (own := suite.programs(dialect)))
    programs = {"eager": plain, "torch.compile": torch.compile(plain, dynamic=False)}
    if kernel := reductions.torch_kernels(torch).get(name):
        programs["eager kernel"] = kernel
    return programs


def warm_up(workloads: Workloads, size: str, device: str, name: str) -> Outcome:
    """Fills torch.compile's cache on disk."""
    program = programs_for(name, device)["torch.compile"]
    types = zip(
        workloads.functions(name)[OURS].arguments, workloads.shapes(name, size), strict=True
    )
    tensors = [torch.ones(s, dtype=getattr(torch, e.torch), device=device) for e, s in types]
    with suppress(Exception):  # the timing meets the same error, and reports it
        program(*tensors)
    return {"torch": str(torch.__version__)}


def to_torch(tensor: Tensor, device: str) -> Any:
    copy = torch.empty(tensor.shape, dtype=getattr(torch, tensor.element.torch), device=device)
    the_device().synchronise()  # PyTorch's stream may still be using that memory
    the_device().copy(copy.data_ptr(), tensor.address, tensor.size)
    the_device().synchronise()
    return copy


def agrees(got: Any, want: Any) -> bool:
    """Peers may fuse and approximate, so this allows what a few roundings can do."""
    if got.shape != want.shape:
        return False
    common = torch.complex64 if want.is_complex() else torch.float32
    sizes = want.to(common).abs()
    # A sum's error goes with the size of its terms.
    bound = TOLERANCES.get(want.dtype, 1e-4) * (sizes + sizes.mean())
    near = int(((got.to(common) - want.to(common)).abs() <= bound).sum())
    # A rounding to an integer, or a near tie, may fall either way.
    allowed = 0 if want.is_floating_point() or want.is_complex() else want.numel() // 1000 + 1
    return bool(want.numel() - near <= allowed)


def capture(calls: list[Work]) -> Work:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        # Results stay alive, or each call would write where the last one did.
        results = [call() for call in calls]
    return lambda: (graph.replay(), calls, results)


def enter_peers(
    contest: Contest,
    device: str,
    name: str,
    arguments: list[Tensor],
    results: list[Tensor],
    count: int,
) -> dict[str, str]:
    """`results` hold our values. Returns the peers whose times do not count, and why."""
    programs = programs_for(name, device)
    first = [to_torch(tensor, device) for tensor in arguments]
    sets = [first, *([tensor.clone() for tensor in first] for _ in range(count - 1))]
    expected = [to_torch(tensor, device) for tensor in results]
    rejected = {}
    for who, program in programs.items():
        try:
            pairs = zip(definitions.as_tuple(program(*first)), expected, strict=True)
            if not all(agrees(got, want) for got, want in pairs):
                rejected[who] = "its values differ from ours"
            calls: list[Work] = [partial(program, *tensors) for tensors in sets]
            contest.enter(who, calls, capture if device == "cuda" else plainly)
        except Exception as error:
            rejected[who] = describe(error)
    return rejected
