"""The workloads' arguments, and their results on the device against the CPU's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calls import POISON, DeviceResult, Function, Shape, Tensor, load
from driver import the_device
from elements import Tolerance, compare, random_block
from jobs import Outcome, describe

OURS = "stride0"


def cpu_results(function: Function, arguments: list[Tensor]) -> list[bytearray]:
    results = [Tensor(*result, POISON[:1], False) for result in function.result_types(arguments)]
    function.bind([*arguments, *results])()
    return [result.data for result in results]


@dataclass(frozen=True)
class Workloads:
    index: dict[str, Any]
    reference: Path
    builds: dict[str, Path]  # by their labels; the first is OURS

    def shapes(self, name: str, size: str) -> list[Shape]:
        texts = self.index[name]["shapes"][size].split(",")
        return [() if text == "scalar" else tuple(map(int, text.split("x"))) for text in texts]

    def functions(self, name: str) -> dict[str, Function]:
        """A further build may lack some workloads."""
        return {who: load(path)[name] for who, path in self.builds.items() if name in load(path)}

    def arguments(self, name: str, size: str, on_device: bool) -> list[Tensor]:
        shapes = self.shapes(name, size)
        limit = shapes[0][0] if self.index[name]["suite"] == "indexed" else 128
        types = zip(self.functions(name)[OURS].arguments, shapes, strict=True)
        return [
            Tensor(element, shape, random_block(element, i, limit), on_device)
            for i, (element, shape) in enumerate(types)
        ]

    def arguments_read(self, name: str) -> list[int]:
        """Those whose values matter, and not only their shapes."""
        function = load(self.reference)[name]
        arguments = self.arguments(name, "odd", False)
        usual = cpu_results(function, arguments)

        def matters(i: int, old: Tensor) -> bool:
            zeros = Tensor(old.element, old.shape, b"\0", False)
            return cpu_results(function, [*arguments[:i], zeros, *arguments[i + 1 :]]) != usual

        return [i for i, argument in enumerate(arguments) if matters(i, argument)]

    def check(self, ulp: int, name_and_size: str) -> Outcome:
        """Each build makes a plain call, and then one from a graph, as when it is timed."""
        name, size = name_and_size.split()
        device, reference = the_device(), load(self.reference)[name]
        expected = cpu_results(reference, self.arguments(name, size, False))
        arguments = self.arguments(name, size, True)
        results = [
            DeviceResult(*result) for result in self.functions(name)[OURS].result_types(arguments)
        ]
        tolerance = Tolerance(ulp, signed_zeros=True)

        def check_results(prefix: str) -> None:
            for i, (result, data) in enumerate(zip(results, expected, strict=True)):
                compare(f"{prefix}out{i}", result.element, result.take(), data, tolerance)

        for who, function in self.functions(name).items():
            call = function.bind([*arguments, *results], device.stream)
            try:
                call()
                check_results("")
                if device.has_graphs:
                    device.capture([call])()
                    check_results("from a graph, ")
            except Exception as error:
                return {"failure": f"{who}: {describe(error)}"}
        return {}
