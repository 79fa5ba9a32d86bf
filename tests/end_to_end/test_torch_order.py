"""The PyTorch backend keeps a program's order: for its draws, its errors and its memory."""

import re
import sys

import pytest
from test_torch_front import F, assert_close, compiled, fresh, pytestmark, torch  # noqa: F401

from tools import run


def checkpointed(function, x):
    from torch.utils.checkpoint import checkpoint

    return checkpoint(function, x, use_reentrant=False)


def a_late_draw_first(x, w):
    return torch.randn_like(x @ w @ w) * x + torch.randn(4, 4) * w


def equal_draws(x, w):
    return x * torch.randn_like(x) + w * torch.randn_like(x) + F.dropout(x) * F.dropout(x)


def unread_draws(x, w):
    torch.rand(3)
    result = x * torch.rand(4, 4) + w
    F.dropout(result)
    return result


def draws_under_checkpoints(x, w):
    def block(x):
        return F.dropout((x @ w @ w).sin()) * 2 + F.dropout(x) * x

    return checkpointed(block, checkpointed(block, x)) * torch.rand(4, 4)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize(
    "function", [a_late_draw_first, equal_draws, unread_draws, draws_under_checkpoints]
)
def test_a_seed_gives_eager_s_numbers(function, trains):
    def outcome(own):
        torch.manual_seed(0)
        inputs = [torch.randn(4, 4, requires_grad=trains) for _ in range(2)]
        result = own(*inputs)
        gradients = torch.autograd.grad(result.sum(), inputs) if trains else ()
        return result, gradients, torch.rand(1)

    assert_close(outcome(compiled(function)), outcome(function), rtol=1e-3, atol=1e-3)


def test_an_assertion_comes_before_the_op_that_it_guards():
    def function(x, ids):
        torch._assert_async((ids < 3).all(), "my own message")
        return x[ids] * 2 + F.embedding(ids, x)

    with pytest.raises(RuntimeError, match="my own message"):
        compiled(function)(torch.ones(3, 2), torch.tensor([5]))


def test_an_assertion_without_a_message_stays():
    def function(x):
        torch._assert_async((x > 1).all())
        return x * 2 + 1

    with pytest.raises(RuntimeError, match="nonzero value"):
        compiled(function)(torch.ones(3))


def test_an_embedding_raises_before_a_later_draw_and_assertion(capsys):
    def function(table, ids):
        rows = F.embedding(ids, table) * 2
        noise = torch.rand(2)
        torch._assert_async(ids[0] < 3, "too late")
        return rows + noise

    state = torch.get_rng_state()
    with pytest.raises(IndexError, match="index out of range in self"):
        compiled(function)(torch.ones(3, 2), torch.tensor([5]))
    assert torch.equal(torch.get_rng_state(), state)
    assert "took 1 x: embedding, mul" in capsys.readouterr().err


def test_no_op_moves_past_a_write():
    from stride0.torch_front.compiling import GraphCompiler
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x):
        before, ones = x.sin() * 2, torch.ones(3)
        doubled = before + before
        x.add_(doubled)
        ones.mul_(x)
        after = x.sin() * 2
        x.zero_()
        return (after + before) * ones

    x = torch.randn(3)
    compiler = GraphCompiler(make_fx(function, tracing_mode="fake")(x), None, pytest.fail)
    assert_close(compiler.rewritten()([x.clone()]), function(x))
    assert "took 1 x: add, mul" in compiler.report()


CHUNKS = {
    "products": "sum((c[:, None] @ y[None]).softmax(-1).amax(-1).sum() for c in x.split(128))",
    "a sum of products": "sum(c[:, None] @ y[None] for c in x.split(128))",
    "softmaxes": "sum((c[:, None] - y).softmax(1) for c in (x * 2).split(128))",
    "a stack": "torch.stack([(c[:, None] - y).softmax(0).amax(1) for c in x.split(128)])",
}


def test_chunks_take_their_memory_one_after_another():
    """Each of 12 chunks has 32 MiB."""
    script = f"""
import re, torch
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
x, y = torch.randn(12 * 128), torch.randn(65536)
torch.compile(lambda x: x * 2 + 1, backend="stride0")(x)
for name, text in {CHUNKS}.items():
    function = eval("lambda x, y: " + text)
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # resets the peak
    before = peak()
    result = torch.compile(function, backend="stride0", options={{"explain": True}})(x, y)
    assert peak() - before < 7 * 32, (name, peak() - before)
    torch.testing.assert_close(result, function(x, y), rtol=1e-4, atol=1e-4)
"""
    assert len(re.findall(r"graph:\n  took", run(sys.executable, "-c", script).stderr)) == len(
        CHUNKS
    )


def test_work_that_is_repeated_to_save_memory_stays_repeated(capsys):
    def function(x, y):
        total = sum((chunk[:, None] * y).exp().sum(0) for chunk in x.split(8))
        return sum(((chunk[:, None] * y).exp() / total).amax() for chunk in x.split(8))

    x, y = torch.randn(12 * 8), torch.randn(50)
    assert_close(compiled(function)(x, y), function(x, y))
    taken = re.findall(r"took (\d+) x: .*?(\d*) ?exp", capsys.readouterr().err)
    assert sum(int(subgraphs) * int(each or 1) for subgraphs, each in taken) >= 2 * 12 - 1


@pytest.mark.parametrize("products", [False, True])
def test_the_backward_pass_frees_what_was_saved_as_it_goes(products):
    def function(x, weights):
        for own in weights:
            x = (x @ own).tanh()
        return x.sum()

    weights = [torch.randn(64, 64, requires_grad=True) for _ in range(12)]
    fast, x = compiled(function, products), torch.randn(64, 64)
    fast(x, weights).backward()
    with torch.profiler.profile(profile_memory=True) as profile:
        torch.autograd.grad(fast(x, weights), weights)
    events = [own for own in profile.profiler.kineto_results.events() if own.name() == "[memory]"]
    sizes = torch.tensor([own.nbytes() for own in sorted(events, key=lambda own: own.start_ns())])
    # Each gradient takes the place of an activation.
    assert 12 <= sizes.cumsum(0).max() / x.nbytes < (20 if products else 18)


def test_work_on_both_sides_of_a_product_still_fuses(capsys):
    def function(x, gate, up, bias):
        return (F.silu(x @ gate) * (x @ up + bias)) @ up

    arguments = [torch.randn(*shape, requires_grad=True) for shape in [(8, 8)] * 3 + [(8,)]]
    compiled(function, products=False)(*arguments).sum().backward()
    forward, backward = capsys.readouterr().err.split("backward")
    assert re.findall("took.*", forward) == ["took 1 x: sigmoid, 2 mul, add"]
    (subgraph,) = re.findall("took.*", backward)
    assert "sum" in subgraph
