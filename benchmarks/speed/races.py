"""Who races on which problem."""

from functools import partial
from typing import Any

import jax

import undercause as uc
from benchmarks.speed import peers
from benchmarks.speed.step import step_rate
from benchmarks.speed.watching import watched_fit


def _default(truth: Any, seed: int) -> dict[str, Any]:
    """The first fit in a process compiles everything, and the second nothing."""
    return watched_fit(truth, seed) | {"again": watched_fit(truth, seed)}


RUNNERS = {
    "default": _default,
    "elbo": partial(watched_fit, method="elbo"),
    "CEBRA-Time": peers.cebra_time,
    "FastICA, PCMCI": partial(peers.fastica_then_pcmci, residuals=False),
    "FastICA on residuals, PCMCI": partial(peers.fastica_then_pcmci, residuals=True),
    "step": step_rate,
}
# The fixed problem is separate windows of three rows, which the other tools cannot take.
RACES = {"trajectories": list(RUNNERS), "fixed": ["default", "elbo"]}


def run(problem: str, runner: str, seed: int) -> dict[str, Any]:
    jax.config.update("jax_enable_compilation_cache", False)
    return RUNNERS[runner](uc.datasets.simulate(problem, random_state=seed), seed)
