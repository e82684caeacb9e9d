"""A variational autoencoder: its posteriors, its priors, and the evidence lower bound.

A posterior's `sample` turns standard normal draws into latents, and also gives their log scales.
"""

from typing import Protocol

import numpy as np
from jaxtyping import Float

from undercause.data.windows import Windows
from undercause.nn.arrays import Array, Module, fixed, history_of, namespace, take_columns
from undercause.nn.densities import HALF_LOG_TAU, normal_log_prob
from undercause.nn.perceptron import Dense, dense
from undercause.observations.reduction import Network

LOG_SCALE_RANGE = (-12.0, 5.0)
TRANSITION_LAYERS = [64, 64, 64]
FACTOR_SIZE = 4
OPENING = 0.05


def mean_and_log_scale(outputs: Array) -> tuple[Array, Array]:
    """The halves of a network's output, of which the second is a log variance."""
    xp = namespace(outputs)
    mean, log_variance = xp.split(outputs, 2)
    return mean, xp.clip(log_variance / 2, *LOG_SCALE_RANGE)


class ByDomain(Module):
    """A network of the one-hot domain. It is run once for each domain, not for each row."""

    network: Dense

    @property
    def table(self) -> Array:
        """Outputs × domains."""
        first = self.network.weights[0]
        return self.network(namespace(first).eye(first.shape[1]))

    def __call__(self, domains: Array) -> Array:
        return take_columns(self.table, domains)


class Weights(Module):
    """Each domain's strictly triangular weights. `free` scales them, and 0 removes them."""

    network: ByDomain
    free: Array

    @property
    def table(self) -> Array:
        """`[target, source, domain]`."""
        flat = self.network.table * fixed(self.free)
        n = round(len(flat) ** 0.5)
        return flat.reshape(n, n, -1) * np.tri(n, k=-1)[..., None]

    def __call__(self, domains: Array) -> Array:
        table = self.table
        return take_columns(table.reshape(-1, table.shape[-1]), domains).reshape(
            *table.shape[:2], -1
        )


def weights(network: ByDomain, free: np.ndarray) -> Weights:
    """Weights that start at zero."""
    network.network.weights[-1][:] = network.network.biases[-1][:] = 0
    return Weights(network, free.astype(float))


class Factorised(Module):
    """A mean-field posterior, `z ~ N(mean(x), diag variance(x))`, from the row alone."""

    network: Network

    def sample(self, x: Array, domains: Array, draws: Array) -> tuple[Array, Array]:
        mean, log_scale = mean_and_log_scale(self.network(x))
        return mean + namespace(mean).exp(log_scale) * draws, log_scale


class Triangular(Module):
    """Equation 11 of SuaVE: `z = Λ′(u) z + β′(x, u) + noise`, with `Λ′` strictly triangular.

    `β′` is written as `(I − Λ′(u)) g(x)`, so the mean is `g(x)` in every domain. The domain shapes
    only the spread around it. Without `weights` the latents are independent, as in iVAE.
    """

    network: Network
    log_scales: ByDomain
    weights: Weights | None

    def sample(self, x: Array, domains: Array, draws: Array) -> tuple[Array, Array]:
        mean, log_scale = mean_and_log_scale(self.network(x))
        log_scale = log_scale + self.log_scales(domains)
        noise = own = namespace(mean).exp(log_scale) * draws
        if self.weights is not None:
            weights = self.weights(domains)
            for _ in range(len(own) - 1):  # Each pass settles one more latent of the order.
                noise = own + (weights * noise).sum(axis=1)
        return mean + noise, log_scale


class Density(Protocol):
    def log_prob(self, windows: Windows) -> Float[Array, " row"]:
        """Of each newest row, in windows of sampled latents."""


def normal(z: Array, mean: Array = 0.0, log_scale: Array = 0.0) -> Array:
    """The Gaussian log-density, summed over all but the last axis."""
    return normal_log_prob(z, mean, log_scale).sum(axis=tuple(range(z.ndim - 1)))


