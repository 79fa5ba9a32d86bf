"""Recording, tuning and using the winners in one step."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from stride0._call import Function
from stride0.compiler import FilePath, Recipe, build, compiled_functions, run_tuner
from stride0.recording import record

_CALL = re.compile(r"^(?P<head>\d+\t\d+\t(?P<id>\w+)\t)(?P<shapes>\S+)", re.MULTILINE)


def _called_functions(calls: Path) -> dict[Recipe, list[Function]]:
    ids = {call["id"] for call in _CALL.finditer(calls.read_text(errors="replace"))}
    called = defaultdict(list)
    for function in list(compiled_functions):
        if function._adapter.id in ids:
            called[function._adapter.recipe].append(function)
    return called


def _add_constants(calls: Path, functions: Iterable[Function]) -> None:
    """With random numbers in their place, a loop might diverge, or never end."""
    constants = {own._adapter.id: own._adapter.constants for own in functions}

    def with_constants(call: re.Match[str]) -> str:
        tensors = re.findall(r"=\[.*?\]|[^,]+", call["shapes"])
        for place, value in constants.get(call["id"], {}).items():
            tensors[place] = f"={value!r}"
        return call["head"] + ",".join(tensors)

    calls.write_text(_CALL.sub(with_constants, calls.read_text(errors="replace")))


def _take_over(function: Function, tuned: Function, db: FilePath) -> None:
    function._become(tuned)
    binding = function._adapter
    binding.entries = tuned._adapter.entries
    binding.compile_alike = partial(binding.compile_alike, db=db)
    binding.codes.append(tuned._adapter.codes[-1])
    if binding.is_with_xla:  # what jax.jit has compiled already takes the new code too
        binding.offer_to_xla()


@contextmanager
def tuning(
    db: FilePath, *, budget: float = 60, report: FilePath | None = None, progress: bool = True
) -> Iterator[list[dict[str, Any]]]:
    """Tunes for the calls in the block, once it ends, and goes on with the winners.

    That covers what `jit`, `compile` and the backend of torch.compile have compiled. The winners
    are added to the database `db`. It gives a list, which then holds each pattern's outcome.
    """
    outcomes: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        calls = Path(folder, "calls")
        calls.touch()
        with record(calls):
            yield outcomes
        called = _called_functions(calls)
        _add_constants(calls, (functions[0] for functions in called.values()))
        sweeps = defaultdict(list)
        for number, recipe in enumerate(called):
            # Its lines are named after the file.
            name = f"{recipe.label}.mlir" if recipe.argument == "-" else Path(recipe.argument).name
            (module := Path(folder, str(number), name)).parent.mkdir()
            module.write_bytes(recipe.located().encode() if recipe.located else recipe.text)
            sweeps[recipe.function, recipe.target, recipe.fma or None].append(str(module))
        for (function_name, target, fma), modules in sweeps.items():
            share = budget * len(modules) / len(called)
            options = {
                "function": function_name,
                "target": target,
                "budget": share,
                "report": report,
            }
            outcomes += run_tuner(
                modules, b"", (), progress, db=db, calls=calls, fma=fma, **options
            )
        for recipe, functions in called.items():
            tuned = build(recipe, db, calls)
            for function in functions:
                _take_over(function, tuned, db)
