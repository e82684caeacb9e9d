"""What every baseline shares: the data's preparation, the papers' networks, and the loop."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from undercause.data.alignment import align_channels
from undercause.data.inputs import gather
from undercause.data.mapped import allocate, is_mapped, slices
from undercause.data.subsample import subsample_of
from undercause.data.windows import Rows, spread
from undercause.errors import FitError, InputError
from undercause.estimators import arguments
from undercause.estimators.base import SIDE, Estimator
from undercause.methods.elbo import papers
from undercause.methods.elbo.papers import Paper
from undercause.model.fitted import ROW_CELLS
from undercause.observations.reduction import autoencoder
from undercause.training.loop import Diverged
from undercause.training.prepare import prepare
from undercause.training.progress import Progress
from undercause.training.reduction import check_size
from undercause.training.sensors import filled
from undercause.training.settings import FitSettings

LONGEST_EPOCH = 1_000  # steps
PATIENCE_MOST = 10  # epochs
SCALING_ROWS = 50_000


class Baseline(TransformerMixin, BaseEstimator, ABC):
    """Args:
    n_latents: How many latents to find.
    networks: Whose networks and optimiser to use: the "tdrl" paper's or the "suave" paper's.
    max_steps: The most training steps; "auto" is 50 epochs, with early stopping.
    random_state: The seed.
    verbose: Whether to show progress; "auto" does on a terminal or in a notebook.
    """

    __metadata_request__fit: ClassVar = SIDE
    __metadata_request__transform: ClassVar = SIDE

    _lags: ClassVar[int] = 0
    _needs_domains: ClassVar[bool] = False
    _samples: ClassVar[bool] = True

    def __init__(
        self,
        n_latents: int,
        *,
        networks: str = "tdrl",
        max_steps: int | str = "auto",
        random_state: Any = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.n_latents = n_latents
        self.networks = networks
        self.max_steps = max_steps
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def _start(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> Any:
        """An untrained objective."""

    @abstractmethod
    def _encoder(self, objective: Any) -> Any:
        """The network whose leading outputs are the latents."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Find the latents. `y` is ignored, and so are covariates by all but LEAP and GCL."""
        n, name = arguments.count("n_latents", self.n_latents, 1), type(self).__name__
        small = arguments.choice("networks", self.networks, ("tdrl", "suave")) == "suave"
        paper = papers.suave_paper(n) if small else papers.TDRL
        paper = replace(paper, longest=LONGEST_EPOCH, patience=min(paper.patience, PATIENCE_MOST))
        steps = arguments.count_or_auto("max_steps", self.max_steps, 1)
        rng = np.random.default_rng(arguments.seed(self.random_state))
        data, _ = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        if data.is_video:
            raise InputError(f"{name} takes channels, not frames. Flatten each frame into a row.")
        prepared = prepare(subsample_of(data, self._lags).data, self._lags)
        prepared = filled(prepared, FitSettings(n), Progress(False))
        check_size(prepared, n)
        if self._needs_domains and prepared.auxiliary.n_domains < 2:
            raise InputError(f"{name} learns from what differs between domains. Give domains=.")
        units = papers.units_of(prepared)
        task = replace(prepared.task(prepared.rows.values * units.T), draws=n * self._samples)
        steps = steps or paper.epochs * paper.epoch(len(task.train))
        with Progress(self.verbose) as progress, threadpool_limits(1):
            progress.plan("training", steps)
            try:
                run = paper.train(
                    self._start(paper, task.rows, rng), task, steps, rng, progress.tick
                )
            except Diverged as error:
                raise FitError(f"{name} diverged: {error}. Look for extreme outliers.") from None
        sample = prepared.exact[spread(np.flatnonzero(prepared.runs >= 0), SCALING_ROWS)].T
        self._channels, self._objective = prepared.channels, run.model
        self._reduction = autoencoder(self._encoder(run.model), np.copy, units, n, sample)
        self.n_latents_, self.n_features_in_ = n, len(data.channels)
        self.history_ = pd.DataFrame(run.curve, columns=["step", "training", "held_out"])
        return self

    fit_transform: Any = Estimator.fit_transform

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = tags.input_tags.sparse = True
        return tags

    def _check_fitted(self) -> None:
        check_is_fitted(self, msg="This %(name)s is not fitted yet. Call fit first.")

    def transform(
        self, X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """The latents, in the layout of `X`. A row with a missing cell comes back as NaN."""
        self._check_fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        channels = self._channels
        values = align_channels(data, channels, type(self).__name__)
        z = allocate((len(data), self.n_latents_), spill=is_mapped(data.values))
        for part in slices(len(data), ROW_CELLS):
            z[part] = self._reduction.code(channels.standardise(values[part]).T).T
        return layout.restore(z)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The latents' names."""
        self._check_fitted()
        return np.array([f"z{i}" for i in range(self.n_latents_)], dtype=object)
