"""What a method must say for `fit` to run it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol, TypeVar

import numpy as np

from undercause.data.container import Data
from undercause.diagnostics.advice import Advice
from undercause.diagnostics.findings import Findings
from undercause.diagnostics.significance import EdgeEvidence
from undercause.diagnostics.verdicts import Doubt, Evidence
from undercause.errors import InputError
from undercause.methods.advice import Case
from undercause.model.fitted import Model
from undercause.model.protocols import Prior
from undercause.model.regimes import Regimes
from undercause.nn.flow import Flow
from undercause.training.prepare import Prepared, prepare
from undercause.training.progress import Progress
from undercause.training.recipe import Recipe
from undercause.training.restarts import Search
from undercause.training.settings import FitSettings
from undercause.training.trainer import Trainer

Kinds = Mapping[str, tuple[type, str]]  # As in `storage/schema.py`.


@dataclass(frozen=True)
class Identified:
    """The latents, as a `flow` of the best restart's codes. A method may subclass it, to hand more
    from one of its stages to the next."""

    search: Search
    flow: Flow

    @property
    def prepared(self) -> Prepared:
        return self.search.prepared

    @cached_property
    def latents(self) -> np.ndarray:
        """Rows × latents."""
        return self.flow.forward(self.search.best.view.codes.T)[0].T


T = TypeVar("T", bound=Identified)


class Method(Protocol[T]):
    """The stages in which one paper differs from another, in the order in which `fit` calls them.

    To implement one, subclass this in a frozen dataclass that holds settings and no data, and write
    the members that have no body here. Then subclass `Estimator`, whose arguments build it, and
    add that class to `estimators/registry.py`. `tests/methods/test_third_method.py` is a whole
    example.
    """

    name: ClassVar[str]
    doubts: ClassVar[Mapping[str, Doubt]]  # Those of its checks, in the order to tell them.
    kinds: ClassVar[Kinds]  # The classes in its prior, with their names in a model file.
    settings: FitSettings
    trainer: Trainer = Trainer()

    @property
    def lags(self) -> int:
        """The fewest earlier rows that a row needs."""
        return 0

    @property
    def reach(self) -> int:
        """The fewest earlier rows that its history spans."""
        return self.lags

    @property
    def observation_latents(self) -> int:
        """How many latents are to describe how a domain is seen, and nothing in it."""
        return 0

    def check_video(self) -> None:
        """Refuse the settings that frames cannot have."""
        if self.settings.mixing == "none":
            raise InputError(
                "mixing='none' would make each pixel a latent. Leave it out for video."
            )

    def prepare(self, data: Data) -> Prepared:
        """Standardise and split the data, or refuse them."""
        return prepare(data, self.lags)

    def screen(self, prepared: Prepared) -> Prepared:
        """Set aside the rows that are to have no say in the latents."""
        return prepared

    def recipe(self, prepared: Prepared) -> Recipe:
        """The encoder's objective."""

    def with_sensors(self, prepared: Prepared, progress: Progress) -> Prepared:
        return self.trainer.with_sensors(prepared, self.settings, progress)

    def settle(self, prepared: Prepared, progress: Progress) -> Prepared:
        """Make the checks and choices that need the number of latents."""
        return prepared

    def search(self, prepared: Prepared, progress: Progress) -> Search:
        """Train encoders on the rows, and rank them."""
        return self.trainer.search(prepared, self.recipe(prepared), self.settings, progress)

    def identify(self, search: Search, progress: Progress) -> T:
        """Single out the latents, standardised and in order, from the trained encoders."""

    def latents(self, search: Search, rows: np.ndarray, progress: Progress) -> np.ndarray:
        """Rows × latents in any order and scale. Override it if that is cheaper than `identify`."""
        return self.identify(search, progress).latents[rows]

    def names(self, found: T) -> tuple[str, ...]:
        """Of the latents: numbers, or the channels' names if the latents are those."""
        names = names_of(found.prepared, self.settings.mixing)
        own = np.abs(found.flow.unmixing.weight).argmax(axis=1)
        return tuple(names[j] for j in own) if self.settings.mixing == "none" else names

    def edges(self, found: T) -> EdgeEvidence: ...

    def prior(self, found: T, edges: EdgeEvidence, progress: Progress) -> Prior:
        """The final prior, in which each latent sees only its parents."""

    def regimes(self, found: T, prior: Prior) -> Regimes | None:
        """The chain that switches between that prior's mechanisms, if there is one."""
        return None

    def unseen(self, found: T, edges: EdgeEvidence, prior: Prior) -> Prior:
        """That prior as it would be without the test rows, if it was fitted on them too."""
        return prior

    def check(self, found: T, edges: EdgeEvidence, model: Model) -> Evidence:
        """The evidence for the verdicts, none of which needs the truth."""

    def conclude(self, found: T, findings: Findings) -> Findings:
        """The findings, with any that only this method has."""
        return findings

    def advise(self, case: Case) -> Iterable[Advice]:
        """Settings that would answer any doubts, the surest first."""
        return ()


def names_of(prepared: Prepared, mixing: str) -> tuple[str, ...]:
    """Of the latents, in the order of the channels if those are they."""
    if mixing == "none":
        return tuple(prepared.channels.names[j] for j in prepared.channels.kept)
    return tuple(f"z{i}" for i in range(prepared.n_latents))
