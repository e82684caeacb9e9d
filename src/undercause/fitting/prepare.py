"""From `Data` to standardised rows, split three ways."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from undercause.data.channels import Channels, dither, screen_channels
from undercause.data.container import Data
from undercause.data.limits import check_limit
from undercause.data.splits import Split, split_windows
from undercause.data.windows import Rows, find_runs, window_ends
from undercause.errors import InputError, listing
from undercause.model.frames import Frames
from undercause.model.sides import Sides, sides_of
from undercause.training.loop import Task

FEWEST_WINDOWS = 8


@dataclass(frozen=True)
class Prepared:
    """`rows` are dithered for training; `exact` holds the standardised values as they came."""

    channels: Channels
    sides: Sides
    rows: Rows
    exact: np.ndarray
    runs: np.ndarray
    split: Split
    lags: int
    notes: list[str]
    frames: Frames | None = None

    @property
    def ends(self) -> np.ndarray:
        return np.sort(np.concatenate(self.split))

    def task(self, values: Any) -> Task:
        """The training task with these values, rows × variables, in place of the channels."""
        return Task(
            self.rows._replace(values=values), self.split.train, self.split.choose, self.lags
        )


class Arrangement(NamedTuple):
    sides: Sides
    domains: np.ndarray
    runs: np.ndarray
    split: Split


def prepare(data: Data, lags: int) -> Prepared:
    channels, notes = screen_channels(data)
    x = channels.standardise(data.values)
    sides, domains, runs, split = arrange(data, ~np.isnan(x[:, 0]), lags, notes)
    rows = Rows(dither(x, np.random.default_rng(0)), sides.standardise(data), domains)
    return Prepared(channels, sides, rows, x, runs, split, lags, notes)


def arrange(data: Data, whole: np.ndarray, lags: int, notes: list[str]) -> Arrangement:
    """Find and split the windows among the `whole` rows. What is left out is added to `notes`."""
    check_limit("lags", lags)
    lacking = whole & (data.covariates is not None and np.isnan(data.covariates).any(axis=1))
    if lacking.any():
        notes.append(f"Left out {lacking.sum():,} rows, for a missing covariate.")
    runs = find_runs(whole & ~lacking, data.sequences, data.domains)
    ends = window_ends(runs, lags)
    if len(ends) < FEWEST_WINDOWS:
        history = f" and have {lags} rows before them in their sequence and domain" if lags else ""
        remedy = "longer unbroken sequences, or lower lags=" if lags else "more rows"
        raise InputError(
            f"Too few rows: {len(ends)} of {len(data)} are complete{history}, and a fit needs at "
            f"least {FEWEST_WINDOWS}. Give {remedy}."
        )

    sides = sides_of(data, ends)
    check_limit("domains", sides.n_domains)
    domains = np.zeros(len(data), dtype=int)
    if data.domains is not None:
        known = np.isin(data.domains, sides.domains)
        domains[known] = sides.domain_index(data.domains[known], known.sum())
        if not known.all():
            lost = listing(np.unique(data.domains[~known]))
            notes.append(f"Left out the domain(s) {lost}: no complete row with a full history.")
    split = split_windows(ends, runs, domains)
    if min(map(len, split)) == 0:
        raise InputError(
            f"Too few rows: {len(ends)} usable rows in {sides.n_domains} domains leave none to "
            "hold out. Check that the domain labels name conditions, not single rows."
        )
    return Arrangement(sides, domains, runs, split)
