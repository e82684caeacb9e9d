"""Operations that work alike in NumPy and JAX.

Networks are written once. Training traces them with JAX in float32; every query of a fitted model
runs them in NumPy in float64, so that no query compiles, whatever its size.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from undercause.data.windows import Windows

Array = Any  # NumPy's or JAX's. Annotate it with its axes, as in `Float[Array, "latent row"]`.
T = TypeVar("T")

ONE_HOT_MOST = 64


class Module(eqx.Module):
    """Equinox makes a tree of each method that is looked up, which takes longer than a small
    network's arithmetic. No method here is passed to JAX as data, so none needs that."""

    __getattribute__ = object.__getattribute__


def namespace(x: Array) -> Any:
    return jnp if isinstance(x, jax.Array) else np


def fixed(x: Array) -> Array:
    """An array that training leaves alone."""
    return jax.lax.stop_gradient(x) if isinstance(x, jax.Array) else x


def log_gamma(x: Array) -> Array:
    return jax.scipy.special.gammaln(x) if isinstance(x, jax.Array) else special.gammaln(x)


def log_sum_exp(x: Array) -> Array:
    """Over the first axis."""
    xp = namespace(x)
    top = fixed(x.max(axis=0))
    return top + xp.log(xp.exp(x - top).sum(axis=0))


def with_ones(*parts: Array) -> Array:
    """Stack features, and a row of ones that gives the next layer its bias."""
    xp = namespace(parts[0])
    ones = xp.ones((*parts[0].shape[:-2], 1, parts[0].shape[-1]))
    return xp.concatenate([*parts, ones], axis=-2)


def history_of(windows: Windows) -> Array:
    """The past, most recent lag first, and then the covariates: inputs × rows."""
    past = windows.values[1:].reshape(-1, windows.values.shape[-1])
    return namespace(past).concatenate([past, windows.covariates])


def take_columns(table: Array, index: Array) -> Array:
    """`table[:, index]`. For few columns a product is faster to differentiate than a look-up."""
    if isinstance(table, jax.Array) and table.shape[1] <= ONE_HOT_MOST:
        return table @ jax.nn.one_hot(index, table.shape[1], dtype=table.dtype).T
    return table[:, index]


def fold(
    step: Callable[[T, Any], T],
    carry: T,
    layers: Any,
    *,
    reverse: bool = False,
    cheap: bool = False,
) -> T:
    """Apply `step` for each layer along the leading axis of `layers`; JAX compiles it once.

    For a gradient, a `cheap` step is taken again, which is faster than storing what is inside it.
    """
    leaves, tree = jax.tree.flatten(layers)
    if isinstance(leaves[0], jax.Array):
        step = jax.checkpoint(step, prevent_cse=False) if cheap else step
        return jax.lax.scan(lambda c, x: (step(c, x), None), carry, layers, reverse=reverse)[0]
    for layer in list(zip(*leaves, strict=True))[:: -1 if reverse else 1]:
        carry = step(carry, jax.tree.unflatten(tree, layer))
    return carry


def to_device(tree: T) -> T:
    def narrow(leaf: Array) -> Array:
        if isinstance(leaf, jax.Array):
            return leaf
        return np.asarray(leaf, np.float32 if leaf.dtype.kind == "f" else np.int32)

    return jax.device_put(jax.tree.map(narrow, tree))
