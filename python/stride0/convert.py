"""Writes the MLIR text of a serialized JAX export, a StableHLO portable artifact or bytecode."""

import argparse
import sys
from pathlib import Path

from stride0 import stored
from stride0.errors import CompileError


def _text_of(contents: bytes, name: str) -> str:
    if stored.is_serialized_export(contents):
        return stored.read_export(contents, name)[0]
    if contents.startswith(stored.BYTECODE_MAGIC):
        return stored.read_bytecode(contents, name)
    raise CompileError(f"{name}:1:1: this is neither MLIR bytecode nor a serialized JAX export")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m stride0.convert", description=__doc__)
    parser.add_argument("file", help="- is standard input")
    file = parser.parse_args().file
    try:
        contents = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        sys.stdout.buffer.write(_text_of(contents, "<stdin>" if file == "-" else file).encode())
    except (CompileError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
