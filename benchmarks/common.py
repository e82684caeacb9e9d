"""What several benchmarks share."""

import os
import time
from pathlib import Path
from typing import Any


def real_data(folder: str) -> Path:
    if "UNDERCAUSE_DATA" not in os.environ:
        raise SystemExit(f"Set UNDERCAUSE_DATA to the folder that holds {folder}/.")
    return Path(os.environ["UNDERCAUSE_DATA"]) / folder


def timed_fit(model: Any, data: Any) -> float:
    """Fit the model, and give the seconds that it took."""
    start = time.perf_counter()
    model.set_params(verbose=False).fit(data)
    return time.perf_counter() - start
