"""Draws realistic functions at random, and ranks them by their time over an estimate.

The estimate is the larger of two times: that of a dense copy of as many bytes, and that of as many
plain operations as the arithmetic is worth. See `make bench-random`.
"""

import argparse
import math
import random
import re
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import definitions
import jax
import jax.numpy as jnp
import numpy as np
import stride0
from jax.scipy import special
from timing import alternate, print_header, print_row

ELEMENTS = {"cache": 100_000, "memory": 40_000_000}
TYPES = ("float32",) * 4 + ("uint8", "uint8", "bfloat16", "float16", "float64", "int32", "int16")
CHAIN = 64  # operations in the function that measures their rate


@dataclass(frozen=True)
class Movement:
    """`n`, `h` and `w` are dynamic extents; the numbers are static."""

    name: str
    shapes: tuple[str, ...]
    function: Callable[..., Any]


def shuffle_pixels(x: Any) -> Any:
    n, _, h, w = x.shape
    return x.reshape(n, 2, 2, h, w).transpose(0, 3, 1, 4, 2).reshape(n, 2 * h, 2 * w)


def draw_movement(draw: random.Random) -> Movement:
    c = draw.choice((2, 3, 3, 4, 4, 6, 8))
    k = draw.choice((1, 2, 3, 5, 16, 40))
    wide = draw.choice((3, 4, 8, 16, 32, 96))
    pixels, plane = f"n,h,w,{c}", "n,h,w"
    kinds: list[tuple[str, tuple[str, ...], Callable[..., Any]]] = [
        ("rows", (plane, "w"), lambda x, b: x + b),
        ("columns", (plane, "n,h,1"), lambda x, s: x * s),
        ("by channel", (pixels, f"{c}"), lambda x, b: x + b),
        ("one channel", (pixels,), lambda x: x[..., 1]),
        ("two channels", (pixels,), lambda x: x[..., 0] * x[..., -1]),
        ("drop a channel", (f"n,h,w,{c + 1}",), lambda x: x[..., :-1]),
        ("reverse channels", (pixels,), lambda x: x[..., ::-1]),
        ("rotate channels", (pixels,), lambda x: jnp.roll(x, 1, -1)),
        ("by last channel", (f"n,h,w,{c + 1}",), lambda x: x[..., :-1] * x[..., -1:]),
        ("join", (pixels, f"n,h,w,{k}"), lambda x, y: jnp.concatenate([x, y], -1)),
        ("stack", (plane, plane), lambda x, y: jnp.stack([x, y, x * y], -1)),
        ("pad channels", (pixels,), lambda x: jnp.pad(x, ((0, 0),) * 3 + ((0, k),))),
        ("mirror", (pixels,), lambda x: x[:, :, ::-1]),
        ("reverse rows", (plane,), lambda x: x[..., ::-1]),
        ("enlarge", (pixels,), lambda x: x.repeat(2, 1).repeat(2, 2)),
        ("shrink", (f"n,2*h,2*w,{c}",), lambda x: x[:, ::2, ::2]),
        ("shuffle pixels", ("n,4,h,w",), shuffle_pixels),
        ("transpose", (plane,), lambda x: x.transpose(0, 2, 1)),
        ("add transposed", (plane, "n,w,h"), lambda x, y: x + y.transpose(0, 2, 1)),
        ("to planes", (f"n,h,w,{wide}",), lambda x: x.transpose(0, 3, 1, 2)),
        ("from planes", (f"n,{wide},h,w",), lambda x: x.transpose(0, 2, 3, 1)),
        ("swap heads", (f"n,h,w,{wide}",), lambda x: x.transpose(0, 2, 1, 3)),
        ("border", (plane,), lambda x: jnp.pad(x, ((0, 0), (k, k), (k, k)))),
        ("roll", (plane,), lambda x: jnp.roll(x, 1, -1) + x),
        ("differences", ("n,h,w+1",), lambda x: x[..., 1:] - x[..., :-1]),
    ]
    return Movement(*draw.choice(kinds))


# Each with what it is worth in plain operations.
ARITHMETIC: dict[str, tuple[Callable[[Any], Any], int]] = {
    "scale": (lambda x: x * 0.37 + 1.5, 2),
    "clip": (lambda x: jnp.clip(x, -3, 100), 2),
    "round": (jnp.round, 1),
    "divide": (lambda x: 1 / (x * x + 1), 16),
    "root": (lambda x: jnp.sqrt(jnp.abs(x)), 24),
    "exp": (lambda x: jnp.exp(-jnp.abs(x)), 20),
    "log": (lambda x: jnp.log1p(jnp.abs(x)), 40),
    "tanh": (jnp.tanh, 28),
    "sin": (jnp.sin, 20),
    "tan": (jnp.tan, 36),
    "erf": (special.erf, 30),
    "asinh": (jnp.arcsinh, 70),
    "remainder": (lambda x: jnp.fmod(x, 0.7), 24),
}


