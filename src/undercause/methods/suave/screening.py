"""What a control shows of the channels, before any encoder: changed sensors, and where to look."""

import numpy as np
from scipy.linalg import null_space

from undercause.data.windows import spread
from undercause.methods.suave.interventions import Contrasts, Targets, read_outs
from undercause.methods.suave.moments import Moments, domain_moments
from undercause.observations.reduction import PrincipalAxes
from undercause.training.prepare import Prepared
from undercause.training.reduction import PCA_ROWS, axes_that_read, principal_axes, rank_of

AXES_MOST, ROWS_PER_AXIS = 48, 20
LEFT = 0.1


def changed_sensors(
    prepared: Prepared, control: int, conditions: np.ndarray, n: int | None
) -> dict[int, int]:
    """The conditions that are the control again once one channel is rescaled, with that channel.
    `n` is the number of latents, if it is given."""
    rows, width = spread(prepared.ends, 5 * PCA_ROWS), prepared.cells.shape[1]
    rows = rows[~np.isnan(prepared.cells[rows]).any(axis=1)]
    domains = prepared.rows.domains[rows]
    counts = np.bincount(domains, minlength=prepared.auxiliary.n_domains)
    conditions = conditions[np.minimum(counts[conditions], counts[control]) > 5 * width]
    # With a latent for each channel and each condition, one channel may be a latent's own.
    crowded = width > (n or len(conditions)) or len(conditions) > (n or width)
    if not (crowded and 2 < width <= 4 * AXES_MOST and len(conditions)):
        return {}
    moments = domain_moments(prepared.cells[rows].T, domains, len(counts))
    moments = moments._replace(covariances=moments.covariances + 1e-6 * np.eye(width)[..., None])
    whole, sizes = (
        Contrasts.of(moments, control, conditions),
        np.sqrt(moments.covariances.diagonal()),
    )
    left = []
    for marks in np.eye(width, dtype=bool):
        gains = np.where(marks, sizes[control] / sizes, 1).T
        means = np.where(marks[:, None], moments.means[:, [control]], moments.means)
        mended = Moments(moments.counts, means, moments.covariances * gains * gains[:, None])
        left.append(Contrasts.of(mended, control, conditions).divergences)
    least, floor = np.min(left, axis=0), 2 * whole.chance + whole.least_gain
    found = (least < floor + LEFT * whole.divergences) & (whole.divergences > 3 * floor)
    return dict(
        zip(conditions[found].tolist(), np.argmin(left, axis=0)[found].tolist(), strict=True)
    )


def discriminant_axes(prepared: Prepared, control: int, conditions: np.ndarray) -> PrincipalAxes:
    """The directions in which the conditions differ from the control, and then the leading ones.

    The leading ones alone would miss a latent that the channels see only faintly.
    """
    n, rows = prepared.n_latents, spread(prepared.split.train, PCA_ROWS)
    domains, x = prepared.rows.domains[rows], prepared.rows.values[rows].T
    room = int(np.median(np.bincount(domains)[conditions])) // ROWS_PER_AXIS
    if (width := min(rank_of(prepared), room, max(AXES_MOST, 2 * n))) <= n:
        return principal_axes(prepared, n)
    leading = principal_axes(prepared, width).rotation[:width]
    moments = domain_moments(leading @ x, domains, prepared.auxiliary.n_domains)
    contrasts = Contrasts.of(moments, control, conditions)
    moves = np.dstack([contrasts.covariances - np.eye(width), contrasts.means])
    power, axes = np.linalg.eigh((moves @ moves.mT).sum(axis=0))
    clear = axes[:, power > 4 * (width + 2) * contrasts.error.sum()][:, -2 * n :].T
    if len(clear) > n:  # Real doses differ in more ways than they have targets.
        mapped = clear @ contrasts.whitener
        narrow = Moments(
            moments.counts, mapped @ moments.means, (mapped @ moments.covariances.T @ mapped.T).T
        )
        own = Contrasts.of(narrow, control, conditions)
        design = Targets(own, np.zeros((len(conditions), 0), bool), n).search()
        clear = read_outs(own, design)[: design.hits.shape[1]] @ own.whitener @ clear
    rest = null_space(clear) if len(clear) else np.eye(width)
    loudest = np.linalg.svd(np.linalg.solve(contrasts.whitener, rest))[2][: n - len(clear)] @ rest.T
    return axes_that_read(np.vstack([clear, loudest]) @ contrasts.whitener @ leading, x)
