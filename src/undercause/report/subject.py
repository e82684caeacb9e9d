"""What pictures need from a fitted estimator, and from the rows that it is shown with."""

import warnings
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from undercause.data.container import Data
from undercause.data.gaps import split_labels
from undercause.data.labels import LabelIndex, label_counts
from undercause.diagnostics.findings import Findings
from undercause.errors import FitWarning, InputError
from undercause.inference.regimes import likeliest_regimes
from undercause.inference.smoothing import ABSURD
from undercause.methods.base import Method
from undercause.model.fitted import Model
from undercause.model.stream import Stream
from undercause.report.chart import in_natural_order
from undercause.report.outlook import CHANNELS_MOST, EVENTS_MOST, Alarms, Preview
from undercause.report.traces import close_up

STRETCHES, STRETCH = 40, 500
MONITORED_CELLS, STEPS_SHOWN = 2_000_000, 50


@runtime_checkable
class Fitted(Protocol):
    _method_type: ClassVar[type[Method]]

    def _fitted(self) -> Model: ...

    def _found(self) -> Findings: ...

    def _labelled(self, data: Data) -> Data: ...

    def transform(self, X: Any) -> Any: ...

    def smooth(self, X: Any) -> Any: ...

    def compare(self, X: Any, baseline: Any) -> pd.DataFrame: ...

    def inverse_transform(self, Z: Any) -> Any: ...

    def innovations(self, X: Any) -> Any: ...

    def monitor(self) -> Any: ...

    def get_params(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Innovations:
    """`values` is latents × rows, and `rows` holds each one's place in the data."""

    names: tuple[str, ...]
    values: np.ndarray
    rows: np.ndarray
    stride: int = 1


def findings_of(model: Fitted) -> Findings:
    if not isinstance(model, Fitted):
        raise InputError(f"Expected a fitted TDRL or SuaVE, not a {type(model).__name__}.")
    return model._found()


def in_time(model: Fitted) -> bool:
    findings_of(model)
    return model._fitted().prior.sequential


def latents_of(model: Fitted, data: Data) -> pd.DataFrame:
    """Smoothed, if the sensors have noise. A fill value's row would flatten all the others."""
    findings = findings_of(model)
    ask = model.transform if findings.recording.sensors == "exact" else model.smooth
    z = np.require(ask(data), float, "W")
    z[(z.max(axis=1) > ABSURD) | (z.min(axis=1) < -ABSURD)] = np.nan
    return pd.DataFrame(z, columns=list(findings.graph.latents), copy=False)


def regimes_of(model: Fitted, data: Data) -> np.ndarray | None:
    fitted = model._fitted()
    return likeliest_regimes(Stream(fitted, data)) if fitted.regimes else None


def domains_of(model: Fitted, data: Data) -> np.ndarray:
    """Each row's domain label, which for binned covariates is its bin's."""
    auxiliary = model._fitted().auxiliary
    if auxiliary.bins is not None:
        known = np.array(auxiliary.domains)[: len(auxiliary.bins)]
        return known[auxiliary.domain_index(None, auxiliary.standardise(data))]
    return np.full(len(data), "all rows") if data.domains is None else data.domains


def comparison_of(model: Fitted, data: Data, most: int) -> tuple[object, pd.DataFrame] | None:
    """The control, the reference or else the first domain; and what differs from it in so many of
    the others, the most unusual first. None if these rows have no two domains."""
    if data.domains is None or len(labels := list(label_counts(data.domains))) < 2:
        return None
    findings, auxiliary = findings_of(model), model._fitted().auxiliary
    labels = [labels[place] for place in in_natural_order(labels)]
    finder, given = (
        LabelIndex(labels, data._codes),
        (findings.control, model.get_params().get("reference")),
    )
    asked = [
        own for label in given if label is not None for own in (label, *auxiliary.codes_of(label))
    ]
    baseline = labels.pop(next((p for p in map(finder.find, asked) if p is not None), 0))
    if len(labels) > most:
        sizes = findings.diagnosis.changes.max(axis=1).to_dict()
        labels.sort(key=lambda label: -sizes.get(label, np.inf))
        data = data._take(np.flatnonzero(np.isin(data.domains, [baseline, *labels[:most]])))
    with warnings.catch_warnings(
        action="ignore", category=FitWarning
    ):  # The page says that itself.
        return baseline, model.compare(data, baseline)


def alarms_of(model: Fitted, data: Data) -> Alarms | None:
    """Of as many first rows as take a moment; None if none has a score."""
    if findings_of(model).watch is None:
        return None
    most = max(MONITORED_CELLS // prod(data.shape[1:]), 2 * STRETCH)
    data = data._take(np.arange(most)) if len(data) > most else data
    scores = (monitor := model.monitor()).update(data)["score"].to_numpy()
    if np.isnan(scores).all():
        return None
    events = monitor.events()
    longest = (events["end"] - events["start"]).nlargest(EVENTS_MOST).index
    return Alarms(scores, monitor.threshold, events.loc[longest.sort_values()], len(events))


def preview_of(model: Any, latents: pd.DataFrame, data: Data) -> Preview | None:
    """The end of a stretch of the longest run, as forecast from the rest of it."""
    fitted, stretch = model._fitted(), close_up(latents, data, STRETCH)
    steps = min(STEPS_SHOWN, (stretch.stop - stretch.start) // 3)
    blank = latents.iloc[stretch].isna().any(axis=None)
    if blank or steps < max(fitted.reach, 2) or fitted.context or not fitted.observation.names:
        return None
    rows = data._take(np.arange(stretch.start, stretch.stop))
    inputs = None
    if fitted.auxiliary.covariates:
        inputs = Stream(fitted, rows).covariates()[:]
        if np.isnan(inputs).any():
            return None
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        history = rows._take(np.arange(len(rows) - steps))
        found = model.forecast(history, steps, covariates=inputs, random_state=0)
    low, high = found.quantile([0.05, 0.95])
    kept, sizes = fitted.observation.channels.kept, findings_of(model).loadings.abs().max(axis=1)
    shown = np.sort(kept[np.argsort(-sizes.to_numpy()[kept], kind="stable")[:CHANNELS_MOST]])
    actual = pd.DataFrame(Stream(fitted, rows).cells[-3 * steps :], columns=list(found.channels))
    part = slice(stretch.stop - len(actual), stretch.stop)
    return Preview(part, actual.iloc[:, shown], np.stack([low, found.mean, high])[..., shown])


def innovations_of(model: Fitted, data: Data) -> Innovations:
    """Of a long recording, stretches from all over it: neighbours are needed, all rows are not."""
    names, rows = findings_of(model).graph.latents, np.arange(min(len(data), STRETCHES * STRETCH))
    if len(data) > STRETCHES * STRETCH:
        starts = np.linspace(0, len(data) - STRETCH, STRETCHES).astype(int)
        rows = (starts[:, None] + np.arange(STRETCH)).ravel()
        data = data._take(rows, sequences=split_labels(data.sequences[rows], np.diff(rows) > 1))
    noise = model.innovations(data).T
    known = ~np.isnan(noise).any(axis=0)
    return Innovations(names, noise[:, known], rows[known], model._fitted().stride)
