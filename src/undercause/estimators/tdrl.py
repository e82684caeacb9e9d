"""TDRL: latents that cause each other over time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undercause.analysis.findings import Findings
from undercause.analysis.lags import choose_lags
from undercause.analysis.temporal_edges import MIN_STRENGTH
from undercause.data.container import Data
from undercause.data.inputs import gather
from undercause.errors import InputError
from undercause.estimators import arguments, forecasting, scenario
from undercause.estimators.assembly import with_choices
from undercause.estimators.queries import CausalEstimator
from undercause.estimators.temporal_fit import TemporalSettings, finish_temporal
from undercause.estimators.variational_fit import temporal_bounds
from undercause.fitting.effort import Effort
from undercause.fitting.prepare import prepare
from undercause.fitting.progress import Progress
from undercause.fitting.recipes import temporal_recipe
from undercause.fitting.restarts import run_restarts
from undercause.fitting.size import Size, size_of
from undercause.model.fitted import Model
from undercause.model.forecast import Forecast


class TDRL(CausalEstimator):
    """Find the latents behind a time series, and the lagged causal graph among them.

    The channels are taken to be an invertible mixture of latents that are independent given their
    past and their domain.

    Args:
        n_latents: How many latents to find, of all roles; "auto" chooses.
        lags: How many past steps act on the present; "auto" chooses.
        n_changing: How many latents' dynamics may differ by domain; "auto" lets all of them.
        n_observation: How many latents depend on the domain alone.
        min_strength: The weakest edge to accept, in nats a row; None means 0.05.
        mixing: "auto" for any invertible mixture, "linear", or "none" for the channels themselves.
        method: "likelihood", or "elbo" for the paper's own, slower and less exact, recipe.
        n_restarts: Fits from different starts; "auto" adds more while the best ones disagree.
        max_steps: Training steps for each restart; "auto" adds more while the best ones disagree.
        random_state: The seed.
        n_jobs: How many restarts run at once, each in a process; -1 is one for each core.
        verbose: Whether to show progress; "auto" does on a terminal or in a notebook.
    """

    def __init__(
        self,
        n_latents: int | str = "auto",
        *,
        lags: int | str = 2,
        n_changing: int | str = "auto",
        n_observation: int = 0,
        min_strength: float | None = None,
        mixing: str = "auto",
        method: str = "likelihood",
        n_restarts: int | str = "auto",
        max_steps: int | str = "auto",
        random_state: Any = None,
        n_jobs: int | None = -1,
        verbose: bool | str = "auto",
    ) -> None:
        self.n_latents = n_latents
        self.lags = lags
        self.n_changing = n_changing
        self.n_observation = n_observation
        self.min_strength = min_strength
        self.mixing = mixing
        self.method = method
        self.n_restarts = n_restarts
        self.max_steps = max_steps
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(
        self, data: Data, n_latents: int | None, effort: Effort, progress: Progress
    ) -> tuple[Model, Findings]:
        settings = TemporalSettings(
            arguments.count_or_auto("n_changing", self.n_changing, 0),
            arguments.count("n_observation", self.n_observation, 0),
            arguments.floor("min_strength", self.min_strength, MIN_STRENGTH),
        )
        given_lags = arguments.count_or_auto("lags", self.lags, 1)
        prepared = prepare(data, given_lags or 1)
        size = size_of(n_latents, prepared, temporal_recipe(prepared, effort), effort, progress)
        n = size.number
        special = (settings.n_changing or 0) + settings.n_observation
        if special > n:
            raise InputError(
                f"n_changing={self.n_changing!r} and n_observation={self.n_observation} ask for "
                f"more than the {n} latents that there are in all."
            )
        if special and prepared.sides.n_domains == 1:
            prepared.notes.append(
                "Changing or observation latents were asked for, but the data have one domain. "
                "Label the conditions with domains=."
            )
        lags = Size(prepared.lags)
        if given_lags is None:
            lags = choose_lags(data, prepared, n, settings.min_strength, effort, progress)
            prepared = replace(prepare(data, lags.number), notes=prepared.notes)
        if effort.method == "elbo":
            prepared, search = temporal_bounds(prepared, n, settings, effort, progress)
        else:
            search = run_restarts(prepared, n, temporal_recipe(prepared, effort), effort, progress)
        model, findings = finish_temporal(prepared, search, settings, effort, progress)
        return model, with_choices(findings, prepared, size_evidence=size, lag_evidence=lags)

    def _keep(self, model: Model, findings: Findings) -> None:
        super()._keep(model, findings)
        self.domain_vectors_: pd.DataFrame = findings.tables["domain_vectors"]
        self.lag_evidence_: pd.DataFrame | None = findings.tables.get("lag_evidence")

    def forecast(
        self,
        history: Any,
        steps: int,
        *,
        domain: Any = None,
        covariates: Any = None,
        do: Any = None,
        n_samples: int = 200,
        random_state: Any = None,
    ) -> Forecast:
        """Possible futures of the last sequence in `history`.

        `covariates` cover the history and the steps. `do` is as in `sample`, with an entry for each
        step. Without a known domain, each future takes one by how well it explains the history.
        """
        model = self._fitted()
        held = scenario.interventions(do, self._findings, arguments.count("steps", steps, 1))
        count = arguments.count("n_samples", n_samples, 1)
        rng = np.random.default_rng(arguments.seed(random_state))
        return forecasting.forecast(model, gather(history)[0], domain, covariates, held, count, rng)
