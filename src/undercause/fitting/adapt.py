"""Learn a new domain's parameters from a few rows, and leave all else as it is."""

from dataclasses import replace

import equinox as eqx
import jax
import numpy as np

from undercause.data.splits import folds
from undercause.data.windows import Rows, Windows
from undercause.fitting.moments import domain_moments
from undercause.fitting.weights import shrunk_mechanisms
from undercause.networks.arrays import Array, fixed
from undercause.priors.domains import VECTOR_SIZE, DomainEffects
from undercause.priors.temporal import TemporalPrior
from undercause.priors.weight_variant import WeightVariantPrior
from undercause.training.loop import Task, train
from undercause.training.schedules import Cosine

STEPS = 400
FOLDS = 4
LEEWAYS = (0.02, 0.15, 1.0)  # How far a parameter may go beyond the known domains' spread.


class NewDomain(eqx.Module):
    """The likelihood of one domain's column, under a Gaussian prior on it, for each row."""

    column: Array
    prior: TemporalPrior
    centre: Array
    precision: Array

    def log_prob(self, windows: Windows) -> Array:
        prior = replace(jax.tree.map(fixed, self.prior), effects=DomainEffects(self.column))
        return prior.log_prob(windows)

    def score(self, windows: Windows) -> Array:
        penalty = fixed(self.precision) * (self.column - fixed(self.centre)) ** 2
        return self.log_prob(windows).sum(axis=0) - 0.5 * penalty.sum()


def adapt_temporal(prior: TemporalPrior, rows: Rows, ends: np.ndarray, lags: int) -> TemporalPrior:
    """`rows` holds latents. Each latent gets as much leeway as left-out blocks of them reward."""
    table, n = prior.effects.table, len(prior.mask)
    centre, rows = table.mean(axis=1, keepdims=True), rows._replace(domains=0 * rows.domains)
    single = replace(prior, effects=DomainEffects(centre))

    def fit(leeways: np.ndarray, seen: np.ndarray) -> NewDomain:
        each = np.repeat(leeways, (len(table) - VECTOR_SIZE) // n)
        variance = table.var(axis=1) + np.r_[np.full(VECTOR_SIZE, LEEWAYS[0]), each] ** 2
        start = NewDomain(centre, single, centre, 1 / (variance[:, None] * len(seen)))
        task = Task(rows, seen, seen[:2_000], lags)
        return train(
            start, task, STEPS, np.random.default_rng(0), schedule=Cosine(0.1), decay=0.0
        ).model

    fold, scores = folds(np.zeros(len(ends), int), FOLDS), np.zeros((len(LEEWAYS), n))
    for score, leeway in zip(scores, LEEWAYS, strict=True):
        for k in range(FOLDS):
            found = fit(np.full(n, leeway), ends[fold != k])
            score += found.log_prob(rows.windows(ends[fold == k], lags)).sum(axis=1)
    column = fit(np.array(LEEWAYS)[scores.argmax(axis=0)], ends).column
    return replace(prior, effects=DomainEffects(np.hstack([table, column])))


def adapt_weight_variant(
    prior: WeightVariantPrior, z: np.ndarray, graph: np.ndarray
) -> WeightVariantPrior:
    """`z` is rows × latents. The new weights lean on the known ones as far as the rows are few."""
    moments = domain_moments(z.T, np.zeros(len(z), int), 1)
    new = shrunk_mechanisms(moments, graph, prior.weights.mean(0), prior.weights.var(0) + 0.01)
    return jax.tree.map(lambda *parts: np.concatenate(parts), prior, new)
