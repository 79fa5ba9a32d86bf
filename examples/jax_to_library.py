"""From a JAX function to a C library that accepts every shape. usage: jax_to_library.py FOLDER"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
import stride0
from stride0.command import EXECUTABLE


def gate(x: Any, scale: Any, bias: Any) -> Any:
    return jax.numpy.maximum(x * scale + bias, 0)


def main() -> None:
    folder = Path(sys.argv[1])
    rows, columns = jax.export.symbolic_shape("rows, columns")
    shapes = ((rows, columns), (rows, 1), (columns,))
    exported = jax.export.export(jax.jit(gate))(
        *(jax.ShapeDtypeStruct(s, np.float32) for s in shapes)
    )

    # For C: save the text, and run `stride0 compile`.
    folder.mkdir(parents=True, exist_ok=True)
    module = folder / "gate.mlir"
    module.write_text(exported.mlir_module())
    subprocess.run([EXECUTABLE, "compile", module, "-o", folder], check=True)

    # For Python: load that library, or compile the export directly.
    random = np.random.default_rng(0)
    for kernel in (stride0.load(folder), stride0.compile(exported)):
        for m, n in ((4, 3), (100, 257)):
            arguments = [
                jax.numpy.asarray(random.random(s, np.float32)) for s in ((m, n), (m, 1), (n,))
            ]
            np.testing.assert_allclose(kernel(*arguments), gate(*arguments), rtol=1e-6)
    print("The library agrees with JAX")


if __name__ == "__main__":
    main()
