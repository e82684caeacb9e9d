"""A cell is one problem, method and seed. Each is saved as it comes, so a stopped run resumes."""

import json
import sys
import traceback
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.papers.methods import METHODS, measure
from benchmarks.papers.problems import Problem
from benchmarks.papers.tables import Table
from benchmarks.runner import save
from undercause import UndercauseWarning


@dataclass(frozen=True)
class Cells:
    """Where the cells of a command are kept, and which seeds it asks for."""

    results: Path
    quick: bool
    own_seeds: range
    baseline_seeds: range

    def seeds(self, method: str) -> range:
        return self.baseline_seeds if METHODS[method].baseline else self.own_seeds

    def path(self, problem: Problem, method: str, seed: int) -> Path:
        folder = self.results / ("papers-quick" if self.quick else "papers")
        return folder / problem.name / f"{method}.{seed}.json"

    def saved(self, problem: Problem, method: str) -> list[dict[str, Any]]:
        paths = (self.path(problem, method, seed) for seed in self.seeds(method))
        return [json.loads(path.read_text()) for path in paths if path.exists()]

    def run(self, tables: Iterable[Table], fresh: bool) -> list[str]:
        """Measure what is missing, a seed at a time, and name the cells that failed."""
        wanted = {
            self.path(row.problem, method, seed): (row.problem, method, seed)
            for table in tables
            for method in table.methods
            for row in table.rows
            for seed in self.seeds(method)
        }
        failed = []
        for path, (problem, method, seed) in sorted(wanted.items(), key=lambda cell: cell[1][2]):
            # Asked only now, since another command may have saved it in the meantime.
            if path.exists() and not fresh:
                continue
            label = f"{problem.name}, {method}, seed {seed}"
            try:
                with warnings.catch_warnings(action="ignore", category=UndercauseWarning):
                    figures = measure(problem, method, seed, self.quick)
            except Exception:  # One bad fit should not cost the rest of a long run.
                print(f"{label} failed:\n{traceback.format_exc()}", file=sys.stderr)
                failed.append(label)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            print(f"{label}: {save(path, figures)[:200]}", file=sys.stderr)
        return failed
