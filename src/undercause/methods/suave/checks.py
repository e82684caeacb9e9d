"""The evidence for SuaVE's verdicts: whether the domains are many and varied enough, and which
latents stay put when the unmixing is done again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from undercause.diagnostics import agreement, residuals
from undercause.diagnostics.significance import SIGNAL, discoveries, mean_and_p
from undercause.diagnostics.verdicts import AGREES, FEW_ROWS, RESTARTS_DIFFER, Doubt, Evidence
from undercause.methods.suave.edges import HeldOut
from undercause.methods.suave.moments import Moments
from undercause.methods.suave.prior import noise_given, regress
from undercause.methods.suave.unmix import Unmixer, Unmixing

RESAMPLES = 10
RIVAL = 3.0  # nats, over all domains

DOUBTS = {
    "no change": Doubt(
        "Its mechanism does not differ between domains, so nothing singles it out.",
        "Check the domain labels, or add conditions that change more.",
        fatal=True,
    ),
    "not hit": Doubt(
        "No condition hits it, so it is a blend of whatever the interventions leave alone.",
        "Add a condition for each latent that none hits.",
        fatal=True,
    ),
    "hit together": Doubt(
        "It is only ever hit together with another latent.",
        "Add conditions that each hit one latent alone.",
        blends=True,
    ),
    "misfit": Doubt(
        "The conditions that hit it also change much else.",
        "Use more specific interventions.",
    ),
    "overlap": Doubt(
        "The channels show a change in it much as they show a change in another latent.",
        "Record channels that tell the latents apart.",
    ),
    "uncut": Doubt(
        "It shows no causes. If its intervention left its causes acting, this is only the part of "
        "it that they do not explain.",
        assumes="it has no parents; after a soft intervention it is the latent's noise",
    ),
    "bound": Doubt(
        "The paper's bound is met about as well by any linear blend of the latents.",
    ),
    "few rows": FEW_ROWS,
    "few domains": Doubt(
        "The domains are too few or too alike for this many latents.",
        "Record more, and more varied, conditions.",
    ),
    "nonlinear": Doubt(
        "It depends on others in ways that linear effects and Gaussian noise do not explain.",
        "Try a transform such as the logarithm, or split domains that hide several conditions.",
    ),
    "reference": Doubt(
        "It plainly depends on another latent in the reference, where none should act on another.",
    ),
    "tie-break": Doubt(
        "Adding a share of its causes to it fits as well, so it rests on a guess about the mixing.",
        "Give a reference domain without edges, or covariates at whose zero the effects vanish.",
        assumes="the latents move the channels in directions that are nearly orthogonal",
    ),
    "restarts differ": RESTARTS_DIFFER,
    "resamples differ": Doubt(
        "Other draws of the domains give a different latent.",
        "Record more, and more varied, conditions.",
    ),
}


def alternatives(
    unmixer: Unmixer, solutions: Sequence[Unmixing], rng: np.random.Generator
) -> tuple[list[Unmixing], list[Unmixing], list[Unmixing]]:
    """The best solutions for resampled domains and rows, the best one's close rivals, and the
    solutions without independent mechanism analysis, if it was used."""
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


def mechanism_evidence(rows: HeldOut, graph: np.ndarray) -> tuple[Evidence, np.ndarray]:
    """What holds however the latents were found, and the pairs whose noises depend on each other.

    A latent's signal is the likelihood that it loses under one mechanism for all domains.
    """
    pooled, parents = rows.pooled(), [np.flatnonzero(column) for column in graph.T]
    losses = [rows.log_prob(i, own) - pooled.log_prob(i, own) for i, own in enumerate(parents)]
    signal, p_value = mean_and_p(np.stack(losses))
    roles = ["changing" if real else "fixed" for real in discoveries(p_value) & (signal > SIGNAL)]
    noise = np.stack([rows.noise(i, own)[0] for i, own in enumerate(parents)])
    misfit, pairs = residuals.same_step_dependence(residuals.normal_scores(noise))
    return Evidence(signal, roles, {"nonlinear": misfit}), pairs > residuals.MISFIT


def joined_in_reference(z: np.ndarray) -> np.ndarray:
    """Latents × latents: those that depend on each other in `z`, the reference's latents × rows."""
    return residuals.same_step_dependence(residuals.normal_scores(z))[1] > residuals.MISFIT


