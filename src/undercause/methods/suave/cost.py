"""The unmixing cost: how badly `z = A y + c` fits the principle of independent changes.

In each domain u, the moments of `z` factorise into weights `λ_ij(u)`, noise means `m_i(u)` and
noise variances `v_i(u)`. Each is a random effect: it varies over the domains on its own, and is
seen with a known sampling error `s(u)`. For a quantity `q`, with `E` the mean over domains,

    R(q) = ½ E[log(τ² + s²) + (q − μ)² / (τ² + s²)],  with μ and τ² estimated.

The cost is the negative log-likelihood of the moments of `y`, per domain. For i = 0 … n − 1,

    C(A, c) = Σ_i R(m_i) + Σ_i min_p R((v_i / ṽ_i)^p / p) + Σ_{j<i} R(λ_ij)
              + Σ_i (n − i) log ṽ_i − (n + 2) log |det A| + anchor,

where `ṽ` is the geometric mean over domains. The second line is the Jacobian from moments to
mechanisms, which makes the cost ignore each latent's scale. An absent edge does not vary, so it
costs least. `Anchors` describes the last term, and docs/method.md gives it in full.
"""

import math
from typing import NamedTuple

import numpy as np

from undercause.methods.suave.moments import Moments, factorise
from undercause.nn.arrays import Array, log_sum_exp, namespace

POWERS = np.array([1e-4, 1 / 3, 2 / 3, 1.0])[:, None, None]
FLAT_POWER = 6
FLAT_LATENTS_MOST = 5  # With more latents the sparsity of the graph is evidence enough.
STEADY_ROWS = 30  # A weight is steady if it varies by less than its error in so many rows.
OCCAM = 4.0  # How hard a weight that does not vary is drawn to zero, in nats per e-fold.
ROUGHNESS = np.array([1e-4, 1e-2, 0.3]).reshape(-1, 1, 1, 1, 1)
AMPLITUDES = np.array([1.0, 10.0]).reshape(-1, 1, 1, 1)


class Anchors(NamedTuple):
    """What settles a constant shift of a weight, which the domains alone cannot.

    `reference` is 1 for the domain without edges. `curves` holds the eigenvalues and eigenvectors
    of covariances over the domains for smooth functions that vanish at covariate 0. `jacobians`
    holds `∂x/∂y` at some rows, for independent mechanism analysis with the weight `pull`;
    `own_units` is 1 if each channel may take a unit of its own.
    """

    reference: Array  # [domain]
    curves: tuple[Array, Array] | None = None  # [kernel, axis] and [kernel, domain, axis]
    jacobians: Array | None = None  # [row, channel, latent]
    own_units: Array = 1.0
    pull: Array = 1.0


class RandomEffects(NamedTuple):
    """A Gaussian over domains for each quantity, and the quantities' cost under it."""

    centre: Array
    variance: Array
    cost: Array


def random_effects(values: Array, errors: Array, share: Array) -> RandomEffects:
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
    return RandomEffects(centre, variance, cost)


