"""AdamW, and its schedules. All of a model's arrays are one vector, which compiles and runs
faster than many."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import jax
import numpy as np
import optax

from undercause.nn.arrays import Array, namespace


@runtime_checkable
class Decaying(Protocol):
    def decayed(self) -> Any:
        """The same part with 1 where weight decay acts, and 0 elsewhere."""


def pack(model: Any) -> np.ndarray:
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(model)])


def unpack(vector: Array, like: Any) -> Any:
    """The model that has the shape of `like` and the values of `vector`."""
    leaves, structure = jax.tree.flatten(like)
    parts = np.cumsum([leaf.size for leaf in leaves])[:-1]
    pieces = namespace(vector).split(vector, parts)
    shaped = [piece.reshape(leaf.shape) for piece, leaf in zip(pieces, leaves, strict=True)]
    return jax.tree.unflatten(structure, shaped)


def decay_mask(model: Any) -> np.ndarray:
    def asks(part: Any) -> bool:
        return isinstance(part, Decaying)

    masks = jax.tree.map(lambda p: p.decayed() if asks(p) else 0 * p, model, is_leaf=asks)
    return pack(masks)


def init(vector: np.ndarray) -> Any:
    shapes = jax.eval_shape(optax.scale_by_adam().init, vector)
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)


def step(
    vector: Array, gradient: Array, state: Any, rate: Array, pace: Array, decay: Array, adam: Array
) -> tuple[Array, Any]:
    """`pace` multiplies each parameter's rate. `adam` holds the two moments' decays, and the
    longest gradient."""
    gradient = optax.clip_by_global_norm(adam[2]).update(gradient, optax.EmptyState())[0]
    direction, state = optax.scale_by_adam(adam[0], adam[1]).update(gradient, state)
    return vector - rate * (pace * direction + decay * vector), state


@dataclass(frozen=True)
class Cosine:
    """Warm up, then decay to zero. A run always finishes, since the low rates gain the most."""

    rate: float
    checks_made: int = 10
    adam: ClassVar = (0.95, 0.99, 5.0)  # The two moments' decays, and the longest gradient.
    patience: ClassVar = np.inf

    @classmethod
    def on_rows(cls, rate: float, rows: int) -> "Cosine":
        """Many rows are slow to score and hard to overfit, so they are checked less often."""
        return cls(rate, int(np.clip(10**5 // rows, 4, 10)))

    def rates(self, counts: np.ndarray, steps: int) -> np.ndarray:
        warm_up = np.minimum(counts / min(100, steps / 5), 1)
        return self.rate * warm_up * (1 + np.cos(np.pi * (counts - 1) / steps)) / 2

    def checks(self, before: int, reached: int, steps: int) -> bool:
        return self.checks_made * reached // steps > self.checks_made * before // steps


@dataclass(frozen=True)
class Plateau:
    """The papers' way: plain Adam at one rate, until `patience` epochs in a row bring no gain."""

    rate: float
    epoch: int  # steps
    patience: float
    adam: ClassVar = (0.9, 0.999, 1e30)

    def rates(self, counts: np.ndarray, steps: int) -> np.ndarray:
        return np.full(len(counts), self.rate)

    def checks(self, before: int, reached: int, steps: int) -> bool:
        return reached == steps or reached // self.epoch > before // self.epoch


Schedule = Cosine | Plateau
