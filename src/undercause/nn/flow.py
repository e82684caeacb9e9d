"""Invertible layers, and the encoder that is made of them.

`forward` gives the output, and a log-determinant for each row.
"""

import equinox as eqx
import numpy as np
from jaxtyping import Float

from undercause.nn.arrays import Array, Module, fixed, fold, namespace
from undercause.nn.perceptron import Perceptron, perceptron


class SmoothLeakyReLU(Module):
    """`h(x) = x + c (√((x − m)² + w²) − √(m² + w²))` on each coordinate, with |c| < 0.98.

    The slope goes from `1 − c` to `1 + c` around `m`, and the inverse has a closed form.
    """

    knots: Float[Array, "*layer 3 coordinate 1"]  # artanh(c / 0.98), m and log w

    def _shape(self) -> tuple[Array, Array, Array]:
        xp = namespace(self.knots)
        leak, place, log_width = self.knots
        return 0.98 * xp.tanh(leak), place, xp.exp(2 * log_width) + 1e-6

    def with_slope(self, x: Array) -> tuple[Array, Array]:
        xp = namespace(x)
        c, m, w2 = self._shape()
        root = xp.sqrt((x - m) ** 2 + w2)
        return x + c * (root - xp.sqrt(m * m + w2)), 1 + c * (x - m) / root

    def forward(self, x: Array) -> tuple[Array, Array]:
        y, slope = self.with_slope(x)
        return y, namespace(x).log(slope).sum(axis=0)

    def inverse(self, y: Array) -> Array:
        xp = namespace(y)
        c, m, w2 = self._shape()
        v = y - m + c * xp.sqrt(m * m + w2)
        return m + (v - c * xp.sqrt(v * v + (1 - c * c) * w2)) / (1 - c * c)


def smooth_leaky_relu(n: int, rng: np.random.Generator, *stack: int) -> SmoothLeakyReLU:
    knots = np.zeros((*stack, 3, n, 1))
    knots[..., 1, :, :] = 0.3 * rng.normal(size=(*stack, n, 1))
    return SmoothLeakyReLU(knots)


def orthogonal(n: int, rng: np.random.Generator, *stack: int) -> np.ndarray:
    return np.linalg.qr(rng.normal(size=(*stack, n, n)))[0]


class Linear(Module):
    """`y = W x`."""

    matrix: Float[Array, "n n"]
    frozen: bool = eqx.field(static=True, default=False)

    @property
    def weight(self) -> Array:
        return fixed(self.matrix) if self.frozen else self.matrix

    def forward(self, x: Array) -> tuple[Array, Array]:
        xp = namespace(x)
        return self.weight @ x, xp.full(x.shape[-1], xp.linalg.slogdet(self.weight)[1])

    def inverse(self, y: Array) -> Array:
        return namespace(y).linalg.inv(self.weight) @ y


class LeakyStack(Module):
    """An invertible perceptron: `x ← h(W x)` for each layer, with `h` a smooth leaky ReLU."""

    matrices: Float[Array, "layer n n"]
    activations: SmoothLeakyReLU

    def forward(self, x: Array) -> tuple[Array, Array]:
        xp = namespace(x)

        def step(carry: tuple[Array, Array], layer: "LeakyStack") -> tuple[Array, Array]:
            y, slope = layer.activations.with_slope(layer.matrices @ carry[0])
            return y, carry[1] * slope

        y, slopes = fold(step, (x, xp.ones_like(x)), self, cheap=True)
        return y, xp.log(slopes).sum(axis=0) + xp.linalg.slogdet(self.matrices)[1].sum()

    def inverse(self, y: Array) -> Array:
        def step(y: Array, layer: "LeakyStack") -> Array:
            return Linear(layer.matrices).inverse(layer.activations.inverse(y))

        return fold(step, y, self, reverse=True)


def leaky_stack(n: int, rng: np.random.Generator, depth: int = 6) -> LeakyStack:
    return LeakyStack(orthogonal(n, rng, depth), smooth_leaky_relu(n, rng, depth))


