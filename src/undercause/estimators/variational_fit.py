"""The stages of a fit with `method="elbo"`, where they differ from the default's."""

from dataclasses import replace
from functools import partial

import numpy as np

from undercause.analysis.findings import Findings
from undercause.analysis.same_step_edges import held_out, thresholded_edges
from undercause.analysis.unmixing_evidence import bound_evidence
from undercause.data.windows import spread
from undercause.estimators.assembly import PEERS_MOST, assemble, latent_names, oriented
from undercause.estimators.temporal_fit import TemporalSettings
from undercause.estimators.weight_variant_fit import final_prior, weight_variant_findings
from undercause.fitting import published
from undercause.fitting.anchoring import Anchor, large_domains
from undercause.fitting.effort import Effort
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress
from undercause.fitting.recipes import temporal_recipe
from undercause.fitting.restarts import Search
from undercause.fitting.variational import run_bounds
from undercause.model.fitted import Model
from undercause.networks.flow import new_flow

WEIGHT_THRESHOLD = 0.1


def temporal_bounds(
    prepared: Prepared, n: int, settings: TemporalSettings, effort: Effort, progress: Progress
) -> tuple[Prepared, Search]:
    """Roles are given to the latents from the start, as in the paper."""
    dynamic = n - settings.n_observation
    changing = dynamic if settings.n_changing is None else settings.n_changing
    sees_domain = (np.arange(n) >= dynamic - changing) & (prepared.sides.n_domains > 1)
    start = partial(published.tdrl_bound, prepared.lags, np.arange(n) < dynamic, sees_domain)
    recipe = temporal_recipe(prepared, effort)
    return run_bounds(prepared, n, published.TDRL, start, recipe, effort, progress)[:2]


def fit_triangular(
    prepared: Prepared, n: int, anchor: Anchor, floor: float, effort: Effort, progress: Progress
) -> tuple[Model, Findings]:
    free = np.arange(prepared.sides.n_domains) != anchor.reference
    start = partial(published.suave_bound, n, free)
    paper = published.suave_paper(n)
    prepared, search, bound = run_bounds(prepared, n, paper, start, None, effort, progress)
    progress.plan("testing edges")
    view, large = search.best.view, large_domains(prepared, n)
    flow = oriented(prepared, view, new_flow("none", n, effort.rng()))[0]
    latents = flow.forward(view.codes.T)[0].T
    rows, peers = held_out(prepared, latents, large), search.peers[:PEERS_MOST]
    sizes = np.abs(bound.prior.weights.table[..., free]).mean(axis=-1).T
    edges = thresholded_edges(rows, sizes > floor)
    model = assemble(prepared, view, flow, final_prior(prepared, latents, edges, anchor))

    sample = spread(prepared.ends, 5_000)
    others = [peer.view.codes[sample] for peer in peers]
    evidence = bound_evidence(rows, edges, latents[sample], others)
    names = latent_names(prepared, n, effort.mixing)
    found = weight_variant_findings(prepared, search, model, latents, rows, edges, evidence, names)
    facts = {"anchor": "none", "places": anchor.places}
    return model, replace(found, facts=found.facts | facts)
