"""Measure a problem over seeds, and keep each result as it comes."""

import json
import multiprocessing
import os
import resource
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from undercause import UndercauseWarning

RESULTS = Path(os.environ.get("UNDERCAUSE_RESULTS") or Path(__file__).parent / "results")

Problem = Callable[[int], dict[str, Any]]


def results(name: str, problem: Problem, seeds: Sequence[int], fresh: bool) -> list[dict[str, Any]]:
    """Each seed's figures. Those not yet saved are measured in one process of their own."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    if missing := [seed for seed in seeds if fresh or not _path(name, seed).exists()]:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=_measure, args=(name, problem, missing))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{name} failed.")
    return [json.loads(_path(name, seed).read_text()) for seed in seeds]


def cache_compilations(folder: Path) -> None:
    """Keep compiled programs between runs. JAX reads these settings when it is imported."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def save(path: Path, figures: dict[str, Any]) -> str:
    """Write the figures whole or not at all, even beside another run. Gives the JSON."""
    draft = path.with_suffix(f".{os.getpid()}.part")
    draft.write_text(text := json.dumps(figures, default=float))
    draft.replace(path)
    return text


def _path(name: str, seed: int) -> Path:
    return RESULTS / f"{name}.{seed}.json"


def _measure(name: str, problem: Problem, seeds: list[int]) -> None:
    cache_compilations(RESULTS)
    warnings.simplefilter("ignore", UndercauseWarning)
    for seed in seeds:
        figures = problem(seed)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        figures["peak_mb"] = peak / 2 ** (20 if sys.platform == "darwin" else 10)
        text = save(_path(name, seed), figures)
        print(f"{name}, seed {seed}: {text[:200]}", file=sys.stderr)
