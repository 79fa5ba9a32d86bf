"""How a compiled library uses the CUDA driver: the stand-in of tests/cuda, or a real one.

STRIDE0_PREBUILT names a folder that keeps the library. Once it is there, this file needs nothing
else of the project.
"""

import ctypes
import os
import shutil
import time
from contextlib import contextmanager
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

TABLE = np.arange(64.0) ** 2
MODULE = """
func.func @add(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %0 = stablehlo.add %a, %b : tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func @by_extent(%x: tensor<?xf32>) -> tensor<?xf32> {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %f = stablehlo.convert %n : (tensor<i32>) -> tensor<f32>
  %0 = chlo.broadcast_divide %x, %f : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func @scaled(%x: tensor<?xf32>, %s: tensor<f32>) -> tensor<?xf32> {
  %0 = chlo.broadcast_multiply %x, %s : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func @plus_shape(%x: tensor<?x?xf32>, %y: tensor<2xi64>) -> tensor<2xi64> {
  %shape = shape.shape_of %x : tensor<?x?xf32> -> tensor<2xindex>
  %extents = arith.index_cast %shape : tensor<2xindex> to tensor<2xi64>
  %0 = stablehlo.add %extents, %y : tensor<2xi64>
  return %0 : tensor<2xi64>
}
func.func @roots_by(%v: tensor<?xf64>, %w: tensor<?x1xf64>) -> tensor<?x?xf64> {
  %roots = stablehlo.sqrt %v : tensor<?xf64>
  %0 = chlo.broadcast_multiply %roots, %w : (tensor<?xf64>, tensor<?x1xf64>) -> tensor<?x?xf64>
  return %0 : tensor<?x?xf64>
}
func.func @roots_by_table(%v: tensor<?x1xf64>) -> tensor<?x64xf64> {
  %table = stablehlo.constant dense<TABLE> : tensor<64xf64>
  %roots = stablehlo.sqrt %v : tensor<?x1xf64>
  %0 = chlo.broadcast_multiply %roots, %table
    : (tensor<?x1xf64>, tensor<64xf64>) -> tensor<?x64xf64>
  return %0 : tensor<?x64xf64>
}
""".replace("TABLE", str(TABLE.tolist()))

CPU, CUDA, CUDA_MANAGED = 1, 2, 13  # DLPack's devices
KERNEL_NODE = 0
NON_BLOCKING = 1
GLOBAL_CAPTURE = 0
ATTACH_GLOBAL = 1
REFUSED = 1
X = np.arange(1000, dtype=np.float32)
COLUMN = np.arange(100.0).reshape(-1, 1)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int),
        ("device_id", c_int),
        ("ndim", c_int),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("threads", c_int),
        ("parallel_for", c_void_p),
        ("parallel_context", c_void_p),
        ("stream", c_void_p),
    )


class Tensor:
    """Dense memory at `address`, with the shape and type of `like`."""

    def __init__(self, address, like, device_type, device_id=0):
        self.address, self.like = address, like
        shape = (c_int64 * like.ndim)(*like.shape)
        code = 2 if like.dtype.kind == "f" else 0
        self.described = DLTensor(
            address, device_type, device_id, like.ndim, code, 8 * like.itemsize, 1, shape
        )


def on_host(array, device_type=CPU):
    return Tensor(c_void_p(array.ctypes.data), array, device_type)


