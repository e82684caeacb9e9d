"""Recovery during a fit. Checkpoints are only noted while it runs, and scored afterwards."""

import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from sklearn.linear_model import LinearRegression

import undercause as uc
from undercause.data.windows import spread
from undercause.methods.elbo import papers
from undercause.methods.elbo.model import Elbo
from undercause.methods.tdrl import objective
from undercause.training.loop import Task, train

GOAL = 0.95
SCORED_ROWS = 20_000


def watched_fit(truth: Any, seed: int, method: str = "likelihood") -> dict[str, Any]:
    """`curve` has the seconds and the MCC of the best checkpoint so far, by held-out score."""
    seen: list[tuple[float, float, Any, Task]] = []

    def noting(model: Any, task: Task, *arguments: Any, validate: Callable, **options: Any) -> Any:
        def noted(candidate: Any) -> np.ndarray:
            scores = validate(candidate)
            seen.append((time.perf_counter() - start, scores.mean(), candidate, task))
            return scores

        return train(model, task, *arguments, validate=noted, **options)

    model = uc.TDRL(truth.latents.shape[1], method=method, random_state=seed, n_jobs=1)
    with mock.patch.object(papers if method == "elbo" else objective, "train", noting):
        start = time.perf_counter()
        model.set_params(verbose=False).fit(truth.data)
        seconds = time.perf_counter() - start

    rows, curve, best = spread(np.arange(len(truth.data)), SCORED_ROWS), [], -np.inf
    for when, score, candidate, task in seen:
        if score > best and np.array_equal(task.train, seen[0][-1].train):  # Not a half's.
            z = _latents(candidate, task.rows.values[rows].T, model.n_latents_)
            best = score
            curve.append((when, uc.metrics.mcc(truth.latents[rows], z)))
    curve.append((seconds, uc.metrics.mcc(truth.latents, z := model.transform(truth.data))))
    return {
        "curve": curve,
        "seconds": seconds,
        "mcc": curve[-1][1],
        "linear_mcc": up_to_a_linear_map(truth.latents, z),
        "to_goal": next((when for when, mcc in curve if mcc >= GOAL), None),
        "false_edges": false_share(truth, z, model.graph_.adjacency),
    }


def _latents(candidate: Any, x: np.ndarray, n: int) -> np.ndarray:
    if isinstance(candidate, Elbo):
        return candidate.posterior.network(x)[:n].T
    return candidate.flow.forward(x)[0].T


def up_to_a_linear_map(latents: np.ndarray, z: np.ndarray) -> float:
    """The MCC on the later half of the rows, after a map that the truth fits on the earlier."""
    half = len(z) // 2
    mapped = LinearRegression().fit(z[:half], latents[:half]).predict(z[half:])
    return uc.metrics.mcc(latents[half:], mapped)


def false_share(truth: Any, z: np.ndarray, adjacency: np.ndarray) -> float:
    """Of the lagged edges that were found between different latents."""
    partner = uc.metrics.match(truth.latents, z)[0]
    found = adjacency[1:, partner][:, :, partner] & ~np.eye(len(partner), dtype=bool)
    return (found & ~truth.adjacency[1:]).sum() / max(found.sum(), 1)
