"""Find what each condition hits, and read the latents off the conditions that hit them.

Whitened by the control, the latents' noises are orthonormal directions `q`. A condition that hits
a latent leaves all that is perpendicular to its `q` as it was in the control. With `m` and `S` its
mean and covariance, letting it differ along the columns of `Q` gains, in log-likelihood a row,

    g(Q) = ½ [tr (QᵀQ)⁻¹ Qᵀ(S + m mᵀ)Q + log det QᵀS⁻¹Q − log det QᵀQ − number of columns].

If it also cuts the latent from its parents, `S⁻¹ q` reads out the latent, and else its noise.
See Buchholz and others (2023). Orthogonality only breaks ties here, since sensors' noise spoils it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import null_space
from scipy.optimize import minimize

from undercause.diagnostics.significance import SIGNAL
from undercause.methods.suave.moments import Moments

PRICE = 0.05  # Of a target, as a share of what a condition changes.
FURTHER = 0.25  # How much further targets count in the search: most conditions hit one thing.
DISTINCT = 0.03  # And on a tie, they hit different things.
ORTHOGONAL = 0.05
TARGETS_MOST, CANDIDATES_MOST = 3, 60
ALIKE = 0.99

Hits = Bool[np.ndarray, "condition latent"]


@dataclass(frozen=True)
class Contrasts:
    """The conditions' moments where the control's are 0 and I. `error` is `1/rows + 1/rows₀`."""

    whitener: Float[np.ndarray, "axis variable"]
    means: Float[np.ndarray, "condition axis"]
    covariances: Float[np.ndarray, "condition axis axis"]
    error: Float[np.ndarray, " condition"]

    @classmethod
    def of(cls, moments: Moments, control: int, conditions: np.ndarray) -> "Contrasts":
        (count, mean, covariance), others = moments.of(np.array(control)), moments.of(conditions)
        whitener = np.linalg.inv(np.linalg.cholesky(covariance))
        means, covariances = others.means.T - mean, whitener @ others.covariances.T @ whitener.T
        return cls(whitener, means @ whitener.T, covariances, 1 / others.counts + 1 / count)

    @cached_property
    def squares(self) -> np.ndarray:
        return self.covariances + self.means[:, None] * self.means[..., None]

    @cached_property
    def precisions(self) -> np.ndarray:
        return np.linalg.inv(self.covariances)

    @cached_property
    def divergences(self) -> np.ndarray:
        """Kullback and Leibler's, from the control."""
        traces, n = np.trace(self.squares, axis1=1, axis2=2), len(self.whitener)
        return (traces - np.linalg.slogdet(self.covariances)[1] - n) / 2

    @property
    def chance(self) -> np.ndarray:
        """The divergence that sampling alone gives."""
        return len(self.whitener) * (len(self.whitener) + 3) / 4 * self.error

    @property
    def least_gain(self) -> np.ndarray:
        """More than any one direction gains by chance."""
        return SIGNAL + (2 * len(self.whitener) + 6) * self.error

    def gains(self, q: Float[np.ndarray, "... condition axis target"]) -> np.ndarray:
        gram = q.mT @ q + 1e-12 * np.eye(q.shape[-1])
        trace = np.trace(np.linalg.solve(gram, q.mT @ self.squares @ q), axis1=-2, axis2=-1)
        volume = np.linalg.slogdet(q.mT @ self.precisions @ q)[1] - np.linalg.slogdet(gram)[1]
        return (trace + volume - q.shape[-1]) / 2

    def gain_and_slope(self, condition: int, q: np.ndarray) -> tuple[float, np.ndarray]:
        own = self.only(condition)
        dual, moved, pulled = np.linalg.pinv(q).T, own.squares[0] @ q, own.precisions[0] @ q
        slope = (moved - dual @ q.T @ moved) @ (dual.T @ dual) + pulled @ np.linalg.inv(
            q.T @ pulled
        )
        return float(own.gains(q)[0]), slope - dual

    def only(self, condition: int) -> "Contrasts":
        return self._each[condition]

    @cached_property
    def _each(self) -> list["Contrasts"]:
        parts = zip(self.means, self.covariances, self.error, strict=True)
        return [Contrasts(self.whitener, *(part[None] for part in own)) for own in parts]


class Design(NamedTuple):
    """The `directions` of the latents that are hit, and what is `left` of each condition."""

    directions: Float[np.ndarray, "axis latent"]
    hits: Hits
    left: Float[np.ndarray, " condition"]
    merit: float


