"""Nothing that eager runs fails in the PyTorch backend: what it cannot take stays with PyTorch."""

import pytest
from test_torch_front import assert_close, compiled, fresh, pytestmark, torch  # noqa: F401


def function(x, y):
    return (x * 2 + y).exp()


@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"])
def test_every_mode_is_accepted(mode, caplog):
    x = torch.randn(2, 2)
    assert_close(torch.compile(function, backend="stride0", mode=mode)(x, x), function(x, x))
    assert "stride0" not in caplog.text


def test_a_mistake_in_the_options_is_still_an_error(tmp_path):
    fast = torch.compile(function, backend="stride0", options={"db": tmp_path / "missing.db"})
    with pytest.raises(Exception, match="finds no database"):
        fast(torch.ones(2), torch.ones(2))


def test_a_tensor_without_memory():
    x, zeros = torch.randn(2, 2), torch._efficientzerotensor(2, 2)
    assert_close(compiled(function)(x, zeros), function(x, zeros))


def test_subclasses(capsys):
    from torch.testing._internal.two_tensor import TwoTensor

    class Tagged(torch.Tensor):
        pass

    x, y = torch.randn(2, 2), torch.randn(2, 2)
    tagged = compiled(function)(x.as_subclass(Tagged), y)
    assert type(tagged) is Tagged
    assert_close(tagged.as_subclass(torch.Tensor), function(x, y))
    pair = compiled(function)(TwoTensor(x, y), y)
    assert_close((pair.a, pair.b), (function(x, y), function(y, y)))
    assert "left" not in capsys.readouterr().err


def test_a_long_chain_of_views(capsys):
    def views(x):
        y = x * 2
        for _ in range(1101):
            y = y.t()
        return y + 1

    x = torch.randn(2, 3)
    assert_close(compiled(views)(x), views(x))
    assert "took 1 x: mul, add" in capsys.readouterr().err


def test_more_tensors_than_a_function_has_parameters(capsys):
    def joined(parts):
        return torch.cat(parts) * 2 + 1

    parts = [torch.randn(2) for _ in range(1030)]
    assert_close(compiled(joined)(parts), joined(parts))
    assert "took 1 x: mul, add" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("translation.cast", "left mul, add, exp: KeyError"),
        ("compiling.compile_for_a_front", "leaves a subgraph to PyTorch: KeyError"),
        ("compiling.Partition", "leaves the forward graph to PyTorch: KeyError"),
    ],
)
def test_a_fault_of_ours_is_reported_and_harmless(part, message, monkeypatch, capsys, caplog):
    def fail(*arguments, **options):
        raise KeyError

    monkeypatch.setattr(f"stride0.torch_front.{part}", fail)
    x = torch.randn(2, 2)
    assert_close(compiled(function)(x, x), function(x, x))
    assert message in capsys.readouterr().err + caplog.text
