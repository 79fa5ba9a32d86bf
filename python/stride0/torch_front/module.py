"""Writes StableHLO for tensors whose extents are PyTorch's symbolic integers."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import sympy
import torch

from stride0.arrays import TYPE_NAMES
from stride0.locations import Origin

# An int, or a SymPy expression.
Extent = Any
Shape = tuple[Extent, ...]
ELEMENTS = {
    getattr(torch, TYPE_NAMES[element]): element
    for element in (
        *("i1", "i8", "i16", "i32", "i64", "ui8", "f16", "bf16", "f32", "f64"),
        *("complex<f32>", "complex<f64>"),
    )
}


class UnsupportedError(Exception):
    """Says why an op is left to PyTorch."""


def check_tensor(tensor: Any) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise UnsupportedError(f"it takes or gives a {type(tensor).__name__}")
    if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_nested:
        raise UnsupportedError("it is not on dense tensors on the CPU")
    if tensor.is_neg() or tensor.is_conj():
        raise UnsupportedError("it is on a view that negates or conjugates")
    if tensor.dtype not in ELEMENTS:
        raise UnsupportedError(f"it is on {tensor.dtype}")


def extent_of(size: Any) -> Extent:
    expression = size.node.expr if isinstance(size, torch.SymInt) else size
    return int(expression) if isinstance(expression, sympy.Integer) else expression


def shape_of(tensor: Any) -> Shape:
    return tuple(map(extent_of, tensor.shape))


def with_axis(shape: Sequence[Extent], axis: int, *extents: Extent) -> Shape:
    """With any number of extents in the place of one."""
    return (*shape[:axis], *map(extent_of, extents), *shape[axis:][1:])


def is_static(shape: Sequence[Extent]) -> bool:
    return all(isinstance(extent, int) for extent in shape)


def integers(name: str, values: Sequence[int]) -> str:
    return f"{name} = array<i64{': ' if values else ''}{', '.join(map(str, values))}>"


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    dtype: Any

    @property
    def type(self) -> str:
        extents = "".join(f"{n}x" if isinstance(n, int) else "?x" for n in self.shape)
        return f"tensor<{extents}{ELEMENTS[self.dtype]}>"


def _op_text(name: str, operands: Sequence[Value], attributes: Sequence[str], body: str) -> str:
    """Up to the types of its results."""
    names, types = (", ".join(getattr(v, part) for v in operands) for part in ("name", "type"))
    dialect = "" if "." in name else "stablehlo."
    return f'"{dialect}{name}"({names}) {body} {{{", ".join(attributes)}}} : ({types})'


class Module:
    def __init__(self, find_extent: Callable[[Extent], Value]) -> None:
        """`find_extent` gives an argument for an extent that follows from no tensor argument."""
        self._find_extent = find_extent
        self._arguments: list[Value] = []
        self._lines: list[str] = []
        self._origins: list[Origin] = []  # of the first lines
        self.functions: dict[str, None] = {}  # the texts of those that `main` names
        self._known: dict[Hashable, Value] = {}

    def argument(self, shape: Shape, dtype: Any) -> Value:
        self._arguments.append(Value(f"%arg{len(self._arguments)}", shape, dtype))
        return self._arguments[-1]

    def attribute_to(self, origin: Origin) -> None:
        """The ops that have been written since the last time."""
        self._origins += [origin] * (len(self._lines) - len(self._origins))

    def origins_in(self, text: str) -> list[Origin]:
        """For each line of what `text` has given."""
        origins: list[Origin] = [None]
        for op, origin in zip(self._lines, self._origins, strict=False):
            origins += [*[None] * op.count("\n"), origin]
        return origins + [None] * (text.count("\n") + 1 - len(origins))

    def text(self, results: Sequence[Value]) -> str:
        arguments = ", ".join(f"{value.name}: {value.type}" for value in self._arguments)
        types = ", ".join(value.type for value in results)
        end = f"return {', '.join(value.name for value in results)} : {types}"
        return (
            "\n  ".join([f"func.func @main({arguments}) -> ({types}) {{", *self._lines, end])
            + "\n}\n"
            + "".join(self.functions)
        )

    def op(
        self,
        name: str,
        operands: Sequence[Value],
        shape: Shape,
        dtype: Any,
        *attributes: str,
        body: str = "",
    ) -> Value:
        result = Value(f"%{len(self._lines)}", shape, dtype)
        text = f"{_op_text(name, operands, attributes, body)} -> {result.type}"
        if (text, shape) not in self._known:
            self._known[text, shape] = result
            self._lines.append(f"{result.name} = {text}")
        return self._known[text, shape]

    def op_with_results(
        self,
        name: str,
        operands: Sequence[Value],
        shape: Shape,
        dtypes: Sequence[Any],
        *attributes: str,
        body: str = "",
    ) -> list[Value]:
        """All have one shape."""
        group = f"%{len(self._lines)}"
        results = [Value(f"{group}#{i}", shape, dtype) for i, dtype in enumerate(dtypes)]
        text, types = _op_text(name, operands, attributes, body), ", ".join(v.type for v in results)
        self._lines.append(f"{group}:{len(results)} = {text} -> ({types})")
        return results

    def filled(self, number: Any, like: Value) -> Value:
        return self.expand(self.constant(number, like.dtype), like.shape)

    def iota(self, shape: Shape, axis: int, dtype: Any = torch.int64) -> Value:
        along = f"iota_dimension = {axis} : i64"
        return self.op("dynamic_iota", [self.vector(shape)], shape, dtype, along)

    def require_all(self, conditions: Value, message: str) -> None:
        self.require(self.reduce("and", conditions, True, range(len(conditions.shape))), message)

    def constant(self, number: Any, dtype: Any) -> Value:
        """Rounded as PyTorch does."""
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            wide = {float: torch.float64, complex: torch.complex128}.get(type(number), torch.int64)
            own = torch.tensor([number], dtype=wide, device="cpu").to(dtype)
            data = bytes(own.view(torch.uint8).tolist())
        literal = str(bool(number)).lower() if dtype == torch.bool else f'"0x{data.hex()}"'
        return self.op(
            "constant", [], (), dtype, f"value = dense<{literal}> : tensor<{ELEMENTS[dtype]}>"
        )

    def require(self, condition: Value, message: str) -> None:
        """The call is refused unless this scalar is true."""
        self._lines.append(
            f"stablehlo.custom_call @shape_assertion({condition.name}) "
            f'{{error_message = "{message}"}} : (tensor<i1>) -> ()'
        )

    def _measured(self, extent: Extent) -> Value | None:
        if isinstance(extent, int | sympy.Integer):
            return self.constant(int(extent), torch.int64)
        for argument in self._arguments:
            if extent in argument.shape:
                axis = f"dimension = {argument.shape.index(extent)} : i64"
                size = self.op("get_dimension_size", [argument], (), torch.int32, axis)
                return self.convert(size, torch.int64)
        return None

    def extent(self, extent: Extent) -> Value:
        """As a scalar."""
        if found := self._measured(extent):
            return found
        names = {
            sympy.Add: "add",
            sympy.Mul: "multiply",
            sympy.Max: "maximum",
            sympy.Min: "minimum",
        }
        if name := names.get(type(extent)):
            return reduce(lambda a, b: self.map(name, a, b), map(self.extent, extent.args))
        if extent.is_Pow and extent.exp.is_Integer and extent.exp > 0:
            return reduce(
                lambda a, b: self.map("multiply", a, b),
                [self.extent(extent.base)] * int(extent.exp),
            )
        return self._find_extent(extent)

    def vector(self, extents: Sequence[Extent]) -> Value:
        if is_static(extents):
            value = f"value = dense<{list(extents) or ''}> : tensor<{len(extents)}xi64>"
            return self.op("constant", [], (len(extents),), torch.int64, value)
        return self.concatenate(
            [self.reshape(self.extent(n), (1,)) for n in extents], 0, (len(extents),)
        )

    def _alike(self, operands: Sequence[Any]) -> list[Value]:
        """A number takes the type and the shape of the last value."""
        like = next(own for own in reversed(operands) if isinstance(own, Value))
        return [own if isinstance(own, Value) else self.filled(own, like) for own in operands]

    def map(self, name: str, *operands: Any, dtype: Any = None) -> Value:
        values = self._alike(operands)
        return self.op(name, values, values[-1].shape, dtype or values[-1].dtype)

    def compare(self, direction: str, a: Value, b: Any) -> Value:
        attribute = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
        return self.op("compare", self._alike([a, b]), a.shape, torch.bool, attribute)

    def convert(self, value: Value, dtype: Any) -> Value:
        return value if value.dtype == dtype else self.map("convert", value, dtype=dtype)

    def expand(self, value: Value, shape: Shape) -> Value:
        """PyTorch has no symbol for an extent of 1, so it is known which axes expand."""
        if value.shape == shape:
            return value
        first = len(shape) - len(value.shape)
        axes = integers("broadcast_dimensions", range(first, len(shape)))
        if is_static(shape) and is_static(value.shape):
            return self.op("broadcast_in_dim", [value], shape, value.dtype, axes)
        kept = [axis for axis, extent in enumerate(value.shape) if extent == shape[first + axis]]
        operands = [value, self.vector(shape)]
        known = integers("known_nonexpanding_dimensions", kept)
        return self.op("dynamic_broadcast_in_dim", operands, shape, value.dtype, axes, known)

    def reshape(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        if is_static(shape):
            return self.op("reshape", [value], shape, value.dtype)
        return self.op("dynamic_reshape", [value, self.vector(shape)], shape, value.dtype)

    def flatten(self, value: Value) -> Value:
        return self.reshape(value, (extent_of(math.prod(value.shape)),))

    def along(self, vector: Value, axis: int, shape: Shape) -> Value:
        """Expands a vector that lies along one axis."""
        ones = [1] * (len(shape) - 1 - axis % len(shape))
        return self.expand(self.reshape(vector, (*vector.shape, *ones)), shape)

    def move_axis(self, value: Value, axis: int, place: int) -> Value:
        order = list(range(len(value.shape)))
        order.insert(place % len(order), order.pop(axis))
        return self.transpose(value, order)

    def reverse(self, value: Value, axes: Sequence[int]) -> Value:
        return self.op("reverse", [value], value.shape, value.dtype, integers("dimensions", axes))

    def untranspose(self, value: Value, order: Sequence[int]) -> Value:
        """Its axes stand for those in `order`, and are sorted by that."""
        return self.transpose(value, sorted(range(len(order)), key=order.__getitem__))

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return value
        shape = tuple(value.shape[axis] for axis in order)
        return self.op("transpose", [value], shape, value.dtype, integers("permutation", order))

    def narrow(
        self, value: Value, axis: int, start: Extent, length: Extent, step: int = 1
    ) -> Value:
        rank, limit = len(value.shape), start + (length - 1) * step + 1 if length != 0 else start
        lists = ([0] * rank, start), (value.shape, limit), ([1] * rank, step)
        operands = [value, *(self.vector(with_axis(others, axis, own)) for others, own in lists)]
        shape = with_axis(value.shape, axis, length)
        return self.op("real_dynamic_slice", operands, shape, value.dtype)

    def concatenate(self, values: Sequence[Value], axis: int, shape: Shape | None = None) -> Value:
        shape = shape or with_axis(values[0].shape, axis, sum(own.shape[axis] for own in values))
        return self.op("concatenate", values, shape, values[0].dtype, f"dimension = {axis} : i64")

    def body(self, name: str, dtype: Any) -> str:
        """A region that applies one op to two scalars. Without one, it gives the second."""
        own = Value("", (), dtype).type
        work = f"%c = stablehlo.{name} %a, %b : {own} stablehlo.return %c : {own}"
        work = work if name else f"stablehlo.return %b : {own}"
        return f"({{ ^bb0(%a: {own}, %b: {own}): {work} }})"

    def reduce(self, name: str, value: Value, start: Any, axes: Sequence[int]) -> Value:
        shape = tuple(extent for axis, extent in enumerate(value.shape) if axis not in axes)
        operands = [value, self.constant(start, value.dtype)]
        body = self.body(name, value.dtype)
        return self.op(
            "reduce", operands, shape, value.dtype, integers("dimensions", axes), body=body
        )
