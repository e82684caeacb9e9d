"""The stages of a TDRL fit, in order."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from undercause import metrics
from undercause.analysis import changes
from undercause.analysis.findings import Findings, search_tables
from undercause.analysis.probe import Probe, probe
from undercause.analysis.temporal_edges import temporal_edges
from undercause.data.windows import spread
from undercause.estimators.assembly import (
    PEERS_MOST,
    assemble,
    common_facts,
    latent_names,
    loadings_table,
    oriented,
)
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress
from undercause.fitting.recipes import TemporalRecipe
from undercause.fitting.refit import refit_prior
from undercause.fitting.restarts import Effort, run_restarts
from undercause.model.fitted import Model


@dataclass(frozen=True)
class TemporalSettings:
    n_changing: int | None
    n_observation: int
    min_strength: float


def fit_temporal(
    prepared: Prepared, n: int, settings: TemporalSettings, effort: Effort, progress: Progress
) -> tuple[Model, Findings]:
    short = len(prepared.ends) < 0.7 * (prepared.runs >= 0).sum()
    search = run_restarts(
        prepared, n, TemporalRecipe(prepared.sides.n_domains, short), effort, progress
    )
    progress.plan("testing edges")
    best, view = probe(prepared, search.best), search.best.view
    roles = changes.assign_roles(best, settings.n_changing, settings.n_observation)
    flow, size = oriented(prepared, view, search.best.model.flow)
    order = np.arange(n) if effort.mixing == "none" else np.lexsort((-size, roles))
    best, roles, flow = best.reordered(order), roles[order], flow.then(np.eye(n)[order])
    peers = [_matched(best, probe(prepared, peer)) for peer in search.peers[:PEERS_MOST]]

    edges = temporal_edges(best, peers, settings.min_strength)
    observation = roles == changes.OBSERVATION
    edges = replace(edges, accepted=edges.accepted & ~observation)
    varies = (roles != changes.FIXED) | (settings.n_changing is None)
    latents = flow.forward(view.codes.T)[0].T
    prior = refit_prior(prepared, latents, edges.accepted, observation, varies, effort, progress)
    model = assemble(prepared, view, flow, prior)

    names = latent_names(prepared, n, effort.mixing)
    graph = edges.graph(names)
    sample = prepared.task(latents).rows.windows(spread(prepared.ends, 500), prepared.lags)
    vectors = changes.domain_vectors(changes.domain_moves(prior, sample))
    tables = search_tables(search) | {
        "loadings": loadings_table(model, latents[prepared.ends], names),
        "domain_vectors": pd.DataFrame(
            vectors,
            index=pd.Index(model.sides.domains or [0], name="domain"),
            columns=[f"factor{k}" for k in range(vectors.shape[1])],
        ),
    }
    facts = common_facts(prepared, search, model) | {"roles": [changes.ROLES[r] for r in roles]}
    return model, Findings(graph, tables, facts, search.notes)


def _matched(best: Probe, peer: Probe) -> Probe:
    """The peer with its latents in the order of their partners."""
    if len(best.windows.domains) < 2:
        return peer
    return peer.reordered(metrics.match(best.windows.values[0].T, peer.windows.values[0].T)[0])
