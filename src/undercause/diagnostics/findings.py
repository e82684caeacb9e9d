"""Everything that a fit found out, besides the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from undercause.diagnostics.graph import Graph
from undercause.diagnostics.verdicts import Diagnosis
from undercause.forecasting.blend import Forecaster
from undercause.model.faults import Normal
from undercause.monitoring.watch import Watch
from undercause.training.prepare import Choice


@dataclass(frozen=True)
class Recording:
    """What a model was fitted on, and in what steps. Only video has frames and pixels."""

    rows: int
    usable_rows: int
    sequences: int
    channels: int
    modelled_channels: int
    subsampled_rows: int | None = None
    frame_shape: Sequence[int] = ()
    pixel_range: Sequence[float] = ()
    read_options: dict[str, Any] = field(default_factory=dict)
    stride: int = 1
    context: int = 0
    sensors: str = "exact"
    sensor_noise: Sequence[float] = ()  # For each channel, in its units.
    noise_shares: Sequence[float] = ()  # Of each channel's variance.
    positions: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class RegimeFindings:
    """The `table` has each regime's share, dwell and reliability. `transitions` is as a chain's."""

    table: pd.DataFrame
    transitions: pd.DataFrame
    weight: float
    graphs: tuple[Graph, ...]


@dataclass(frozen=True)
class Findings:
    """The tables are named as the estimators' attributes are, and `choices` as their arguments."""

    graph: Graph
    diagnosis: Diagnosis
    loadings: pd.DataFrame
    domain_vectors: pd.DataFrame
    history: pd.DataFrame
    restarts: pd.DataFrame
    choices: dict[str, Choice]
    recording: Recording
    normal: Normal
    curved_reduction: bool
    variance_explained: float
    seed: int
    notes: list[str]
    regimes: RegimeFindings | None = None
    control: str | int | None = None
    targets: Sequence[tuple[str | int, tuple[str, ...]]] = ()  # Of each other domain.
    watch: Watch | None = None
    forecaster: Forecaster | None = None

    @property
    def n_domains(self) -> int:
        return max(
            len(self.diagnosis.changes) - (len(self.regimes.table) if self.regimes else 0), 1
        )

    @property
    def encoder(self) -> str:
        return self.restarts["encoder"].iloc[0]

    @property
    def held_out(self) -> float:
        """The returned model's log-likelihood a row; an autoencoder has only its bound."""
        if "beta" in self.restarts:
            return float(self.restarts["held_out"].iloc[0])
        return -float(self.normal.surprise.mean())

    def evidence(self, name: str) -> pd.DataFrame | None:
        """Why the fit chose this argument as it did; None if it was given."""
        return self.choices[name].evidence if name in self.choices else None
