"""Element types, random values and comparisons, without NumPy."""

import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

Data = bytes | bytearray
# A prime, so that the repeats of a block line up with no row or tile.
BLOCK_ELEMENTS = 32749
CHUNK_BYTES = 4096


@dataclass(frozen=True)
class Element:
    code: int  # DLPack's
    size: int
    letter: str  # how `struct` reads it, or each part of a complex number
    npy: str
    torch: str
    graph_tolerance: float = 0  # relative, for a case that states none

    @property
    def is_float(self) -> bool:
        return self.letter in "efd"


ELEMENTS = {
    "i1": Element(6, 1, "B", "|b1", "bool"),
    "i8": Element(0, 1, "b", "|i1", "int8"),
    "i16": Element(0, 2, "h", "<i2", "int16"),
    "i32": Element(0, 4, "i", "<i4", "int32"),
    "i64": Element(0, 8, "q", "<i8", "int64"),
    "ui8": Element(1, 1, "B", "|u1", "uint8"),
    "ui16": Element(1, 2, "H", "<u2", "uint16"),
    "ui32": Element(1, 4, "I", "<u4", "uint32"),
    "ui64": Element(1, 8, "Q", "<u8", "uint64"),
    "f16": Element(2, 2, "e", "<f2", "float16", 3e-3),
    "bf16": Element(4, 2, "f", "<V2", "bfloat16", 2e-2),
    "f32": Element(2, 4, "f", "<f4", "float32", 2e-5),
    "f64": Element(2, 8, "d", "<f8", "float64", 1e-12),
    "complex<f32>": Element(5, 8, "f", "<c8", "complex64", 2e-5),
    "complex<f64>": Element(5, 16, "d", "<c16", "complex128", 1e-12),
}


@cache
def random_block(element: Element, seed: int, limit: int = 128) -> bytes:
    """Floats lie within 2 of zero. Wide integers are under `limit`, since some are indices."""
    generator = random.Random(seed)
    if element.is_float:
        count = BLOCK_ELEMENTS * (2 if element.torch.startswith("complex") else 1)
        floats = [generator.random() * 4 - 2 for _ in range(count)]
        data = struct.pack(f"<{count}{element.letter}", *floats)
        return memoryview(data).cast("H")[1::2].tobytes() if element == ELEMENTS["bf16"] else data
    data = generator.randbytes(BLOCK_ELEMENTS)
    if element == ELEMENTS["i1"]:
        return bytes(byte & 1 for byte in data)
    if element.size == 1:
        return data
    return struct.pack(f"<{len(data)}{element.letter}", *(generator.randrange(limit) for _ in data))


@dataclass(frozen=True)
class Tolerance:
    """For floats. NaNs are all equal, and an infinity is near nothing else."""

    ulp: int = 0
    atol: float = 0
    relative: float = 0
    signed_zeros: bool = False

    def allows(self, got: float, want: float, steps: int) -> bool:
        if not (math.isfinite(got) and math.isfinite(want)):
            return got == want or (math.isnan(got) and math.isnan(want))
        if self.signed_zeros and want == 0 and math.copysign(1, got) != math.copysign(1, want):
            return False
        bound = max(self.atol, self.relative * max(abs(want), 1))
        return steps <= self.ulp or abs(got - want) <= bound


class WrongValues(Exception):
    pass


def numbers(element: Element, data: Data) -> Iterator[tuple[float, int]]:
    """Each number, and for a float how many steps it is from zero."""
    wide = struct.calcsize(element.letter)
    size = min(wide, element.size)
    sign = 1 << (8 * size - 1)
    for start in range(0, len(data), size):
        own = bytes(data[start : start + size])
        bits = int.from_bytes(own, "little")
        (value,) = struct.unpack(element.letter, own.rjust(wide, b"\0"))
        yield value, sign - bits if bits & sign else bits


def compare(what: str, element: Element, got: Data, want: Data, tolerance: Tolerance) -> None:
    if got == want:
        return
    chunks = [slice(start, start + CHUNK_BYTES) for start in range(0, len(want), CHUNK_BYTES)]
    differing = [chunk for chunk in chunks if got[chunk] != want[chunk]]
    part_size = min(struct.calcsize(element.letter), element.size)
    for chunk in differing:
        pairs = zip(numbers(element, got[chunk]), numbers(element, want[chunk]), strict=True)
        for i, ((a, a_steps), (b, b_steps)) in enumerate(pairs):
            if not (tolerance.allows(a, b, abs(a_steps - b_steps)) if element.is_float else a == b):
                index = (chunk.start + i * part_size) // element.size
                raise WrongValues(
                    f"{what}[{index}] is {a}, expected {b}; "
                    f"{len(differing)} of {len(chunks)} pages differ"
                )
