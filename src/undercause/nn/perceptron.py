"""Perceptrons: the small one that every part uses, and the deep, leaky ones of the papers."""

from itertools import pairwise

import equinox as eqx
import numpy as np
from jaxtyping import Float

from undercause.nn.arrays import Array, Module, namespace, with_ones

LEAK = 0.2


def leaky_slope(x: Array, leak: float) -> Array:
    """Of a leaky ReLU. As arithmetic, since a selection compiles to branches that mispredict."""
    return leak + (1 - leak) * (x > 0).astype(x.dtype)


class Perceptron(Module):
    """A perceptron with one hidden layer and a skip connection: `V [φ(U [x, 1]), x, 1]`."""

    hidden: Float[Array, "*stack width inputs+1"]
    output: Float[Array, "*stack outputs width+inputs+1"]
    smooth: bool = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        x = with_ones(x)
        a = self.hidden @ x
        a = 0.5 * (a + xp.sqrt(a * a + 1)) if self.smooth else a * leaky_slope(a, 0.1)
        return self.output @ xp.concatenate([a, x], axis=-2)

    def decayed(self) -> "Perceptron":
        """1 for the weights that decay, which pulls the network towards a linear one."""
        hidden, output = np.ones(self.hidden.shape), np.zeros(self.output.shape)
        hidden[..., -1] = 0
        output[..., : self.hidden.shape[-2]] = 1
        return Perceptron(hidden, output, self.smooth)


def perceptron(
    n: int, width: int, outputs: int, rng: np.random.Generator, *stack: int, smooth: bool = False
) -> Perceptron:
    """A network of `n` inputs that starts as the zero function."""
    hidden = rng.normal(size=(*stack, width, n + 1)) / np.sqrt(n + 1)
    output = np.zeros((*stack, outputs, width + n + 1))
    return Perceptron(hidden, output, smooth)


class Dense(Module):
    """A multilayer perceptron: `x ← leaky(W x + b)`, and a last affine layer. It may be stacked."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    def __call__(self, x: Array) -> Array:
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            x = weight @ x + bias
            x = x * leaky_slope(x, LEAK)
        return self.weights[-1] @ x + self.biases[-1]

    def with_slope(self, x: Array) -> tuple[Array, Array]:
        """The output, and its derivative by the first input."""
        x, slope = self.weights[0] @ x + self.biases[0], self.weights[0][..., :1]
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            gain = leaky_slope(x, LEAK)
            x, slope = weight @ (gain * x) + bias, weight @ (gain * slope)
        return x, slope

    def decayed(self) -> "Dense":
        return Dense(*(tuple(map(np.ones_like, part)) for part in (self.weights, self.biases)))


def dense(sizes: list[int], rng: np.random.Generator, *stack: int) -> Dense:
    """`sizes` run from the input's to the output's. The start is uniform, as in PyTorch."""

    def drawn(inputs: int, *shape: int) -> np.ndarray:
        return rng.uniform(-1, 1, (*stack, *shape)) / np.sqrt(inputs)

    return Dense(
        tuple(drawn(inputs, outputs, inputs) for inputs, outputs in pairwise(sizes)),
        tuple(drawn(inputs, outputs, 1) for inputs, outputs in pairwise(sizes)),
    )
