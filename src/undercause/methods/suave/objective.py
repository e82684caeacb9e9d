"""The objectives under which SuaVE's encoder trains: for Gaussian noise, and then for skewed."""

from dataclasses import dataclass, replace

import equinox as eqx
import numpy as np
from scipy import stats

from undercause.data.windows import Windows, spread
from undercause.methods.suave.moments import domain_moments, fewest_rows
from undercause.nn.arrays import Array, Module, namespace
from undercause.nn.densities import StudentMixture, normal_log_prob, student_mixture
from undercause.nn.flow import Flow
from undercause.training.loop import Diverged, Run, Task, train
from undercause.training.optimiser import Cosine
from undercause.training.prepare import Prepared
from undercause.training.progress import Tick
from undercause.training.recipe import Recipe, scores_tie, usual_steps
from undercause.training.rounds import Restart

SKEW = 0.25
SKEW_GROUP, SKEW_STEPS = 64, 6_000
SHAPE_STEPS = 1_500
SAMPLE_ROWS = 30_000


class GaussianProfile(Module):
    """A profile likelihood, `log |det ∂y/∂x| − ½ log det Cov(y | domain)`, but for a constant.

    Each `group` consecutive rows come from one domain, and are scored under their own mean and
    covariance. In expectation this differs from the likelihood by a constant, and it spares the
    encoder from dragging thousands of parameters along. The unmixing matrix plays no part.
    """

    flow: Flow
    group: int = eqx.field(static=True)

    def score(self, windows: Windows) -> Array:
        y, log_det = self.flow.nonlinear(windows.values[0])
        xp, n = namespace(y), len(y)
        y = y.reshape(n, -1, self.group).swapaxes(0, 1)
        y = y - y.mean(axis=-1, keepdims=True)
        scatter = y @ y.mT / self.group
        # The floor follows the batch's own spread, so that the score still ignores linear maps.
        log_volume = xp.linalg.slogdet(scatter + 1e-5 * scatter.mean(axis=0))[1]
        return log_det - 0.5 * xp.repeat(log_volume + n * (1 + np.log(2 * np.pi)), self.group)


