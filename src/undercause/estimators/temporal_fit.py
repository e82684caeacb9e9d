"""The stages of a TDRL fit, once its encoders are trained."""

from dataclasses import dataclass, replace

import numpy as np

from undercause import metrics
from undercause.analysis import changes
from undercause.analysis.findings import Findings
from undercause.analysis.probe import Probe, probe
from undercause.analysis.sharpness import sharpness
from undercause.analysis.temporal_edges import temporal_edges
from undercause.analysis.temporal_evidence import temporal_evidence
from undercause.analysis.verdicts import verdicts
from undercause.estimators.assembly import (
    PEERS_MOST,
    assemble,
    findings_of,
    latent_names,
    oriented,
)
from undercause.fitting.effort import Effort
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress
from undercause.fitting.refit import refit_prior
from undercause.fitting.restarts import Search
from undercause.fitting.workers import threads
from undercause.model.fitted import Model


@dataclass(frozen=True)
class TemporalSettings:
    n_changing: int | None
    n_observation: int
    min_strength: float


def finish_temporal(
    prepared: Prepared,
    search: Search,
    settings: TemporalSettings,
    effort: Effort,
    progress: Progress,
) -> tuple[Model, Findings]:
    n = search.best.view.codes.shape[1]
    progress.plan("testing edges")
    best, view = probe(prepared, search.best), search.best.view
    roles = changes.assign_roles(best, settings.n_changing, settings.n_observation)
    flow, size = oriented(prepared, view, search.best.model.flow)
    order = np.arange(n) if effort.mixing == "none" else np.lexsort((-size, roles))
    best, roles, flow = best.reordered(order), roles[order], flow.then(np.eye(n)[order])
    peers, names = search.peers[:PEERS_MOST], latent_names(prepared, n, effort.mixing)
    observation = roles == changes.OBSERVATION
    varies = (roles != changes.FIXED) | (settings.n_changing is None)

    with threads(effort.n_jobs) as pool:
        encoding = pool.submit(flow.forward, view.codes.T)
        probes = [best, *pool.map(lambda peer: _matched(best, probe(prepared, peer)), peers)]
        changing = roles == changes.CHANGING
        edges = temporal_edges(best, probes[1:], settings.min_strength, changing, pool.map)
        edges, latents = (
            replace(edges, accepted=edges.accepted & ~observation),
            encoding.result()[0].T,
        )
        sharp = pool.map(sharpness, [] if effort.mixing == "none" else probes)
        prior = refit_prior(
            prepared, latents, edges.accepted, observation, varies, effort, progress
        )
        model = assemble(prepared, view, flow, prior)

        progress.plan("diagnosing")
        evidence = temporal_evidence(prepared, model, latents, probes, peers, list(sharp))
    table = verdicts(evidence, names, [changes.ROLES[role] for role in roles])
    return model, findings_of(prepared, search, model, latents, edges, table)


def _matched(best: Probe, peer: Probe) -> Probe:
    """The peer with its latents in the order of their partners."""
    if len(best.windows.domains) < 2:
        return peer
    return peer.reordered(metrics.match(best.windows.values[0].T, peer.windows.values[0].T)[0])
