"""`compare`: which rows, which variables and which causes."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from undercause.data.container import Data
from undercause.data.labels import LabelIndex, numbered
from undercause.data.windows import Rows, find_runs, first_rows, spread
from undercause.diagnostics.comparison import Comparison, Inputs, compared
from undercause.diagnostics.findings import Findings
from undercause.errors import DataWarning, FitWarning, InputError, listing
from undercause.estimators import arguments, streaming
from undercause.inference.domains import terms_of
from undercause.inference.regimes import likeliest_regimes
from undercause.model.auxiliary import UNKNOWN
from undercause.model.fitted import Model
from undercause.model.naming import named
from undercause.model.regimes import regime_names
from undercause.model.stream import Stream

COLUMNS = "domain variable aspect change low high p_value q_value rank through misfit"
NEIGHBOURS_MOST, SAMPLE_ROWS = 12, 5_000
ECHO = 0.2  # From this correlation between neighbouring rows on, the past is a cause too.
MISFIT = 2.0  # nats a row, for one direction that no latent covers


def compare(model: Model, findings: Findings, data: Data, baseline: Any, on: Any) -> pd.DataFrame:
    latent = arguments.choice("on", on, ("latents", "channels")) == "latents"
    if data.is_video and not latent:
        raise InputError("A frame has no channels to compare. Leave out on='channels'.")
    labels, index, base = _conditions(model, findings, data, baseline)
    names = list(findings.graph.latents if latent else data.channels)
    values = streaming.latents(model, data) if latent else data.values[:]
    count, given = len(names), list(model.auxiliary.covariates) * model.prior.sequential
    if given:
        values = np.hstack([values, Stream(model, data._replace(domains=None)).covariates()[:]])
    runs = find_runs(np.ones(len(data), bool), data.sequences, data.domains)
    places, rows = np.arange(len(data)) - first_rows(runs), np.flatnonzero(index == base)
    causes = _possible_causes(values, rows[places[rows] >= model.stride], count, model)
    if latent:
        causes = _with_the_graph(causes, findings, names + given, model)
        _warn_of_unidentified(findings)
    tables = {}
    for place, label in enumerate(labels):
        if place != base:
            groups = (rows, np.flatnonzero(index == place))
            own = Comparison(values, data.sequences, places, model.stride, groups)
            tables[label] = compared(own, names + given, causes).assign(domain=label)
    misfits = _misfits(model, data, index, base, labels) if latent else []
    table = pd.concat(tables.values(), ignore_index=True)
    tested = table["p_value"].dropna()
    q_values = stats.false_discovery_control(tested) if len(tested) else []
    table["q_value"] = pd.Series(q_values, tested.index, dtype=float)
    return table.assign(misfit=table["domain"].isin(misfits))[COLUMNS.split()]


def _conditions(
    model: Model, findings: Findings, data: Data, baseline: Any
) -> tuple[list[Any], np.ndarray, int]:
    """The labels, each row's place among them, and the baseline's."""
    baseline = findings.control if baseline is None else baseline
    if baseline is None or np.ndim(baseline):
        raise InputError("compare needs one label as its baseline, as in compare(X, 'untreated').")
    if data.domains is not None:
        known: dict[Any, int] = {}
        index = numbered(data.domains, known)
        finder = LabelIndex(list(known), data._codes)
        asked = [baseline, *model.auxiliary.codes_of(baseline)]
        if (base := next((p for p in map(finder.find, asked) if p is not None), None)) is not None:
            if len(known) == 1:
                raise InputError(
                    f"All rows are from the baseline {baseline!r}. Add other conditions."
                )
            return list(known), index, base
    if (regime := named(model, baseline)[1]) != UNKNOWN:
        message = (
            "The regimes were told apart by their differences in these very rows, so the p-values "
            "between them are too small."
        )
        warnings.warn(message, FitWarning, stacklevel=4)
        return regime_names(model.n_regimes), likeliest_regimes(Stream(model, data)), regime
    if data.domains is None:
        raise InputError("These rows have no labels to compare. Give their conditions as domains.")
    raise InputError(f"The baseline {baseline!r} is not among the labels: {listing(known)}.")


def _possible_causes(
    values: np.ndarray, rows: np.ndarray, count: int, model: Model
) -> list[list[Inputs]]:
    """Without a graph: the past alone, which explains away a change in what a variable acts on; and
    the past with the rest of its row, which explains away a change in what acts on it."""
    rows, inputs = spread(rows, SAMPLE_ROWS), list(range(count, values.shape[1]))
    frames = (pd.DataFrame(values[own], dtype=float) for own in (rows, rows - model.stride))
    now, before = (((own - own.mean()) / own.std()).fillna(0).to_numpy() for own in frames)
    slow = np.median((now * before).sum(axis=0)) > ECHO * len(rows)
    lags, causes = model.lags or int(slow), []
    for column in range(count):
        ties = np.abs(now[:, column] @ now[:, :count])
        others = [j for j in np.argsort(-ties)[: NEIGHBOURS_MOST + 1].tolist() if j != column]
        past = [(lag, column) for lag in range(1, lags + 1)]
        past += [(lag, j) for lag in range(lags + 1) for j in inputs + others * bool(lag)]
        causes.append(
            [past, past[:lags] + [(0, j) for j in others] + past[lags:]][: 1 + bool(others)]
        )
    return causes


def _with_the_graph(
    causes: list[list[Inputs]], findings: Findings, names: list[str], model: Model
) -> list[list[Inputs]]:
    """A latent's parents are its causes. The others stay in doubt only where the graph does."""
    graph, verdicts, found = findings.graph, findings.diagnosis.latents["verdict"], []
    sources = [*graph.latents, *graph.covariates]
    for column, (name, others) in enumerate(zip(graph.latents, causes, strict=True)):
        edges = graph.edges[graph.edges["target"] == name]
        parents = [(lag, sources.index(s)) for lag, s in edges[["lag", "source"]].to_numpy()]
        if not model.lags and (1, column) in others[0]:
            parents += [(1, column), *((1, source) for _, source in parents)]
        touching = graph.edges[(graph.edges[["source", "target"]] == name).any(axis=1)]
        believed = verdicts[name] == "identified" and touching["trusted"].all()
        found.append([parents] if believed else [parents, *others])
    return found


