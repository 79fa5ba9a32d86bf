"""Times random candidates of random functions, for the cost model. See `make cost-model`.

None of them is a benchmark's, so the benchmarks show how the model does on code that is new to it.
"""

import argparse
import itertools
import math
import random
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from random_graphs import ARITHMETIC, draw_graph, shapes_of
from stride0.command import EXECUTABLE

Drawn = tuple[Callable[..., Any], list[jax.ShapeDtypeStruct]]
FLOATS = ("float32",) * 6 + ("float64", "float64", "bfloat16", "float16")
TYPES = (*FLOATS, "int32", "uint8", "int16")
INTEGER_STEPS = (
    jnp.multiply,
    jnp.remainder,
    jnp.floor_divide,
    jnp.minimum,
    lambda x, y: (x >> 3) ^ y,
    lambda x, y: x // 7 + y,
)


def between(draw: random.Random, least: float, most: float) -> int:
    return round(math.exp(draw.uniform(math.log(least), math.log(most))))


def draw_elements(draw: random.Random) -> int:
    return between(draw, 3e6, 1.2e7) if draw.random() < 0.2 else between(draw, 4e3, 3e5)


def draw_shape(draw: random.Random) -> tuple[int, int, int]:
    elements = draw_elements(draw)
    row = draw.choice((between(draw, 2, 64), between(draw, 65, 2000)))
    if draw.random() < 0.4:
        row = 1 << round(math.log2(row))
    rows = between(draw, 4, max(elements // row, 5))
    return max(elements // (row * rows), 2), rows, row


def draw_formula(draw: random.Random) -> Callable[..., Any]:
    """Combines any number of arrays, with up to four steps of arithmetic between them."""
    count = draw.choice((0, 0, 1, 1, 2, 4))
    steps = [ARITHMETIC[draw.choice([*ARITHMETIC, *["scale"] * 8])][0] for _ in range(count)]
    joins = draw.choices((jnp.add, jnp.add, jnp.multiply, jnp.subtract, jnp.maximum), k=32)

    def formula(x: Any, *others: Any) -> Any:
        kind = x.dtype
        for join, other, step in itertools.zip_longest(joins[: len(others)], others, steps):
            x = join(x, other) if join else x
            x = step(x.astype(jnp.promote_types(kind, "float32"))) if step else x
        return x.astype(kind)

    return formula


def draw_operands(draw: random.Random, dtype: str, most: int) -> list[jax.ShapeDtypeStruct]:
    shape = draw_shape(draw)
    others = [
        tuple(extent if draw.random() < 0.65 else 1 for extent in shape)
        for _ in range(between(draw, 1, most) - 1)
    ]
    return [jax.ShapeDtypeStruct(own, dtype) for own in (shape, *others)]


def draw_movement(draw: random.Random) -> Drawn:
    graph = draw_graph(draw)
    shapes = shapes_of(graph, draw_elements(draw), draw)
    return graph, [jax.ShapeDtypeStruct(shape, graph.source) for shape in shapes]


def draw_broadcast(draw: random.Random) -> Drawn:
    formulas = [draw_formula(draw) for _ in range(draw.choice((1, 1, 1, 2, 3)))]
    return lambda *xs: [own(*xs) for own in formulas], draw_operands(draw, draw.choice(TYPES), 8)


def draw_integers(draw: random.Random) -> Drawn:
    steps = draw.choices(INTEGER_STEPS, k=draw.randint(1, 5))

    def formula(x: Any, *others: Any) -> Any:
        for step, other in zip(steps, itertools.cycle((*others, x))):
            x = step(x, other)
        return x

    return formula, draw_operands(draw, draw.choice(("int32", "uint32", "int64", "int16")), 3)


def draw_stencil(draw: random.Random) -> Drawn:
    formula, (planes, rows, row) = draw_formula(draw), draw_shape(draw)
    shifts = draw.sample([(i, j) for i in range(3) for j in range(3)], draw.randint(2, 9))

    def stencil(x: Any) -> Any:
        return formula(*(x[:, i : i + rows, j : j + row] for i, j in shifts))

    return stencil, [jax.ShapeDtypeStruct((planes, rows + 2, row + 2), draw.choice(FLOATS))]


def draw_reduction(draw: random.Random) -> Drawn:
    formula, axis = draw_formula(draw), draw.choice((2, 2, 2, 1, 1, (0, 1), (1, 2)))
    kinds: list[Any] = [jnp.sum, jnp.sum, jnp.sum, jnp.max, jnp.var, jax.nn.softmax]
    kinds += [jnp.argmax, jnp.cumsum] if isinstance(axis, int) else []
    kind = draw.choice(kinds)
    return lambda *xs: kind(formula(*xs), axis=axis), draw_operands(draw, draw.choice(FLOATS), 4)


def draw_indexing(draw: random.Random) -> Drawn:
    formula, (planes, rows, row) = draw_formula(draw), draw_shape(draw)
    dtype, entries = draw.choice(TYPES), between(draw, 16, 4000)
    window = draw.choice(((), (row,)))
    table = jax.ShapeDtypeStruct((entries, *window), dtype)
    ids = jax.ShapeDtypeStruct((planes * rows * (1 if window else row),), "int32")
    if draw.random() < 0.6:
        return lambda table, ids: formula(table[ids]), [table, ids]
    updates = jax.ShapeDtypeStruct((*ids.shape, *window), dtype)
    return lambda table, ids, x: table.at[ids].add(formula(x)), [table, ids, updates]


def draw_loop(draw: random.Random) -> Drawn:
    formula, dtype = draw_formula(draw), draw.choice(FLOATS[:8])
    if draw.random() < 0.5:
        turns, state = between(draw, 4, 40), jax.ShapeDtypeStruct((between(draw, 500, 2e4),), dtype)
        return lambda x: lax.fori_loop(0, turns, lambda _, y: formula(y, x) * 0.5, x), [state]
    planes, rows, row = draw_shape(draw)

    def scan(xs: Any) -> Any:
        return lax.scan(lambda y, x: (formula(y, x) * 0.5,) * 2, xs[0], xs)[1]

    return scan, [jax.ShapeDtypeStruct((planes * rows, row), dtype)]


def draw_product(draw: random.Random) -> Drawn:
    m, k, n = (between(draw, 8, 500) for _ in range(3))
    dtype = draw.choice(FLOATS[:8])
    kinds = (jnp.matmul, jnp.matmul, lambda a, b: jnp.square(a[:, :, None] - b).sum(1))
    return draw.choice(kinds), [jax.ShapeDtypeStruct(own, dtype) for own in ((m, k), (k, n))]


# Each with how often it is drawn.
KINDS = {
    draw_movement: 8,
    draw_broadcast: 6,
    draw_integers: 2,
    draw_stencil: 2,
    draw_reduction: 6,
    draw_indexing: 2,
    draw_loop: 1,
    draw_product: 1,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path)
    parser.add_argument("--seed", default="survey")
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    end, number = time.monotonic() + 60 * options.minutes, 0
    while time.monotonic() < end:
        number += 1
        draw = random.Random(f"{options.seed} {number}")
        kind = draw.choices(list(KINDS), list(KINDS.values()))[0]
        function, arguments = kind(draw)
        module = jax.jit(function, keep_unused=True).lower(*arguments).as_text()
        shapes = ",".join("x".join(map(str, own.shape)) for own in arguments)
        print(number, kind.__name__, arguments[0].dtype, shapes, file=sys.stderr)
        command: list[str | Path] = [
            EXECUTABLE,
            "survey",
            "-",
            "--shapes",
            shapes,
            "--db",
            options.database,
        ]
        subprocess.run(command, input=module, text=True, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
