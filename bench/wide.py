"""The suite `wide` as array programs, for the peers."""

from typing import Any

from definitions import Dialect, Programs


def programs(d: Dialect) -> Programs:
    xp = d.xp

    def f32(x: Any) -> Any:
        return d.cast(x, "float32")

    def rgb_to_grey(image: Any) -> Any:
        x = f32(image)
        return d.cast(0.25 * x[..., 0] + 0.625 * x[..., 1] + 0.125 * x[..., 2], "uint8")

    def silu(x: Any, b: Any) -> Any:
        y = f32(x) + f32(b)
        return d.cast(y * (1 / (1 + xp.exp(-y))), "float16")

    def black_scholes(spot: Any, strike: Any, time: Any) -> Any:
        def normal(x: Any) -> Any:
            return 0.5 + 0.5 * d.erf(x * 0.7071067811865476)

        s, k, t = 1 + spot * spot, 1 + strike * strike, 1 + time * time
        spread = 0.2 * xp.sqrt(t)
        d1 = (xp.log(s / k) + 0.07 * t) / spread
        return s * normal(d1) - k * xp.exp(-0.05 * t) * normal(d1 - spread)

    def space_to_depth(x: Any) -> Any:
        n, c, h, w = x.shape
        blocks = d.permute(x.reshape(n, c, h // 2, 2, w // 2, 2), (0, 1, 3, 5, 2, 4))
        return blocks.reshape(n, 4 * c, h // 2, w // 2)

    def heat_step(u: Any) -> Any:
        centre = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return d.border(centre + 0.1 * (around - 4 * centre))

    def causal_mask(s: Any) -> Any:
        position = d.arange(s.shape[-1])
        return xp.where(position[:, None] >= position[None], s * 0.125, -1e9)

    def rope(x: Any, cos: Any, sin: Any) -> Any:
        even, odd = x[..., 0::2], x[..., 1::2]
        return xp.stack([even * cos - odd * sin, odd * cos + even * sin], axis=-1).reshape(x.shape)

    def haversine(here: Any, there: Any) -> Any:
        a, b = 0.2 * here[:, None], 0.2 * there[None]
        north = xp.sin(0.5 * (a[..., 0] - b[..., 0]))
        east = xp.sin(0.5 * (a[..., 1] - b[..., 1]))
        return 2 * xp.asin(
            xp.sqrt(north * north + xp.cos(a[..., 0]) * xp.cos(b[..., 0]) * east * east)
        )

    return {
        "mirror_image": lambda x: d.dense(xp.flip(x, (2,))),
        "complex_filter": lambda z, w: z * w,
        "rgb_to_grey": rgb_to_grey,
        "silu_f16": silu,
        "requantise": lambda a, s: d.cast(xp.clip(xp.round(f32(a) * s), -128, 127), "int8"),
        "concatenate_channels": lambda a, b, c: d.relu(xp.concatenate([a, b, c], axis=1)),
        "transpose": lambda x: d.dense(d.permute(x, (1, 0))),
        "black_scholes_f64": black_scholes,
        "layer_scale_bf16": lambda x, y, g: x + y * g,
        "space_to_depth": space_to_depth,
        "heat_step": heat_step,
        "causal_mask": causal_mask,
        "rope_interleaved": rope,
        "haversine": haversine,
        "gamma": lambda x, g: (f32(x) / 255) ** (1 + g * g),
        "bucket_ids": lambda i, n: i // (n + 1),
    }
