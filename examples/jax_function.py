import jax
import numpy as np
import stride0


@stride0.jit
def normalised(x: jax.Array, scale: jax.Array) -> jax.Array:
    return jax.nn.standardize(x) * scale


for length in (100, 200, 300):  # compiles once
    print(normalised(np.random.rand(8, length), 2.0).shape)
