"""Modules as JAX stores them. Their VHLO needs StableHLO's own reader, which jaxlib has."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, runtime_checkable

from stride0.errors import CompileError

BYTECODE_MAGIC = b"ML\xefR"
_PORTABLE_ARTIFACT = re.compile(BYTECODE_MAGIC + b".StableHLO_v", re.DOTALL)


@runtime_checkable
class Exported(Protocol):
    """What `jax.export.export` gives."""

    @property
    def in_avals(self) -> Sequence[object]: ...
    @property
    def module_kept_var_idx(self) -> Sequence[int]: ...
    @property
    def mlir_module_serialized(self) -> bytes: ...
    def mlir_module(self) -> str: ...


def is_portable_artifact(contents: bytes) -> bool:
    return _PORTABLE_ARTIFACT.match(contents) is not None


def is_serialized_export(contents: bytes) -> bool:
    """A flatbuffer, which starts with a small offset, around a portable artifact."""
    return b"\0" in contents[:4] and _PORTABLE_ARTIFACT.search(contents) is not None


@contextmanager
def _reading(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise CompileError(f"{name}:1:1: reading {kind} needs JAX: {error}") from error
    except Exception as error:  # damaged data raises whatever its reader happens to meet
        raise CompileError(f"{name}:1:1: JAX cannot read this as {kind}: {error}") from error


def read_export(contents: bytes, name: str) -> tuple[str, Exported]:
    """The text of what `Exported.serialize` wrote, and the export itself."""
    with _reading(name, "a serialized export"):
        import jax

        exported: Exported = jax.export.deserialize(bytearray(contents))
        return exported.mlir_module(), exported


def text_without_lines(exported: Exported) -> str:
    return read_bytecode(exported.mlir_module_serialized, "<export>", with_lines=False)


def read_bytecode(contents: bytes, name: str, with_lines: bool = True) -> str:
    """The text of a portable artifact or of other MLIR bytecode, with its Python lines."""
    with _reading(name, "StableHLO bytecode"):
        from jax.extend.mlir import deserialize_portable_artifact
        from jax.interpreters.mlir import make_ir_context

        with make_ir_context():
            module = deserialize_portable_artifact(contents)
            return str(module.operation.get_asm(enable_debug_info=with_lines))
