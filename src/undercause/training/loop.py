"""The one training loop. It takes any tree of arrays with a `score(windows)` to maximise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from undercause.data.windows import Rows
from undercause.nn.arrays import to_device
from undercause.training import optimiser
from undercause.training.optimiser import Cosine, Schedule
from undercause.training.programs import advance, own_settings

T = TypeVar("T")

STEPS_PER_CALL = 100
CELLS_PER_CALL = 2**22


@dataclass(frozen=True)
class Task:
    """Rows to learn from: the windows that end at `train`, validated on those at `validation`.

    With `draws`, an objective also gets that many standard normal numbers for each step of a
    window, as `[lag, draw, row]`.
    """

    rows: Rows
    train: np.ndarray
    validation: np.ndarray
    lags: int
    group: int = 1
    batch: int = 256
    draws: int = 0

    def draw(self, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Window ends, steps × batch, with each `group` in a row taken from one domain."""
        picks = rng.integers(len(self.train), size=(steps, max(self.batch // self.group, 1)))
        if self.group == 1:
            return self.train[picks]
        by_domain, first, count = self._domains
        picks = np.repeat(picks, self.group, axis=1)
        return by_domain[first[picks] + rng.integers(count[picks])]

    def batches(self, steps: int, rng: np.random.Generator) -> tuple[tuple, np.ndarray]:
        """The rows of each step's windows, as `[step, lag, row, …]`, and their draws.

        They are cut here rather than on the device, so that a program does not depend on the
        recording's length, and the recording may stay in any form that can be indexed.
        """
        ends = self.draw(steps, rng)
        rows, (values, covariates, domains) = self.rows.history(ends, self.lags), self.rows[:3]
        cut = (values.take(rows, axis=0), covariates.take(rows, axis=0), domains[ends])
        shape = (steps, self.lags + 1, self.draws, ends.shape[1])
        return cut, rng.standard_normal(shape, dtype=np.float32)

    @property
    def steps_per_call(self) -> int:
        if not isinstance(self.rows.values, np.ndarray):
            return 1  # Frames go to convolutions, which on a CPU crawl inside a compiled loop.
        cells = self.batch * (self.lags + 1) * self.rows.values.shape[1]
        return next((k for k in (STEPS_PER_CALL, 20, 5) if k * cells <= CELLS_PER_CALL), 1)

    @cached_property
    def _domains(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        by_domain = self.train[np.argsort(self.rows.domains[self.train], kind="stable")]
        domains = self.rows.domains[by_domain]
        return by_domain, np.searchsorted(domains, domains), np.bincount(domains)[domains]


@dataclass(frozen=True)
class Run(Generic[T]):
    """The best model seen, its held-out scores, and `(step, training, held-out)` along the way."""

    model: T
    scores: np.ndarray
    curve: list[tuple[int, float, float]]


class Diverged(ArithmeticError):
    """Training left the range of floating-point numbers."""


def packed(training: Callable[[], Run]) -> dict[str, np.ndarray]:
    """Train, and give the outcome as plain arrays, which can cross processes and go to disk."""
    try:
        run = training()
    except Diverged as error:
        return {"error": np.array(str(error))}
    return {"model": optimiser.pack(run.model), "scores": run.scores, "curve": np.array(run.curve)}


def unpacked(arrays: dict[str, np.ndarray], like: T) -> Run[T]:
    """The run that `packed` gave these arrays for, whose model has the shape of `like`."""
    if "error" in arrays:
        raise Diverged(str(arrays["error"]))
    curve = [(int(step), float(a), float(b)) for step, a, b in arrays["curve"]]
    return Run(optimiser.unpack(arrays["model"], like), arrays["scores"], curve)


@own_settings()
def train(
    model: T,
    task: Task,
    steps: int,
    rng: np.random.Generator,
    *,
    schedule: Schedule = Cosine(3e-2),
    decay: float | None = None,
    pace: T | None = None,
    validate: Callable[[T], np.ndarray] | None = None,
    tick: Callable[[int], None] = lambda steps: None,
) -> Run[T]:
    """Maximise the model's score, and keep the checkpoint that does best on the held-out rows.

    `pace` has the model's shape, and multiplies the rate of each parameter.
    `validate` gives the held-out scores, where the model's own would not do.
    `tick` hears of each batch of steps, and may raise to stop the run.
    """
    if decay is None:
        decay = float(np.clip(2000 / len(task.train), 0.1, 2.0))
    validate = validate or _own_scores(task)
    vector = optimiser.pack(model)
    carry = to_device((vector, optimiser.init(vector)))
    paces = np.ones(len(vector)) if pace is None else optimiser.pack(pace)
    constants = to_device((paces, decay * optimiser.decay_mask(model), np.array(schedule.adam)))
    size, best, curve, stale = task.steps_per_call, None, [], 0
    for done in range(0, steps, size):
        counts, reached = done + 1 + np.arange(size), min(done + size, steps)
        rates = schedule.rates(counts, steps) * (counts <= steps)
        carry, scores = advance(model, (carry, constants, (*task.batches(size, rng), rates)))
        training = float(np.asarray(scores)[: reached - done].mean())
        if not np.isfinite(training):
            raise Diverged(f"its likelihood was not finite by step {reached}")
        tick(reached - done)
        if schedule.checks(done, reached, steps):
            candidate = optimiser.unpack(np.asarray(carry[0]).astype(float), model)
            with np.errstate(all="ignore"):
                held = validate(candidate)
            curve.append((reached, training, float(held.mean())))
            stale += 1
            if np.isfinite(held).all() and (best is None or held.mean() > best.scores.mean()):
                best, stale = Run(candidate, held, curve), 0
            if stale >= schedule.patience:
                tick(steps - reached)
                break
    if best is None:
        raise Diverged("its held-out likelihood was never finite")
    return best


def _own_scores(task: Task) -> Callable:
    held_out = task.rows.windows(task.validation, task.lags)
    return lambda model: model.score(held_out)
