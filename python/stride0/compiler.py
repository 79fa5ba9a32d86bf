"""Compiling and tuning. Both run the `stride0` command, so a fault there cannot harm the caller."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

from stride0 import stored
from stride0._call import Function
from stride0.binding import Binding
from stride0.command import EXECUTABLE
from stride0.errors import CompileError
from stride0.parts import Parts
from stride0.server import check
from stride0.stored import Exported
from stride0.threads import compiling_threads

FilePath = str | os.PathLike[str]
Module = FilePath | bytes | bytearray | Exported
Shapes = str | Sequence[Sequence[int]]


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


def command_options(shapes: Iterable[Shapes], **named: object) -> list[str]:
    def spell(call: Shapes) -> str:
        if isinstance(call, str):
            return call
        return ",".join("x".join(map(str, shape)) or "scalar" for shape in call)

    calls: list[Any] = [shapes] if isinstance(shapes, str) else list(shapes)
    if any(isinstance(extent, int) for call in calls for extent in call):
        calls = [calls]  # one call's shapes, not a list of calls
    pairs = [*(("shapes", spell(call)) for call in calls), *named.items()]
    return [
        f"--{name}={os.fspath(value) if isinstance(value, os.PathLike) else value}"
        for name, value in pairs
        if value is not None
    ]


@dataclass(frozen=True)
class Recipe:
    """What a function is built from, beside a database and recorded calls."""

    argument: str
    text: bytes
    label: str
    function: str | None
    target: str
    options: tuple[str, ...]
    is_lazy: bool = False  # a variant is compiled only once a call needs it
    # Gives the text with its Python lines. With them, any edit would miss the cache.
    located: Callable[[], str] | None = field(default=None, compare=False)

    @property
    def fma(self) -> bool:
        return "--fma=True" in self.options


compiled_functions: WeakSet[Function] = WeakSet()


def build(
    recipe: Recipe, db: FilePath | None, calls: FilePath | None, jobs: int | None = None
) -> Function:
    options = [
        *recipe.options,
        *command_options((), function=recipe.function, target=recipe.target),
    ]
    paths = {name: file for name, file in (("db", db), ("calls", calls)) if file}
    threads = compiling_threads() if recipe.is_lazy else 0
    parts = Parts.of([recipe.argument, *options], recipe.text, paths, threads, jobs)
    description = parts.description
    return Binding(description, description["target"], parts, parts.tables.entries()).function()


def _function_of(
    recipe: Recipe, db: FilePath | None, calls: FilePath | None = None, jobs: int | None = None
) -> Function:
    try:
        function = build(recipe, db or None, calls, jobs)
    except CompileError:
        if recipe.located is None:
            raise
        located = replace(recipe, argument="-", text=recipe.located().encode())
        try:
            function = build(located, db or None, calls, jobs)
        except CompileError as error:
            raise error from None
    function._adapter.recipe = recipe
    function._adapter.compile_alike = partial(compile, target=recipe.target, db=db, fma=recipe.fma)
    return function


def _label(name: str) -> str:
    return re.sub(r"\W", "_", name)[:64]


def compile_for_a_front(
    text: str,
    name: str,
    shapes: Iterable[Shapes],
    *,
    db: FilePath | None,
    variants: int,
    fma: bool = False,
    located: Callable[[], str] | None = None,
    jobs: int | None = None,
) -> Function:
    options = tuple(command_options(shapes, variants=variants, fma=fma or None))
    recipe = Recipe("-", text.encode(), _label(name), None, "host", options, True, located)
    function = _function_of(recipe, db, jobs=jobs)
    compiled_functions.add(function)
    return function


def compile(
    module: Module,
    *,
    function: str | None = None,
    target: str = "host",
    db: FilePath | None = None,
    shapes: Iterable[Shapes] = (),
    calls: FilePath | None = None,
    variants: int | None = None,
    fma: bool = False,
) -> Function:
    """Compiles a module to a callable that accepts every valid shape.

    `module` is MLIR text, a JAX export, or a file or bytes that hold text, bytecode, a StableHLO
    portable artifact or a serialized export.

    `db` holds tuned schedules. `shapes` lists calls to specialise for, and `calls` is a file of
    them from `record`; other likely calls get at most `variants` kernels. `fma` rounds a * b + c
    once. The result is cached in $STRIDE0_CACHE, or else in ~/.cache/stride0.
    """
    argument, text, exported = _source(module)
    name = getattr(exported, "fun_name", "module" if argument == "-" else Path(argument).stem)
    options = tuple(command_options(shapes, variants=variants, fma=fma or None))
    if exported is not None:
        text = stored.text_without_lines(exported).encode()
    located = exported.mlir_module if exported else None
    if text.startswith(stored.BYTECODE_MAGIC) and "jax" in sys.modules:  # which may be newer
        located = partial(stored.read_bytecode, text, name)
    recipe = Recipe(argument, text, _label(name), function, target, options, located=located)
    compiled = _function_of(recipe, db, calls)
    compiled._adapter.exported = exported
    if exported is not None and len(exported.module_kept_var_idx) < len(exported.in_avals):
        # JAX leaves unused arguments out of the module.
        compiled = compiled._keeping(list(exported.module_kept_var_idx), len(exported.in_avals))
    compiled_functions.add(compiled)
    return compiled


_LEAST_SHOWN_SHARE = 0.02


def _show(event: dict[str, Any]) -> None:
    erase = "\r\033[K" if sys.stderr.isatty() else ""
    if event["event"] == "candidate" and erase:
        sys.stderr.write(f"{erase}{event['seconds_left']:.0f} s left: {event['schedule']}"[:80])
    elif event["event"] == "result":
        for call in event["calls"]:
            if event["share"] < _LEAST_SHOWN_SHARE and not call["faster"]:
                continue
            untuned = f"{call['untuned_ns'] / 1000:.4g}"
            gain = f"{untuned} -> {call['ns'] / 1000:.4g}"
            change = gain if call["faster"] else f"no change from {untuned}"
            subject = (
                f"{event['lines'] or event['work']}, {event['share']:.0%} of {event['function']}"
            )
            sys.stderr.write(f"{erase}{subject}: {change} us with '{call['schedule']}'\n")
    elif event["event"] == "done":
        more = "; the budget ran out before all was tuned" if event["waiting"] else ""
        sys.stderr.write(f"{erase}In {event['seconds']:.0f} s, {event['summary']}{more}\n")
    sys.stderr.flush()


def run_tuner(
    modules: list[str], text: bytes, shapes: Iterable[Shapes], progress: bool, **named: object
) -> list[dict[str, Any]]:
    results = []
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
        source.write(text)
        source.seek(0)
        command = [str(EXECUTABLE), "tune", *modules, "--json", *command_options(shapes, **named)]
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
                tuner.terminate()  # the database already holds all that was measured
                raise
        errors.seek(0)
        check(tuner.returncode, errors.read().decode(errors="replace"))
    return results


def tune(
    module: Module,
    db: FilePath,
    *,
    shapes: Iterable[Shapes] = (),
    calls: FilePath | None = None,
    budget: float = 60,
    function: str | None = None,
    target: str = "host",
    report: FilePath | None = None,
    progress: bool = True,
    fma: bool = False,
) -> list[dict[str, Any]]:
    """Tunes for `budget` seconds, adds to the database `db`, and returns each pattern's outcome."""
    argument, text, _ = _source(module)
    options = {"function": function, "target": target, "budget": budget, "report": report}
    return run_tuner(
        [argument], text, shapes, progress, db=db, calls=calls, fma=fma or None, **options
    )
