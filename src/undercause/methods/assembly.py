"""The steps of a fit that are the same for every method: from its parts to a model and findings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.channels import Channels, as_they_are
from undercause.data.windows import Rows, first_rows, spread
from undercause.diagnostics import changes
from undercause.diagnostics.agreement import reliability
from undercause.diagnostics.findings import Findings, Recording, RegimeFindings
from undercause.diagnostics.graph import Graph
from undercause.diagnostics.residuals import MISFIT
from undercause.diagnostics.significance import EdgeEvidence
from undercause.diagnostics.verdicts import NEARLY_AGREES, Diagnosis, Evidence
from undercause.forecasting.backtest import forecaster_of
from undercause.inference.regimes import Filtered, filtered
from undercause.methods.base import Identified, Method
from undercause.model.auxiliary import UNKNOWN
from undercause.model.faults import Normal, prediction_errors
from undercause.model.fitted import Model, in_batches
from undercause.model.protocols import Observation, Prior
from undercause.model.regimes import Regimes
from undercause.model.stream import Track
from undercause.monitoring.watch import watch_of
from undercause.nn.flow import Flow
from undercause.observations.flow import FlowObservation, ResidualModel
from undercause.observations.noisy import NoisyObservation
from undercause.observations.reduction import Reduction
from undercause.observations.video import VideoObservation
from undercause.training.prepare import Prepared
from undercause.training.progress import Progress
from undercause.training.restarts import Search
from undercause.training.state_space import autoregressions

LOADING_ROWS = 1_000
RELIABILITY_ROWS, RANKED_ROWS = 50_000, 10_000
RANGE_MARGIN = 0.1


def oriented(search: Search, flow: Flow) -> tuple[Flow, np.ndarray]:
    """The flow with standardised latents whose largest loading is positive, and their sizes.

    Scale, sign and order mean nothing to the likelihood. Fixing them makes fits comparable.
    """
    prepared, reduction = search.prepared, search.best.view.reduction
    codes = in_batches(reduction.code, prepared.exact[prepared.runs >= 0].T)
    flow = flow.standardised(codes)
    z = flow.forward(spread(codes.T, LOADING_ROWS).T)[0]
    moves = _loadings(
        prepared.channels, lambda z: prepared.in_channels(reduction.join(flow.inverse(z))), z
    )
    signs = np.where(moves[np.abs(moves).argmax(axis=0), np.arange(len(z))] < 0, -1.0, 1.0)
    return flow.then(np.diag(signs)), np.linalg.norm(moves, axis=0)


def assemble(name: str, found: Identified, prior: Prior, regimes: Regimes | None) -> Model:
    """The finished model, with its innovations standardised on the training data."""
    prepared, view, n = found.prepared, found.search.best.view, found.prepared.n_latents
    rows = spread(np.flatnonzero(prepared.runs >= 0), 10**7 // prepared.exact.shape[1])
    code, residual = view.reduction.split(prepared.exact[rows].T)
    observation = _observation(
        prepared, (view.reduction, found.flow, view.residual, _range(residual))
    )
    sizes = (_range(found.flow.forward(code)[0]), np.zeros((n, 1)), np.ones((n, 1)))
    raw = Model(
        name,
        observation,
        prior,
        prepared.auxiliary,
        prepared.lags,
        *sizes,
        prepared.rows.stride,
        prepared.context,
        regimes,
    )
    most = (
        5_000
        if prepared.sensing.hidden
        else np.clip(10**7 // prepared.exact.shape[1], 5_000, 20_000)
    )
    noise = _filtered(raw, prepared, prepared.observed, spread(prepared.ends, most)).terms.noise
    scale = np.maximum(noise.std(axis=1, keepdims=True), 1e-6)
    return replace(raw, noise_centre=noise.mean(axis=1, keepdims=True), noise_scale=scale)


def _filtered(model: Model, prepared: Prepared, rows: Rows, ends: np.ndarray) -> Filtered:
    """Each stretch of the `ends` begins in the regime that the fit found there."""
    fresh = np.diff(ends, prepend=-2) > 1
    known = np.where(fresh, prepared.conditions[ends] % prepared.n_regimes, UNKNOWN)
    return filtered(model, rows, ends, Track(ends, fresh, known))


def _observation(
    prepared: Prepared, parts: tuple[Reduction, Flow, ResidualModel | None, np.ndarray]
) -> Observation:
    """`parts` are those of a `FlowObservation`, after its channels."""
    if (space := prepared.sensing.space) is not None and prepared.sensing.hidden:
        rows = prepared.rows._replace(
            starts=np.where(prepared.runs < 0, len(prepared.runs), first_rows(prepared.runs))
        )
        steps = autoregressions(rows, prepared.exact[None], prepared.lags, rows.n_domains)
        states = FlowObservation(as_they_are(space.size), *parts)
        return NoisyObservation(prepared.channels, space, steps, states)
    if prepared.video is not None:
        return VideoObservation(prepared.channels, *parts, coder=prepared.video.coder, filler=space)
    return FlowObservation(prepared.channels, *parts, filler=space)


def allowing_for_noise(evidence: Evidence, found: Identified, model: Model) -> Evidence:
    """A draw hides part of any misfit. And a latent may be the right one, and still be unsure in
    each row: as much so as its estimate from that row differs from the draw."""
    prepared, rows = found.prepared, spread(found.prepared.ends, 5 * LOADING_ROWS)
    if prepared.sensing.kind == "exact":
        return evidence
    pairs = zip(model.encode(prepared.cells[rows]).T, found.latents[rows].T, strict=True)
    precision = np.array([np.corrcoef(pair)[0, 1] for pair in pairs])
    misfits = {name: r2 / prepared.sensing.information for name, r2 in evidence.misfits.items()}
    columns = evidence.columns | {"precision": precision}
    return replace(evidence, misfits=misfits, columns=columns, unsure=precision < NEARLY_AGREES)


def reliability_by(method: Method, search: Search, progress: Progress) -> Callable:
    """From the latents to their reliability. Measured channels are what they are. Latents of a
    nonlinear encoder are compared by rank, since they come up to a monotone map; for others, ranks
    would drown a spike in its baseline."""
    linear = search.best.family == "linear"
    rows = spread(search.prepared.ends, RELIABILITY_ROWS if linear else RANKED_ROWS)
    if search.best.family == "none":
        return lambda z: np.ones(z.shape[1])
    again = [[method.latents(half, rows, progress) for half in pair] for pair in search.halves]
    return lambda z: reliability(z[rows], again, "pearson" if linear else "spearman")


def findings_of(
    found: Identified,
    model: Model,
    edges: EdgeEvidence,
    verdicts: pd.DataFrame,
    normal: Normal,
    seed: int,
) -> Findings:
    """`verdicts` is indexed by the latents' names."""
    prepared, view, channels = found.prepared, found.search.best.view, found.prepared.channels
    names, domains = list(verdicts.index), changes.domain_labels(model)
    sample = spread(prepared.ends, LOADING_ROWS)
    loadings = _loadings(channels, model.observation.decode, found.latents[sample].T)
    shared = spread(sample, max(50, 20_000 // model.prior.n_domains))
    histories = prepared.task(found.latents).rows.windows(shared, model.lags)
    moves = changes.domain_moves(model.prior, histories, model.n_regimes, model.auxiliary.control)
    rows, own = spread(prepared.ends, 20_000), len(channels.kept)  # The rest are a row's context.
    x, drawn = prepared.cells[rows].T, prepared.exact[rows].T
    missed = x - prepared.in_channels(view.reduction.join(view.reduction.code(drawn)))[:own]
    explained = float(1 - np.nansum(missed**2) / max(np.nansum(x**2), 1e-12))
    z = found.latents[spread(rows, 4 * LOADING_ROWS)]
    shares = variance_shares(lambda z: model.observation.decode(z.T)[:own], z)
    history, restarts = _training_tables(found.search)
    identified = (verdicts["verdict"] == "identified").to_numpy()
    graph, *graphs = (
        own.graph(tuple(names), tuple(model.auxiliary.covariates), identified, model.stride)
        for own in (edges, *edges.in_regimes)
    )
    return Findings(
        graph=graph,
        diagnosis=Diagnosis(
            verdicts.assign(explained=explained * shares / max(shares.sum(), 1e-30)),
            pd.DataFrame(changes.distances(moves), domains, names),
        ),
        loadings=pd.DataFrame(loadings, pd.Index(channels.names, name="channel"), names),
        domain_vectors=pd.DataFrame(changes.domain_vectors(moves), domains).add_prefix("factor"),
        history=history,
        restarts=restarts,
        choices={name: choice for name, choice in prepared.choices.items() if choice.note},
        recording=Recording(
            rows=len(prepared.runs),
            usable_rows=len(prepared.ends),
            sequences=len(np.unique(prepared.runs[prepared.ends])),
            channels=len(channels.names),
            modelled_channels=len(channels.kept),
            stride=model.stride,
            context=model.context,
            **_sensors(prepared),
        ),
        normal=normal,
        curved_reduction=view.curved,
        variance_explained=explained,
        seed=seed,
        notes=[],
        regimes=_regime_findings(prepared, model, tuple(graphs)),
    )


def _regime_findings(
    prepared: Prepared, model: Model, graphs: tuple[Graph, ...]
) -> RegimeFindings | None:
    if model.regimes is None or prepared.regimes is None:
        return None
    chain, index = model.regimes.chain, pd.RangeIndex(model.n_regimes, name="regime")
    columns = {
        "share": chain.shares,
        "dwell": chain.dwell,
        "reliability": prepared.regimes.reliability,
    }
    transitions = pd.DataFrame(chain.transitions, index)
    return RegimeFindings(pd.DataFrame(columns, index), transitions, chain.weight, graphs)


def _sensors(prepared: Prepared) -> dict[str, Any]:
    """For a `Recording`. A channel that is not modelled has a noise of 0, or its original's."""
    kind, space, *_ = prepared.sensing
    if kind == "exact" or space is None:
        return {}
    rows, channels = spread(prepared.ends, LOADING_ROWS), prepared.channels
    drive = space.drive(prepared.exact[rows])
    shares = space.sensors.variance(drive, prepared.rows.domains[rows]).mean(axis=0)
    shares = np.where(channels.source >= 0, shares[np.maximum(channels.source, 0)], 0)
    noise = np.sqrt(shares) * np.abs(channels.scale)
    return {"sensors": kind, "sensor_noise": noise.tolist(), "noise_shares": shares.tolist()}


def variance_shares(decode: Callable, z: np.ndarray) -> np.ndarray:
    """For each column of `z`, the squares by which the rows change if it is held at its mean."""
    whole = decode(z)
    return np.array([((whole - decode(z * rest)) ** 2).sum() for rest in 1 - np.eye(z.shape[1])])


def _range(values: np.ndarray) -> np.ndarray:
    margin = RANGE_MARGIN * np.ptp(values, axis=1)
    return np.stack([values.min(axis=1) - margin, values.max(axis=1) + margin])[..., None]


def _loadings(channels: Channels, decode: Callable, z: np.ndarray) -> np.ndarray:
    """Channels × latents: a channel's mean move, in its standard deviations, per unit of a latent.

    `z` is latents × rows. Each move is taken across one unit around each row.
    """
    halves = np.eye(len(z))[..., None] / 2
    moves = np.stack([decode(z + h).mean(axis=1) - decode(z - h).mean(axis=1) for h in halves])
    return np.sign(channels.scale)[:, None] * moves.T[np.maximum(channels.source, 0)]


def normal_of(found: Identified, model: Model) -> Normal:
    rows, ends, view = found.prepared.rows, found.prepared.split.evidence, found.search.best.view
    rows = found.prepared.observed if (hidden := found.prepared.sensing.hidden) else rows
    terms, chances, _ = _filtered(model, found.prepared, rows, ends)
    errors = prediction_errors(model, rows, ends, chances.argmax(axis=1))
    # The residual's final fit has seen these rows, so its cross-fitted scores stand in. The
    # sensors' model has not.
    unseen = terms.residual if hidden else view.scores[ends] - view.reduction.log_det
    return Normal(
        np.sort(terms.residual - unseen - terms.total),
        np.append(terms.latents.mean(axis=1), unseen.mean()),
        np.sqrt(np.nansum(errors**2, axis=0) / np.maximum((~np.isnan(errors)).sum(axis=0), 1)).clip(
            1e-6
        ),
    )


def backtested(findings: Findings, prepared: Prepared, model: Model) -> Findings:
    """With a monitor's thresholds and a forecast's blends. With context there can be neither."""
    if model.context:
        return findings
    rows, filled = prepared.observed._replace(values=prepared.cells), prepared.cells
    if (holes := np.isnan(filled)).any():
        filled = np.where(holes, prepared.in_channels(prepared.exact.T).T, filled)
        rows = rows if model.observation.channels.tolerant else rows._replace(values=filled)
    table, held_out = findings.diagnosis.latents, prepared.split.evidence
    believed = ((table["verdict"] != "unidentified") & ~(table["misfit"] > MISFIT)).to_numpy()
    watch = watch_of(model, rows, filled, prepared.runs, prepared.ends, held_out, believed)
    if not model.prior.sequential or prepared.sensing.kind == "counts":  # A blend is no count.
        return replace(findings, watch=watch)
    forecaster = forecaster_of(model, rows, filled, prepared.runs, held_out, all(watch.believed))
    return replace(findings, watch=watch, forecaster=forecaster)


def _training_tables(search: Search) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every training curve, and the restarts with the best first."""
    history = pd.DataFrame(
        [(r.number, r.family, *point) for r in search.restarts for point in r.curve],
        columns=["restart", "encoder", "step", "training", "held_out"],
    )
    restarts = history.groupby("restart", sort=False).agg(
        encoder=("encoder", "first"), steps=("step", "max"), held_out=("held_out", "max")
    )
    if search.best.beta is not None:
        restarts["beta"] = [restart.beta for restart in search.restarts]
    return history.sort_values(["restart", "step"], ignore_index=True), restarts
