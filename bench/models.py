"""Checks and times real models under torch.compile, beside eager PyTorch and Inductor.

It downloads them from Hugging Face. See `make bench-peers`. A ratio is the other's time over ours.
A first call is cold only if STRIDE0_CACHE and TORCHINDUCTOR_CACHE_DIR name empty folders.
"""

import argparse
import copy
import re
import statistics
import time
from collections.abc import Callable, Iterable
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
Arguments = dict[str, Any]
Compile = Callable[[Any], Any]


def load(name: str) -> tuple[Any, Callable[[int], Arguments]]:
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


def output_of(model: Any, arguments: Arguments) -> Any:
    output = model(**arguments)
    return getattr(output, "last_hidden_state", output)


def distance(got: list[Any], expected: list[Any]) -> float:
    """The norm of the difference, over that of the expected values."""
    a, b = (torch.cat([t.flatten() for t in side]).double() for side in (got, expected))
    return float((a - b).norm() / b.norm())


def has_the_same_bits_in_any_batch(model: Any, arguments: Arguments) -> bool:
    torch.compiler.reset()
    compiled = torch.compile(model.eval(), backend="stride0", options={"products": True})
    with torch.no_grad():
        rows = [
            output_of(compiled, {key: own[:count] for key, own in arguments.items()})[0]
            for count in (4, 1, 3, 2)
        ]
    return all(torch.equal(own, rows[0]) for own in rows)


def gradient_distance(model: Any, own: Any, compiled: Any, inputs: Iterable[Arguments]) -> float:
    """The median over three inputs. `compiled` runs `own`, a copy of the model."""
    signs: list[Any] = []
    for layer in (*model.train().modules(), *own.train().modules()):
        if isinstance(layer, torch.nn.ReLU):
            layer.register_forward_hook(lambda _, __, output: signs.append(output > 0))

    def run(function: Any, arguments: Arguments) -> tuple[list[Any], list[Any]]:
        signs.clear()
        function.zero_grad()
        output = output_of(function, arguments)
        (output * torch.linspace(-1, 1, output.numel()).view_as(output).sin()).sum().backward()
        # torch.compile gives zeros for a parameter that the output does not need.
        found = [torch.zeros_like(p) if p.grad is None else p.grad for p in function.parameters()]
        return found, signs.copy()

    distances = []
    for arguments in inputs:
        (ours, our_signs), (theirs, their_signs) = run(compiled, arguments), run(model, arguments)
        # Where a last bit flips a ReLU, the gradients rightly differ, by about 1e-3.
        if all(torch.equal(a, b) for a, b in zip(our_signs, their_signs, strict=True)):
            distances.append(distance(ours, theirs))
        if len(distances) == 3:
            return statistics.median(distances)
    raise SystemExit("nearly every input flips a ReLU")


def check(name: str, model: Any, make: Callable[[int], Arguments], explain: bool) -> None:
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
    gradients = gradient_distance(copy.deepcopy(model), own, compiled, map(make, [32] * 40))
    print_row(name, f"{outputs:.1e}", f"{gradients:.1e}")
    if not (outputs < 1e-5 and gradients < 1e-4):
        raise SystemExit(f"{name} disagrees with eager PyTorch")
    if not has_the_same_bits_in_any_batch(model, make(40)):
        raise SystemExit(f"with all products, a result of {name} depends on its batch")


def inference(name: str, jit: Compile) -> Work:
    model, make = load(name)
    return partial(torch.no_grad()(output_of), jit(model.eval()), make(128))


def speech_encoder(jit: Compile) -> Work:
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    sound = {"input_features": torch.randn(1, 80, 3000)}
    return partial(torch.no_grad()(output_of), jit(encoder), sound)


def generation(jit: Compile) -> Work:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODELS[0]).eval()
    model.forward = jit(model.forward)
    prompt = torch.randint(30000, (1, 16))
    lengths = {"min_new_tokens": 24, "max_new_tokens": 24}
    return partial(model.generate, prompt, do_sample=False, pad_token_id=0, **lengths)


def training_step(jit: Compile) -> Work:
    model, make = load(MODELS[1])
    arguments, fast = make(128), jit(model.train())
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5)
    update = jit(lambda: optimiser.step())

    def step() -> Any:
        optimiser.zero_grad()
        loss = output_of(fast, arguments).square().mean()
        loss.backward()
        update()
        return loss.detach()

    return step


WORKS: dict[str, Callable[[Compile], Work]] = {
    **{name.split("/")[1]: partial(inference, name) for name in MODELS},
    "whisper-tiny encoder": speech_encoder,
    "distilgpt2 generate": generation,
    "all-MiniLM-L6-v2 training": training_step,
}


def compare(name: str, compilers: dict[str, Compile]) -> list[float]:
    """Each other contender's time over the first's."""
    torch.compiler.reset()
    contenders, firsts, results = {}, [], []
    for who, jit in compilers.items():
        torch.manual_seed(0)
        contenders[who] = WORKS[name](jit)
        start = time.perf_counter()
        results.append(contenders[who]())
        firsts.append(time.perf_counter() - start)
    if distance(results[:1], results[-1:]) > 1e-5:
        raise SystemExit(f"{name} disagrees with eager PyTorch")
    ours, *others = alternate(contenders, rounds=11).values()
    print_row(name, ours / 1000, *(ratios := [own / ours for own in others]), *firsts[:-1])
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="only the names that match this")
    parser.add_argument("--phases", nargs="+", default=["check", "time"], choices=["check", "time"])
    parser.add_argument("--products", action="store_true", help="stride0 takes all of them")
    parser.add_argument("--explain", action="store_true", help="shows what is taken and left")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    if "check" in options.phases:
        print_header("relative distance from eager", "outputs", "gradients")
        for name in filter(re.compile(options.match).search, MODELS):
            check(name, *load(name), options.explain)
    if "time" in options.phases:
        ours = {"explain": options.explain, "products": options.products or None}
        compilers: dict[str, Compile] = {
            "stride0": partial(torch.compile, backend="stride0", options=ours),
            "Inductor": torch.compile,
            "eager": lambda function: function,
        }
        print_header("ms", *compilers, "first call, s", "Inductor's")
        ratios = [compare(own, compilers) for own in WORKS if re.search(options.match, own)]
        print_row("geometric mean", "", *map(statistics.geometric_mean, zip(*ratios, strict=True)))


if __name__ == "__main__":
    main()
