"""PyTorch's ops in StableHLO. A rule takes a Site, and then the op's arguments in their order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from stride0.torch_front.module import (
    Extent,
    Module,
    Shape,
    UnsupportedError,
    Value,
    extent_of,
    integers,
    is_static,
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


# Elementwise ops.


def _plain(name: str, floats_only: bool = False) -> Rule:
    def apply(s: Site, *operands: Any) -> Value:
        if floats_only and not s.wide.is_floating_point:
            raise UnsupportedError("it is on integers")
        return s.map(name, *operands)

    return apply


def _with_forms(name: str) -> list[str]:
    return [f"{name}.Tensor", f"{name}.Scalar"]


for _own, _name in {
    **{
        name: name
        for name in ("abs", "sqrt", "rsqrt", "log", "tanh", "tan", "atan2", "maximum", "minimum")
    },
    **{name: f"chlo.{name}" for name in ("erf", "erfc", "sinh", "cosh", "asin", "acos", "atan")},
    **{form: name for name in ("and", "or", "xor") for form in _with_forms(f"bitwise_{name}")},
    **dict.fromkeys(_with_forms("mul"), "multiply"),
    **dict.fromkeys(_with_forms("div"), "divide"),
    **dict.fromkeys(["clamp_min", "clamp_min.Tensor"], "maximum"),
    **dict.fromkeys(["clamp_max", "clamp_max.Tensor"], "minimum"),
    "neg": "negate",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "log1p": "log_plus_one",
    "sigmoid": "logistic",
    "sin": "sine",
    "cos": "cosine",
    "bitwise_not": "not",
}.items():
    RULES[_own] = _plain(_name)
for _own, _name in {
    "floor": "floor",
    "ceil": "ceil",
    "round": "round_nearest_even",
    "pow.Tensor_Tensor": "power",
    "pow.Scalar": "power",
}.items():
    RULES[_own] = _plain(_name, floats_only=True)


def _sum_or_difference(name: str) -> Rule:
    return lambda s, a, b, alpha: s.map(name, a, b if alpha == 1 else s.map("multiply", b, alpha))


def _comparison(direction: str) -> Rule:
    def apply(s: Site, *sides: Any) -> Value:
        # A symbolic number counts as any other of its kind.
        kinds = [
            0 if isinstance(v, torch.SymInt) else 0.0 if isinstance(v, torch.SymFloat) else v
            for v in map(example, sides)
        ]
        common = torch.result_type(*kinds)
        if common == torch.bool:
            common = torch.uint8
        if not common.is_floating_point and any(
            isinstance(n, int) and not torch.iinfo(common).min <= n <= torch.iinfo(common).max
            for n in sides
        ):
            raise UnsupportedError("it compares with a number that its type cannot hold")
        return s.m.compare(direction, *(s.operand(side, common) for side in sides))

    return apply


def _logical(name: str) -> Rule:
    return lambda s, *operands: s.m.map(name, *(s.operand(a, torch.bool) for a in operands))


rule(*_with_forms("add"))(_sum_or_difference("add"))
rule(*_with_forms("sub"))(_sum_or_difference("subtract"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(*_with_forms(_name))(_comparison(_name.upper()))
for _name in ("and", "or", "xor", "not"):
    rule(f"logical_{_name}")(_logical(_name))
rule("relu")(lambda s, x: s.map("maximum", x, 0))
rule("reciprocal")(lambda s, x: s.map("divide", 1, x))
rule("clone")(lambda s, x, memory_format: s.value(x))
rule("copy")(lambda s, old, new, non_blocking: s.operand(new, s.result.dtype))
rule("_to_copy", "prims.convert_element_type")(lambda s, x, *_: s.value(x))
rule("where.self")(lambda s, pick, a, b: s.map("select", s.operand(pick, torch.bool), a, b))


@rule("clamp", "clamp.Tensor")
def _clamp(s: Site, x: Any, low: Any, high: Any) -> Value:
    value = s.operand(x) if low is None else s.map("maximum", x, low)
    return value if high is None else s.map("minimum", value, high)


@rule("pow.Tensor_Scalar")
def _power(s: Site, x: Any, exponent: Any) -> Value:
    """PyTorch has the same short cuts."""
    if exponent in (1, 2, 3):
        value = s.operand(x)
        for _ in range(int(exponent) - 1):
            value = s.map("multiply", value, x)
        return value
    if not s.wide.is_floating_point:
        raise UnsupportedError("it is on integers")
    if exponent in (-1, -2):
        return s.map("divide", 1, _power(s, x, -exponent))
    if exponent in (0.5, -0.5):
        return s.map("sqrt" if exponent > 0 else "rsqrt", x)
    return s.map("power", x, exponent)


# The fourth root of the normal distribution's tail, from tools/fit_polynomials.py.
_TAIL_ROOT = (
    0.840896398, -0.167733268, -0.0502021886, 0.00466060269, 0.0037822012, -2.62633121e-05,
    -0.000310664271, 5.90112364e-05, -3.44358618e-06,
)  # fmt: skip
_TAIL_END = 5.5


def _single_gelu(s: Site, x: Value) -> Value:
    """max(x, 0) - |x| tail(|x|) is as accurate as PyTorch's, for half the arithmetic of `erf`."""
    size = s.map("abs", x)
    size = s.map("select", s.m.compare("LT", size, s.operand(_TAIL_END)), size, 0)
    square = s.map("multiply", size, size)
    # Two terms a step, which shortens the chain of ops that wait for each other.
    tail = s.operand(_TAIL_ROOT[-1])
    for power in (6, 4, 2, 0):
        pair = s.map("add", s.map("multiply", size, _TAIL_ROOT[power + 1]), _TAIL_ROOT[power])
        tail = s.map("add", s.map("multiply", tail, square), pair)
    for _ in range(2):
        tail = s.map("multiply", tail, tail)
    positive = s.map("select", s.m.compare("LT", x, s.operand(0)), 0, x)
    return s.map("subtract", positive, s.map("multiply", size, tail))


