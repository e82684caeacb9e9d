"""The evidence for SuaVE's verdicts: which latents stay put when the unmixing is done again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from undercause.analysis import agreement, misfit
from undercause.analysis.evidence import SIGNAL, EdgeEvidence, discoveries, mean_and_p
from undercause.analysis.same_step_edges import HeldOut
from undercause.analysis.variation import Variation
from undercause.analysis.verdicts import AGREES, Evidence
from undercause.fitting.unmix import Unmixer, Unmixing

RESAMPLES = 10
RIVAL = 3.0  # nats, over all domains
ROWS_PER_LATENT = 500


def alternatives(
    unmixer: Unmixer, solutions: Sequence[Unmixing], rng: np.random.Generator
) -> tuple[list[Unmixing], list[Unmixing], list[Unmixing]]:
    """The best solutions for resampled domains and rows, the best one's close rivals, and the
    solutions without the tie-break, if it was used."""
    count, resampled = len(unmixer.share), []
    close = [s for s in solutions if (s.cost - solutions[0].cost) * count < 5 * RIVAL]
    for _ in range(RESAMPLES):
        # Weights rather than draws, so that no domain drops out, the reference least of all.
        share = np.where(unmixer.anchors.reference, 1.0, rng.exponential(size=count))
        again = replace(unmixer, moments=unmixer.moments.redrawn(rng), share=share / share.sum())
        resampled.append(min((again.polish(s, 60) for s in close), key=lambda s: s.cost))
    rivals = [s for s in close[1:] if (s.cost - solutions[0].cost) * count < RIVAL]
    if unmixer.anchors.jacobians is None:
        return resampled, rivals, []
    unpulled = replace(unmixer, anchors=unmixer.anchors._replace(pull=0.0))
    return resampled, rivals, [unpulled.polish(solution) for solution in close]


def signals(rows: HeldOut, graph: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likelihood that each latent loses under one mechanism for all domains, and whether that
    is real."""
    pooled = rows.pooled()
    parents = [np.flatnonzero(column) for column in graph.T]
    losses = [rows.log_prob(i, own) - pooled.log_prob(i, own) for i, own in enumerate(parents)]
    signal, p_value = mean_and_p(np.stack(losses))
    return signal, discoveries(p_value) & (signal > SIGNAL)


def unmixing_evidence(
    rows: HeldOut,
    edges: EdgeEvidence,
    varied: Variation,
    anchored: bool,
    z: np.ndarray,
    others: Sequence[Sequence[np.ndarray]] | None,
) -> Evidence:
    """`z` is some rows × latents, and `others` holds the same rows by the peers and each kind of
    `alternatives`. It is None when the latents are given as the channels themselves."""
    graph, n = edges.accepted[0], z.shape[1]
    signal, changes = signals(rows, graph)
    same_step, pairs = _misfit(rows, graph)
    misfits = {"nonlinear": same_step}
    if others is None:
        return Evidence(signal, np.ones(n), np.arange(n), np.ones(n), misfits, {}, given=True)

    peers, resamples, rivals, unpulled = others
    by_peers = np.median(agreement.agreements(z, peers), axis=0) if peers else np.full(n, np.nan)
    by_resamples = np.vstack(
        [
            np.quantile(agreement.agreements(z, resamples), 0.2, axis=0),
            agreement.agreements(z, rivals),
        ]
    ).min(axis=0)
    ties = (agreement.confusions(z, peers) >= 0.5) | (agreement.confusions(z, resamples) >= 0.2)
    ties |= (agreement.confusions(z, rivals) > 0) | (pairs > misfit.MISFIT)
    groups = connected_components(ties & np.outer(changes, changes))[1]
    together = np.fmin(
        agreement.group_agreement(z, peers, groups), agreement.group_agreement(z, resamples, groups)
    )
    drifts = (agreement.agreements(z, unpulled) < AGREES).any(axis=0)
    doubts = {
        "no change": ~changes,
        "few rows": np.full(n, rows.moments.counts.sum() < ROWS_PER_LATENT * n),
        "few domains": np.full(n, not varied.suffices),
        # A child whose weight changes would gain an edge if its parent were shifted.
        "tie-break": (~edges.changes[0].any(axis=1) | drifts) & (not anchored and n > 1),
        "restarts differ": by_peers < AGREES,
        "resamples differ": by_resamples < AGREES,
    }
    agrees = np.minimum(by_peers, by_resamples)
    return Evidence(signal, agrees, groups, together, misfits, doubts)


def bound_evidence(
    rows: HeldOut, edges: EdgeEvidence, z: np.ndarray, peers: Sequence[np.ndarray]
) -> Evidence:
    """The evidence on latents from the paper's bound, which no step has pinned down."""
    graph, n = edges.accepted[0], z.shape[1]
    signal, changes = signals(rows, graph)
    agrees = np.median(agreement.agreements(z, peers), axis=0) if peers else np.full(n, np.nan)
    ties = (agreement.confusions(z, peers) >= 0.5) & np.outer(changes, changes)
    groups = connected_components(ties)[1]
    doubts = {"no change": ~changes, "bound": np.full(n, True), "restarts differ": agrees < AGREES}
    together = agreement.group_agreement(z, peers, groups)
    misfits = {"nonlinear": _misfit(rows, graph)[0]}
    return Evidence(signal, agrees, groups, together, misfits, doubts)


def _misfit(rows: HeldOut, graph: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    noise = np.stack([rows.noise(i, np.flatnonzero(own))[0] for i, own in enumerate(graph.T)])
    return misfit.same_step_misfit(misfit.normal_scores(noise))
