"""Programs of products, solves, sorts and scatters, as people write them in JAX."""

from typing import Any

import jax
import jax.numpy as jnp
from catalogue import Random, program
from jax import lax


@program
def dense_layer(random: Random) -> tuple[Any, ...]:
    def layer(x: Any, weights: Any, bias: Any) -> Any:
        return jax.nn.relu(x @ weights + bias)

    return layer, random(1000, 1100), random(1100, 1200), random(1200)


@program
def attention(random: Random) -> tuple[Any, ...]:
    def attend(q: Any, k: Any, v: Any) -> Any:
        return jax.nn.softmax(q @ k.swapaxes(-1, -2) / 8) @ v

    return attend, *(random(12, 512, 64) for _ in range(3))


@program
def convolution_block(random: Random) -> tuple[Any, ...]:
    def block(x: Any, weights: Any, bias: Any) -> Any:
        layouts = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x, weights, (1, 1), "SAME", dimension_numbers=layouts)
        return jax.nn.relu(y + bias) + x

    return block, random(8, 56, 56, 64), random(3, 3, 64, 64), random(64)


@program
def ridge_regressions(random: Random) -> tuple[Any, ...]:
    def fit(x: Any, y: Any) -> Any:
        factor = jnp.linalg.cholesky(x.T @ x + jnp.eye(x.shape[1]))
        return jax.scipy.linalg.cho_solve((factor, True), x.T @ y)

    return jax.vmap(fit), random(256, 200, 24), random(256, 200, 3)


@program
def likeliest_tokens(random: Random) -> tuple[Any, ...]:
    return lambda logits: lax.top_k(jax.nn.log_softmax(logits), 50)[0], random(128, 32000)


@program
def histogram_of_weights(random: Random) -> tuple[Any, ...]:
    def bins(x: Any, weights: Any) -> Any:
        at = (512 + 128 * x).astype(jnp.int32)
        return jnp.zeros(1024).at[at].add(weights), jnp.zeros(1024, jnp.int32).at[at].add(1)

    return bins, random(1_000_000), random(1_000_000)
