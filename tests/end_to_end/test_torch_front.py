"""`torch.compile(..., backend="stride0")` against eager PyTorch."""

import copy
import re
import sys
import warnings

import pytest
import stride0

from tools import ADD, readme_example, run

torch = pytest.importorskip("torch", reason="`make setup-frameworks` installs PyTorch")
nn, F = torch.nn, torch.nn.functional
assert_close = torch.testing.assert_close
pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, products=None, **others):
    options = {"explain": True, "products": products}
    return torch.compile(function, backend="stride0", fullgraph=True, options=options, **others)


def assert_a_step_agrees(model, fast, own, *inputs):
    losses = []
    for function in (model, fast):
        losses.append(function(*inputs).square().mean())
        losses[-1].backward()
    assert_close(*losses)
    for expected, got in zip(model.parameters(), own.parameters(), strict=True):
        assert_close(got.grad, expected.grad, rtol=1e-4, atol=1e-5)
    assert_close(own.state_dict(), model.state_dict())


def test_the_readme_s_example():
    assert run(sys.executable, readme_example("pytorch_model.py")).stdout == "True\n"


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(50, 16), nn.LayerNorm(16)
        self.up, self.down = nn.Linear(16, 48), nn.Linear(24, 16)

    def forward(self, ids):
        x = self.words(ids) * 4
        gate, value = self.up(self.norm(x)).chunk(2, dim=-1)
        return (x + self.down(F.gelu(gate) * value)).softmax(-1) * ids.shape[1]


def test_a_model_trains_at_any_length_with_one_graph_each_way(capsys):
    model = Block()
    own = copy.deepcopy(model)
    fast = compiled(own, products=False, dynamic=True)
    for shape in [(3, 7), (2, 90)]:
        assert_a_step_agrees(model, fast, own, torch.randint(50, shape))
    report = capsys.readouterr().err
    assert re.findall(r"in the (\w+) graph", report) == ["forward", "backward"]
    assert re.search(r"took 1 x: .*embedding.*var_mean", report)
    assert re.search(r"left .*mm: it is a matrix product", report)
    assert "refused" not in report
    with pytest.raises(stride0.CallError, match="an index is out of range"):
        fast(torch.full((3, 7), 50))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_convolutions_keep_their_layouts_and_statistics(layout, capsys):
    layers = nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.Flatten()
    model = nn.Sequential(*layers).to(memory_format=layout)
    own = copy.deepcopy(model)
    x = torch.randn(2, 3, 11, 12).to(memory_format=layout)
    fast = compiled(own)
    if layout == torch.contiguous_format:
        assert_a_step_agrees(model, fast, own, x)
        assert re.search(r"took .*max_pool2d_with_indices_backward", capsys.readouterr().err)
    with torch.no_grad():
        own.eval()
        assert_close(fast(x), model.eval()(x))
    assert re.search(r"took 1 x: .*relu, max_pool2d", capsys.readouterr().err)


@pytest.mark.parametrize("trains", [False, True])
def test_norms_without_weights_are_taken_both_ways(trains, capsys):
    norms = nn.BatchNorm1d(4, affine=False), nn.GroupNorm(2, 4, affine=False)
    model = nn.Sequential(nn.PReLU(), *norms, nn.LayerNorm(6, bias=False), nn.Tanh()).train(trains)
    own = copy.deepcopy(model)
    assert_a_step_agrees(model, compiled(own), own, torch.randn(3, 4, 6))
    report = capsys.readouterr().err
    assert "var_mean" in report
    assert "_norm" not in report


