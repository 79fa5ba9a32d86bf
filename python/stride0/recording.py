"""Recording the calls that libraries get."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stride0.errors import Error

Recorder = Callable[[bytes | None], None]

_recorders: list[Recorder] = []
_file: bytes | None = None


def add_library(recorder: Recorder) -> None:
    _recorders.append(recorder)
    if _file is not None:
        recorder(_file)


def _switch_to(file: bytes | None) -> None:
    """One library that cannot write must not keep the others recording."""
    global _file
    _file = file
    errors = []
    for recorder in _recorders:
        try:
            recorder(file)
        except Error as error:
            errors.append(error)
    if errors:
        raise errors[0]


@contextmanager
def record(file: str | os.PathLike[str]) -> Iterator[None]:
    """Adds the shapes, strides and counts of all calls in the block to a file, for `calls=`."""
    if _file is not None:
        raise Error(f"calls are already being recorded, to {os.fsdecode(_file)}")
    try:
        _switch_to(os.fsencode(os.path.abspath(file)))
        yield
    finally:
        _switch_to(None)