class Driver:
    def __init__(self):
        self.entries = ctypes.CDLL("libcuda.so.1")
        self("cuInit", 0)
        self.devices = self.get(c_int, "cuDeviceGetCount").value

    def __call__(self, entry, *arguments):
        result = getattr(self.entries, entry)(*arguments)
        assert result == 0, f"{entry} gave {result}"

    def get(self, kind, entry, *arguments):
        """Calls an entry whose first parameter receives the answer."""
        answer = kind()
        self(entry, byref(answer), *arguments)
        return answer

    def use(self, device):
        self("cuCtxSetCurrent", self.get(c_void_p, "cuDevicePrimaryCtxRetain", device))

    def current_context(self):
        return self.get(c_void_p, "cuCtxGetCurrent").value

    def free_bytes(self):
        return self.get(c_size_t, "cuMemGetInfo_v2", byref(c_size_t())).value

    def stream(self):
        return self.get(c_void_p, "cuStreamCreate", NON_BLOCKING)

    def busy_stream(self):
        """A stream on which a real device starts new work only after a while."""
        stream, words = self.stream(), 16 << 20
        memory = self.get(c_void_p, "cuMemAlloc_v2", c_size_t(4 * words))
        for value in range(32):
            self("cuMemsetD32Async", memory, value, c_size_t(words), stream)
        return stream

    def host_array(self, contents, entry, *flags):
        address = self.get(c_void_p, entry, c_size_t(contents.nbytes), *flags)
        array = np.frombuffer(
            (ctypes.c_char * contents.nbytes).from_address(address.value), contents.dtype
        )
        array[:] = contents
        return array

    def upload(self, array):
        address = self.get(c_void_p, "cuMemAlloc_v2", c_size_t(array.nbytes))
        tensor = Tensor(address, array, CUDA, self.get(c_int, "cuCtxGetDevice").value)
        self.write(tensor, array)
        return tensor

    def write(self, tensor, array):
        self("cuMemcpyHtoD_v2", tensor.address, on_host(array).address, c_size_t(array.nbytes))
        self("cuStreamSynchronize", None)  # the copy may only have been staged

    def read(self, tensor, stream=None):
        """Waits for no other stream."""
        array = np.empty_like(tensor.like)
        self(
            "cuMemcpyAsync", on_host(array).address, tensor.address, c_size_t(array.nbytes), stream
        )
        self("cuStreamSynchronize", stream)
        return array

    @contextmanager
    def capture(self, stream):
        graph = c_void_p()
        self("cuStreamBeginCapture_v2", stream, GLOBAL_CAPTURE)
        try:
            yield graph
        finally:
            result = self.entries.cuStreamEndCapture(stream, byref(graph))
        assert result == 0, f"the capture ended with {result}"

    def node_types(self, graph):
        nodes, count = (c_void_p * 64)(), c_size_t(64)
        self("cuGraphGetNodes", graph, nodes, byref(count))
        types = [c_int() for _ in range(count.value)]
        for node, kind in zip(nodes, types, strict=False):
            self("cuGraphNodeGetType", c_void_p(node), byref(kind))
        return [kind.value for kind in types]

    def instantiate(self, graph):
        return self.get(c_void_p, "cuGraphInstantiateWithFlags", graph, c_uint64(0))


class Library:
    def __init__(self, path):
        self.entries = ctypes.CDLL(str(path))
        self.entries.probe_last_error.restype = ctypes.c_char_p

    def __call__(self, function, *tensors, stream=None, status=0):
        options = Options(size=ctypes.sizeof(Options), stream=stream)
        described = (c_void_p * len(tensors))(*(ctypes.addressof(t.described) for t in tensors))
        returned = getattr(self.entries, f"probe_{function}_call")(byref(options), described)
        assert returned == status, self.last_error()

    def last_error(self):
        return self.entries.probe_last_error().decode()


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    work = tmp_path_factory.mktemp("probe")
    kept = Path(os.environ.get("STRIDE0_PREBUILT", work)) / "libprobe.so"
    if not kept.exists():
        from tools import stride0

        (work / "probe.mlir").write_text(MODULE)
        stride0("compile", work / "probe.mlir", "--target=cuda", "-o", work / "out")
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(work / "out/lib/libprobe.so", kept)
    return kept


@pytest.fixture
def library(compiled, tmp_path):
    """A copy that has never been called."""
    return Library(shutil.copy(compiled, tmp_path))


@pytest.fixture
def cuda():
    driver = Driver()
    driver.use(0)
    yield driver
    driver("cuCtxSetCurrent", None)
    for device in range(min(driver.devices, 2)):
        driver("cuDevicePrimaryCtxReset_v2", device)


@pytest.fixture
def two_devices(cuda):
    if cuda.devices < 2:
        pytest.skip("there is one device")


def check_with_host_tensors(library, stream=None):
    result = np.zeros((len(COLUMN), len(TABLE)))
    library("roots_by_table", on_host(COLUMN), on_host(result), stream=stream)
    assert_array_equal(result, np.sqrt(COLUMN) * TABLE)


@pytest.mark.parametrize("memory", ["pageable", "pinned"])
def test_a_host_argument_may_be_overwritten_when_the_call_returns(cuda, library, memory):
    x = cuda.host_array(X, "cuMemAllocHost_v2") if memory == "pinned" else X.copy()
    tensors = (on_host(x), cuda.upload(X), cuda.upload(0 * X))
    library("add", *tensors)  # loading a kernel may wait for the device
    cuda("cuCtxSynchronize")
    stream = cuda.busy_stream()
    x[:] = 2 * X
    library("add", *tensors, stream=stream)
    x[:] = -1
    assert_array_equal(cuda.read(tensors[-1], stream), 3 * X)


