"""`stride0.jit`, which imports JAX only when it is used."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from stride0.compiler import FilePath


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    shapes: Any = None,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    db: FilePath | None = None,
    variants: int = 0,
    fma: bool = False,
) -> Any:
    """Compiles a function that is written with jax.numpy, once for all the shapes that it can take.

    It takes NumPy, PyTorch and JAX arrays, and works under jax.jit, jax.vmap and jax.grad. `shapes`
    spells the positional arguments' shapes out, as in `("batch, 768", None)`. Static arguments are
    as in jax.jit. `db` holds tuned schedules. More `variants` take longer to compile, and speed up
    calls that are unlike the first. `fma` rounds a * b + c once, which is faster.
    """
    try:
        from stride0.jax_front.jitted import Jitted
    except ModuleNotFoundError as error:
        raise ImportError(f"stride0.jit needs JAX: pip install 'stride0[jax]' ({error})") from error

    decorate = partial(
        Jitted,
        shapes=shapes,
        static_argnums=static_argnums,
        static_argnames=static_argnames,
        settings={"db": db, "variants": variants, "fma": fma},
    )
    return decorate if function is None else decorate(function)
