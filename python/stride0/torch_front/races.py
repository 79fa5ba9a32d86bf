"""Decides who runs an op that PyTorch may run faster: a product, a contested op, or a lone one.

That depends on the shapes, the processor and PyTorch's build. So the two race, once.
"""

import math
import operator
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from stride0 import cache
from stride0.compiler import compile_for_a_front
from stride0.torch_front.layouts import hint, shape_and_strides
from stride0.torch_front.module import UnsupportedError
from stride0.torch_front.nodes import Node, bytes_of, name_of, tensors_of
from stride0.torch_front.rules import CONTESTED, PRODUCTS, example
from stride0.torch_front.symbols import Symbols
from stride0.torch_front.translation import Source, source_of
from stride0.torch_front.trial import in_eager

# Of its operands and its result. In a subgraph, such an op costs less than a call of PyTorch's.
_SMALL_BYTES = 1 << 16
# The most that ours may take, over PyTorch's time. In a subgraph it saves passes over memory.
_MOST_ALONE, _MOST_FOR_A_PRODUCT, _MOST_IN_A_SUBGRAPH = 0.9, 1.08, 1.25
_CLEAR_LEAD = 1.5
_ROUNDS = 7
_MADE_UP_NUMBERS = 65521


def _stand_in(node: Node, bound: int) -> Any:
    """With integers under `bound`. PyTorch's own generator stays as it is."""
    own = example(node)
    if not isinstance(own, torch.Tensor):
        return hint(own)
    shape, strides = shape_and_strides(own)
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    numbers = torch.rand(_MADE_UP_NUMBERS, generator=torch.Generator(), device="cpu")
    numbers *= 1 if own.is_floating_point() else 2 if own.dtype == torch.bool else bound
    numbers = (numbers if own.is_floating_point() else numbers.floor()).to(own.dtype)
    return numbers.repeat(span // _MADE_UP_NUMBERS + 1).as_strided(shape, strides)


def _is_small(node: Node) -> bool:
    return sum(map(bytes_of, (node, *node.all_input_nodes))) <= _SMALL_BYTES


def _time_over(first: Callable[[], object], second: Callable[[], object]) -> float:
    least = [math.inf, math.inf]
    for turn in range(_ROUNDS):
        for index, work in enumerate((first, second)):
            start = time.perf_counter()
            work()
            least[index] = min(least[index], time.perf_counter() - start)
        if turn > 0 and max(least) > _CLEAR_LEAD * min(least):
            break
    return least[0] / least[1]


class Races:
    def __init__(self, symbols: Symbols, db: Any, takes_products: bool | None) -> None:
        self._symbols, self._db, self._takes_products = symbols, db, takes_products
        self._ratios: dict[str, float] = {}

    def check(self, node: Node) -> None:
        """Raises UnsupportedError if PyTorch is to run it, whatever is beside it."""
        if self._takes_products:  # who runs an op must then not depend on the batch
            return
        is_product = name_of(node) in PRODUCTS
        if is_product and self._takes_products is not None:
            raise UnsupportedError("it is a matrix product, a convolution or attention")
        if is_product or name_of(node) in CONTESTED:
            may_grow = is_product and tensors_of(node)[0]._has_symbolic_sizes_strides
            most = _MOST_FOR_A_PRODUCT if is_product else _MOST_IN_A_SUBGRAPH
            if (may_grow or not _is_small(node)) and self._ratio(node) > most:
                raise UnsupportedError("PyTorch's is faster on this machine")

    def wins_alone(self, node: Node) -> bool:
        if self._takes_products:
            return True
        try:
            return not _is_small(node) and self._ratio(node) <= _MOST_ALONE
        except Exception:  # PyTorch can still run it
            return False

    def _ratio(self, node: Node) -> float:
        """Our time over PyTorch's."""
        if torch.are_deterministic_algorithms_enabled():
            raise UnsupportedError("a race with PyTorch could end either way")
        parts = [own for own in node.users if own.target is operator.getitem]
        source = source_of([node, *parts], parts or [node], self._symbols)
        peer = torch.__version__, torch.get_num_threads(), torch.get_float32_matmul_precision()
        key = cache.digest(repr((source.text, source.shapes, peer)).encode())
        if key not in self._ratios:
            if (entry := cache.read(key)) is None:
                cache.write({key: (entry := b"%f" % self._race(node, parts, source))})
            self._ratios[key] = float(entry)
        return self._ratios[key]

    def _race(self, node: Node, parts: list[Node], source: Source) -> float:
        ours = compile_for_a_front(source.text, "module", [source.shapes], db=self._db, variants=0)
        with in_eager():
            tensors = (own for each in (node, *node.all_input_nodes) for own in tensors_of(each))
            bound = min((n for own in tensors for n in map(hint, own.shape) if n > 1), default=1)
            values = {own: _stand_in(own, bound) for own in {*source.inputs, *node.all_input_nodes}}
            positional, named = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            theirs = partial(node.target, *positional, **named)
            wanted = [own.args[1] for own in parts] or [0]
            results, arguments = tree_leaves(theirs()), [values[own] for own in source.inputs]
            return _time_over(
                lambda: ours(*arguments, out=[torch.empty_like(results[i]) for i in wanted]), theirs
            )
