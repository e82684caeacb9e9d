"""Search for the affine map that turns an encoder's output into SuaVE's latents."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, permutations
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.optimize import minimize

from undercause.methods.suave.cost import Anchors, density_cost, mechanism_cost
from undercause.methods.suave.moments import Moments
from undercause.nn.arrays import Array
from undercause.training.programs import jitted, own_settings

SPARSE_STARTS, RANDOM_STARTS = 6, 10
ROUGH_ROWS = 100  # Pretending to have no more rows than this smooths the cost for the search.
SWEEPS_MOST = 6
GAIN, OUT_OF_ORDER = 2e-3, 100.0
SMALL = 5  # Up to this many latents, the search can afford to be more thorough.
# A shear keeps one of a pair as it is, which matters when that one's other edges hold it in place.
SHEARS = [[[1, k], [0, 1]] for k in (-1, 1)] + [[[1, 0], [k, 1]] for k in (-1, 1)]
ROTATIONS = [[[1, 1], [-1, 1]], [[1, -1], [1, 1]]]


class Unmixing(NamedTuple):
    """`z = matrix @ y + offset`, with the latents in causal order."""

    cost: float
    matrix: np.ndarray
    offset: np.ndarray


@jax.value_and_grad
def _mechanism_step(change: Array, matrix: Array, offset: Array, *problem: Any) -> Array:
    change = change.reshape(len(matrix), -1)
    update = np.eye(len(matrix)) + change[:, :-1]
    return mechanism_cost(update @ matrix, update @ offset + change[:, -1], *problem)


@jax.value_and_grad
def _density_step(change: Array, mixing: Array, *problem: Any) -> Array:
    return density_cost(mixing + mixing @ change.reshape(mixing.shape), *problem)


def _descend(step: Callable[..., Any], free: np.ndarray, most: int, *arguments: Any) -> Any:
    """L-BFGS in float64 from no change, over the entries marked `free`."""
    with own_settings(x64=True):
        arguments = jax.device_put(arguments)

        def value_and_gradient(change: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = map(np.asarray, jitted(step)(change, *arguments))
            if not np.isfinite(value + gradient.sum()):
                return 1e10, np.zeros_like(change)
            return float(value), gradient * free.ravel()

        if not most:
            return value_and_gradient(np.zeros(free.size))[0], np.zeros(free.shape)
        options = {"maxiter": most, "maxcor": 30, "ftol": 1e-8}
        found = minimize(
            value_and_gradient, np.zeros(free.size), jac=True, method="L-BFGS-B", options=options
        )
    return float(found.fun), found.x.reshape(free.shape)


@dataclass(frozen=True)
class Unmixer:
    """`rotates` is False when the latents are given, and only their order is sought.

    The order then keeps as many as it can of the pairs `[earlier, later]` marked in `precedes`.
    """

    moments: Moments
    anchors: Anchors
    share: np.ndarray
    rotates: bool = True
    tick: Callable[[int], None] = lambda steps: None
    precedes: np.ndarray | None = None

    def polish(self, start: Unmixing, most: int = 400, *, rough: bool = False) -> Unmixing:
        """The nearest local minimum, or as far as `most` iterations get."""
        self.tick(0)
        n, counts = len(start.matrix), self.moments.counts
        moments = self.moments._replace(counts=1 / (1 / counts + rough / ROUGH_ROWS))
        scale = np.sqrt(np.diag(self._within(start.matrix)))
        matrix, offset = start.matrix / scale[:, None], start.offset / scale
        free = np.column_stack([(1 - np.eye(n)) * self.rotates, np.ones(n)])
        cost, change = _descend(
            _mechanism_step, free, most, matrix, offset, moments, self.anchors, self.share
        )
        update = np.eye(n) + change[:, :-1]
        if self.precedes is not None:
            order = np.abs(matrix).argmax(axis=1)
            cost += OUT_OF_ORDER * np.tril(self.precedes[np.ix_(order, order)]).sum()
        return Unmixing(cost, update @ matrix, update @ offset + change[:, -1])

    def reversal_cost(self, solution: Unmixing, source: int, target: int) -> float:
        """What the same latents lose, in nats over all domains, if the target comes first."""
        given, n = replace(self, rotates=False), len(solution.matrix)
        backwards = Unmixing(np.inf, solution.matrix[::-1], solution.offset[::-1])
        tried = [_moved(solution, source, target), _moved(solution, target, source)]
        tried += [backwards] * (n > 2)
        own, *others = (given.polish(s, 20, rough=True).cost for s in (solution, *tried))
        return (min(others) - own) * len(self.share)

    def search(self, rng: np.random.Generator) -> list[Unmixing]:
        """The best solution first, and then the rivals that the search met."""
        found = [
            self._ordered(self.polish(self._ordered(s), 40, rough=True)) for s in self._starts(rng)
        ]
        found.sort(key=lambda solution: solution.cost)
        found = [self.polish(solution, 150, rough=True) for solution in found[:4]]
        best = min(found, key=lambda solution: solution.cost)
        for _ in range(SWEEPS_MOST):
            before, nearby = best, []
            for move in self._moves(before):
                nearby.append(tried := self.polish(move(best), 25, rough=True))
                if tried.cost < best.cost - GAIN:
                    best = self._ordered(self.polish(tried, 150, rough=True))
            for tried in sorted(nearby, key=lambda solution: solution.cost)[:3]:
                found.append(tried := self._ordered(self.polish(tried, 150, rough=True)))
                best = tried if tried.cost < best.cost - GAIN else best
            if best is before:
                break
        found = _distinct(sorted([best, *found], key=lambda s: s.cost), self.alike)[:4]
        # The encoder's own errors can tip the exact cost, so the rough one keeps half the say.
        exact = zip(found, map(self.polish, found), strict=True)
        ranked = [fine._replace(cost=(rough.cost + fine.cost) / 2) for rough, fine in exact]
        return sorted(ranked, key=lambda solution: solution.cost)

    def alike(self, a: Unmixing, b: Unmixing) -> bool:
        """Whether two solutions have the same latents, in whatever order."""
        n, joint = len(a.matrix), self._within(np.vstack([a.matrix, b.matrix]))
        correlations = joint[:n, n:] / np.sqrt(np.outer(np.diag(joint)[:n], np.diag(joint)[n:]))
        return bool(np.abs(correlations).max(axis=1).min() > 0.99)

    def ties(self, matrix: np.ndarray) -> np.ndarray:
        """Each pair's squared partial correlation, as a mean over the domains."""
        precisions = np.linalg.inv(matrix @ self.moments.covariances.T @ matrix.T)
        diagonal = np.einsum("uii->ui", precisions)
        return (precisions**2 / (diagonal[:, None] * diagonal[:, :, None])).mean(axis=0)

    def _within(self, matrix: np.ndarray) -> np.ndarray:
        return matrix @ (self.moments.covariances @ self.share) @ matrix.T

    def _starts(self, rng: np.random.Generator) -> Iterator[Unmixing]:
        n = len(self.moments.means)

        def centred(matrix: np.ndarray) -> Unmixing:
            return Unmixing(np.inf, matrix, -matrix @ self.moments.means @ self.share)

        if not self.rotates:
            yield from (centred(rng.permutation(np.eye(n))) for _ in range(RANDOM_STARTS))
            return
        colour = np.linalg.cholesky(self._within(np.eye(n)))
        precisions = np.linalg.inv(self.moments.covariances.T).T
        for start in range(SPARSE_STARTS + (RANDOM_STARTS if n <= SMALL else 0)):
            mixing = colour @ np.linalg.qr(rng.normal(size=(n, n)))[0]
            for softness in (1.0, 0.1, 0.02)[start % 2 :] if start < SPARSE_STARTS else ():
                self.tick(0)
                mixing /= np.sqrt(np.diag(mixing.T @ (precisions @ self.share) @ mixing))
                change = _descend(_density_step, 1 - np.eye(n), 100, mixing, precisions, softness)
                mixing = mixing + mixing @ change[1]
            yield centred(np.linalg.inv(mixing))

    def _ordered(self, start: Unmixing) -> Unmixing:
        """Move single latents to other places in the order, for as long as that helps."""
        best, improved = self.polish(start, 0, rough=True), True
        while improved:
            improved = False
            for old, new in permutations(range(len(best.matrix)), 2):
                tried = self.polish(_moved(best, old, new), 0, rough=True)
                if tried.cost < best.cost - GAIN:
                    best, improved = tried, True
        return best

    def _moves(self, solution: Unmixing) -> Iterator[Callable[[Unmixing], Unmixing]]:
        """For the most closely tied pairs: reverse their order, or blend them anew."""
        n = len(solution.matrix)
        ties = self.ties(solution.matrix)
        blends = SHEARS + ROTATIONS if n <= SMALL else SHEARS + ROTATIONS[:1]
        for i, j in sorted(combinations(range(n), 2), key=lambda pair: -ties[pair])[: n + 2]:
            yield partial(_moved, old=j, new=i)
            if j > i + 1:
                yield partial(_moved, old=i, new=j)
            for blend in blends if self.rotates else ():
                yield partial(self._blended, pair=[i, j], blend=np.array(blend))

    def _blended(self, solution: Unmixing, pair: list[int], blend: np.ndarray) -> Unmixing:
        update = np.eye(len(solution.matrix))
        scales = np.sqrt(np.diag(self._within(solution.matrix[pair])))
        update[np.ix_(pair, pair)] = blend / scales
        return Unmixing(np.inf, update @ solution.matrix, update @ solution.offset)


def _moved(solution: Unmixing, old: int, new: int) -> Unmixing:
    order = list(range(len(solution.matrix)))
    order.insert(new, order.pop(old))
    return Unmixing(np.inf, solution.matrix[order], solution.offset[order])


def _distinct(
    solutions: list[Unmixing], alike: Callable[[Unmixing, Unmixing], bool]
) -> list[Unmixing]:
    kept: list[Unmixing] = []
    for solution in solutions:
        if not any(alike(solution, other) for other in kept):
            kept.append(solution)
    return kept
