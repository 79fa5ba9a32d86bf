"""Arguments for all suites, and the suite `workloads` as array programs, for the peers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

SIZES = ("cache", "memory", "odd")
Programs = dict[str, Callable[..., Any]]


@dataclass(frozen=True)
class Dialect:
    """What NumPy, PyTorch and JAX spell differently. The rest is in `xp`."""

    xp: Any
    cast: Callable[[Any, str], Any]
    permute: Callable[[Any, tuple[int, ...]], Any]
    dense: Callable[[Any], Any]  # a view is not a result
    relu: Callable[[Any], Any]
    rsqrt: Callable[[Any], Any]
    max_pool: Callable[[Any], Any]  # of 3x3, with a stride of 2 and a border of 1
    border: Callable[[Any], Any]  # one zero on each side of a matrix
    erf: Callable[[Any], Any]
    arange: Callable[[int], Any]  # on the arguments' device


def numpy_type(name: str) -> Any:
    """Imports ml_dtypes late, since PyTorch's programs do without it."""
    return import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name


def numpy_dialect() -> Dialect:
    def cast(x: Any, name: str) -> Any:
        return x.astype(numpy_type(name))

    def max_pool(x: Any) -> Any:
        h, w = x.shape[2:]
        padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=-np.inf)
        shifted = (padded[..., i : i + h : 2, j : j + w : 2] for i in range(3) for j in range(3))
        return reduce(np.maximum, shifted)

    def erf(x: Any) -> Any:
        return import_module("scipy.special").erf(x)

    return Dialect(
        np,
        cast,
        np.transpose,
        np.ascontiguousarray,
        lambda x: np.maximum(x, 0),
        lambda x: 1 / np.sqrt(x),
        max_pool,
        lambda x: np.pad(x, 1),
        erf,
        np.arange,
    )


def torch_dialect(torch: Any, device: str = "cpu") -> Dialect:
    def cast(x: Any, name: str) -> Any:
        return x.to(getattr(torch, name))

    return Dialect(
        torch,
        cast,
        torch.permute,
        lambda x: x.contiguous(),
        torch.relu,
        torch.rsqrt,
        lambda x: torch.max_pool2d(x, 3, 2, 1),
        lambda x: torch.nn.functional.pad(x, (1, 1, 1, 1)),
        torch.erf,
        lambda n: torch.arange(n, device=device),
    )


def jax_dialect(jax: Any) -> Dialect:
    jnp, lax = jax.numpy, jax.lax

    def max_pool(x: Any) -> Any:
        border = ((0, 0), (0, 0), (1, 1), (1, 1))
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), border)

    return Dialect(
        jnp,
        lambda x, t: x.astype(t),
        jnp.transpose,
        lambda x: x,
        lambda x: jnp.maximum(x, 0),
        lax.rsqrt,
        max_pool,
        lambda x: jnp.pad(x, 1),
        lax.erf,
        jnp.arange,
    )


def programs(d: Dialect) -> Programs:
    xp = d.xp

    def f32(x: Any) -> Any:
        return d.cast(x, "float32")

    def planes(x: Any) -> Any:
        return x[:, None, None]

    def gelu(x: Any, b: Any) -> Any:
        y = x + b
        return 0.5 * y * (1 + xp.tanh(0.7978845608 * (y + 0.044715 * y * y * y)))

    def swiglu(gate: Any, up: Any, scale: Any) -> Any:
        g = f32(gate)
        return d.cast(g / (1 + xp.exp(-g)) * f32(up) * scale, "bfloat16")

    def transposing(x: Any) -> Any:
        a, b, c = x.shape
        moved = d.permute(x, (2, 0, 1))[None, :, :, None, :]
        return d.dense(xp.broadcast_to(moved, (2, c, a, 4, b)))

    def rope(x: Any, cos: Any, sin: Any) -> Any:
        low, high = x[..., :32], x[..., 32:]
        return xp.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)

    def adam(p: Any, g: Any, m: Any, v: Any, rate: Any) -> Any:
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v * v + 0.001 * g * g
        return p - rate * m / (xp.sqrt(v) + 1e-8), m, v

    return {
        "expand_rows": lambda x, n: d.dense(xp.broadcast_to(x, (n.shape[0], 1024))),
        "row_bias": lambda x, b: x + b,
        "column_scale": lambda x, s: x * s,
        "outer_product": lambda a, b: a * b,
        "narrow_rows": lambda x, s: x * s,
        "image_normalise": lambda x, mean, scale: (f32(x) - mean) * scale,
        "image_to_planar": lambda x, mean, scale: (
            (f32(d.dense(d.permute(x, (0, 3, 1, 2)))) - planes(mean)) * planes(scale)
        ),
        "batch_norm_relu": lambda x, mean, v, g, b: d.relu(
            (x - planes(mean)) * planes(g / xp.sqrt(v * v + 1e-5)) + planes(b)
        ),
        "bias_gelu": gelu,
        "swiglu_bf16": swiglu,
        "attention_mask": lambda s, keep, slope, far: xp.where(keep, s * 0.125 + slope * far, -1e9),
        "dequantise": lambda q, zero, scale: (f32(q) - f32(zero)) * scale,
        "pairwise_difference": lambda a, b: a[:, None] - b[None],
        "transposing_broadcast": transposing,
        "alternating_rank6": lambda a, b: a + b,
        "rope": rope,
        "adam_step": adam,
    }


