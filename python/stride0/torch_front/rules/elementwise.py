"""Arithmetic, comparisons and activations."""

import math
from typing import Any

import torch

from stride0.torch_front.module import (
    UnsupportedError,
    Value,
    extent_of,
)
from stride0.torch_front.rules.site import (
    RULES,
    Rule,
    Site,
    example,
    rule,
)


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


def _product_or_quotient(name: str) -> Rule:
    def apply(s: Site, a: Any, b: Any) -> Value:
        is_single = all(extent_of(size) == 1 for size in getattr(example(b), "shape", ()))
        return s.map(name, a, s.unrounded(b) if is_single else b)

    return apply


def _comparison(direction: str) -> Rule:
    def apply(s: Site, *sides: Any) -> Value:
        # A symbolic number counts as any other of its kind.
        kinds = [
            0 if isinstance(v, torch.SymInt) else 0.0 if isinstance(v, torch.SymFloat) else v
            for v in map(example, sides)
        ]
        common = torch.result_type(*kinds)
        return s.m.compare(direction, *(s.operand(side, common) for side in sides))

    return apply


def _logical(name: str) -> Rule:
    return lambda s, *operands: s.m.map(name, *(s.operand(a, torch.bool) for a in operands))


rule(*_with_forms("add"))(_sum_or_difference("add"))
rule(*_with_forms("sub"))(_sum_or_difference("subtract"))
rule(*_with_forms("mul"))(_product_or_quotient("multiply"))
rule(*_with_forms("div"))(_product_or_quotient("divide"))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(*_with_forms(_name))(_comparison(_name.upper()))
for _name in ("and", "or", "xor", "not"):
    rule(f"logical_{_name}")(_logical(_name))
rule("reciprocal")(lambda s, x: s.map("divide", 1, x))
rule("clone")(lambda s, x, memory_format: s.value(x))
rule("copy")(lambda s, old, new, non_blocking: s.operand(new, s.result.dtype))
rule("_to_copy", "prims.convert_element_type")(lambda s, x, *_: s.value(x))
rule("where.self")(lambda s, pick, a, b: s.map("select", s.operand(pick, torch.bool), a, b))


@rule("clamp", "clamp.Tensor")
def _clamp(s: Site, x: Any, low: Any, high: Any) -> Value:
    value = s.operand(x)
    for bound, name, beyond in ((low, "maximum", "LT"), (high, "minimum", "GT")):
        if isinstance(bound, int | float) and not math.isnan(bound):  # a zero keeps its sign
            value = s.map("select", s.m.compare(beyond, value, s.operand(bound)), bound, value)
        elif bound is not None:
            value = s.map(name, value, bound)
    return value


rule("clamp_min", "clamp_min.Tensor")(lambda s, x, low: _clamp(s, x, low, None))
rule("clamp_max", "clamp_max.Tensor")(lambda s, x, high: _clamp(s, x, None, high))
rule("relu")(lambda s, x: _clamp(s, x, 0, None))


@rule("pow.Tensor_Scalar")
def _power(s: Site, x: Any, exponent: Any) -> Value:
    """PyTorch has the same short cuts."""
    if isinstance(example(exponent), torch.SymFloat):
        raise UnsupportedError("its exponent is symbolic")
    if exponent in (1, 2, 3):
        value = s.operand(x)
        for _ in range(int(exponent) - 1):
            value = s.map("multiply", value, x)
        return value
    if not s.wide.is_floating_point:
        raise UnsupportedError("it is on integers")
    if exponent in (-1, -2):
        return s.map("divide", 1, _power(s, x, -exponent))
    if exponent in (0.5, -0.5) and s.result.dtype != torch.float16:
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
    size = s.map("select", s.m.compare("LT", size, s.unrounded(_TAIL_END)), size, 0)
    square = s.map("multiply", size, size)
    # Two terms a step, which shortens the chain of ops that wait for each other.
    terms = list(map(s.unrounded, _TAIL_ROOT))
    tail = terms[-1]
    for power in (6, 4, 2, 0):
        pair = s.map("add", s.map("multiply", size, terms[power + 1]), terms[power])
        tail = s.map("add", s.map("multiply", tail, square), pair)
    for _ in range(2):
        tail = s.map("multiply", tail, tail)
    zero = s.map("multiply", x, 0)  # or NaN for -inf, as in eager
    positive = s.map("select", s.m.compare("LT", x, s.operand(0)), zero, x)
    return s.map("subtract", positive, s.map("multiply", size, tail))


@rule("gelu")
def _gelu(s: Site, argument: Any, approximate: str) -> Value:
    x = s.operand(argument)
    if approximate == "tanh":
        cube = s.map("multiply", _power(s, argument, 3), s.unrounded(0.044715))
        scale = s.unrounded(math.sqrt(2 / math.pi))
        step = s.map("tanh", s.map("multiply", s.map("add", x, cube), scale))
    elif s.wide == torch.float32:
        return _single_gelu(s, x)
    else:
        step = s.map("chlo.erf", s.map("multiply", x, math.sqrt(0.5)))
    return s.map("multiply", s.map("multiply", x, 0.5), s.map("add", step, 1))
