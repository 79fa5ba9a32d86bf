"""The 4-bit integers and 8-bit floats, against ml_dtypes, and as frameworks hand them over."""

import ctypes
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import stride0

from tools import BASELINE, evaluate

FLOATS = {"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2}
INTEGERS = {"i4": ml_dtypes.int4, "ui4": ml_dtypes.uint4}
NARROW = FLOATS | INTEGERS
TYPES = NARROW | {
    "i1": np.bool_,
    "i8": np.int8,
    "ui16": np.uint16,
    "i32": np.int32,
    "ui64": np.uint64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}
BYTES = np.arange(256, dtype=np.uint8)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STRIDE0_CACHE", str(tmp_path / "cache"))


def values_of(name: str) -> np.ndarray:
    """Every value of a short type. Of a wider float, each tie and what lies just beside it."""
    dtype = np.dtype(TYPES[name])
    if dtype.itemsize <= 2:
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    halves = values_of("bf16")[::4].astype(dtype)
    return np.concatenate([halves, np.nextafter(halves, np.inf), np.nextafter(halves, -np.inf)])


def converted(values: np.ndarray, name: str) -> np.ndarray:
    """As ml_dtypes converts, but saturating where it is undefined, and rounding f64 only once."""
    dtype, exact = TYPES[name], values.astype(np.float64)
    if "i" in name and name != "i1":
        if "int" in values.dtype.name:
            return values.astype(np.int64).astype(dtype)
        least, most = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
        whole = [min(max(int(x), least), most) for x in np.nan_to_num(exact).tolist()]
        return np.array(whole, np.int64 if least < 0 else np.uint64).astype(dtype)
    if values.dtype != np.float64:
        return exact.astype(dtype)
    single = exact.astype(np.float32)
    bits = single.view(np.uint32) - (abs(single) > abs(exact))
    return (bits | (single != exact)).view(np.float32).astype(dtype)  # rounded to odd


def assert_same_bits(got: np.ndarray, expected: np.ndarray, what: str) -> None:
    got = got.view(expected.dtype)
    nan = np.isnan(expected.astype(np.float64))
    assert (np.isnan(got.astype(np.float64)) == nan).all(), what
    word = f"u{got.itemsize}"
    np.testing.assert_array_equal(got.view(word)[~nan], expected.view(word)[~nan], what)


@pytest.mark.parametrize("way", ["reference", "host", BASELINE, "opencl"])
@pytest.mark.parametrize("source", [*NARROW, "i8", "f16", "f32", "f64"])
def test_conversions(tmp_path: Path, source: str, way: str) -> None:
    values = values_of(source)  # for i4 and ui4, with every high half
    targets = [name for name in (TYPES if source in NARROW else NARROW) if name != source]
    ops = [("stablehlo.convert %a0", name) for name in targets]
    for name, got in zip(targets, evaluate(tmp_path, [values], [source], ops, way), strict=True):
        assert_same_bits(got, converted(values, name), name)


@pytest.mark.parametrize("way", ["host", BASELINE, "opencl"])
def test_any_byte_but_zero_converts_as_true(tmp_path: Path, way: str) -> None:
    ops = [("stablehlo.convert %a0", name) for name in ("f32", "f64", "i32")]
    for got in evaluate(tmp_path, [values_of("i1")], ["i1"], ops, way):
        assert got.tolist() == [0] + 255 * [1]


@pytest.mark.parametrize("way", ["reference", "host", "opencl"])
@pytest.mark.parametrize("name", NARROW)
def test_arithmetic_on_every_pair(tmp_path: Path, name: str, way: str) -> None:
    dtype = TYPES[name]
    a, b = np.repeat(BYTES, 256).view(dtype), np.tile(BYTES, 256).view(dtype)
    x, y = (v.astype(np.float32 if name in FLOATS else np.int32) for v in (a, b))
    expected = {"add": x + y, "subtract": x - y, "multiply": x * y}
    if name in FLOATS:
        expected |= {"divide": x / y, "remainder": np.fmod(x, y)}
        expected["next_after"] = np.where(x == y, y, np.nextafter(a, b).astype(np.float32))
    else:
        expected |= {"divide": np.where(y == 0, -1, np.trunc(x / y)).astype(np.int32)}
        expected |= {"maximum": np.maximum(x, y), "shift_left": x << (y & 15)}
    ops = [(f"stablehlo.{op} %a0, %a1", name) for op in expected]
    for op, got in zip(expected, evaluate(tmp_path, [a, b], [name] * 2, ops, way), strict=True):
        assert_same_bits(got, expected[op].astype(dtype), op)


def doubling(name: str) -> Any:
    vector = f"tensor<?x{name}>"
    return stride0.compile(
        f"func.func @main(%x: {vector}, %s: tensor<{name}>) -> {vector} {{\n"
        f"%y = chlo.broadcast_multiply %x, %s : ({vector}, tensor<{name}>) -> {vector}\n"
        f"return %y : {vector} }}"
    )


@pytest.mark.parametrize("name", NARROW)
def test_numpy_jax_and_pytorch_arrays(name: str) -> None:
    jnp, torch = pytest.importorskip("jax.numpy"), pytest.importorskip("torch")
    function, dtype = doubling(name), np.dtype(TYPES[name])
    x, expected = np.array([0, 1, 3, 2]).astype(dtype), [0, 2, 6, 4]
    assert function(x, 2).dtype == dtype
    assert function(x[::-1], dtype.type(2)).tolist() == expected[::-1]
    assert function(jnp.asarray(x), 2).tolist() == expected
    tensor = torch.from_numpy(x.view(np.uint8)).view(getattr(torch, dtype.name))
    for _ in range(2):  # the second call takes the quick path
        result = function(tensor, 2)
        assert result.dtype == tensor.dtype
        assert result.view(torch.uint8).numpy().view(dtype).tolist() == expected
    function(x, 2, out=x)
    assert x.tolist() == expected
    with pytest.raises(stride0.CallError, match=f"elements of type {name}, but has ui8"):
        function(x.view(np.uint8), 2)


class Foreign:
    """An array of i4 from a framework that we know nothing of."""

    def __init__(self, data: np.ndarray, padded: bool) -> None:
        self.data, self.padded = data, padded

    def __dlpack__(self, max_version: tuple[int, int] | None = None) -> object:
        capsule = stride0._call.with_type(self.data.__dlpack__(max_version=max_version), 0, 4)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
            capsule, b"dltensor_versioned"
        )
        flags = ctypes.c_uint64.from_address(address + 24)
        flags.value |= 4 * self.padded
        return capsule


def test_other_arrays_of_4_bits_must_be_padded() -> None:
    function, data = doubling("i4"), np.array([1, -3], np.int8)
    assert function(Foreign(data, True), 2).tolist() == [2, -6]
    with pytest.raises(stride0.CallError, match=r"argument 0 .* its elements are packed"):
        function(Foreign(data, False), 2)
    with pytest.raises(TypeError, match="argument 1 must be int4, but is the float"):
        function(Foreign(data, True), 2.5)