# The leading arguments that are not f32.
ARGUMENT_TYPES = {
    "expand_rows": ("int32", "int8"),
    "image_normalise": ("uint8",),
    "image_to_planar": ("uint8",),
    "swiglu_bf16": ("bfloat16", "bfloat16"),
    "attention_mask": ("float32", "bool"),
    "dequantise": ("int8", "int8"),
    "masked_softmax": ("float32", "bool"),
    "add_rms_norm_bf16": ("bfloat16",) * 3,
    "cross_entropy": ("float32", "int32"),
    "masked_mean": ("float32", "bool"),
    "mirror_image": ("uint8",),
    "complex_filter": ("complex64",) * 2,
    "rgb_to_grey": ("uint8",),
    "silu_f16": ("float16",) * 2,
    "requantise": ("int32",),
    "black_scholes_f64": ("float64",) * 3,
    "layer_scale_bf16": ("bfloat16",) * 3,
    "gamma": ("uint8",),
    "bucket_ids": ("int32",) * 2,
    "embedding": ("float32", "int32"),
    "lookup_table": ("uint8",) * 2,
    "segment_sum": ("float32", "float32", "int32"),
}
# Their integers are spread over the first axis of their first argument.
INDEXED = ("embedding", "lookup_table", "segment_sum")


def argument_type(name: str, index: int) -> str:
    types = ARGUMENT_TYPES.get(name, ())
    return types[index] if index < len(types) else "float32"


def read_shapes(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    for line in path.read_text().splitlines():
        if not line.startswith("#"):
            name, *shapes = line.split()
            yield name, dict(zip(SIZES, shapes, strict=True))


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Any:
    """Aligned to a cache line, as PyTorch and JAX allocate, so that all can share it."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def make_arguments(name: str, shapes: str) -> list[Any]:
    random = np.random.default_rng(0)
    arguments: list[Any] = []
    for index, text in enumerate(shapes.split(",")):
        shape = () if text == "scalar" else tuple(map(int, text.split("x")))
        kind = argument_type(name, index)
        array = aligned_empty(shape, numpy_type(kind))
        if "complex" in kind:
            array[...] = random.random(shape, np.float32) + 1j * random.random(shape, np.float32)
        elif "float" in kind:
            array[...] = random.random(shape, np.float32) * 4 - 2
        elif name in INDEXED and arguments:
            array[...] = random.integers(0, len(arguments[0]), shape, kind)
        else:
            array[...] = random.integers(0, 2 if kind == "bool" else 128, shape, np.int8)
        arguments.append(array)
    return arguments


def to_torch(torch: Any, array: Any) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def check_agreement(who: str, results: Any, expected: tuple[Any, ...]) -> None:
    """Peers may fuse and approximate, so this allows what a few roundings can do."""
    for got, want in zip(as_tuple(results), expected, strict=True):
        common = np.complex64 if want.dtype.kind == "c" else np.float32
        if hasattr(got, "cpu"):
            got = got.cpu() if got.is_complex() else got.cpu().float()
        plain = np.asarray(got, common)
        # IREE's long f32 sums are 2e-4 off.
        tolerance = {"bfloat16": 2e-2, "float16": 2e-3}.get(want.dtype.name, 5e-4)
        wanted = want.astype(common)
        # A sum's error goes with the size of its terms.
        bound = tolerance * (abs(wanted) + abs(wanted.ravel()[:9999]).mean())
        # A rounding or a near tie may fall either way.
        allowed = want.size // 10_000 + 1 if want.dtype.kind in "iu" else 0
        if plain.shape != want.shape or (~(abs(plain - wanted) <= bound)).sum() > allowed:
            raise SystemExit(f"{who} disagrees")
