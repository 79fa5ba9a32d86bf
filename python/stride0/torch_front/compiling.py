"""Compiles a graph's regions, and puts calls of them in their places."""

import operator
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd

from stride0.compiler import compile
from stride0.errors import CompileError
from stride0.torch_front.calling import caller, is_misaligned
from stride0.torch_front.layouts import hint
from stride0.torch_front.module import UnsupportedError
from stride0.torch_front.partition import Partition, Region
from stride0.torch_front.rules import DECOMPOSED, example
from stride0.torch_front.simplifying import call_directly, simplify
from stride0.torch_front.symbols import Node, Symbols
from stride0.torch_front.translation import Translation, name_of

# PyTorch compiles again where an extent becomes 1, so few other patterns can come.
_OTHER_VARIANTS = 2


def _shapes_of(inputs: Iterable[Node], outputs: Iterable[Node]) -> str:
    """As `--shapes` takes them."""

    def spell(own: Any) -> str:
        if isinstance(own, torch.Tensor):
            shape, strides = (
                "x".join(str(hint(n)) for n in ns) for ns in (own.shape, own.stride())
            )
            return f"{shape}/{strides}" if shape else "scalar"
        return "scalar" if isinstance(own, float | torch.SymFloat) else f"={hint(own)}"

    results = (f"out={spell(example(node))}" for node in outputs)
    return ",".join([*(spell(example(node)) for node in inputs), *results])


class GraphCompiler:
    def __init__(self, module: Any, db: Any) -> None:
        self._module = module
        simplify(module.graph)
        self._symbols = Symbols(module.graph)
        self._partition = Partition(module.graph, self._symbols)
        self._calls: dict[Region, tuple[Callable[..., Any], list[Node]]] = {}
        self._compile(db)

    def _leave(self, region: Region, error: Exception) -> None:
        reason = f"its region was refused: {str(error).splitlines()[0]}"
        self._partition.reasons.update(dict.fromkeys(region.nodes, reason))

    def _compile(self, db: Any) -> None:
        modules = {}
        for region in self._partition.regions:
            translate = partial(Translation, region.nodes, region.inlined, self._symbols)
            try:
                # The first pass finds the tensors, whose shapes the second can then read.
                own = translate(
                    [n for n in translate().inputs if isinstance(example(n), torch.Tensor)]
                )
                text = own.text(region.outputs)
                modules[region] = text, own.inputs, _shapes_of(own.inputs, region.outputs)
            except UnsupportedError as error:
                self._leave(region, error)
        # Equal layers share a library.
        calls = {text: shapes for text, _, shapes in modules.values()}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            builds = {
                text: pool.submit(
                    compile,
                    text,
                    shapes=[shapes],
                    db=db,
                    variants=_OTHER_VARIANTS,
                )
                for text, shapes in calls.items()
            }
        for region, (text, inputs, _) in modules.items():
            try:
                self._calls[region] = caller(builds[text].result(), inputs, region), inputs
            except CompileError as error:
                self._leave(region, error)

    def rewritten(self) -> Any:
        old, new = self._module.graph, torch.fx.Graph()
        region_of = {node: region for region in self._calls for node in region.nodes}
        copies: dict[Node, Node] = {}

        def copy(node: Node) -> Node:
            if node in copies:
                return copies[node]
            if region := region_of.get(node):
                call, inputs = self._calls[region]
                results = new.call_function(call, tuple(map(copy, inputs)))
                for index, output in enumerate(region.outputs):
                    copies[output] = new.call_function(operator.getitem, (results, index))
            else:
                copies[node] = new.node_copy(node, copy)
            return copies[node]

        for node in old.find_nodes(op="placeholder"):
            copy(node)
        # Views are copied only if something reads them. By level, no op waits for a long chain.
        outputs = {node for region in self._calls for node in region.outputs}
        for node in sorted(
            old.nodes, key=lambda node: (node.op == "output", self._partition.levels[node])
        ):
            if node in outputs or (
                node not in region_of and (node.is_impure() or node in self._partition.reasons)
            ):
                copy(node)
        call_directly(new)
        return torch.fx.GraphModule(self._module, new)

    def report(self) -> str:
        def listed(nodes: Iterable[Node]) -> str:
            counts = Counter(
                name_of(n).split(".")[0] for n in nodes if n.target is not operator.getitem
            )
            return ", ".join(name if n == 1 else f"{n} {name}" for name, n in counts.items())

        taken = Counter(listed(region.nodes) for region in self._calls)
        left: dict[str, list[Node]] = {}
        for node, reason in self._partition.reasons.items():
            left.setdefault(reason, []).append(node)
        return "\n".join(
            [
                *(f"  took {count} x: {ops}" for ops, count in taken.items()),
                *(f"  left {listed(nodes)}: {reason}" for reason, nodes in left.items()),
            ]
        )


def backend(module: Any, inputs: Sequence[Any], *, options: dict[str, Any] | None = None) -> Any:
    """`options` may have `explain`, to print what was taken and left, and a database `db`."""
    options = options or {}
    if unknown := options.keys() - {"explain", "db"}:
        raise ValueError(f"stride0 has the options 'explain' and 'db', but not {sorted(unknown)}")

    # Weights that are mapped from a file may start at any byte. This saves a copy in each call.
    for own in inputs:
        if type(own) is torch.nn.Parameter and is_misaligned(own):
            own.data = own.data.clone()

    def compile_graph(title: str, graph: Any, _: Sequence[Any]) -> Any:
        compiler = GraphCompiler(graph, options.get("db"))
        if options.get("explain"):
            print(f"stride0, in the {title} graph:\n{compiler.report()}", file=sys.stderr)
        return make_boxed_func(compiler.rewritten().forward)

    return aot_autograd(
        fw_compiler=partial(compile_graph, "forward"),
        bw_compiler=partial(compile_graph, "backward"),
        decompositions=get_decompositions([getattr(torch.ops.aten, name) for name in DECOMPOSED]),
        partition_fn=min_cut_rematerialization_partition,
    )(module, inputs)
