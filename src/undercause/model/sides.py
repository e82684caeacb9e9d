"""The domains and covariates that a model knows."""

import warnings
from dataclasses import dataclass

import numpy as np

from undercause.data.container import Data
from undercause.data.inputs import align_covariates
from undercause.errors import DataWarning, listing

UNKNOWN = -1


@dataclass(frozen=True)
class Sides:
    """`domains` is empty for a model that was fitted without labels, and has one unnamed domain."""

    domains: tuple[str | int, ...]
    covariates: tuple[str, ...]
    covariates_named: bool
    centre: np.ndarray
    scale: np.ndarray

    @property
    def n_domains(self) -> int:
        return max(len(self.domains), 1)

    def domain_index(self, labels: np.ndarray | None, rows: int) -> np.ndarray:
        """Each row's place among the known domains, or `UNKNOWN`."""
        fallback = 0 if self.n_domains == 1 else UNKNOWN
        if labels is None or not self.domains:
            return np.full(rows, fallback)
        # Labels are compared as text, since a file cannot tell 3 from "3".
        known = {str(label): place for place, label in enumerate(self.domains)}
        given, index = np.unique(labels, return_inverse=True)
        if unknown := [label for label in given if str(label) not in known]:
            warnings.warn(
                f"The model does not know the domain(s) {listing(unknown)}, and uses the mixture "
                "of those it knows.",
                DataWarning,
                stacklevel=2,
            )
        return np.array([known.get(str(label), fallback) for label in given])[index]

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
