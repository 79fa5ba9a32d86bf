"""Python numbers and conversions in the PyTorch backend, against eager."""

import math
import re

import pytest
from test_torch_front import F, assert_close, compiled, fresh, pytestmark, torch  # noqa: F401

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def few_variants(monkeypatch):
    monkeypatch.setattr("stride0.torch_front.compiling._OTHER_VARIANTS", 0)


def joined(function):
    """Every op reads one subgraph's values, so that none is left for being alone."""

    def own(off, *arguments):
        on = ~off
        return function(*(torch.where(on, x, x) for x in arguments))

    return own


def assert_equal_to_eager(function, *arguments):
    arguments = torch.tensor(False), *arguments
    got, expected = compiled(joined(function))(*arguments), joined(function)(*arguments)
    assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
    return got


def test_a_bound_beyond_an_integer_type_is_no_bound():
    def function(i8, u8):
        return (
            *(i8.clamp(0, 255), i8.short().clamp(0, 65535), i8.int().clamp(max=2**31)),
            *(u8.clamp_min(-1), F.hardtanh(i8, -1000, 1000), u8.clamp(3, 100), u8 + 300, i8 < 200),
        )

    i8 = torch.tensor([-100, 5, 100], dtype=torch.int8)
    got = assert_equal_to_eager(function, i8, torch.tensor([0, 5, 200], dtype=torch.uint8))
    assert got[0].tolist() == [0, 5, 100]


def test_a_symbolic_number_is_checked_at_each_call(capsys):
    def bound(x, y):
        return x.clamp(max=y.shape[0]) * 1

    def fill(x, y):
        return torch.where(x > 3, x, y.shape[0]) * 1

    x = torch.tensor([0, 5, 200], dtype=torch.uint8)
    fast_bound, fast_fill = compiled(bound, dynamic=True), compiled(fill, dynamic=True)
    assert fast_bound(x, torch.ones(100)).tolist() == [0, 5, 100]
    assert fast_fill(x, torch.ones(100)).tolist() == [100, 5, 200]
    assert "left" not in capsys.readouterr().err
    assert fast_bound(x, torch.ones(300)).tolist() == [0, 5, 200]
    with pytest.raises(RuntimeError, match="without overflow"):
        fast_fill(x, torch.ones(300))


def test_integers_past_int64():
    def function(i, x):
        return i * 0x9E3779B97F4A7C15 + 1, i & (2**64 - 1), x / 2**63, x / (2**64 - 1) + 1

    assert_equal_to_eager(function, torch.tensor([1, 2]), torch.tensor([1.0, 2.0]))


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x.masked_fill(x > 3, 300), torch.uint8),
        (lambda x: x.masked_fill(x > 3, torch.tensor(300)), torch.uint8),
        (lambda x: torch.where(x > 3, x, 300), torch.uint8),
        (lambda x: x + torch.full_like(x, 300), torch.int8),
        (lambda x: torch.add(x, x, alpha=300), torch.int8),
        (lambda x: x.masked_fill(x > 3, -1e9), torch.float16),
        (lambda x: x.clamp(max=1e40), torch.float32),
        (lambda x: F.leaky_relu(x, 1e40), torch.float32),
        (lambda x: (1 - (x > 3)) * x, torch.float32),
        (lambda x: x**-1, torch.int32),
        (F.silu, torch.int64),
        (torch.relu, torch.bool),
        (lambda x: x.softmax(0), torch.int64),
    ],
)
def test_what_eager_refuses_is_refused(function, dtype):
    def own(x):
        return function(x * x) * 2

    x = torch.tensor([0, 5, 11]).to(dtype)
    with pytest.raises(RuntimeError) as expected:
        own(x)
    with pytest.raises(RuntimeError, match=re.escape(str(expected.value)[:25])):
        compiled(own)(x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_number_is_rounded_to_a_narrow_float_where_eager_rounds_it(dtype, capsys):
    def function(x, scalar):
        return (
            *(x - 1.7, x + 0.1, 1.7 - x, x - scalar, x == 1.7, x > scalar, (x - 1.7).relu()),
            *(x * 1.7, x / 1.7, x * scalar, scalar * x, x / scalar, scalar / x, x * 1e5),
            *(x.clamp(max=1.7), torch.where(x > 1, x, 0.1), aten.threshold_backward(x, x, 1.7)),
        )

    x = torch.cat([torch.tensor([1.7, -0.1]), torch.randn(254)]).to(dtype)
    assert assert_equal_to_eager(function, x, torch.tensor(1.7))[0][0] == 0
    assert "left" not in capsys.readouterr().err


def test_an_exponent_is_rounded_too():
    x = torch.tensor([1e10, 1e-10], dtype=torch.bfloat16)
    assert_equal_to_eager(lambda x: x**1.7, x)


def test_a_gradient_sees_the_rounded_number():
    x = torch.tensor([1.7], dtype=torch.bfloat16, requires_grad=True)
    compiled(lambda x: (x - 1.7).relu() * 2 + (x - 1.7 > 0) * x)(x).backward()
    assert x.grad == 0


def test_conversions(capsys):
    def function(x, i):
        integers = torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bool
        return (
            *(own.to(dtype) for own in (x, x.float(), x.half()) for dtype in integers),
            *(x.bfloat16(), i.bfloat16(), i.half(), i.to(torch.int8)),
        )

    ends = [3e9, -3e9, 1e19, -1e19, math.inf, -math.inf, math.nan]
    x = torch.tensor([-3, -0.9, 128.5, 256, 7e4, 1 + 2**-8 + 2**-40, *ends], dtype=torch.float64)
    got = assert_equal_to_eager(function, x, torch.tensor([2**24 + 2**16 + 1, -300, 2**62]))
    assert got[0][:4].tolist() == [253, 0, 128, 0]
    assert "left" not in capsys.readouterr().err


def test_zeros_infinities_and_empty_tensors():
    def function(x, empty):
        return (
            *(1 / x.relu(), 1 / x.clamp(min=0), 1 / x.clamp(max=-0.0), x.clamp(max=math.nan)),
            *(F.gelu(x.clamp(max=0)).isnan(), x.half() ** 0.5, x**0.5),
            *(empty.sum(1), empty.mean(1), empty.softmax(1), empty.any(1), empty.all(1)),
        )

    x = torch.tensor([0.0, -0.0, math.inf, -math.inf, math.nan, 4] * 8)
    assert_equal_to_eager(function, x, torch.ones(3, 0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_norm_of_equal_numbers_is_zero(dtype, capsys):
    def function(x):
        return (
            *(F.layer_norm(x, x.shape[-1:]), F.group_norm(x, 1), F.instance_norm(x)),
            *(F.batch_norm(x.transpose(0, 1), None, None, training=True), x.var(-1)),
            torch.var_mean(x, (1, 2))[1] - x[:, 0, 0],
        )

    x = torch.tensor([12345.678, 0.1, -7e8 / 3], dtype=dtype)[:, None, None].repeat(1, 2, 777)
    assert not any(own.any() for own in compiled(joined(function))(torch.tensor(False), x))
    assert "left" not in capsys.readouterr().err
