"""Stencil programs as people write them in JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from catalogue import Random, program
from jax import lax


@program
def blur(random: Random) -> tuple[Any, ...]:
    def twice(x: Any) -> Any:
        for _ in range(2):
            x = (x[:-4] + 4 * x[1:-3] + 6 * x[2:-2] + 4 * x[3:-1] + x[4:]) / 16
            x = (x[:, :-4] + 4 * x[:, 1:-3] + 6 * x[:, 2:-2] + 4 * x[:, 3:-1] + x[:, 4:]) / 16
        return x

    return twice, random(1080, 1920)


@program
def corners(random: Random) -> tuple[Any, ...]:
    def window(v: Any) -> Any:
        rows, columns = (n - 2 for n in v.shape)
        return sum(v[i : rows + i, j : columns + j] for i in range(3) for j in range(3))

    def response(x: Any) -> Any:
        dx, dy = x[1:-1, 2:] - x[1:-1, :-2], x[2:, 1:-1] - x[:-2, 1:-1]
        xx, yy, xy = window(dx * dx), window(dy * dy), window(dx * dy)
        return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2

    return response, random(1080, 1920)


def _periodic_laplacian(u: Any) -> Any:
    return sum(jnp.roll(u, d, axis) for axis in range(u.ndim) for d in (1, -1)) - 2 * u.ndim * u


@program
def periodic_waves(random: Random) -> tuple[Any, ...]:
    def step(_: Any, state: Any) -> Any:
        u, v = state
        v = v + 0.1 * _periodic_laplacian(u)
        return u + 0.1 * v, v

    return lambda u, v: lax.fori_loop(0, 20, step, (u, v)), random(700, 900), random(700, 900)


@program
def smoothness_gradient(random: Random) -> tuple[Any, ...]:
    def roughness(x: Any) -> Any:
        return sum((jnp.diff(x, axis=axis) ** 2).sum() for axis in range(3))

    return jax.grad(roughness), random(160, 160, 160)


@program
def row_statistics(random: Random) -> tuple[Any, ...]:
    def statistics(x: Any, y: Any) -> Any:
        return x.sum(-1), (x * x).sum(-1), (x * y).sum(-1), (y * y).sum(-1), x.max(-1)

    return statistics, random(8192, 768), random(8192, 768)


@program
def unsharp_mask(random: Random) -> tuple[Any, ...]:
    def sharpen(image: Any) -> Any:
        x = image.astype(jnp.float32)
        height, width = x.shape[:2]
        taps = [0.006, 0.061, 0.242, 0.382, 0.242, 0.061, 0.006]
        p: Any = jnp.pad(x, ((3, 3), (3, 3), (0, 0)), mode="edge")
        p = sum(w * p[i : i + height] for i, w in enumerate(taps))
        p = sum(w * p[:, i : i + width] for i, w in enumerate(taps))
        return jnp.clip(x + 1.5 * (x - p), 0, 255).astype(jnp.uint8)

    return sharpen, (128 + 40 * random(1200, 1600, 3)).astype(jnp.uint8)


@program
def pyramid(random: Random) -> tuple[Any, ...]:
    def levels(x: Any) -> Any:
        found = []
        for _ in range(3):
            p = jnp.pad(x, 1, mode="reflect")
            p = (p[:-2:2] + 2 * p[1:-1:2] + p[2::2]) / 4
            small = (p[:, :-2:2] + 2 * p[:, 1:-1:2] + p[:, 2::2]) / 4
            found.append(x - jnp.repeat(jnp.repeat(small, 2, 0), 2, 1))
            x = small
        return *found, x

    return levels, random(1536, 2048)


@program
def shallow_water_f64(random: Random) -> tuple[Any, ...]:
    def step(_: Any, state: Any) -> Any:
        h, u, v = state
        u = u.at[:, 1:-1].add(-0.01 * (h[:, 1:] - h[:, :-1]))
        v = v.at[1:-1].add(-0.01 * (h[1:] - h[:-1]))
        padded = jnp.pad(h, 1, mode="edge")
        east = u * jnp.where(u > 0, padded[1:-1, :-1], padded[1:-1, 1:])
        north = v * jnp.where(v > 0, padded[:-1, 1:-1], padded[1:, 1:-1])
        return h - 0.01 * (east[:, 1:] - east[:, :-1] + north[1:] - north[:-1]), u, v

    state = 5 + 0.1 * random(400, 600), 0.1 * random(400, 601), 0.1 * random(401, 600)
    return lambda *fields: lax.fori_loop(0, 50, step, fields), *state


@program
def reaction_diffusion(random: Random) -> tuple[Any, ...]:
    def step(state: Any, _: None) -> Any:
        u, v = state
        made = u * v * v
        return (
            u + 0.16 * _periodic_laplacian(u) - made + 0.035 * (1 - u),
            v + 0.08 * _periodic_laplacian(v) + made - 0.1 * v,
        ), None

    fields = 0.5 + 0.05 * random(512, 512), 0.25 + 0.05 * random(512, 512)
    return lambda *start: lax.scan(step, start, length=100)[0], *fields


@program
def lattice_boltzmann(random: Random) -> tuple[Any, ...]:
    ways = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    cx, cy = np.array(ways, np.float32).T[:, :, None, None]
    weights = 4 / 9 / 4 ** (cx * cx + cy * cy)

    def step(_: Any, f: Any) -> Any:
        density = f.sum(0)
        ux, uy = (f * cx).sum(0) / density, (f * cy).sum(0) / density
        along = cx * ux + cy * uy
        rest = density * weights * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
        f = f + 1.2 * (rest - f)
        return jnp.stack([jnp.roll(f[i], way, (0, 1)) for i, way in enumerate(ways)])

    return lambda f: lax.fori_loop(0, 40, step, f), 1 + 0.01 * random(9, 200, 500)


@program
def seismic_3d(random: Random) -> tuple[Any, ...]:
    def step(now: Any, before: Any, speed: Any) -> Any:
        p = jnp.pad(now, 2)
        inner = slice(2, -2)
        total = -7.5 * now
        for axis in range(3):
            for shift, weight in ((0, -1 / 12), (1, 4 / 3), (3, 4 / 3), (4, -1 / 12)):
                moved = slice(shift, shift + now.shape[axis])
                total += weight * p[tuple(moved if a == axis else inner for a in range(3))]
        return 2 * now - before + speed * total

    return step, *(random(150, 180, 200) for _ in range(3))


@program
def advection_3d_f64(random: Random) -> tuple[Any, ...]:
    def tendency(q: Any, wind: Any) -> Any:
        total = 0
        for axis in range(3):
            flux = wind * (q + jnp.roll(q, 1, axis)) / 2
            total -= jnp.roll(flux, -1, axis) - flux
        return total

    def two_stages(q: Any, wind: Any) -> Any:
        return q + 0.1 * tendency(q + 0.05 * tendency(q, wind), wind)

    return two_stages, random(60, 128, 128), random(60, 128, 128)


@program
def edge_energy(random: Random) -> tuple[Any, ...]:
    def energy(x: Any) -> Any:
        smooth = lax.reduce_window(x, 0.0, lax.add, (1, 3, 3), (1, 1, 1), "SAME") / 9
        dx, dy = smooth[:, :-1, 1:] - smooth[:, :-1, :-1], smooth[:, 1:, :-1] - smooth[:, :-1, :-1]
        size = jnp.sqrt(dx * dx + dy * dy + 1e-6)
        return size.mean((1, 2)), size.max((1, 2))

    return energy, random(6, 720, 1280)