@rule("gelu")
def _gelu(s: Site, argument: Any, approximate: str) -> Value:
    x = s.operand(argument)
    if approximate == "tanh":
        cube = s.map("multiply", _power(s, argument, 3), 0.044715)
        step = s.map("tanh", s.map("multiply", s.map("add", x, cube), math.sqrt(2 / math.pi)))
    elif s.wide == torch.float32:
        return _single_gelu(s, x)
    else:
        step = s.map("chlo.erf", s.map("multiply", x, math.sqrt(0.5)))
    return s.map("multiply", s.map("multiply", x, 0.5), s.map("add", step, 1))


# Tensors that follow from shapes.

rule("full", "full_like", kind=FILLS)(lambda s, like, number, *_: s.operand(number, s.result.dtype))
rule("scalar_tensor", kind=FILLS)(lambda s, number, *_: s.operand(number, s.result.dtype))
rule("zeros", "zeros_like", "new_zeros", kind=FILLS)(lambda s, *_: s.operand(0))
rule("ones", "ones_like", "new_ones", kind=FILLS)(lambda s, *_: s.operand(1))


def _counting(s: Site, start: Any, step: Any) -> Value:
    if s.result.dtype.is_floating_point:
        raise UnsupportedError("it counts in floats")
    steps = s.m.op(
        "dynamic_iota", [s.m.vector(s.shape)], s.shape, s.wide, "iota_dimension = 0 : i64"
    )
    return s.map("add", s.map("multiply", steps, step), start)


rule("arange", kind=FILLS)(lambda s, *_: _counting(s, 0, 1))
rule("arange.start", kind=FILLS)(lambda s, start, *_: _counting(s, start, 1))
rule("arange.start_step", kind=FILLS)(lambda s, start, end, step, *_: _counting(s, start, step))

# Data movement.

rule("alias", "detach", kind=VIEWS)(lambda s, x: s.value(x))
rule("expand", kind=VIEWS)(lambda s, x, *_: s.m.expand(s.value(x), s.shape))
rule("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims", kind=VIEWS)(
    lambda s, x, *_: s.m.reshape(s.value(x), s.shape)
)
rule("t", kind=VIEWS)(lambda s, x: s.m.transpose(s.value(x), range(len(s.shape))[::-1]))


@rule("permute", kind=VIEWS)
def _permute(s: Site, x: Any, order: Sequence[int]) -> Value:
    return s.m.transpose(s.value(x), [axis % len(order) for axis in order])


