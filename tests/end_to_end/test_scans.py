"""`lax.scan` and `fori_loop` over rows: which of them become one fold, and that all are right."""

import numpy as np
import pytest
import stride0
from numpy.testing import assert_allclose

from tools import STRIDE0, run

jax = pytest.importorskip("jax", reason="`make setup-frameworks` installs JAX")
jnp, lax = jax.numpy, jax.lax
pytestmark = pytest.mark.usefixtures("cache")


def average(x, y, start):
    return lax.scan(lambda state, row: (0.9 * state + row,) * 2, start, x)


def returns(x, y, start):
    def step(later, rows):
        now = rows[0] + jnp.where(rows[1] > 1, 0, 0.99) * later
        return now, (now, later, rows[1] * 2)

    return lax.scan(step, start, (x, y), reverse=True)


def gated(x, y, start):
    def step(state, rows):
        gate = jax.nn.sigmoid(rows[1][:1])
        state = gate * state + (1 - gate) * rows[0] * jnp.exp(start)
        return state, jnp.tanh(state)

    return lax.scan(step, jnp.zeros_like(start), (x, y))[1]


def spring(x, y, start):
    def step(states, _):
        place, speed = states
        return (place + 0.1 * speed, speed - 0.1 * place), place

    return lax.scan(step, (start, x[0]), x)


def scalars(x, y, start):
    return lax.scan(lambda low, own: (jnp.minimum(low + 0.1, own), low < own), 0.0, x[:, 0])


def rotation(x, y, start):
    return lax.scan(lambda z, row: (z * (0.6 + 0.7j) + row,) * 2, start + 0j, x + 1j * y)


def mean_by_index(x, y, start):
    return lax.fori_loop(0, x.shape[0], lambda i, mean: mean + (x[i] - mean) / (i + 1), start)


def from_the_second_row(x, y, start):
    return lax.scan(lambda state, row: (jnp.maximum(state / 2, row), state), x[0], x[1:])


def mapped(x, y, start):
    return lax.map(lambda row: (row * start, jnp.sin(row[0] * start)), x)


def picking(x, y, start):
    def step(state, row):
        state = state / 2 + row[::-1] * row[0] + row[np.array([0, 0])][1]
        return state, row[:1]

    return lax.scan(step, start, x)


def mixing(x, y, start):
    return lax.scan(lambda state, row: (state[::-1] / 2 + row,) * 2, start, x)


def summed_rows(x, y, start):
    return lax.scan(lambda state, row: (state / 2 + row, state.max()), start, x)


def with_an_inner_loop(x, y, start):
    def step(state, own):
        return (lax.while_loop(lambda v: v > 1, lambda v: v / 2, state + abs(own)),) * 2

    return lax.scan(step, 0.0, x[:, 0])


def outer_products(x, y, start):
    def step(state, rows):
        return state * jnp.exp(-abs(rows[0][:, None]) * start**2) + jnp.outer(*rows), None

    return lax.scan(step, jnp.outer(start, start), (x, y))[0]


def moving_more_than_it_reads(x, y, start):
    def step(state, own):
        return state + jnp.sin(own * start)[:, None] * start, None

    return lax.scan(step, jnp.outer(start, start), x[:, 0])[0]


def shifted(x, y, start):
    return lax.fori_loop(0, x.shape[0], lambda i, state: state / 2 + x[i - 1], start)


def reading_its_output(x, y, start):
    def step(i, rows):
        return lax.dynamic_update_index_in_dim(rows, rows[0] / 2 + x[i], i, 0)

    return lax.fori_loop(0, x.shape[0], step, y)


RECURRENCES = [
    average,
    returns,
    gated,
    spring,
    scalars,
    rotation,
    mean_by_index,
    from_the_second_row,
]
RECURRENCES += [mapped, picking, outer_products]
OTHERS = [mixing, summed_rows, shifted, reading_its_output, with_an_inner_loop]
OTHERS += [moving_more_than_it_reads]


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("function", RECURRENCES + OTHERS)
def test_a_loop_over_rows(function, symbolic, tmp_path):
    sizes = [(2, 1), (50, 7), (300, 70)] if symbolic else [(50, 7)]
    shape = jax.export.symbolic_shape("t, n", constraints=["t >= 2"]) if symbolic else sizes[0]
    types = [jax.ShapeDtypeStruct(own, np.float32) for own in (shape, shape, shape[1:])]
    exported = jax.export.export(jax.jit(function, keep_unused=True))(*types)
    module = tmp_path / "loop.mlir"
    module.write_text(exported.mlir_module())
    explained = run(STRIDE0, "explain", module, "--shapes", "50x7,50x7,7").stdout
    assert ("Its loops are compiled whole" in explained) == (function in OTHERS)

    compiled = stride0.compile(exported, variants=0)
    random = np.random.default_rng(0)
    for size in sizes:
        arrays = [random.normal(size=own).astype(np.float32) for own in (size, size, size[1:])]
        got, expected = map(jax.tree.leaves, (compiled(*arrays), function(*map(jnp.array, arrays))))
        for own, wanted in zip(got, expected, strict=True):
            assert (own.shape, own.dtype) == (wanted.shape, wanted.dtype)
            assert_allclose(own, wanted, rtol=1e-4, atol=1e-5)
