"""A switching autoregression with Student-t noise, fitted by expectation–maximisation.

It is quick enough to try from many starts, so it is what looks for the regimes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from undercause.model.chain import Chain, Marks, PerRow
from undercause.model.regimes import FREEDOM, student_scores

FEWEST_ECHOES = 10  # A regime is worth at least so many independent rows, or all would merge.
PLACE_FLOOR = 0.3  # Of the latents' covariance. Smaller differences of place make no regime.
DOMAIN_PRIOR_ROWS = 20.0
FIRST_DWELL, SHORTEST_DWELL = 20.0, 3.0  # steps


class Scores(NamedTuple):
    """Log-likelihoods, and the part of them that the `noise` alone decides."""

    whole: PerRow
    noise: PerRow


class Emission(NamedTuple):
    """The rows' `scores`, and for the next step their Student-t `weights`, and their domain's
    `shift` of the responses and `size` of the noise."""

    scores: Scores
    grams: Float[np.ndarray, "regime response+input response+input"]
    weights: PerRow
    shift: Float[np.ndarray, "row response"]
    size: Float[np.ndarray, " row"]


@dataclass(frozen=True)
class Regression:
    """`y = (B_regime + B_domain) x + size_domain L_regime t`, where `y` is a map of the latents
    that has this `log_det`. `domains` holds the rows of each, if there are several. Each regime's
    noise has at least the share `floor` of the pooled noise."""

    y: Float[np.ndarray, "row response"]
    x: Float[np.ndarray, "row input"]
    domains: tuple[np.ndarray, ...]
    log_det: np.ndarray | float = 0.0
    floor: float = 0.0

    @cached_property
    def _pooled(self) -> np.ndarray:
        both = np.hstack([self.y, self.x])
        return both.T @ both / len(both) + 1e-8 * np.eye(both.shape[1])

    @cached_property
    def _least(self) -> np.ndarray:
        n, gram = self.y.shape[1], self._pooled
        return self.floor * (
            gram[:n, :n] - gram[:n, n:] @ np.linalg.solve(gram[n:, n:], gram[n:, :n])
        )

    def fitted(self, shares: PerRow, last: Emission | None = None) -> Emission:
        """One step of maximisation, on the rows as far as they have these `shares` in a regime."""
        (rows, n), count = self.y.shape, shares.shape[1]
        *_, weights, shift, size = last or (np.ones(shares.shape), 0 * self.y, np.ones(rows))
        grams = np.empty((count, *self._pooled.shape))
        both = np.hstack([self.y - shift, self.x]) / size[:, None]
        squares, constants, errors = np.empty((rows, count)), np.empty(count), np.zeros((rows, n))
        for regime, share in enumerate(shares.T):
            own = np.flatnonzero(share > 1e-3)
            part = both[own] * np.sqrt(share[own] * weights[own, regime])[:, None]
            gram = grams[regime] = part.T @ part + n * self._pooled  # A prior of n rows.
            residual = np.vstack([np.eye(n), -np.linalg.solve(gram[n:, n:], gram[n:, :n])])
            scatter = gram[:n] @ residual / (share.sum() + n)
            whitener = np.linalg.inv(np.linalg.cholesky(scatter + self._least))
            white = both @ (residual @ whitener.T)
            squares[:, regime] = np.einsum("ri,ri->r", white, white)
            constants[regime] = np.log(np.diag(whitener)).sum()
            if self.domains:
                errors[own] += share[own, None] * (both[own] @ residual)
        noise = student_scores(squares, n)
        scores = noise + constants + (self.log_det - n * np.log(size))[:, None]
        weights = (FREEDOM + n) / (FREEDOM + squares)
        shift, size = shift.copy(), size.copy()
        for own in self.domains:
            pull = (shares[own] * weights[own]).sum(axis=1)
            x, left = self.x[own], errors[own] * size[own, None] + shift[own]
            gram = (x.T * pull) @ x + DOMAIN_PRIOR_ROWS * self._pooled[n:, n:]
            shift[own] = x @ np.linalg.solve(gram, (x.T * pull) @ left)
            excess = (shares[own] * (weights[own] * squares[own] / n - 1)).sum()
            size[own] *= np.sqrt(1 + excess / (shares[own].sum() + DOMAIN_PRIOR_ROWS))
        return Emission(Scores(scores, noise), grams, weights, shift, size)

    def joining_losses(self, grams: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The Gaussian log-likelihood that each pair of regimes loses if it becomes one."""
        n = self.y.shape[1]

        def cost(grams: np.ndarray, sizes: np.ndarray) -> np.ndarray:
            fitted = grams[..., :n, n:] @ np.linalg.solve(grams[..., n:, n:], grams[..., n:, :n])
            scatter = (grams[..., :n, :n] - fitted) / sizes[..., None, None]
            return sizes / 2 * np.linalg.slogdet(scatter + self._least)[1]

        alone = cost(grams, sizes := sizes + n)
        return cost(grams + grams[:, None], sizes + sizes[:, None]) - alone - alone[:, None]


