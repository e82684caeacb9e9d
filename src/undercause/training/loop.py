"""The one training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock
from typing import Any, Generic, TypeVar

import jax
import numpy as np

from undercause.data.windows import Rows
from undercause.networks.arrays import Array, to_device
from undercause.training import optimiser
from undercause.training.objectives import Objective

T = TypeVar("T", bound=Objective)

BATCH = 256
STEPS_PER_CALL = 100
CHECKS = 10
SMALLEST_POOL = 2**16


@dataclass(frozen=True)
class Task:
    """Rows to learn from: the windows that end at `train`, judged by those that end at `choose`."""

    rows: Rows
    train: np.ndarray
    choose: np.ndarray
    lags: int
    group: int = 1

    def draw(self, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Window ends, steps × batch, with each `group` in a row taken from one domain."""
        picks = rng.integers(len(self.train), size=(steps, max(BATCH // self.group, 1)))
        if self.group == 1:
            return self.train[picks]
        by_domain, first, count = self._domains
        picks = np.repeat(picks, self.group, axis=1)
        return by_domain[first[picks] + rng.integers(count[picks])]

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


def train(
    model: T,
    task: Task,
    steps: int,
    rng: np.random.Generator,
    *,
    rate: float = 3e-2,
    decay: float | None = None,
    judge: Callable[[T], np.ndarray] | None = None,
    tick: Callable[[int], None] = lambda steps: None,
) -> Run[T]:
    """Maximise the model's score, with warm-up and cosine decay of the rate.

    `judge` gives the held-out scores, where the model's own would not do.
    `tick` hears of each batch of steps, and may raise to stop the run.
    """
    if decay is None:
        decay = float(np.clip(2000 / len(task.train), 0.1, 2.0))
    held_out = task.rows.windows(task.choose, task.lags)
    vector = optimiser.pack(model)
    carry = to_device((vector, optimiser.init(vector)))
    constants = to_device((_padded(task.rows), decay * optimiser.decay_mask(model)))
    calls = -(-steps // STEPS_PER_CALL)
    best, curve = None, []
    for call in range(calls):
        counts = call * STEPS_PER_CALL + 1 + np.arange(STEPS_PER_CALL)
        warm_up = np.minimum(counts / min(100, steps / 5), 1)
        rates = rate * warm_up * (1 + np.cos(np.pi * np.minimum((counts - 1) / steps, 1))) / 2
        arguments = (carry, constants, to_device((task.draw(STEPS_PER_CALL, rng), rates)))
        carry, scores = _compiled(model, task.lags, arguments)(*arguments)
        training = float(np.asarray(scores).mean())
        if not np.isfinite(training):
            raise Diverged(f"its likelihood was not finite by step {min(counts.max(), steps)}")
        tick(min(STEPS_PER_CALL, steps - call * STEPS_PER_CALL))
        if (calls - 1 - call) % max(1, calls // CHECKS) == 0:
            candidate = optimiser.unpack(np.asarray(carry[0]).astype(float), model)
            with np.errstate(all="ignore"):
                held = candidate.score(held_out) if judge is None else judge(candidate)
            curve.append((int(min(counts.max(), steps)), training, float(held.mean())))
            if np.isfinite(held).all() and (best is None or held.mean() > best.scores.mean()):
                best = Run(candidate, held, curve)
    if best is None:
        raise Diverged("its held-out likelihood was never finite")
    return best


def _padded(rows: Rows) -> Rows:
    """Round the length up to a power of two, so that recordings share one compiled program."""
    count = len(rows.values)
    extra = max(SMALLEST_POOL, 1 << (count - 1).bit_length()) - count
    return Rows(*(np.pad(part, [(0, extra)] + [(0, 0)] * (part.ndim - 1)) for part in rows))


def _advance(like: Any, lags: int, carry: Any, constants: Any, plan: Any) -> tuple[Any, Array]:
    rows, decay = constants

    def loss(vector: Array, ends: Array) -> Array:
        return -optimiser.unpack(vector, like).score(rows.windows(ends, lags)).mean()

    def step(carry: Any, entry: Any) -> tuple[Any, Array]:
        (vector, state), (ends, rate) = carry, entry
        value, gradient = jax.value_and_grad(loss)(vector, ends)
        return optimiser.step(vector, gradient, state, rate, decay), -value

    # Accelerators would otherwise round products, which log-determinants cannot afford.
    with jax.default_matmul_precision("highest"):
        return jax.lax.scan(step, carry, plan)


_programs: dict[Any, Any] = {}
_locks: dict[Any, Lock] = {}


def _compiled(model: Any, lags: int, arguments: tuple[Any, ...]) -> Any:
    """The program for these shapes. Threads that need the same one wait for one compilation."""
    leaves, structure = jax.tree.flatten((model, arguments))
    key = (lags, structure, tuple(leaf.shape for leaf in leaves))
    with _locks.setdefault(key, Lock()):
        if key not in _programs:
            _programs[key] = jax.jit(partial(_advance, model, lags)).lower(*arguments).compile()
    return _programs[key]
