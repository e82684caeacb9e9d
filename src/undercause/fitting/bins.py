"""Make domains out of continuous covariates, for data that have no labels."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from undercause.data.container import Data
from undercause.data.windows import spread

ROWS_PER_BIN = 300
BINS_RANGE = (8, 100)


def binned(data: Data, covariates: np.ndarray) -> tuple[Data, str]:
    """The data with a domain for each distinct value of the covariates, or else for each bin."""
    known = ~np.isnan(covariates).any(axis=1)
    points, index = np.unique(covariates[known], axis=0, return_inverse=True)
    note = f"Each of the covariates' {len(points)} distinct values is taken as a domain."
    count = int(np.clip(known.sum() // ROWS_PER_BIN, *BINS_RANGE))
    if len(points) > max(count, known.sum() // 100):
        scaled = covariates[known] / np.maximum(covariates[known].std(axis=0), 1e-300)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            clusters = KMeans(count, n_init=1, random_state=0).fit(spread(scaled, 20_000))
        rank = np.argsort(np.argsort(clusters.cluster_centers_[:, 0]))
        index = rank[clusters.predict(scaled)]
        note = f"The covariates were cut into {count} bins, and each is taken as a domain."
    domains = np.zeros(len(data), dtype=int)
    domains[known] = index
    return data._replace(domains=domains), note
