"""Runs the examples of the manual, each page in a folder of its own."""

import os
import re
import shutil
import sys
from importlib.util import find_spec

import pytest

from tools import ADD, EXAMPLES, ROOT, STRIDE0, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What a page takes for granted.
PRELUDES = {
    "architecture": "import numpy as np; x, v = np.ones((4000, 1000)), np.ones((4000, 1))",
    "jax": "import jax.numpy as jnp",
    "pytorch": "import torch; model = torch.nn.GELU()",
    "tuning": """
import numpy as np, stride0
serve = lambda requests: stride0.compile("model.mlir")(*requests)
some_requests = np.ones((64, 99), "f"), np.ones((1, 99), "f")
with stride0.record("model.calls"):
    serve(some_requests)
""",
}
# tests/install.sh and other tests run these, which build stride0 or need a GPU or flax.
ELSEWHERE = re.compile(r"^(make|sudo|pip|python3 -m venv|python3 check.py|python train.py)")


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [re.sub(r"(budget[ =])\d+", r"\g<1>1", block) for block in found]


@pytest.mark.usefixtures("cache")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    shutil.copy(ADD, tmp_path / "model.mlir")
    # test_jax_front.py runs the one for flax, where that is installed.
    python = [block for block in blocks(page, "python") if "import flax" not in block]
    script = "\n".join([PRELUDES.get(page.stem, ""), *python])
    if not all(find_spec(name) for name in ("jax", "torch") if name in script):
        pytest.skip("`make setup-frameworks` installs JAX and PyTorch")
    if python:
        run(sys.executable, "-c", script, cwd=tmp_path)
    environment = {
        **os.environ,
        "PATH": f"{STRIDE0.parent}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(STRIDE0.parents[1] / "tests/cuda"),
    }
    for line in "".join(blocks(page, "sh")).splitlines():
        # Calibrating refuses a machine on which other tests run.
        command = f"{line} 2>&1 | grep -E 'Stored|too busy'" if " calibrate " in line else line
        if not ELSEWHERE.match(line):
            run("sh", "-c", command, cwd=tmp_path, env=environment)


def test_every_link_leads_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings
                ]
                assert anchor in anchors, f"{page.name}: {file}#{anchor}"
