"""Checks a case's runs, with its tensors in device memory."""

import ast
import json
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

from calls import REFUSED, CallError, DeviceResult, Function, Shape, Tensor, load
from driver import the_device
from elements import ELEMENTS, Element, Tolerance, WrongValues, compare
from jobs import Outcome, describe

Array = tuple[Element, Shape, bytes]


def parse_npy(data: bytes) -> Array:
    start = 10 if data[6] == 1 else 12
    end = start + int.from_bytes(data[8:start], "little")
    header = ast.literal_eval(data[start:end].decode())
    for element in ELEMENTS.values():
        if element.npy[1:] == header["descr"].lstrip("<|") and not header["fortran_order"]:
            return element, header["shape"], data[end:]
    raise ValueError(f"cannot read an array with the header {header}")


def arrays_in(run: zipfile.Path, stem: str) -> list[Array]:
    arrays: list[Array] = []
    while (path := run / f"{stem}{len(arrays)}.npy").exists():
        arrays.append(parse_npy(path.read_bytes()))
    return arrays


def results_of(function: Function, inputs: list[Array]) -> list[DeviceResult]:
    arguments = [Tensor(*array, i not in function.host_arguments) for i, array in enumerate(inputs)]
    results = [DeviceResult(*result) for result in function.result_types(arguments)]
    function.bind([*arguments, *results], the_device().stream)()
    the_device().synchronise()
    return results


def check_run(function: Function, run: zipfile.Path, stated: Tolerance | None) -> None:
    must_be_refused = (run / "refused").exists()
    try:
        results = results_of(function, arrays_in(run, "in"))
    except CallError as error:
        if must_be_refused and error.status == REFUSED:
            return
        raise
    if must_be_refused:
        raise ValueError(f"the call should be refused: {(run / 'refused').read_text().strip()}")
    expected = arrays_in(run, "out")
    for i, (result, (element, shape, data)) in enumerate(zip(results, expected, strict=True)):
        if (result.element, result.shape) != (element, shape):
            raise ValueError(
                f"out{i} is {result.element.torch}{result.shape}, expected {element.torch}{shape}"
            )
        tolerance = stated or Tolerance(relative=element.graph_tolerance)
        compare(f"out{i}", element, result.take(), data, tolerance)


@cache
def archive_of(folder: Path) -> zipfile.Path:
    return zipfile.Path(folder / "runs.zip")


def check_case(folder: Path, index: dict[str, Any], name: str) -> Outcome:
    entry, case = index[name], archive_of(folder) / name
    function = load(folder / entry["library"])[entry["function"]]
    path = case / "tolerance.json"
    tolerance = Tolerance(**json.loads(path.read_text())) if path.exists() else None
    runs = [run for run in case.iterdir() if run.name.startswith("run")]
    outcome: Outcome = {} if runs else {"failure": "the case has no run"}
    for run in runs:
        try:
            check_run(function, run, tolerance)
        except Exception as error:
            if not (entry["may_differ"] and isinstance(error, WrongValues)):
                return {"failure": f"{run.name}: {describe(error)}"}
            outcome["known"] = str(error)
    return outcome
