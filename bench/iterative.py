"""Loops with little work in each iteration, as people write them in JAX."""

from typing import Any

import jax
import jax.numpy as jnp
from catalogue import Random, program
from jax import lax
from jax.experimental.ode import odeint


@program
def centred_scan(random: Random) -> tuple[Any, ...]:
    def run(rows: Any) -> Any:
        return lax.scan(lambda s, row: (0.5 * (s - s.mean()) + row,) * 2, rows[0], rows)[1]

    return run, random(20000, 8)


@program
def element_by_element(random: Random) -> tuple[Any, ...]:
    def run(x: Any) -> Any:
        return lax.fori_loop(1, x.shape[0], lambda i, x: x.at[i].set(0.5 * x[i - 1] + x[i]), x)

    return run, random(200000)


def _runge_kutta(slope: Any, s: Any, step: float) -> Any:
    a = slope(s)
    b = slope(s + step / 2 * a)
    c = slope(s + step / 2 * b)
    return s + step / 6 * (a + 2 * b + 2 * c + slope(s + step * c))


@program
def pendulum_gradient(random: Random) -> tuple[Any, ...]:
    def step(s: Any, torque: Any) -> Any:
        s = _runge_kutta(lambda s: jnp.stack([s[1], torque - jnp.sin(s[0]) - 0.3 * s[1]]), s, 0.01)
        return s, s @ s

    return jax.grad(lambda us, s: lax.scan(step, s, us)[1].sum()), random(5000), random(2)


@program
def adaptive_ode(_: Random) -> tuple[Any, ...]:
    def slope(y: Any, _: Any, k: Any) -> Any:
        return jnp.stack([k[0] * y[0] - k[1] * y[0] * y[1], k[3] * y[0] * y[1] - k[2] * y[1]])

    def solve(y: Any, k: Any) -> Any:
        return odeint(slope, y, jnp.linspace(0, 30, 200), k, rtol=1e-6, atol=1e-6)

    return solve, jnp.array([10.0, 5.0]), jnp.array([1.1, 0.4, 0.4, 0.1])


@program
def hidden_markov(random: Random) -> tuple[Any, ...]:
    def likelihood(moves: Any, scores: Any) -> Any:
        def forward(a: Any, score: Any) -> Any:
            return jax.nn.logsumexp(a[:, None] + moves, 0) + score, None

        return jax.nn.logsumexp(lax.scan(forward, scores[0], scores[1:])[0])

    return likelihood, random(12, 12), random(5000, 12)


@program
def time_warping(random: Random) -> tuple[Any, ...]:
    def distance(a: Any, b: Any) -> Any:
        def cell(left: Any, given: Any) -> Any:
            cost, above, diagonal = given
            return (cost + jnp.minimum(jnp.minimum(above, diagonal), left),) * 2

        def row(last: Any, x: Any) -> Any:
            cells = lax.scan(cell, jnp.inf, (jnp.abs(x - b), last[1:], last[:-1]))[1]
            return jnp.concatenate([jnp.array([jnp.inf]), cells]), None

        return lax.scan(row, jnp.full(len(b) + 1, jnp.inf).at[0].set(0), a)[0][-1]

    return distance, random(400), random(500)


@program
def viterbi(random: Random) -> tuple[Any, ...]:
    def decode(moves: Any, scores: Any) -> Any:
        def forward(best: Any, score: Any) -> Any:
            paths = best[:, None] + moves
            return paths.max(0) + score, paths.argmax(0)

        best, pointers = lax.scan(forward, scores[0], scores[1:])
        return lax.scan(lambda s, row: (row[s],) * 2, best.argmax(), pointers, reverse=True)[1]

    return decode, random(24, 24), random(3000, 24)


@program
def linear_control(random: Random) -> tuple[Any, ...]:
    def roll_out(a: Any, b: Any, gains: Any, x: Any) -> Any:
        def step(x: Any, gain: Any) -> Any:
            u = jnp.clip(gain @ x, -1, 1)
            return a @ x + b @ u + 0.01, x @ x + 0.1 * u @ u

        return lax.scan(step, x, gains)[1].sum()

    return roll_out, 0.2 * random(6, 6), 0.1 * random(6, 2), 0.3 * random(10000, 2, 6), random(6)


@program
def tridiagonal_f64(random: Random) -> tuple[Any, ...]:
    def solve(lower: Any, middle: Any, upper: Any, right: Any) -> Any:
        def eliminate(i: Any, state: Any) -> Any:
            middle, right = state
            w = lower[i] / middle[i - 1]
            return middle.at[i].add(-w * upper[i - 1]), right.at[i].add(-w * right[i - 1])

        def substitute(k: Any, x: Any) -> Any:
            i = n - 2 - k
            return x.at[i].set((right[i] - upper[i] * x[i + 1]) / middle[i])

        n = len(right)
        middle, right = lax.fori_loop(1, n, eliminate, (middle, right))
        return lax.fori_loop(0, n - 1, substitute, right / middle)

    n = 50000
    return solve, random(n), 9 + random(n), random(n), random(n)


@program
def conjugate_gradients_f64(random: Random) -> tuple[Any, ...]:
    def second_difference(x: Any) -> Any:
        padded = jnp.pad(x, 1)
        return 2.001 * x - padded[2:] - padded[:-2]

    return lambda b: jax.scipy.sparse.linalg.cg(second_difference, b, tol=1e-9)[0], random(700)


@program
def nested_gradient(random: Random) -> tuple[Any, ...]:
    def loss(w: Any, inputs: Any) -> Any:
        def outer(h: Any, x: Any) -> Any:
            h = lax.scan(lambda h, _: (h + 0.02 * jnp.tanh(w @ h + x), None), h, length=40)[0]
            return h, h @ h

        return lax.scan(outer, jnp.zeros(8), inputs)[1].mean()

    return jax.grad(loss), 0.1 * random(8, 8) - jnp.eye(8), random(100, 8)


@program
def metropolis(random: Random) -> tuple[Any, ...]:
    def sample(key: Any, x: Any) -> Any:
        def step(x: Any, key: Any) -> Any:
            move, accept = jax.random.split(key)
            y = x + 0.5 * jax.random.normal(move, x.shape)
            is_taken = jnp.log(jax.random.uniform(accept)) < (x @ x - y @ y) / 2
            return (lax.cond(is_taken, lambda: y, lambda: x),) * 2

        return lax.scan(step, x, jax.random.split(key, 3000))[1]

    return sample, jax.random.key(0), random(5)


@program
def batched_lorenz(random: Random) -> tuple[Any, ...]:
    def slope(s: Any) -> Any:
        x, y, z = s
        return jnp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    def solve(s: Any) -> Any:
        return lax.fori_loop(0, 200, lambda _, s: _runge_kutta(slope, s, 0.002), s)

    return jax.vmap(solve), random(4096, 3)
