"""`stride0.jit`, and compiled functions under JAX's transformations."""

import copy
import re
import runpy
import sys

import ml_dtypes
import numpy as np
import pytest
import stride0
from numpy.testing import assert_allclose, assert_array_equal

from tools import ADD, EXAMPLES, ROOT, assert_trees_close, normal, readme_example, run

jax = pytest.importorskip("jax", reason="`make setup-frameworks` installs JAX")
jnp = jax.numpy
pytestmark = pytest.mark.usefixtures("cache")


def test_the_readme_s_example():
    printed = run(sys.executable, readme_example("jax_function.py")).stdout
    assert printed == "(8, 100)\n(8, 200)\n(8, 300)\n"


def scaled_norm(x, weights, *, bias=0.0):
    size = jnp.sqrt((x * x).mean(-1, keepdims=True))
    return {"y": x / size * weights["scale"] + bias, "size": size}


@pytest.fixture(scope="module")
def norm():
    return stride0.jit(scaled_norm)


def test_one_compilation_serves_trees_keywords_and_numbers_of_every_size(norm):
    for rows, columns in [(6, 6), (3, 100), (2, 5), (70, 3)]:
        x, weights = normal(rows, columns), {"scale": normal(columns)}
        assert_trees_close(norm(x, weights, bias=rows / 2), scaled_norm(x, weights, bias=rows / 2))
    assert norm.compilations == 1
    assert norm.__name__ == "scaled_norm"


def test_results_are_of_the_arguments_framework(norm):
    x, scale = normal(4, 5), normal(5)
    expected = scaled_norm(x, {"scale": scale}, bias=1.0)
    kinds = {np.ndarray: np.float64, jax.Array: jnp.asarray}
    kinds[pytest.importorskip("torch").Tensor] = pytest.importorskip("torch").from_numpy
    for kind, convert in kinds.items():
        got = norm(convert(x), {"scale": scale}, bias=1.0)
        assert isinstance(got["y"], kind)
        assert np.asarray(got["y"]).dtype == np.float32
        assert_trees_close(got, expected)


def test_calls_on_jax_arrays_run_no_python_but_the_first_step(norm):
    x, weights = jnp.asarray(normal(9, 5)), {"scale": jnp.asarray(normal(5))}
    norm(x, weights, bias=1.0)
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename.rpartition("/")[2]))
    got = norm(x, weights, bias=2.0)
    sys.setprofile(None)
    assert files == {"test_jax_front.py", "jitted.py", "trees.py"}
    assert_trees_close(got, scaled_norm(x, weights, bias=2.0))
    assert_trees_close(norm(x, {"scale": np.asarray(weights["scale"])}, bias=2.0), got)
    outer = jax.jit(lambda: norm(x, weights, bias=2.0))
    assert_trees_close(jax.export.export(outer)().call(), got)


def test_a_binary_search_and_the_look_ups_after_it():
    x, known, values = 2 * normal(1000), np.sort(normal(300)), normal(300)
    x[:3] = np.nan, known[0], known[-1]
    assert_trees_close(stride0.jit(jnp.interp)(x, known, values), jnp.interp(x, known, values))


def test_under_jit_vmap_and_grad(norm):
    x, weights = normal(3, 4, 5), {"scale": normal(5)}

    def loss(function):
        return lambda x, weights: (function(x, weights, bias=1.0)["y"] ** 3).sum()

    jitted = jax.jit(lambda x: norm(x + 1, weights, bias=1.0))
    assert "custom_call @stride0" in jitted.lower(x[0]).as_text()
    assert_trees_close(jitted(x[0]), scaled_norm(x[0] + 1, weights, bias=1.0))
    for transform in [
        lambda f: jax.vmap(f, (1, None)),
        lambda f: lambda x, w: jax.jvp(f, (x, w), (x, w)),
        lambda f: lambda x, w: jax.hessian(f, 1)(x[0], w),
        lambda f: jax.jit(jax.vmap(jax.grad(f, (0, 1)), (0, None))),
        lambda f: lambda x, w: jax.grad(lambda x: jax.grad(f)(x, w).var())(x[0]),
    ]:
        got, expected = (transform(loss(f))(x, weights) for f in (norm, scaled_norm))
        jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-3, atol=1e-3), got, expected)