def elementwise(x, y, i, b):
    positive = x.abs()
    return (
        *(f(positive) for f in (torch.sqrt, torch.rsqrt, torch.log, torch.log1p, torch.reciprocal)),
        *(f(x) for f in (torch.exp, torch.expm1, torch.sigmoid, torch.tanh, torch.erf, torch.erfc)),
        *(f(x) for f in (torch.sin, torch.cos, torch.tan, torch.sinh, torch.cosh, torch.atan)),
        *(f(x) for f in (torch.asin, torch.acos, torch.floor, torch.ceil, torch.round, torch.neg)),
        *(positive**n for n in (2, 3, -1, -2, 0.5, -0.5, 1.7)),
        *(f(x, y) for f in (torch.atan2, torch.maximum, torch.minimum, torch.lt, torch.ge)),
        *(f(x) for f in (F.silu, F.softplus, F.elu, F.hardswish, F.leaky_relu, F.relu)),
        *(torch.lerp(x.tanh(), y, y), x.addcmul(x, y), F.hardtanh(x), F.mish(y)),
        *(2**x, positive**y, x.clamp(-0.5, 0.5), x.clamp(max=y), torch.sub(x, y, alpha=3), 1 - x),
        *(i / 2, i * 100, i + 0.5, ~i & 6 | i, i > 1.5, i == x, (i * 3).to(torch.uint8), b + b),
        *(b ^ (x > 0), b.logical_not(), i.logical_and(x), b > (x > 0), x.masked_fill(b, -1e9)),
        *(torch.where(b, i, y), x.double() * y, x.bfloat16() * 0.1 + y.half(), x.bool(), b * y),
    )


def moving_and_reducing(x, y, i, b):
    z = x * y
    return (
        *(z[1:, ::2] + 1, z[-2:, :-1] + 1, z[-1] + 1, z.t() + 1, z[:, 99:] + 1, z[:, 1]),
        *(z.view(-1)[None].expand(2, -1) + 1, torch.cat([z, i, z], 1), torch.stack([z, -z], -1)),
        *(z + torch.arange(2, 2 + 3 * z.shape[1], 3) + torch.ones_like(z), z.t().contiguous()),
        *(z.sum(), z.sum(0), z.mean(-1, True), z.amax(1), (i + 1).amin(), z.var(0), (i * 9).sum(1)),
        *((z > 0).sum(), (z > 0).any(1), (b | (z > 0)).all(), z.half().sum(0), z.log_softmax(0)),
    )


