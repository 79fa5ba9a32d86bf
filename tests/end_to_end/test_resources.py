"""What the Python package keeps: its cache on disk, and memory, threads and code in the process."""

import gc
import os
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import stride0
from stride0.threads import compiling_threads

from tools import ADD, run

USE = f"""import numpy as np, stride0
x = np.ones((1, 1), "f")
assert stride0.compile("{ADD}", variants=0)(x, x) == 2
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIDE0_CACHE", str(own := tmp_path / "cache"))
    return own


def scaling(factor):
    """The reversed value is stored whole, in scratch memory."""
    return f"""func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {{
      %c = stablehlo.constant dense<{factor}.0> : tensor<f32>
      %y = chlo.broadcast_multiply %x, %c : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
      %z = stablehlo.concatenate %y, %x, dim = 0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      %r = stablehlo.reverse %z, dims = [0] : tensor<?xf32>
      return %r : tensor<?xf32>
    }}"""


def test_a_damaged_entry_is_built_again(folder):
    run(sys.executable, "-c", USE)
    for name, damage in [
        ("libkernels.so", lambda whole: whole[: len(whole) // 2]),
        ("libkernels.so", lambda whole: whole[:9999] + bytes(len(whole) - 9999)),
        ("kernels.json", lambda whole: b""),
    ]:
        (path,) = folder.rglob(name)
        whole = path.read_bytes()
        path.write_bytes(damage(whole))
        run(sys.executable, "-c", USE)
        assert path.read_bytes() == whole


def test_a_comment_in_the_user_s_script_compiles_nothing(folder, tmp_path):
    pytest.importorskip("jax")
    script = """import jax, numpy as np, stride0
x = np.ones((8, 100), "f")
stride0.jit(lambda x: jax.nn.softmax(x))(x)
stride0.jit(lambda x: x * 2, shapes="m, n")(x)
"""
    entries = []
    for text in (script, "# a note\n" + script):
        (tmp_path / "script.py").write_text(text)
        run(sys.executable, tmp_path / "script.py")
        entries.append(set(folder.iterdir()))
    assert len(entries[0]) == 2
    assert entries[1] == entries[0]


def test_the_cache_keeps_what_was_used_last_within_its_limit(folder, monkeypatch):
    monkeypatch.setenv("STRIDE0_CACHE_MIB", "1")
    folder.mkdir()
    (mine := folder / "notes").mkdir()
    stride0.compile(scaling(1), variants=0)
    (first,) = set(folder.iterdir()) - {mine}
    inode = next(first.rglob("*.so")).stat().st_ino
    count = 2**20 // next(first.rglob("*.so")).stat().st_size + 1
    for factor in range(2, count + 2):
        stride0.compile(scaling(factor), variants=0)
        stride0.compile(scaling(1), variants=0)
    assert sum(path.stat().st_size for path in folder.rglob("*.so")) <= 2**20
    assert next(first.rglob("*.so")).stat().st_ino == inode
    assert mine.exists()
    monkeypatch.setenv("STRIDE0_CACHE_MIB", "1 GB")
    with pytest.raises(stride0.Error, match="STRIDE0_CACHE_MIB must be a whole number"):
        stride0.compile(scaling(1))


def held():
    gc.collect()
    status, maps = (Path("/proc/self", name).read_text() for name in ("status", "maps"))
    return {
        "MiB": int(re.search(r"VmRSS:\s+(\d+)", status)[1]) >> 10,
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "libraries": len(set(re.findall(r"\S+libkernels", maps))),
    }


def test_libraries_share_threads_and_scratch_memory_and_go_with_their_functions():
    x = np.ones(20 << 20, np.float32)
    stride0.compile(scaling(9), variants=0)(x)  # starts the threads
    before = held()
    functions = [stride0.compile(scaling(factor), variants=0) for factor in range(3)]
    assert [function(x)[-1] for function in functions] == [0, 1, 2]
    during = held()
    assert 100 < during["MiB"] - before["MiB"] <= 256
    assert during["libraries"] == before["libraries"] + 3
    assert (during["threads"], during["descriptors"]) == (before["threads"], before["descriptors"])
    del functions
    after = held()
    assert after["libraries"] == before["libraries"]
    assert after["MiB"] - before["MiB"] < 20


def test_a_jitted_function_goes_too_unless_xla_may_still_call_it():
    jax = pytest.importorskip("jax")
    x, before = np.ones(99, np.float32), held()["libraries"]
    stride0.jit(lambda x: x * x)(x)
    assert held()["libraries"] == before
    compiled = jax.jit(stride0.jit(lambda x: x + x)).lower(x).compile()
    jax.clear_caches()
    gc.collect()
    assert (compiled(x) == 2).all()


def test_pytorch_s_number_of_threads_counts_on_a_new_thread_and_when_compiling():
    torch = pytest.importorskip("torch")
    add, x, usual = (
        stride0.compile(ADD, variants=0),
        torch.ones(2000, 2000),
        torch.get_num_threads(),
    )
    started = []

    def call():
        before = held()["threads"]
        add(x, x)
        started.append(held()["threads"] - before)

    try:
        torch.set_num_threads(1)
        (thread := threading.Thread(target=call)).start()
        thread.join()
        assert started == [0]
        assert compiling_threads() == 1
    finally:
        torch.set_num_threads(usual)
