"""The Python package, with the real NumPy, PyTorch and JAX."""

import graphlib
import io
import json
import re
import shutil
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import stride0

from tools import ADD, EXAMPLES, REDUCTIONS, ROOT, WORKLOADS, alternating_sum, run
from tools import stride0 as command

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.array([[10], [20]], np.float32)
pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture(scope="module")
def add(cache):
    return stride0.compile(ADD)


def framework(name):
    return pytest.importorskip(
        name, reason=f"{name} is missing; `make setup-frameworks` installs it"
    )


def test_numpy_views_are_used_as_they_are(add):
    assert (add(A, B) == A + B).all()
    assert (add(A.T[::-1], np.broadcast_to(B.T, (3, 2))) == A.T[::-1] + B.T).all()
    assert add.shapes(B, A[:1]) == [[2, 3]]
    wide = np.zeros((2, 6), np.float32)
    out = wide[:, ::2]
    assert add(A, B, out=out) is out
    assert (wide[:, ::2] == A + B).all()
    assert not wide[:, 1::2].any()


def test_a_reduction_gives_the_same_bits_for_any_view():
    softmax = stride0.compile(REDUCTIONS / "softmax.mlir")
    x = np.random.default_rng(1).normal(size=(70, 333)).astype(np.float32)
    powers = np.exp(x.astype(np.float64))
    y = softmax(x)
    np.testing.assert_allclose(y, powers / powers.sum(axis=1, keepdims=True), rtol=2e-6)
    assert np.array_equal(softmax(np.asfortranarray(x)), y)
    assert np.array_equal(softmax(x[::-3]), y[::-3])
    assert np.array_equal(softmax(x, out=x), y)


def test_refusals_carry_the_library_s_message(add):
    with pytest.raises(
        stride0.CallError, match=r"add.mlir:2:8: .* \[2, 3\] and \[3, 2\] do not broadcast"
    ):
        add(A, A.T)
    with pytest.raises(
        stride0.CallError, match="argument 1 must have elements of type f32, but has f64"
    ):
        add(A, B.astype(float))
    with pytest.raises(TypeError, match="expected 2 arguments, but got 1"):
        add(A)
    with pytest.raises(TypeError, match="'output'"):
        add(A, B, output=A)
    with pytest.raises(TypeError, match="argument 1 is a list"):
        add(A, [[1.0]])
    with pytest.raises(ValueError, match="read-only"):
        add(A, B, out=np.broadcast_to(A.copy(), (2, 3)))
    with pytest.raises(stride0.CompileError, match=r"<stdin>:1:21: .*oops"):
        stride0.compile("func.func @main() { oops }")


def test_several_results_python_scalars_and_bfloat16():
    p, g, m, v = np.random.default_rng(0).random((4, 37), np.float32)
    _, new_m, _ = stride0.compile(WORKLOADS / "adam_step.mlir")(p, g, m, v, 0.01)
    assert (new_m == np.float32(0.9) * m + np.float32(0.1) * g).all()
    halves = stride0.compile(ADD.read_text().replace("f32", "bf16"))
    a, b = A.astype(ml_dtypes.bfloat16), B.astype(ml_dtypes.bfloat16)
    assert halves(a, b).dtype == a.dtype
    assert (halves(a, b) == a + b).all()


class Foreign:
    """An array of another framework, which notes what it is asked for."""

    def __init__(self, array, device=1, **fixed):
        self.array, self.device, self.fixed = array, device, fixed

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **options):
        self.options = options
        return self.array.__dlpack__(max_version=options["max_version"], **self.fixed)


def test_other_frameworks_get_a_version_and_a_stream_and_may_forbid_writing(add):
    on_host, on_cuda = Foreign(A), Foreign(B, device=2)
    assert (add(on_host, on_cuda) == A + B).all()
    assert on_host.options == {"max_version": (1, 1)}
    assert on_cuda.options["stream"] == 1
    add(on_host, on_cuda, stream=77)
    assert on_cuda.options["stream"] == 77
    for out in (Foreign(np.broadcast_to(A.copy(), (2, 3))), Foreign(A.copy(), copy=True)):
        with pytest.raises(stride0.CallError, match="read-only, or gave only a copy"):
            add(A, B, out=out)


def test_a_second_compile_comes_from_the_cache(add, monkeypatch):
    monkeypatch.setattr("subprocess.run", None)
    assert (stride0.compile(ADD)(A, B) == A + B).all()


def test_load_sees_a_library_that_was_built_again(tmp_path):
    for op, expected in (("add", A + B), ("subtract", A - B)):
        command(
            "compile", "-", "-o", tmp_path, "--variants=0", input=ADD.read_text().replace("add", op)
        )
        assert (stride0.load(tmp_path).main(A, B) == expected).all()
    with pytest.raises(stride0.Error, match="holds no library"):
        stride0.load(tmp_path / "lib")


