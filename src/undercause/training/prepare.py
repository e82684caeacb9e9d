"""From `Data` to standardised rows, split three ways."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undercause.data.channels import Channels, dither, screen_channels
from undercause.data.container import Data
from undercause.data.limits import check_limit
from undercause.data.windows import (
    Rows,
    Split,
    find_runs,
    has_cells,
    split_windows,
    window_ends,
    with_context,
)
from undercause.errors import InputError, listing
from undercause.model.auxiliary import Auxiliary, auxiliary_of
from undercause.model.chain import Chain
from undercause.observations.state_space import StateSpace
from undercause.observations.video import FrameCoder
from undercause.training.loop import Task

FEWEST_WINDOWS = 8


@dataclass(frozen=True)
class Choice:
    """A number, and if the fit chose it, the evidence and a sentence on it."""

    number: int
    evidence: pd.DataFrame | None = None
    note: str | None = None


class Video(NamedTuple):
    frames: np.ndarray
    coder: FrameCoder


class Sensing(NamedTuple):
    """The `kind` of sensors, and their model. If the latents are `hidden` behind it, a fit's rows
    are a draw of its states, which has this share of the `information` of exact rows.
    The `mirror` is the draw on the other side of the posterior's mode."""

    kind: str = "exact"
    space: StateSpace | None = None
    mirror: np.ndarray | None = None
    information: float = 1.0

    @property
    def hidden(self) -> bool:
        return self.mirror is not None


@dataclass(frozen=True)
class Labelling:
    """Each row's likeliest regime, their chain, and how well each repeats between halves."""

    labels: np.ndarray
    chain: Chain
    reliability: np.ndarray | None = None

    def reordered(self, order: np.ndarray) -> "Labelling":
        return Labelling(np.argsort(order)[self.labels], self.chain.reordered(order))


@dataclass(frozen=True)
class Prepared:
    """`cells` are the standardised channels as they came, with NaN where one is missing. `exact`
    is what the latents are a function of, and `rows` are that, dithered for training.

    `choices` are named as the estimators' arguments are. With `video`, the channels are its codes.
    """

    data: Data
    channels: Channels
    auxiliary: Auxiliary
    rows: Rows
    cells: np.ndarray
    exact: np.ndarray
    runs: np.ndarray
    ends: np.ndarray  # All usable windows, with those that lie between the parts of the split.
    split: Split
    lags: int
    notes: tuple[str, ...]
    context: int = 0
    choices: dict[str, Choice] = field(default_factory=dict)
    video: Video | None = None
    sensing: Sensing = field(default_factory=Sensing)
    regimes: Labelling | None = None

    @property
    def n_regimes(self) -> int:
        return len(self.regimes.chain) if self.regimes else 1

    @property
    def conditions(self) -> np.ndarray:
        """Each row's domain in its regime, as in `Model.conditions`."""
        domains = self.rows.domains
        return domains * self.n_regimes + self.regimes.labels if self.regimes else domains

    @property
    def n_latents(self) -> int:
        return self.choices["n_latents"].number

    @property
    def worth(self) -> float:
        """How many exact windows these are worth."""
        return len(self.ends) * self.sensing.information

    def noting(self, *notes: str) -> "Prepared":
        return replace(self, notes=self.notes + notes)

    def choosing(self, **choices: Choice) -> "Prepared":
        return replace(self, choices=self.choices | choices)

    @property
    def log_det(self) -> float:
        """Of the standardisation."""
        return self.channels.log_det * (2 * self.context + 1)

    def with_steps(self, lags: int, stride: int) -> "Prepared":
        if (lags, stride) == (self.lags, self.rows.stride):
            return self
        auxiliary, domains, runs, ends, split, _ = arrange(
            self.data, self.runs >= 0, lags, stride, self.context
        )
        rows = Rows(self.rows.values, auxiliary.standardise(self.data), domains, stride)
        return replace(
            self, auxiliary=auxiliary, rows=rows, runs=runs, ends=ends, split=split, lags=lags
        )

    def with_values(self, exact: np.ndarray, dithered: np.ndarray) -> "Prepared":
        """With these in place of the cells."""
        same, around = exact is dithered, (self.data.sequences, self.context)
        exact = with_context(exact, *around)
        values = exact if same else with_context(dithered, *around)
        return replace(self, exact=exact, rows=self.rows._replace(values=values))

    @property
    def observed(self) -> Rows:
        """As the finished model will take them."""
        return self.rows._replace(values=self.cells if self.sensing.hidden else self.exact)

    def in_channels(self, values: np.ndarray) -> np.ndarray:
        """Channels × rows, from the variables of `exact`."""
        space = self.sensing.space
        return space.expected(values.T).T if space and self.sensing.hidden else values

    def task(self, values: Any) -> Task:
        """The training task with these values, rows × variables, in place of the channels, and the
        conditions in place of the domains."""
        rows = self.rows._replace(values=values, domains=self.conditions)
        return Task(rows, self.split.train, self.split.validation, self.lags)


