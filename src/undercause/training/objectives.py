"""What the loop can train: anything with a score for each window, to be maximised."""

from typing import Any

import equinox as eqx
import numpy as np

from undercause.data.windows import Windows
from undercause.networks.arrays import Array, fixed, namespace
from undercause.networks.flow import Flow
from undercause.networks.reduction import Curve

GROUP = 64


class Likelihood(eqx.Module):
    """The exact log-density of a code given its past, under an encoder and a prior.

    The first rows of a sequence are never predicted, so nothing holds the encoder where only they
    lie. In short sequences they are many. Training therefore adds, with the weight `opening`, the
    oldest row's log-density under a Gaussian.

    A share of a slow latent hardly shows in a fast one's noise, so the likelihood barely resists
    it. With the weight `alone`, training adds the likelihood of each latent's own linear
    autoregression, which such a share spoils. Each `GROUP` consecutive rows then come from one
    domain, and have an autoregression of their own.
    """

    flow: Flow
    prior: Any
    opening: float = eqx.field(static=True, default=0.0)
    alone: Array | None = None

    def bend(self, windows: Windows) -> tuple[Windows, Array]:
        """The windows as the last matrix gets them, and their log-determinants, lags × rows."""
        steps, n, rows = windows.values.shape
        y, log_det = self.flow.bend(windows.values.swapaxes(0, 1).reshape(n, steps * rows))
        bent = windows._replace(values=y.reshape(n, steps, rows).swapaxes(0, 1))
        return bent, log_det.reshape(steps, rows)

    def log_prob(self, windows: Windows) -> Array:
        return self._log_prob(*self.bend(windows))

    def score(self, windows: Windows) -> Array:
        bent, log_det = self.bend(windows)
        score = self._log_prob(bent, log_det)
        if self.opening:
            xp = namespace(score)
            scatter = xp.atleast_2d(xp.cov(bent.values[-1]))
            score += self.opening * (log_det[-1] - 0.5 * xp.linalg.slogdet(scatter)[1])
        if self.alone is not None:
            score += fixed(self.alone) * (log_det[0] + self._autoregressions(bent))
        return score

    def _autoregressions(self, bent: Windows) -> Array:
        frame = self.flow.last.weight
        xp, z = namespace(frame), (frame @ bent.values).swapaxes(0, 1)
        known = xp.broadcast_to(bent.covariates, (len(z), *bent.covariates.shape))
        x = xp.concatenate([known, z[:, ::-1]], axis=1)
        x = x.reshape(*x.shape[:2], -1, GROUP).swapaxes(1, 2)
        x = x - x.mean(axis=-1, keepdims=True)
        gram = x @ x.mT / x.shape[-1]
        root = xp.linalg.cholesky(gram + np.eye(x.shape[2]) * (1e-5 * gram + 1e-9))
        return xp.linalg.slogdet(frame)[1] - xp.log(root[..., -1, -1]).mean(axis=1).sum()

    def _log_prob(self, bent: Windows, log_det: Array) -> Array:
        frame = self.flow.last.weight
        log_det = log_det[0] + namespace(frame).linalg.slogdet(frame)[1]
        return self.prior.log_prob(bent, frame).sum(axis=0) + log_det


class PriorLikelihood(eqx.Module):
    """The log-density of latents from a frozen encoder."""

    prior: Any

    def score(self, windows: Windows) -> Array:
        return self.prior.log_prob(windows).sum(axis=0)


class Reconstruction(eqx.Module):
    """Minus the squared error of a row rebuilt from its code alone, relative to PCA's error."""

    curve: Curve
    spread: Array

    def score(self, windows: Windows) -> Array:
        row = windows.values[0]
        a, b = row[: len(self.spread)], row[len(self.spread) :]
        rebuilt_a, rebuilt_b = self.curve.inverse(self.curve.forward(a, b)[0], 0.0)
        error = ((fixed(self.spread) * (a - rebuilt_a)) ** 2).sum(axis=0)
        error += ((b - rebuilt_b) ** 2).sum(axis=0)
        return -error / (len(b) * fixed(self.curve.unit[0]) ** 2)


class GaussianProfile(eqx.Module):
    """The likelihood under a free Gaussian for each domain, with those Gaussians maximised out.

    Each `group` consecutive rows come from one domain, and are scored under their own mean and
    covariance. In expectation this differs from the likelihood by a constant, and it spares the
    encoder from dragging thousands of parameters along. The last matrix plays no part.
    """

    flow: Flow
    group: int = eqx.field(static=True)

    def score(self, windows: Windows) -> Array:
        y, log_det = self.flow.bend(windows.values[0])
        xp, n = namespace(y), len(y)
        y = y.reshape(n, -1, self.group).swapaxes(0, 1)
        y = y - y.mean(axis=-1, keepdims=True)
        scatter = y @ y.mT / self.group
        # The floor follows the batch's own spread, so that the score still ignores linear maps.
        log_volume = xp.linalg.slogdet(scatter + 1e-5 * scatter.mean(axis=0))[1]
        return log_det - 0.5 * xp.repeat(log_volume + n * (1 + np.log(2 * np.pi)), self.group)