def test_an_extent_as_data_costs_only_the_launch(cuda, library):
    x, result, stream = cuda.upload(X), cuda.upload(0 * X), cuda.stream()
    library("by_extent", x, cuda.upload(X))
    with cuda.capture(stream) as graph:
        library("by_extent", x, result, stream=stream)
    assert cuda.node_types(graph) == [KERNEL_NODE]
    cuda("cuGraphLaunch", cuda.instantiate(graph), stream)
    assert_array_equal(cuda.read(result, stream), X / np.float32(len(X)))


def test_a_scalar_from_the_host_needs_no_memory(cuda, library):
    x, result, stream = cuda.upload(X), cuda.upload(0 * X), cuda.busy_stream()
    library("scaled", x, cuda.upload(np.array(1, np.float32)), result)
    cuda("cuCtxSynchronize")
    free, scale = cuda.free_bytes(), np.array(0.5, np.float32)
    library("scaled", x, on_host(scale), result, stream=stream)
    scale[...] = 7
    assert_array_equal(cuda.read(result, stream), X / 2)
    assert cuda.free_bytes() == free


def test_a_graph_has_several_instances_and_its_memory_ends_with_them(cuda, library):
    v, w = np.arange(2.0**21), np.float64([[1], [2]])
    tensors, stream = [cuda.upload(array) for array in (v, w, 0 * v * w)], cuda.stream()
    library("roots_by", *tensors)
    cuda("cuCtxSynchronize")
    free = cuda.free_bytes()
    with cuda.capture(stream) as graph:
        for _ in range(3):
            library("roots_by", *tensors, stream=stream)
    instances = [cuda.instantiate(graph) for _ in range(2)]
    cuda("cuGraphDestroy", graph)
    for instance in instances:
        library("roots_by", *tensors, stream=stream)
        assert v.nbytes <= free - cuda.free_bytes() < 2 * v.nbytes
        cuda("cuStreamSynchronize", stream)
        cuda.write(tensors[-1], 0 * v * w)
        cuda("cuGraphLaunch", instance, stream)
        assert_array_equal(cuda.read(tensors[-1], stream), np.sqrt(v) * w)
        cuda("cuGraphExecDestroy", instance)
    time.sleep(0.1)  # a real driver gives the memory up on a thread of its own
    library("roots_by", *tensors, stream=stream)
    cuda("cuStreamSynchronize", stream)
    assert free - cuda.free_bytes() < v.nbytes


def test_a_captured_shape_outlives_its_plan(cuda, library):
    x = cuda.upload(np.zeros(4096, np.float32))
    y, stream = cuda.upload(np.int64([100, 200])), cuda.stream()
    result, other = cuda.upload(np.int64([0, 0])), cuda.upload(np.int64([0, 0]))

    def call(shape, into):
        shaped = Tensor(x.address, np.empty(shape, np.float32), CUDA)
        library("plus_shape", shaped, y, into, stream=stream)

    call((2, 2), other)
    with cuda.capture(stream) as graph:
        call((3, 5), result)
    for length in range(1, 4096):  # far more than the plans that a library keeps
        call((1, length), other)
    assert_array_equal(cuda.read(other, stream), [101, 4295])
    cuda("cuGraphLaunch", cuda.instantiate(graph), stream)
    assert_array_equal(cuda.read(result, stream), [103, 205])


def test_the_first_call_can_be_captured(cuda, library):
    v, result, stream = cuda.upload(COLUMN), cuda.upload(0 * COLUMN * TABLE), cuda.stream()
    with cuda.capture(stream) as graph:
        library("roots_by_table", v, result, stream=stream)
    assert cuda.node_types(graph) == [KERNEL_NODE] * 2, "there is an intermediate value"
    assert not cuda.read(result, stream).any()
    executable = cuda.instantiate(graph)
    for contents in (COLUMN + 1, COLUMN * 3):
        cuda.write(v, contents)
        cuda("cuGraphLaunch", executable, stream)
        assert_array_equal(cuda.read(result, stream), np.sqrt(contents) * TABLE)


