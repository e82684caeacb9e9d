"""The objective under which TDRL's encoder trains."""

from dataclasses import dataclass, replace
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from undercause import metrics
from undercause.data.windows import Windows, spread
from undercause.methods.tdrl.prior import LOG_SCALE_RANGE, VECTOR_SIZE, DomainEffects
from undercause.nn.arrays import Array, Module, fixed, history_of, namespace
from undercause.nn.densities import StudentMixture, student_mixture
from undercause.nn.flow import Flow
from undercause.nn.perceptron import Perceptron, perceptron
from undercause.training.loop import Run, Task, train
from undercause.training.optimiser import Cosine
from undercause.training.progress import Tick
from undercause.training.recipe import Recipe, usual_steps

OPENING = 0.3


class SearchPrior(Module):
    """A location-scale autoregression, `ε = W (y − μ(past)) / σ(past)`, for latents `z = W y`.

    It trains beside the encoder, and every latent sees everything. Predicting `y`, the input of
    the unmixing matrix, lets `W` rotate without spoiling the prediction. If `z` were predicted, the
    two would have to rotate in step, and fits would stall with the latents still mixed.
    """

    network: Perceptron
    noise: StudentMixture
    effects: DomainEffects | None
    unit: Float[Array, "1 1"]

    def residuals(self, windows: Windows, unmixing: Array) -> tuple[Array, Array]:
        """`z − μ` and `log σ`, each latents × rows."""
        xp = namespace(unmixing)
        inputs = history_of(windows)
        read_out = own_scale = 0.0
        if self.effects is not None:
            vector, read_out, own_scale = self.effects(inputs, windows.domains)
            inputs = xp.concatenate([inputs, vector, read_out])
        mean, log_scale = xp.split(self.network(inputs), 2)
        unit = fixed(self.unit)
        # Where steps are small, so is `unit`, and the network predicts the change.
        mean = (1 - unit) * windows.values[1] + unit * (mean + read_out)
        log_scale = xp.clip(log_scale + own_scale, *LOG_SCALE_RANGE) + xp.log(unit)
        return unmixing @ (windows.values[0] - mean), log_scale

    def log_prob(self, windows: Windows, unmixing: Array) -> Array:
        """Latents × rows: the log-density of each coordinate of `z = unmixing @ y`."""
        residual, log_scale = self.residuals(windows, unmixing)
        return self.noise.log_prob(residual * namespace(unmixing).exp(-log_scale)) - log_scale


def search_prior(sample: Windows, n_domains: int, rng: np.random.Generator) -> SearchPrior:
    n, inputs = sample.values.shape[1], len(history_of(sample))
    effects = DomainEffects.start(n, inputs, n_domains, rng) if n_domains > 1 else None
    extra = VECTOR_SIZE + n if n_domains > 1 else 0
    step = np.sqrt(np.mean((sample.values[0] - sample.values[1]) ** 2))
    network = perceptron(inputs + extra, max(64, 4 * n), 2 * n, rng)
    return SearchPrior(
        network, student_mixture(n), effects, np.clip(2 * step, 1e-3, 1.0).reshape(1, 1)
    )


class Likelihood(Module):
    """The change of variables: `log p(x_t | past) = log p(z_t | past) + log |det ∂z_t/∂x_t|`.

    The first rows of a sequence are never predicted, so nothing holds the encoder where only they
    lie. In short sequences they are many. Training therefore adds, with the weight `opening`, the
    oldest row's log-density under a Gaussian.
    """

    flow: Flow
    prior: SearchPrior
    opening: float = eqx.field(static=True, default=0.0)

    def nonlinear(self, windows: Windows) -> tuple[Windows, Array]:
        """The windows as the unmixing matrix gets them, and their log-determinants, lags × rows."""
        steps, n, rows = windows.values.shape
        y, log_det = self.flow.nonlinear(windows.values.swapaxes(0, 1).reshape(n, steps * rows))
        y = y.reshape(n, steps, rows).swapaxes(0, 1)
        return windows._replace(values=y), log_det.reshape(steps, rows)

    def log_prob(self, windows: Windows) -> Array:
        return self._log_prob(*self.nonlinear(windows))

    def score(self, windows: Windows) -> Array:
        y, log_det = self.nonlinear(windows)
        score = self._log_prob(y, log_det)
        if self.opening:
            xp = namespace(score)
            scatter = xp.atleast_2d(xp.cov(y.values[-1]))
            score += self.opening * (log_det[-1] - 0.5 * xp.linalg.slogdet(scatter)[1])
        return score

    def _log_prob(self, y: Windows, log_det: Array) -> Array:
        unmixing = self.flow.unmixing.weight
        log_det = log_det[0] + namespace(unmixing).linalg.slogdet(unmixing)[1]
        return self.prior.log_prob(y, unmixing).sum(axis=0) + log_det


@dataclass(frozen=True)
class TemporalRecipe(Recipe):
    n_domains: int
    short_sequences: bool
    restarts: int = 3
    extra_rounds: int = 4

    def _pace_and_length(self, n_latents: int) -> tuple[float, float]:
        """Long steps carry the encoder out of poor optima sooner, but would only add noise to the
        prior. Short sequences hold the encoder too loosely for them, and so do many latents."""
        bold = 0.0 if self.short_sequences else float(np.interp(np.log2(n_latents), [3, 5], [1, 0]))
        return 4.0**bold, 1 - 0.4 * bold

    def steps(self, windows: int, n_latents: int) -> int:
        steps = self._pace_and_length(n_latents)[1] * usual_steps(windows, n_latents, 1 / 3)
        return max(int(round(steps, -2)), 400)

    def start(self, flow: Flow, task: Task, rng: np.random.Generator) -> Any:
        sample = task.rows.windows(spread(task.train, 4_000), task.lags)
        opening = OPENING if self.short_sequences and flow.layers is not None else 0.0
        return Likelihood(flow, search_prior(sample, self.n_domains, rng), opening)

    def train(
        self, model: Any, task: Task, steps: int, rng: np.random.Generator, tick: Tick
    ) -> Run:
        held_out = task.rows.windows(task.validation, task.lags)
        rate = 3e-2 * min(1.0, 8 / (n := task.rows.values.shape[1])) ** 0.8
        ones, pace = jax.tree.map(np.ones_like, model), self._pace_and_length(n)[0]
        return train(
            model,
            task,
            steps,
            rng,
            schedule=Cosine.on_rows(rate, len(task.train)),
            pace=replace(ones, flow=jax.tree.map(lambda one: pace * one, ones.flow)),
            validate=lambda m: m.log_prob(held_out),
            tick=tick,
        )

    def distance(self, a: np.ndarray, b: np.ndarray) -> float:
        """By the worst latent. Of many, one will always lag, so more are given more room."""
        room = 0.02 * np.clip(a.shape[1] / 8, 1, 5) ** 0.5
        return float((1 - metrics.match(a, b)[1].min()) / room)
