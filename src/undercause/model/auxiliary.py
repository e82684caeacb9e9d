"""The auxiliary variables `u` that a model knows: domains and covariates."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from undercause.data.alignment import align_covariates
from undercause.data.channels import FAR
from undercause.data.container import Data
from undercause.data.labels import LabelIndex, label_counts, numbered
from undercause.errors import DataWarning, listing

UNKNOWN = -1


@dataclass(frozen=True)
class Auxiliary:
    """`domains` is empty for a model that was fitted without labels, and has one unnamed domain.

    If the domains were made by binning the covariates, `bins` holds their standardised centres.
    `places` holds each domain's mean standardised covariates, if its mechanisms follow them.
    """

    domains: tuple[str | int, ...]
    covariates: tuple[str, ...]
    covariates_named: bool
    centre: np.ndarray
    scale: np.ndarray
    bins: np.ndarray | None = None
    places: np.ndarray | None = None
    limits: np.ndarray | None = None  # The lowest and highest standardised covariates.
    control: int | None = None
    codes: dict[str, str] = field(default_factory=dict)  # As `Data._codes`.

    @property
    def n_domains(self) -> int:
        return max(len(self.domains), 1)

    @property
    def zero(self) -> np.ndarray:
        """The standardised covariates' origin, as one row."""
        return -(self.centre / self.scale)[None]

    def find(self, label: object) -> int | None:
        return self._index.find(label)

    def codes_of(self, label: object) -> list[str]:
        place = self.find(label)
        return [code for code in self.codes if place is not None and self.find(code) == place]

    def relabelled(self, data: Data) -> Data:
        """With this model's labels for the conditions that came from 0/1 columns. Their names
        depend on which others a file has, and their codes do not."""
        if (
            data.domains is None
            or not data._codes
            or not (self.codes or any(map(self._knows, data._codes)))
        ):
            return data
        names: dict[object, int] = {}
        index, codes = numbered(data.domains, names), {v: k for k, v in data._codes.items()}
        places = [self.find(codes.get(str(name), name)) for name in names]
        own = [
            codes.get(str(name), name) if place is None else self.domains[place]
            for name, place in zip(names, places, strict=True)
        ]
        return data._replace(domains=np.array(own)[index])

    def _knows(self, label: object) -> bool:
        return self.find(label) is not None

    def domain_index(self, labels: np.ndarray | None, covariates: np.ndarray) -> np.ndarray:
        """Each row's place among the known domains or `UNKNOWN`, by its label or nearest bin."""
        if self.bins is not None:
            return KDTree(self.bins).query(np.nan_to_num(covariates))[1]
        fallback = 0 if self.n_domains == 1 else UNKNOWN
        if labels is None:
            return np.full(len(covariates), fallback)
        given: dict[object, int] = {}
        index, places = numbered(labels, given), map(self.find, given)
        return np.array([fallback if place is None else place for place in places], int)[index]

    def leaves_unknown(self, labels: np.ndarray | None) -> bool:
        """Whether any of these rows' domains will be `UNKNOWN`."""
        several = self.n_domains > 1 and self.bins is None
        return several and (labels is None or bool(self._unknown(labels)))

    def warn_of_unknown(self, labels: np.ndarray | None) -> None:
        if labels is not None and self.domains and (unknown := self._unknown(labels)):
            warnings.warn(
                f"The model does not know the domain(s) {listing(unknown)}, and uses the mixture "
                "of those it knows. To learn a new one from a few rows, use adapt.",
                DataWarning,
                stacklevel=3,
            )

    def _unknown(self, labels: np.ndarray) -> list[object]:
        return sorted(label for label in label_counts(labels) if self.find(label) is None)

    @cached_property
    def _index(self) -> LabelIndex:
        return LabelIndex(self.domains, self.codes)

    def far(self, covariates: np.ndarray) -> np.ndarray:
        """Which standardised covariates leave their training range by far, in any of these rows."""
        low, high = self.limits if self.limits is not None else (-FAR, FAR)
        margin = np.maximum(FAR, (high - low) / 2)
        return ((covariates < low - margin) | (covariates > high + margin)).any(axis=0)

    def warn_of_far(self, far: np.ndarray) -> None:
        if far.any():
            warnings.warn(
                f"The covariate(s) {listing(np.array(self.covariates)[far])}: far outside the "
                "training range. Check the units and offsets; the model only guesses there.",
                DataWarning,
                stacklevel=4,
            )

    def standardise(self, data: Data) -> np.ndarray:
        """The data's covariates, rows × covariates."""
        return self.scaled(align_covariates(data, self.covariates, named=self.covariates_named)[:])

    def scaled(self, covariates: np.ndarray) -> np.ndarray:
        return (covariates - self.centre) / self.scale


def auxiliary_of(data: Data, rows: np.ndarray) -> Auxiliary:
    """The domains and covariate scales of these complete rows."""
    labels = () if data.domains is None else tuple(np.unique(data.domains[rows]).tolist())
    values = np.empty((1, 0)) if data.covariates is None else data.covariates[rows].astype(float)
    scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)
    names, centre = tuple(data.covariate_names), values.mean(axis=0)
    limits = (np.stack([values.min(axis=0), values.max(axis=0)]) - centre) / scale
    return Auxiliary(
        labels, names, data.covariates_named, centre, scale, limits=limits, codes=data._codes
    )
