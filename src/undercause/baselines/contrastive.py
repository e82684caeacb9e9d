"""Baselines that learn the latents by solving a classification problem."""

from typing import Any

import numpy as np

from undercause.baselines.base import Baseline
from undercause.data.windows import Rows, Windows
from undercause.methods.elbo.papers import Paper
from undercause.nn.arrays import (
    Array,
    Module,
    history_of,
    log_sum_exp,
    namespace,
    take_columns,
    with_ones,
)
from undercause.nn.flow import orthogonal
from undercause.nn.perceptron import Dense, dense

DOMAIN_FEATURES = 8
HEAD_WIDTH = 32
NONLINEARITY = 0.2


def _real_against_fake(real: Array, fake: Array) -> Array:
    xp = namespace(real)
    return -xp.logaddexp(0, -real) - xp.logaddexp(0, fake)


def _from_other_rows(x: Array) -> Array:
    """A batch's rows are in random order, so each one's neighbour is a stranger."""
    return namespace(x).roll(x, 1, axis=-1)


class Features(Module):
    """A network beside a linear map. A classifier is blind to signs, so a network on its own
    tends to fold a latent into its size."""

    network: Dense
    matrix: Array

    def __call__(self, x: Array) -> Array:
        return self.matrix @ x + NONLINEARITY * self.network(x)


class WhichDomain(Module):
    """A softmax over the domains, linear in the features and their squares."""

    encoder: Features
    weights: Array

    def score(self, windows: Windows) -> Array:
        y = self.encoder(windows.values[0])
        logits = self.weights @ with_ones(y, y * y)
        own = namespace(y).arange(len(logits))[:, None] == windows.domains
        return (own * logits).sum(axis=0) - log_sum_exp(logits)


class TruePast(Module):
    """A sum over the features, of a function of each one's value and last value."""

    encoder: Features
    heads: Dense

    def score(self, windows: Windows) -> Array:
        now, before = self.encoder(windows.values[0]), self.encoder(windows.values[1])
        pairs = (namespace(now).stack([now, b], axis=1) for b in (before, _from_other_rows(before)))
        return _real_against_fake(*(self.heads(pair).sum(axis=(0, 1)) for pair in pairs))


class TrueContext(Module):
    """A sum over the features, of a function of each one and of the row's past and domain."""

    encoder: Features
    context: Dense
    domains: Array
    heads: Dense

    def score(self, windows: Windows) -> Array:
        xp, y = namespace(self.domains), self.encoder(windows.values[0])
        given = xp.concatenate([history_of(windows), take_columns(self.domains, windows.domains)])
        context = self.context(given).reshape(len(y), -1, y.shape[-1])
        pairs = (xp.concatenate([v[:, None], context], axis=1) for v in (y, _from_other_rows(y)))
        return _real_against_fake(*(self.heads(pair).sum(axis=(0, 1)) for pair in pairs))


class _Contrastive(Baseline):
    _samples = False

    def _features(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> Features:
        n, channels = self.n_latents, rows.values.shape[1]
        return Features(paper.encoder_for(channels, n, rng), orthogonal(channels, rng)[:n])

    def _heads(self, inputs: int, rng: np.random.Generator) -> Dense:
        return dense([inputs, HEAD_WIDTH, 1], rng, self.n_latents)

    def _encoder(self, objective: Any) -> Any:
        return objective.encoder


class TCL(_Contrastive):
    """Time-contrastive learning: tell each row's domain (Hyvärinen and Morioka, 2016)."""

    _needs_domains = True

    def _start(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> Any:
        weights = 0.1 * rng.normal(size=(rows.n_domains, 2 * self.n_latents + 1))
        return WhichDomain(self._features(paper, rows, rng), weights)


class PCL(_Contrastive):
    """Permutation-contrastive learning: tell a row's own past from a stranger's (Hyvärinen and
    Morioka, 2017)."""

    _lags = 1

    def _start(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> Any:
        return TruePast(self._features(paper, rows, rng), self._heads(2, rng))


class GCL(_Contrastive):
    """Generalised contrastive learning: tell a row's own context, here its two lags, covariates
    and domain, from a stranger's (Hyvärinen, Sasaki and Turner, 2019)."""

    _lags = 2

    def _start(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> Any:
        inputs = rows.history_size(self._lags, rows.values.shape[1]) + DOMAIN_FEATURES
        context = dense([inputs, *paper.decoder, 3 * self.n_latents], rng)
        domains = rng.normal(size=(DOMAIN_FEATURES, rows.n_domains))
        return TrueContext(self._features(paper, rows, rng), context, domains, self._heads(4, rng))