@dataclass(frozen=True)
class Targets:
    """`known` marks what the user says each condition hits, among the first latents. At `most` so
    many are hit, if that is fewer than the axes."""

    contrasts: Contrasts
    known: Hits
    most: int | None = None

    def search(self) -> Design:
        """Add, drop or swap a direction while that helps, among those that suit one condition."""
        pool, (n, named) = (
            self._candidates(),
            (self.most or len(self.contrasts.whitener), self.known.shape[1]),
        )
        chosen: list[int] = []
        alone = self._weights * self.contrasts.gains(pool.T[:, None, :, None])
        for marks in self.known.T:
            order = np.argsort(-alone @ marks).tolist()
            chosen.append(next(place for place in order if place not in chosen))
        best = self.assigned(pool[:, chosen])
        while True:
            others = [place for place in range(pool.shape[1]) if place not in chosen]
            moves = [[*chosen, new] for new in others * (len(chosen) < n)]
            if not (better := self._better(best, pool, moves)):
                slots = range(len(chosen))
                moves = [[*chosen[:i], new, *chosen[i + 1 :]] for i, new in product(slots, others)]
                moves += [chosen[:i] + chosen[i + 1 :] for i in slots[named:]]
                if not (better := self._better(best, pool, moves)):
                    return self._widened(self.polished(self.polished(best)), pool, n)
            best, chosen = better

    def _widened(self, best: Design, pool: np.ndarray, most: int) -> Design:
        """A cut without a shift may pass for a dose of its parent, until all directions settle."""
        while best.hits.shape[1] < most:
            tried = [self.assigned(np.column_stack([best.directions, new])) for new in pool.T]
            tried.sort(key=lambda design: -design.merit)
            wider = max(map(self.polished, tried[:3]), key=lambda design: design.merit)
            if not wider.merit > best.merit:
                break
            best = wider
        return best

    def _better(
        self, best: Design, pool: np.ndarray, moves: list[list[int]]
    ) -> tuple[Design, list[int]] | None:
        tried = [(self.assigned(pool[:, move]), move) for move in moves]
        found = max(tried, key=lambda pair: pair[0].merit, default=None)
        return found if found and found[0].merit > best.merit + 1e-4 else None

    @cached_property
    def _weights(self) -> np.ndarray:
        """Every condition that changes anything has the same say."""
        return 1 / (self.contrasts.divergences + self.contrasts.least_gain)

    def assigned(self, directions: np.ndarray) -> Design:
        """Each condition takes targets for as long as they are worth their price."""
        contrasts, (count, named), width = self.contrasts, self.known.shape, directions.shape[1]
        rows, price = np.arange(count), np.maximum(PRICE / self._weights, contrasts.least_gain)
        hits, gains = np.zeros((count, width), bool), np.zeros(count)
        sizes, given = self.known.sum(axis=1), np.pad(self.known, [(0, 0), (0, width - named)])
        taken, going = np.empty((count, 0), int), np.ones(count, bool)
        first = np.zeros(count)
        for size in range(min(max(TARGETS_MOST, sizes.max(initial=0)), width)):
            sets = np.array([np.column_stack([taken, np.full(count, new)]) for new in range(width)])
            tried = contrasts.gains(directions.T[sets].mT).T
            closed = (taken[..., None] == np.arange(width)).any(axis=1)
            tried[closed | (sizes > size)[:, None] & ~given | ~np.isfinite(tried)] = -np.inf
            # Of directions that suit a condition equally, it takes one that suits no other.
            slack = 2 * len(directions) * contrasts.error[:, None]
            shared = (tried > tried.max(axis=1, keepdims=True) - slack)[going].sum(axis=0) > 1
            new = (tried - slack * shared).argmax(axis=1)
            going &= np.where(sizes > 0, sizes > size, tried[rows, new] > gains + price)
            if not going.any():
                break
            hits[going, new[going]], gains[going] = True, tried[rows, new][going]
            taken, first = np.column_stack([taken, new]), first if size else gains - price * going
        volume = np.linalg.slogdet(directions.T @ directions)[1] / 2
        further = gains - price * hits.sum(axis=1) - first
        merit = self._weights @ (first + np.where(sizes > 0, 1, FURTHER) * further)
        merit += DISTINCT * (2 * hits.any(axis=0).sum() - width)
        return Design(directions, hits, contrasts.divergences - gains, merit + ORTHOGONAL * volume)

    def polished(self, design: Design) -> Design:
        """The likeliest directions for these targets."""
        if not design.hits.any():
            return design

        def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
            q = flat.reshape(design.directions.shape)
            squares = (q**2).sum(axis=0)
            value = ORTHOGONAL * (np.linalg.slogdet(q.T @ q)[1] - np.log(squares).sum()) / 2
            slope = ORTHOGONAL * (np.linalg.pinv(q).T - q / squares)
            for condition in np.flatnonzero(design.hits.any(axis=1)).tolist():
                own, weight = design.hits[condition], self._weights[condition]
                gain, towards = self.contrasts.gain_and_slope(condition, q[:, own])
                value += weight * gain
                slope[:, own] += weight * towards
            return -value, -slope.ravel()

        found = minimize(cost, design.directions.ravel(), jac=True, method="L-BFGS-B").x
        found = found.reshape(design.directions.shape)
        return self.assigned(found / np.linalg.norm(found, axis=0))

    def _candidates(self) -> Float[np.ndarray, "axis candidate"]:
        """A cut without a shift suits two directions equally, so both are kept. So is the best
        direction beside the first, for a condition with two targets."""
        contrasts = self.contrasts
        found: list[np.ndarray] = []
        for k in np.lexsort((-contrasts.divergences, ~self.known.any(axis=1))).tolist():
            if len(found) >= CANDIDATES_MOST + 3 * self.known.shape[1]:
                break
            own = Targets(contrasts.only(k), np.ones((1, 1), bool))
            power, axes = np.linalg.eigh(contrasts.covariances[k])
            low, high = (axes * np.sqrt(np.abs(power - 1) + 1e-6))[:, [0, -1]].T
            starts = (contrasts.means[k], high + low, high - 0.99 * low)
            each = [own.polished(own.assigned(_unit(start + 1e-6 * high))) for start in starts]
            each.sort(key=lambda design: design.left[0])
            first = each[0].directions
            new = [design.directions for design in each]
            if len(first) > 1 and each[0].left[0] > contrasts.least_gain[k] + contrasts.chance[k]:
                pair, rest = replace(own, known=np.ones((1, 2), bool)), null_space(first.T)
                both = max(
                    (pair.assigned(np.hstack([first, axis[:, None]])) for axis in rest.T),
                    key=lambda design: design.merit,
                )
                new += np.hsplit(pair.polished(both).directions, 2)
            kept: list[np.ndarray] = []
            for direction in new:
                if all(abs(direction.T @ other) < ALIKE for other in kept):
                    kept.append(direction)
            found += kept
        return np.hstack([*found, np.eye(len(contrasts.whitener))])


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector[:, None] / np.linalg.norm(vector)