@dataclass(frozen=True)
class GaussianRecipe(Recipe[GaussianProfile]):
    n_domains: int
    reference: int | None = None
    domains_per_latent: int = 2  # Beside one to start from.

    def most_latents(self, rank: int) -> int:
        return min(rank, (self.n_domains - 1) // self.domains_per_latent)

    def steps(self, windows: int, n_latents: int) -> int:
        return 2 * usual_steps(windows, n_latents, 1)  # These steps are cheap.

    def start(self, flow: Flow, task: Task, rng: np.random.Generator) -> GaussianProfile:
        n = task.rows.values.shape[1]
        return GaussianProfile(flow, max(32, 1 << (4 * n - 1).bit_length()))

    def train(
        self, model: GaussianProfile, task: Task, steps: int, rng: np.random.Generator, tick: Tick
    ) -> Run:
        rows, sample = task.rows, spread(task.train, max(30_000, 400 * self.n_domains))

        def validate(model: GaussianProfile) -> np.ndarray:
            y = model.flow.nonlinear(rows.values[sample].T)[0]
            moments = domain_moments(y, rows.domains[sample], self.n_domains)
            y, log_det = model.flow.nonlinear(rows.values[task.validation].T)
            return moments.log_prob(y, rows.domains[task.validation]) + log_det

        if model.flow.layers is None:  # Nothing to train.
            tick(steps)
            scores = validate(model)
            return Run(model, scores, [(0, np.nan, float(scores.mean()))])
        domains = rows.domains[task.train]
        large = np.bincount(domains)[domains] >= fewest_rows(rows.values.shape[1])
        # The anchor is only as good as the encoder is on the reference's rows: weigh them up.
        extra = [task.train[domains == self.reference]] * min(4, self.n_domains // 7)
        grouped = replace(
            task, train=np.concatenate([task.train[large], *extra]), group=model.group
        )
        return train(
            model, grouped, steps, rng, schedule=Cosine(6e-2), validate=validate, tick=tick
        )

    def distance(self, a: np.ndarray, b: np.ndarray) -> float:
        """By the smallest canonical correlation, since any affine map fits equally well."""
        left, right = (np.linalg.qr(z - z.mean(axis=0))[0] for z in (a, b))
        return float(1 - np.linalg.svd(left.T @ right, compute_uv=False).min()) / 0.005


class ShapedProfile(Module):
    """As `GaussianProfile`, but the noise `ε = L⁻¹ (z − mean)` has a learned shape.

    `L` is the Cholesky factor of a group's covariance, so `ε_i` is `z_i` given the earlier latents.
    Symmetric noise of another shape leaves a Gaussian profile unharmed, but nonlinear layers can
    reduce skew, and the latents then come out curved.
    """

    flow: Flow
    noise: StudentMixture

    def score(self, windows: Windows) -> Array:
        z, log_det = self.flow.forward(windows.values[0])
        xp, n = namespace(z), len(z)
        z = z.reshape(n, -1, SKEW_GROUP).swapaxes(0, 1)
        z = z - z.mean(axis=-1, keepdims=True)
        scatter = z @ z.mT / SKEW_GROUP
        root = xp.linalg.cholesky(scatter + 1e-5 * scatter.mean(axis=0))
        noise = (xp.linalg.inv(root) @ z).swapaxes(0, 1).reshape(n, -1)
        log_volume = xp.log(xp.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        return log_det + self.noise.log_prob(noise).sum(axis=0) - xp.repeat(log_volume, SKEW_GROUP)


def is_skewed(prepared: Prepared, restart: Restart, flow: Flow) -> bool:
    """Whether the noise of this flow's latents is, with rows enough to learn its shape."""
    rows, n = spread(prepared.split.train, SAMPLE_ROWS), restart.view.codes.shape[1]
    z, domains = flow.forward(restart.view.codes[rows].T)[0], prepared.rows.domains[rows]
    moments = domain_moments(z, domains, prepared.auxiliary.n_domains)
    if (
        flow.layers is None
        or fewest_rows(n) > SKEW_GROUP / 2
        or np.median(moments.counts) < 2 * SKEW_GROUP
    ):
        return False
    whiteners = np.linalg.inv(np.linalg.cholesky(moments.covariances.T))
    noise = np.einsum("rij,jr->ir", whiteners[domains], z - moments.means[:, domains])
    return _has_skew(noise)


def _has_skew(noise: np.ndarray) -> bool:
    return bool(np.abs(stats.skew(np.clip(noise, -4, 4), axis=1)).max() > SKEW)


class _Shape(Module):
    noise: StudentMixture

    def score(self, windows: Windows) -> Array:
        return self.noise.log_prob(windows.values[0]).sum(axis=0)


def noise_shape(task: Task, rng: np.random.Generator) -> StudentMixture | None:
    """The shape of the standardised noise in `task`, if it is skewed and that fits better."""
    noise = task.rows.values
    if not _has_skew(noise[spread(task.train, SAMPLE_ROWS)].T):
        return None
    run = train(_Shape(student_mixture(noise.shape[1])), task, SHAPE_STEPS, rng)
    gaussian = normal_log_prob(noise[task.validation]).sum(axis=1)
    return None if scores_tie(run.scores, gaussian, 0) else run.model.noise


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
    task = replace(
        task, train=task.train[np.bincount(domains)[domains] >= SKEW_GROUP], group=SKEW_GROUP
    )
    unseen = replace(task, train=task.validation).draw(30, np.random.default_rng(0))
    start = ShapedProfile(flow.standardised(codes[task.train].T), student_mixture(codes.shape[1]))
    try:
        schedule, task = Cosine(2e-2), replace(task, validation=unseen.ravel())
        run = train(start, task, steps, rng, schedule=schedule, tick=tick)
    except Diverged:
        return restart
    return replace(restart, model=run.model)
