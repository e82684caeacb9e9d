"""The data behind a table's row, at full size or shrunk for a quick run."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

import undercause as uc
from benchmarks import mixed_recordings
from benchmarks.papers import theory
from undercause.datasets import Simulation

# Each new shape has to be compiled, so the quick problems share as few as they can.
_QUICK_RUNS = {"n_latents": 3, "n_sequences": 2_000, "n_steps": 3}
_QUICK_DOMAINS = {"n_latents": 3, "n_domains": 10, "n_rows": 100}
QUICK_SIZES = {
    "fixed": {"n_latents": 3, "n_windows": 2_000},
    "changing": {"n_latents": 5, "n_domains": 10, "n_windows": 200},
    "modular": {"n_domains": 10, "n_windows": 200},
    "trajectories": _QUICK_RUNS,
    "linear": _QUICK_RUNS,
    "trees": _QUICK_DOMAINS,
    "fmri": _QUICK_DOMAINS,
}


@dataclass(frozen=True)
class Problem:
    """A source of data with its options. Rows with equal problems share their saved results."""

    source: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return ",".join([self.source, *(f"{k}={v}" for k, v in sorted(self.options.items()))])

    @property
    def temporal(self) -> bool:
        """Whether it is one of TDRL's problems, as against SuaVE's."""
        return self.source not in ("trees", "fmri")

    def shrunk(self) -> Self:
        return replace(self, options=self.options | QUICK_SIZES[self.source])

    def draw(self, seed: int) -> Simulation:
        if self.source == "fmri":
            return _fmri(seed, **self.options)
        if self.source == "linear":
            return theory.linear_trajectories(seed, **self.options)
        return uc.datasets.simulate(self.source, random_state=seed, **self.options)


def tree(n_latents: int = 3, n_domains: int = 30, **options: Any) -> Problem:
    sizes = {"n_latents": n_latents, "n_domains": n_domains}
    return Problem("trees", sizes | {"mixing": "paper", "anchor": "none"} | options)


def _fmri(
    seed: int, n_latents: int | None = None, n_domains: int | None = None, n_rows: int | None = None
) -> Simulation:
    """The first so many regions, people and scans of each; all of them by default."""
    regions = mixed_recordings.fmri_regions()
    people = np.unique(regions.domains)[:n_domains]
    rows = np.sort(np.concatenate([np.flatnonzero(regions.domains == p)[:n_rows] for p in people]))
    latents = regions.values[rows, :n_latents]
    kept = uc.Data(latents, sequences=regions.sequences[rows], domains=regions.domains[rows])
    graph = mixed_recordings.textbook_graph()[None, :n_latents, :n_latents]
    return Simulation(mixed_recordings.hidden(kept, seed), latents, graph, (), _unknown_mix)


def _unknown_mix(latents: np.ndarray) -> np.ndarray:
    raise NotImplementedError("The mixing of a real recording is not kept.")