class Arrangement(NamedTuple):
    auxiliary: Auxiliary
    domains: np.ndarray
    runs: np.ndarray
    ends: np.ndarray
    split: Split
    notes: list[str]


def prepare(data: Data, lags: int, stride: int = 1, context: int = 0) -> Prepared:
    channels, notes = screen_channels(data)
    check_limit("channels", len(channels.kept) * (2 * context + 1), "With this context=")
    x = channels.cells(data.values)
    auxiliary, domains, runs, ends, split, more = arrange(data, has_cells(x), lags, stride, context)
    if blank := len(x) - has_cells(x).sum():
        notes.append(f"Left out {blank:,} of {len(x):,} rows, in which every cell is missing.")
    rows = Rows(x, auxiliary.standardise(data), domains, stride)
    return Prepared(
        data, channels, auxiliary, rows, x, x, runs, ends, split, lags, (*notes, *more), context
    ).with_values(x, dither(x, np.random.default_rng(0)))


def arrange(
    data: Data, whole: np.ndarray, lags: int, stride: int = 1, context: int = 0
) -> Arrangement:
    """Find and split the windows among the `whole` rows, with notes on what is left out."""
    notes = []
    check_limit("lags", lags)
    lacking = whole & (data.covariates is not None and np.isnan(data.covariates).any(axis=1))
    if lacking.any():
        notes.append(f"Left out {lacking.sum():,} rows, for a missing covariate.")
    runs = find_runs(whole & ~lacking, data.sequences, data.domains)
    ends = window_ends(runs, reach := lags * stride)
    if len(ends) < FEWEST_WINDOWS:
        history = f" and have {reach} rows before them in their sequence and domain" if lags else ""
        remedy = (
            "longer unbroken sequences, or lower lags=" + " or stride=" * (stride > 1)
            if lags
            else "more rows"
        )
        if (
            len(window_ends(find_runs(whole | True, data.sequences, data.domains), reach))
            >= FEWEST_WINDOWS
        ):
            remedy = f"more of the cells that cost the rows, in {_holed_columns(data, runs < 0)}"
        raise InputError(
            f"Too few rows: {len(ends)} of {len(data)} are complete{history}, and a fit needs at "
            f"least {FEWEST_WINDOWS}. Give {remedy}."
        )

    auxiliary = auxiliary_of(data, ends)
    check_limit("domains", auxiliary.n_domains)
    domains = auxiliary.domain_index(data.domains, np.empty((len(data), 0)))
    if data.domains is not None and not (known := np.isin(data.domains, auxiliary.domains)).all():
        domains[~known], lost = 0, listing(np.unique(data.domains[~known]))
        notes.append(f"Left out the domain(s) {lost}: no complete row with a full history.")
    split = split_windows(ends, runs, domains, reach + 2 * context)
    if min(map(len, split)) == 0:
        raise InputError(
            f"Too few rows: {len(ends)} usable rows in {auxiliary.n_domains} domains leave none to "
            "hold out. Check that the domain labels name conditions, not single rows."
        )
    return Arrangement(auxiliary, domains, runs, ends, split, notes)


def _holed_columns(data: Data, lost: np.ndarray) -> str:
    """The channels and covariates that are missing in the `lost` rows, the worst first."""
    if data.is_video:
        return "the frames"
    counts = np.full(len(data.channels), (~has_cells(data.values[lost])).sum())
    if data.covariates is not None:
        counts = np.r_[counts, np.isnan(data.covariates[lost]).sum(axis=0)]
    names = np.array([*data.channels, *data.covariate_names])
    return listing(names[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]])
