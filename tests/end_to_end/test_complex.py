"""Complex ops on a grid of huge, tiny, mixed, zero and infinite parts, against mpmath and C."""

import itertools
import math
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np
import pytest

from tools import BASELINE, evaluate

TYPES = {"f32": np.complex64, "f64": np.complex128}
SAMPLES = 2 * int(os.environ.get("STRIDE0_SEEDS", "160"))
ULP_LIMIT = 4
inf, nan = math.inf, math.nan


def tanh(z: Any) -> Any:
    x, y = z.real, z.imag
    return mp.mpc(mp.sinh(2 * x), mp.sin(2 * y)) / (2 * (mp.sinh(x) ** 2 + mp.cos(y) ** 2))


def asinh(z: Any) -> Any:
    return -asinh(-z) if z.real < 0 else mp.log(z + mp.sqrt(z * z + 1))


def acosh(z: Any) -> Any:
    return mp.log(z + mp.sqrt(z - 1) * mp.sqrt(z + 1))


def atanh(z: Any) -> Any:
    return (mp.log(1 + z) - mp.log(1 - z)) / 2


UNARY: dict[str, Callable[[Any], Any]] = {
    "abs": abs,
    "sign": lambda z: z and z / abs(z),
    "square": lambda z: z * z,
    "exponential": mp.exp,
    "exponential_minus_one": mp.expm1,
    "logistic": lambda z: 1 / (1 + mp.exp(-z)),
    "sine": mp.sin,
    "cosine": mp.cos,
    "tan": lambda z: -1j * tanh(1j * z),
    "sinh": mp.sinh,
    "cosh": mp.cosh,
    "tanh": tanh,
}
WITH_CUTS: dict[str, Callable[[Any], Any]] = {
    "sqrt": mp.sqrt,
    "rsqrt": lambda z: 1 / mp.sqrt(z),
    "cbrt": lambda z: z and mp.exp(mp.log(z) / 3),
    "log": mp.log,
    "log_plus_one": lambda z: mp.log(1 + z),
    "asin": lambda z: -1j * asinh(1j * z),
    "acos": lambda z: 1j * acosh(z) * (1 if z.imag < 0 else -1),
    "atan": lambda z: -1j * atanh(1j * z),
    "asinh": asinh,
    "acosh": acosh,
    "atanh": atanh,
}
BINARY = ("multiply", "divide", "power", "atan2")
# The formulas here can lose this many times as many bits as the largest exponent says.
CANCELLING = {op: 1 for op in WITH_CUTS if op.startswith("a")} | {"log_plus_one": 1, "atan2": 4}
INLINE = ("abs", "sign", "square", "multiply", "divide")
ON_GPUS = (*INLINE, "exponential")
# Their error is measured in units of the larger part; that of the others, of each part.
NORMWISE = ("multiply", "power", "atan2", "exponential_minus_one", "log_plus_one", "logistic")
WAYS = {
    "reference": (*UNARY, *WITH_CUTS, *BINARY),
    "host": (*UNARY, *WITH_CUTS, *BINARY),
    BASELINE: INLINE,
    "cuda": ON_GPUS,
    "opencl": ON_GPUS,
}


