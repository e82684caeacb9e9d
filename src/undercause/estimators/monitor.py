"""`Monitor`: alarms and events for rows as they arrive."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.alignment import align_covariates
from undercause.data.container import Data
from undercause.data.inputs import gather
from undercause.data.mapped import slices
from undercause.diagnostics.findings import Findings
from undercause.errors import DataWarning, InputError
from undercause.estimators import arguments
from undercause.model.fitted import ROW_CELLS, Model
from undercause.model.naming import without_regimes
from undercause.monitoring.events import Event, Events
from undercause.monitoring.scoring import Arrivals, Scorer
from undercause.monitoring.watch import watched, watched_scales

STEPS_OF_DRIFT = 50  # The levels are moved so many times in `drift` rows.
NAMED = 3


class Monitor:
    """Watches rows as they arrive, in constant memory. Get one from a fitted model's `monitor`.

    The result does not depend on how the rows are shared out among calls of `update`.

    Attributes
    ----------
    threshold : float
        The score above which a row raises an alarm.
    rows : int
        How many rows have arrived.
    followed : Series
        How far each channel's usual level has been moved by `drift`, in its own units.
    """

    def __init__(
        self, model: Model, findings: Findings, false_alarms: float, drift: int | None
    ) -> None:
        if model.context:
            raise InputError(
                f"With context={model.context} the latents read rows ahead, which a monitor does "
                "not have. Fit without context=."
            )
        if findings.watch is None:
            raise InputError(
                "This model was saved in format version 1, which has no record of normal rows for "
                "a monitor. Fit it again, or use faults."
            )
        self.threshold = float(-np.log10(arguments.share("false_alarms", false_alarms)))
        self._drift = None if drift is None else arguments.count("drift", drift, STEPS_OF_DRIFT)
        # The latents' mechanisms are too sharp for levels that are only roughly known.
        watch = replace(findings.watch, latents=None) if self._drift else findings.watch
        self._model, self._scorer = model, Scorer(model, watch)
        self._names, self._events, self.rows = list(findings.watch.names), Events(), 0
        latents = np.array(findings.graph.latents)[findings.watch.believed]
        # A frame's codes mean nothing to the user.
        self._shown = np.isin(self._names, [*model.observation.names, *model.auxiliary.covariates])
        self._causes = np.array([*np.where(self._shown, self._names, "picture"), *latents], object)
        self._labels: tuple[Any, Any] | None = None
        self._offsets, self._pending = np.zeros((2, len(self._names)))
        self._calm = True

    @property
    def followed(self) -> pd.Series:
        moved = pd.Series(self._offsets * watched_scales(self._model), self._names, name="followed")
        return moved[self._shown]

    def update(
        self, rows: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> pd.DataFrame:
        """Take the next row or rows. The result has one for each, numbered from 0 onwards.

        A `score` of 2 is as rare as one normal row in 100, and 3 as one in 1,000. It and `alarm`
        are missing until a sequence has enough history. In an alarm, `cause` is the latent, channel
        or covariate that is most out of line with the others and the past.
        """
        data = _as_data(self._model, rows, domains, sequences, covariates)
        parts = list(self._tables(data))
        return parts[0] if len(parts) == 1 else pd.concat(parts)

    def _tables(self, data: Data) -> Iterator[pd.DataFrame]:
        model, auxiliary = self._model, self._model.auxiliary
        data = without_regimes(model, auxiliary.relabelled(data))[0]
        values = model.observation.aligned(data, model.name)
        names, units = auxiliary.covariates, model.observation.channels.units
        inputs = align_covariates(data, names, named=auxiliary.covariates_named, units=units)
        if auxiliary.bins is None:
            auxiliary.warn_of_unknown(data.domains)
        for part in slices(len(data), ROW_CELLS + 20 * len(self._names)):
            labels = None if data.domains is None else data.domains[part]
            domains = auxiliary.domain_index(labels, auxiliary.scaled(inputs[part]))
            x = watched(model, values[part], inputs[part])
            new = Arrivals(x, domains, self._fresh(data.sequences[part], labels))
            times = np.full(len(x), None) if data.times is None else data.times[part]
            score, cause = map(np.concatenate, zip(*self._scored(new, times), strict=True))
            alarm = pd.arrays.BooleanArray(score > self.threshold, np.isnan(score))
            columns = {"score": score, "alarm": alarm, "cause": pd.array(cause, "string")}
            yield pd.DataFrame(columns, pd.RangeIndex(self.rows - len(x), self.rows))

    def _fresh(self, sequences: np.ndarray, domains: np.ndarray | None) -> np.ndarray:
        domains = np.zeros(len(sequences)) if domains is None else domains
        before, self._labels = self._labels, (sequences[-1], domains[-1])
        changes = (sequences[1:] != sequences[:-1]) | (domains[1:] != domains[:-1])
        return np.concatenate([[before != (sequences[0], domains[0])], changes])

    def _scored(self, new: Arrivals, times: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Scores and causes. With `drift`, the levels move after each stretch that had no alarm."""
        step = self._drift // STEPS_OF_DRIFT if self._drift else self.rows + len(times)
        cuts = np.arange(step - self.rows % step, len(times), step)
        for *own, own_times in zip(*(np.split(part, cuts) for part in (*new, times)), strict=True):
            scores = self._scorer.scores(Arrivals(*own), self._offsets)
            alarms = scores.score > self.threshold
            self._events.add(scores, alarms, self.rows, own_times)
            self.rows += len(alarms)
            if self._drift:
                self._pending += scores.levels.sum(axis=0) * ~self._scorer.watch.stacks.wanders
                self._calm &= not alarms.any()
                if self.rows % step == 0:
                    self._offsets += self._calm * self._pending / self._drift
                    self._pending[:], self._calm = 0, True
            causes = self._causes[scores.cause]
            causes[~alarms] = None
            yield scores.score, causes

    def events(self) -> pd.DataFrame:
        """A row for each run of alarms. The last may still be going on.

        `start` and `end` are its first and last row, and `peak` its highest score. `first` is the
        variable that moved first, and `channels` are the three that moved most. Each channel and
        covariate then has a column `share_…`, and these add up to 1.
        """
        if dropped := self._events.count - len(self._events.kept):
            message = f"The monitor keeps only its latest events, and has dropped {dropped:,}."
            warnings.warn(message, DataWarning, stacklevel=2)
        return self._table(self._events.kept)

    def _table(self, kept: Iterable[Event]) -> pd.DataFrame:
        events, names = list(kept), np.array(self._names, object)[self._shown]
        shares = np.array([e.shares for e in events]).reshape(-1, len(self._names))[:, self._shown]
        columns: dict[str, Any] = {
            "start": np.array([event.start for event in events], int),
            "end": np.array([event.end for event in events], int),
        }
        if any(event.times[0] is not None for event in events):
            columns["start_time"], columns["end_time"] = zip(
                *(e.times for e in events), strict=True
            )
        top = np.argsort(-shares, axis=1, kind="stable")[:, :NAMED]
        columns |= {
            "peak": np.array([event.peak for event in events], float),
            "first": pd.array([self._causes[e.first] for e in events], "string"),
            "channels": pd.array(
                [
                    ", ".join(names[own[share[own] > 0]])
                    for own, share in zip(top, shares, strict=True)
                ],
                "string",
            ),
        }
        return pd.DataFrame(columns).join(pd.DataFrame(shares, columns=names).add_prefix("share_"))

    def __repr__(self) -> str:
        return f"Monitor({self.rows:,} rows, {self._events.count:,} events)"


