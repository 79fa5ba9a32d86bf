"""Turns a module for one call's shapes into one for all that differ from it only in their numbers.

JAX's ops mean the same whatever their sizes and constants are. So a `Template` takes some of those
from arguments, and serves exactly the modules that it spells again for some values. Which numbers
it takes is a guess that decides how often we compile, and never a result.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from stride0.arrays import TYPE_NAMES, numpy_type

# As importer/mlir/symbols.h reads them.
_FIRST_MARKER = 10**15
_MARKER_SPACING = 1000
# Such a number is more likely a part of the function, as the 3 of x, y and z is, than a size.
_SMALL = 4
_SMALL_TRIP_COUNT = 8
# Each is one more input of a kernel.
_MOST_FLOATS = 8
# Kernels have shorter code for these.
_PLAIN_FLOATS = (0, 0.5, 1, 2, math.inf)
# A constant this short stays in the module, where the compiler can make views of its indices.
LONGEST_BUILT_IN = 16
_MORE_ARGUMENTS = "\0"


class Role(Enum):
    """Of an integer that may be a size. That of any other constant is its element type."""

    ARGUMENT_EXTENT = auto()
    EXTENT = auto()
    POSITION = auto()  # the start or the step of a slice, or padding
    WINDOW = auto()
    RUNNING_WINDOW = auto()  # a whole axis, or the padding before it, as of a cumsum
    TRIP_COUNT = auto()
    SIGNED = auto()
    UNSIGNED = auto()


Visit = Callable[[Role | str, str], str]

# In MLIR's generic form. What matches no named group is passed over.
_PLACES = re.compile(
    r"""
    "stablehlo\.constant"\(\)\ <\{value\ =\ dense<(?:
        (?P<integers>[^>"]+)>\ :\ tensor<(?:(?P<length>[1-8]x)?i(?:32|64)|(?P<unsigned>ui32|ui64))
      | (?P<data>[^>]+>\ :\ tensor<(?:\d+x)*)(?P<element>b?f\d\d|u?i(?:8|16|32|64)|complex<f\d\d>)
      )>\}>(?P<ends_loop>(?=.*\n.*"stablehlo\.compare".*\n\s*"stablehlo\.return"))?
    | padding\ =\ dense<(?P<padding>[^>]*)>(?P<between>[^{}\n]*?window_dimensions\ =\ array<i64:\ )
      (?P<window>[^>]*)
    | dense<[^>]*>\ :\ tensor<[^>]*
    | =\ "(?:[^"\\]|\\.)*"(?!\()
    | tensor<(?P<extents>(?:\d+x)+)
    | (?:(?P<limits>limit_indices|slice_sizes)|start_indices|(?<=\ )strides|edge_padding_\w+)
      \ =\ array<i64:\ (?P<list>[^>]*)
    """,
    re.VERBOSE,
)
_DIGITS = re.compile(r"\d+")
_ARRAY_CONSTANTS = re.compile(r"value = dense<[^>]*> : tensor<((?:\d+x)+)")
_SHAPES = re.compile(r"tensor<((?:\d+x)+)")


def _custom_call(target: str, numbers: str) -> str:
    attributes = f'call_target_name = "stride0.{target}", numbers = array<i64: {numbers}>'
    return f'"stablehlo.custom_call"() {{{attributes}}}'


def _is_running(padding: str, window: str) -> bool:
    pads, sizes = (
        [number for number in map(int, _DIGITS.findall(text)) if number != usual]
        for text, usual in ((padding, 0), (window, 1))
    )
    return len(sizes) == 1 and pads == [sizes[0] - 1]


def _rewritten(text: str, visit: Visit, extent_role: Role = Role.EXTENT) -> str:
    """`visit` gives the text for each number that could follow from a size."""

    def each(role: Role, numbers: str) -> str:
        return _DIGITS.sub(lambda number: visit(role, number[0]), numbers)

    def constant(place: re.Match[str]) -> str:
        if data := place["data"]:
            new = visit(place["element"], data)
            return place[0] if new == data else _custom_call("argument", new)
        value = place["integers"]
        role = Role.TRIP_COUNT if place["ends_loop"] is not None else Role.SIGNED
        if not value.startswith("["):  # all are equal
            value = ", ".join([value] * int((place["length"] or "1")[0]))
        new = each(Role.UNSIGNED if place["unsigned"] else role, value)
        return place[0] if new == value else _custom_call("sizes", new.strip("[]"))

    def replace(place: re.Match[str]) -> str:
        if extents := place["extents"]:
            return "tensor<" + "".join(visit(extent_role, n) + "x" for n in extents.split("x")[:-1])
        if place["data"] or place["integers"]:
            return constant(place)
        if numbers := place["list"]:
            role = Role.EXTENT if place["limits"] else Role.POSITION
            return place[0].removesuffix(numbers) + each(role, numbers)
        if padding := place["padding"]:
            role = Role.RUNNING_WINDOW if _is_running(padding, place["window"]) else Role.WINDOW
            padding, window = each(role, padding), each(role, place["window"])
            return f"padding = dense<{padding}>{place['between']}{window}"
        return place[0]

    return _PLACES.sub(replace, text)


class Outline:
    """A module's text, taken apart into its structure and its numbers."""

    def __init__(self, module: Any) -> None:
        parts = list(module.body.operations)
        (main,) = (part for part in parts if part.attributes["sym_name"].value == "main")
        self._arguments = [str(own) for own in main.type.inputs]
        self._results = ", ".join(map(str, main.type.results))
        self._result_count = len(main.type.results)
        self.argument_count = len(self._arguments)
        self.functions: str = "\n".join(
            part.operation.get_asm(print_generic_op_form=True, use_local_scope=True)
            for part in parts
        ).replace('sym_name = "main"', 'sym_name = "main.traced"', 1)
        self.roles: list[Role | str] = []
        self.numbers: list[str] = []

        def note(role: Role | str, number: str) -> str:
            self.roles.append(role)
            self.numbers.append(number)
            return "#"

        self.structure = self.text(note)

    def text(self, visit: Visit) -> str:
        """With a new `main`, which has room for more arguments."""
        names = [f"%a{index}" for index in range(len(self._arguments))]
        declared = ", ".join(map("{}: {}".format, names, self._arguments))
        results = ", ".join(f"%r#{index}" for index in range(self._result_count))
        rest = f""") -> ({self._results}) attributes {{stride0.symbols}} {{
  %r:{self._result_count} = func.call @main.traced({", ".join(names)})
    : ({", ".join(self._arguments)}) -> ({self._results})
  return {results} : {self._results}
}}
{self.functions}
}}
"""
        return (
            "module attributes {mhlo.num_partitions = 1 : i32} {\nfunc.func @main("
            + _rewritten(declared, visit, Role.ARGUMENT_EXTENT)
            + _MORE_ARGUMENTS
            + _rewritten(rest, visit)
        )