@dataclass(frozen=True)
class Segmentation:
    """`levels` is how much a row's place counts beside its step from the rows before."""

    probabilities: PerRow
    chain: Chain
    levels: float
    emissions: tuple[Emission, ...]

    @property
    def labels(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    @property
    def count(self) -> int:
        return len(self.chain)

    def log_likelihoods(self, levels: float) -> PerRow:
        step, place = self.emissions
        return step.scores.whole + levels * place.scores.whole


@dataclass(frozen=True)
class Switching:
    """The regressions of each row on its past, and on nothing. `fresh` rows begin a stretch."""

    step: Regression
    place: Regression
    fresh: Marks
    stride: int

    def started(
        self, probabilities: PerRow, rounds: int, last: tuple[Emission, ...] = ()
    ) -> Segmentation:
        """All regimes have one dwell time here, so that none can turn into a shape of the noise."""
        count = probabilities.shape[1]
        for _ in range(rounds):
            moves = (np.diff(probabilities.argmax(axis=1)) != 0)[~self.fresh[1:]]
            leave = min((moves.sum() + 1) / (len(moves) + 1), 1 / (FIRST_DWELL * self.stride))
            chain = Chain((1 - leave) * np.eye(count) + leave / count, np.full(count, 1 / count))
            found = self._advanced(probabilities, chain, last, None)
            probabilities, last = found.probabilities, found.emissions
        return found

    def lasts(self, found: Segmentation) -> bool:
        """What lasts for a step or two is a shape of the noise, or a bend in the mechanism."""
        return bool(found.chain.dwell.min() >= SHORTEST_DWELL * self.stride)

    def with_one_less(self, found: Segmentation, rounds: int) -> Segmentation:
        """Without a regime that does not last, or else with the two most alike as one."""
        (step, place), shares = found.emissions, found.probabilities.copy()
        gone = int(found.chain.dwell.argmin())
        if self.lasts(found):
            losses = self.step.joining_losses(step.grams, sizes := shares.sum(axis=0))
            losses += found.levels * self.place.joining_losses(place.grams, sizes)
            np.fill_diagonal(losses, np.inf)
            kept, gone = divmod(int(losses.argmin()), found.count)
            shares[:, kept] += shares[:, gone]
        others = np.delete(np.arange(found.count), gone)
        last = tuple(e._replace(weights=e.weights[:, others]) for e in found.emissions)
        return self.started(shares[:, others], rounds, last)

    def refined(self, found: Segmentation, rounds: int, seen: Marks | None = None) -> Segmentation:
        """Every row is labelled, but only those `seen` are learned from."""
        for _ in range(rounds):
            found = self._advanced(found.probabilities, found.chain, found.emissions, seen)
        return found

    def evidence(self, found: Segmentation, like: Segmentation) -> np.ndarray:
        """Each row's, weighted as in `like`, so that two fits can be compared."""
        chain = Chain(found.chain.transitions, found.chain.shares, like.chain.weight)
        return chain.smoothed(found.log_likelihoods(like.levels), self.fresh).evidence

    def _advanced(
        self,
        probabilities: PerRow,
        chain: Chain,
        last: tuple[Emission, ...],
        seen: Marks | None,
    ) -> Segmentation:
        shares = probabilities if seen is None else probabilities * seen[:, None]
        both = self.step.fitted(shares, *last[:1]), self.place.fitted(shares, *last[1:])
        steps, places = (emission.scores for emission in both)
        return Segmentation(*reweighed(steps, places, shares, chain, self.fresh, self.stride), both)


def reweighed(
    steps: Scores, places: Scores, shares: PerRow, chain: Chain, fresh: Marks, stride: int
) -> tuple[PerRow, Chain, float]:
    """The regimes' probabilities, the chain that suits them, and how much places count.

    If the model is right, a row's noise in its own regime says nothing of the next row's. As far as
    it does, rows count less, and a regime is also told by where its rows lie.
    """
    echo = max(_echo(steps.noise, shares), stride)
    levels = 1 - stride / echo
    scores, noise = (step + levels * place for step, place in zip(steps, places, strict=True))
    echo = min(echo + levels * _echo(noise, shares), len(shares) / len(chain) / FEWEST_ECHOES)
    weight = 1 / max(echo, stride)
    probabilities, moves, _ = replace(chain, weight=weight).smoothed(scores, fresh)
    moves, sizes = moves + 1 / len(moves), probabilities.sum(axis=0) + 1
    transitions = moves / moves.sum(axis=1, keepdims=True)
    return probabilities, Chain(transitions, sizes / sizes.sum(), weight), levels


def _echo(scores: PerRow, shares: PerRow) -> float:
    """The integrated autocorrelation time of the rows' scores about their own regime's mean."""
    means = (shares * scores).sum(axis=0) / (shares.sum(axis=0) + 1e-9)
    return autocorrelation_time((shares * (scores - means)).sum(axis=1))


def autocorrelation_time(x: np.ndarray) -> float:
    """How many rows are worth one independent row: Geyer's (1992) initial monotone sequence."""
    size = 2 ** (len(x).bit_length() + 1)
    power = np.abs(np.fft.rfft(x - x.mean(), size)) ** 2
    covariance = np.fft.irfft(power)[: len(x) // 2 * 2]
    pairs = np.minimum.accumulate(covariance.reshape(-1, 2).sum(axis=1)).clip(0)
    return max(float(2 * pairs.sum() / (covariance[0] + 1e-300) - 1), 1.0)
