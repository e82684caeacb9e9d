"""The two parts of a model: `p(x, z) = p(z | past of z, domain) p(x | z)`.

Both work on standardised values, in NumPy, with the row as the last axis.
"""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float

from undercause.data.alignment import Aligned, align_channels, in_own_columns
from undercause.data.channels import Channels
from undercause.data.container import Data
from undercause.data.windows import Rows, Windows
from undercause.model.recurrence import Recurrence
from undercause.nn.arrays import Array

Latents = Float[Array, "latent row"]
Values = Float[Array, "channel row"]


class Prior(Protocol):
    """A structural causal model of the latents: `z_i = f_i(parents, domain, ε_i)`.

    To implement one, write a frozen dataclass or an Equinox module of arrays with these members.
    `from_noise` must undo `noise_and_log_prob`, and the effects within a step must form no
    cycle. Return it from `Method.prior`, and name it in `Method.kinds` so that it is
    saved. Scores, samples, counterfactuals and alarms then need nothing more.
    """

    sequential: ClassVar[bool]  # Whether rows are steps in time, or independent draws.

    @property
    def n_domains(self) -> int:
        """With regimes, each domain in each regime is one to the prior; see `Model.conditions`."""

    @property
    def weights(self) -> Float[Array, "domain source target"] | None:
        """The same-step effects, if they are linear."""

    @property
    def fewest_rows(self) -> int:
        """How many rows `adapted` needs."""

    def conditional(self, windows: Windows) -> tuple[Latents, Latents]:
        """Each latent's location and log scale, given its parents."""

    def noise_and_log_prob(self, windows: Windows) -> tuple[Latents, Latents]:
        """Each latent's `ε`, and its log-density given its parents."""

    def sample_noise(
        self, steps: int, runs: int, rng: np.random.Generator
    ) -> Float[Array, "step latent run"]: ...

    def from_noise(self, windows: Windows, noise: Latents, held: Latents) -> Latents:
        """The latents that this noise gives, but for those that are `held` at other than NaN."""

    def adapted(self, rows: Rows, ends: np.ndarray, adjacency: np.ndarray) -> Self:
        """The prior with one more domain, learned from the latents' windows that end at `ends`.
        The `rows` have their regimes in place of domains."""


class Encoded(NamedTuple):
    """`log p(x) = log p(latents) + log_det + residual`, for each window's newest row."""

    latents: Windows
    log_det: Float[Array, " row"]
    residual: Float[Array, " row"]


class Observation(Protocol):
    """How latents become channels: `p(x | z)`.

    To implement one, subclass this in a frozen dataclass and write the members that have no body
    here, and if the sensors have noise, `clean` and `draw_clean`. The last six convert between the
    user's rows and the modelled channels; they suit a table, so override them only for other data,
    as video does. Build it in `assemble`, and give it a kind in `storage/schema.py`.
    """

    channels: Channels

    @property
    def n_residual(self) -> int:
        """How many directions of the channels no latent covers."""

    def encode(self, x: Values) -> Latents: ...

    def decode(self, z: Latents) -> Values: ...

    def log_prob(self, windows: Windows) -> Iterable[Encoded]:
        """From windows of channels. Where the latents are unsure there are several draws of them,
        and the density is the mean of theirs."""

    def mean(self, windows: Windows, z: Latents) -> Values:
        """The newest row's expected channels, given its past and these latents for it."""

    def sample(
        self,
        z: Float[Array, "reach+steps latent run"],
        past: Float[Array, "reach variable run"] | None,
        covariates: Float[Array, "steps input run"],
        domains: np.ndarray,
        stride: int,
        rng: np.random.Generator,
    ) -> Float[Array, "steps channel run"]:
        """Channels for the steps after the `clean` values `past`, oldest first, or from rest."""

    def smooth(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The `clean` values and the channels that are expected, given all the rows of a run."""

    @property
    def clean(self) -> "Observation":
        """The observation of what the sensors read, which the latents give exactly."""
        return self

    def draw_clean(self, rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of those values, `[row, variable, draw]`, given all the rows of a run."""
        return np.broadcast_to(rows.values[..., None], (*rows.values.shape, count))

    def counterfactual(
        self, recurrence: Recurrence, z: np.ndarray, moved: np.ndarray, shifts: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """How the rows change if the `moved` ones have the latents `z`, rows × latents, and all
        keep their noise. Also how each row's residual shifts, which for the first rows may be
        given, and whether anything was clipped."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one of the user's rows."""
        return (len(self.channels.names),)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the channels; none if they mean nothing to the user."""
        return self.channels.names

    def aligned(self, data: Data, who: str) -> Aligned:
        return align_channels(data, self.channels, who)

    def restore(self, x: np.ndarray) -> np.ndarray:
        """The user's rows, from modelled channels along the last axis."""
        return self.channels.restore(x)

    def in_own_form(self, data: Data, x: np.ndarray) -> np.ndarray:
        """As `restore`, in the columns and units of `data`; NaN in a column that it lacks."""
        return in_own_columns(data, self.channels, self.restore(x), np.nan)

    def changed(self, data: Data, x: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The user's rows, after their modelled channels `x`, rows × channels, change so much."""
        return data.values[:] + in_own_columns(data, self.channels, self.channels.moves(change))
