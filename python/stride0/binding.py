"""What Python knows of a library's function, for the calls that are not on plain arrays."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stride0._call import Entries, Function, add_xla_target
from stride0.arrays import Adapter, is_a
from stride0.loaded_code import Lasting
from stride0.stored import Exported


class Binding(Adapter):
    OPTIONS = ("out", "threads", "stream")

    def __init__(
        self, description: Mapping[str, Any], target: str, code: Lasting, entries: Entries
    ) -> None:
        """`description` is the function's in the library's JSON."""
        self.arguments: list[dict[str, Any]] = description["arguments"]
        self.results: list[dict[str, Any]] = description["results"]
        super().__init__(*([t["element"] for t in side] for side in (self.arguments, self.results)))
        self.target = target
        self.name = f"{description['name']} in {code.digest}"  # unique to its first code
        self.id: str | None = description.get("id")  # as files of calls have it
        entries.has_loops = description.get("has_loops", False)
        self.recipe: Any = None  # if `compile` made it
        self.constants: dict[int, float] = {}  # arguments that stand for numbers in the user's code
        self.entries = entries
        self.codes = [code]  # a call may still be running in one that tuning has replaced
        self.is_with_xla = False
        self.exported: Exported | None = None
        self.compile_alike: Callable[..., Function] | None = None  # for its derivative
        self.derivative: Function | None = None

    def function(self) -> Function:
        if any(device in self.target for device in ("cuda", "opencl")):
            # The driver holds its kernels and constants, and graphs may too.
            self.codes[-1].keep_for_good()
        return Function(self.entries, len(self.arguments), len(self.results), self)

    def offer_to_xla(self) -> None:
        """Under its name. XLA does not say when it has made its last call."""
        self.is_with_xla = True
        self.codes[-1].keep_for_good()
        add_xla_target(self.name, self.entries)

    @property
    def given(self) -> int:
        """The arguments of a call by position. JAX leaves unused ones out of its module."""
        return len(self.exported.in_avals if self.exported else self.arguments)

    def call_otherwise(
        self, function: Function, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        is_traced = "jax" in sys.modules and any(is_a(a, "jax.core", "Tracer") for a in arguments)
        if self.exported or is_traced:
            from stride0.jax_calls.compiled import call_through_jax

            return call_through_jax(function, arguments, keywords)
        raise self.mistake_in(arguments, keywords) or TypeError("threads must be an integer")

    def mistake_in(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> TypeError | None:
        """Of a call by position."""
        for name in keywords.keys() - self.OPTIONS:
            return TypeError(f"unexpected keyword argument '{name}'")
        if len(arguments) != self.given:
            return TypeError(f"expected {self.given} arguments, but got {len(arguments)}")
        for index, array in enumerate(arguments):
            if not (isinstance(array, self.NUMBERS) or hasattr(array, "__dlpack__")):
                kind = type(array).__name__
                return TypeError(f"argument {index} is a {kind}, not an array with __dlpack__")
        return None
