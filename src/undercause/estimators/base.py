"""What every estimator offers, on top of a fitted model and its findings."""

import os
import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_limits

from undercause.analysis.diagnosis import Diagnosis
from undercause.analysis.findings import Findings
from undercause.analysis.graph import Graph
from undercause.data.alignment import align
from undercause.data.audit import audit
from undercause.data.container import Data
from undercause.data.inputs import gather
from undercause.data.limits import check_limit
from undercause.data.pool import pool_of
from undercause.errors import FitWarning, InputError
from undercause.estimators import arguments, streaming, video
from undercause.estimators.sided import SIDE, SidedTransformer
from undercause.estimators.viewing import Viewing
from undercause.fitting.effort import Effort
from undercause.fitting.progress import Progress
from undercause.model.fitted import Model
from undercause.report.summary import summary
from undercause.storage.file import Saved, write_model


class Estimator(Viewing, SidedTransformer, BaseEstimator, ABC):
    __metadata_request__score: ClassVar = SIDE

    n_latents: int | str
    mixing: str
    method: str
    n_restarts: int | str
    max_steps: int | str
    random_state: Any
    n_jobs: int | None
    verbose: bool | str

    @abstractmethod
    def _fit(
        self, data: Data, n_latents: int | None, effort: Effort, progress: Progress
    ) -> tuple[Model, Findings]: ...

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Find the latents and their graph. `y` is ignored."""
        effort = Effort(
            arguments.choice("mixing", self.mixing, ("auto", "linear", "none")),
            arguments.count_or_auto("n_restarts", self.n_restarts, 1),
            arguments.count_or_auto("max_steps", self.max_steps, 1),
            arguments.jobs(self.n_jobs),
            arguments.seed(self.random_state),
            arguments.choice("method", self.method, ("likelihood", "elbo")),
        )
        if effort.method == "elbo" and effort.mixing == "none":
            raise InputError(
                "method='elbo' trains an autoencoder, and mixing='none' leaves it nothing to "
                "learn. Leave out one of the two."
            )
        n_latents = arguments.count_or_auto("n_latents", self.n_latents, 1)
        check_limit("latents", n_latents or 1)
        data, _ = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        check_limit("channels", len(data.channels))
        check_limit("covariates", len(data.covariate_names))
        lags = arguments.count_or_auto("lags", self.lags, 1) or 1 if hasattr(self, "lags") else 0
        pool, audited = pool_of(data, lags), isinstance(X, Data) and X.notes
        doubts = [] if audited else audit(data, pool=pool)
        seen = list(dict.fromkeys([*data.notes, *doubts, *pool.notes]))
        # The matrices are small, and BLAS threads that wait for a busy core slow them badly.
        with Progress(self.verbose) as progress, threadpool_limits(1):
            if data.is_video:
                model, findings = self._fit_video(data, n_latents, lags, effort, progress)
            else:
                model, findings = self._fit(pool.data, n_latents, effort, progress)
        for note in findings.notes:
            warnings.warn(note, FitWarning, stacklevel=2)
        facts = findings.facts | {"read_options": data.read_options, "seed": effort.seed}
        if pool.rows is not None:
            facts |= {"rows": len(data), "pooled_rows": len(pool.rows), "sequences": pool.sequences}
        self._keep(model, replace(findings, facts=facts, notes=seen + findings.notes))
        return self

    def _fit_video(
        self, data: Data, n_latents: int | None, lags: int, effort: Effort, progress: Progress
    ) -> tuple[Model, Findings]:
        frames, size = video.reduce_frames(data, n_latents, lags, effort, progress)
        effort = replace(effort, video=data.values)
        model, findings = self._fit(frames.table(data), size.number, effort, progress)
        model = replace(model, frames=model.frames or frames)
        return model, video.in_pixels(model, findings, data, size)

    def _keep(self, model: Model, findings: Findings) -> None:
        self._model, self._findings = model, findings
        self.n_features_in_ = (
            int(np.prod(model.frames.shape)) if model.frames else len(model.channels.names)
        )
        self.__dict__.pop("feature_names_in_", None)
        if model.channels.named:
            self.feature_names_in_ = np.array(model.channels.names, dtype=object)
        self.n_latents_, self.lags_ = model.n_latents, model.lags
        self.latent_names_ = list(findings.graph.latents)
        self.domains_ = list(model.sides.domains)
        self.graph_: Graph = findings.graph
        self.diagnosis_: Diagnosis = findings.diagnosis
        self.size_evidence_: pd.DataFrame | None = findings.tables.get("size_evidence")
        self.loadings_: pd.DataFrame = findings.tables["loadings"]
        self.history_: pd.DataFrame = findings.tables["history"]
        self.restarts_: pd.DataFrame = findings.tables["restarts"]
        self.notes_: list[str] = findings.notes
        self.read_options_: dict[str, Any] = findings.facts["read_options"]

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def transform(
        self, X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """The latents, in the layout of `X`. A row with a missing cell comes back as NaN."""
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return layout.restore(streaming.latents(model, data))

    def inverse_transform(self, Z: Any) -> Any:
        """The channels in the user's units, as far as the latents explain them."""
        model = self._fitted()
        data, layout = gather(Z)
        if data.is_video:
            raise InputError("Z holds frames, not latents. Pass what transform returns.")
        if len(data.channels) != model.n_latents and not data.named:
            raise InputError(f"Z has {len(data.channels)} columns, not {model.n_latents} latents.")
        z = align(data, self.latent_names_, named=True)
        return layout.restore(streaming.decoded(model, data, z))

    def score_samples(
        self, X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """Each row's log-density given its past, in the user's units; NaN without a full past."""
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return layout.restore(streaming.log_densities(model, data))

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> float:
        """The mean of `score_samples` over the rows that have one."""
        model = self._fitted()
        data, _ = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return streaming.mean_log_density(model, data, sample_weight)

    def innovations(
        self, X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """Each latent's own noise, with mean 0 and variance 1 on the training data."""
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return layout.restore(streaming.innovations(model, data))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The latents' names."""
        self._fitted()
        return np.array(self.latent_names_, dtype=object)

    def summary(self) -> str:
        """A page of text on what the fit found."""
        self._fitted()
        return summary(type(self).__name__, self._findings)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
        """Write the model to one safetensors file, which `undercause.load` opens."""
        saved = Saved(type(self).__name__, self.get_params(), self._fitted(), self._findings)
        write_model(saved, path, overwrite=overwrite)