def test_a_large_call_under_jit_shares_xlas_threads():
    x = normal(1000, 3000)
    add = stride0.compile(ADD)
    assert_array_equal(jax.jit(lambda x: add(add(x, x[:1]), x))(x), x + x[:1] + x)


def test_gradients_pass_integers_and_unused_results_by():
    def pick(table, ids):
        return table[ids] * 2, ids + 1, table.sum()

    table, ids = normal(7, 3), np.int32([1, 5, 1])
    got, expected = (
        jax.grad(lambda t, f=f: f(t, ids)[0].sum())(table) for f in (stride0.jit(pick), pick)
    )
    assert_array_equal(got, expected)


def test_a_constant_array_fixes_only_its_own_axis():
    offsets = normal(5)
    jitted = stride0.jit(lambda x: x + offsets)
    for rows in (3, 5, 40):
        x = normal(rows, 5)
        assert_array_equal(jitted(x), x + offsets)
    assert jitted.compilations == 1
    with pytest.raises((TypeError, ValueError), match="ncompatible shapes"):
        jitted(normal(3, 4))


def test_shapes_may_be_spelled_out():
    pairs = stride0.jit(lambda x, y: x.reshape(-1, 2).sum(1) + y, shapes=("2*n", None))
    for count in (2, 10):
        x = normal(count)
        assert_array_equal(pairs(x, 1.0), x[::2] + x[1::2] + 1)
    assert pairs.compilations == 1
    x = normal(6)
    assert_array_equal(jax.jit(jax.grad(lambda x: pairs(x, 1.0).sum()))(x), np.ones(6))
    with pytest.raises(stride0.CallError, match="remainder 1"):
        pairs(normal(3), 1.0)


def test_static_arguments_keys_methods_and_nesting():
    class Noise:
        @stride0.jit(static_argnames=("self", "kind"))
        def add(self, x, key, kind):
            return double(x) + getattr(jax.random, kind)(key, x.shape), jax.random.fold_in(key, 1)

    double = stride0.jit(lambda x: 2 * x)
    x, key = normal(9), jax.random.key(3)
    noisy, next_key = Noise().add(x, key, "uniform")
    assert_array_equal(noisy, 2 * x + jax.random.uniform(key, (9,)))
    assert next_key == jax.random.fold_in(key, 1)
    with pytest.raises(TypeError, match=r"a str is neither .* static_argnames"):
        double("text")
    halves = x.astype(ml_dtypes.bfloat16)
    assert_array_equal(jax.jit(double)(halves), 2 * halves)


def test_an_export_takes_its_own_structure_and_has_a_derivative():
    def step(state, *, rate, decay):
        return {"w": state["w"] * decay - rate * state["g"], "steps": state["steps"] + 1}

    state = {"w": normal(4), "g": normal(4), "steps": np.int32(3)}
    numbers = {"rate": np.float32(0.5), "decay": np.float32(0.25)}
    function = stride0.compile(jax.export.export(jax.jit(step))(state, **numbers))
    expected = step(state, **numbers)
    assert_trees_close(function(state, rate=0.5, decay=0.25), expected)
    assert_trees_close(jax.jit(function)(state, rate=0.5, decay=0.25), expected)
    _, w = function(state["g"], state["steps"], state["w"], 0.25, 0.5)  # in alphabetical order
    assert_array_equal(w, expected["w"])
    with pytest.raises(TypeError, match=r"were exported as .*'decay'"):
        function(state, rate=0.5)
    got = jax.grad(lambda w: function(state | {"w": w}, **numbers)["w"].sum())(state["w"])
    assert_array_equal(got, [0.25] * 4)