def _warn_of_unidentified(findings: Findings) -> None:
    verdicts = findings.diagnosis.latents["verdict"]
    if len(unsure := verdicts.index[verdicts != "identified"]):
        why = (
            "the model does not fit them"
            if findings.encoder == "none"
            else "each may be a blend of several causes"
        )
        warnings.warn(
            f"The variable(s) {listing(unsure)} are not identified: {why}. Their differences are "
            "real ones in the data, but the ranks need not point to what was hit.",
            FitWarning,
            stacklevel=4,
        )


def _misfits(
    model: Model, data: Data, index: np.ndarray, base: int, labels: list[Any]
) -> list[Any]:
    """The conditions in which the channels no longer follow the latents as in the baseline."""
    if not model.observation.n_residual:
        return []
    scores: list[list[np.ndarray]] = [[] for _ in labels]
    share = min(SAMPLE_ROWS / np.bincount(index, minlength=len(labels)).clip(1).min(), 1)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        for block in Stream(model, data).blocks():
            ends = spread(block.ends, int(share * len(block.ends)) + 1)
            rows: Rows = block.rows._replace(domains=np.maximum(block.rows.domains, 0))
            with np.errstate(over="ignore", invalid="ignore"):
                residual = terms_of(model, rows, ends).residual
            for place in np.unique(own := index[block.start + ends]):
                scores[place].append(residual[own == place])
    typical = np.array([np.median(np.concatenate(own)) if own else np.nan for own in scores])
    limit = MISFIT * np.sqrt(model.observation.n_residual)
    if found := [
        label for label, own in zip(labels, typical, strict=True) if own < typical[base] - limit
    ]:
        warnings.warn(
            f"The domain(s) {listing(found)} are a misfit: their channels change in ways that no "
            "latent explains, as when a sensor changes. Compare them with on='channels'.",
            DataWarning,
            stacklevel=4,
        )
    return found
