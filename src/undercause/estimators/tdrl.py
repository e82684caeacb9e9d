"""TDRL: latents that cause each other over time."""

from typing import Any

import numpy as np
import pandas as pd

from undercause.data.inputs import gather
from undercause.data.limits import check_limit
from undercause.diagnostics.findings import Findings
from undercause.errors import InputError
from undercause.estimators import arguments, futures, scenario
from undercause.estimators.base import Estimator
from undercause.inference.regimes import likeliest_regimes, regime_probabilities
from undercause.methods.elbo.trainers import TemporalElbo
from undercause.methods.tdrl.method import PublishedTDRL, TDRLMethod
from undercause.model.fitted import Model
from undercause.model.rollout import Forecast
from undercause.model.stream import Stream


class TDRL(Estimator):
    """Find the latents behind a time series, and the causal graph among them.

    The channels are taken to be an invertible mixture of latents that are each driven by its
    parents, its domain and a noise of its own.

    Parameters
    ----------
    n_latents : int or "auto", default="auto"
        How many latents to find, of all roles.
    lags : int or "auto", default=2
        How many past steps act on the present.
    stride : int or "auto", default="auto"
        The rows between steps. "auto" takes 1 unless the signals are oversampled.
    context : int, default=0
        A row's latents also read so many rows on each side, and can then outnumber the channels.
    regimes : int, "auto" or None, default=None
        Find so many unlabelled regimes, between which the mechanisms switch within a sequence.
    n_changing : int or "auto", default="auto"
        How many latents' dynamics may differ by domain; "auto" lets all of them.
    n_observation : int, default=0
        How many latents depend on the domain alone.
    min_strength : float or None, default=None
        The weakest edge to accept, in nats a row. None means 0.02 among latents; among measured
        variables it leaves the choice to the tests, as far as the model fits.
    same_step : bool, default=True
        Whether latents may act on each other within a step. False is the paper's assumption.
    forbidden, required : list of (source, target) or None, default=None
        Edges that cannot be, or must be, at some lag. In a name, `*` stands for any text.
    sensors : {"auto", "exact", "noisy", "counts"}, default="auto"
        Whether the channels have noise of their own, each at its own level, or are counts.
    mixing : {"auto", "linear", "none"}, default="auto"
        Any invertible mixture, a linear one, or the channels themselves as the variables.
    method : {"likelihood", "elbo"}, default="likelihood"
        "elbo" is the paper's own recipe, which is slower and less exact.
    n_restarts, max_steps : int or "auto", default="auto"
        Fits from different starts, and the steps of each. "auto" adds more while they disagree.
    random_state : int, Generator or None, default=None
        The seed.
    n_jobs : int, default=-1
        How many restarts run at once; -1 is one for each core.
    verbose : bool or "auto", default="auto"
        Whether to show progress; "auto" does on a terminal or in a notebook.

    Attributes
    ----------
    graph_ : Graph
        The accepted edges, with their strengths and p-values.
    diagnosis_ : Diagnosis
        Whether each latent can be believed, and how its mechanism differs between domains.
    loadings_ : DataFrame of channels × latents
        A channel's mean move, in its standard deviations, per unit of a latent.
    domain_vectors_ : DataFrame of domains × factors
        Each domain's place along the main directions in which the mechanisms differ.
    n_regimes_, regimes_ : int, DataFrame
        The regimes' number; and each one's share of the rows, mean stay in rows, and reliability.
    regime_transitions_ : ndarray of regimes × regimes
        The chance of each regime (a column) in the row after a row of each.
    regime_graphs_ : list of Graph
        The edges that hold in each regime, with their signs and strengths there.
    size_evidence_, lag_evidence_, regime_evidence_ : DataFrame or None
        Why "auto" chose the number of latents, of lags or of regimes.
    forecast_skill_ : DataFrame or None
        Held-out errors of forecasts so many steps ahead, beside two baselines', and the causal
        model's share in them.
    n_latents_, lags_, stride_, latent_names_, domains_, n_features_in_, feature_names_in_
        What the fit has. The last is there only if the channels had names.
    sensors_ : str
        The kind of sensors that the model has.
    sensor_noise_ : Series
        The standard deviation of each channel's own noise, in its units; 0 for exact sensors.
    restarts_, history_ : DataFrame
        Each restart, the chosen one first, and the training curves.
    notes_, read_options_
        Everything that was noted on the way, and how the files were read.

    References
    ----------
    Yao, Chen and Zhang (2022). Temporally Disentangled Representation Learning. NeurIPS.

    Examples
    --------
    >>> import undercause as uc
    >>> truth = uc.datasets.simulate("trajectories", n_latents=3, mixing="linear", random_state=0)
    >>> model = uc.TDRL(3, mixing="linear", random_state=0).fit(truth.data)
    >>> model.diagnosis_
    Diagnosis(3 identified)
    >>> model.forecast(truth.data, 10, do={"z0": 1.5})
    Forecast(200 samples, 10 steps, 3 channels)
    """

    _method_type = TDRLMethod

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
        stride: int | str = "auto",
        context: int = 0,
        same_step: bool = True,
        forbidden: Any = None,
        required: Any = None,
        sensors: str = "auto",
        regimes: int | str | None = None,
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
        self.stride = stride
        self.context = context
        self.same_step = same_step
        self.forbidden = forbidden
        self.required = required
        self.sensors = sensors
        self.regimes = regimes

    def _method(self) -> TDRLMethod:
        settings = arguments.fit_settings(self)
        lags = arguments.count_or_auto("lags", self.lags, 1)
        n_changing = arguments.count_or_auto("n_changing", self.n_changing, 0)
        n_observation = arguments.count("n_observation", self.n_observation, 0)
        floor = arguments.floor("min_strength", self.min_strength, None)
        edges = (floor, arguments.switch("same_step", self.same_step), arguments.knowledge(self))
        elbo = arguments.is_elbo(self.method, settings)
        stride = arguments.count_or_auto("stride", self.stride, 1)
        context = arguments.count("context", self.context, 0)
        if context and (elbo or settings.mixing == "none"):
            other = "method='elbo'" if elbo else "mixing='none'"
            raise InputError(
                f"context={context} cannot be combined with {other}, which takes a row's latents "
                "from that row alone. Leave out one of the two."
            )
        regimes = 1 if self.regimes is None else arguments.count_or_auto("regimes", self.regimes, 1)
        check_limit("regimes", regimes or 1)
        if elbo and regimes != 1:
            raise InputError(
                f"regimes={self.regimes!r} cannot be combined with method='elbo', the paper's "
                "recipe, which needs the conditions labelled. Leave out one of the two."
            )
        if elbo:  # The paper's recipe has no stride, unless the user asks for one.
            steps, trainer = (lags, stride or 1, 0), TemporalElbo(n_changing, n_observation)
            return PublishedTDRL(settings, *steps, n_changing, n_observation, *edges, trainer)
        return TDRLMethod(
            settings, lags, stride, context, n_changing, n_observation, *edges, n_regimes=regimes
        )

    def _keep(self, model: Model, findings: Findings) -> None:
        super()._keep(model, findings)
        self.stride_, self.domain_vectors_ = model.stride, findings.domain_vectors
        self.lag_evidence_, self.regime_evidence_ = map(findings.evidence, ("lags", "regimes"))
        self.forecast_skill_ = findings.forecaster.skill if findings.forecaster else None
        self.n_regimes_, self.regime_graphs_ = model.n_regimes, [findings.graph]
        self.regime_transitions_ = np.ones((1, 1))
        self.regimes_ = pd.DataFrame(
            {"share": 1.0, "dwell": np.inf, "reliability": 1.0}, pd.RangeIndex(1, name="regime")
        )
        if found := findings.regimes:
            self.regimes_, self.regime_graphs_ = found.table, list(found.graphs)
            self.regime_transitions_ = found.transitions.to_numpy(copy=True)

    def regime_probabilities(
        self, X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """Each regime's probability in each row, given all the rows of its sequence."""
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return layout.restore(regime_probabilities(Stream(model, data)))

    def predict_regimes(
        self, X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """The number of each row's likeliest regime, in the layout of `X`."""
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return layout.restore(likeliest_regimes(Stream(model, data)))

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

        The causal model is blended with linear predictors as held-out rows advised, and some of
        those read up to 400 rows. With `do`, each future is the counterfactual of one without it.

        `covariates` cover the history and the steps. `do` is as in `sample`, with an entry for each
        step. Without a known domain, each future takes one by how well it explains the history.
        Each draws its own switches of regime, unless `domain` names one to stay in.
        """
        model, count = self._fitted(), arguments.count("n_samples", n_samples, 1)
        scenario.check_size(model, steps=arguments.count("steps", steps, 1), n_samples=count)
        held = scenario.interventions(do, self._findings, steps)
        rng = np.random.default_rng(arguments.seed(random_state))
        data = gather(history)[0]
        return futures.forecast(model, self._findings, data, domain, covariates, held, count, rng)
