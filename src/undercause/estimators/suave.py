"""SuaVE: latents that cause each other within a step, by weights that differ between domains."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undercause.analysis.findings import Findings
from undercause.analysis.same_step_edges import MIN_STRENGTH
from undercause.data.checks import as_numbers
from undercause.data.container import Data
from undercause.errors import InputError, listing
from undercause.estimators import arguments
from undercause.estimators.assembly import with_choices
from undercause.estimators.queries import CausalEstimator
from undercause.estimators.variational_fit import WEIGHT_THRESHOLD, fit_triangular
from undercause.estimators.weight_variant_fit import fit_weight_variant
from undercause.fitting.anchoring import Anchor, large_domains
from undercause.fitting.bins import binned
from undercause.fitting.effort import Effort
from undercause.fitting.moments import fewest_rows
from undercause.fitting.prepare import Prepared, prepare
from undercause.fitting.progress import Progress
from undercause.fitting.recipes import GaussianRecipe
from undercause.fitting.size import size_of
from undercause.model.fitted import Model
from undercause.model.smoother import weights_at


class SuaVE(CausalEstimator):
    """Find the latents behind rows from several domains, and their same-step causal graph.

    The channels are taken to be an invertible mixture of latents that act on each other linearly,
    with Gaussian noise, and whose mechanisms change independently between domains. The latents come
    in causal order. To be pinned down they need an anchor: a `reference` domain, or `covariates` at
    whose zero the weights vanish.

    Args:
        n_latents: How many latents to find.
        reference: The label of a domain in which the latents do not act on each other.
        min_strength: The weakest edge to accept, in nats a row; None means 0.02. With
            method="elbo" it is the smallest weight instead, and None means 0.1.

    The other arguments are those of `TDRL`.
    """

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

    def _fit(
        self, data: Data, n_latents: int | None, effort: Effort, progress: Progress
    ) -> tuple[Model, Findings]:
        fit, usual = (fit_weight_variant, MIN_STRENGTH)
        if effort.method == "elbo":
            fit, usual = fit_triangular, WEIGHT_THRESHOLD
        floor = arguments.floor("min_strength", self.min_strength, usual)
        prepared = _prepare(data)
        reference = self._reference(prepared)
        _check_domains(prepared, 1, reference)
        size = size_of(
            n_latents, prepared, GaussianRecipe(prepared.sides.n_domains), effort, progress
        )
        n = size.number
        prepared.notes.extend(_check_domains(prepared, n, reference))
        anchor = _anchor(prepared, reference)
        model, findings = fit(prepared, n, anchor, floor, effort, progress)
        return model, with_choices(findings, prepared, size_evidence=size)

    def _reference(self, prepared: Prepared) -> int | None:
        if self.reference is None:
            return None
        if (
            index := prepared.sides.find(self.reference)
        ) is None or prepared.sides.bins is not None:
            known = "none" if prepared.sides.bins is not None else listing(prepared.sides.domains)
            raise InputError(
                f"reference={self.reference!r} is not a domain. The labels are: {known}."
            )
        return index

    def _keep(self, model: Model, findings: Findings) -> None:
        super()._keep(model, findings)
        self.weights_: np.ndarray = model.prior.weights.copy()
        columns = pd.MultiIndex.from_product([["mean", "variance"], self.latent_names_])
        noise = np.hstack([model.prior.means, model.prior.variances])
        self.noise_ = pd.DataFrame(noise, pd.Index(self.domains_, name="domain"), columns)

    def weights_at(self, u: Any) -> np.ndarray:
        """The weights `[source, target]` at covariates `u`; for several points, one for each."""
        sides, places = self._fitted().sides, self._findings.facts["places"]
        if places is None:
            raise InputError("weights_at needs a model fitted with covariates=. See weights_.")
        u, count = as_numbers(np.atleast_1d(u), "u").reshape(np.shape(u)), len(sides.covariates)
        single = u.size == count and u.ndim < 2
        if not (single or count == 1 or u.shape[-1:] == (count,)) or not np.isfinite(u).all():
            raise InputError(
                f"u needs {count} finite value(s) a point: {listing(sides.covariates)}."
            )
        at = (u.reshape(-1, count) - sides.centre) / sides.scale
        known = self.weights_[: len(places)]
        weights = weights_at(places, known, -(sides.centre / sides.scale)[None], at)
        return weights[0] if single else weights


def _prepare(data: Data) -> Prepared:
    if data.domains is not None:
        return prepare(data, lags=0)
    if data.covariates is None:
        raise InputError(
            "SuaVE needs rows from several domains, and these have no labels. Give each row's "
            "condition with domain= when reading or domains= when fitting, or give covariates=. "
            "For a single time series, use TDRL."
        )
    data, note = binned(data, data.covariates)
    prepared = prepare(data, lags=0)
    prepared.notes.append(note)
    return replace(prepared, sides=replace(prepared.sides, bins=_places(prepared)))


def _check_domains(prepared: Prepared, n: int, reference: int | None) -> list[str]:
    """Refuse domains that cannot serve, and give a note on those that are too small."""
    labels, large = np.array(prepared.sides.domains), large_domains(prepared, n)
    if len(labels) < 2:
        raise InputError(
            f"All rows are in the one domain {listing(labels)}, and SuaVE learns only from what "
            "differs between domains. Add other conditions, or for a time series use TDRL."
        )
    small, needed = np.delete(labels, large), round(fewest_rows(n) / 0.7)
    shortage = f"too few rows; with {n} latents a domain needs about {needed}."
    if reference is not None and reference not in large:
        raise InputError(f"The reference domain {listing([labels[reference]])} has {shortage}")
    if len(large) < 2:
        raise InputError(
            f"The domains {listing(small)} have {shortage} Merge some, or record more."
        )
    if not len(small):
        return []
    return [
        f"The domain(s) {listing(small)} have {shortage} They have no say in the latents or the "
        "graph, and their weights lean on the other domains'."
    ]


def _places(prepared: Prepared) -> np.ndarray:
    """Each domain's mean standardised covariates."""
    ends = prepared.ends
    table = pd.DataFrame(prepared.rows.covariates[ends])
    return table.groupby(prepared.rows.domains[ends]).mean().to_numpy()


def _anchor(prepared: Prepared, reference: int | None) -> Anchor:
    sides = prepared.sides
    zero = (-sides.centre / sides.scale)[None]
    if not sides.covariates:
        return Anchor(reference, None, zero)
    places = _places(prepared)
    if np.ptp(places, axis=0).max() < 0.5:
        prepared.notes.append(
            "The covariates hardly differ between domains, so they cannot anchor the weights. "
            "To let them make the domains, leave out the labels."
        )
        return Anchor(reference, None, zero)
    gap = np.linalg.norm(places - zero, axis=1).min()
    if gap > 1 and reference is None:
        prepared.notes.append(
            f"The weights are taken to vanish where the covariates are 0, which is {gap:.1f} "
            "standard deviations from the nearest domain. Shift them, or record nearer to 0."
        )
    return Anchor(reference, places, zero)
