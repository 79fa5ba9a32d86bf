import os

import pytest


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """Keeps what the Python package compiles out of the user's home."""
    os.environ["STRIDE0_CACHE"] = str(folder := tmp_path_factory.mktemp("cache"))
    return folder