def _uncut(contrasts: Contrasts, own: np.ndarray, start: np.ndarray) -> np.ndarray | None:
    """The noise that these conditions only shift and scale, if that explains them as well. A new
    scale alone would leave the free direction vague."""
    squares, covariances = contrasts.squares[own], contrasts.covariances[own]
    rows = 1 / contrasts.error[own]

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        q = flat / (size := np.linalg.norm(flat))
        variances = covariances @ q @ q
        slope = rows @ (squares @ q - covariances @ q / variances[:, None])
        gain = rows @ (squares @ q @ q - np.log(variances) - 1) / 2
        return -gain, (q * (slope @ q) - slope) / size

    found = minimize(cost, start, jac=True, method="L-BFGS-B")
    lost = rows @ contrasts.gains(start[:, None])[own] + found.fun
    return _unit(found.x)[:, 0] if lost < own.sum() * (len(start) + 4) else None


def read_outs(contrasts: Contrasts, design: Design) -> Float[np.ndarray, "latent axis"]:
    """Those of the latents that are hit, and then the noises of those that are not.

    Of several doses, those count most that cut the latent most from its parents.
    """
    q, hits = design.directions, design.hits
    found, settled = q.T.copy(), np.zeros(q.shape[1], bool)
    for i, alone in enumerate((hits & (hits.sum(axis=1) == 1)[:, None]).T):
        if alone.any() and (noise := _uncut(contrasts, alone, q[:, i])) is not None:
            found[i], settled[i] = noise, True
    for _ in range((~settled).sum()):
        others = hits[:, None] & ~settled & ~np.eye(len(found), dtype=bool)
        # How many of a condition's other targets are not read out yet, and how many it has in all.
        costs = np.where(hits, 10.0 * others.sum(axis=2) + hits.sum(axis=1)[:, None], 1e9)
        i = int(np.where(settled, np.inf, costs.min(axis=0)).argmin())
        total = np.zeros(len(q))
        for k in np.flatnonzero(hits[:, i] & (costs[:, i] == costs[:, i].min())):
            known = np.flatnonzero(hits[k] & settled)  # What is cut at once is independent.
            blend = q[:, known] @ np.linalg.solve(
                found[known] @ q[:, known], found[known] @ q[:, i]
            )
            own = contrasts.precisions[k] @ (q[:, i] - blend)
            own /= own @ q[:, i] + 1e-12
            total += own * (own @ own - 1 + 0.01) / contrasts.error[k]
        found[i], settled[i] = total / (total @ q[:, i]) if total.any() else q[:, i], True
    return np.vstack([found, null_space(q.T, 0).T if len(found) else np.eye(len(q))])
