"""The folder of compiled libraries. Anything in it may be damaged or deleted at any time."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from stride0.command import EXECUTABLE
from stride0.errors import Error
from stride0.library import Library, load

LIBRARY_NAME = "kernels"
_FILES = (f"lib/lib{LIBRARY_NAME}.so", f"share/stride0/{LIBRARY_NAME}.json")
_CHECKSUM = "checksum"
_ENTRY = re.compile("[0-9a-f]{32}")
_USUAL_LIMIT_MIB = 1024


def _folder() -> Path:
    if folder := os.environ.get("STRIDE0_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stride0")


def _limit() -> int:
    text = os.environ.get("STRIDE0_CACHE_MIB", "").strip() or str(_USUAL_LIMIT_MIB)
    if not text.isdecimal():
        raise Error(f"STRIDE0_CACHE_MIB must be a whole number, but is '{text}'")
    return int(text) << 20


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


@cache
def _identity() -> bytes:
    """This compiler, its runtime and this processor, since machines may share a home folder."""
    files = EXECUTABLE.resolve().parents[1] / "lib/stride0"
    parts = [EXECUTABLE, *sorted(files.glob("*/*.a")), *sorted(files.glob("include/**/*.h"))]
    facts = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    model = [fact for fact in facts if fact.startswith(("model", "flags", "Features", "CPU part"))]
    return f"{_digest(*map(Path.read_bytes, parts))} {model}".encode()


def _checksum(entry: Path) -> bytes:
    return _digest(*((entry / file).read_bytes() for file in _FILES)).encode()


def _load_if_whole(entry: Path) -> Library | None:
    """Loading a library that is cut short would end the process."""
    with suppress(OSError, Error):
        if (entry / _CHECKSUM).read_bytes() == _checksum(entry):
            with suppress(OSError):  # the folder may be read-only
                os.utime(entry)
            return load(entry)
    return None


def _trim(folder: Path, limit: int) -> None:
    """Those that were used longest ago go first."""
    entries = []
    for entry in folder.iterdir():
        with suppress(OSError):
            if _ENTRY.fullmatch(entry.name):
                entries.append((entry.stat().st_mtime, (entry / _FILES[0]).stat().st_size, entry))
    for _, size, entry in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            shutil.rmtree(entry, ignore_errors=True)


def cached_library(key: list[bytes], write: Callable[[Path], None]) -> Library:
    """`write` compiles it into a folder, unless the cache has one that follows from `key`."""
    folder, limit = _folder(), _limit()
    entry = folder / _digest(_identity(), *key)[:32]
    if (library := _load_if_whole(entry)) is not None:
        return library
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        built, kept = Path(scratch, "built"), Path(scratch, "kept")
        write(built)
        for file in _FILES:
            os.renames(built / file, kept / file)
        (kept / _CHECKSUM).write_bytes(_checksum(kept))
        # Before another process can remove it.
        library = load(kept)
        shutil.rmtree(entry, ignore_errors=True)
        with suppress(OSError):  # another process has just built the same
            kept.rename(entry)
    _trim(folder, limit)
    return library