def _either_shape(values: Array, errors: Array, share: Array) -> RandomEffects:
    """`random_effects`, with the cost that of an even bet on a Gaussian or a flat-topped density.

    Conditions are often spread evenly over a range, and the ends of a range tell far more about
    the unmixing than a Gaussian's tails do.
    """
    xp, p, found = namespace(values), FLAT_POWER, random_effects(values, errors, share)
    total, centre = found.variance + errors, found.centre
    for _ in range(3):  # Newton's method for the centre.
        pull = share * ((values - centre) ** 2 / total + 1e-6) ** (p // 2 - 1) / total
        centre += ((pull * (values - centre)).sum(-1) / pull.sum(-1))[..., None] / (p - 1)
    moment = ((values - centre) ** 2 / total) ** (p // 2) @ share / share.sum()
    constant = 1 / p + math.lgamma(1 + 1 / p) + 0.5 * math.log(2 / math.pi)
    flat = share.sum() * (xp.log(p * moment + 1e-12) / p + constant) + 0.5 * xp.log(total) @ share
    count = len(share)
    return found._replace(cost=-xp.logaddexp(-count * found.cost, -count * flat) / count)


def mechanism_cost(
    matrix: Array, offset: Array, moments: Moments, anchors: Anchors, share: Array
) -> Array:
    """`share` says how much each domain counts, and sums to 1."""
    xp, n = namespace(matrix), len(matrix)
    covariances = xp.einsum("ia,jb,abu->iju", matrix, matrix, moments.covariances, optimize=True)
    unmixers, means, variances = factorise(matrix @ moments.means + offset[:, None], covariances)
    fit = _either_shape if n <= FLAT_LATENTS_MOST else random_effects
    earlier = np.tri(n, k=-1)
    noise = variances / moments.counts

    log_variances = xp.log(variances)
    typical = log_variances @ share
    cost = (n - np.arange(n)) @ typical - (n + 2) * xp.linalg.slogdet(matrix)[1]
    cost += fit(means, noise * (1 + earlier @ (means**2 / variances)), share).cost.sum()
    # Variances need not be log-normal, and assuming so reverses edges.
    powered = xp.exp(POWERS * (log_variances - typical[:, None]))
    cost += fit(powered / POWERS, 2 * powered**2 / moments.counts, share).cost.min(0).sum()

    targets, sources = np.tril_indices(n, k=-1)
    leverage = xp.einsum("ik,kju->iju", earlier, unmixers**2 / variances[:, None])
    weights, errors = -unmixers[targets, sources], (noise[:, None] * leverage)[targets, sources]
    free, anchored = share * (1 - anchors.reference), share * anchors.reference
    cost += 0.5 * ((xp.log(errors) + weights**2 / errors) @ anchored).sum()
    if anchors.curves is not None:
        return cost + _smooth_cost(weights, errors, share, *anchors.curves).sum()
    found = fit(weights, errors, free)
    typical_error = 1 / ((1 / errors) @ share)
    spread = found.variance[:, 0] + typical_error
    constant = typical_error / spread * xp.log1p(found.centre[:, 0] ** 2 / spread)
    cost += found.cost.sum() + 0.5 * OCCAM * constant.sum() / len(share)
    # A target's weights err together, so those that do not vary are known better jointly than each
    # is alone. Without this, the cost would favour uncorrelated parents: noises, and not latents.
    slight = errors * (1 + moments.counts / STEADY_ROWS)
    places = np.eye(n * n)[:, targets * n + sources]
    steady = (places @ (slight / (found.variance + slight))).reshape(n, n, -1)
    told = xp.einsum("iku,kju->iju", steady, earlier[..., None] * unmixers**2 / variances[:, None])
    cost += 0.5 * (xp.log1p(-steady * told / (leverage + 1e-30)) @ free).sum()
    if anchors.jacobians is None:
        return cost
    return cost + anchors.pull * n * _ima_contrast(matrix, anchors)


def _smooth_cost(weights: Array, errors: Array, share: Array, power: Array, axes: Array) -> Array:
    """Each weight's cost as a Gaussian process that vanishes at covariate 0, or as no edge."""
    xp, count = namespace(weights), len(share)
    size = (weights**2).mean(axis=-1, keepdims=True)
    floor = errors.mean(axis=-1, keepdims=True) + ROUGHNESS * size
    variances = AMPLITUDES * size * power[:, None] + floor  # [roughness, amplitude, kernel, …]
    smooth = 0.5 * (xp.log(variances) + (weights @ axes) ** 2 / variances).sum(axis=-1)
    loose = errors * (1 + (weights**2 / errors) @ share)[:, None] / 2
    absent = 0.5 * count * (xp.log(loose) + weights**2 / loose) @ share
    options = xp.concatenate([smooth.reshape(np.prod(smooth.shape[:-1]), -1), absent[None]])
    return -log_sum_exp(-options) / count


def _ima_contrast(matrix: Array, anchors: Anchors) -> Array:
    """The contrast of independent mechanism analysis (Gresele and others, 2021), plus a constant.

    It is the mean of `Σ log ‖∂x/∂z_i‖ − log |det ∂x/∂z|`, which is least for orthogonal columns.
    Angles depend on the channels' units, which are arbitrary, so the units are chosen too.
    """
    xp = namespace(matrix)
    squares = (anchors.jacobians @ xp.linalg.inv(matrix)) ** 2
    for _ in range(4):
        shares = (squares / squares.sum(axis=1, keepdims=True)).mean(axis=(0, 2))
        squares *= ((xp.exp(xp.log(shares).mean()) / shares) ** anchors.own_units)[:, None]
    return 0.5 * xp.log(squares.sum(axis=1)).sum(axis=1).mean() + xp.linalg.slogdet(matrix)[1]


def density_cost(mixing: Array, precisions: Array, softness: Array) -> Array:
    """How many pairs of latents in `y = mixing @ z` have a partial correlation, counted softly.

    It needs no order among the latents, so it has far fewer local minima than `mechanism_cost`.
    """
    xp, n = namespace(mixing), len(mixing)
    rotated = xp.einsum("ai,bj,abu->iju", mixing, mixing, precisions, optimize=True)
    diagonal = (rotated * np.eye(n)[:, :, None]).sum(axis=1)
    squared = (rotated**2 / (diagonal[:, None] * diagonal)).mean(axis=-1)
    collapse = xp.log(diagonal).mean(axis=-1).sum() - 2 * xp.linalg.slogdet(mixing)[1]
    return (np.tri(n, k=-1) * xp.log(softness + squared)).sum() + collapse
