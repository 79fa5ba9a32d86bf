"""Loops and branches, as JAX writes them."""

import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import stride0
from numpy.testing import assert_array_equal

from tools import assert_trees_close, normal
from tools import stride0 as command

jax = pytest.importorskip("jax", reason="`make setup-frameworks` installs JAX")
jnp, lax = jax.numpy, jax.lax
pytestmark = pytest.mark.usefixtures("cache")


def zero_large(x):
    def step(i, a):
        return lax.cond(a[i] > 0.5, lambda a: a.at[i].set(0), lambda a: a, a)

    return lax.fori_loop(0, len(x), step, x)


def three_ways(x):
    sides = [lambda a, i: a.at[i].add(1), lambda a, _: a, lambda a, i: a.at[i - 1].set(a[i])]
    return lax.fori_loop(1, len(x), lambda i, a: lax.switch(i % 3, sides, a, i), x)


def exchange_ends(x):
    return lax.fori_loop(0, len(x) // 2, lambda i, a: a.at[i].set(a[~i]).at[~i].set(a[i]), x)


def in_inner_loops(x):
    def outer(i, a):
        return lax.fori_loop(0, i % 3, lambda _, a: a.at[i].multiply(2), a).at[i - 1].add(1)

    return lax.fori_loop(1, len(x), outer, x)


def with_complex_state(x):
    return lax.fori_loop(0, len(x), lambda i, a: a.at[i].multiply(1j), x + 2j)


def one_by_one(function, x):
    x = x.copy()
    match function.__name__:
        case "zero_large":
            x[x > 0.5] = 0
        case "exchange_ends":
            x = x[::-1]
        case "with_complex_state":
            x = (x + 2j) * 1j
        case "three_ways":
            x[3::3] += 1
            x[1:-1:3] = x[2::3]
        case _:
            x *= 2.0 ** (np.arange(len(x)) % 3)
            x[:-1] += 1
    return x


@pytest.mark.parametrize(
    "function", [zero_large, three_ways, exchange_ends, in_inner_loops, with_complex_state]
)
def test_a_state_is_updated_where_it_lies(function):
    # A copy in each iteration would take hours.
    x = normal(6_000_000)
    assert_array_equal(stride0.jit(function)(x), one_by_one(function, x))


def test_a_side_that_is_not_taken_costs_nothing():
    def rarely(x):
        def step(i, a):
            return lax.cond(i == 7, lambda: jnp.cumsum(jnp.sin(a)) / 1000, lambda: a)

        return lax.fori_loop(0, 10_000_000, step, x)

    x = normal(1_000_000)
    assert_trees_close(stride0.jit(rarely)(x), jnp.cumsum(jnp.sin(x)) / 1000, 1e-2)


def delay_line(x):
    return lax.scan(lambda c, r: ((*c[1:], c[0] * 0.5 + r), c[0] + c[1]), (x[0],) * 4, x)


def test_a_scan_stores_only_what_it_returns(tmp_path):
    for shape in [(300, 70), (300, 3)]:
        x = normal(*shape)
        assert_trees_close(stride0.jit(delay_line)(x), jax.jit(delay_line)(x))
    module = tmp_path / "module.mlir"
    module.write_text(jax.jit(delay_line).lower(jax.ShapeDtypeStruct((20000, 1000), "f")).as_text())
    plan = command("explain", module, "--shapes", "20000x1000", "--detail").stdout
    assert int(re.search(r"(\d+) bytes of intermediate values", plan)[1]) < 1e6


TURN = np.array([[0.9, 0.1, 0], [-0.1, 0.9, 0.2], [0, -0.2, 0.8]], np.float32)


def orbit(s):
    def step(s, _):
        s = s + 0.01 * jnp.stack([s[1] * s[2], -s[0], s @ s - 1])
        return s, s[:2]

    return lax.scan(step, s, length=50)


def until_small(s):
    def step(state):
        return TURN @ state[0], state[1] + 1

    return lax.while_loop(lambda state: state[0] @ state[0] > 0.01, step, (s, 0))


def outer_products(s):
    def step(_, m):
        return 0.5 * m.T + jnp.outer(s, m.sum(0)) / (9 + abs(m).max()) + m[::-1] / 4

    return lax.fori_loop(0, 40, step, jnp.outer(s, s))


def crossing(s):
    after, before = jnp.array([1, 2, 0]), jnp.array([2, 0, 1])
    return lax.fori_loop(0, 40, lambda _, v: v + 0.1 * (v[after] * s[before] - v[before]), s)


@pytest.mark.parametrize("function", [orbit, until_small, outer_products, crossing])
def test_a_batch_gives_the_bits_of_each_of_its_loops(function):
    batch, single = normal(301, 3), stride0.jit(function)
    results = stride0.jit(jax.vmap(function))(batch)
    assert_trees_close(results, jax.jit(jax.vmap(function))(batch), 1e-3)
    for row in (0, 150, 300):
        own = jax.tree.map(lambda all, row=row: all[row], results)
        jax.tree.map(assert_array_equal, own, single(batch[row]))


def triangular(a):
    def step(i, x):
        known = jnp.arange(len(x)) < i
        rows, columns = jnp.where(known, a[i] * x, 0).sum(), jnp.where(known, a[:, i], 0) @ x
        return x.at[i].set(1 - (rows + columns) / 500)

    return lax.fori_loop(0, len(a), step, jnp.zeros(len(a)))


def best_path(scores):
    def step(best, row):
        paths = best[:, None] + scores[: len(row)]
        return paths.max(0) + row, (paths.argmax(0), paths.argmin(1))

    return lax.scan(step, scores[0], scores)


@pytest.mark.parametrize("function", [triangular, best_path])
def test_reductions_in_a_loop_at_any_length(function):
    jitted = stride0.jit(function)
    for side in (12, 601, 37, 130, 3):
        x = normal(side, side)
        assert_trees_close(jitted(x), jax.jit(function)(x), 1e-4)


ENDLESS = """
import jax, jax.numpy as jnp, numpy as np, stride0, sys
step = {"routine": lambda i, a: jnp.roll(a, 1) + 1, "kernel": lambda i, a: a / 2 + 1}[sys.argv[1]]
run = stride0.jit(lambda x, n: jax.lax.fori_loop(0, n, step, x))
x = np.ones(100000, np.float32)
expected = run(x, 3)
try:
    print(flush=True)
    run(x, 2**31 - 1)
except KeyboardInterrupt:
    sys.exit(0 if (run(x, 3) == expected).all() else 1)
sys.exit(2)
"""


@pytest.mark.parametrize("kind", ["routine", "kernel"])
def test_ctrl_c_ends_a_loop(kind):
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS, kind],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            child.stdout.readline()
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 0
        finally:
            child.kill()


def test_a_handler_of_the_program_s_own_leaves_the_call_alone():
    run = stride0.jit(lambda x, n: lax.fori_loop(0, n, lambda _, a: jnp.roll(a, 1) + 1, x))
    x = np.zeros(100000, np.int32)
    run(x, 1)
    seen = []
    before = signal.signal(signal.SIGINT, lambda *_: seen.append(True))
    try:
        with subprocess.Popen(["sh", "-c", "sleep 0.05; kill -INT $PPID"]):
            assert (run(x, 30000) == 30000).all()
        time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, before)
    assert seen
