"""Straighten an encoder that has bent skewed noise towards a Gaussian.

SuaVE's first stage assumes Gaussian noise. Symmetric noise of another shape leaves it unharmed, but
skew is something that a bend can reduce, and the latents then come out bent.
"""

from dataclasses import replace

import equinox as eqx
import numpy as np
from scipy import stats

from undercause.data.windows import Windows, spread
from undercause.fitting.moments import domain_moments, fewest_rows
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Tick
from undercause.fitting.restarts import Restart
from undercause.networks.arrays import Array, namespace
from undercause.networks.flow import Flow
from undercause.priors.noise import NoiseShape, noise_shape
from undercause.training.loop import Diverged, train
from undercause.training.schedules import Cosine

SKEW = 0.25
GROUP, STEPS = 64, 6_000
SAMPLE_ROWS = 30_000


class ShapedProfile(eqx.Module):
    """As `GaussianProfile`, but each latent's noise given the earlier ones has a learned shape."""

    flow: Flow
    noise: NoiseShape

    def score(self, windows: Windows) -> Array:
        z, log_det = self.flow.forward(windows.values[0])
        xp, n = namespace(z), len(z)
        z = z.reshape(n, -1, GROUP).swapaxes(0, 1)
        z = z - z.mean(axis=-1, keepdims=True)
        scatter = z @ z.mT / GROUP
        root = xp.linalg.cholesky(scatter + 1e-5 * scatter.mean(axis=0))
        noise = (xp.linalg.inv(root) @ z).swapaxes(0, 1).reshape(n, -1)
        log_volume = xp.log(xp.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        return log_det + self.noise.log_prob(noise).sum(axis=0) - xp.repeat(log_volume, GROUP)


def is_skewed(prepared: Prepared, restart: Restart, flow: Flow) -> bool:
    """Whether the noise of this flow's latents is, with rows enough to learn its shape."""
    rows, n = spread(prepared.split.train, SAMPLE_ROWS), restart.view.codes.shape[1]
    z, domains = flow.forward(restart.view.codes[rows].T)[0], prepared.rows.domains[rows]
    moments = domain_moments(z, domains, prepared.sides.n_domains)
    if flow.body is None or fewest_rows(n) > GROUP / 2 or np.median(moments.counts) < 2 * GROUP:
        return False
    whiteners = np.linalg.inv(np.linalg.cholesky(moments.covariances.T))
    noise = np.einsum("rij,jr->ir", whiteners[domains], z - moments.means[:, domains])
    return bool(np.abs(stats.skew(np.clip(noise, -4, 4), axis=1)).max() > SKEW)


def straightened(
    prepared: Prepared,
    restart: Restart,
    flow: Flow,
    steps: int,
    rng: np.random.Generator,
    tick: Tick,
) -> Restart:
    """Train on from `flow`, whose latents are in causal order."""
    task, codes = prepared.task(restart.view.codes), restart.view.codes
    domains = task.rows.domains[task.train]
    task = replace(task, train=task.train[np.bincount(domains)[domains] >= GROUP], group=GROUP)
    unseen = replace(task, train=task.choose).draw(30, np.random.default_rng(0))
    start = ShapedProfile(flow.standardised(codes[task.train].T), noise_shape(codes.shape[1]))
    try:
        schedule, task = Cosine(2e-2), replace(task, choose=unseen.ravel())
        run = train(start, task, steps, rng, schedule=schedule, tick=tick)
    except Diverged:
        return restart
    return replace(restart, model=replace(restart.model, flow=run.model.flow))
