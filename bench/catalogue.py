"""The whole programs that bench/programs.py times."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Random = Callable[..., Any]
# Each takes `jit` and a part of the long axes to cut off, and gives a call without arguments.
PROGRAMS: dict[str, Callable[..., Callable[[], Any]]] = {}


def program(make: Callable[[Random], tuple[Any, ...]]) -> None:
    """`make` takes a source of random arrays, and gives a function and then its arguments."""

    def build(jit: Any, cut: float = 0) -> Callable[[], Any]:
        jax.config.update("jax_enable_x64", make.__name__.endswith("f64"))
        source = np.random.default_rng(0)

        def random(*shape: int) -> Any:
            # In steps of 32, so that extents which differ by 1, or are halved, still fit.
            extents = [own - int(own * cut / 32) * 32 for own in shape]
            return jnp.asarray(source.standard_normal(extents))

        function, *arguments = make(random)
        return partial(jit(function), *arguments)

    PROGRAMS[make.__name__] = build


def function_and_arguments(name: str) -> tuple[Any, list[Any]]:
    """The function is jitted, and takes each of the arrays."""
    call: Any = PROGRAMS[name](lambda function: function)
    arrays, tree = jax.tree.flatten(call.args)

    def flat(*own: Any) -> Any:
        return jax.tree.leaves(call.func(*tree.unflatten(own)))

    return jax.jit(flat, keep_unused=True), arrays
