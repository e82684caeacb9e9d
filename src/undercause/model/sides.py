"""The domains and covariates that a model knows."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from undercause.data.container import Data
from undercause.data.inputs import align_covariates
from undercause.errors import DataWarning, listing

UNKNOWN = -1


@dataclass(frozen=True)
class Sides:
    """`domains` is empty for a model that was fitted without labels, and has one unnamed domain.

    If the domains were made by binning the covariates, `bins` holds their standardised centres.
    """

    domains: tuple[str | int, ...]
    covariates: tuple[str, ...]
    covariates_named: bool
    centre: np.ndarray
    scale: np.ndarray
    bins: np.ndarray | None = None

    @property
    def n_domains(self) -> int:
        return max(len(self.domains), 1)

    def find(self, label: object) -> int | None:
        """A label's place. Labels are compared as text, since a file cannot tell 3 from "3"."""
        if isinstance(label, float) and label.is_integer():
            label = int(label)
        known = [str(domain) for domain in self.domains]
        return known.index(str(label)) if str(label) in known else None

    def domain_index(self, labels: np.ndarray | None, rows: int) -> np.ndarray:
        """Each row's place among the known domains, or `UNKNOWN`."""
        fallback = 0 if self.n_domains == 1 else UNKNOWN
        if labels is None or not self.domains:
            return np.full(rows, fallback)
        given, index = np.unique(labels, return_inverse=True)
        places = [self.find(label) for label in given]
        if unknown := [label for label, place in zip(given, places, strict=True) if place is None]:
            warnings.warn(
                f"The model does not know the domain(s) {listing(unknown)}, and uses the mixture "
                "of those it knows. To learn a new one from a few rows, use adapt.",
                DataWarning,
                stacklevel=2,
            )
        return np.array([fallback if place is None else place for place in places])[index]

    def domains_of(self, labels: np.ndarray | None, covariates: np.ndarray) -> np.ndarray:
        """`domain_index`, or the nearest bin to each row's standardised covariates."""
        if self.bins is None:
            return self.domain_index(labels, len(covariates))
        return KDTree(self.bins).query(np.nan_to_num(covariates))[1]

    def standardise(self, data: Data) -> np.ndarray:
        """The data's covariates, rows × covariates."""
        values = align_covariates(data, self.covariates, named=self.covariates_named)
        return (values - self.centre) / self.scale


def sides_of(data: Data, rows: np.ndarray) -> Sides:
    """The domains and covariate scales of these complete rows."""
    labels = () if data.domains is None else tuple(np.unique(data.domains[rows]).tolist())
    values = np.empty((1, 0)) if data.covariates is None else data.covariates[rows].astype(float)
    scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)
    names = tuple(data.covariate_names)
    return Sides(labels, names, data.covariates_named, values.mean(axis=0), scale)
