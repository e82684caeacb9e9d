"""The linear peer: a ridge vector autoregression with Gaussian noise."""

import numpy as np
from scipy.stats import multivariate_normal

PENALTIES = np.geomspace(1e-3, 1e3, 13)


class RidgeVAR:
    """Fitted on standardised channels. The penalty and the noise come from left-out sequences."""

    def __init__(self, sequences: list[np.ndarray], lags: int = 2) -> None:
        rows = np.concatenate(sequences)
        self.lags, self.centre, self.scale = lags, rows.mean(axis=0), rows.std(axis=0)
        parts = sequences if len(sequences) > 1 else np.array_split(sequences[0], 5)
        pairs = [self._pairs(part) for part in parts]
        errors = {penalty: _left_out_errors(pairs, penalty) for penalty in PENALTIES}
        penalty = min(errors, key=lambda penalty: np.mean(errors[penalty] ** 2))
        self.weights = _solve(pairs, penalty)
        scatter = errors[penalty].T @ errors[penalty] / len(errors[penalty])
        self.noise = multivariate_normal(cov=scatter + 1e-8 * np.eye(len(scatter)))

    def _pairs(self, sequence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = (sequence - self.centre) / self.scale
        past = [x[self.lags - lag : len(x) - lag] for lag in range(1, self.lags + 1)]
        return np.hstack([*past, np.ones((len(x) - self.lags, 1))]), x[self.lags :]

    def residuals(self, sequence: np.ndarray) -> np.ndarray:
        past, now = self._pairs(sequence)
        return now - past @ self.weights

    def forecast(self, history: np.ndarray, steps: int) -> np.ndarray:
        rows = list((history[-self.lags :] - self.centre) / self.scale)
        for _ in range(steps):
            rows.append(np.concatenate([*rows[: -self.lags - 1 : -1], [1]]) @ self.weights)
        return self.centre + self.scale * np.array(rows[self.lags :])

    def score_samples(self, sequence: np.ndarray) -> np.ndarray:
        """Log-densities in the channels' own units, from the first row with a full history."""
        return self.noise.logpdf(self.residuals(sequence)) - np.log(self.scale).sum()


def _solve(pairs: list[tuple[np.ndarray, np.ndarray]], penalty: float) -> np.ndarray:
    past, now = map(np.concatenate, zip(*pairs, strict=True))
    return np.linalg.solve(past.T @ past + penalty * np.eye(past.shape[1]), past.T @ now)


def _left_out_errors(pairs: list[tuple[np.ndarray, np.ndarray]], penalty: float) -> np.ndarray:
    return np.concatenate(
        [
            now - past @ _solve(pairs[:k] + pairs[k + 1 :], penalty)
            for k, (past, now) in enumerate(pairs)
        ]
    )
