"""A static module's text, taken apart into its structure and the numbers that may follow a size."""

import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from stride0.arrays import TYPE_NAMES, numpy_type
from stride0.locations import Origin

# Where a text has room for more arguments of `main`.
MORE_ARGUMENTS = "\0"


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


# Of a tensor type with extents, counted through the text, and one of its axes.
Axis = tuple[int, int]
# It takes a number, with the axis that it measures if that is plain, and gives its new text.
Visit = Callable[[Role | str, str, Axis | None], str]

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
# A tensor whose elements are all equal. A short vector of indices may be so by chance.
_SPLAT = re.compile(
    r'%(\w+) = "stablehlo\.constant"\(\) <\{value = dense<([^["][^>]*)> : '
    r"tensor<(?![1-8]xi(?:32|64)>)(?:\d+x)+(\w+(?:<\w+>)?)>\}> : \(\)"
)
_FILL = (
    r'%fill\1 = "stablehlo.constant"() <{value = dense<\2> : tensor<\3>}> : () -> tensor<\3>\n'
    r'%\1 = "stablehlo.broadcast_in_dim"(%fill\1) <{broadcast_dimensions = array<i64>}> : '
    r"(tensor<\3>)"
)
# It spells the extents once more, and means nothing on one device.
_SHARDING_RULE = re.compile(r", sdy\.sharding_rule = #sdy\.op_sharding_rule<(?:[^>]|(?<=-)>)*>")
_LOCATION_OF_AN_OP = re.compile(r"^\s*(?:%|\}\)).* -> .*? loc\((.*)")
_FRAME = re.compile(r'"(?:[^"\\]|\\.)*":\d+(?=:)')
_OUR_FOLDER = f'"{Path(__file__).parent}/'
_DIGITS = re.compile(r"\d+")


def numbers_in(text: str) -> list[int]:
    return list(map(int, _DIGITS.findall(text)))


def shape_of(data: str) -> list[int]:
    return numbers_in(data[data.rindex("<") :])


def array_of(element: str, data: str) -> Any:
    """`data` is a constant as an outline has it, such as `1.5> : tensor<2x`."""
    dtype, shape = numpy_type(TYPE_NAMES[element]), shape_of(data)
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


def _origin_on(line: str) -> Origin:
    """The innermost frame that is not ours."""
    location = _LOCATION_OF_AN_OP.match(line)
    frames: list[str] = _FRAME.findall(location[1]) if location else []
    return next((frame for frame in frames if not frame.startswith(_OUR_FOLDER)), None)


def _custom_call(target: str, numbers: str) -> str:
    attributes = f'call_target_name = "stride0.{target}", numbers = array<i64: {numbers}>'
    return f'"stablehlo.custom_call"() {{{attributes}}}'


def _is_running(padding: str, window: str) -> bool:
    pads, sizes = (
        [number for number in numbers_in(text) if number != usual]
        for text, usual in ((padding, 0), (window, 1))
    )
    return len(sizes) == 1 and pads == [sizes[0] - 1]


def _rewritten(text: str, visit: Visit) -> str:
    types = 0
    arguments_end = text.index(MORE_ARGUMENTS)

    def each(role: Role, numbers: str, of_type: int | None = None) -> str:
        axes = count()
        return _DIGITS.sub(
            lambda own: visit(role, own[0], None if of_type is None else (of_type, next(axes))),
            numbers,
        )

    def constant(place: re.Match[str]) -> str:
        if data := place["data"]:
            new = visit(place["element"], data, None)
            return place[0] if new == data else _custom_call("argument", new)
        value = place["integers"]
        role = Role.TRIP_COUNT if place["ends_loop"] is not None else Role.SIGNED
        if not value.startswith("["):  # all are equal
            value = ", ".join([value] * int((place["length"] or "1")[0]))
        new = each(Role.UNSIGNED if place["unsigned"] else role, value)
        return place[0] if new == value else _custom_call("sizes", new.strip("[]"))

    def replace(place: re.Match[str]) -> str:
        nonlocal types
        if extents := place["extents"]:
            types += 1
            role = Role.ARGUMENT_EXTENT if place.start() < arguments_end else Role.EXTENT
            return "tensor<" + each(role, extents, types - 1)
        if place["data"] or place["integers"]:
            return constant(place)
        if numbers := place["list"]:
            role = Role.EXTENT if place["limits"] else Role.POSITION
            # The next type is its operand's.
            return place[0].removesuffix(numbers) + each(role, numbers, types)
        if padding := place["padding"]:
            role = Role.RUNNING_WINDOW if _is_running(padding, place["window"]) else Role.WINDOW
            padding, window = each(role, padding), each(role, place["window"])
            return f"padding = dense<{padding}>{place['between']}{window}"
        return place[0]

    return _PLACES.sub(replace, text)


class Outline:
    def __init__(self, module: Any) -> None:
        self._module = module  # which owns them
        self.parts = list(module.body.operations)
        (self.main,) = (own for own in self.parts if own.attributes["sym_name"].value == "main")
        self.argument_count = len(self.main.type.inputs)
        self.text = self._with_a_new_main()
        self.roles: list[Role | str] = []
        self.numbers: list[str] = []
        self.axes: list[Axis | None] = []

        def note(role: Role | str, number: str, axis: Axis | None) -> str:
            self.roles.append(role)
            self.numbers.append(number)
            self.axes.append(axis)
            return "#"

        self.structure = _rewritten(self.text, note)

    def with_numbers(self, numbers: Iterable[str]) -> str:
        each = iter(numbers)
        return _rewritten(self.text, lambda *_: next(each))

    def origins(self) -> list[Origin]:
        """For each line of the text."""
        lines = self._with_a_new_main(with_lines=True).split("\n")
        return list(map(_origin_on, lines))

    def _with_a_new_main(self, with_lines: bool = False) -> str:
        """It has room for more arguments. The attribute asks for XLA's scatters."""
        functions = "\n".join(
            part.operation.get_asm(
                print_generic_op_form=True, use_local_scope=True, enable_debug_info=with_lines
            )
            for part in self.parts
        ).replace('sym_name = "main"', 'sym_name = "main.traced"', 1)
        inputs, outputs = (
            list(map(str, own)) for own in (self.main.type.inputs, self.main.type.results)
        )
        names = [f"%a{index}" for index in range(len(inputs))]
        declared = ", ".join(map("{}: {}".format, names, inputs))
        results = ", ".join(outputs)
        return f"""module attributes {{mhlo.num_partitions = 1 : i32}} {{
func.func @main({declared}{MORE_ARGUMENTS}) -> ({results}) attributes {{stride0.symbols}} {{
  %r:{len(outputs)} = func.call @main.traced({", ".join(names)})
    : ({", ".join(inputs)}) -> ({results})
  return {", ".join(f"%r#{index}" for index in range(len(outputs)))} : {results}
}}
{_SPLAT.sub(_FILL, _SHARDING_RULE.sub("", functions))}
}}
"""