def test_300_arguments():
    function = stride0.compile(alternating_sum(300))
    rows = np.random.default_rng(0).integers(-999, 999, (300, 5), np.int32)
    assert function.shapes(*rows) == [[5]]
    assert (function(*rows) == rows[::2].sum(0) - rows[1::2].sum(0)).all()
    with pytest.raises(TypeError, match="argument 299 is a list"):
        function(*rows[:-1], [1])


def test_load_finds_entries_that_gave_way_to_a_function(tmp_path):
    text = ADD.read_text()
    text += text.replace("@main", "@main_call").replace("add", "subtract")
    command("compile", "-", "-o", tmp_path, "--variants=0", input=text)
    library = stride0.load(tmp_path)
    assert (library.main(A, B) == A + B).all()
    assert (library.main_call(A, B) == A - B).all()


def test_load_refuses_a_library_that_lists_no_symbols(tmp_path):
    command("compile", ADD, "-o", tmp_path, "--variants=0")
    path = tmp_path / "share/stride0/add.json"
    manifest = json.loads(path.read_text())
    del manifest["functions"][0]["symbols"]
    path.write_text(json.dumps(manifest))
    with pytest.raises(stride0.Error, match="compile the library again"):
        stride0.load(tmp_path)


def test_a_call_releases_the_gil(add):
    big, out = np.ones((4000, 4000), np.float32), np.zeros((4000, 4000), np.float32)
    finished = []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release lets this thread run again

    def work():
        for _ in range(20):
            add(big, big, out=out, threads=1)
        finished.append(True)

    caller = threading.Thread(target=work)
    caller.start()
    ran_meanwhile = not finished
    caller.join()
    sys.setswitchinterval(interval)
    assert ran_meanwhile


def test_tune_shows_progress_and_feeds_compile(tmp_path, capsys):
    (result,) = stride0.tune(ADD, tmp_path / "a.db", shapes=[[(64, 99), (1, 99)]], budget=1)
    assert result["schedule"] in capsys.readouterr().err
    assert (stride0.compile(ADD, db=tmp_path / "a.db")(A, B) == A + B).all()


def test_the_stock_library_s_functions(tmp_path):
    text = (ROOT / "stock/stock.mlir.in").read_text().replace("${T}", "i32")
    command("compile", "-", "-o", tmp_path, "--variants=0", input=text)
    stock = stride0.load(tmp_path)
    a, b = np.arange(1, 9, dtype=np.int32).reshape(2, 1, 4), np.array([[1], [2], [3]], np.int32)
    special = {"divide": np.floor_divide, "select": None, "broadcast_to": None}
    for name in stock:
        if peer := special.get(name[:-4], getattr(np, name[:-4], None)):
            assert (stock[name](a, b) == peer(a, b)).all(), name
    assert (stock.select_i32(a > 3, a, b) == np.where(a > 3, a, b)).all()
    assert np.array_equal(
        stock.broadcast_to_i32(b, np.array([2, 3, 4])), np.broadcast_to(b, (2, 3, 4))
    )
    with pytest.raises(stride0.CallError, match="must be equal"):
        stock.broadcast_to_i32(b, np.array([1, 4]))


def test_pytorch(add):
    torch = framework("torch")
    assert "agrees with PyTorch" in run(sys.executable, EXAMPLES / "pytorch_tensors.py").stdout
    for _ in range(2):  # the second time by the quick path
        with pytest.raises(stride0.CallError, match="resolve_neg"):
            add(torch.ones(2, 2, dtype=torch.complex64).conj().imag, A)
        assert torch.equal(add(torch.from_numpy(A), B), torch.from_numpy(A + B))
        x = torch.arange(20.0).reshape(4, 5)[1:, ::2].T
        assert torch.equal(add(x, x[:1]), x + x[:1])


def test_each_call_gets_new_results_of_its_own_shape_and_kind(add):
    torch = framework("torch")
    tensor = torch.from_numpy(A)
    calls = [(A, B), (A, B), (A[:1], B[:1]), (A, B), (tensor, B), (tensor, B), (A, B), (B, tensor)]
    results = [add(x, y * (turn + 1)) for turn, (x, y) in enumerate(calls)]
    for turn, ((x, y), result) in enumerate(zip(calls, results, strict=True)):
        assert type(result) is (torch.Tensor if x is tensor or y is tensor else np.ndarray)
        assert np.array_equal(result, np.asarray(x) + np.asarray(y) * (turn + 1))