@pytest.mark.parametrize("position", [0, 2], ids=["argument", "result"])
def test_a_host_tensor_is_refused_under_capture(cuda, library, position):
    tensors, stream = [cuda.upload(X), cuda.upload(X), cuda.upload(0 * X)], cuda.stream()
    mixed = tensors.copy()
    mixed[position] = on_host(X.copy())
    with cuda.capture(stream) as graph:
        library("add", *mixed, stream=stream, status=REFUSED)
        assert "captur" in library.last_error()
        library("add", *tensors, stream=stream)
    assert cuda.node_types(graph) == [KERNEL_NODE]
    cuda("cuGraphLaunch", cuda.instantiate(graph), stream)
    assert_array_equal(cuda.read(tensors[-1], stream), 2 * X)


@pytest.mark.parametrize("retained_by", ["caller", "library"])
def test_calls_work_after_a_reset(cuda, library, retained_by):
    check_with_host_tensors(library)
    cuda("cuDevicePrimaryCtxReset_v2", 0)
    if retained_by == "caller":
        cuda.use(0)
    check_with_host_tensors(library)


def test_a_thread_without_a_context_uses_device_0_and_is_left_without(cuda, library):
    stream = cuda.stream()  # only its own context can launch on it
    cuda("cuCtxSetCurrent", None)
    check_with_host_tensors(library, stream)
    assert cuda.current_context() is None


def test_the_context_stack_is_left_as_it_was(cuda, library):
    context = cuda.current_context()
    check_with_host_tensors(library)
    assert cuda.get(c_void_p, "cuCtxPopCurrent_v2").value == context
    assert cuda.current_context() is None


def test_host_tensors_use_the_current_device(cuda, two_devices, library):
    for device in (1, 0, 1):
        cuda.use(device)
        context = cuda.current_context()
        check_with_host_tensors(library, cuda.stream())
        assert cuda.current_context() == context


def test_device_tensors_choose_their_device(cuda, two_devices, library):
    for device in (1, 0):
        cuda.use(device)
        result = cuda.upload(0 * COLUMN * TABLE)
        cuda.use(1 - device)
        context = cuda.current_context()
        library("roots_by_table", on_host(COLUMN), result)
        assert cuda.current_context() == context
        cuda.use(device)
        assert_array_equal(cuda.read(result), np.sqrt(COLUMN) * TABLE)


def test_scratch_memory_stays_in_the_pool(cuda, library):
    v, w = np.arange(2.0**21), np.float64([[1], [2]])
    tensors = [cuda.upload(array) for array in (v, w, 0 * v * w)]
    library("add", cuda.upload(X), cuda.upload(X), cuda.upload(X))  # a first launch takes memory
    cuda("cuCtxSynchronize")
    free = [cuda.free_bytes()]
    for _ in range(2):
        library("roots_by", *tensors)
        cuda("cuCtxSynchronize")
        free.append(cuda.free_bytes())
    assert free[0] - free[1] >= v.nbytes
    assert free[1] - free[2] < v.nbytes
    assert_array_equal(cuda.read(tensors[-1]), np.sqrt(v) * w)


def test_managed_tensors_are_used_in_place(cuda, library):
    x, result = (cuda.host_array(a, "cuMemAllocManaged", ATTACH_GLOBAL) for a in (X, 0 * X))
    tensors = (on_host(x, CUDA_MANAGED), cuda.upload(X), on_host(result, CUDA_MANAGED))
    stream = cuda.stream()
    with cuda.capture(stream) as graph:
        library("add", *tensors, stream=stream)
    assert cuda.node_types(graph) == [KERNEL_NODE]
    library("add", *tensors, stream=stream)
    cuda("cuStreamSynchronize", stream)
    assert np.array_equal(result, 2 * X)


def test_work_is_ordered_on_the_given_stream(cuda, library):
    v, source = cuda.upload(0 * COLUMN), cuda.upload(COLUMN)
    result = cuda.upload(0 * COLUMN * TABLE)
    library("roots_by_table", v, result)  # loading a kernel may wait for the device
    cuda("cuCtxSynchronize")
    stream = cuda.busy_stream()
    cuda("cuMemcpyDtoDAsync_v2", v.address, source.address, c_size_t(COLUMN.nbytes), stream)
    library("roots_by_table", v, result, stream=stream)
    assert_array_equal(cuda.read(result, stream), np.sqrt(COLUMN) * TABLE)
