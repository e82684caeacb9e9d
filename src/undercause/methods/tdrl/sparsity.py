"""Among latents that the likelihood cannot tell apart, find those with the sparsest graph.

There are two such ties. Gaussian noises can be rotated, and a linear effect within a step can be
absorbed into its target. Either map of the latents acts linearly on the Jacobian `J` of their
mechanisms, so `J` is taken once, in units of each latent's noise, and the searches are cheap.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import connected_components
from sklearn.utils.extmath import randomized_svd

from undercause.methods.tdrl.importance import Importance
from undercause.methods.tdrl.same_step import PRESENT, absorbed_effects
from undercause.nn.flow import orthogonal

Jacobians = Float[np.ndarray, "sample lag target source"]  # Squares sum to a mean square.

ROWS, SLOPES_MOST, SAMPLES_MOST = (100, 1_000), 4_000_000, 48
FLOORS = (0.3, 0.1, 0.03)  # Lowered in turn, since the last alone has many local minima.
ANGLES = np.pi / 4 * np.linspace(-1, 1, 41) * np.abs(np.linspace(-1, 1, 41))
STARTS, PAIRS_IN_ALL, SWEEPS_MOST = 16, 300, 8
SPARSE = 1 / 3  # The least share of absent entries.
RIVAL = 2.0  # In the rotations' cost, where an edge takes about 5.


class Sparsest(NamedTuple):
    """The latents `z`, where `undoing @ z = rotation @ y`, and which of them have a rival."""

    rotation: np.ndarray
    undoing: np.ndarray
    rotated_rival: np.ndarray
    same_step_rival: np.ndarray


def sparsest(
    importance: Importance,
    flat: np.ndarray,
    same_step: bool,
    rng: np.random.Generator,
    n_regimes: int = 1,
) -> Sparsest:
    """`flat` marks the pairs that can be rotated at no loss. Rotations count each regime's edges,
    since together those may well fill the graph."""
    n, lags = len(flat), len(importance.windows.values) - 1
    rows = np.clip(SLOPES_MOST // (lags * n * n), *ROWS)
    sizes = np.maximum(
        (sample := importance.sample(rows)).residuals(sample.windows)[0].std(axis=1), 1e-9
    )
    pooled = jacobians = _jacobians(sample, sizes)
    if n_regimes > 1:
        regimes = importance.windows.domains % n_regimes
        each = [importance.on(regimes == k).sample(rows) for k in range(n_regimes)]
        each = [own for own in each if len(own.windows.domains) >= SAMPLES_MOST] or [sample]
        jacobians = np.concatenate([_jacobians(own, sizes) for own in each], axis=1)
    rotation, rivals, groups = np.eye(n), np.zeros(n, bool), connected_components(flat)[1]
    for group in np.flatnonzero(np.bincount(groups) > 1):
        turn, rival = _rotation(jacobians, np.flatnonzero(groups == group), rng)
        jacobians, rotation, rivals = turn @ jacobians @ turn.T, turn @ rotation, rivals | rival
    if not same_step:
        return Sparsest(rotation / sizes, np.eye(n), rivals, np.zeros(n, bool))
    undoing, hidden = absorbed_effects(rotation @ pooled @ rotation.T)
    return Sparsest(rotation / sizes, undoing, rivals, hidden)


def _jacobians(importance: Importance, sizes: np.ndarray) -> Jacobians:
    """Of the locations and log scales: the locations' mean, then the rest's main components."""
    windows = importance.windows
    steps, n, rows = windows.values.shape
    slopes = np.empty((2, rows, steps - 1, n, n))
    for lag, source in np.ndindex(steps - 1, n):
        move = np.zeros((steps, n, 1))
        move[lag + 1, source] = sizes[source] / 2
        down, up = (
            np.array(importance.residuals(windows._replace(values=windows.values + m)))
            for m in (-move, move)
        )
        slopes[..., lag, :, source] = (down - up).mT / [[sizes], [np.ones(n)]]
    slopes[0] -= (mean := slopes[0].mean(axis=0))
    flat = slopes.reshape(2 * rows, -1) / np.sqrt(rows)
    main = randomized_svd(flat, min(SAMPLES_MOST, *flat.shape), random_state=0)
    return np.vstack([mean[None], (main[1][:, None] * main[2]).reshape(-1, *mean.shape)])


def _rotation(
    jacobians: Jacobians, group: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rotation within the group that minimises `Σ log(1 + mean J² / floor²)`, and the latents
    that another one, about as sparse, would change."""
    n, pairs = jacobians.shape[-1], [list(pair) for pair in combinations(group, 2)]
    found = []
    for start in range(
        int(np.clip(PAIRS_IN_ALL // len(pairs), 1, STARTS if len(pairs) > 1 else 1))
    ):
        rotation = np.eye(n)
        if start:
            rotation[np.ix_(group, group)] = orthogonal(len(group), rng)
        turned = rotation @ jacobians @ rotation.T
        for floor in FLOORS[start % 2 :]:
            for _ in range(SWEEPS_MOST):
                angles = [_turn(turned, rotation, pair, floor) for pair in pairs]
                if np.abs(angles).max() < floor / 3:
                    break
        found.append((np.log1p((turned**2).sum(axis=0) / FLOORS[-1] ** 2).sum(), rotation, turned))
    least, best, turned = min(found, key=lambda solution: solution[0])
    rivals = np.isin(np.arange(n), group)
    # Where the graph stays dense, what little the likelihood knows is the better guide.
    if ((turned**2).sum(axis=0) < PRESENT**2)[:, rivals | rivals[:, None]].mean() < SPARSE:
        return np.eye(n), rivals
    rivals[:] = False
    for cost, other, _ in found:
        rivals |= (cost < least + RIVAL) & (np.abs(best @ other.T).max(axis=1) < 0.95)
    for pair in pairs:
        costs = _costs(turned, pair, FLOORS[-1])
        rivals[pair] |= costs[np.abs(ANGLES) > 0.6].min() < costs.min() + RIVAL
    return best, rivals


_TURNS = np.array([[np.cos(ANGLES), np.sin(ANGLES)], [-np.sin(ANGLES), np.cos(ANGLES)]]).transpose(
    2, 0, 1
)
_SQUARES = np.einsum("gai,gaj->gaij", _TURNS, _TURNS).reshape(-1, 4)
_BLOCKS = np.einsum("gai,gbj,gak,gbl->gabijkl", *[_TURNS] * 4).reshape(-1, 16)


def _costs(jacobians: Jacobians, pair: list[int], floor: float) -> np.ndarray:
    """For each of the `ANGLES`, the cost of the entries that turning this pair by it changes."""
    others = np.delete(np.arange(jacobians.shape[-1]), pair)
    lines = np.concatenate([j[:, :, others][..., pair] for j in (jacobians, jacobians.mT)], axis=2)
    lines = lines.reshape(len(lines), -1, 2).transpose(1, 2, 0)
    block = jacobians[:, :, pair][..., pair].reshape(len(jacobians), -1, 4).transpose(1, 2, 0)
    squares = (
        _SQUARES @ (lines @ lines.mT).reshape(-1, 4).T,
        _BLOCKS @ (block @ block.mT).reshape(-1, 16).T,
    )
    return np.log1p(np.hstack([part.reshape(len(ANGLES), -1) for part in squares]) / floor**2).sum(
        axis=1
    )


def _turn(jacobians: Jacobians, rotation: np.ndarray, pair: list[int], floor: float) -> float:
    """Turn the pair by its best angle, in place."""
    best = (_costs(jacobians, pair, floor) + 1e-6 * np.abs(ANGLES)).argmin()
    jacobians[:, :, pair] = _TURNS[best] @ jacobians[:, :, pair]
    jacobians[..., pair] = jacobians[..., pair] @ _TURNS[best].T
    rotation[pair] = _TURNS[best] @ rotation[pair]
    return ANGLES[best]