def with_restarts(
    evidence: Evidence, z: np.ndarray, peers: Sequence[np.ndarray], ties: np.ndarray | bool = False
) -> Evidence:
    """Add how the peers repeat the latents. `ties` marks more pairs that cannot be told apart."""
    changes, agrees = np.array(evidence.roles) == "changing", agreement.median_agreement(z, peers)
    ties = ties | (agreement.confusions(z, peers) >= 0.5)
    groups = connected_components(ties & np.outer(changes, changes))[1]
    return replace(
        evidence,
        failed=evidence.failed | {"no change": ~changes, "restarts differ": agrees < AGREES},
        agreement=agreement.Agreement(agrees, groups, agreement.group_agreement(z, peers, groups)),
    )


def with_resamples(
    evidence: Evidence,
    z: np.ndarray,
    peers: Sequence[np.ndarray],
    resamples: Sequence[np.ndarray],
    rivals: Sequence[np.ndarray],
    ties: np.ndarray,
) -> Evidence:
    """As `with_restarts`, and the `alternatives` must repeat them too. All are rows × latents."""
    blended = (agreement.confusions(z, resamples) >= 0.2) | (agreement.confusions(z, rivals) > 0)
    evidence = with_restarts(evidence, z, peers, ties | blended)
    worst = np.quantile(agreement.agreements(z, resamples), 0.2, axis=0)
    agrees = np.vstack([worst, agreement.agreements(z, rivals)]).min(axis=0)
    assert evidence.agreement is not None
    alone, groups, together = evidence.agreement
    together = np.fmin(together, agreement.group_agreement(z, resamples, groups))
    return replace(
        evidence,
        failed=evidence.failed | {"resamples differ": agrees < AGREES},
        agreement=agreement.Agreement(np.minimum(alone, agrees), groups, together),
    )


@dataclass(frozen=True)
class Variation:
    """The theorem needs the noises' 2n parameters to vary in 2n independent ways over the domains,
    and likewise the k parameters of the latents' Gaussian that the graph leaves free."""

    domains: int
    noise_needed: int
    noise_rank: int
    graph_needed: int
    graph_rank: int

    @property
    def suffices(self) -> bool:
        return self.domains > self.graph_needed and self.noise_rank == self.noise_needed

    @property
    def shortfalls(self) -> list[str]:
        n = self.noise_needed // 2
        if self.domains <= self.noise_needed:
            return [
                f"{self.domains} usable domains are too few: {n} latents need at least "
                f"{self.noise_needed + 1} (2n + 1), and the graph found needs "
                f"{self.graph_needed + 1} (k + 1). Record more conditions, or ask for fewer."
            ]
        notes = []
        if self.noise_rank < self.noise_needed:
            notes.append(
                f"The domains are too much alike: the latents' noises change in {self.noise_rank} "
                f"independent ways, and {n} latents need {self.noise_needed}. Add conditions that "
                "move other means and variances."
            )
        if self.domains <= self.graph_needed:
            notes.append(
                f"{self.domains} usable domains are too few for the graph found, which needs at "
                f"least {self.graph_needed + 1} (k + 1). Record more conditions."
            )
        elif self.graph_rank < self.graph_needed:
            notes.append(
                f"The graph found needs the domains to differ in {self.graph_needed} independent "
                f"ways, and they differ in {self.graph_rank}. A weight that never changes cannot "
                "be told from the mixing."
            )
        return notes


def variation(moments: Moments, graph: np.ndarray) -> Variation:
    n, counts = len(graph), moments.counts
    noises, weights = [], []
    for target in range(n):
        sources = np.flatnonzero(graph[:, target])
        own, errors = regress(moments, target, sources)
        means, variances = noise_given(moments, target, sources, own)
        centres = moments.means[sources].T
        mean_errors = variances / counts + np.einsum("ua,uab,ub->u", centres, errors, centres)
        noises += [_in_errors(means, mean_errors), _in_errors(np.log(variances), 2 / counts)]
        weights += [_in_errors(own[:, k], errors[:, k, k]) for k in range(len(sources))]
    # Parents of one child are tied in the precision matrix too, which adds to k.
    family = graph | np.eye(n, dtype=bool)
    needed = 2 * n + int(np.triu(family @ family.T, k=1).sum())
    missing = len(noises + weights) - _rank(noises + weights)
    return Variation(
        len(counts), 2 * n, _rank(noises), needed, min(needed - missing, len(counts) - 1)
    )


def _in_errors(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return (values - np.average(values, weights=1 / errors)) / np.sqrt(errors)


def _rank(rows: list[np.ndarray]) -> int:
    """How many directions vary more than sampling error would make them, by the largest bound."""
    table = np.stack(rows)
    sizes = np.linalg.svd(table, compute_uv=False)
    rest = np.arange(len(sizes))
    noise = np.sqrt(table.shape[0] - rest) + np.sqrt(np.maximum(table.shape[1] - 1 - rest, 0)) + 2
    return int(np.cumprod(sizes > noise).sum())
