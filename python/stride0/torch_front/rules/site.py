"""What a rule works with. It takes a Site, and then the op's arguments in their order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from stride0.torch_front.module import (
    Extent,
    Module,
    Shape,
    UnsupportedError,
    Value,
    extent_of,
    shape_of,
)


@dataclass
class Site:
    """One use of an op. Its arguments are the graph's nodes, or constants."""

    m: Module
    result: Any  # a fake tensor, or the first of several
    value: Callable[[Any], Any]  # of a node

    @property
    def shape(self) -> Shape:
        return shape_of(self.result)

    @property
    def wide(self) -> Any:
        """The type that PyTorch computes the result in."""
        return widened(self.result.dtype)

    def operand(self, argument: Any, dtype: Any = None) -> Value:
        """In the result's shape."""
        dtype = dtype or self.wide
        if not isinstance(argument, torch.fx.Node):
            if not isinstance(argument, int | float):
                raise UnsupportedError(f"it has an operand of type {type(argument).__name__}")
            return self.m.expand(self.m.constant(argument, dtype), self.shape)
        value = self.value(argument)
        if value.shape and dtype == self.wide:  # a tensor first takes the result's type
            value = self.m.convert(value, self.result.dtype)
        return self.m.expand(self.m.convert(value, dtype), self.shape)

    def map(self, name: str, *arguments: Any) -> Value:
        return self.m.map(
            name, *(a if isinstance(a, Value) else self.operand(a) for a in arguments)
        )


Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}
# These compute nothing: their results are views, or follow from shapes.
VIEWS: set[str] = set()
FILLS: set[str] = set()
# Worth a call even where nothing else is beside them.
HEAVY = {"gelu", "max_pool2d_with_indices", "var_mean.correction"}


def rule(*names: str, kind: set[str] | None = None) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        if kind is not None:
            kind.update(names)
        return function

    return register


def widened(dtype: Any) -> Any:
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def example(argument: Any) -> Any:
    return argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument


def extent(argument: Any) -> Extent:
    return extent_of(example(argument))


def axis_in(value: Value, axis: int) -> int:
    if not value.shape:
        raise UnsupportedError("it takes an axis of a scalar")
    return axis % len(value.shape)
