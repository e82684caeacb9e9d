"""A label for each of very many rows, without a Python object or a sort for each."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.mapped import allocate, is_large, slices

LABEL_CELLS = 8  # As a Python object, a label takes the room of about so many numbers.
_SPANS = {"nan": "ns", "mic": "us", "mil": "ms", "sec": "s", "min": "min", "hou": "h", "day": "D"}


def repeated(labels: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
    """`np.repeat`, whose result takes no memory if it is large."""
    ends = np.cumsum(lengths)
    if not is_large(int(ends[-1]) * labels.itemsize):
        return np.repeat(labels, lengths)
    if len(labels) == 1:
        return np.broadcast_to(labels, int(ends[-1]))
    result = allocate((int(ends[-1]),), labels.dtype)
    for part in slices(len(result), LABEL_CELLS):
        result[part] = labels[np.searchsorted(ends, np.arange(part.start, part.stop), "right")]
    return result


def run_starts(labels: np.ndarray) -> np.ndarray:
    """The first row of each run of equal labels."""
    return np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]][: len(labels)])


def numbered(labels: np.ndarray, known: dict[Any, int]) -> np.ndarray:
    """Each label's number in `known`, to which new labels are added in the order that they come."""
    starts = run_starts(labels)
    codes, distinct = pd.factorize(labels[starts])
    numbers = np.array([known.setdefault(label, len(known)) for label in distinct.tolist()], int)
    return np.repeat(numbers[codes], np.diff(starts, append=len(labels)))


def label_counts(labels: np.ndarray) -> dict[Any, int]:
    """How many rows have each label, in the order that they come."""
    known: dict[Any, int] = {}
    counts = np.zeros(0, int)
    for part in slices(len(labels), LABEL_CELLS):
        counts = added(counts, np.bincount(numbered(labels[part], known)))
    return dict(zip(known, counts.tolist(), strict=True))


def added(counts: np.ndarray, more: np.ndarray) -> np.ndarray:
    """The sum of two tallies, of which one may reach further."""
    size = max(len(counts), len(more))
    return np.pad(counts, (0, size - len(counts))) + np.pad(more, (0, size - len(more)))


def factorised(labels: Any) -> tuple[np.ndarray, list[Any]]:
    """`pd.factorize` of a list, array or series, a chunk at a time. An absent label is −1."""
    source = labels.iloc if isinstance(labels, pd.Series) else labels
    known: dict[Any, int] = {}
    codes = allocate((len(labels),), np.int32)
    for part in slices(len(labels), LABEL_CELLS):
        own, distinct = pd.factorize(np.asarray(source[part], dtype=object))
        numbers = [known.setdefault(label, len(known)) for label in distinct]
        codes[part] = np.array([*numbers, -1])[own]
    return codes, list(known)


def label_text(label: object) -> str:
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


class LabelIndex:
    """Finds labels by their text, since a file cannot tell 3 from "3"; or else by their meaning,
    since truth values are kept as 0 and 1, and dates in whichever spelling they came in. `codes`
    are other texts for some of them."""

    def __init__(self, labels: Sequence[object], codes: Mapping[str, str] | None = None) -> None:
        self._texts = {label_text(label): place for place, label in enumerate(labels)}
        self._texts = {
            c: self._texts[n] for c, n in (codes or {}).items() if n in self._texts
        } | self._texts

    def find(self, label: object) -> int | None:
        text = label_text(label)
        return self._texts[text] if text in self._texts else self._meanings.get(_meaning(text))

    @cached_property
    def _meanings(self) -> dict[object, int]:
        return {_meaning(text): place for text, place in self._texts.items()}


def _meaning(text: str) -> object:
    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\d", text):
            return pd.Timestamp(text)
        if found := re.fullmatch(r"(-?\d+) (nan|mic|mil|sec|min|hou|day)[a-z]*", text):
            return pd.Timedelta(f"{found[1]} {_SPANS[found[2]]}")  # NumPy cuts the word short.
        if re.fullmatch(r"(-?\d+ days?,? \+?)?\d+:\d\d:[\d.]+", text):
            return pd.Timedelta(text)
    return {"true": "1", "false": "0"}.get(text.lower(), text)
