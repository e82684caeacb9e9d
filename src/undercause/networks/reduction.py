"""An invertible split of the channels into a code, one number for each latent, and a leftover."""

import equinox as eqx
import numpy as np

from undercause.networks.arrays import Array, fixed, namespace
from undercause.networks.autoencoder import Autoencoder
from undercause.networks.perceptron import Perceptron, perceptron


class Curve(eqx.Module):
    """`a′ = a + e(b)`, then `b′ = b − g(a′)`: an autoencoder that preserves volume."""

    encoder: Perceptron
    decoder: Perceptron
    unit: Array  # The typical size of `b`, which keeps the networks' inputs and outputs near 1.

    def forward(self, a: Array, b: Array) -> tuple[Array, Array]:
        a = a + self._lift(b)
        return a, b - fixed(self.unit) * self.decoder(a)

    def inverse(self, a: Array, b: Array) -> tuple[Array, Array]:
        b = b + fixed(self.unit) * self.decoder(a)
        return a - self._lift(b), b

    def _lift(self, b: Array) -> Array:
        return 0.1 * self.encoder(b / fixed(self.unit))


def curve(n: int, leftover: np.ndarray, rng: np.random.Generator) -> Curve:
    encoder = perceptron(len(leftover), 32, n, rng, smooth=True)
    decoder = perceptron(n, 96, len(leftover), rng, smooth=True)
    return Curve(encoder, decoder, np.sqrt(np.mean(leftover**2, keepdims=True)))


class Reduction(eqx.Module):
    """Rotate to principal axes, whiten the leading ones as the code, and follow `curve` if any.

    The leftover is never whitened: directions in which channels nearly coincide would blow up.
    """

    rotation: Array  # [axis, channel]
    spread: Array  # [latent, 1]
    curve: Curve | None = None

    @property
    def log_det(self) -> float:
        return float(-np.log(self.spread).sum())

    @property
    def n_leftover(self) -> int:
        return len(self.rotation) - len(self.spread)

    def code(self, x: Array) -> Array:
        if self.curve is None:
            return self.rotation[: len(self.spread)] @ x / self.spread
        return self.split(x)[0]

    def split(self, x: Array) -> tuple[Array, Array]:
        turned = self.rotation @ x
        a, b = turned[: len(self.spread)] / self.spread, turned[len(self.spread) :]
        return (a, b) if self.curve is None else self.curve.forward(a, b)

    def join(self, code: Array, leftover: Array | None = None) -> Array:
        xp = namespace(code)
        if leftover is None:
            leftover = xp.zeros((self.n_leftover, code.shape[1]))
        a, b = (code, leftover) if self.curve is None else self.curve.inverse(code, leftover)
        return self.rotation.T @ xp.concatenate([a * self.spread, b])


AnyReduction = Reduction | Autoencoder
