"""Calling what `stride0 compile` wrote, through ctypes."""

import ctypes
import json
import math
from collections.abc import Sequence
from ctypes import c_int32, c_int64, c_uint8, c_void_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from driver import address_of, the_device
from elements import ELEMENTS, Data, Element, WrongValues
from timing import Work

Shape = tuple[int, ...]
DL_CPU, DL_CUDA = 1, 2
REFUSED = 1
# Huge in every float type, so that no tolerance takes it for zero.
POISON = b"\x7b" * 4096
# Several processes call the CPU's library at once.
CPU_THREADS = 4


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("threads", c_int32),
        ("parallel_for", c_void_p),
        ("parallel_context", c_void_p),
        ("stream", c_void_p),
    )


class ResultShape(ctypes.Structure):
    _fields_ = (("ndim", c_int32), ("shape", c_int64 * 64))


class Tensor:
    """Dense, and filled with repeats of a block. `margin` more bytes follow on the device."""

    def __init__(
        self, element: Element, shape: Shape, block: Data, on_device: bool, margin: int = 0
    ) -> None:
        self.element, self.shape = element, shape
        self.size = math.prod(shape) * element.size
        if on_device:
            self.address = the_device().allocate(self.size + margin)
            the_device().fill(self.address, self.size + margin, block)
        else:
            self.data = bytearray(block) * (self.size // max(len(block), 1) + 1)
            del self.data[self.size :]
            self.address = address_of(self.data)
        place = DL_CUDA if on_device else DL_CPU
        extents = (c_int64 * len(shape))(*shape)
        self.dl = DLTensor(
            self.address, place, 0, len(shape), element.code, 8 * element.size, 1, extents
        )


class DeviceResult(Tensor):
    """Poisoned, also for some way beyond its end."""

    def __init__(self, element: Element, shape: Shape) -> None:
        super().__init__(element, shape, POISON, True, len(POISON))

    def take(self) -> bytearray:
        """Reads it, and poisons it again."""
        data = the_device().read(self.address, self.size + len(POISON))
        if data[self.size :] != POISON:
            raise WrongValues("the call wrote beyond the end of a result")
        del data[self.size :]
        the_device().fill(self.address, self.size, POISON)
        return data


class CallError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"status {status}: {message}")
        self.status = status


def pointers(structures: Sequence[ctypes.Structure]) -> Any:
    return (c_void_p * len(structures))(*map(ctypes.addressof, structures))


@dataclass(frozen=True)
class Function:
    library: ctypes.CDLL
    library_name: str
    symbols: dict[str, str]
    arguments: list[Element]
    results: list[Element]
    host_arguments: set[int]

    def _error(self, status: int) -> CallError:
        last_error = self.library[f"{self.library_name}_last_error"]
        last_error.restype = ctypes.c_char_p
        return CallError(status, last_error().decode(errors="replace"))

    def result_types(self, arguments: Sequence[Tensor]) -> list[tuple[Element, Shape]]:
        found = [ResultShape() for _ in self.results]
        query = self.library[self.symbols["call_shapes"]]
        if status := query(pointers([tensor.dl for tensor in arguments]), pointers(found)):
            raise self._error(status)
        return [(e, tuple(s.shape[: s.ndim])) for e, s in zip(self.results, found, strict=True)]

    def bind(self, tensors: Sequence[Tensor], stream: c_void_p | None = None) -> Work:
        """The caller keeps the tensors alive."""
        entry = self.library[self.symbols["call"]]
        options = ctypes.pointer(Options(ctypes.sizeof(Options), CPU_THREADS, stream=stream))
        array = pointers([tensor.dl for tensor in tensors])

        def call() -> None:
            if status := entry(options, array):
                raise self._error(status)

        return call


@cache
def load(folder: Path) -> dict[str, Function]:
    """The functions of all libraries under the folder. A `main` takes its library's name."""
    functions = {}
    for path in sorted(folder.rglob("share/stride0/*.json")):
        root, name = path.parents[2], path.stem
        library = ctypes.CDLL(str(root / f"lib/lib{name}.so"))
        for function in json.loads(path.read_text())["functions"]:
            functions[name if function["name"] == "main" else function["name"]] = Function(
                library,
                name,
                function["symbols"],
                [ELEMENTS[argument["element"]] for argument in function["arguments"]],
                [ELEMENTS[result["element"]] for result in function["results"]],
                {i for i, own in enumerate(function["arguments"]) if own.get("gives_extents")},
            )
    return functions