def test_jax(add, tmp_path):
    jax = framework("jax")
    assert "agrees with JAX" in run(sys.executable, EXAMPLES / "jax_to_library.py", tmp_path).stdout
    with pytest.raises(TypeError, match="JAX array, which cannot be written"):
        add(A, B, out=jax.numpy.zeros((2, 3)))
    exported = jax.export.export(jax.jit(lambda x: jax.numpy.fft.fft(x)))(A)
    with pytest.raises(stride0.CompileError, match=r"fft.*traced from .*test_python\.py:\d+"):
        stride0.compile(exported)


def test_autograd_notices_a_write(add):
    torch = framework("torch")
    for _ in range(2):  # the second time by the quick path
        weights, x = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
        loss = (weights * x).sum()
        add(x, x, out=x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        assert add(x, x, out=torch.empty(2, 2)).sum() == 16


def test_an_export_keeps_its_signature_when_an_argument_is_unused():
    jax = framework("jax")
    exported = jax.export.export(jax.jit(lambda a, unused, c: a - c))(A, A, B)
    assert (stride0.compile(exported)(A, A, B) == A - B).all()


def test_stored_modules_as_paths_and_as_bytes(tmp_path):
    jax = framework("jax")
    framework("flatbuffers")
    mask = np.arange(303).reshape(101, 3) % 5 < 2  # which JAX prints in hexadecimal

    def model(unused, x):
        return jax.numpy.where(mask, x.sum(axis=0), 0.5)

    exported = jax.export.export(jax.jit(model))(B, A)
    with jax.interpreters.mlir.make_ir_context():
        exported.mlir_module(serialized=False).operation.write_bytecode(plain := io.BytesIO())
    expected = np.where(mask, A.sum(axis=0), 0.5)
    path = tmp_path / "stored"
    np.save(tmp_path / "x.npy", A)
    for contents, arguments in [
        (exported.serialize(), (B, A)),
        (exported.mlir_module_serialized, (A,)),
        (plain.getvalue(), (A,)),
    ]:
        path.write_bytes(contents)
        for module in (contents, path):
            assert (stride0.compile(module)(*arguments) == expected).all()
        text = run(sys.executable, "-m", "stride0.convert", path).stdout
        assert "test_python.py" in text
        command("run", "-", tmp_path / "x.npy", "-o", tmp_path, "--reference", input=text)
        assert (np.load(tmp_path / "out0.npy") == expected).all()
        with pytest.raises(stride0.CompileError, match=r"cannot read|is damaged"):
            stride0.compile(contents[: len(contents) // 2])
    assert "neither" in run(sys.executable, "-m", "stride0.convert", ADD, status=1).stderr


def test_only_vhlo_needs_jax(monkeypatch):
    for name in ["jax", *(name for name in sys.modules if name.startswith("jax."))]:
        monkeypatch.setitem(sys.modules, name, None)
    assert (stride0.compile(ADD.read_bytes())(A, B) == A + B).all()
    with pytest.raises(stride0.CompileError, match=r"<bytes>:1:1: reading StableHLO .* needs JAX"):
        stride0.compile(b"ML\xefR\rStableHLO_v1.15.0\0")


def test_a_refusal_lists_every_unsupported_op_with_its_python_line():
    jax = framework("jax")

    def model(x):
        y = jax.numpy.linalg.eigvalsh(x[:, None] * x)
        return jax.numpy.fft.fft(jax.numpy.fft.ifft(y))

    exported = jax.export.export(jax.jit(model))(A[0])
    for module in (exported, exported.mlir_module_serialized):
        with pytest.raises(stride0.CompileError) as refusal:
            stride0.compile(module)
        for op, uses in [("custom_call", "once"), ("fft", "2 times")]:
            refusal.match(rf"stablehlo\.{op}: .* used {uses}.*traced from .*test_python\.py:\d+")


def test_compile_builds_only_its_function_and_mends_a_cleaned_cache(cache):
    text = ADD.read_text() + 'func.func @other() { "mhlo.fft"() : () -> ()\n return }'
    for _ in range(2):
        assert (stride0.compile(text, shapes=[(2, 3), (2, 1)])(A, B) == A + B).all()
        shutil.rmtree(cache)


def test_the_package_has_no_circle_of_imports():
    """Also among those that are made only when a function runs."""
    root = Path(stride0.__file__).parent
    imports = {}
    for file in [*root.glob("*.py"), *root.glob("*/*.py")]:
        name = ".".join(file.relative_to(root).with_suffix("").parts)
        imports[name] = re.findall(r"from stride0\.([\w.]+) import", file.read_text())
    assert "jax_calls.compiled" in imports["binding"]
    assert set(graphlib.TopologicalSorter(imports).static_order()) >= imports.keys()
