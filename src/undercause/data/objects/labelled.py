"""Rows with all that another library's object says of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.container import Data
from undercause.errors import InputError, listing

ANNOTATIONS, UNMARKED = "annotations", "none"

Mark = tuple[float, float, str]  # An annotation's onset, duration and text.


@dataclass(frozen=True)
class Labelled:
    """`side` has the columns that can be named as domains, sequences or covariates, and `aside`
    signals that are no channels. `like` gives a copy of the object with other values.

    Rows that are `bad` were marked so by the user, and are left out of a fit.
    """

    values: Any
    channels: list[str] | None
    like: Callable[[np.ndarray], Any]
    side: dict[str, Any] = field(default_factory=dict)
    aside: dict[str, np.ndarray] = field(default_factory=dict)
    sequences: np.ndarray | None = None
    domains: np.ndarray | None = None
    times: np.ndarray | None = None
    bad: np.ndarray | None = None
    units: dict[str, str] = field(default_factory=dict)
    positions: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    lengths: tuple[int, ...] = ()  # If results are to keep an axis of sequences.

    def data(self, domains: Any = None, sequences: Any = None, covariates: Any = None) -> Data:
        """Each argument may name columns of the object's own."""
        if names := names_in(covariates):
            covariates = pd.DataFrame({name: self._column(name, "covariates") for name in names})
        return Data(
            self.values,
            self.channels,
            sequences=self._labels(sequences, "sequences", self.sequences),
            domains=self._labels(domains, "domains", self.domains),
            times=self.times,
            covariates=covariates,
            notes=[f"X: {note}" for note in self.notes],
            set_aside=self.aside,
            units=self.units,
            positions=self.positions,
        )

    def _column(self, name: str, argument: str) -> np.ndarray:
        if name not in (known := self.side | self.aside):
            choices = f"Choose from {listing(known, 20)}." if known else "Pass the values instead."
            raise InputError(f"{argument}={name!r} names nothing that X has. {choices}")
        return np.asarray(known[name])

    def _labels(self, given: Any, argument: str, own: np.ndarray | None) -> Any:
        """A label for each sequence stands for all its rows."""
        if isinstance(given, str):
            return self._column(given, argument)
        if given is None or self.sequences is None:
            return own if given is None else given
        index, known = pd.factorize(self.sequences)
        return np.asarray(given)[index] if np.shape(given) == known.shape else np.ravel(given)


def names_in(argument: Any) -> list[str]:
    """The columns that a `covariates=` names, if it holds names and not values."""
    names = [argument] if isinstance(argument, str) else argument
    texts = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return list(names) if texts else []


def annotated(times: np.ndarray, marks: Iterable[Mark]) -> np.ndarray:
    """Each row's annotation. If none spans more than one row, each lasts until the next."""
    marks, step = sorted(marks), (times[-1] - times[0]) / max(len(times) - 1, 1)
    spans = [mark for mark in marks if mark[1] > 1.5 * step]
    labels = np.full(len(times), UNMARKED, object)
    for place, (onset, duration, text) in enumerate(spans or marks):
        end = onset + duration if spans else (*marks[place + 1 : place + 2], (np.inf,))[0][0]
        labels[slice(*np.searchsorted(times, np.array([onset, end]) - step / 2))] = text
    return labels.astype(str)
