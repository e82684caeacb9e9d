"""The stages of a SuaVE fit, in order."""

from dataclasses import asdict, replace

import numpy as np

from undercause.analysis.evidence import EdgeEvidence
from undercause.analysis.findings import Findings
from undercause.analysis.same_step_edges import HeldOut, held_out, same_step_edges
from undercause.analysis.unmixing_evidence import alternatives, signals, unmixing_evidence
from undercause.analysis.variation import variation
from undercause.analysis.verdicts import Evidence, verdicts
from undercause.data.windows import spread
from undercause.estimators.assembly import (
    PEERS_MOST,
    assemble,
    findings_of,
    latent_names,
    oriented,
)
from undercause.fitting import skew
from undercause.fitting.anchoring import Anchor, large_domains, unmixer_for
from undercause.fitting.effort import Effort
from undercause.fitting.moments import domain_moments
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress
from undercause.fitting.recipes import GaussianRecipe
from undercause.fitting.restarts import Restart, Search, run_restarts
from undercause.fitting.unmix import Unmixing
from undercause.fitting.weights import fit_mechanisms
from undercause.model.fitted import Model
from undercause.networks.flow import Flow
from undercause.priors.weight_variant import WeightVariantPrior

UNMIX = 1_000_000  # Keeps this stage's random numbers apart from every restart's.


def fit_weight_variant(
    prepared: Prepared, n: int, anchor: Anchor, floor: float, effort: Effort, progress: Progress
) -> tuple[Model, Findings]:
    recipe = GaussianRecipe(prepared.sides.n_domains, anchor.reference)
    search = run_restarts(prepared, n, recipe, effort, progress)
    progress.plan("unmixing")
    unmixer = unmixer_for(prepared, search.best, anchor, progress)
    solutions, peers = unmixer.search(effort.rng(UNMIX)), search.peers[:PEERS_MOST]
    if skew.is_skewed(prepared, search.best, _unmixed(search.best, solutions[0])):
        best, *peers = _straightened(
            prepared, [search.best, *peers], solutions[0], effort, progress
        )
        search = replace(search, restarts=[best, *search.restarts[1:]])
        unmixer = unmixer_for(prepared, best, anchor, progress)
        solutions = unmixer.search(effort.rng(UNMIX))
    best, large = search.best, large_domains(prepared, n)
    flow = oriented(prepared, best.view, _unmixed(best, solutions[0]))[0]
    latents = flow.forward(best.view.codes.T)[0].T

    progress.plan("testing edges")
    sample = spread(prepared.split.train, 20_000)
    theirs = []
    for peer in peers:
        start = _carried_over(best, solutions[0], peer, sample)
        own = unmixer_for(prepared, peer, anchor, progress).polish(start)
        theirs.append(_unmixed(peer, own).forward(peer.view.codes.T)[0].T)
    rows = held_out(prepared, latents, large)
    edges = same_step_edges(rows, [held_out(prepared, z, large) for z in theirs], floor)
    model = assemble(prepared, best.view, flow, final_prior(prepared, latents, edges, anchor))

    names = latent_names(prepared, n, effort.mixing)
    if effort.mixing == "none":
        names = tuple(names[j] for j in np.abs(flow.last.weight).argmax(axis=1))
    progress.plan("diagnosing")
    varied = variation(rows.moments._replace(counts=unmixer.moments.counts), edges.accepted[0])
    sample, others = spread(prepared.ends, 5_000), None
    if effort.mixing != "none":
        y = best.latents(sample)
        again = alternatives(unmixer, solutions, effort.rng(UNMIX, 1))
        others = [[z[sample] for z in theirs], *([y @ s.matrix.T for s in kind] for kind in again)]
    anchored = anchor.kind != "tie-break"
    evidence = unmixing_evidence(rows, edges, varied, anchored, latents[sample], others)
    found = weight_variant_findings(prepared, search, model, latents, rows, edges, evidence, names)
    facts = {"anchor": anchor.kind, "places": anchor.places, "variation": asdict(varied)}
    return model, replace(found, facts=found.facts | facts, notes=found.notes + varied.shortfalls)


def final_prior(
    prepared: Prepared, latents: np.ndarray, edges: EdgeEvidence, anchor: Anchor
) -> WeightVariantPrior:
    ends = prepared.ends
    moments = domain_moments(latents[ends].T, prepared.rows.domains[ends], prepared.sides.n_domains)
    return fit_mechanisms(moments, edges.accepted[0], anchor.reference)


def weight_variant_findings(
    prepared: Prepared,
    search: Search,
    model: Model,
    latents: np.ndarray,
    rows: HeldOut,
    edges: EdgeEvidence,
    evidence: Evidence,
    names: tuple[str, ...],
) -> Findings:
    roles = ["changing" if real else "fixed" for real in signals(rows, edges.accepted[0])[1]]
    return findings_of(prepared, search, model, latents, edges, verdicts(evidence, names, roles))


def _straightened(
    prepared: Prepared, restarts: list[Restart], found: Unmixing, effort: Effort, progress: Progress
) -> list[Restart]:
    """`found` unmixes the first of the restarts."""
    sample, steps = spread(prepared.split.train, 20_000), effort.max_steps or skew.STEPS
    progress.plan("fitting skewed noise", steps * len(restarts))
    flows = [_unmixed(r, _carried_over(restarts[0], found, r, sample)) for r in restarts]
    return [
        skew.straightened(prepared, r, flow, steps, effort.rng(UNMIX, 2, r.number), progress.tick)
        for r, flow in zip(restarts, flows, strict=True)
    ]


def _unmixed(restart: Restart, unmixing: Unmixing) -> Flow:
    return restart.model.flow.then(unmixing.matrix, unmixing.offset[:, None])


def _carried_over(source: Restart, found: Unmixing, target: Restart, rows: np.ndarray) -> Unmixing:
    """The map of the target's output that comes closest to the source's latents."""
    if source.family == "none":
        return found
    y = np.column_stack([target.latents(rows), np.ones(len(rows))])
    fitted = np.linalg.lstsq(y, source.latents(rows) @ found.matrix.T + found.offset)[0].T
    return Unmixing(np.inf, fitted[:, :-1], fitted[:, -1])
