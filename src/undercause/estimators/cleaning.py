"""Find out what a latent is, name it, and take it out of the recording."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.checks import as_numbers, folded
from undercause.data.container import Data
from undercause.data.inputs import gather
from undercause.data.mapped import allocate, float_type, is_mapped, slices
from undercause.data.objects.labelled import names_in
from undercause.diagnostics.findings import Findings
from undercause.diagnostics.graph import Graph
from undercause.errors import InputError, listing
from undercause.estimators import streaming
from undercause.model.fitted import ROW_CELLS, Model


def best_latents(model: Model, findings: Findings, data: Data) -> np.ndarray:
    """Smoothed if the sensors have noise, and where a row alone gives none."""
    if findings.recording.sensors != "exact":
        return streaming.smoothed_latents(model, data)
    z = streaming.latents(model, data)
    if (holes := np.isnan(z[:, 0])).any() and getattr(model.observation, "filler", None):
        z[holes] = streaming.smoothed_latents(model, data)[holes]
    return z


def places_of(latents: Any, names: tuple[str, ...]) -> list[int]:
    alone = isinstance(latents, str) or not np.iterable(latents)
    asked = [] if latents is None else [latents] if alone else list(latents)
    numbers = {place: place for place in range(len(names))}
    known: dict[Any, int] = numbers | {name: place for place, name in enumerate(names)}
    if odd := [
        own for own in asked if isinstance(own, bool) or not np.isscalar(own) or own not in known
    ]:
        raise InputError(f"There is no latent {listing(odd)}. Choose from {listing(names, 20)}.")
    return [known[own] for own in asked]


def removed(model: Model, findings: Findings, data: Data, latents: Any) -> np.ndarray:
    """The values of `data`, less what changes in them when these latents are held at their mean.
    What no latent covers stays, and so does a row that has no latents."""
    kept = np.ones(model.n_latents)
    kept[places_of(latents, findings.graph.latents)] = 0
    z, observation = best_latents(model, findings, data), model.observation
    values = allocate(data.shape, float_type(data.values.dtype), spill=is_mapped(data.values))
    for part in slices(len(data), max(values[0].size, ROW_CELLS)):
        values[part] = data.values[part]
        if not kept.all():
            whole, less = (
                observation.decode(np.nan_to_num(z[part] * own).T).T for own in (1, kept)
            )
            rows = data._take(np.arange(part.start, part.stop))
            values[part] = observation.changed(rows, whole, less - whole)
    return values


def correlations(model: Model, findings: Findings, data: Data, signals: Any) -> pd.DataFrame:
    """Pearson's, over the rows in which both are known."""
    table, z = _signals(data, signals), best_latents(model, findings, data)
    if len(table) != len(z):
        raise InputError(f"signals has {len(table):,} rows, but needs one for each of {len(z):,}.")
    latents = pd.DataFrame(z, columns=list(findings.graph.latents))
    with np.errstate(divide="ignore", invalid="ignore"):  # A constant follows nothing.
        rows = [latents.corrwith(table.iloc[:, j]) for j in range(table.shape[1])]
    return pd.DataFrame(rows, pd.Index(table.columns, name="signal"))


def _signals(data: Data, signals: Any) -> pd.DataFrame:
    if names := names_in(signals):
        return pd.DataFrame({name: _column(data, name) for name in names})
    if isinstance(signals, pd.Series):
        signals = {signals.name or "signal": signals}
    if isinstance(signals, Mapping):
        columns = {str(name): as_numbers(own, str(name)).ravel() for name, own in signals.items()}
        if len({len(own) for own in columns.values()}) != 1:
            raise InputError("signals needs columns of one length, with a value for each row.")
        return pd.DataFrame(columns)
    if isinstance(signals, list | np.ndarray) and all(np.size(own) == 1 for own in signals[:1]):
        return pd.DataFrame({"signal": as_numbers(signals, "signals").ravel()})
    given = gather(signals)[0]
    return pd.DataFrame(given.values[:], columns=given.channels)


def _column(data: Data, name: str) -> np.ndarray:
    names = [*data.channels, *data.covariate_names, *data.set_aside]
    alike = [name] if name in names else [own for own in names if folded(own) == folded(name)]
    if not alike or (data.is_video and alike[0] in data.channels):
        raise InputError(
            f"X has no signal {name!r}. Pass its values, or choose from {listing(names, 20)}."
        )
    if (name := alike[0]) in data.channels:
        return np.ravel(data.values[:, [data.channels.index(name)]])
    if data.covariates is not None and name in data.covariate_names:
        return data.covariates[:, data.covariate_names.index(name)]
    return data.set_aside[name]


def new_names(findings: Findings, given: Any) -> dict[str, str]:
    graph = findings.graph
    if not isinstance(given, Mapping) or not all(
        isinstance(n, str) and n.strip() for n in given.values()
    ):
        raise InputError(
            f"rename takes new names by old ones, as in {{{graph.latents[0]!r}: 'blink'}}."
        )
    olds = (graph.latents[place] for place in places_of(list(given), graph.latents))
    names = dict(zip(olds, given.values(), strict=True))
    every = pd.Index([*(names.get(own, own) for own in graph.latents), *graph.covariates])
    if every.has_duplicates:
        raise InputError(f"{listing(every[every.duplicated()])} would name two variables.")
    return names


def renamed(findings: Findings, names: dict[str, str]) -> Findings:
    words = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"

    def in_text(text: str) -> str:
        return re.sub(rf"(?<![\w'])(?:{words})(?![\w'])", lambda own: names[own[0]], text)

    def each(olds: Any) -> tuple[str, ...]:
        return tuple(names.get(own, own) for own in olds)

    def in_graph(graph: Graph) -> Graph:
        ends = {
            end: graph.edges[end].map(lambda own: names.get(own, own))
            for end in ("source", "target")
        }
        return replace(graph, latents=each(graph.latents), edges=graph.edges.assign(**ends))

    diagnosis, regimes = findings.diagnosis, findings.regimes
    table = diagnosis.latents.rename(index=names)
    return replace(
        findings,
        graph=in_graph(findings.graph),
        diagnosis=replace(
            diagnosis,
            latents=table.assign(**{own: table[own].map(in_text) for own in ("reason", "group")}),
            changes=diagnosis.changes.rename(columns=names),
            advice=tuple(replace(own, text=in_text(own.text)) for own in diagnosis.advice),
        ),
        loadings=findings.loadings.rename(columns=names),
        regimes=regimes and replace(regimes, graphs=tuple(map(in_graph, regimes.graphs))),
        targets=tuple((label, each(own)) for label, own in findings.targets),
    )