def test_a_module_runs_under_jax_as_far_as_it_can():
    add = stride0.compile(ADD)
    x, row = normal(4, 2, 3), normal(1, 3)
    assert_array_equal(jax.vmap(add, (1, None))(x, row), x.swapaxes(0, 1) + row)
    with pytest.raises(stride0.Error, match="has no derivative"):
        jax.grad(lambda x: add(x, row).sum())(x[0])
    with pytest.raises(stride0.CallError, match="do not broadcast"):
        jax.jit(add)(x[0], row.T)
    with pytest.raises(TypeError, match="'out' cannot be given while JAX traces"):
        jax.jit(lambda x: add(x, x, out=row))(row)
    expand = stride0.compile(ROOT / "bench/dynamic.mlir", function="unannotated")
    wide = np.arange(1024, dtype=np.int32)[None]
    assert_array_equal(jax.jit(lambda x: expand(3, x))(wide), wide.repeat(3, 0))
    with pytest.raises(stride0.Error, match="values of argument 0 give extents"):
        jax.jit(expand)(3, wide)


def test_tuning_in_one_step_covers_direct_calls_and_those_under_jax_jit(tmp_path):
    function = stride0.jit(lambda x, bias: jnp.tanh(x + bias))
    line = function.__wrapped__.__code__.co_firstlineno
    outer = jax.jit(lambda x, bias: function(x, bias))
    calls = {function: (normal(40, 200), normal(200)), outer: (normal(900, 5), normal(5))}
    with stride0.tuning(tmp_path / "a.db", budget=5, progress=False) as outcomes:
        before = [np.asarray(own(*arguments)) for own, arguments in calls.items()]
    assert {outcome["shapes"] for outcome in outcomes} <= {"40x200,200", "900x5,5"}
    assert {outcome["lines"] for outcome in outcomes} == {f"test_jax_front.py:{line}"}
    assert "900x5,5" in (tmp_path / "a.db").read_text()
    for (own, arguments), expected in zip(calls.items(), before, strict=True):
        assert_array_equal(own(*arguments), expected)


@pytest.mark.usefixtures("cache")
def test_the_tuner_runs_a_loop_with_the_numbers_of_its_code(tmp_path):
    # With random numbers for the step and the bound, it might never end.
    function = stride0.jit(
        lambda x: jax.lax.while_loop(lambda y: y.min() < 7.3, lambda y: y + 0.625, x)
    )
    with stride0.tuning(tmp_path / "a.db", budget=3, progress=False) as outcomes:
        function(normal(40, 200))
    assert outcomes
    assert all("=0.625" in outcome["shapes"].split(",") for outcome in outcomes)


@pytest.mark.usefixtures("cache")
def test_python_may_end_while_xla_still_runs_a_call():
    script = """
import time, jax, jax.numpy as jnp, stride0
class Slow:
    def __del__(self, sleep=time.sleep): sleep(1.5)
slow = Slow()
def f(x):
    y = jax.lax.fori_loop(0, 100, lambda _, z: jnp.fft.ifft(jnp.fft.fft(z)), x.astype("F"))
    return jnp.tanh(jnp.abs(y)) * 2
stride0.jit(f)(jnp.ones((256, 4096)))
"""
    run(sys.executable, "-c", script)


def test_it_may_take_the_place_of_jax_jit(monkeypatch):
    monkeypatch.setattr(jax, "jit", stride0.jit)
    double = jax.jit(lambda x: 2 * x)
    assert_array_equal(double(np.arange(5.0, dtype=np.float32)), [0, 2, 4, 6, 8])
    assert double.compilations == 1


