"""The suite `indexed` as array programs, for the peers."""

from typing import Any

import numpy as np
from definitions import Dialect, Programs


def programs(d: Dialect) -> Programs:
    def segment_sum(totals: Any, x: Any, ids: Any) -> Any:
        if isinstance(totals, np.ndarray):
            totals = totals.copy()
            np.add.at(totals, ids, x)
            return totals
        return totals.at[ids].add(x) if hasattr(totals, "at") else totals.index_add(0, ids, x)

    def lookup_table(table: Any, image: Any) -> Any:
        # PyTorch takes bytes for a mask.
        return table[image.int() if hasattr(image, "int") else image]

    return {
        "embedding": lambda table, ids, position: table[ids] * 27.7 + position,
        "lookup_table": lookup_table,
        "segment_sum": segment_sum,
    }