class CouplingStack(Module):
    """Affine coupling layers, as in Real NVP (Dinh and others, 2017).

    Each takes `(a, b) = W x`, and gives `(a, b exp(tanh s(a)) + t(a))`.
    """

    matrices: Float[Array, "layer n n"]
    networks: Perceptron

    def _coupling(self, x: Array) -> tuple[Array, Array, Array, Array]:
        xp = namespace(x)
        given, moved = x[: len(x) // 2], x[len(x) // 2 :]
        # The factor keeps the first steps, taken at a high rate, from tearing the space.
        shift, log_scale = xp.split(0.2 * self.networks(given), 2)
        return given, moved, shift, xp.tanh(log_scale)

    def forward(self, x: Array) -> tuple[Array, Array]:
        xp = namespace(x)

        def step(carry: tuple[Array, Array], layer: "CouplingStack") -> tuple[Array, Array]:
            given, moved, shift, log_scale = layer._coupling(layer.matrices @ carry[0])
            y = xp.concatenate([given, moved * xp.exp(log_scale) + shift])
            return y, carry[1] + log_scale.sum(axis=0)

        y, log_det = fold(step, (x, xp.zeros_like(x[0])), self)
        return y, log_det + xp.linalg.slogdet(self.matrices)[1].sum()

    def inverse(self, y: Array) -> Array:
        xp = namespace(y)

        def step(y: Array, layer: "CouplingStack") -> Array:
            given, moved, shift, log_scale = layer._coupling(y)
            x = xp.concatenate([given, (moved - shift) * xp.exp(-log_scale)])
            return Linear(layer.matrices).inverse(x)

        return fold(step, y, self, reverse=True)


def coupling_stack(n: int, rng: np.random.Generator, depth: int = 4) -> CouplingStack:
    networks = perceptron(n // 2, 16, 2 * (n - n // 2), rng, depth, smooth=True)
    return CouplingStack(orthogonal(n, rng, depth), networks)


class Flow(Module):
    """A normalising flow `z = W g(x) + c`, with nonlinear layers `g` and an unmixing matrix `W`.

    `forward` gives `z`, latents × rows, and `log |det ∂z/∂x|` for each row.
    """

    layers: LeakyStack | CouplingStack | None
    unmixing: Linear
    offset: Float[Array, "latent 1"] | None = None  # It only centres a finished model's latents.

    def nonlinear(self, x: Array) -> tuple[Array, Array]:
        """Everything before the unmixing matrix."""
        return (x, namespace(x).zeros_like(x[0])) if self.layers is None else self.layers.forward(x)

    def forward(self, x: Array) -> tuple[Array, Array]:
        y, first = self.nonlinear(x)
        z, second = self.unmixing.forward(y)
        return z if self.offset is None else z + self.offset, first + second

    def inverse(self, z: Array) -> Array:
        y = self.unmixing.inverse(z if self.offset is None else z - self.offset)
        return y if self.layers is None else self.layers.inverse(y)

    def then(self, matrix: np.ndarray, shift: Array = 0.0) -> "Flow":
        """The flow that gives `matrix @ z + shift`."""
        offset = np.zeros((len(matrix), 1)) if self.offset is None else self.offset
        return Flow(self.layers, Linear(matrix @ self.unmixing.weight), matrix @ offset + shift)

    def standardised(self, x: np.ndarray) -> "Flow":
        """The flow whose latents have mean 0 and variance 1 on these codes."""
        z = self.forward(x)[0]
        scale = z.std(axis=1, keepdims=True)
        return self.then(np.eye(len(z)) / scale, -z.mean(axis=1, keepdims=True) / scale)


def new_flow(family: str, n: int, rng: np.random.Generator) -> Flow:
    """A flow of the family "hinge", "coupling", "linear" or "none" that starts as a rotation."""
    if family == "none":
        return Flow(None, Linear(np.eye(n), frozen=True))
    layers: LeakyStack | CouplingStack | None = None
    if family != "linear":
        layers = leaky_stack(n, rng) if family == "hinge" else coupling_stack(n, rng)
    return Flow(layers, Linear(orthogonal(n, rng)))
