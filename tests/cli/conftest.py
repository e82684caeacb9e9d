import os
from unittest import mock

import pytest


@pytest.fixture(autouse=True, scope="module")
def own_environment():
    """Commands set variables for JAX's cache, which must reach neither other tests nor the home."""
    with mock.patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=""):
        yield
