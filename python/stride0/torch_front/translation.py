"""Turns some nodes of a graph into a module."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from stride0.locations import Origin, origin, with_origins
from stride0.torch_front.conversions import cast
from stride0.torch_front.layouts import hint, shape_and_strides
from stride0.torch_front.module import (
    Extent,
    Module,
    UnsupportedError,
    Value,
    check_tensor,
    shape_of,
)
from stride0.torch_front.nodes import Node, name_of, tensors_of
from stride0.torch_front.rules import COMPLEX, DECOMPOSED, RULES, VIEWS, Site, arguments_of, example
from stride0.torch_front.symbols import Symbols

_NUMBERS = {
    torch.SymInt: torch.int64,
    torch.SymFloat: torch.float64,
    int: torch.int64,
    float: torch.float64,
}


def _origin_of(node: Node) -> Origin:
    """The innermost frame outside PyTorch, or else the innermost."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0] + "/")]
    return origin(*(own or frames)[-1]) if frames else None


class Translation:
    def __init__(
        self, nodes: Sequence[Node], symbols: Symbols, inputs: Iterable[Node] = ()
    ) -> None:
        """Computes `nodes`, which are in the graph's order. Any other becomes an input.

        Extents are read from the shapes of `inputs` where they can be.
        """
        self._symbols = symbols
        self._module = Module(self._extent)
        self._values: dict[Node, Any] = {}
        self.inputs: list[Node] = []
        for node in inputs:
            self.value(node)
        for node in nodes:
            self._values[node] = self._computed(node)
            self._module.attribute_to(_origin_of(node))

    def text(self, outputs: Iterable[Node]) -> str:
        return self._module.text([self._values[node] for node in outputs])

    def located(self, text: str) -> Callable[[], str]:
        return partial(with_origins, text, self._module.origins_in(text))

    def value(self, node: Node) -> Any:
        if node not in self._values:
            self._values[node] = self._input(node)
        return self._values[node]

    def _extent(self, extent: Extent) -> Value:
        value: Value = self.value(self._symbols.node_for(extent))
        return value

    def _input(self, node: Node) -> Value:
        own = node.meta.get("val")
        self.inputs.append(node)
        if dtype := _NUMBERS.get(type(own)):
            return self._module.argument((), dtype)
        check_tensor(own)
        for size in own.shape:
            hint(size)
        return self._module.argument(shape_of(own), own.dtype)

    def _computed(self, node: Node) -> Any:
        if node.target is operator.getitem:
            return self.value(node.args[0])[node.args[1]]
        if name_of(node).split(".")[0] in DECOMPOSED:
            raise UnsupportedError("with these types and numbers, its pieces may differ from eager")
        if name_of(node) not in RULES:
            raise UnsupportedError("stride0 has no rule for it")
        result = example(node)
        several = isinstance(result, tuple | list)
        parts = result if several else [result]
        for part in parts:
            check_tensor(part)
        tensors = [own for each in (node, *node.all_input_nodes) for own in tensors_of(each)]
        if any(own.is_complex() for own in tensors) and name_of(node) not in COMPLEX | VIEWS:
            raise UnsupportedError("it is on complex numbers")
        needed = [own.args[1] for own in node.users if own.target is operator.getitem and own.users]
        site = Site(self._module, parts[0], self.value, needed)
        values = RULES[name_of(node)](
            site, *arguments_of(node.target, node.args, node.kwargs).values()
        )
        if not several:
            return cast(self._module, values, result.dtype)
        return [
            cast(self._module, own, part.dtype) for own, part in zip(values, parts, strict=True)
        ]


def _shapes_of(inputs: Iterable[Node], outputs: Iterable[Node]) -> str:
    """As `--shapes` takes them."""

    def spell(own: Any, is_input: bool) -> str:
        if isinstance(own, torch.Tensor):
            shape, strides = ("x".join(map(str, sizes)) for sizes in shape_and_strides(own))
            # The host may read an integer scalar, so it needs some value.
            is_integer = is_input and not own.is_floating_point() and not own.is_complex()
            return f"{shape}/{strides}" if shape else "=1" if is_integer else "scalar"
        return "scalar" if isinstance(own, float | torch.SymFloat) else f"={hint(own)}"

    results = (f"out={spell(example(node), False)}" for node in outputs)
    return ",".join([*(spell(example(node), True) for node in inputs), *results])


class Source(NamedTuple):
    text: str
    inputs: list[Node]
    shapes: str
    located: Callable[[], str]


def source_of(nodes: Sequence[Node], outputs: Sequence[Node], symbols: Symbols) -> Source:
    # The first pass finds the tensors, whose shapes the second can then read.
    found = Translation(nodes, symbols).inputs
    own = Translation(nodes, symbols, [n for n in found if isinstance(example(n), torch.Tensor)])
    text = own.text(outputs)
    return Source(text, own.inputs, _shapes_of(own.inputs, outputs), own.located(text))
