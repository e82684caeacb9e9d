"""The compiled part of the loop: many steps in one call."""

from functools import partial
from threading import Lock
from typing import Any

import jax

from undercause.data.windows import windows_of
from undercause.networks.arrays import Array
from undercause.training import optimiser

OPTIONS: dict[str, Any] = {}


def _advance(like: Any, carry: Any, constants: Any, plan: Any) -> tuple[Any, Array]:
    def loss(vector: Array, rows: Any, draws: Array) -> Array:
        extra = (draws,) if draws.size else ()
        return -optimiser.unpack(vector, like).score(windows_of(rows), *extra).mean()

    def step(carry: Any, entry: Any) -> tuple[Any, Array]:
        (vector, state), (rows, draws, rate) = carry, entry
        value, gradient = jax.value_and_grad(loss)(vector, rows, draws)
        return optimiser.step(vector, gradient, state, rate, *constants), -value

    # Accelerators would otherwise round products, which log-determinants cannot afford.
    with jax.default_matmul_precision("highest"):
        return jax.lax.scan(step, carry, plan)


_programs: dict[Any, Any] = {}
_locks: dict[Any, Lock] = {}


def program(model: Any, arguments: tuple[Any, ...]) -> Any:
    """The program for these shapes. Threads that need the same one wait for one compilation."""
    leaves, structure = jax.tree.flatten((model, arguments))
    key = (structure, tuple(leaf.shape for leaf in leaves))
    with _locks.setdefault(key, Lock()):
        if key not in _programs:
            _programs[key] = jax.jit(partial(_advance, model)).lower(*arguments).compile(OPTIONS)
    return _programs[key]
