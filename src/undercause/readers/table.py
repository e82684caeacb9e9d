"""One file on its way to `Data`: first as it is stored, then with its columns' roles."""

from dataclasses import dataclass, field
from pathlib import Path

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
    notes: list[str] = field(default_factory=list)

    def cell(self, row: int, column: str) -> str:
        """A cell's place for a message. Rows count from 1, without the header."""
        return f"{self.path}, row {row + 1}, column {column!r}"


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
    notes: list[str]


def default_names(count: int) -> list[str]:
    return [f"x{i}" for i in range(count)]
