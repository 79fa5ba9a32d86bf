"""The `stride0` command of an installed wheel."""

import os
import sys
from pathlib import Path

EXECUTABLE = Path(__file__).parent / "bin" / "stride0"


def main() -> None:
    os.execv(EXECUTABLE, ["stride0", *sys.argv[1:]])
