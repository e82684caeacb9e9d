"""What a method tells the search for an encoder, and when two fits count as equally good."""

from typing import Protocol, TypeVar

import numpy as np

from undercause.data.windows import block_means
from undercause.nn.flow import Flow
from undercause.training.loop import Run, Task
from undercause.training.progress import Tick

TIE, CLEAR_GAIN = 0.01, 0.1  # nats a row, for each latent
TIE_ERRORS = 3


class Objective(Protocol):
    """An encoder, with whatever is trained beside it."""

    @property
    def flow(self) -> Flow: ...


T = TypeVar("T", bound=Objective)


class Recipe(Protocol[T]):
    """How to train an encoder. It goes to the workers, so it holds no data."""

    restarts: int = 4  # In the first round.
    extra_rounds: int = 3
    splits: int = 1  # Ways to halve the rows, for the latents' reliability.

    def most_latents(self, rank: int) -> int:
        """How many latents the objective can tell apart, in channels of this rank."""
        return rank

    def steps(self, windows: int, n_latents: int) -> int:
        """The default length of one round of training."""

    def start(self, flow: Flow, task: Task, rng: np.random.Generator) -> T:
        """An objective around a new flow."""

    def train(
        self, model: T, task: Task, steps: int, rng: np.random.Generator, tick: Tick
    ) -> Run[T]:
        """One round. Its scores are the log-densities of the validation rows' codes."""

    def distance(self, a: np.ndarray, b: np.ndarray) -> float:
        """How far two fits' latents, rows × latents, are apart. Up to 1 they count as the same."""


def usual_steps(windows: int, n_latents: int, growth: float) -> int:
    base = np.interp(np.log10(windows), [2, 3, 4, 5], [400, 1_500, 2_500, 4_000])
    return int(round(base * max(1.0, n_latents / 8) ** growth, -2))


def scores_tie(best: np.ndarray, other: np.ndarray, n_latents: int) -> bool:
    """Whether `other` is as good as `best`, within the tolerance or the noise of the comparison."""
    gaps = block_means(best - other)
    error = gaps.std() / np.sqrt(max(len(gaps) - 1, 1))
    return bool(gaps.mean() <= max(TIE * n_latents, TIE_ERRORS * error))
