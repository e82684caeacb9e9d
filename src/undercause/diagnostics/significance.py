"""Tests on held-out losses of likelihood."""

from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from undercause.data.windows import block_means
from undercause.diagnostics.graph import Graph, graph_of

FALSE_DISCOVERY_RATE = 0.05
ROW_LOSS_MOST = 10.0
SIGNAL = 0.02  # The least loss that counts as an effect, in nats a row.


@dataclass(frozen=True)
class EdgeEvidence:
    """Arrays `[lag, source, target]`, whose sources are the latents and then any covariates.

    `stability` is NaN when there is no peer to ask. `conclusive` is whether there were rows and
    domains enough for a graph. `in_regimes` is the evidence in each regime's own rows.
    """

    accepted: np.ndarray
    strength: np.ndarray
    p_value: np.ndarray
    stability: np.ndarray
    changes: np.ndarray
    sign: np.ndarray
    oriented: np.ndarray
    conclusive: bool = field(default=True, kw_only=True)
    in_regimes: tuple["EdgeEvidence", ...] = field(default=(), kw_only=True)

    def graph(
        self,
        names: tuple[str, ...],
        covariates: tuple[str, ...],
        identified: np.ndarray,
        stride: int,
    ) -> Graph:
        # A covariate must not pass for the latent of its name.
        covariates = tuple(name + "_" * (name in names) for name in covariates)
        covariates = covariates[: self.accepted.shape[1] - len(names)]
        sure = np.outer(np.pad(identified, (0, len(covariates)), constant_values=True), identified)
        # What else acts on the ends of an open edge depends on which way that edge points.
        open_edges = (self.accepted & ~self.oriented)[0, : len(names)]
        sure &= ~(open_edges | open_edges.T).any(axis=0) | np.eye(*sure.shape, dtype=bool)
        return graph_of(
            names,
            self.accepted,
            covariates,
            strength=self.strength,
            stability=self.stability,
            p_value=self.p_value,
            changes=self.changes,
            trusted=sure & self.oriented & self.conclusive & (self.p_value < FALSE_DISCOVERY_RATE),
            delay=stride * np.arange(len(self.accepted))[:, None, None],
            sign=self.sign.astype(int),
            oriented=self.oriented,
        )


def mean_and_p(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the last axis, and a one-sided p-value for its being above zero.

    The test is on block means, since neighbouring rows are dependent; and as far as those still
    follow each other, they count as fewer. Single rows are capped, so that one glitch can neither
    make a finding nor drown one.
    """
    blocks = block_means(np.clip(losses, -ROW_LOSS_MOST, ROW_LOSS_MOST))
    mean, count = blocks.mean(axis=-1), blocks.shape[-1]
    if count < 3:
        return mean, np.ones_like(mean)
    apart = blocks - mean[..., None]
    squares = np.maximum((apart**2).sum(axis=-1), 1e-24)
    echo = (apart[..., 1:] * apart[..., :-1]).sum(axis=-1) / squares
    echo = np.clip(echo + (1 + 4 * echo) / count, 0, 0.9)  # The plain estimate is too low.
    effective = count * (1 - echo) / (1 + echo)
    return mean, stats.t.sf(
        mean / np.sqrt(squares / (count - 1) / effective), np.maximum(effective - 1, 2)
    )


def discoveries(p_values: np.ndarray) -> np.ndarray:
    """The tests that Benjamini and Hochberg's procedure accepts."""
    if not p_values.size:
        return np.zeros(p_values.shape, dtype=bool)
    adjusted = stats.false_discovery_control(p_values.ravel())
    return adjusted.reshape(p_values.shape) < FALSE_DISCOVERY_RATE


def diluted(p_values: np.ndarray, information: float) -> np.ndarray:
    """The p-values of tests on rows that have only this share of the information they seem to."""
    if information == 1:
        return p_values
    return stats.chi2.sf(information * stats.chi2.isf(p_values, 1), 1)
