"""Values between and beyond the domains, as smooth functions of the covariates."""

from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

REACHES = (0.5, 1.0, 2.0, 4.0)
NUGGETS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)


def _kernel(a: np.ndarray, b: np.ndarray, reach: float) -> np.ndarray:
    return 10 + a @ b.T + np.exp(-0.5 * cdist(a, b, "sqeuclidean") / reach**2)


def smoother(known: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Wanted × known: the Gaussian-process weights that carry values from `known` to `wanted`.

    Points are rows of standardised covariates. `values` is quantities × known; the smoothness
    that best predicts each known point from the others is the one used.
    """

    def inverse(reach: float, nugget: float) -> np.ndarray:
        return np.linalg.inv(_kernel(known, known, reach) + nugget * np.eye(len(known)))

    def left_out_error(setting: tuple[float, float]) -> float:
        precision = inverse(*setting)
        return float(np.mean((values @ precision / np.diag(precision)) ** 2)) if values.size else 0

    reach, nugget = min(product(REACHES, NUGGETS), key=left_out_error)
    return _kernel(wanted, known, reach) @ inverse(reach, nugget)


def weights_at(
    known: np.ndarray, weights: np.ndarray, zero: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """`weights`, which are `[domain, source, target]`, at other points. They vanish at `zero`."""
    values = weights.reshape(len(weights), -1)
    smoothed = smoother(known, values.T, np.vstack([zero, at])) @ values
    return (smoothed[1:] - smoothed[0]).reshape(len(at), *weights.shape[1:])