@rule("transpose.int", kind=VIEWS)
def _transpose(s: Site, x: Any, a: int, b: int) -> Value:
    order = list(range(len(s.shape)))
    if order:
        order[a], order[b] = order[b], order[a]
    return s.m.transpose(s.value(x), order)


def _position(index: Any, size: Extent) -> Extent:
    """As in a Python slice."""
    own = extent(index or 0)
    if not isinstance(own, int) and not own.is_nonnegative and not own.is_negative:
        raise UnsupportedError("the sign of its start is unknown")
    return extent_of(sympy.Max(own + size, 0) if own < 0 else own and sympy.Min(own, size))


@rule("slice.Tensor", kind=VIEWS)
def _slice(s: Site, x: Any, axis: int, start: Any, end: Any, step: Any) -> Value:
    value = s.value(x)
    if not isinstance(step, int):
        raise UnsupportedError("its step is symbolic")
    axis = axis_in(value, axis)
    return s.m.narrow(value, axis, _position(start, value.shape[axis]), s.shape[axis], step)


@rule("select.int", kind=VIEWS)
def _select(s: Site, x: Any, axis: int, index: Any) -> Value:
    value = s.value(x)
    axis = axis_in(value, axis)
    return s.m.reshape(s.m.narrow(value, axis, _position(index, value.shape[axis]), 1), s.shape)


@rule("split.Tensor", "split_with_sizes", kind=VIEWS)
def _split(s: Site, x: Any, sizes: Any, axis: int) -> list[Value]:
    value = s.value(x)
    axis = axis_in(value, axis)
    lengths = [
        shape_of(part)[axis]
        for part in example(x).split(torch.fx.node.map_aggregate(sizes, example), axis)
    ]
    return [s.m.narrow(value, axis, sum(lengths[:i]), length) for i, length in enumerate(lengths)]


@rule("cat")
def _concatenate(s: Site, parts: Sequence[Any], axis: int) -> Value:
    values = [s.m.convert(s.value(part), s.result.dtype) for part in parts]
    # An empty vector goes with any shape.
    values = [value for value in values if len(value.shape) == len(s.shape)]
    return s.m.concatenate(values, axis % len(s.shape), s.shape)


@rule("embedding")
def _embedding(s: Site, table: Any, ids: Any, *_: Any) -> Value:
    m, rows, indices = s.m, s.value(table), s.m.convert(s.value(ids), torch.int64)
    low, high = (m.expand(m.extent(n), indices.shape) for n in (0, rows.shape[0]))
    within = m.map("and", m.compare("GE", indices, low), m.compare("LT", indices, high))
    m.require(within, "an index of an embedding is out of range")
    rank = len(indices.shape)
    numbers = (
        f"dimension_numbers = #stablehlo.gather<offset_dims = [{rank}], "
        f"collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = {rank}>"
    )
    operands = [rows, indices, m.vector((1, rows.shape[1]))]
    return m.op("dynamic_gather", operands, s.shape, rows.dtype, numbers)


# Reductions.


def _axes_of(value: Value, axes: Any) -> list[int]:
    """None and the empty list mean all."""
    rank = len(value.shape)
    axes = [axes] if isinstance(axes, int) else axes
    return sorted({axis % rank for axis in axes}) if axes and rank else list(range(rank))


def _count(m: Module, value: Value, axes: Sequence[int], less: Any = 0) -> Value:
    count = m.convert(m.extent(extent_of(math.prod(value.shape[a] for a in axes))), value.dtype)
    if not less:
        return count
    fewer = m.map("subtract", count, m.constant(less, value.dtype))
    return m.map("maximum", fewer, m.constant(0, value.dtype))


def _mean_of(m: Module, value: Value, axes: Sequence[int], less: Any = 0) -> Value:
    total = m.reduce("add", value, 0, axes)
    return m.map("divide", total, m.expand(_count(m, value, axes, less), total.shape))


def _reduction(name: str, start_for: Callable[[Any], Any]) -> Rule:
    def apply(s: Site, x: Any, axes: Any = None, *_: Any) -> Value:
        value = s.m.convert(s.m.convert(s.value(x), s.result.dtype), s.wide)
        axes = _axes_of(value, None if isinstance(axes, torch.dtype) else axes)
        if name == "mean":
            return s.m.reshape(_mean_of(s.m, value, axes), s.shape)
        return s.m.reshape(s.m.reduce(name, value, start_for(s.wide), axes), s.shape)

    return apply


