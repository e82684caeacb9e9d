"""TDRL's final prior, in which each latent sees only its parents, and its two fits: to the
training rows, and to a new domain."""

from dataclasses import replace
from typing import ClassVar, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from undercause.data.windows import Rows, Windows, folds, spread
from undercause.errors import FitError
from undercause.methods.tdrl.parents import in_causal_order, inputs_of
from undercause.nn.arrays import (
    Array,
    Module,
    fixed,
    history_of,
    namespace,
    take_columns,
    with_ones,
)
from undercause.nn.densities import StudentMixture, antithetic_uniforms, student_mixture
from undercause.nn.flow import SmoothLeakyReLU, smooth_leaky_relu
from undercause.nn.perceptron import Perceptron, perceptron
from undercause.training.loop import Diverged, Task, train
from undercause.training.optimiser import Cosine
from undercause.training.progress import Progress
from undercause.training.settings import FitSettings

VECTOR_SIZE = 4
REFIT = 1_000_000  # Keeps this stage's random numbers apart from every restart's.
LOG_SCALE_RANGE = (-7.0, 5.0)
ADAPTATION_STEPS = 400
FOLDS = 4
LEEWAYS = (0.02, 0.15, 1.0)  # How far a parameter may go beyond the known domains' spread.


class DomainEffects(Module):
    """The change factors of Yao and others (2022), as a column of parameters for each domain.

    It holds a short vector θ that the networks read, and for each latent a log noise scale, and a
    linear read-out `w · (history, 1)` that is added to its mean. A regime's column is added to
    the domain's, so that a regime is known in a domain that never showed it.
    """

    table: Float[Array, "parameter domain"]
    regimes: Float[Array, "parameter regime"] | None = None

    @property
    def n_regimes(self) -> int:
        return 1 if self.regimes is None else self.regimes.shape[1]

    def __call__(self, history: Array, domains: Array) -> tuple[Array, Array, Array]:
        """θ, and each latent's read-out and log scale. `history` may differ by latent."""
        history = with_ones(history)
        own = take_columns(self.table, domains // self.n_regimes)
        if self.regimes is not None:
            own = own + take_columns(self.regimes, domains % self.n_regimes)
        per_latent = own[VECTOR_SIZE:].reshape(-1, history.shape[-2] + 1, len(domains))
        return own[:VECTOR_SIZE], (per_latent[:, 1:] * history).sum(axis=1), per_latent[:, 0]

    def decayed(self) -> "DomainEffects":
        """All of it decays: domains are alike unless the data say otherwise."""
        return jax.tree.map(lambda part: np.ones(part.shape), self)

    @classmethod
    def start(
        cls, n: int, inputs: int, n_domains: int, rng: np.random.Generator, n_regimes: int = 1
    ) -> Self:
        table = np.zeros((VECTOR_SIZE + n * (inputs + 2), n_domains))
        table[:VECTOR_SIZE] = 0.1 * rng.normal(size=(VECTOR_SIZE, n_domains))
        return cls(table, cls.start(n, inputs, n_regimes, rng).table if n_regimes > 1 else None)


class TemporalPrior(Module):
    """A post-nonlinear, heteroscedastic noise model: `ε_i = (h_i(z_i) − μ_i) / σ_i`.

    `μ_i` and `σ_i` see latent i's parents and the domain. `μ` is a fixed least-squares `trend`,
    plus a network of the latent's own in units of the trend's error. This is one form of the
    modular prior of Yao and others (2022, S3.1), and can be inverted, so it can be sampled.
    """

    warp: SmoothLeakyReLU
    networks: Perceptron
    noise: StudentMixture
    effects: DomainEffects
    trend: Float[Array, "latent inputs+1"]
    unit: Float[Array, "latent 1"]
    mask: Float[Array, "latent inputs"]  # 1 for a parent.
    varies: Float[Array, "latent 1"]  # 1 where it sees the domain.
    same_step: bool = eqx.field(static=True, default=False)  # The inputs begin with the row.

    sequential: ClassVar[bool] = True
    weights: ClassVar[None] = None
    fewest_rows: ClassVar[int] = 1

    @property
    def n_domains(self) -> int:
        return self.effects.table.shape[1] * self.effects.n_regimes

    def conditional(self, windows: Windows) -> tuple[Array, Array]:
        """`μ` and `log σ`."""
        xp = namespace(self.trend)
        unit, varies = fixed(self.unit), fixed(self.varies)
        parents = fixed(self.mask)[:, :, None] * inputs_of(windows, self.same_step)
        vector, read_out, own_scale = self.effects(parents, windows.domains)
        read_out, own_scale = varies * read_out, varies * own_scale
        inputs = xp.concatenate([parents, varies[:, None] * vector, read_out[:, None]], axis=1)
        outputs = self.networks(inputs)
        warped = windows._replace(values=self.warp.with_slope(windows.values)[0])
        trend = fixed(self.trend) @ with_ones(inputs_of(warped, self.same_step))
        log_scale = xp.clip(outputs[:, 1] + own_scale, *LOG_SCALE_RANGE) + xp.log(unit)
        return trend + unit * (outputs[:, 0] + read_out), log_scale

    def noise_and_log_prob(self, windows: Windows) -> tuple[Array, Array]:
        xp = namespace(self.trend)
        mean, log_scale = self.conditional(windows)
        warped, slope = self.warp.with_slope(windows.values[0])
        noise = (warped - mean) * xp.exp(-log_scale)
        return noise, self.noise.log_prob(noise) + xp.log(slope) - log_scale

    def score(self, windows: Windows) -> Array:
        return self.noise_and_log_prob(windows)[1].sum(axis=0)

    def sample_noise(self, steps: int, runs: int, rng: np.random.Generator) -> np.ndarray:
        return self.noise.quantiles(antithetic_uniforms((steps, len(self.mask)), runs, rng))

    def from_noise(self, windows: Windows, noise: np.ndarray, held: np.ndarray) -> np.ndarray:
        def draw(windows: Windows) -> np.ndarray:
            mean, log_scale = self.conditional(windows)
            return np.where(
                np.isnan(held), self.warp.inverse(mean + np.exp(log_scale) * noise), held
            )

        return in_causal_order(draw, windows, self.mask, self.same_step)

    def adapted(self, rows: Rows, ends: np.ndarray, adjacency: np.ndarray) -> Self:
        column = new_domain(self, rows, ends, len(adjacency) - 1)
        return self.with_table(np.hstack([self.effects.table, column]))

    def with_table(self, table: Array) -> Self:
        return replace(self, effects=replace(self.effects, table=table))


def temporal_prior(
    sample: Windows,
    mask: np.ndarray,
    varies: np.ndarray,
    n_domains: int,
    rng: np.random.Generator,
    n_regimes: int = 1,
) -> TemporalPrior:
    """A prior that starts as the least-squares autoregression on each latent's parents."""
    same_step = mask.shape[1] > len(history_of(sample))
    (n, inputs), design = mask.shape, with_ones(inputs_of(sample, same_step))
    trend = np.zeros((n, inputs + 1))
    for latent, seen in enumerate(np.pad(mask, [(0, 0), (0, 1)], constant_values=True)):
        x = design[seen]
        gram = x @ x.T + 1e-6 * x.shape[1] * np.eye(len(x))
        trend[latent, seen] = np.linalg.solve(gram, x @ sample.values[0, latent])
    unit = np.maximum((sample.values[0] - trend @ design).std(axis=1, keepdims=True), 1e-3)
    return TemporalPrior(
        smooth_leaky_relu(n, rng),
        perceptron(inputs + VECTOR_SIZE + 1, 16, 2, rng, n),
        student_mixture(n),
        DomainEffects.start(n, inputs, n_domains, rng, n_regimes),
        trend,
        unit,
        mask.astype(float),
        varies.astype(float)[:, None],
        same_step,
    )


def fit_prior(
    task: Task,
    mask: np.ndarray,
    varies: np.ndarray,
    shape: tuple[int, int],
    settings: FitSettings,
    progress: Progress,
) -> TemporalPrior:
    """Maximum likelihood on the latents of `task`, whose encoder is frozen. The `shape` is the
    number of domains and of regimes."""
    sample, rng = task.rows.windows(spread(task.train, 20_000), task.lags), settings.rng(REFIT)
    start = temporal_prior(sample, mask, varies, shape[0], rng, shape[1])
    steps = int(np.clip(round(len(task.train) / 20, -2), 600, 3_000))
    steps = min(steps, settings.max_steps or steps)
    progress.plan("refitting on the graph", steps)
    schedule = Cosine.on_rows(1e-2, len(task.train))
    try:
        return train(start, task, steps, rng, schedule=schedule, tick=progress.tick).model
    except Diverged as error:
        raise FitError(
            f"The refit on the accepted edges diverged: {error}. Look for extreme outliers."
        ) from None


class NewDomain(Module):
    """A posterior of one domain's column `θ`: `log p(z | θ) − ½ Σ precision (θ − centre)²`."""

    column: Float[Array, "parameter 1"]
    prior: TemporalPrior
    centre: Array
    precision: Array

    def log_prob(self, windows: Windows) -> Array:
        prior = jax.tree.map(fixed, self.prior).with_table(self.column)
        return prior.noise_and_log_prob(windows)[1]

    def score(self, windows: Windows) -> Array:
        penalty = fixed(self.precision) * (self.column - fixed(self.centre)) ** 2
        return self.log_prob(windows).sum(axis=0) - 0.5 * penalty.sum()


def new_domain(prior: TemporalPrior, rows: Rows, ends: np.ndarray, lags: int) -> np.ndarray:
    """Its column of effects. Each latent gets as much leeway as left-out blocks of rows reward."""
    table, n = prior.effects.table, len(prior.mask)
    single = prior.with_table(centre := table.mean(axis=1, keepdims=True))

    def fit(leeways: np.ndarray, seen: np.ndarray) -> NewDomain:
        each = np.repeat(leeways, (len(table) - VECTOR_SIZE) // n)
        variance = table.var(axis=1) + np.r_[np.full(VECTOR_SIZE, LEEWAYS[0]), each] ** 2
        start = NewDomain(centre, single, centre, 1 / (variance[:, None] * len(seen)))
        task = Task(rows, seen, seen[:2_000], lags)
        return train(
            start, task, ADAPTATION_STEPS, np.random.default_rng(0), schedule=Cosine(0.1), decay=0.0
        ).model

    fold, scores = folds(np.zeros(len(ends), int), FOLDS), np.zeros((len(LEEWAYS), n))
    for score, leeway in zip(scores, LEEWAYS, strict=True):
        for k in range(FOLDS):
            found = fit(np.full(n, leeway), ends[fold != k])
            score += found.log_prob(rows.windows(ends[fold == k], lags)).sum(axis=1)
    return fit(np.array(LEEWAYS)[scores.argmax(axis=0)], ends).column
