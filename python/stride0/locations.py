"""Tells the compiler which lines of Python a module's ops come from."""

from collections.abc import Iterable

# A file and a line's number, as MLIR spells them.
Origin = str | None


def origin(file: str, line: int | str) -> Origin:
    escaped = "".join(f"\\{byte:02X}" for byte in file.encode(errors="replace"))
    return f'"{escaped}":{line}'


def with_origins(text: str, origins: Iterable[Origin]) -> str:
    """One for each line of the text. Only a line that ends an op may have one."""
    lines = zip(text.split("\n"), origins, strict=True)
    return "\n".join(f"{line} loc({own}:1)" if own else line for line, own in lines)
