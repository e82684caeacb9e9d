"""One file on its way to `Data`: first as it is stored, then with its columns' roles."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


@dataclass
class Table:
    """What a format's reader gives: a row per time step, under distinct column names."""

    path: Path
    frame: pd.DataFrame
    named: bool = True  # False if the reader made up the names.
    trials: np.ndarray | None = None  # Each row's sequence, if the format itself has several.
    times: np.ndarray | None = None  # Each row's time, if the format itself has a clock.
    decimal: str | None = None  # The mark that the file as a whole uses, if that is known.
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)  # By column, as the file declares them.
    angles: set[str] = field(default_factory=set)  # Columns to which a whole turn is nothing.
    positions: dict[str, Any] = field(default_factory=dict)  # As in `Data`.
    names: dict[str, np.ndarray] = field(default_factory=dict)  # Of the rows, to join results by.

    def cell(self, row: int, column: str) -> str:
        """A cell's place for a message. Rows count from 1, without the header."""
        return f"{self.path}, row {self.frame.index[row] + 1}, column {column!r}"


@dataclass
class Part:
    """One file's share of a `Data`. Labels are text, and notes do not yet name the file."""

    path: Path
    label: str
    values: np.ndarray
    channels: list[str]
    named: bool
    sequences: np.ndarray | None
    domains: np.ndarray | None
    times: np.ndarray | None
    covariates: np.ndarray | None
    covariate_names: list[str]
    origin: pd.DataFrame  # The file's own time, sequence and domain columns.
    set_aside: dict[str, np.ndarray]  # Numbers that were taken for a clock.
    groupings: pd.DataFrame  # Columns that might tell recordings apart, should the time repeat.
    excluded: set[str]  # The entries of exclude= that this file has.
    dayfirst: bool | None
    notes: list[str]
    cuts: np.ndarray | None = None  # For each row but the last, whether a gap follows it.
    step: float | None = None
    units: dict[str, str] = field(default_factory=dict)  # Of its channels and covariates.
    angles: set[str] = field(default_factory=set)
    positions: dict[str, Any] = field(default_factory=dict)


def default_names(count: int) -> list[str]:
    return [f"x{i}" for i in range(count)]


def distinct(names: Iterable[str]) -> list[str]:
    """Number repeats `a`, `a_2`, …, for binary formats whose labels a user cannot easily mend."""
    result: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for i, name in enumerate(names):
        name = unique = name.strip() or f"x{i}"
        while unique in result:
            seen[name] += 1
            unique = f"{name}_{seen[name] + 1}"
        result[unique] = None
    return list(result)
