"""TDRL's prior: given their past and their domain, the latents are independent.

It has two forms. `SearchPrior` is trained together with an encoder and lets every latent see
everything. `TemporalPrior` is fitted afterwards, and lets each latent see only its parents.
"""

import equinox as eqx
import numpy as np

from undercause.data.windows import Windows
from undercause.networks.arrays import Array, fixed, namespace, with_ones
from undercause.networks.layers import Hinge, hinge
from undercause.networks.perceptron import Perceptron, perceptron
from undercause.priors.domains import VECTOR_SIZE, DomainEffects, domain_effects
from undercause.priors.noise import NoiseShape, noise_shape, paired_shares

LOG_SCALE_RANGE = (-7.0, 5.0)


def history_of(windows: Windows) -> Array:
    """The past, most recent lag first, and then the covariates: inputs × rows."""
    past = windows.values[1:].reshape(-1, windows.values.shape[-1])
    return namespace(past).concatenate([past, windows.covariates])


class SearchPrior(eqx.Module):
    """`ε = W (y − μ(past of y)) / σ(past of y)`, for latents `z = W y`.

    Predicting `y`, the input of the encoder's last matrix, lets `W` turn without spoiling the
    prediction. If `z` were predicted, the two would have to turn in step, and fits would stall
    with the latents still mixed.
    """

    network: Perceptron
    noise: NoiseShape
    effects: DomainEffects | None
    unit: Array

    def residuals(self, windows: Windows, frame: Array) -> tuple[Array, Array]:
        """`z − μ` and `log σ`, each latents × rows."""
        xp = namespace(frame)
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
        return frame @ (windows.values[0] - mean), log_scale

    def log_prob(self, windows: Windows, frame: Array) -> Array:
        """Latents × rows: the log-density of each coordinate of `z = frame @ y`."""
        residual, log_scale = self.residuals(windows, frame)
        return self.noise.log_prob(residual * namespace(frame).exp(-log_scale)) - log_scale


def search_prior(sample: Windows, n_domains: int, rng: np.random.Generator) -> SearchPrior:
    n, inputs = sample.values.shape[1], len(history_of(sample))
    effects = domain_effects(n, inputs, n_domains, rng) if n_domains > 1 else None
    extra = VECTOR_SIZE + n if n_domains > 1 else 0
    step = np.sqrt(np.mean((sample.values[0] - sample.values[1]) ** 2))
    network = perceptron(inputs + extra, max(64, 4 * n), 2 * n, rng)
    return SearchPrior(network, noise_shape(n), effects, np.clip(2 * step, 1e-3, 1.0).reshape(1, 1))


class TemporalPrior(eqx.Module):
    """`ε_i = (h_i(z_i) − μ_i) / σ_i`, where `μ_i` and `σ_i` see only latent i's parents.

    `μ` is a fixed least-squares `trend`, plus a network of the latent's own in units of the
    trend's error. `mask` is `[latent, input]`, and `varies` marks the latents that see the domain.
    """

    warp: Hinge
    networks: Perceptron
    noise: NoiseShape
    effects: DomainEffects
    trend: Array
    unit: Array
    mask: Array
    varies: Array

    @property
    def n_domains(self) -> int:
        return self.effects.table.shape[1]

    def conditional(self, windows: Windows) -> tuple[Array, Array]:
        """`μ` and `log σ`, each latents × rows. The row's own values are not read."""
        xp = namespace(self.trend)
        unit, varies = fixed(self.unit), fixed(self.varies)
        parents = fixed(self.mask)[:, :, None] * history_of(windows)
        vector, read_out, own_scale = self.effects(parents, windows.domains)
        read_out, own_scale = varies * read_out, varies * own_scale
        inputs = xp.concatenate([parents, varies[:, None] * vector, read_out[:, None]], axis=1)
        outputs = self.networks(inputs)
        warped = windows._replace(values=self.warp.with_slope(windows.values)[0])
        trend = fixed(self.trend) @ with_ones(history_of(warped))
        log_scale = xp.clip(outputs[:, 1] + own_scale, *LOG_SCALE_RANGE) + xp.log(unit)
        return trend + unit * (outputs[:, 0] + read_out), log_scale

    def noise_and_log_prob(self, windows: Windows) -> tuple[Array, Array]:
        xp = namespace(self.trend)
        mean, log_scale = self.conditional(windows)
        warped, slope = self.warp.with_slope(windows.values[0])
        noise = (warped - mean) * xp.exp(-log_scale)
        return noise, self.noise.log_prob(noise) + xp.log(slope) - log_scale

    def log_prob(self, windows: Windows) -> Array:
        """Latents × rows."""
        return self.noise_and_log_prob(windows)[1]

    def sample_noise(self, steps: int, runs: int, rng: np.random.Generator) -> np.ndarray:
        return self.noise.quantiles(paired_shares((steps, len(self.mask)), runs, rng))

    def from_noise(self, windows: Windows, noise: np.ndarray, held: np.ndarray) -> np.ndarray:
        """The latents that this noise gives, but for those that are `held` at other than NaN."""
        mean, log_scale = self.conditional(windows)
        return np.where(np.isnan(held), self.warp.inverse(mean + np.exp(log_scale) * noise), held)


def temporal_prior(
    sample: Windows, mask: np.ndarray, varies: np.ndarray, n_domains: int, rng: np.random.Generator
) -> TemporalPrior:
    """A prior that starts as the least-squares autoregression on each latent's parents."""
    (n, inputs), design = mask.shape, with_ones(history_of(sample))
    trend = np.zeros((n, inputs + 1))
    for latent, seen in enumerate(np.pad(mask, [(0, 0), (0, 1)], constant_values=True)):
        x = design[seen]
        gram = x @ x.T + 1e-6 * x.shape[1] * np.eye(len(x))
        trend[latent, seen] = np.linalg.solve(gram, x @ sample.values[0, latent])
    unit = np.maximum((sample.values[0] - trend @ design).std(axis=1, keepdims=True), 1e-3)
    return TemporalPrior(
        hinge(n, rng),
        perceptron(inputs + VECTOR_SIZE + 1, 16, 2, rng, n),
        noise_shape(n),
        domain_effects(n, inputs, n_domains, rng),
        trend,
        unit,
        mask.astype(float),
        varies.astype(float)[:, None],
    )