def _as_data(model: Model, rows: Any, domains: Any, sequences: Any, covariates: Any) -> Data:
    """As `gather`, but one row may come alone, and one label may stand for all the rows. A table's
    clock cuts no sequence, since one row cannot show a gap."""
    first = (
        rows[0]
        if isinstance(rows, list | tuple | np.ndarray) and np.iterable(rows) and len(rows)
        else None
    )
    flat = first is not None and np.ndim(first) < len(model.observation.shape)
    if isinstance(rows, dict | pd.Series) or flat:
        rows, covariates = _one_row(rows), None if covariates is None else _one_row(covariates)
    times = None
    if isinstance(rows, pd.DataFrame):
        dated = [j for j, kind in enumerate(rows.dtypes) if kind.kind == "M"]
        if dated or isinstance(rows.index, pd.DatetimeIndex):
            times = (rows.iloc[:, dated[0]] if dated else rows.index).to_numpy()
        if any(kind.kind not in "biuf" for kind in rows.dtypes):
            known = rows.columns.isin(model.observation.names)
            rows = rows.loc[:, known | [kind.kind in "biuf" for kind in rows.dtypes]]
        rows = Data(rows, times=times)
    if isinstance(rows, Data | np.ndarray | list):  # In other objects, a text names a column.
        domains, sequences = (
            [label] * len(rows) if np.isscalar(label) else label for label in (domains, sequences)
        )
    return gather(rows, domains=domains, sequences=sequences, covariates=covariates)[0]


def _one_row(cells: Any) -> Any:
    if isinstance(cells, dict | pd.Series):
        return pd.DataFrame([dict(cells)], [getattr(cells, "name", None)])
    return np.atleast_1d(cells)[None] if np.ndim(cells) != 2 else cells
