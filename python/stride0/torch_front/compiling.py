"""Compiles a graph's subgraphs, and puts calls of them in their places."""

import logging
import operator
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
import torch._inductor.config
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis

from stride0.compiler import compile_for_a_front
from stride0.errors import CompileError
from stride0.threads import compiling_threads
from stride0.torch_front.calling import caller
from stride0.torch_front.classifying import Kinds, reason_for
from stride0.torch_front.decomposing import decompositions, resizing_whole
from stride0.torch_front.module import UnsupportedError
from stride0.torch_front.mutations import destinations
from stride0.torch_front.nodes import Node, name_of
from stride0.torch_front.partition import Partition, Subgraph
from stride0.torch_front.races import Races
from stride0.torch_front.rewriting import Call, rewritten
from stride0.torch_front.simplifying import merge_repeats, simplify
from stride0.torch_front.symbols import Symbols
from stride0.torch_front.translation import source_of

_log = logging.getLogger("stride0")
# PyTorch compiles again where an extent becomes 1, so few other patterns can come.
_OTHER_VARIANTS = 2

# Tracing would drop an assertion that has no message.
torch.fx.node.has_side_effect(torch.ops.aten._assert_async.default)


def _note_a_refusal(explain: Callable[[str], None], error: Exception) -> None:
    explain(f"stride0 left a call of a subgraph to PyTorch: {reason_for(error)}")


class GraphCompiler:
    def __init__(
        self, module: Any, db: Any, explain: Callable[[str], None], products: bool | None = None
    ) -> None:
        self._module = module
        self._explain = explain
        simplify(module.graph)
        self._symbols = Symbols(module.graph)
        self._kinds = Kinds(module.graph, self._symbols, Races(self._symbols, db, products))
        self._calls: dict[Subgraph, Call] = {}
        subgraphs = Partition(module.graph, self._kinds).subgraphs
        self._in_place = destinations(module.graph, subgraphs)
        self._compile(subgraphs, db)

    def _leave(self, subgraph: Subgraph, error: Exception) -> None:
        if not isinstance(error, UnsupportedError | CompileError):  # such as a full disk
            _log.warning("stride0 leaves a subgraph to PyTorch: %s", reason_for(error))
        reason = f"its subgraph was refused: {reason_for(error)}"
        self._kinds.reasons.update(dict.fromkeys(subgraph.nodes, reason))

    def _compile(self, subgraphs: Iterable[Subgraph], db: Any) -> None:
        modules = {}
        for subgraph in subgraphs:
            try:
                modules[subgraph] = source_of(subgraph.all_nodes, subgraph.outputs, self._symbols)
            except Exception as error:
                self._leave(subgraph, error)
        # Equal layers share a library.
        calls = {source.text: source for source in modules.values()}
        threads = compiling_threads()
        jobs = max(1, threads // max(1, len(calls)))
        build = partial(compile_for_a_front, db=db, variants=_OTHER_VARIANTS, jobs=jobs)
        with ThreadPoolExecutor(threads) as pool:
            builds = {
                text: pool.submit(build, text, "module", [own.shapes], located=own.located)
                for text, own in calls.items()
            }
        note = partial(_note_a_refusal, self._explain)
        for subgraph, (text, inputs, *_) in modules.items():
            try:
                targets = [
                    own in self._in_place and self._in_place[own].args[0]
                    for own in subgraph.outputs
                ]
                self._calls[subgraph] = caller(
                    builds[text].result(), inputs, subgraph, targets, note
                )
            except Exception as error:
                self._leave(subgraph, error)

    def rewritten(self) -> Callable[[list[Any]], Any]:
        for subgraph in self._calls:
            for output in filter(self._in_place.__contains__, subgraph.outputs):
                (copy := self._in_place[output]).replace_all_uses_with(copy.args[0])
                self._module.graph.erase_node(copy)
        return rewritten(self._module, self._calls, self._kinds.light | self._symbols.nodes)

    def report(self) -> str:
        def listed(nodes: Iterable[Node]) -> str:
            counts = Counter(
                name_of(n).split(".")[0] for n in nodes if n.target is not operator.getitem
            )
            return ", ".join(name if n == 1 else f"{n} {name}" for name, n in counts.items())

        taken = Counter(listed(subgraph.nodes) for subgraph in self._calls)
        left: dict[str, list[Node]] = {}
        for node, reason in self._kinds.reasons.items():
            left.setdefault(reason, []).append(node)
        return "\n".join(
            [
                *(f"  took {count} x: {ops}" for ops, count in taken.items()),
                *(f"  left {listed(nodes)}: {reason}" for reason, nodes in left.items()),
            ]
        )


def _is_misaligned_parameter(own: Any) -> bool:
    is_plain = type(own) is torch.nn.Parameter and own.layout == torch.strided
    return is_plain and own.data_ptr() % own.element_size() != 0


def _split_joint_graph(joint: Any, *arguments: Any, **options: Any) -> Any:
    merge_repeats(joint.graph)
    with torch._functorch.config.patch(cse=False):
        return min_cut_rematerialization_partition(joint, *arguments, **options)


def backend(
    module: Any,
    inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Any:
    """`options` may have `explain`, to print what was taken and left, and a database `db`.

    It takes the matrix products, convolutions and attention that it runs faster than PyTorch.
    With `products` true it takes them all, and with `products` false none.
    `mode` and `name` are Inductor's, and change nothing here.
    """
    options = options or {}
    if unknown := options.keys() - {"explain", "db", "products"}:
        raise ValueError(f"stride0's options are explain, db and products, not {sorted(unknown)}")
    if (db := options.get("db")) and not os.path.isfile(db):
        raise FileNotFoundError(f"stride0 finds no database at {db}")

    # Weights that are mapped from a file may start at any byte, where no subgraph can read them.
    for own in inputs:
        if _is_misaligned_parameter(own):
            own.data = own.data.clone()

    def explain(text: str) -> None:
        if options.get("explain"):
            print(text, file=sys.stderr)

    def compile_graph(title: str, graph: Any, _: Sequence[Any]) -> Any:
        try:
            compiler = GraphCompiler(graph, db, explain, options.get("products"))
            explain(f"stride0, in the {title} graph:\n{compiler.report()}")
            return compiler.rewritten()
        except Exception as error:
            _log.warning("stride0 leaves the %s graph to PyTorch: %s", title, reason_for(error))
            return make_boxed_func(graph.forward)

    compile_all = aot_autograd(
        fw_compiler=partial(compile_graph, "forward"),
        bw_compiler=partial(compile_graph, "backward"),
        decompositions=decompositions(),
        partition_fn=_split_joint_graph,
        keep_inference_input_mutations=True,
    )
    try:
        # Or else tracing drops a draw that nothing reads, and all later draws change.
        with torch._inductor.config.patch(fallback_random=True), resizing_whole():
            return compile_all(module, inputs)
    except RestartAnalysis:
        raise  # PyTorch traces again, with a float as a constant
    except Exception as error:
        _log.warning("stride0 leaves a graph to PyTorch: %s", reason_for(error))
        return module.forward
