"""Writes the modules of the suites `reduce_more` and `indexed`, as JAX exports them."""

from pathlib import Path

import definitions
import indexed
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
    "embedding": ("v, d", "b, t", "t, d"),
    "lookup_table": ("256", "h, w, 3"),
    "segment_sum": ("s, d", "n, d", "n"),
}


def main() -> None:
    jax.config.update("jax_traceback_in_locations_limit", 0)
    dialect = definitions.jax_dialect(jax)
    programs = reductions.programs(dialect) | indexed.programs(dialect)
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
        suite = "indexed" if name in definitions.INDEXED else "reduce_more"
        Path(__file__).with_name(suite).joinpath(f"{name}.mlir").write_text(exported.mlir_module())


if __name__ == "__main__":
    main()