def _shape_of(data: str) -> list[int]:
    return list(map(int, _DIGITS.findall(data[data.rindex("<") :])))


def _array_of(element: str, data: str) -> Any:
    """From `1.5> : tensor<2x`, say."""
    dtype, shape = numpy_type(TYPE_NAMES[element]), _shape_of(data)
    part = np.empty(0, dtype).real.dtype
    values = data[: data.rindex(">")]
    if values.startswith('"'):
        return np.frombuffer(bytes.fromhex(values[3:-1]), dtype).reshape(shape)

    def number(text: str) -> Any:
        if text.startswith("0x"):
            return np.array(int(text, 16), f"u{part.itemsize}").view(part)
        return np.array(int(text) if part.kind in "iu" else float(text), part)

    flat = np.array(list(map(number, re.findall(r"[^][(), ]+", values))), part).view(dtype)
    return np.full(shape, flat[0]) if flat.size == 1 else flat.reshape(shape)


def _shapes_in(pattern: re.Pattern[str], text: str) -> Iterable[list[int]]:
    return (list(map(int, own.split("x")[:-1])) for own in set(pattern.findall(text)))


class _Guess:
    """Which of one module's numbers are likely to change with its arguments' shapes."""

    def __init__(self, outline: Outline, steady: Iterable[int]) -> None:
        places = list(zip(outline.roles, outline.numbers, strict=True))
        steady = set(steady).union(*_shapes_in(_ARRAY_CONSTANTS, outline.functions))
        self._extents = {int(number) for role, number in places if role is Role.ARGUMENT_EXTENT}
        self._extents -= {0, 1} | {extent for extent in steady if extent <= _SMALL}
        self._counts = set(self._extents)
        for shape in _shapes_in(_SHAPES, outline.functions):
            spans = (shape[i:j] for j in range(len(shape) + 1) for i in range(j))
            self._counts |= {count for count in map(math.prod, spans) if count > _SMALL}

        constants = {(role, data) for role, data in places if isinstance(role, str)}
        sizes = {own: math.prod(_shape_of(own[1])) for own in constants}
        floats = {
            own: abs(complex(_array_of(*own).item()))
            for own in constants
            if sizes[own] == 1 and "f" in own[0]
        }
        odd = {own for own, x in floats.items() if x not in _PLAIN_FLOATS and not math.isnan(x)}
        if len(odd) > _MOST_FLOATS:
            odd = {own for own in odd if floats[own] in self._counts}
        self._constants = odd | {own for own in constants if sizes[own] > LONGEST_BUILT_IN}

    def varies(self, role: Role | str, text: str) -> bool:
        if isinstance(role, str):
            return (role, text) in self._constants
        number = int(text)
        if number < 2:
            return False
        if _FIRST_MARKER // 2 < number <= 2 * _FIRST_MARKER:  # it would be taken for a marker
            return True
        is_count = number in self._counts
        return {
            Role.ARGUMENT_EXTENT: is_count,
            Role.EXTENT: is_count or number > _SMALL,
            Role.POSITION: number > _SMALL,
            Role.WINDOW: False,
            Role.RUNNING_WINDOW: is_count or number + 1 in self._counts,
            Role.TRIP_COUNT: is_count and number > _SMALL_TRIP_COUNT,
            Role.SIGNED: is_count or (number > _SMALL and number + 1 in self._counts),
            Role.UNSIGNED: is_count and number > _SMALL,
        }[role]