@cache
def operands(part: str, arity: int) -> list[np.ndarray]:
    """All pairs of the ends of the range, and a sample with the sizes between them."""
    info = np.finfo(TYPES[part])
    least, most, eps = float(info.smallest_subnormal), float(info.max), float(info.eps)
    ends = [0, 3 * least, 1, 0.9 * most]
    tiny, huge = float(info.tiny), 1.3 * math.sqrt(most)
    between = [1.7 * tiny, 1 / huge, eps / 3, 0.3, 1 - eps, 2, math.pi, math.log(most) + 0.2, huge]
    random = np.random.default_rng(arity)
    corners = np.array(list(itertools.product(ends, repeat=2 * arity)))
    sample = random.choice(ends + between, (SAMPLES * arity // 4, 2 * arity))
    parts = np.concatenate([corners, sample])
    parts = (parts * random.choice([-1, 1], parts.shape)).astype(info.dtype)
    return list(parts.view(TYPES[part]).T)


def on_its_side(function: Callable[[Any], Any], z: complex) -> Any:
    """The sign of a zero picks the side of a cut, and only signs differ between the sides."""
    value = function(mp.mpc(z))
    if z.real != 0 and z.imag != 0:
        return value
    nudge = mp.ldexp(abs(z) or 1, -100)
    near = function(mp.mpc(*(x or nudge * math.copysign(1, x) for x in (z.real, z.imag))))
    return mp.mpc(abs(value.real) * mp.sign(near.real), abs(value.imag) * mp.sign(near.imag))


def exact_binary(op: str, part: str, first: complex, second: complex) -> Any:
    """None outside of what docs/numerics.md promises."""
    z, w = mp.mpc(first), mp.mpc(second)
    if op == "divide":
        return z / w
    if op == "multiply":
        return z * w if abs(z * w) < float(np.finfo(TYPES[part]).max) else None
    if op == "power":
        exponent = w * on_its_side(mp.log, first)
        return (
            mp.exp(exponent) if z and abs(exponent) < (2**30 if part == "f32" else 2**11) else None
        )
    squares = w * w + z * z
    on_a_cut = (squares.imag == 0 and squares.real <= 0) or (z * w.conjugate()).real == 0
    return None if on_a_cut else -1j * mp.log((w + 1j * z) / mp.sqrt(squares))


@cache
def exact_values(op: str, part: str) -> list[Any]:
    def exact(*point: complex) -> Any:
        try:
            if op in BINARY:
                return exact_binary(op, part, *point)
            return UNARY[op](mp.mpc(*point)) if op in UNARY else on_its_side(WITH_CUTS[op], *point)
        except ZeroDivisionError:
            return None

    with mp.workprec(256 + CANCELLING.get(op, 0) * np.finfo(TYPES[part]).maxexp):
        return list(map(exact, *(z.tolist() for z in operands(part, 1 + (op in BINARY)))))


@mp.workprec(128)
def ulp_error(got: complex, exact: Any, part: str, normwise: bool) -> float:
    info = np.finfo(TYPES[part])
    beyond = mp.ldexp(1, info.maxexp)

    def error(own: float, true: Any) -> float:
        size = max(abs(exact.real), abs(exact.imag)) if normwise else abs(true)
        if abs(true) < size * float(info.eps) and size > beyond:
            return 0  # the other part overflows, and this one is below its last place
        unit = mp.ldexp(1, mp.mag(min(max(size, float(info.tiny)), beyond)) - 1 - info.nmant)
        own, true = (min(max(x, -beyond), beyond) for x in (own, true))
        return float(abs(own - true) / unit)

    if math.isnan(got.real) or math.isnan(got.imag):
        return inf
    return max(error(got.real, exact.real), error(got.imag, exact.imag))


def results(
    folder: Path, part: str, ops: list[str], arguments: list[np.ndarray], way: str
) -> dict[str, np.ndarray]:
    element, names = f"complex<{part}>", ", ".join(f"%a{i}" for i in range(len(arguments)))
    texts = [(f"stablehlo.{op} {names}", part if op == "abs" else element) for op in ops]
    found = evaluate(folder, arguments, [element] * len(arguments), texts, way)
    return dict(zip(ops, found, strict=True))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("part", TYPES)
@pytest.mark.parametrize("arity", [1, 2])
def test_finite_operands_against_mpmath(tmp_path: Path, arity: int, part: str, way: str) -> None:
    arguments = operands(part, arity)
    ops = [op for op in WAYS[way] if (op in BINARY) == (arity == 2)]
    failures = []
    for op, values in results(tmp_path, part, ops, arguments, way).items():
        for i, exact in enumerate(exact_values(op, part)):
            if exact is None or not mp.isfinite(exact):
                continue
            if not ulp_error(complex(values[i]), exact, part, op in NORMWISE) <= ULP_LIMIT:
                point = ", ".join(str(z[i]) for z in arguments)
                failures.append(f"{op}({point}) is {values[i]}, not {mp.nstr(+exact, 17)}")
    assert not failures, "\n".join(failures)


def assert_same_parts(got: np.ndarray, expected: np.ndarray, op: str) -> None:
    for side in (np.real, np.imag):
        np.testing.assert_allclose(side(got), side(expected), rtol=1e-6, err_msg=op)


@pytest.mark.parametrize("way", ["reference", "host", "cuda"])
@pytest.mark.parametrize("part", TYPES)
def test_infinities_and_nans_are_as_in_c(tmp_path: Path, part: str, way: str) -> None:
    sizes = [0.0, -0.0, 2.0, -2.0, inf, -inf, nan]
    z = np.array(list(itertools.starmap(complex, itertools.product(sizes, sizes))), TYPES[part])
    in_numpy = {"exponential": "exp", "sine": "sin", "cosine": "cos"}
    in_numpy |= {op: op for op in ("abs", "sqrt", "log", "tan", "sinh", "cosh", "tanh")}
    in_numpy |= {f"a{op}": f"arc{op}" for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
    ops = [op for op in in_numpy if op in WAYS[way]]
    with np.errstate(all="ignore"):
        for op, got in results(tmp_path, part, ops, [z], way).items():
            assert_same_parts(got, getattr(np, in_numpy[op])(z), op)


@pytest.mark.parametrize("way", ["reference", "host"])
@pytest.mark.parametrize("part", TYPES)
def test_exact_values_and_limits(tmp_path: Path, part: str, way: str) -> None:
    most, c = float(np.finfo(TYPES[part]).max), complex
    cases = [
        ("divide", c(most, most), c(inf, inf), 0),
        ("divide", c(1, 2), c(nan, inf), 0),
        ("divide", c(inf, inf), c(0, 2), c(inf, -inf)),
        ("divide", c(1, -2), 0, c(inf, -inf)),
        ("divide", 0, 0, c(nan, nan)),
        ("divide", c(most, most), c(most, most), 1),
        ("power", 1, c(inf, nan), 1),
        ("power", c(nan, inf), 0, 1),
        ("power", 0, c(2, 1), 0),
        ("power", 1j, 2, -1),
        ("power", c(1, 1), 4, -4),
        ("power", -4, 0.5, 2j),
        ("power", c(-4, -0.0), 0.5, -2j),
        ("power", -most, 2, inf),
        ("power", -1, most, 1),
        ("power", c(0, most), 3, c(0, -inf)),
        ("atan2", 0, -1, math.pi),
        ("atan2", inf, inf, math.pi / 4),
        ("atan2", c(1e-30, 2e-30), 1, c(1e-30, 2e-30)),
    ]
    ops, *columns = zip(*cases, strict=True)
    first, second, expected = (np.array(column, TYPES[part]) for column in columns)
    for op, got in results(tmp_path, part, sorted(set(ops)), [first, second], way).items():
        own = np.array(ops) == op
        assert_same_parts(got[own], expected[own], op)
