"""Checks and times real models under torch.compile, beside eager PyTorch and Inductor.

It downloads them from Hugging Face. See `make bench-peers`.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import timm
import torch
import transformers
from timing import Work, alternate, print_header, print_row

MODELS = (
    "distilbert/distilgpt2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "timm/resnet18.a1_in1k",
)
BACKENDS = ("stride0", "inductor")
HEAVY_OPS = (
    "aten::mm",
    "aten::addmm",
    "aten::bmm",
    "aten::convolution",
    "aten::_scaled_dot_prod",
    "mkldnn::",
    "mkl::",
)


def load(name: str) -> tuple[Any, Callable[[int], dict[str, Any]]]:
    """The model, and what makes its arguments for a length or a side."""
    if name.startswith("timm/"):
        model = timm.create_model(f"hf_hub:{name}", pretrained=True)
        return model, lambda side: {"x": torch.randn(4, 3, side + 96, side + 96)}
    # Without dropout, so that a training step can be compared.
    drops = (
        ("attn_pdrop", "embd_pdrop", "resid_pdrop")
        if "gpt2" in name
        else ("hidden_dropout_prob", "attention_probs_dropout_prob")
    )
    model = transformers.AutoModel.from_pretrained(
        name, use_cache=False, **dict.fromkeys(drops, 0.0)
    )
    return model, lambda length: {"input_ids": torch.randint(30000, (4, length))}


def output_of(model: Any, arguments: dict[str, Any]) -> Any:
    output = model(**arguments)
    return getattr(output, "last_hidden_state", output)


def distance(got: list[Any], expected: list[Any]) -> float:
    """The norm of the difference, over that of the expected values."""
    a, b = (torch.cat([t.flatten() for t in side]).double() for side in (got, expected))
    return float((a - b).norm() / b.norm())


def check(name: str, model: Any, make: Callable[[int], dict[str, Any]], explain: bool) -> None:
    own = copy.deepcopy(model)
    compiled = torch.compile(own, backend="stride0", options={"explain": explain})
    with torch.no_grad():
        own.eval()
        # The second length makes PyTorch's shapes dynamic, and the third then needs no compiling.
        outputs = max(
            distance([output_of(compiled, arguments)], [output_of(model.eval(), arguments)])
            for arguments in map(make, (32, 48, 77))
        )
    torch.compiler.reset()
    own.train()

    def gradients_of(function: Any, arguments: dict[str, Any]) -> list[Any]:
        function.zero_grad()
        output = output_of(function, arguments)
        (output * torch.linspace(-1, 1, output.numel()).view_as(output).sin()).sum().backward()
        # torch.compile gives zeros for a parameter that the output does not need.
        return [torch.zeros_like(p) if p.grad is None else p.grad for p in function.parameters()]

    # For some inputs a last bit flips a ReLU, which moves eager's gradient by 1e-3 too.
    gradients = statistics.median(
        distance(gradients_of(compiled, arguments), gradients_of(model.train(), arguments))
        for arguments in map(make, [32] * 7)
    )
    print_row(name, f"{outputs:.1e}", f"{gradients:.1e}")
    if not (outputs < 1e-5 and gradients < 1e-4):
        raise SystemExit(f"{name} disagrees with eager PyTorch")


def microseconds_outside_heavy_ops(work: Work) -> float:
    def is_heavy(event: Any) -> bool:
        return bool(
            event is not None and (event.name.startswith(HEAVY_OPS) or is_heavy(event.cpu_parent))
        )

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        start = time.perf_counter()
        work()
        whole = (time.perf_counter() - start) * 1e6
    return whole - sum(float(e.self_cpu_time_total) for e in profile.events() if is_heavy(e))


@torch.no_grad()  # type: ignore[untyped-decorator]
def compare(
    name: str, model: Any, arguments: dict[str, Any], backends: list[str], rounds: int
) -> None:
    torch.compiler.reset()
    functions = {"eager": model.eval()} | {
        who: torch.compile(model, backend=who) for who in backends
    }
    contenders: dict[str, Work] = {
        who: partial(output_of, f, arguments) for who, f in functions.items()
    }
    whole = alternate(contenders, rounds=rounds)
    turns = [list(map(microseconds_outside_heavy_ops, contenders.values())) for _ in range(rounds)]
    outside = dict(zip(contenders, map(statistics.median, zip(*turns, strict=True)), strict=True))
    print_row(
        name,
        *(
            cell
            for times in (whole, outside)
            for cell in (times["eager"] / 1000, *(times[who] / times["eager"] for who in backends))
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="only models whose name holds this")
    parser.add_argument("--phases", nargs="+", default=["check", "time"], choices=["check", "time"])
    parser.add_argument("--backends", nargs="+", default=list(BACKENDS), choices=BACKENDS)
    parser.add_argument("--explain", action="store_true", help="shows what is taken and left")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    models = {name: load(name) for name in MODELS if options.match in name}
    if "check" in options.phases:
        print_header("relative distance from eager", "outputs", "gradients")
        for name, (model, make) in models.items():
            check(name, model, make, options.explain)
    if "time" in options.phases:
        ratios = [f"{who} / eager" for who in options.backends]
        print_header("inference", "eager, ms", *ratios, "eager outside, ms", *ratios)
        for name, (model, make) in models.items():
            compare(name, model, make(128), options.backends, rounds=11)


if __name__ == "__main__":
    main()
