"""When two fits count as equally good."""

import numpy as np

from undercause.data.splits import block_means

TIE = 0.01  # nats a row, for each latent
TIE_ERRORS = 3


def scores_tie(best: np.ndarray, other: np.ndarray, n_latents: int) -> bool:
    """Whether `other` is as good as `best`, within the tolerance or the noise of the comparison."""
    gaps = block_means(best - other)
    error = gaps.std() / np.sqrt(max(len(gaps) - 1, 1))
    return bool(gaps.mean() <= max(TIE * n_latents, TIE_ERRORS * error))
