"""The results file: a line of JSON for each problem and seed, with the commit that gave it."""

import json
import subprocess
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from undercause.files import write_atomically

ROOT = Path(__file__).parents[2]
FILE = ROOT / "benchmarks" / "results.jsonl"


class Entry(NamedTuple):
    """`source` is git's name for the content of `src/`, which a change to the docs leaves alone."""

    problem: str
    seed: int
    commit: str
    source: str
    figures: dict[str, Any]


Ledger = dict[tuple[str, int], Entry]


_lock = Lock()


def _rounded(number: str) -> float:
    rounded = float(f"{float(number):.6g}")
    return int(rounded) if rounded.is_integer() else rounded  # So that counts print as counts.


def read() -> Ledger:
    entries = [
        Entry(**json.loads(line, parse_float=_rounded)) for line in FILE.read_text().splitlines()
    ]
    return {(entry.problem, entry.seed): entry for entry in entries}


def add(new: list[Entry]) -> None:
    """Each replaces an earlier result of its problem and seed."""
    with _lock:
        entries = read() | {(entry.problem, entry.seed): entry for entry in new}
        lines = [json.dumps(entries[key]._asdict()) + "\n" for key in sorted(entries)]
        write_atomically(FILE, "".join(lines).encode())


def checked_out() -> tuple[str, str]:
    """The commit and the source that a result would come from."""
    if _git("status", "--porcelain", "src", "benchmarks/*.py"):
        raise SystemExit("Commit the code first, so that each result can name its commit.")
    return _git("rev-parse", "--short", "HEAD"), _git("rev-parse", "--short", "HEAD:src")


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()
