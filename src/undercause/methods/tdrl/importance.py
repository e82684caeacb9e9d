"""Permutation importance: what each latent's likelihood loses without its past or its domain."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from undercause.data.windows import Windows, spread
from undercause.diagnostics.significance import SIGNAL, discoveries, mean_and_p
from undercause.methods.tdrl.additive import AdditivePrior
from undercause.methods.tdrl.objective import SearchPrior
from undercause.model.fitted import over_steps
from undercause.training.prepare import Prepared
from undercause.training.rounds import Restart

SHUFFLES_ROWS = 6_000
ROLES = ("fixed", "changing", "observation")
FIXED, CHANGING, OBSERVATION = range(3)


@dataclass(frozen=True)
class Importance:
    """A restart's latents on the test rows, with the prior that was trained beside them.

    `order[i]` is the restart's own latent that is called `i` here. Every loss is the log-likelihood
    that each latent gives up, latents × rows.
    """

    prior: SearchPrior | AdditivePrior
    unmixing: np.ndarray
    windows: Windows
    order: np.ndarray

    def _mixed(self, windows: Windows) -> Windows:
        return windows._replace(values=np.linalg.inv(self.unmixing[self.order]) @ windows.values)

    @property
    def noise(self) -> np.ndarray:
        residual, log_scale = self.residuals(self.windows)
        return residual * np.exp(-log_scale)

    def log_prob(self, windows: Windows) -> np.ndarray:
        return self._log_prob(*self.residuals(windows))

    def _log_prob(self, residual: np.ndarray, log_scale: np.ndarray) -> np.ndarray:
        noise = (residual * np.exp(-log_scale))[np.argsort(self.order)]
        return self.prior.noise.log_prob(noise)[self.order] - log_scale

    def residuals(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        residual, log_scale = self.prior.residuals(self._mixed(windows), self.unmixing)
        return residual[self.order], log_scale[self.order]

    def reordered(self, order: np.ndarray) -> "Importance":
        windows = self.windows._replace(values=self.windows.values[:, order])
        return Importance(self.prior, self.unmixing, windows, self.order[order])

    def sample(self, rows: int) -> "Importance":
        """On at most so many of the rows, from all over."""
        return self.on(spread(np.arange(len(self.windows.domains)), rows))

    def on(self, kept: np.ndarray) -> "Importance":
        return replace(self, windows=Windows(*(part[..., kept] for part in self.windows)))

    def _shuffles(self) -> list[np.ndarray]:
        """Few rows are shuffled several times, to average out the luck of one shuffle."""
        rng, rows = np.random.default_rng(0), len(self.windows.domains)
        return [rng.permutation(rows) for _ in range(np.clip(SHUFFLES_ROWS // rows, 1, 5))]

    @cached_property
    def _own_log_prob(self) -> np.ndarray:
        return self.log_prob(self.windows)

    def _loss(self, changed: list[Windows]) -> np.ndarray:
        return self._own_log_prob - np.mean([self.log_prob(w) for w in changed], axis=0)

    def loss_without_history(self, *, and_domain: bool = False) -> np.ndarray:
        values, covariates, domains = self.windows
        shuffles = self._shuffles() if and_domain else map(self._keeping_domains, self._shuffles())
        return self._loss(
            [
                Windows(
                    np.concatenate([values[:1], values[1:, :, s]]), covariates[:, s], domains[s]
                )
                for s in shuffles
            ]
        )

    def loss_without_domain(self) -> np.ndarray:
        domains = self.windows.domains
        return self._loss([self.windows._replace(domains=domains[s]) for s in self._shuffles()])

    def _keeping_domains(self, shuffle: np.ndarray) -> np.ndarray:
        """The same shuffle, made to move rows only within their own domain."""
        domains = self.windows.domains
        within = np.empty_like(shuffle)
        within[np.argsort(domains, kind="stable")] = np.lexsort((shuffle, domains))
        return within


def importance_of(
    prepared: Prepared, restart: Restart, ends: np.ndarray | None = None
) -> Importance:
    """On the test rows, unless other `ends` are given."""
    model: Any = restart.model
    ends = prepared.split.evidence if ends is None else ends
    codes = prepared.task(restart.view.codes).rows.windows(ends, prepared.lags)
    latents = codes._replace(values=over_steps(lambda x: model.flow.forward(x)[0], codes.values))
    unmixing = model.flow.unmixing.weight
    return Importance(model.prior, unmixing, latents, np.arange(len(unmixing)))


def assign_roles(importance: Importance, n_changing: int | None, n_observation: int) -> np.ndarray:
    """Each latent's role, by the likelihood that it loses without its past or its domain.

    Counts that the user gave are kept, and go to the latents that suit them best.
    """
    past, _ = mean_and_p(importance.loss_without_history())
    domain, p_value = mean_and_p(importance.loss_without_domain())
    roles = np.where(discoveries(p_value) & (domain > SIGNAL), CHANGING, FIXED)
    by_past = np.argsort(past)
    if n_changing is None:
        roles[(roles == CHANGING) & (past < SIGNAL)] = OBSERVATION
    else:
        dynamic = by_past[n_observation:]
        roles[:] = FIXED
        roles[dynamic[np.argsort(-domain[dynamic])[:n_changing]]] = CHANGING
    roles[by_past[:n_observation]] = OBSERVATION
    return roles
