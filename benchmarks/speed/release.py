"""Race this checkout against the first release, each in a new process with nothing compiled."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ROOT, LAP = Path(__file__).parents[2], Path(__file__).with_name("lap.py")
FIRST_RELEASE = "902cab8"


def race(seed: int) -> dict[str, float]:
    """It needs the repository's history."""
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        old = lap(Path(folder, "src"), seed, {}, {})
    return lap(ROOT / "src", seed, {}, {}) | {f"old_{name}": old[name] for name in old}


def lap(source: Path, seed: int, sizes: dict[str, Any], settings: dict[str, Any]) -> Any:
    uncached = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    command = [sys.executable, "-P", str(LAP), json.dumps([seed, sizes, settings])]
    return json.loads(subprocess.check_output(command, env=uncached | {"PYTHONPATH": str(source)}))
