"""Guesses a subgraph's scratch memory.

The compiler stores some inner values, and one loop may read all of them at once. So work that the
program does chunk by chunk, to save memory, must not become one subgraph.
"""

from collections.abc import Iterable, Mapping

from stride0.torch_front.classifying import Kinds
from stride0.torch_front.nodes import Node, bytes_of, elements_of, is_view, name_of
from stride0.torch_front.rules import REDUCTIONS


class Scratch:
    def __init__(self, kinds: Kinds, places: Mapping[Node, int]) -> None:
        self._kinds = kinds
        self._places = places
        self.stored: set[Node] = set()
        self._leads_to: dict[Node, Node] = {}  # the stored value that is a node's only use
        self._reduced: set[Node] = set()  # what a reduction needs
        for node in reversed([node for node in places if node in kinds.work]):
            readers = kinds.readers[node]
            if any(own in self._reduced or name_of(own) in REDUCTIONS for own in readers):
                self._reduced.add(node)
            if self._may_be_stored(node):
                self.stored.add(node)
                self._leads_to[node] = node
            elif len(readers) == 1 and readers[0] in self._leads_to:
                self._leads_to[node] = self._leads_to[readers[0]]

    def _may_be_stored(self, node: Node) -> bool:
        readers = self._kinds.readers[node]
        if not readers or not self._kinds.work.issuperset(readers):
            return False  # it is a result
        is_shared = node in self._reduced and len(readers) > 1
        is_expanded = any(
            elements_of(own) > elements_of(node) and name_of(own) != "cat" for own in readers
        )
        has_moved_pieces = name_of(node) == "cat" and any(map(is_view, node.users))
        return is_shared or is_expanded or has_moved_pieces

    def bytes_beyond_eager(
        self, earlier: Iterable[Node], later: Iterable[Node], newest: Node
    ) -> int:
        """If two groups with these stored values join at `newest`.

        That is none, unless one adds values after eager has freed some of the other's.
        """
        place = self._places[newest]
        freed = [own for own in earlier if self._places[self._kinds.readers[own][-1]] < place]
        added = set(later)
        if newest in self._leads_to and name_of(newest) not in REDUCTIONS:
            added.add(self._leads_to[newest])  # so that the cut comes where a chunk starts
        return sum(map(bytes_of, (*freed, *added))) if freed and added else 0
