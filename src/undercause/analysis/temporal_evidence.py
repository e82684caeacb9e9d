"""The evidence for TDRL's verdicts. None of it needs the truth, and each kind misleads alone."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from undercause.analysis import agreement, misfit
from undercause.analysis.evidence import SIGNAL, discoveries, mean_and_p
from undercause.analysis.probe import Probe
from undercause.analysis.sharpness import FLAT, FLAT_ERRORS
from undercause.analysis.verdicts import AGREES, Evidence
from undercause.data.windows import spread
from undercause.fitting.prepare import Prepared
from undercause.fitting.restarts import Restart
from undercause.model.fitted import Model

ROWS_PER_LATENT = 500
# A filter shows as neighbouring rows this alike, with noise that is this predictable.
OVERSAMPLED = ((0.98, misfit.MISFIT), (0.9, 0.3))
HIDDEN_DIRECTIONS = 8


def temporal_evidence(
    prepared: Prepared,
    model: Model,
    latents: np.ndarray,
    probes: Sequence[Probe],
    peers: Sequence[Restart],
    sharp: Sequence[tuple[np.ndarray, np.ndarray]],
) -> Evidence:
    """`probes` are the best fit's and then its peers', all in the order of `latents`.

    `sharp` holds each probe's `sharpness`. It is empty if the latents are given as the channels
    themselves, and only their mechanisms are in question.
    """
    best, n = probes[0], latents.shape[1]
    signal, p_value = mean_and_p(best.loss_without_history(and_domain=True))
    has_signal = discoveries(p_value) & (signal > SIGNAL)
    few = len(prepared.ends) < ROWS_PER_LATENT * n
    misfits, entangled = _misfits(prepared, model)
    now, before = best.windows.values[:2]
    echo = 1 - ((now - before) ** 2).mean(axis=1) / (2 * now.var(axis=1) + 1e-12)
    smooth = [(echo > least) & (misfits["lags"] > r2) for least, r2 in OVERSAMPLED]
    doubts = {"oversampled": np.any(smooth, axis=0)}
    if not sharp:
        return Evidence(signal, np.ones(n), np.arange(n), np.ones(n), misfits, doubts, given=True)

    sample = spread(np.flatnonzero(prepared.runs >= 0), 5_000)
    z, others = latents[sample], [peer.latents(sample) for peer in peers]
    agrees = np.median(agreement.agreements(z, others), axis=0) if peers else np.full(n, np.nan)
    loss, needed = sharp[0]
    # A loss that is there but within its noise speaks of too few rows, not of a flat pair.
    flat, unresolved = loss < np.maximum(FLAT, needed / FLAT_ERRORS), loss < needed
    for probe, theirs in zip(probes[1:], sharp[1:], strict=True):
        # A peer's pair says something about ours only where it has found the same latents.
        own = agreement.agreements(now.T, [probe.windows.values[0].T])[0] > AGREES
        unresolved |= np.less(*theirs) & np.outer(own, own)
    ties = flat | (agreement.confusions(z, others) >= 0.5) | entangled
    groups = connected_components(ties & np.outer(has_signal, has_signal))[1]
    doubts |= {
        "no signal": ~has_signal,
        "few rows": few | (unresolved.any(axis=1) & ~flat.any(axis=1)),
        "flat": flat.any(axis=1),
        "restarts differ": agrees < AGREES,
    }
    together = agreement.group_agreement(z, others, groups)
    return Evidence(signal, agrees, groups, together, misfits, doubts, {"sharpness": loss.min(1)})


def _misfits(prepared: Prepared, model: Model) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each kind of misfit for each latent, and the pairs whose noises depend on each other."""
    ends, runs = prepared.split.evidence, prepared.runs
    windows, _, leftovers, _ = model.unmix(prepared.rows.windows(ends, prepared.lags))
    u = misfit.normal_scores(model.prior.noise_and_log_prob(windows)[0])
    same_step, pairs = misfit.same_step_misfit(u)
    hidden = leftovers[1:3, :HIDDEN_DIRECTIONS].reshape(-1, len(ends))
    misfits = {
        "lags": misfit.past_misfit(u, ends, runs, prepared.lags),
        "hidden": misfit.explained(u, hidden),
        "regime": misfit.regime_misfit(u, ends, runs),
        "same step": same_step,
    }
    return misfits, pairs > misfit.MISFIT
