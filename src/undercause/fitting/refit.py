"""Fit the final temporal prior on the accepted edges, with the encoder frozen."""

import numpy as np

from undercause.data.windows import spread
from undercause.errors import FitError
from undercause.fitting.effort import Effort
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress
from undercause.priors.temporal import TemporalPrior, temporal_prior
from undercause.training.loop import Diverged, train
from undercause.training.objectives import PriorLikelihood
from undercause.training.schedules import Cosine

REFIT = 1_000_000  # Keeps this stage's random numbers apart from every restart's.


def refit_prior(
    prepared: Prepared,
    latents: np.ndarray,
    adjacency: np.ndarray,
    observation: np.ndarray,
    varies: np.ndarray,
    effort: Effort,
    progress: Progress,
) -> TemporalPrior:
    """`latents` is rows × latents. Latents marked `observation` do not see the covariates."""
    task, rng = prepared.task(latents), effort.rng(REFIT)
    sample = task.rows.windows(spread(task.train, 20_000), task.lags)
    parents = adjacency[1:].reshape(-1, latents.shape[1]).T
    mask = np.hstack([parents, np.repeat(~observation[:, None], len(sample.covariates), axis=1)])
    n_domains = prepared.sides.n_domains
    start = PriorLikelihood(temporal_prior(sample, mask, varies, n_domains, rng))
    steps = int(np.clip(round(len(task.train) / 20, -2), 600, 3_000))
    steps = min(steps, effort.max_steps or steps)
    progress.plan("refitting on the graph", steps)
    try:
        return train(start, task, steps, rng, schedule=Cosine(1e-2), tick=progress.tick).model.prior
    except Diverged as error:
        raise FitError(
            f"The refit on the accepted edges diverged: {error}. Look for extreme outliers."
        ) from None
