"""The last steps of a fit, which are the same for every estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undercause.analysis import changes
from undercause.analysis.diagnosis import Diagnosis
from undercause.analysis.evidence import EdgeEvidence
from undercause.analysis.findings import Findings, search_tables
from undercause.analysis.loadings import loadings
from undercause.data.windows import spread
from undercause.fitting.prepare import Prepared
from undercause.fitting.reduce import View
from undercause.fitting.restarts import Search
from undercause.fitting.size import Size
from undercause.model.faults import prediction_errors
from undercause.model.fitted import Model, chunks
from undercause.networks.flow import Flow

PEERS_MOST = 3
LOADING_ROWS = 1_000
RANGE_MARGIN = 0.1


def oriented(prepared: Prepared, view: View, flow: Flow) -> tuple[Flow, np.ndarray]:
    """The flow with standardised latents whose largest loading is positive, and their sizes.

    Scale, sign and order mean nothing to the likelihood. Fixing them makes fits comparable.
    """
    x = prepared.exact[~np.isnan(prepared.exact[:, 0])]
    codes = np.hstack([view.reduction.code(x[part].T) for part in chunks(len(x))])
    flow = flow.standardised(codes)
    z = flow.forward(spread(codes.T, LOADING_ROWS).T)[0]
    moves = loadings(prepared.channels, view.reduction, flow, z)
    signs = np.where(moves[np.abs(moves).argmax(axis=0), np.arange(len(z))] < 0, -1.0, 1.0)
    return flow.then(np.diag(signs)), np.linalg.norm(moves, axis=0)


def assemble(prepared: Prepared, view: View, flow: Flow, prior: Any) -> Model:
    """The finished model, with its innovations standardised on the training data."""
    parts = (prepared.channels, prepared.sides, view.reduction, flow, prior, view.leftover)
    n = view.codes.shape[1]
    latent_range, leftover_range = map(_range, _latents_and_leftovers(prepared, view, flow))
    rest = (np.zeros((n, 1)), np.ones((n, 1)), latent_range, leftover_range, prepared.frames)
    raw = Model(*parts, prepared.lags, *rest)
    rows = prepared.rows._replace(values=prepared.exact)
    noise = raw.terms(rows, spread(prepared.ends, 50_000)).noise
    scale = np.maximum(noise.std(axis=1, keepdims=True), 1e-6)
    return replace(raw, noise_centre=noise.mean(axis=1, keepdims=True), noise_scale=scale)


def _latents_and_leftovers(prepared: Prepared, view: View, flow: Flow) -> tuple[np.ndarray, ...]:
    rows = spread(np.flatnonzero(prepared.runs >= 0), 10**7 // prepared.exact.shape[1])
    code, leftover = view.reduction.split(prepared.exact[rows].T)
    return flow.forward(code)[0], leftover


def _range(values: np.ndarray) -> np.ndarray:
    margin = RANGE_MARGIN * np.ptp(values, axis=1)
    return np.stack([values.min(axis=1) - margin, values.max(axis=1) + margin])[..., None]


def _normal(prepared: Prepared, view: View, model: Model) -> dict[str, np.ndarray]:
    """What held-out rows look like: their surprises, mean log-densities and channels' errors."""
    ends = prepared.split.evidence
    terms = model.terms(prepared.rows, ends)
    errors, seen = prediction_errors(model, prepared.rows, ends)
    # The leftover's final fit has seen these rows, so its cross-fitted scores stand in.
    unseen = view.scores[ends] - view.reduction.log_det
    return {
        "surprise": np.sort(seen - unseen - terms.total),
        "log_prob": np.append(terms.latents.mean(axis=1), unseen.mean()),
        "error": np.maximum(np.sqrt((errors**2).mean(axis=0)), 1e-6),
    }


def latent_names(prepared: Prepared, n: int, mixing: str) -> tuple[str, ...]:
    if mixing == "none":
        return tuple(prepared.channels.names[j] for j in prepared.channels.kept)
    return tuple(f"z{i}" for i in range(n))


def findings_of(
    prepared: Prepared,
    search: Search,
    model: Model,
    latents: np.ndarray,
    edges: EdgeEvidence,
    verdicts: pd.DataFrame,
) -> Findings:
    """`latents` is rows × latents, and `verdicts` is indexed by their names."""
    names, domains = list(verdicts.index), pd.Index(model.sides.domains or [0], name="domain")
    sample = spread(prepared.ends, LOADING_ROWS)
    moves = loadings(model.channels, model.reduction, model.flow, latents[sample].T)
    shared = spread(sample, max(50, 20_000 // len(domains)))
    shifts = changes.domain_moves(
        model.prior, prepared.task(latents).rows.windows(shared, model.lags)
    )
    vectors = changes.domain_vectors(shifts)
    tables = search_tables(search) | {
        "loadings": pd.DataFrame(moves, pd.Index(model.channels.names, name="channel"), names),
        "domain_vectors": pd.DataFrame(vectors, domains).add_prefix("factor"),
    }
    graph = edges.graph(tuple(names), (verdicts["verdict"] == "identified").to_numpy())
    diagnosis = Diagnosis(verdicts, pd.DataFrame(changes.distances(shifts), domains, names))
    return Findings(graph, diagnosis, tables, _facts(prepared, search, model), search.notes)


def _facts(prepared: Prepared, search: Search, model: Model) -> dict[str, Any]:
    x = prepared.exact[spread(prepared.ends, 20_000)].T
    rebuilt = model.reduction.join(model.reduction.code(x))
    return {
        "rows": len(prepared.runs),
        "usable_rows": len(prepared.ends),
        "sequences": len(np.unique(prepared.runs[prepared.ends])),
        "channels": len(model.channels.names),
        "modelled_channels": len(model.channels.kept),
        "domains": model.sides.n_domains,
        "normal": _normal(prepared, search.best.view, model),
        "encoder": search.best.family,
        "curved_reduction": getattr(model.reduction, "curve", None) is not None,
        "variance_explained": float(1 - ((x - rebuilt) ** 2).sum() / max((x**2).sum(), 1e-12)),
    }


def with_choices(findings: Findings, prepared: Prepared, **choices: Size) -> Findings:
    """Add the notes from preparing the data, and the evidence for each number that was chosen."""
    tables = {name: size.evidence for name, size in choices.items() if size.evidence is not None}
    return replace(
        findings,
        tables=findings.tables | tables,
        facts=findings.facts | {"choices": [size.note for size in choices.values() if size.note]},
        notes=prepared.notes + findings.notes,
    )
