"""The first CUDA device, through the driver."""

import ctypes
from collections.abc import Callable, Iterable
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cache, partial

from timing import Work

NON_BLOCKING = 1
CAPTURE_STRICTLY = 0


class DriverError(Exception):
    pass


class Device:
    """All work goes to one stream of the primary context, which PyTorch uses too."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._releases: list[Work] = []
        device, context, name = c_int(), c_void_p(), ctypes.create_string_buffer(256)
        self.stream = c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(device), 0)
        self._call("cuDeviceGetName", name, len(name), device)
        self._call("cuDevicePrimaryCtxRetain", byref(context), device)
        self._call("cuCtxPushCurrent_v2", context)
        self._call("cuStreamCreate", byref(self.stream), NON_BLOCKING)
        self.name = name.value.decode()
        self.is_stand_in = "stand-in" in self.name
        self.has_graphs = hasattr(self._driver, "cuGraphInstantiateWithFlags")

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            text = ctypes.c_char_p()
            self._driver.cuGetErrorString(status, byref(text))
            raise DriverError(f"{function}: {(text.value or b'').decode()} (error {status})")

    def _later(self, function: str, *arguments: object) -> None:
        self._releases.append(partial(self._call, function, *arguments))

    def synchronise(self) -> None:
        self._call("cuCtxSynchronize")

    def allocate(self, size: int) -> int:
        address = c_uint64()
        self._call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
        self._later("cuMemFree_v2", address)
        return address.value

    def release_all(self) -> None:
        """Frees memory and graphs. It fails after a fault, which a context never recovers from."""
        self.synchronise()
        while self._releases:
            self._releases.pop()()

    def copy(self, to: int, source: int, size: int) -> None:
        """Either address may be the host's. The copy is only queued."""
        if size > 0:
            self._call("cuMemcpyAsync", c_uint64(to), c_uint64(source), c_size_t(size), self.stream)

    def fill(self, address: int, size: int, block: bytes | bytearray) -> None:
        """Repeats the block, which crosses the bus only once."""
        source = bytearray(block)
        done = min(size, len(source))
        self.copy(address, address_of(source), done)
        while done < size:
            self.copy(address + done, address, min(done, size - done))
            done *= 2
        self.synchronise()

    def read(self, address: int, size: int) -> bytearray:
        data = bytearray(size)
        self.copy(address_of(data), address, size)
        self.synchronise()
        return data

    def capture(self, calls: Iterable[Work]) -> Work:
        """Gives what queues one replay of the calls."""
        graph, runnable = c_void_p(), c_void_p()
        self._call("cuStreamBeginCapture_v2", self.stream, CAPTURE_STRICTLY)
        try:
            for call in calls:
                call()
        except Exception:
            self._driver.cuStreamEndCapture(self.stream, byref(graph))
            raise
        self._call("cuStreamEndCapture", self.stream, byref(graph))
        self._later("cuGraphDestroy", graph)
        self._call("cuGraphInstantiateWithFlags", byref(runnable), graph, c_uint64(0))
        self._later("cuGraphExecDestroy", runnable)
        return partial(self._call, "cuGraphLaunch", runnable, self.stream)


def address_of(data: bytearray) -> int:
    return ctypes.addressof((ctypes.c_char * len(data)).from_buffer(data))


# A driver does not survive fork, so only child processes may call this.
the_device: Callable[[], Device] = cache(Device)
