"""Writes the modules of the suite `reduce_more`, as JAX exports them."""

from pathlib import Path

import definitions
import jax
import reductions

SHAPES = {
    "group_norm": ("n, 8*c, h, w", "8*c", "8*c"),
    "log_softmax_channels": ("n, c, h, w",),
    "class_softmax": ("n, c",),
    "cosine_similarity": ("n, d", "n, d"),
    "quantise_rows": ("n, d",),
    "masked_mean": ("b, t, d", "b, t"),
    "matrix_vector": ("n, d", "d"),
    "running_sum": ("n, d",),
    "max_pool": ("n, c, h, w",),
}


def main() -> None:
    jax.config.update("jax_traceback_in_locations_limit", 0)
    programs = reductions.programs(definitions.jax_dialect(jax))
    for name, shapes in SHAPES.items():
        scope = jax.export.SymbolicScope()
        arguments = [
            jax.ShapeDtypeStruct(
                jax.export.symbolic_shape(shape, scope=scope),
                definitions.argument_type(name, index),
            )
            for index, shape in enumerate(shapes)
        ]
        exported = jax.export.export(jax.jit(programs[name]))(*arguments)
        Path(__file__).with_name("reduce_more").joinpath(f"{name}.mlir").write_text(
            exported.mlir_module()
        )


if __name__ == "__main__":
    main()
