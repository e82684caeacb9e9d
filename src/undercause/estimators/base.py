"""What every estimator offers, on top of a fitted model and its findings."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from threadpoolctl import threadpool_limits

from undercause.data.alignment import align
from undercause.data.audit import audit
from undercause.data.container import Data
from undercause.data.inputs import gather, like_input
from undercause.data.limits import check_limit
from undercause.data.subsample import subsample_of
from undercause.data.wild import without_wild_cells
from undercause.diagnostics.findings import Findings
from undercause.errors import FitWarning, InputError
from undercause.estimators import arguments, cleaning, comparing, scenario, streaming
from undercause.estimators.monitor import Monitor
from undercause.files import destination, write_atomically
from undercause.methods.base import Method
from undercause.methods.fit import fit
from undercause.model.fitted import Model
from undercause.report.summary import summary
from undercause.report.words import call
from undercause.storage.file import Saved, write_model
from undercause.training.progress import Progress

SIDE = {"domains": True, "sequences": True, "covariates": True}


class Estimator(TransformerMixin, BaseEstimator, ABC):
    """A subclass keeps its arguments, and builds its `Method` from them."""

    __metadata_request__fit: ClassVar = SIDE
    __metadata_request__transform: ClassVar = SIDE
    __metadata_request__score: ClassVar = SIDE

    _method_type: ClassVar[type[Method]]
    _model: Model | None = None
    random_state: Any = None
    verbose: bool | str = "auto"

    @abstractmethod
    def _method(self) -> Method: ...

    def _labelled(self, data: Data) -> Data:
        """The data with the domains that a fit is to give them."""
        return data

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
        method = self._method()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        if layout.source is not None and layout.source.bad is not None:
            data = data._replace(values=np.where(layout.source.bad[:, None], np.nan, data.values))
        data = self._labelled(data)
        check_limit("channels", len(data.channels))
        check_limit("covariates", len(data.covariate_names))
        subsample, audited = subsample_of(data, method.reach), isinstance(X, Data) and X.notes
        doubts = [] if audited else audit(data, subsample=subsample)
        tame, wild = without_wild_cells(subsample.data, subsample.rows)
        # The matrices are small, and BLAS threads that wait for a busy core slow them badly.
        # Gaussian directions never settle, and need not. Threads cannot each set their own filter.
        unsettled = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        with Progress(self.verbose) as progress, threadpool_limits(1), unsettled:
            model, findings = fit(method, tame, progress)
        findings = replace(findings, notes=[*wild, *findings.notes])
        for note in findings.notes:
            warnings.warn(note, FitWarning, stacklevel=2)
        recording = replace(
            findings.recording,
            rows=len(data),
            read_options=data.read_options,
            positions=data.positions,
        )
        if (rows := subsample.rows) is not None:
            recording = replace(recording, subsampled_rows=len(rows), sequences=subsample.sequences)
        notes = [*dict.fromkeys([*data.notes, *doubts, *subsample.notes]), *findings.notes]
        self._keep(model, replace(findings, recording=recording, notes=notes))
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> Any:
        """`fit`, then `transform` with the same side information."""
        side = {"domains": domains, "sequences": sequences, "covariates": covariates}
        return self.fit(X, **side).transform(X, **side)

    def _keep(self, model: Model, findings: Findings) -> None:
        self._model, self._findings = model, findings
        self.n_features_in_ = prod(model.observation.shape)
        self.__dict__.pop("feature_names_in_", None)
        if model.observation.channels.named:
            self.feature_names_in_ = np.array(model.observation.names, dtype=object)
        self.n_latents_, self.lags_ = model.n_latents, model.lags
        self.latent_names_ = list(findings.graph.latents)
        self.domains_ = list(model.auxiliary.domains)
        self.graph_, self.diagnosis_ = findings.graph, findings.diagnosis
        self.size_evidence_ = findings.evidence("n_latents")
        self.loadings_, self.notes_ = findings.loadings, findings.notes
        self.history_, self.restarts_ = findings.history, findings.restarts
        self.sensors_, names = findings.recording.sensors, list(model.observation.names)
        noise = findings.recording.sensor_noise
        self.sensor_noise_ = pd.Series(
            noise if len(noise) else 0.0, pd.Index(names, name="channel"), name="noise"
        )
        self.read_options_ = findings.recording.read_options

    def _fitted(self) -> Model:
        if self._model is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _found(self) -> Findings:
        self._fitted()
        return self._findings

    def transform(
        self, X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """The latents, in the layout of `X`, each from its own row.

        A row with a missing cell gives NaN, unless over a tenth of the training rows had one.
        """
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return layout.restore(streaming.latents(model, data))

    def smooth(
        self, X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """The latents given all the rows of their sequence, for incomplete rows too."""
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return layout.restore(streaming.smoothed_latents(model, data))

    def impute(
        self, X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """`X`, with each missing cell at its expected value, and the others as they are."""
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return like_input(X, data, layout, streaming.imputed(model, data))

    def correlate(
        self,
        X: Any,
        signals: Any,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> pd.DataFrame:
        """Signals × latents: Pearson's correlations, which show what a latent follows.

        `signals` is a table, a mapping or an array with a value for each row of `X`, or the names
        of signals that `X` has, such as an eye channel.
        """
        model = self._fitted()
        data, _ = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return cleaning.correlations(model, self._findings, data, signals)

    def remove(
        self,
        X: Any,
        latents: Any,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> Any:
        """`X` in its own type, without the part that these latents explain and with all else kept.

        Unlike in `counterfactual`, the other latents stay as they were, even if these act on them.
        """
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return like_input(X, data, layout, cleaning.removed(model, self._findings, data, latents))

    def rename(self, names: Mapping[str, str]) -> Self:
        """A new model whose latents have these names, as in `{"z3": "blink"}`."""
        findings, other = self._found(), clone(self)
        other._keep(self._fitted(), cleaning.renamed(findings, cleaning.new_names(findings, names)))
        return other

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
        return layout.restore(streaming.each_row(model, data, lambda t: t.total))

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
        return layout.restore(streaming.each_row(model, data, lambda t: t.noise, model.n_latents))

    def sample(
        self,
        n_rows: int,
        *,
        domain: Any = None,
        covariates: Any = None,
        do: Any = None,
        random_state: Any = None,
    ) -> np.ndarray:
        """New rows × channels: one sequence from TDRL, or independent rows from SuaVE.

        `do={"z2": 1.5}` holds a latent at a value on the scale of `transform`. The value may be an
        array with an entry for each row, where NaN leaves the latent alone.
        """
        model, count = self._fitted(), arguments.count("n_rows", n_rows, 1)
        scenario.check_size(model, n_rows=count)
        rng = np.random.default_rng(arguments.seed(random_state))
        held = scenario.interventions(do, self._findings, count)
        return model.observation.restore(scenario.sample(model, domain, covariates, held, rng))

    def counterfactual(
        self, X: Any, do: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """What these very rows would have been under `do`, in the layout and columns of `X`."""
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        held = scenario.interventions(do, self._findings, len(data), layout.lengths)
        return layout.restore(streaming.counterfactuals(model, self._findings, data, held))

    def adapt(self, X: Any, *, domain: Any, sequences: Any = None, covariates: Any = None) -> Self:
        """A new model that also knows `domain`, learned from `X`. This one is unchanged."""
        data, _ = gather(X, sequences=sequences, covariates=covariates)
        other = clone(self)
        other._keep(*scenario.adapted(self._fitted(), self._findings, data, domain))
        return other

    def faults(
        self,
        X: Any,
        *,
        false_alarms: float = 0.01,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> pd.DataFrame:
        """A table with a row for each row of `X`: how surprising it is, and why.

        `surprise` is minus `score_samples`. `alarm` is set where it passes the `threshold` that a
        share `false_alarms` of held-out rows passed. `latent` is the one furthest from what was
        expected, or "leftover" for what no latent covers, and `channels` are the three that are.
        Each row is judged alone; `monitor` finds more, since it also pools evidence over time.
        """
        model = self._fitted()
        data, _ = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return pd.concat(
            streaming.fault_tables(model, self._findings, data, false_alarms), ignore_index=True
        )

    def monitor(self, false_alarms: float = 0.01, *, drift: int | None = None) -> Monitor:
        """A new `Monitor`, whose alarms are set off by a share `false_alarms` of normal rows.

        With `drift`, each channel's usual level follows the last so many rows, but never during an
        alarm.
        """
        return Monitor(self._fitted(), self._findings, false_alarms, drift)

    def compare(
        self,
        X: Any,
        baseline: Any = None,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
        on: str = "latents",
    ) -> pd.DataFrame:
        """What differs between each domain of `X` and the `baseline`, which is else the control.

        Each variable has a row for its `level`, its `noise` (the logarithm of a ratio) and its
        `mechanism` (its offset, or its slope on the cause named in `through`). `low` and `high` end
        a 95% interval, and `q_value` controls false discoveries over the table. Rank 1 is the
        variable whose own mechanism changed most. `on="channels"` compares the channels.
        """
        model = self._fitted()
        data, _ = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        data = self._labelled(data) if data.domains is None else data
        return comparing.compare(model, self._findings, data, baseline, on)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The latents' names."""
        return np.array(self._found().graph.latents, dtype=object)

    def summary(self) -> str:
        """A page of text on what the fit found, what can be used, and what to do next."""
        return summary(self._found(), self._method_type.doubts, lambda step: call(self, step))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
        """Write the model to one safetensors file, which `undercause.load` opens."""
        saved = Saved(type(self).__name__, self.get_params(), self._fitted(), self._findings)
        write_model(saved, self._method_type.kinds, path, overwrite)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> None:
        """Write the findings, with the latents and checks of `X`, to one offline HTML file."""
        from undercause.report.page import page  # Only here, since matplotlib is slow to import.

        self._fitted()
        if not isinstance(path, str | os.PathLike):
            raise InputError("report takes the file's name first: report('report.html', X).")
        file = destination(path, "report.html")
        data, _ = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        # A label made from a file's name can hold bytes that are no text.
        write_atomically(file, page(self, self._labelled(data)).encode(errors="replace"))

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """A property as in scikit-learn, so that it is absent under `display="text"`."""
        if self._model is None or get_config()["display"] != "diagram":
            return super()._repr_html_
        from undercause.report.page import card

        return lambda: card(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = tags.input_tags.sparse = True
        return tags
