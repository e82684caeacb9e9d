"""The part of the channels that the latents do not explain."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln

PREDICTORS_MOST = 300


def predictors(codes: np.ndarray, leftovers: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """What a row's leftover is regressed on, from arrays that are `[lag, variable, row]`."""
    rows = codes.shape[-1]
    past = leftovers[1:, :PREDICTORS_MOST].reshape(-1, rows)
    return np.concatenate([codes.reshape(-1, rows), past, covariates, np.ones((1, rows))])


@dataclass(frozen=True)
class TNoise:
    """A multivariate Student-t density. `whitener` is a matrix, or a column of inverse scales."""

    whitener: np.ndarray
    freedom: float

    @property
    def _is_diagonal(self) -> bool:
        return self.whitener.shape[1] == 1

    def whiten(self, errors: np.ndarray) -> np.ndarray:
        return self.whitener * errors if self._is_diagonal else self.whitener @ errors

    def sample(self, runs: int, rng: np.random.Generator) -> np.ndarray:
        """Directions × runs. The second half of the runs mirrors the first."""
        half = (runs + 1) // 2
        white = rng.normal(size=(len(self.whitener), half))
        white *= np.sqrt(self.freedom / rng.chisquare(self.freedom, half))
        if self._is_diagonal:
            errors = white / self.whitener
        else:
            errors = solve_triangular(self.whitener, white, lower=True, check_finite=False)
        return np.hstack([errors, -errors])[:, :runs]

    def log_prob(self, errors: np.ndarray) -> np.ndarray:
        nu, n = self.freedom, len(errors)
        diagonal = self.whitener if self._is_diagonal else np.diag(self.whitener)
        constant = gammaln((nu + n) / 2) - gammaln(nu / 2) - n / 2 * np.log(nu * np.pi)
        distance = (self.whiten(errors) ** 2).sum(axis=0)
        return constant + np.log(diagonal).sum() - (nu + n) / 2 * np.log1p(distance / nu)


@dataclass(frozen=True)
class Leftover:
    """`b_t = carry · b_{t−1} + weights · (codes, past leftovers, covariates, 1) + noise`."""

    carry: np.ndarray
    weights: np.ndarray
    noise: TNoise

    def mean(self, codes: np.ndarray, leftovers: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        mean = self.weights @ predictors(codes, leftovers, covariates)
        return mean + self.carry * leftovers[1] if len(leftovers) > 1 else mean

    def response(self, codes: np.ndarray, leftovers: np.ndarray) -> np.ndarray:
        """How the mean moves when the codes and past leftovers move by these amounts."""
        moves = predictors(codes, leftovers, np.empty((0, codes.shape[-1])))[:-1]
        move = self.weights[:, : len(moves)] @ moves
        return move + self.carry * leftovers[1] if len(leftovers) > 1 else move

    def log_prob(
        self, codes: np.ndarray, leftovers: np.ndarray, covariates: np.ndarray
    ) -> np.ndarray:
        return self.noise.log_prob(leftovers[0] - self.mean(codes, leftovers, covariates))