@pytest.mark.parametrize(
    ("function", "dynamic"),
    [(elementwise, True), (moving_and_reducing, False), (moving_and_reducing, True)],
)
def test_every_rule(function, dynamic, capsys, monkeypatch):
    monkeypatch.setattr("stride0.torch_front.compiling._OTHER_VARIANTS", 0)

    def joined(x, y, i, b):
        """So that no op is alone in its subgraph."""
        x = x * 1.5
        return function(x, y + x[0] * 0, i + (x > 9), b | (x > 9))

    x, y = torch.randn(5, 7), torch.randn(7)
    x[0, :4] = torch.tensor([0, -0.0, 1 / 3, -1])
    if function is elementwise:
        x[1, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    inputs = x, y, torch.randint(-3, 9, (5, 7), dtype=torch.int8), torch.rand(5, 7) < 0.5
    got, expected = compiled(joined, dynamic=dynamic)(*inputs), joined(*inputs)
    assert_close(got, expected, equal_nan=True)
    assert [own.stride() for own in got if own.numel()] == [
        own.stride() for own in expected if own.numel()
    ]
    assert "left" not in capsys.readouterr().err


def test_what_is_unsupported_stays_with_pytorch_between_subgraphs(capsys):
    def function(x):
        before = x.sin() * 2
        x.add_(1)
        return (before.kthvalue(2, 0).values + before).exp(), torch.fft.fft(before).abs() * x

    x = torch.randn(4, 6)
    own = x.clone()
    assert_close(compiled(function)(own), function(x))
    assert_close(own, x)
    assert re.search(r"left kthvalue.*: stride0 has no rule", capsys.readouterr().err)


def test_repeated_work_is_done_once_but_results_stay_apart(capsys):
    def function(x):
        twice = (x.exp() + 1).sin() * (x.exp() + 1).cos()
        return twice, 1 / (x * 0.0), 1 / (x * -0.0), x + 2, x + 2

    x = torch.randn(5, 7)
    results = compiled(function)(x)
    assert_close(results, function(x))
    assert results[-1].data_ptr() != results[-2].data_ptr()
    assert re.search(r"took 1 x: exp, 3 add, sin, cos", capsys.readouterr().err)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_product_s_bias_joins_the_next_subgraph(dynamic, capsys):
    def function(x, weights, bias):
        flat = F.linear(x, weights, bias).flatten().exp().sin()  # its rows are gone
        return F.linear(x + 1, weights, bias).relu(), F.linear(x * 2, weights, bias), flat

    arguments = torch.randn(3, 5, 7), torch.randn(9, 7) / 7, torch.randn(9)
    assert_close(compiled(function, False, dynamic=dynamic)(*arguments), function(*arguments))
    report = capsys.readouterr().err
    assert "took 1 x: add, relu" in report
    assert "2 addmm" in report


def test_a_result_takes_a_product_s_memory_only_if_nothing_else_needs_it():
    def function(x, w):
        alone, shared, part = x @ w, (x + 1) @ w, ((x + 2) @ w)[1:]
        mirrored = (x + 3) @ w
        after = [alone.relu() * 2, shared.relu() * 2, part.relu() * 2, mirrored.mT - mirrored]
        return *(own @ w for own in after), shared @ w, ((x + 4) @ w).relu() + 1

    x, w = torch.randn(3, 8, 8), torch.randn(8, 8) / 3
    results = compiled(function, products=False)(x, w)
    assert_close(results, function(x, w))
    assert results[-1]._base is None
    fast = compiled(lambda x, w: (x @ w).relu().exp() @ w, products=False)
    fast(x, w)
    with torch.profiler.profile(profile_memory=True) as profile:
        fast(x, w)
    assert sum(event.self_cpu_memory_usage > 0 for event in profile.events()) == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_is_as_accurate_as_eager_s(dtype, approximate):
    ends = torch.tensor([1e-30, -1e-30, 1e30, -1e30, 0.0, torch.nan])
    x = torch.cat([torch.linspace(-9, 9, 200_001), ends]).to(dtype)
    got = compiled(lambda x: F.gelu(x, approximate=approximate), products=True)(x)
    error = (got - F.gelu(x.double(), approximate=approximate)).abs()
    assert (error <= 3 * torch.finfo(dtype).eps * x.abs())[:-1].all()
    assert got[-3] == 0
    assert got[-1].isnan()


def test_tensors_may_start_at_any_byte():
    def shifted():
        return torch.frombuffer(bytearray(33), dtype=torch.float32, offset=1).copy_(torch.rand(8))

    weights, x = nn.Parameter(shifted()), shifted()
    assert_close(compiled(lambda x: x * weights + 1)(x), x * weights + 1)
    assert weights.data_ptr() % 4 == 0


def test_a_direct_call_warns_once_of_a_lost_gradient():
    add = stride0.compile(ADD)
    plain, weights = torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        add(plain, plain)
        with torch.no_grad():
            add(plain, weights)
        assert not caught
        for _ in range(3):
            assert add(plain, weights).tolist() == [[2, 2], [2, 2]]
    (warning,) = caught
    assert "argument 1 requires a gradient" in str(warning.message)
    assert warning.filename == __file__


def test_calls_on_tensors_start_no_threads_of_their_own():
    script = f"""
import os, stride0, torch
torch.set_num_threads(3)
add, x = stride0.compile({str(ADD)!r}), torch.rand(2000, 2000)
expected = x + x
threads = len(os.listdir("/proc/self/task"))
assert torch.equal(add(x, x), expected)
assert len(os.listdir("/proc/self/task")) == threads
add(x.numpy(), x.numpy(), threads=3)
assert len(os.listdir("/proc/self/task")) == threads + 2
"""
    run(sys.executable, "-c", script)


def test_tuning_in_one_step_sees_the_layout(tmp_path):
    fast = compiled(lambda x: (x * 2 + 1).relu())
    x = torch.randn(2, 8, 20, 20).to(memory_format=torch.channels_last)
    with stride0.tuning(tmp_path / "a.db", budget=1, progress=False) as outcomes:
        before = fast(x)
    (outcome,) = outcomes
    assert outcome["shapes"] == "2x8x20x20/3200x1x160x8,out=2x8x20x20/3200x1x160x8"
    assert outcome["pattern"] == "1p,1p/long"
    assert outcome["lines"].startswith("test_torch_front.py:")
    assert torch.equal(fast(x), before)
