"""Turns some nodes of a graph into a module."""

import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch

from stride0.torch_front.module import ELEMENTS, Extent, Module, UnsupportedError, Value, shape_of
from stride0.torch_front.rules import FILLS, RULES, VIEWS, Site, example
from stride0.torch_front.symbols import Node, Symbols

_NUMBERS = {
    torch.SymInt: torch.int64,
    torch.SymFloat: torch.float64,
    int: torch.int64,
    float: torch.float64,
}


def name_of(node: Node) -> str:
    """Such as `add.Tensor`. A part of an op's result has the op's name."""
    if node.target is operator.getitem:
        return name_of(node.args[0])
    if node.op != "call_function":
        return ""
    return str(node.target).removeprefix("aten.").removesuffix(".default")


def is_view(node: Node) -> bool:
    return name_of(node) in VIEWS


def is_reshape(node: Node) -> bool:
    return name_of(node) in ("view", "_unsafe_view")


def is_fill(node: Node) -> bool:
    return name_of(node) in FILLS


def _check(tensor: Any) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise UnsupportedError(f"it takes or gives a {type(tensor).__name__}")
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise UnsupportedError("it is not on dense tensors on the CPU")
    if tensor.dtype not in ELEMENTS or tensor.is_neg():
        raise UnsupportedError(f"it is on {tensor.dtype}")


def _arguments_of(node: Node) -> list[Any]:
    """In the schema's order, with its defaults."""
    return [
        node.args[index] if index < len(node.args) else node.kwargs.get(own.name, own.default_value)
        for index, own in enumerate(node.target._schema.arguments)
    ]


class Translation:
    def __init__(
        self,
        nodes: Sequence[Node],
        inlined: Collection[Node],
        symbols: Symbols,
        inputs: Iterable[Node] = (),
    ) -> None:
        """Computes `nodes`, and those of `inlined` that they need. Any other becomes an input.

        Extents are read from the shapes of `inputs` where they can be.
        """
        self._inlined = inlined
        self._symbols = symbols
        self._module = Module(self._extent)
        self._values: dict[Node, Any] = {}
        self.inputs: list[Node] = []
        for node in inputs:
            self.value(node)
        for node in nodes:
            self._values[node] = self._computed(node)

    def text(self, outputs: Iterable[Node]) -> str:
        return self._module.text([self._values[node] for node in outputs])

    def value(self, node: Node) -> Any:
        if node not in self._values:
            self._values[node] = (
                self._computed(node) if node in self._inlined else self._input(node)
            )
        return self._values[node]

    def _extent(self, extent: Extent) -> Value:
        value: Value = self.value(self._symbols.node_for(extent))
        return value

    def _input(self, node: Node) -> Value:
        own = node.meta.get("val")
        self.inputs.append(node)
        if dtype := _NUMBERS.get(type(own)):
            return self._module.argument((), dtype)
        _check(own)
        return self._module.argument(shape_of(own), own.dtype)

    def _computed(self, node: Node) -> Any:
        if node.target is operator.getitem:
            return self.value(node.args[0])[node.args[1]]
        if name_of(node) not in RULES:
            raise UnsupportedError("stride0 has no rule for it")
        result = example(node)
        several = isinstance(result, tuple | list)
        parts = result if several else [result]
        for part in parts:
            _check(part)
        site = Site(self._module, parts[0], self.value)
        values = RULES[name_of(node)](site, *_arguments_of(node))
        if not several:
            return self._module.convert(values, result.dtype)
        if any(user.users and values[user.args[1]] is None for user in node.users):
            raise UnsupportedError("its indices are needed")
        return [
            own and self._module.convert(own, part.dtype)
            for own, part in zip(values, parts, strict=True)
        ]
