"""The evidence for TDRL's verdicts. Each kind misleads alone."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from undercause.data.windows import spread
from undercause.diagnostics import agreement, residuals, verdicts
from undercause.diagnostics.significance import SIGNAL, discoveries, mean_and_p
from undercause.methods.tdrl.importance import CHANGING, ROLES
from undercause.methods.tdrl.latents import Dynamics
from undercause.model.protocols import Prior
from undercause.observations.reduction import Reduction
from undercause.training.prepare import Prepared

# A filter shows as neighbouring rows this alike, with noise that is this predictable.
OVERSAMPLED = ((0.98, residuals.MISFIT), (0.9, 0.3))
HIDDEN_DIRECTIONS = 8
FILTERS = {"downsample", "highpass"}

DOUBTS = {
    "no signal": verdicts.Doubt(
        "Neither its past nor the domain predicts it, so it looks like noise.",
        "Check that the rows are in time order.",
        fatal=True,
    ),
    "sources": verdicts.Doubt(
        "No dynamic model fits, so it was separated linearly, as an independent source.",
        explains=("few rows", "oversampled", "filtered", "lags", "hidden", "regime", "same step"),
        assumes="independent sources, mixed linearly",
    ),
    "few rows": verdicts.FEW_ROWS,
    "oversampled": verdicts.Doubt(
        "It is sampled far faster than it moves, so its steps show the filter, not the causes.",
        explains=("lags", "same step"),
    ),
    "filtered": verdicts.Doubt(
        "The rows were filtered as they were read, which blends each with its future, so edges "
        "may point the wrong way.",
        "For the graph, read the rows without a filter.",
        explains=("same step",),
    ),
    "lags": verdicts.Doubt("Rows further back than the lags reach still help to predict it."),
    "hidden": verdicts.Doubt("Parts of the channels that no latent covers help to predict it."),
    "regime": verdicts.Doubt("It behaves differently over long stretches, which no label marks."),
    "same step": verdicts.Doubt(
        "It makes unexpected moves together with others, within one step.", verdicts.FASTER
    ),
    "flat": verdicts.Doubt(
        "A blend with other latents fits as well, as happens with additive Gaussian noise.",
        "Record conditions in which the latents are stirred more, or less, and label them.",
        assumes="the sparsest graph among blends that fit equally well",
    ),
    "rival": verdicts.Doubt(
        "No sparser graph singles it out among those blends.",
        blends=True,
        assumes="one of several equally sparse blends",
    ),
    "same-step rival": verdicts.Doubt(
        "With or without an effect on it within the step, an equally sparse graph fits.",
        verdicts.FASTER,
        assumes="one of two equally sparse graphs, with or without a same-step effect on it",
    ),
    "restarts differ": verdicts.RESTARTS_DIFFER,
}


def temporal_evidence(found: Dynamics, prior: Prior, caused: np.ndarray) -> verdicts.Evidence:
    """`caused` marks the latents that have a parent, and so are not set by the domain alone."""
    prepared, search, best, ties = (
        found.prepared,
        found.search,
        found.best.importance,
        found.best.ties,
    )
    n = prepared.n_latents
    roles = [
        ROLES[role] for role in np.where(caused, np.minimum(found.roles, CHANGING), found.roles)
    ]
    signal, p_value = mean_and_p(best.loss_without_history(and_domain=True))
    has_signal = discoveries(p_value) & (signal > SIGNAL)
    ends = prepared.split.evidence
    windows = prepared.task(found.latents).rows.windows(ends, prepared.lags)
    noise = prior.noise_and_log_prob(windows)[0]
    misfits, entangled = misfits_of(prepared, search.best.view.reduction, ends, noise)
    failed = {
        "oversampled": is_oversampled(windows.values, misfits["lags"]),
        "filtered": np.full(n, is_filtered(prepared)),
    }
    if search.best.family == "none":  # Only the mechanisms are in question.
        return verdicts.Evidence(signal, roles, misfits, failed)

    sample = spread(np.flatnonzero(prepared.runs >= 0), 5_000)
    z, others = found.latents[sample], [peer.restart.latents(sample) for peer in found.peers]
    failed |= {"no signal": ~has_signal, "sources": np.full(n, ties is None)}
    if ties is None:  # No likelihood chose them, so all that can be asked is whether they repeat.
        others = [half.best.latents(sample) for pair in search.halves for half in pair] or others
        alone = agreement.median_agreement(z, others, "pearson")
        repeats = agreement.Agreement(alone, np.arange(n), alone)
        untested = {"sharpness": np.full(n, np.nan)}
        return verdicts.Evidence(signal, roles, misfits, failed, repeats, untested)

    # A loss that is there but within its noise speaks of too few rows, not of a flat pair.
    agrees, flat, unresolved = agreement.median_agreement(z, others), ties.flat, ties.unresolved
    for peer, own in zip(
        found.peers, agreement.agreements(z, others) > verdicts.AGREES, strict=True
    ):
        # A peer's pair says something about ours only where it has found the same latents.
        if peer.ties is not None:
            unresolved = unresolved | peer.ties.unresolved & np.outer(own, own)
    rivals, turned = ties.rotated_rival, np.asarray(flat.any(axis=1))
    blended = flat & np.outer(rivals, rivals) | (agreement.confusions(z, others) >= 0.5) | entangled
    groups = connected_components(blended & np.outer(has_signal, has_signal))[1]
    few = prepared.worth < verdicts.FEWEST_ROWS * n * prepared.rows.stride
    failed |= {
        "few rows": few | (unresolved.any(axis=1) & ~turned),
        "flat": turned,
        "rival": rivals,
        "restarts differ": agrees < verdicts.AGREES,
    }
    repeats = agreement.Agreement(agrees, groups, agreement.group_agreement(z, others, groups))
    sharpness = {"sharpness": ties.losses.min(axis=1)}
    caveats = {"same-step rival": ties.same_step_rival}
    return verdicts.Evidence(signal, roles, misfits, failed, repeats, sharpness, caveats=caveats)


def is_filtered(prepared: Prepared) -> bool:
    return prepared.video is None and bool(prepared.data.read_options.keys() & FILTERS)


def is_oversampled(steps: np.ndarray, misfit: np.ndarray | float) -> np.ndarray:
    """For each variable of `steps`, `[lag, variable, row]`, whose noise is so predictable."""
    echo = 1 - ((steps[0] - steps[1]) ** 2).mean(axis=1) / (2 * steps[0].var(axis=1) + 1e-12)
    return np.any([(echo > least) & (misfit > r2) for least, r2 in OVERSAMPLED], axis=0)


def misfits_of(
    prepared: Prepared, reduction: Reduction, ends: np.ndarray, noise: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each kind of misfit for each latent, and the pairs whose noises depend on each other.

    `noise` is at the rows `ends`.
    """
    stride, lags = prepared.rows.stride, prepared.lags
    u, steps, runs = residuals.in_steps(noise, ends, prepared.runs, stride)
    ends = ends[ends % stride == np.bincount(ends % stride).argmax()]
    same_step, pairs = residuals.same_step_dependence(u)
    hidden = reduction.split_steps(prepared.rows.windows(ends, lags).values[1:3])[1]
    misfits = {
        "lags": residuals.serial_dependence(u, steps, runs, lags),
        "hidden": residuals.explained(u, hidden[:, :HIDDEN_DIRECTIONS].reshape(-1, len(ends))),
        "regime": residuals.slow_dependence(u, steps, runs),
        "same step": same_step,
    }
    return misfits, pairs > residuals.MISFIT