@dataclass(frozen=True)
class Graph:
    movement: Movement
    source: str
    steps: tuple[str, ...]
    target: str

    def __call__(self, *arguments: Any) -> Any:
        x = self.movement.function(*arguments)
        if self.steps:
            x = x.astype(self.inner_type())
        for step in self.steps:
            x = ARITHMETIC[step][0](x)
        return x.astype(self.target)

    def inner_type(self) -> str:
        return "float64" if self.source == "float64" else "float32"

    def __str__(self) -> str:
        shapes = " ".join(self.movement.shapes)
        return " ".join((self.movement.name, self.source, shapes, *self.steps, self.target))


def draw_graph(draw: random.Random) -> Graph:
    source = draw.choice(TYPES)
    steps = draw.choice(((), (), ("scale",), (draw.choice(list(ARITHMETIC)), "scale")))
    target = draw.choice((source, source, "float32", "uint8", "bfloat16")) if steps else source
    return Graph(draw_movement(draw), source, steps, target)


def compile_for(function: Callable[..., Any], shapes: tuple[str, ...], dtype: str) -> Any:
    scope = jax.export.SymbolicScope()
    arguments = (
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), dtype)
        for shape in shapes
    )
    return stride0.compile(jax.export.export(jax.jit(function))(*arguments))


def shapes_of(graph: Graph, elements: int, draw: random.Random) -> list[list[int]]:
    def shapes(**extents: int) -> list[list[int]]:
        def extent(text: str) -> int:
            terms = (term.split("*") for term in text.split("+"))
            return sum(math.prod(extents.get(f) or int(f) for f in term) for term in terms)

        return [[extent(text) for text in shape.split(",")] for shape in graph.movement.shapes]

    places = elements // max(math.prod(shape) for shape in shapes(n=1, h=1, w=1))
    side = min(math.isqrt(places), draw.choice((224, 700, 4000)))
    w = draw.choice((side, side | 1, 1 << side.bit_length()))
    return shapes(n=max(places // (side * w), 1), h=side, w=w)


def draw_arguments(graph: Graph, elements: int, draw: random.Random) -> list[Any]:
    arguments = []
    for shape in shapes_of(graph, elements, draw):
        array = definitions.aligned_empty(tuple(shape), jnp.dtype(graph.source))
        array[...] = np.resize(np.linspace(1, 9, 1009).astype(array.dtype), shape)
        arguments.append(array)
    return arguments


def chain(x: Any) -> Any:
    y = x
    for _ in range(CHAIN // 2):
        y = y * x + 1
    return y


class Estimator:
    def __init__(self) -> None:
        self.copy = compile_for(lambda x: x + 1, ("n",), "uint8")
        self.chain = compile_for(chain, ("n",), "float32")

    def measure(self, graph: Graph, function: Any, arguments: list[Any]) -> tuple[float, float]:
        """Our time and the estimate, in microseconds."""
        like = function(*arguments)
        out = definitions.aligned_empty(like.shape, like.dtype)
        half = (out.nbytes + sum(array.nbytes for array in arguments)) // 2
        source, target = (definitions.aligned_empty((half,), np.uint8) for _ in range(2))
        floats, results = (definitions.aligned_empty((100_000,), np.float32) for _ in range(2))
        source[...], floats[...] = 1, 0.5
        contenders = {
            "ours": partial(function, *arguments, out=out),
            "copy": partial(self.copy, source, out=target),
            "chain": partial(self.chain, floats, out=results),
        }
        times = alternate(contenders, rounds=3, pause=0)
        operations = out.size * sum(ARITHMETIC[step][1] for step in graph.steps)
        width = 3 if graph.inner_type() == "float64" else 1  # its series are longer too
        arithmetic = times["chain"] * operations * width / (floats.size * CHAIN)
        return times["ours"], max(times["copy"], arithmetic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--match", default="", help="only functions whose name matches this")
    parser.add_argument("--sizes", nargs="+", default=list(ELEMENTS), choices=ELEMENTS)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    estimator = Estimator()
    rows = []
    for number in range(options.count):
        graph = draw_graph(random.Random(f"{options.seed} {number}"))
        if not re.search(options.match, str(graph)):
            continue
        print(f"{number + 1} of {options.count}: {graph}", file=sys.stderr)
        function = compile_for(graph, graph.movement.shapes, graph.source)
        for size in options.sizes:
            draw = random.Random(f"{options.seed} {number} {size}")
            arguments = draw_arguments(graph, ELEMENTS[size], draw)
            ours, estimate = estimator.measure(graph, function, arguments)
            shape = "x".join(map(str, arguments[0].shape))
            rows.append((ours / estimate, str(graph), shape, ours, estimate))
            print(f"  {shape}: {ours / estimate:.2f}", file=sys.stderr)
    print_header("function", "shape", "stride0, µs", "estimate", "ratio")
    for ratio, *cells in sorted(rows, reverse=True):
        print_row(*cells, ratio)
    print_row("geometric mean", "", "", "", statistics.geometric_mean(row[0] for row in rows))


if __name__ == "__main__":
    main()
