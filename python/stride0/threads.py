"""How many processes may compile at once."""

import sys

from stride0._call import allowed_threads


def compiling_threads() -> int:
    """What the affinity mask, the container's quota and `torch.set_num_threads` allow."""
    torch = sys.modules.get("torch")
    return min(allowed_threads(), torch.get_num_threads()) if torch else allowed_threads()
