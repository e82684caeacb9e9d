"""SuaVE: latents that cause each other within a step, by weights that differ between domains."""

from typing import Any, cast

import numpy as np
import pandas as pd

from undercause.data.checks import as_numbers
from undercause.data.container import Data
from undercause.data.limits import check_limit
from undercause.diagnostics.findings import Findings
from undercause.errors import InputError, listing
from undercause.estimators import arguments
from undercause.estimators.base import Estimator
from undercause.methods.base import Method
from undercause.methods.elbo.trainers import TriangularElbo
from undercause.methods.suave.controlled import ControlledSuaVE
from undercause.methods.suave.domains import in_segments
from undercause.methods.suave.edges import MEASURED_MIN_STRENGTH, MIN_STRENGTH, MIN_WEIGHT
from undercause.methods.suave.method import PublishedSuaVE, SuaVEMethod
from undercause.methods.suave.prior import WeightVariantPrior
from undercause.methods.suave.smoother import weights_at
from undercause.model.fitted import Model


class SuaVE(Estimator):
    """Find the latents behind rows from several domains, and their same-step causal graph.

    The channels are taken to be an invertible mixture of latents that act on each other linearly,
    with Gaussian noise, and whose mechanisms change independently between domains. The latents come
    in causal order. To be pinned down they need an anchor: a `control` beside domains that each
    hit a latent, a `reference` domain, or `covariates` at whose zero the weights vanish.

    Parameters
    ----------
    n_latents : int or "auto", default="auto"
        How many latents to find.
    reference : str, int or None, default=None
        The label of a domain in which the latents do not act on each other.
    control : str, int or None, default=None
        The label of the untreated domain. Each other domain changes few mechanisms.
    targets : dict or None, default=None
        With `control`: for some domains, the name of the latent that each hits, or a list of them.
    segments : int or None, default=None
        Cut each recording into so many consecutive domains, for mechanisms that drift over time.
    min_strength : float or None, default=None
        The weakest edge to accept, in nats a row; None means 0.02. With method="elbo" it is the
        smallest weight instead, and None means 0.1.
    forbidden, required : list of (source, target) or None, default=None
        Edges that cannot be, or must be. In a name, `*` stands for any text.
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
    weights_ : ndarray of domains × sources × targets
        Each edge's weight, on the scale of `transform`.
    noise_ : DataFrame
        `noise_["mean"]` and `noise_["variance"]`, each domains × latents.
    targets_ : dict
        With `control`: the latent that each other domain hits; a tuple if several, or else None.
    size_evidence_ : DataFrame or None
        Why "auto" chose the number of latents.
    n_latents_, lags_, latent_names_, domains_, n_features_in_, feature_names_in_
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
    Liu and others (2022). Identifying Weight-Variant Latent Causal Models. arXiv:2208.14153.

    Examples
    --------
    >>> import undercause as uc
    >>> cells = uc.datasets.simulate("trees", anchor="reference", mixing="linear", random_state=0)
    >>> model = uc.SuaVE(3, reference=0, mixing="linear", random_state=0).fit(cells.data)
    >>> model.graph_
    Graph(3 latents, 2 edges)
    >>> model.weights_.shape
    (30, 3, 3)
    """

    _method_type = SuaVEMethod

    def __init__(
        self,
        n_latents: int | str = "auto",
        *,
        reference: str | int | None = None,
        min_strength: float | None = None,
        mixing: str = "auto",
        method: str = "likelihood",
        n_restarts: int | str = "auto",
        max_steps: int | str = "auto",
        random_state: Any = None,
        n_jobs: int | None = -1,
        verbose: bool | str = "auto",
        forbidden: Any = None,
        required: Any = None,
        sensors: str = "auto",
        segments: int | None = None,
        control: str | int | None = None,
        targets: Any = None,
    ) -> None:
        self.n_latents = n_latents
        self.reference = reference
        self.min_strength = min_strength
        self.mixing = mixing
        self.method = method
        self.n_restarts = n_restarts
        self.max_steps = max_steps
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.forbidden = forbidden
        self.required = required
        self.sensors = sensors
        self.segments = segments
        self.control = control
        self.targets = targets

    def _labelled(self, data: Data) -> Data:
        if self.segments is None:
            return data
        check_limit("domains", count := arguments.count("segments", self.segments, 2))
        return in_segments(data, count)

    def _method(self) -> Method:
        settings, known = arguments.fit_settings(self), arguments.knowledge(self)
        elbo, targets = arguments.is_elbo(self.method, settings), arguments.targets(self.targets)
        if self.control is None and self.targets is not None:
            raise InputError("targets= needs control=, the label of the untreated domain.")
        if self.control is not None and (elbo or self.reference is not None):
            other = "method='elbo'" if elbo else "reference=, which is another anchor"
            raise InputError(f"control= cannot be combined with {other}. Leave out one of the two.")
        if elbo:
            floor = arguments.floor("min_strength", self.min_strength, MIN_WEIGHT)
            return PublishedSuaVE(
                settings, self.reference, floor, known, TriangularElbo(self.reference)
            )
        usual = MEASURED_MIN_STRENGTH if settings.mixing == "none" else MIN_STRENGTH
        floor = arguments.floor("min_strength", self.min_strength, usual)
        if self.control is not None:
            return ControlledSuaVE(
                settings, None, floor, known, control=self.control, given=targets
            )
        return SuaVEMethod(settings, self.reference, floor, known)

    def _keep(self, model: Model, findings: Findings) -> None:
        super()._keep(model, findings)
        self.targets_ = {
            label: own[0] if len(own) == 1 else own or None for label, own in findings.targets
        }
        prior = cast(WeightVariantPrior, model.prior)
        self.weights_: np.ndarray = prior.weights.copy()
        columns = pd.MultiIndex.from_product([["mean", "variance"], self.latent_names_])
        noise = np.hstack([prior.means, prior.variances])
        self.noise_ = pd.DataFrame(noise, pd.Index(self.domains_, name="domain"), columns)

    def weights_at(self, u: Any) -> np.ndarray:
        """The weights `[source, target]` at covariates `u`; for several points, one for each."""
        auxiliary = self._fitted().auxiliary
        if (places := auxiliary.places) is None:
            raise InputError("weights_at needs a model fitted with covariates=. See weights_.")
        u, count = as_numbers(np.atleast_1d(u), "u").reshape(np.shape(u)), len(auxiliary.covariates)
        single = u.size == count and u.ndim < 2
        if not (single or count == 1 or u.shape[-1:] == (count,)) or not np.isfinite(u).all():
            raise InputError(
                f"u needs {count} finite value(s) a point: {listing(auxiliary.covariates)}."
            )
        at = auxiliary.scaled(u.reshape(-1, count))
        auxiliary.warn_of_far(auxiliary.far(at))
        weights = weights_at(places, self.weights_[: len(places)], auxiliary.zero, at)
        return weights[0] if single else weights
