"""An experiment's latents in causal order, with what each condition hits."""

from itertools import permutations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from undercause.methods.suave.interventions import (
    Contrasts,
    Design,
    Hits,
    Targets,
    read_outs,
)
from undercause.methods.suave.moments import Moments, factorise

UNCUT = 0.05  # The share of a latent's variance that its parents must have, to show.
FAINT_CHANGE, FAINT_EDGE = 0.05, 0.01
SHARE = 0.2  # Of a condition's change, from which a measured variable is its target.
OUT_OF_ORDER = 1e3


class Experiment(NamedTuple):
    """`z = matrix @ y`. The latents came in the `order` of the user's names, and then the others.

    `unexplained` is the share of each condition's change that its targets leave, beyond chance;
    `left` is the mean share, chance included.
    `uncut` latents show no parents, and `overlap` is how alike two latents' changes look.
    """

    matrix: Float[np.ndarray, "latent variable"]
    order: np.ndarray
    hits: Hits
    unexplained: Float[np.ndarray, " condition"]
    left: float
    uncut: np.ndarray
    overlap: Float[np.ndarray, "latent latent"]


def among_hidden(targets: Targets, design: Design, precedes: np.ndarray) -> Experiment:
    """`precedes` marks `[earlier, later]` among the named latents."""
    contrasts, (n, hit) = targets.contrasts, design.directions.shape
    rows = read_outs(contrasts, design)
    directions = np.hstack([design.directions, rows[hit:].T])
    effects = (rows @ directions) ** 2 / (rows**2).sum(axis=1, keepdims=True) * (1 - np.eye(n))
    effects += OUT_OF_ORDER * np.pad(precedes, (0, n - len(precedes))).T
    order, waiting = [], list(range(n))
    while waiting:
        order.append(waiting.pop(int(effects[np.ix_(waiting, waiting)].sum(axis=1).argmin())))
    hits = np.pad(design.hits, [(0, 0), (0, n - hit)])[:, order]
    uncut = 1 - 1 / (rows[order] ** 2).sum(axis=1) < UNCUT + 2 * n * np.median(contrasts.error)
    overlap = np.abs(directions.T @ directions - np.eye(n))[np.ix_(order, order)]
    left = _shares(contrasts, design.left)
    return Experiment(
        rows[order] @ contrasts.whitener, np.array(order), hits, *left, uncut, overlap
    )


def among_measured(
    moments: Moments, control: int, conditions: np.ndarray, known: Hits, precedes: np.ndarray
) -> Experiment:
    """The order in which the fewest mechanisms change, and the graph is sparsest."""
    n, contrasts = len(moments.means), Contrasts.of(moments, control, conditions)
    others = moments.of(conditions)

    def changes(order: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Conditions × variables: each mechanism's divergence. And the control's edges' sizes."""
        own = moments.of(np.r_[control, conditions])
        unmixers, means, variances = factorise(own.means[order], own.covariances[order][:, order])
        rows = (unmixers[..., 0] / np.sqrt(variances[:, :1]))[:, np.argsort(order)]
        moved = rows @ others.means - (means / np.sqrt(variances))[:, :1]
        squares = np.einsum("ia,abu,ib->iu", rows, others.covariances, rows) + moved**2
        divergences = (squares - np.log(variances[:, 1:] / variances[:, :1]) - 1) / 2
        return divergences.T, np.tril(
            unmixers[..., 0] ** 2 * variances[:, 0] / variances[:, :1], -1
        )

    def cost(order: list[int]) -> float:
        divergences, edges = changes(order)
        unsaid = np.log1p(divergences / FAINT_CHANGE)[~known[:, order]].sum()
        backwards = np.tril(precedes[np.ix_(order, order)]).sum()
        return unsaid + np.log1p(edges / FAINT_EDGE).sum() / 2 + OUT_OF_ORDER * backwards

    # Effects run from the variables that few conditions move to those that many do.
    moved = (others.means - moments.means[:, [control]]) ** 2 / moments.covariances[
        ..., control
    ].diagonal()[:, None]
    order = np.argsort(np.log1p(moved / FAINT_CHANGE).sum(axis=1)).tolist()
    least, improved = cost(order), True
    while improved:
        improved = False
        for old, new in permutations(range(n), 2):
            tried = order.copy()
            tried.insert(new, tried.pop(old))
            if (own := cost(tried)) < least - 1e-3:
                order, least, improved = tried, own, True
    divergences, given = changes(order)[0], known[:, order]
    least_gain = np.maximum(contrasts.least_gain, SHARE * contrasts.divergences)
    hits = np.where(given.any(axis=1, keepdims=True), given, divergences > least_gain[:, None])
    left = _shares(contrasts, (divergences * ~hits).sum(axis=1))
    return Experiment(
        np.eye(n)[order], np.array(order), hits, *left, np.zeros(n, bool), np.zeros((n, n))
    )


def _shares(contrasts: Contrasts, left: np.ndarray) -> tuple[np.ndarray, float]:
    whole = contrasts.divergences + (floor := contrasts.chance + contrasts.least_gain)
    return np.maximum(left - floor, 0) / whole, float((left / whole).mean())
