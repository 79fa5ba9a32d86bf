"""The suites `reduce` and `reduce_more` as array programs, for the peers."""

from typing import Any

from definitions import Dialect, Programs


def programs(d: Dialect) -> Programs:
    xp = d.xp

    def f32(x: Any) -> Any:
        return d.cast(x, "float32")

    def total(x: Any, axis: Any = -1) -> Any:
        return xp.sum(x, axis=axis, keepdims=True)

    def mean(x: Any, axis: Any = -1) -> Any:
        return xp.mean(x, axis=axis, keepdims=True)

    def largest(x: Any, axis: Any = -1) -> Any:
        return xp.amax(x, axis=axis, keepdims=True)

    def softmax(x: Any) -> Any:
        e = xp.exp(x - largest(x))
        return e / total(e)

    def standardised(x: Any, axis: Any = -1) -> Any:
        centred = x - mean(x, axis)
        return centred * d.rsqrt(mean(centred * centred, axis) + 1e-5)

    def add_rms_norm(x: Any, residual: Any, g: Any) -> Any:
        y = f32(x) + f32(residual)
        normal = y * d.rsqrt(mean(y * y) + 1e-6) * f32(g)
        return d.cast(normal, "bfloat16"), d.cast(y, "bfloat16")

    def cross_entropy(x: Any, label: Any) -> Any:
        top = largest(x)
        picked = total(xp.where(label == d.arange(x.shape[1]), x, 0))
        return xp.log(total(xp.exp(x - top))) + top - picked

    def nearest_centre(points: Any, centres: Any) -> Any:
        offsets = points[:, None] - centres[None]
        return xp.argmin(xp.sum(offsets * offsets, axis=2), axis=1)

    def layer_norm_backward(dy: Any, normal: Any, inverse: Any, g: Any) -> Any:
        scaled = dy * g
        dx = inverse * (scaled - mean(scaled) - normal * mean(scaled * normal))
        return dx, total(dy * normal, 0), total(dy, 0)

    def group_norm(x: Any, g: Any, b: Any) -> Any:
        n, c, h, w = x.shape
        normal = standardised(x.reshape(n, 8, c // 8, h, w), (2, 3, 4)).reshape(x.shape)
        return normal * g[:, None, None] + b[:, None, None]

    def log_softmax_channels(x: Any) -> Any:
        shifted = x - largest(x, 1)
        return shifted - xp.log(total(xp.exp(shifted), 1))

    def quantise_rows(x: Any) -> Any:
        scale = largest(xp.abs(x)) / 127
        return d.cast(xp.round(x / scale), "int8"), scale

    def masked_mean(x: Any, keep: Any) -> Any:
        weights = f32(keep)[:, :, None]
        return xp.sum(x * weights, axis=1) / xp.sum(weights, axis=1)

    return {
        "softmax": softmax,
        "masked_softmax": lambda s, keep: softmax(xp.where(keep, s * 0.125, -1e9)),
        "layer_norm": lambda x, g, b: standardised(x) * g + b,
        "add_rms_norm_bf16": add_rms_norm,
        "bias_gradient": lambda dy: total(dy, 0),
        "cross_entropy": cross_entropy,
        "nearest_centre": nearest_centre,
        "unit_vectors": lambda v: v * d.rsqrt(total(v * v)),
        "layer_norm_backward": layer_norm_backward,
        "batch_norm_training": lambda x, g, b: (
            standardised(x, (0, 2, 3)) * g[:, None, None] + b[:, None, None]
        ),
        "clip_by_norm": lambda g: g * d.rsqrt(xp.sum(g * g) + 1),
        "group_norm": group_norm,
        "log_softmax_channels": log_softmax_channels,
        "class_softmax": softmax,
        "cosine_similarity": lambda a, b: (total(a * b) * d.rsqrt(total(a * a) * total(b * b)))[
            :, 0
        ],
        "quantise_rows": quantise_rows,
        "masked_mean": masked_mean,
        "matrix_vector": lambda m, v: m @ v,
        "running_sum": lambda x: xp.cumsum(x, axis=1),
        "max_pool": d.max_pool,
    }


def torch_kernels(torch: Any) -> Programs:
    """Where PyTorch has a hand-written kernel for the job, or for most of it."""
    f = torch.nn.functional

    def add_rms_norm(x: Any, residual: Any, g: Any) -> Any:
        y = x + residual
        return f.rms_norm(y, g.shape, g, 1e-6), y

    return {
        "softmax": lambda x: torch.softmax(x, -1),
        "masked_softmax": lambda s, keep: torch.softmax(torch.where(keep, s * 0.125, -1e9), -1),
        "layer_norm": lambda x, g, b: f.layer_norm(x, g.shape, g, b),
        "add_rms_norm_bf16": add_rms_norm,
        "cross_entropy": lambda x, label: f.cross_entropy(x, label[:, 0].long(), reduction="none")[
            :, None
        ],
        "nearest_centre": lambda points, centres: torch.cdist(
            points, centres, compute_mode="donot_use_mm_for_euclid_dist"
        ).argmin(1),
        "unit_vectors": f.normalize,
        "batch_norm_training": lambda x, g, b: f.batch_norm(x, None, None, g, b, training=True),
        "group_norm": lambda x, g, b: f.group_norm(x, 8, g, b),
        "log_softmax_channels": lambda x: torch.log_softmax(x, 1),
        "class_softmax": lambda x: torch.softmax(x, -1),
        "cosine_similarity": f.cosine_similarity,
    }