class InverseTransitions(Module):
    """TDRL's modular prior (S3.1): `ε_i = f_i⁻¹(z_i, past, θ_u)` is standard normal.

    Each latent has a network of its own, so the Jacobian is diagonal. `sees` hides the domain's
    factors θ from a fixed latent, and the past from an observation one.
    """

    networks: Dense
    factors: Float[Array, "factor domain"]
    sees: Float[Array, "latent input 1"]

    def noise(self, windows: Windows) -> tuple[Array, Array]:
        """`ε` and `log |∂ε/∂z|`, each latents × rows."""
        xp, z = namespace(self.factors), windows.values[0]
        given = xp.concatenate([history_of(windows), take_columns(self.factors, windows.domains)])
        inputs = xp.concatenate([z[:, None], fixed(self.sees) * given], axis=1)
        noise, slope = self.networks.with_slope(inputs)
        return noise[:, 0], xp.log(xp.abs(slope[:, 0]) + 1e-8)

    def log_prob(self, windows: Windows) -> Array:
        noise, log_slope = self.noise(windows)
        return normal(noise) + log_slope.sum(axis=0)


def inverse_transitions(
    inputs: int, past: np.ndarray, domain: np.ndarray, n_domains: int, rng: np.random.Generator
) -> InverseTransitions:
    """`past` and `domain` mark the latents that see the `inputs` of history, and the domain."""
    sees = np.repeat(np.column_stack([past, domain]), [inputs, FACTOR_SIZE], axis=1)
    networks = dense([1 + inputs + FACTOR_SIZE, *TRANSITION_LAYERS, 1], rng, len(past))
    factors = rng.normal(size=(FACTOR_SIZE, n_domains))
    return InverseTransitions(networks, factors, sees[..., None].astype(float))


class DomainGaussians(Module):
    """Equation 10 of SuaVE: `z_i ~ N(λ_i(u) · z + m_i(u), v_i(u))`. Without `weights`, iVAE's."""

    network: ByDomain
    weights: Weights | None

    def log_prob(self, windows: Windows) -> Array:
        z = windows.values[0]
        mean, log_scale = mean_and_log_scale(self.network(windows.domains))
        if self.weights is not None:
            mean = mean + (self.weights(windows.domains) * z).sum(axis=1)
        return normal(z, mean, log_scale)


class Elbo(Module):
    """The objective of a β-VAE: `−‖x − decoder(z)‖² − β KL(q(z | x) ‖ p(z))`, over a window.

    That is the ELBO for a decoder with noise of variance `beta / 2`, times `beta`. A window's
    earlier rows have a standard normal prior, which counts only `OPENING` times as much: at full
    weight it blurs the past by more than the transitions' own noise.
    """

    posterior: Factorised | Triangular
    decoder: Network
    prior: Density
    beta: Array

    def terms(self, windows: Windows, draws: Array) -> tuple[Array, Array, Array]:
        """Each window's squared error, its newest row's divergence, and its earlier rows'."""
        steps, n, rows = draws.shape
        xp = namespace(windows.values)

        def flat(part: Array) -> Array:
            return part.swapaxes(0, 1).reshape(-1, steps * rows)

        x = flat(windows.values)
        z, log_scale = self.posterior.sample(x, xp.tile(windows.domains, steps), flat(draws))
        latents = windows._replace(values=z.reshape(n, steps, rows).swapaxes(0, 1))
        entropy = (log_scale + 0.5 + HALF_LOG_TAU).sum(axis=0).reshape(steps, rows)
        return (
            ((self.decoder(z) - x) ** 2).reshape(-1, rows).sum(axis=0),
            -entropy[0] - self.prior.log_prob(latents),
            -entropy[1:].sum(axis=0) - normal(latents.values[1:]),
        )

    def score(self, windows: Windows, draws: Array) -> Array:
        error, newest, earlier = self.terms(windows, draws)
        return -error - fixed(self.beta) * (newest + OPENING * earlier)


def evidence(error: np.ndarray, divergence: np.ndarray, cells: int) -> np.ndarray:
    """The ELBO proper, in nats for each window of `cells` numbers, at the best decoder noise.

    Unlike a score, it can be compared between values of `beta`.
    """
    variance = error.mean() / cells
    return -error / (2 * variance) - cells * (0.5 * np.log(variance) + HALF_LOG_TAU) - divergence
