"""Stencils and shared work, as JAX writes them: their values, and the memory that they take."""

import re
from fractions import Fraction

import numpy as np
import pytest
import stride0
from numpy.testing import assert_array_equal

from tools import assert_trees_close, normal
from tools import stride0 as command

jax = pytest.importorskip("jax", reason="`make setup-frameworks` installs JAX")
jnp, lax = jax.numpy, jax.lax
pytestmark = pytest.mark.usefixtures("cache")


def blur(x):
    for _ in range(3):
        x = x[:-4] + 4 * x[1:-3] + 6 * x[2:-2] + 4 * x[3:-1] + x[4:]
        x = (x[:, :-4] + 4 * x[:, 1:-3] + 6 * x[:, 2:-2] + 4 * x[:, 3:-1] + x[:, 4:]) / 256
    return x


def waves(u):
    def step(_, state):
        u, v = state
        v += 0.1 * (jnp.roll(u, 1, 0) + jnp.roll(u, -2, 0) + jnp.roll(u, (3, -1), (0, 1)) - 3 * u)
        return u + 0.1 * v, v

    return lax.fori_loop(0, 40, step, (u, u))


def relax(x):
    def step(_, x):
        return x.at[1:-1, 1:-1].set(
            0.25 * (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])
        )

    return lax.fori_loop(0, 35, step, x)


def roughness(x):
    edges = jnp.pad(jnp.diff(x, axis=0), ((1, 0), (0, 0))) ** 2
    return (edges[:, 1:] + edges[:, :-1]).sum(1), edges.max()


def statistics(x):
    return x.sum(1), (x * x).sum(1), x.max(1), x.min(1)


def moments(x):
    return x.sum(1), (x * x).sum(1), (x * x * x).sum(1)


def density(x):
    return jnp.exp(-((x[:, None, :16] - x[None, :, :16]) ** 2).sum(-1)).sum(1)


@pytest.mark.parametrize("function", [waves, relax, roughness, statistics])
def test_any_size_gives_xla_s_values(function):
    jitted = stride0.jit(function)
    for shape in [(401, 1030), (45, 37), (3, 700), (2, 2)]:
        x = normal(*shape)
        assert_trees_close(jitted(x), jax.jit(function)(x), 1e-4)


def plan_for_80_megabytes(function, tmp_path):
    module = tmp_path / "module.mlir"
    module.write_text(jax.jit(function).lower(jax.ShapeDtypeStruct((20000, 1000), "f")).as_text())
    return command("explain", module, "--shapes", "20000x1000", "--detail").stdout


@pytest.mark.parametrize("function", [blur, roughness, density])
def test_scratch_memory_is_a_few_rows(function, tmp_path):
    plan = plan_for_80_megabytes(function, tmp_path)
    assert int(re.search(r"(\d+) bytes of intermediate values", plan)[1]) < 4e6


def test_reductions_of_the_same_rows_are_one_pass(tmp_path):
    assert plan_for_80_megabytes(moments, tmp_path).count("reducing 1000 for each") == 1


def test_fma_rounds_a_product_and_its_sum_once():
    a, b = (normal(50) for _ in range(2))
    c = -(a * b)
    assert not np.any(stride0.jit(lambda a, b, c: a * b + c)(a, b, c))
    exact = [
        Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
        for x, y, z in zip(a, b, c, strict=True)
    ]
    exact = np.array(list(map(float, exact)), np.float32)
    assert exact.any()
    fused = stride0.jit(lambda a, b, c: (a * b + c, c + a * b, a * b - -c, -c - a * b), fma=True)
    assert_array_equal(fused(a, b, c), [exact, exact, exact, -exact])