def test_a_gradient_does_not_compute_the_forward_pass_again(capsys):
    function = stride0.jit(lambda x: jnp.sin(jnp.exp(x)).sum(), explain=True)
    x = jnp.asarray(normal(50))
    assert str(jax.make_jaxpr(jax.value_and_grad(function))(x)).count("= exp ") == 1
    assert_trees_close(jax.grad(function)(x), jnp.cos(jnp.exp(x)) * jnp.exp(x))
    assert function.compilations == 2
    assert "leaves" not in capsys.readouterr().err


def test_donated_arguments_are_updated_in_place():
    def step(state, row):
        return {"rows": state["rows"].at[3].set(row), "back": state["back"][::-1] * 2}

    state, row = {"rows": normal(500, 70), "back": normal(500, 70)}, normal(70)
    given = jax.tree.map(lambda x: jnp.asarray(x) + 0, state)
    places = jax.tree.map(lambda x: x.unsafe_buffer_pointer(), given)
    jitted = stride0.jit(step, donate_argnums=0)
    assert " copy(" not in jitted.lower(given, row).compile().as_text()
    got = jitted(given, row)
    assert given["rows"].is_deleted()
    assert jax.tree.map(lambda x: x.unsafe_buffer_pointer(), got) == places
    assert_trees_close(got, jax.jit(step)(state, row))


def test_the_rest_of_jax_jit_s_interface(norm):
    x, weights = normal(4, 5), {"scale": normal(5)}
    expected = scaled_norm(x, weights)
    assert norm.eval_shape(x, weights)["size"].shape == (4, 1)
    assert_trees_close(norm.lower(x, weights).compile()(x, weights), expected)
    assert_trees_close(copy.deepcopy(norm)(x, weights), expected)
    centred = stride0.jit(lambda x: x - jax.lax.pmean(x, "rows"), fallback=False)
    assert_trees_close(jax.vmap(centred, axis_name="rows")(x), x - x.mean(0))
    records = np.zeros(5, [("flag", "u1"), ("value", "f4")])
    records["value"] = weights["scale"]
    assert_trees_close(norm(x, {"scale": records["value"]}), expected)


def test_one_call_writes_a_library_whose_header_has_the_user_s_names(tmp_path):
    weights = normal(6, 4)

    @stride0.jit(static_argnums=2)
    def best(tokens, unused, count):
        return {"scores": jax.lax.top_k(tokens @ weights, count)[0].reshape(-1, count)}

    shapes = ("batch, length, _", None, None)
    stride0.export(best, normal(2, 3, 6), 1.0, 2, shapes=shapes, output=tmp_path, name="ranker")
    header = (tmp_path / "include/ranker.h").read_text()
    assert "tokens: tensor<?x?x6xf32>, of shape (batch, length, 6)" in header
    assert re.search(
        r"scores: tensor<\?x2xf32>, of shape \((batch\*length|length\*batch), 2", header
    )
    tokens = normal(5, 7, 6)
    assert_trees_close(stride0.load(tmp_path)(tokens, 1.0), best(tokens, 1.0, 2)["scores"])
    with pytest.raises(stride0.CompileError, match=r"fft.*test_jax_front\.py"):
        stride0.export(lambda x: jnp.fft.fft(x), tokens, output=tmp_path)


def test_the_manual_s_way_from_a_flax_model_to_a_c_program(tmp_path, monkeypatch):
    pytest.importorskip("flax")
    folder, manual = EXAMPLES / "flax_to_c", (ROOT / "docs/jax.md").read_text()
    assert all(file.read_text() in manual for file in folder.glob("*.*"))
    monkeypatch.chdir(tmp_path)
    classify = runpy.run_path(str(folder / "train.py"))["classify"]
    declared = re.search(r"```c\n(/\*.*?)```", manual, re.DOTALL)[1]
    assert declared in (tmp_path / "out/include/iris.h").read_text()
    run("cc", folder / "classify.c", "-Iout/include", "out/lib/libiris.a", "-lm")
    expected = classify(np.float32([[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]]))["odds"]
    assert_allclose(np.float32(run("./a.out").stdout.split()).reshape(2, 3), expected, atol=2e-6)
