"""How badly an affine map `z = A y + c` fits the principle that mechanisms change independently.

Each weight, noise mean and noise variance of `z` is taken to vary over the domains as an
independent Gaussian, and to be seen with its sampling error. The cost is the negative
log-likelihood of the domains' moments, per domain. It ignores the scale of each latent, and
rewards absent edges, which do not vary at all.
"""

from typing import NamedTuple

import numpy as np

from undercause.fitting.moments import Moments
from undercause.networks.arrays import Array, namespace
from undercause.priors.weight_variant import factorise

POWERS = np.array([1e-4, 1 / 3, 2 / 3, 1.0])[:, None, None]
TIE_BREAK = 10.0
OCCAM = 4.0  # How hard a weight that does not vary is drawn to zero, in nats per e-fold.
EXTRAPOLATION_ERROR = 0.01  # Of a weight at covariate 0, as a share of its variance.


class Anchors(NamedTuple):
    """What settles a constant shift of a weight, which the domains alone cannot.

    `reference` is 1 for the domain without edges. `to_zero` weighs the domains so as to give the
    value at covariate 0. `jacobians` holds `∂x/∂y` at some rows. Those not in use are all zero.
    """

    reference: Array  # [domain]
    to_zero: Array  # [domain]
    jacobians: Array  # [row, channel, latent]


class Population(NamedTuple):
    """A Gaussian over domains for each quantity, and the quantities' cost under it."""

    centre: Array
    variance: Array
    cost: Array


def population(values: Array, errors: Array, share: Array) -> Population:
    """Fit `value ~ N(centre, variance + error)` along the last axis, weighted by `share`."""
    xp = namespace(values)

    def mean(x: Array, weights: Array) -> Array:
        return (weights * x).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)

    variance = mean((values - mean(values, share)) ** 2, share)
    for _ in range(2):
        precision = 1 / (variance + errors)
        centre = mean(values, share * precision)
        variance = variance * mean(precision * (values - centre) ** 2, share * precision)
    total = variance + errors
    cost = 0.5 * (share * (xp.log(total) + (values - centre) ** 2 / total)).sum(axis=-1)
    return Population(centre, variance, cost)


def mechanism_cost(
    matrix: Array, offset: Array, moments: Moments, anchors: Anchors, share: Array
) -> Array:
    """`share` says how much each domain counts, and sums to 1."""
    xp, n = namespace(matrix), len(matrix)
    covariances = xp.einsum("ia,jb,abu->iju", matrix, matrix, moments.covariances, optimize=True)
    unmixers, means, variances = factorise(matrix @ moments.means + offset[:, None], covariances)
    earlier = np.tri(n, k=-1)
    noise = variances / moments.counts

    log_variances = xp.log(variances)
    typical = log_variances @ share
    cost = (n - np.arange(n)) @ typical - (n + 2) * xp.linalg.slogdet(matrix)[1]
    cost += population(means, noise * (1 + earlier @ (means**2 / variances)), share).cost.sum()
    # Variances need not be log-normal, and assuming so reverses edges.
    powered = xp.exp(POWERS * (log_variances - typical[:, None]))
    cost += population(powered / POWERS, 2 * powered**2 / moments.counts, share).cost.min(0).sum()

    targets, sources = np.tril_indices(n, k=-1)
    leverage = xp.einsum("ik,kju->iju", earlier, unmixers**2 / variances[:, None])
    weights, errors = -unmixers[targets, sources], (noise[:, None] * leverage)[targets, sources]
    free, anchored = share * (1 - anchors.reference), share * anchors.reference
    found = population(weights, errors, free)
    cost += found.cost.sum() + 0.5 * ((xp.log(errors) + weights**2 / errors) @ anchored).sum()

    spread = found.variance[:, 0] + 1 / ((1 / errors) @ share)
    at_zero = (weights @ anchors.to_zero) ** 2
    at_zero /= errors @ anchors.to_zero**2 + EXTRAPOLATION_ERROR * spread
    priors = at_zero + OCCAM * xp.log1p(found.centre[:, 0] ** 2 / spread)
    return cost + 0.5 * priors.sum() / len(share) + TIE_BREAK * _obliqueness(matrix, anchors)


def _obliqueness(matrix: Array, anchors: Anchors) -> Array:
    """`Σ log ‖∂x/∂z_i‖ − log |det ∂x/∂z|` but for a constant: least for orthogonal columns."""
    xp = namespace(matrix)
    in_use = xp.any(anchors.jacobians != 0)
    lengths = ((anchors.jacobians @ xp.linalg.inv(matrix)) ** 2).sum(axis=1) + ~in_use
    return in_use * (0.5 * xp.log(lengths).sum(axis=1).mean() + xp.linalg.slogdet(matrix)[1])


def density_cost(mixing: Array, precisions: Array, softness: Array) -> Array:
    """How many pairs of latents in `y = mixing @ z` have a partial correlation, counted softly.

    It needs no order among the latents, so it has far fewer local minima than `mechanism_cost`.
    """
    xp, n = namespace(mixing), len(mixing)
    turned = xp.einsum("ai,bj,abu->iju", mixing, mixing, precisions, optimize=True)
    diagonal = (turned * np.eye(n)[:, :, None]).sum(axis=1)
    squared = (turned**2 / (diagonal[:, None] * diagonal)).mean(axis=-1)
    collapse = xp.log(diagonal).mean(axis=-1).sum() - 2 * xp.linalg.slogdet(mixing)[1]
    return (np.tri(n, k=-1) * xp.log(softness + squared)).sum() + collapse
