"""Split the channels into a code, one number for each latent, and the residual subspace."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from jaxtyping import Float
from scipy.linalg import lapack, qr

from undercause.nn.arrays import Array, Module, fixed, namespace
from undercause.nn.perceptron import Perceptron, perceptron

Network = Callable[[Array], Array]


class Reduction(Protocol):
    """Arrays are variables × rows. `log_det` is that of the split's Jacobian."""

    spread: Float[np.ndarray, "latent 1"]  # The code's size before it is standardised.

    @property
    def n_residual(self) -> int: ...

    @property
    def log_det(self) -> float:
        return 0.0

    def code(self, x: np.ndarray) -> np.ndarray: ...

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def join(self, code: np.ndarray, residual: np.ndarray | None = None) -> np.ndarray: ...

    def split_steps(self, x: Float[np.ndarray, "step channel row"]) -> tuple[np.ndarray, ...]:
        return tuple(map(np.stack, zip(*map(self.split, x), strict=True)))


class AdditiveCoupling(Module):
    """`a′ = a + e(b)`, then `b′ = b − g(a′)`, as in NICE (Dinh and others, 2015).

    It is an autoencoder that preserves volume. Its networks may cover only the first rows of `b`.
    """

    encoder: Perceptron
    decoder: Perceptron
    unit: Array  # The typical size of `b`, which keeps the networks' inputs and outputs near 1.

    def forward(self, a: Array, b: Array) -> tuple[Array, Array]:
        a = a + self._lift(b)
        return a, b - self._bend(a, len(b))

    def inverse(self, a: Array, b: Array) -> tuple[Array, Array]:
        b = b + self._bend(a, len(b))
        return a - self._lift(b), b

    def _lift(self, b: Array) -> Array:
        return 0.1 * self.encoder(b[: len(self.decoder.output)] / fixed(self.unit))

    def _bend(self, a: Array, directions: int) -> Array:
        bend = fixed(self.unit) * self.decoder(a)
        return namespace(a).pad(bend, [(0, directions - len(bend)), (0, 0)])

    @classmethod
    def start(cls, n: int, residual: np.ndarray, rng: np.random.Generator) -> "AdditiveCoupling":
        encoder = perceptron(len(residual), 32, n, rng, smooth=True)
        decoder = perceptron(n, 96, len(residual), rng, smooth=True)
        return cls(encoder, decoder, np.sqrt(np.mean(residual**2, keepdims=True)))


@dataclass(frozen=True)
class Shear:
    """`b′ = b − W a`: a linear coupling, for a code whose axes are not the leading ones."""

    weights: Float[np.ndarray, "direction latent"]

    def forward(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return a, b - self.weights @ a

    def inverse(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return a, b + self.weights @ a


@dataclass(frozen=True)
class PrincipalAxes(Reduction):
    """Principal component analysis, `(s a, b) = R x`, and then the `coupling`, if any.

    The residual is never whitened: directions in which channels nearly coincide would blow up.
    `rotation` may be only the first rows of `R`. Householder reflections then give the others, at
    a cost that grows with the channels and not with their square.
    """

    rotation: Float[np.ndarray, "axis channel"]
    spread: Float[np.ndarray, "latent 1"]
    coupling: AdditiveCoupling | Shear | None = None

    @property
    def log_det(self) -> float:
        return float(-np.log(self.spread).sum())

    @property
    def n_residual(self) -> int:
        return self.rotation.shape[1] - len(self.spread)

    def code(self, x: np.ndarray) -> np.ndarray:
        if self.coupling is None:
            return self.rotation[: len(self.spread)] @ x / self.spread
        return self.split(x)[0]

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rotated = self._turned(x)
        a, b = rotated[: len(self.spread)] / self.spread, rotated[len(self.spread) :]
        return (a, b) if self.coupling is None else self.coupling.forward(a, b)

    def join(self, code: np.ndarray, residual: np.ndarray | None = None) -> np.ndarray:
        if residual is None and self.coupling is None:
            return self.rotation[: len(code)].T @ (code * self.spread)
        b = np.zeros((self.n_residual, code.shape[1])) if residual is None else residual
        a, b = (code, b) if self.coupling is None else self.coupling.inverse(code, b)
        return self._turned(np.concatenate([a * self.spread, b]), back=True)

    @cached_property
    def _reflections(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """LAPACK's two arrays, and the sign that they give each axis."""
        (vectors, factors), triangle = qr(self.rotation.T, mode="raw")
        signs = np.ones((len(vectors), 1))
        signs[: len(factors), 0] = np.sign(triangle.diagonal())
        return vectors, factors, signs

    def _turned(self, x: np.ndarray, back: bool = False) -> np.ndarray:
        if len(self.rotation) == len(x):
            return (self.rotation.T if back else self.rotation) @ x
        if not x.size:
            return x
        *reflections, signs = self._reflections
        room = 64 * (x.shape[1] + 65)
        if back:
            return lapack.dormqr("L", "N", *reflections, signs * x, room)[0]
        return signs * lapack.dormqr("L", "T", *reflections, x, room)[0]


@dataclass(frozen=True)
class Autoencoder(Reduction):
    """`a = (encoder(x) − centre) / spread`, and `b = x − decoder(a)`.

    Together they have more numbers than a row has, so a score through them is no density.
    """

    encoder: Network
    decoder: Network
    units: Float[np.ndarray, "channel 1"]  # The size at which the networks see each channel.
    centre: Float[np.ndarray, "latent 1"]
    spread: Float[np.ndarray, "latent 1"]

    @property
    def n_residual(self) -> int:
        return len(self.units)

    def code(self, x: np.ndarray) -> np.ndarray:
        return (self.encoder(self.units * x)[: len(self.spread)] - self.centre) / self.spread

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        code = self.code(x)
        return code, x - self.join(code)

    def join(self, code: np.ndarray, residual: np.ndarray | None = None) -> np.ndarray:
        x = self.decoder(code * self.spread + self.centre) / self.units
        return x if residual is None else x + residual


def autoencoder(
    encoder: Network, decoder: Network, units: np.ndarray, n: int, x: np.ndarray
) -> Autoencoder:
    """With codes of mean 0 and variance 1 on `x`, channels × rows."""
    z = encoder(units * x)[:n]
    spread = np.maximum(z.std(axis=1, keepdims=True), 1e-9)
    return Autoencoder(encoder, decoder, units, z.mean(axis=1, keepdims=True), spread)
