import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data() -> Path:
    """The folder of real recordings, which are not part of the repository."""
    folder = os.environ.get("UNDERCAUSE_DATA")
    if not folder:
        pytest.skip("needs real recordings: set UNDERCAUSE_DATA to the folder that holds them")
    if not Path(folder).is_dir():
        pytest.fail(f"UNDERCAUSE_DATA is {folder!r}, which is not a folder")
    return Path(folder).resolve()
