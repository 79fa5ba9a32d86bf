"""Compiling and tuning. Both run the `stride0` command, so a fault there cannot harm the caller."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from stride0 import stored
from stride0._call import Function
from stride0.command import EXECUTABLE
from stride0.errors import CompileError, Error
from stride0.library import load
from stride0.stored import Exported

FilePath = str | os.PathLike[str]
Module = FilePath | bytes | bytearray | Exported
Shapes = str | Sequence[Sequence[int]]
_LOADED_FILES = ("lib/libkernels.so", "share/stride0/kernels.json")


def _source(module: Module) -> tuple[str, bytes, Exported | None]:
    """The command's argument for a module, what it is to read, and the export if there is one.

    A string with a brace in it is text.
    """
    if isinstance(module, Exported):
        return "-", module.mlir_module().encode(), module
    if isinstance(module, str) and ("{" in module or "\n" in module):
        return "-", module.encode(), None
    if isinstance(module, bytes | bytearray):
        argument, name, contents = "-", "<bytes>", bytes(module)
    else:
        argument, name, contents = os.path.abspath(module), str(module), Path(module).read_bytes()
    if stored.is_serialized_export(contents):
        text, exported = stored.read_export(contents, name)
        return "-", text.encode(), exported
    if stored.is_portable_artifact(contents):
        return "-", stored.read_bytecode(contents, name).encode(), None
    return argument, contents, None


def _options(shapes: Iterable[Shapes], **named: object) -> list[str]:
    def spell(call: Shapes) -> str:
        if isinstance(call, str):
            return call
        return ",".join("x".join(map(str, shape)) or "scalar" for shape in call)

    calls: list[Any] = [shapes] if isinstance(shapes, str) else list(shapes)
    if any(isinstance(extent, int) for call in calls for extent in call):
        calls = [calls]  # one call's shapes, not a list of calls
    pairs = [*(("shapes", spell(call)) for call in calls), *named.items()]
    return [f"--{name}={value}" for name, value in pairs if value is not None]


def _check(status: int, message: str) -> None:
    if status != 0:
        raise (CompileError if status in (1, 2) else Error)(message.strip())
    sys.stderr.write(message)


def _cache_folder() -> Path:
    if folder := os.environ.get("STRIDE0_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stride0")


def _identity() -> str:
    """This compiler and this processor, since a home folder may be shared between machines."""
    facts = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    model = [fact for fact in facts if fact.startswith(("model", "flags", "Features", "CPU part"))]
    return f"{EXECUTABLE.stat().st_mtime_ns} {EXECUTABLE.stat().st_size} {model}"


def compile(
    module: Module,
    *,
    function: str | None = None,
    target: str = "host",
    db: FilePath | None = None,
    shapes: Iterable[Shapes] = (),
    variants: int | None = None,
) -> Function:
    """Compiles a module to a callable that accepts every valid shape.

    `module` is MLIR text, a JAX export, or a file or bytes that hold text, bytecode, a StableHLO
    portable artifact or a serialized export.

    `db` holds tuned schedules; `shapes` lists calls to specialise for, beside the likely ones,
    which get at most `variants` kernels. The result is cached in $STRIDE0_CACHE, or else in
    ~/.cache/stride0.
    """
    argument, text, exported = _source(module)
    options = _options(
        shapes, function=function, target=target, db=db and os.fspath(db), variants=variants
    )
    database = Path(db).read_bytes() if db else b""
    key = repr((_identity(), os.path.basename(argument), options, text, database))
    folder = _cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    if folder.exists() and not all((folder / file).exists() for file in _LOADED_FILES):
        shutil.rmtree(folder, ignore_errors=True)  # a cleaner has removed old files
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            built = Path(scratch, "library")
            done = subprocess.run(
                [
                    str(EXECUTABLE),
                    "compile",
                    argument,
                    "--name=kernels",
                    "--one-function",
                    f"--output={built}",
                    *options,
                ],
                input=text,
                capture_output=True,
                check=False,
            )
            _check(done.returncode, done.stderr.decode(errors="replace"))
            try:
                built.rename(folder)
            except OSError:
                if not folder.exists():  # else another process has built the same
                    raise
    compiled = load(folder).default
    compiled._adapter.exported = exported
    compiled._adapter.settings = {"target": target, "db": db}
    if exported is not None and len(exported.module_kept_var_idx) < len(exported.in_avals):
        # JAX leaves unused arguments out of the module.
        return compiled._keeping(list(exported.module_kept_var_idx), len(exported.in_avals))
    return compiled


def _show(event: dict[str, Any]) -> None:
    erase = "\r\033[K" if sys.stderr.isatty() else ""
    if event["event"] == "candidate" and erase:
        sys.stderr.write(f"{erase}{event['seconds_left']:.0f} s left: {event['schedule']}"[:80])
    elif event["event"] == "result":
        times = f"{event['untuned_ns'] / 1000:.4g} -> {event['ns'] / 1000:.4g} us"
        outcome = event["failure"] or f"{times} with '{event['schedule']}'"
        sys.stderr.write(f"{erase}{event['shapes']}: {outcome}\n")
    sys.stderr.flush()


def tune(
    module: Module,
    db: FilePath,
    *,
    shapes: Iterable[Shapes] = (),
    budget: float = 60,
    function: str | None = None,
    target: str = "host",
    report: FilePath | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """Tunes for `budget` seconds, adds to the database `db`, and returns each pattern's outcome."""
    argument, text, _ = _source(module)
    options = _options(
        shapes,
        db=os.fspath(db),
        budget=budget,
        function=function,
        target=target,
        report=report and os.fspath(report),
    )
    results = []
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
        source.write(text)
        source.seek(0)
        command = [str(EXECUTABLE), "tune", argument, "--json", *options]
        with subprocess.Popen(
            command, stdin=source, stdout=subprocess.PIPE, stderr=errors
        ) as tuner:
            try:
                for line in tuner.stdout or ():
                    event = json.loads(line.decode(errors="replace"))
                    if progress:
                        _show(event)
                    if event["event"] == "result":
                        results.append(event)
            except BaseException:
                tuner.kill()  # the database already holds all that was measured
                raise
        errors.seek(0)
        _check(tuner.returncode, errors.read().decode(errors="replace"))
    return results