def _extreme(dtype: Any, sign: int) -> Any:
    if dtype.is_floating_point or dtype == torch.bool:
        return sign * math.inf if dtype.is_floating_point else sign > 0
    return torch.iinfo(dtype).max if sign > 0 else torch.iinfo(dtype).min


def _quantifier(name: str, start: bool) -> Rule:
    def apply(s: Site, x: Any, axis: Any = None, *_: Any) -> Value:
        value = s.m.convert(s.value(x), torch.bool)
        return s.m.reshape(s.m.reduce(name, value, start, _axes_of(value, axis)), s.shape)

    return apply


rule("sum", "sum.dim_IntList")(_reduction("add", lambda _: 0))
rule("mean", "mean.dim")(_reduction("mean", lambda _: 0))
rule("amax")(_reduction("maximum", lambda dtype: _extreme(dtype, -1)))
rule("amin")(_reduction("minimum", lambda dtype: _extreme(dtype, 1)))
rule("any", "any.dim")(_quantifier("or", False))
rule("all", "all.dim")(_quantifier("and", True))


@rule("var_mean.correction")
def _variance_and_mean(s: Site, x: Any, axes: Any, correction: Any, keep: bool) -> list[Value]:
    if isinstance(correction, torch.fx.Node):
        raise UnsupportedError("its correction is symbolic")
    m, value = s.m, s.m.convert(s.value(x), s.wide)
    axes = _axes_of(value, axes)
    mean = _mean_of(m, value, axes)
    ones = tuple(1 if axis in axes else n for axis, n in enumerate(value.shape))
    centred = m.map("subtract", value, m.expand(m.reshape(mean, ones), value.shape))
    variance = _mean_of(
        m, m.map("multiply", centred, centred), axes, 1 if correction is None else correction
    )
    return [m.reshape(variance, s.shape), m.reshape(mean, s.shape)]


rule("var.correction")(lambda *arguments: _variance_and_mean(*arguments)[0])


@rule("max_pool2d_with_indices")
def _max_pool(
    s: Site, x: Any, size: Any, stride: Any, padding: Any, dilation: Any, ceil: bool
) -> list[Value | None]:
    """Without the indices."""
    value = s.value(x)
    if ceil or not is_static([*size, *stride, *padding, *dilation]):
        raise UnsupportedError("it has ceil_mode or a symbolic window")

    def for_each_axis(pair: Sequence[int], others: int) -> list[int]:
        return [others] * (len(value.shape) - 2) + [pair[0], pair[-1]]

    pads = [[own, own] for own in for_each_axis(padding, 0)]
    attributes = (
        integers("window_dimensions", for_each_axis(size, 1)),
        integers("window_strides", for_each_axis(stride or size, 1)),
        integers("window_dilations", for_each_axis(dilation, 1)),
        f"padding = dense<{pads}> : tensor<{len(pads)}x2xi64>",
    )
    operands = [value, s.m.constant(_extreme(value.dtype, -1), value.dtype)]
    body = s.m.body("maximum", value.dtype)
    return [s.m.op("reduce_window", operands, s.shape, value.dtype, *attributes, body=body), None]


# Ops that PyTorch itself spells in terms of the ones above.
DECOMPOSED = [
    "_log_softmax",
    "_log_softmax_backward_data",
    "_native_batch_norm_legit_functional",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_no_training",
    "_safe_softmax",
    "_softmax",
    "_softmax_backward_data",
    "addcdiv",
    "addcmul",
    "elu",
    "elu_backward",
    "gelu_backward",
    "glu",
    "hardsigmoid",
    "hardsigmoid_backward",
    "hardswish",
    "hardswish_backward",
    "hardtanh",
    "hardtanh_backward",
    "leaky_relu",
    "leaky_relu_backward",
    "lerp",
    "masked_fill",
    "mish",
    "mse_loss",
    "mse_loss_backward",
    "native_batch_norm_backward",
    "native_dropout_backward",
    "native_group_norm",
    "native_group_norm_backward",
    "native_layer_norm",
    "native_layer_norm_backward",
    "rsub",
    "sigmoid_backward",
    "silu",
    "silu_backward",
    "softplus",
    "softplus_backward",
    "stack",
    "tanh_backward",
    "threshold_backward",
]
