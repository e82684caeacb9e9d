"""Channels that are read with noise, as counts, or with cells missing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from undercause.data.channels import Channels
from undercause.data.windows import Rows, Windows
from undercause.model.fitted import over_steps
from undercause.model.protocols import Encoded, Latents, Observation, Values
from undercause.model.recurrence import Recurrence
from undercause.nn.arrays import Array
from undercause.observations.flow import FlowObservation
from undercause.observations.state_space import Autoregression, StateSpace

PAIRS = 4  # Of mirrored draws, in a score.


@dataclass(frozen=True)
class NoisyObservation(Observation):
    """The latents give the `states` exactly, and the sensors of the `space` read those.

    A row's density is an integral over its states. The space's Gaussian autoregression `g` solves
    it, and importance sampling puts the model's own prior `p` in its place:
    `p(x_t | past) = g(x_t | past) E[p(s_t | past s) / g(s_t | past s)]`, over `g`'s posterior for
    the window. `steps` are `g` at the model's stride.
    """

    channels: Channels
    space: StateSpace
    steps: tuple[Autoregression, ...]
    states: FlowObservation

    @property
    def n_residual(self) -> int:
        return len(self.space.loadings) - self.space.size + self.states.n_residual

    @property
    def clean(self) -> FlowObservation:
        return self.states

    def _alone(self, x: Values) -> Array:
        """The states of each row, from its own cells."""
        count, known = x.shape[1], self.steps[0].weights.shape[-1] - 1
        rows = Rows(x.T, np.zeros((count, known)), np.full(count, -1), starts=np.arange(count))
        return replace(self.space, orders=self.steps[:1]).smooth(rows).T

    def encode(self, x: Values) -> Latents:
        z = self.states.encode(self._alone(x))
        return np.where(np.isnan(x).all(axis=0), np.nan, z)

    def decode(self, z: Latents) -> Values:
        return self.space.expected(self.states.decode(z).T).T

    def log_prob(self, windows: Windows) -> Iterator[Encoded]:
        space, (steps, _, count) = replace(self.space, orders=self.steps), windows.values.shape
        white = np.random.default_rng(0).standard_normal((steps, space.size, PAIRS))
        white /= np.sqrt((white**2).mean(axis=-1, keepdims=True))
        evidence, draws = np.zeros(count), np.empty((count, steps, space.size, 2 * PAIRS))
        for first in range(0, count, at_once := max(space.rows_at_once // steps, 1)):
            part = slice(first, first + at_once)
            own = Windows(*(array[..., part] for array in windows))
            found, size = space.posterior(rows := _as_runs(own, 0)), len(own.domains)
            evidence[part] = space.log_evidence(rows, found).reshape(size, -1).sum(axis=1)
            if steps > 1:
                before = space.log_evidence(rows := _as_runs(own, 1), space.posterior(rows))
                evidence[part] -= before.reshape(size, -1).sum(axis=1)
            moves = found.deviations(np.tile(np.dstack([white, -white]), (size, 1, 1)))
            draws[part] = (found.mode[..., None] + moves).reshape(size, *draws.shape[1:])
        scale = self.channels.scale[self.channels.kept]
        evidence -= np.log(scale) @ ~np.isnan(windows.values[0])
        rows = _as_runs(windows, 0)
        for draw in np.moveaxis(draws, -1, 0):
            gaussian = space.log_prior(rows, draw.reshape(-1, space.size))[steps - 1 :: steps]
            (exact,) = self.states.log_prob(windows._replace(values=draw.transpose(1, 2, 0)[::-1]))
            yield exact._replace(residual=exact.residual + evidence - gaussian)

    def mean(self, windows: Windows, z: Latents) -> Values:
        states = windows._replace(values=over_steps(self._alone, windows.values))
        return self.space.expected(self.states.mean(states, z).T).T

    def draw_clean(self, rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
        white = rng.standard_normal((len(rows.values), self.space.size, count))
        return self.space.smooth(rows._replace(stride=1), white)

    def smooth(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return (states := self.space.smooth(rows)), self.space.expected(states)

    def sample(
        self,
        z: Array,
        past: Array,
        covariates: Array,
        domains: np.ndarray,
        stride: int,
        rng: np.random.Generator,
    ) -> Array:
        states = self.states.sample(z, past, covariates, domains, stride, rng)
        return self.space.sensors.sample(self.space.drive(states.mT), domains, rng).mT

    def counterfactual(
        self, recurrence: Recurrence, z: np.ndarray, moved: np.ndarray, shifts: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        states = self._alone(recurrence.rows.values.T).T
        recurrence = recurrence._replace(rows=recurrence.rows._replace(values=states))
        change, shifts, clipped = self.states.counterfactual(recurrence, z, moved, shifts)
        return self.space.expected(states + change) - self.space.expected(states), shifts, clipped


def _as_runs(windows: Windows, first_lag: int) -> Rows:
    """Each window as a run of rows, oldest first, and without its lags below this one."""
    steps, _, count = windows.values.shape
    covariates = windows.covariates.reshape(steps, len(windows.covariates) // steps, count)
    steps -= first_lag
    values, covariates = (
        part[first_lag:][::-1].transpose(2, 0, 1).reshape(count * steps, part.shape[1])
        for part in (windows.values, covariates)
    )
    starts = np.repeat(np.arange(count) * steps, steps)
    return Rows(values, covariates, np.repeat(windows.domains, steps), starts=starts)