@dataclass(eq=False)
class _Symbol:
    """A size, unless it has an `element`."""

    marker: int  # of a constant: the number of its argument
    element: str | None = None
    rank: int = 0

    @property
    def type(self) -> str:
        """A size is the extent of an empty array."""
        return "?x" * self.rank + self.element if self.element else f"0x{self.marker}xi1"

    def argument(self, value: Any) -> Any:
        return _array_of(self.element, value) if self.element else np.empty((0, value), bool)


class Template:
    def __init__(self, outline: Outline, earlier: Sequence["Template"], steady: Iterable[int]):
        """It also serves the modules that the `earlier` ones of its structure were made for.

        `steady` has extents that will not change, such as those of constant arrays.
        """
        self._example = outline.numbers
        # For each number: itself, or a symbol and how much more than that it is.
        self._places: list[str | tuple[_Symbol, int]] = []
        self._extra: list[_Symbol] = []  # those that need an argument of their own
        self._given = outline.argument_count
        self._symbols: dict[Any, tuple[_Symbol, int]] = {}
        self._argument_extents: dict[tuple[int, ...], _Symbol] = {}
        guess = _Guess(outline, steady)
        histories = zip(outline.numbers, *(own._example for own in earlier), strict=True)
        for role, history in zip(outline.roles, histories, strict=True):
            varies = len(set(history)) > 1 or guess.varies(role, history[0])
            self._places.append(self._place_for(role, history) if varies else history[0])

        spelled = iter(map(self._spelling, self._places))
        extra = [f"%extra{index}: tensor<{own.type}>" for index, own in enumerate(self._extra)]
        self.text = outline.text(lambda *_: next(spelled)).replace(
            _MORE_ARGUMENTS, ", ".join([""] * bool(self._given) + extra)
        )

    def _place_for(self, role: Role | str, history: tuple[str, ...]) -> tuple[_Symbol, int]:
        """Numbers that have always been equal share a symbol."""
        # Shift counts are unsigned, and often equal an extent by chance.
        key = role if isinstance(role, str) or role is Role.UNSIGNED else None, history
        if key not in self._symbols:
            self._symbols[key] = self._new_place(role, history)
        return self._symbols[key]

    def _new_place(self, role: Role | str, history: tuple[str, ...]) -> tuple[_Symbol, int]:
        if isinstance(role, str):
            rank = len(_shape_of(history[0]))
            self._extra.append(_Symbol(self._given + len(self._extra), role, rank))
            return self._extra[-1], 0
        values = tuple(map(int, history))
        symbol = _Symbol(_FIRST_MARKER + _MARKER_SPACING * len(self._symbols))
        if role is Role.ARGUMENT_EXTENT:
            self._argument_extents[values] = symbol
            return symbol, 0
        for less in () if role is Role.UNSIGNED else (1, 2):
            if extent := self._argument_extents.get(tuple(value + less for value in values)):
                return extent, -less
        self._extra.append(symbol)
        return symbol, 0

    @staticmethod
    def _spelling(place: str | tuple[_Symbol, int]) -> str:
        return place if isinstance(place, str) else str(place[0].marker + place[1])

    def extra_arguments(self, outline: Outline) -> list[Any] | None:
        """What makes it the module of an outline with its structure, if anything does."""
        values: dict[_Symbol, Any] = {}
        for place, number in zip(self._places, outline.numbers, strict=True):
            if isinstance(place, str):
                if number != place:
                    return None
                continue
            symbol, more = place
            value = number if symbol.element else int(number) - more
            if values.setdefault(symbol, value) != value:
                return None
        if any(not own.element and values[own] >= 2**63 for own in self._extra):
            return None
        return [own.argument(values[own]) for own in self._extra]
