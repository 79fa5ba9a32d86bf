"""A segment is some equations of a trace that become one compiled function."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, Literal, Primitive, Var
from jax.interpreters import mlir

from stride0 import server
from stride0.errors import CompileError
from stride0.jax_calls.operation import Arrays, custom_call, obstacle_to_jit, plain_type
from stride0.jax_front.builds import Builds
from stride0.jax_front.leaving import is_jaxpr, leaves_of
from stride0.jax_front.traced import Traced, tracing_for_a_module
from stride0.jax_front.trees import Flattened, flatten

# XLA starts a few small ops sooner than it calls us.
_LEAST_EQUATIONS = 8
_LEAST_ELEMENTS = 4096


def variables_in(atoms: Sequence[Any]) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def size_of(atom: Any) -> int:
    return math.prod(getattr(atom.aval, "shape", ()))


def with_bodies(equation: Any, change: Any) -> Any:
    """`change` takes an open jaxpr and its constants, and gives another in its place."""

    def changed(value: Any) -> Any:
        if isinstance(value, tuple) and any(map(is_jaxpr, value)):
            return tuple(map(changed, value))
        if not is_jaxpr(value):
            return value
        if (inner := getattr(value, "jaxpr", value)) is not value:
            return value.replace(jaxpr=change(inner, value.consts))
        return change(value, getattr(value, "consts", ()))

    params = {name: changed(value) for name, value in equation.params.items()}
    if "name" in params:  # it may be that of another jitted function of ours
        params["name"] = str.__str__(params["name"])
    return equation.replace(params=params)


def _plain(like: Any) -> Any:
    return jax.core.ShapedArray(like.shape, like.dtype, like.weak_type)


def _is_under_shard_map(equation: Any) -> bool:
    with equation.ctx.manager:
        return bool(jax.sharding.get_abstract_mesh().manual_axes)


class Segment:
    def __init__(
        self, jaxpr: Any, equations: list[Any], outputs: list[Any], constants: Mapping[Any, Any]
    ) -> None:
        """The equations are some of the jaxpr's. `constants` has values of its variables."""
        made = {value for own in equations for value in own.outvars}
        free = dict.fromkeys(
            value for own in equations for value in variables_in(own.invars) if value not in made
        )
        place = {value: index for index, value in enumerate(jaxpr.invars)}
        self.inputs = sorted(
            (value for value in free if value not in constants),
            key=lambda value: place.get(value, len(place)),
        )
        self.equations, self.outputs = equations, outputs
        self._debug_info = jaxpr.debug_info.with_unknown_names()
        self._constants = {value: constants[value] for value in free if value in constants}

    def is_worth_a_call(self) -> bool:
        leaves = list(leaves_of(self.equations))
        return (
            len(leaves) >= _LEAST_EQUATIONS
            or any(own.primitive.name in ("while", "scan") for own in self.equations)
            or any(size_of(atom) >= _LEAST_ELEMENTS for own in leaves for atom in own.invars)
        )

    def _evaluate(self, *arrays: Any) -> Arrays:
        inputs = [*self._constants, *self.inputs]
        own = Jaxpr([], inputs, self.outputs, self.equations, debug_info=self._debug_info)
        results: Arrays = jax.core.eval_jaxpr(own, (), *self._constants.values(), *arrays)
        return results

    def traced(self, builds: Builds) -> tuple[Traced, Flattened]:
        with tracing_for_a_module():
            types = [_plain(value.aval) for value in self.inputs]
            structures = []

            def leaves(*arrays: Any) -> Arrays:
                found, structure = flatten((arrays, {}))
                structures.append(structure)
                return found

            if any(
                not isinstance(like.dtype, np.dtype) or like.dtype.kind == "V" for like in types
            ):
                types = jax.make_jaxpr(leaves)(*types).out_avals
            else:
                leaves(*types)
        flat = Flattened(self._evaluate, structures[0])
        try:
            return Traced(flat, list(map(plain_type, types)), builds), flat
        except ValueError as error:
            if not any(map(_is_under_shard_map, self.equations)):
                raise
            raise CompileError("under shard_map, its types depend on the shard") from error

    def as_an_equation(self, builds: Builds, in_place: Mapping[Any, Any], is_alone: bool) -> Any:
        """`in_place` has the output that may overwrite each of some inputs."""
        traced, flat = self.traced(builds)
        call = traced.call_for(())
        if obstacle_to_jit(call.function):
            raise CompileError("XLA packs 4-bit integers, and stride0 does not")

        def places(values: list[Any]) -> dict[Any, int]:
            held = [own for own in values if own.aval.dtype != jax.dtypes.float0]
            return {value: index for index, value in enumerate(held)}

        taken, given = places(self.inputs), places(self.outputs)
        aliases = {taken[i]: given[o] for i, o in in_place.items() if i in taken}
        constants, results = traced.constants, flat.results

        def run(*arrays: Any) -> Any:
            leaves = [*flatten(arrays)[0], *constants]
            return results.unflatten(
                custom_call(call, leaves, aliases, is_alone) if call.types else []
            )

        return self.equations[-1].replace(
            invars=self.inputs,
            outvars=self.outputs,
            primitive=_segment,
            params={"run": run},
            effects=frozenset(),
        )


def summary_of(error: Exception) -> str:
    """Its first line, without the place."""
    return re.sub(r"^\S*:\d+:\d+: ", "", str(error).partition("\n")[0])


def refusal_of(jaxpr: Any, equations: list[Any], builds: Builds) -> str | None:
    """Why the compiler refuses these, each on arguments of its own."""
    apart = [
        own.replace(invars=[a if isinstance(a, Literal) else Var(a.aval) for a in own.invars])
        for own in equations
    ]
    outputs = [value for own in apart for value in own.outvars]
    try:
        text = Segment(jaxpr, apart, outputs, {}).traced(builds)[0].lowered().as_text()
        server.run(["parts", "-", "--variants=0", "--threads=1"], text.encode())
    except CompileError as error:
        return summary_of(error)
    return None


_segment = Primitive("stride0_segment")
_segment.multiple_results = True
mlir.register_lowering(_segment, mlir.lower_fun(lambda *arrays, run: run(*arrays)))
