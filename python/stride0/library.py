"""Loading what `stride0 compile` wrote."""

import ctypes
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from stride0._call import Function
from stride0.binding import Binding
from stride0.errors import Error
from stride0.recording import Recorder, add_library

MANIFEST_FORMAT = 1


class Library(Mapping[str, Function]):
    """A library's functions, by name or as attributes. Calling it calls `main`, or the only one."""

    def __init__(self, functions: dict[str, Function]) -> None:
        self._functions = functions

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_") or name not in self._functions:
            raise AttributeError(f"the library has no function '{name}'")
        return self._functions[name]

    @property
    def default(self) -> Function:
        if "main" not in self and len(self) != 1:
            raise Error(f"the library has no 'main'; choose one of: {', '.join(self)}")
        return self["main" if "main" in self else next(iter(self))]

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.default(*arguments, **options)


def _open(path: Path) -> ctypes.CDLL:
    """The loader knows libraries by path, so a rebuilt one is opened through its descriptor."""
    descriptor = os.open(path, os.O_RDONLY)  # stays open, so that its number is never reused
    return ctypes.CDLL(f"/proc/self/fd/{descriptor}")


_StandIn = Callable[[int, int], int]


def _stand_ins(
    library: ctypes.CDLL, symbol: str, arguments: int, results: int
) -> tuple[_StandIn, _StandIn]:
    """`F_call` and `F_call_shapes` for a library without them, from `F_with` and `F_shapes`."""

    def entry(suffix: str, parameters: int) -> Callable[..., int]:
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * parameters)
        return prototype((symbol + suffix, library))

    def pointers(array: int, count: int) -> list[Any]:
        return (ctypes.c_void_p * count).from_address(array)[:]

    count = arguments + results
    with_options, shapes = entry("_with", 1 + count), entry("_shapes", count)
    return (
        lambda options, tensors: with_options(options, *pointers(tensors, count)),
        lambda tensors, found: shapes(*pointers(tensors, arguments), *pointers(found, results)),
    )


def _recorder(library: ctypes.CDLL, symbol: str, last_error: str) -> Recorder:
    def record_to(file: bytes | None) -> None:
        if library[symbol](file) != 0:
            message = ctypes.CFUNCTYPE(ctypes.c_char_p)((last_error, library))()
            raise Error(message.decode(errors="replace"))

    return record_to


_libraries: dict[tuple[int, int], tuple[ctypes.CDLL, str]] = {}


def load(folder: str | os.PathLike[str], name: str | None = None) -> Library:
    """Loads a folder that `stride0 compile` wrote. `name` picks one of several libraries in it."""
    found = {path.stem: path for path in sorted(Path(folder, "share/stride0").glob("*.json"))}
    if name is None and len(found) == 1:
        (name,) = found
    if name not in found:
        problem = f"choose one of: {', '.join(found)}" if found else "`stride0 compile` writes one"
        raise Error(f"{folder} holds no library{f' called {name}' if name else ''}; {problem}")
    manifest = json.loads(found[name].read_text())
    if manifest["format"] > MANIFEST_FORMAT:
        raise Error(f"{found[name]} has format {manifest['format']}; use a newer stride0")

    path = Path(folder, "lib", f"lib{name}.so")
    identity = (path.stat().st_dev, path.stat().st_ino)
    if identity not in _libraries:
        _libraries[identity] = _open(path), hashlib.sha256(path.read_bytes()).hexdigest()[:32]
        if symbol := manifest.get("record_calls"):
            add_library(_recorder(_libraries[identity][0], symbol, f"{name}_last_error"))
    library, digest = _libraries[identity]

    def address(symbol: str) -> int:
        return ctypes.cast(library[symbol], ctypes.c_void_p).value or 0

    def bind(function: dict[str, Any]) -> Function:
        binding = Binding(function, manifest["target"], f"{function['name']} in {digest}")
        counts = len(binding.arguments), len(binding.results)
        last_error = address(f"{name}_last_error")
        call: int | _StandIn
        shapes: int | _StandIn
        if symbols := function.get("symbols"):
            call, shapes = address(symbols["call"]), address(symbols["call_shapes"])
            binding.entries = call, last_error
        else:
            call, shapes = _stand_ins(library, f"{name}_{function['name']}", *counts)
        return Function(call, shapes, last_error, *counts, binding)

    return Library({function["name"]: bind(function) for function in manifest["functions"]})
