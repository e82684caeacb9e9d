"""The convolutional networks of Yao and others (2022, Table S3), for frames of 64 × 64 pixels.

Inside, arrays are rows × height × width × filters, the layout that a CPU convolves fastest.
"""

from itertools import pairwise

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undercause.nn.arrays import Array, Module, namespace
from undercause.nn.perceptron import LEAK, Dense, dense, leaky_slope

SIDE = 64
FILTERS = (32, 32, 32, 64, 64)  # At 64, 32, 16, 8 and 4 pixels.
FEATURES = 128


def convolve(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    """`kernel` is height × width × inputs × outputs."""
    if isinstance(kernel, jax.Array):
        layout = ("NHWC", "HWIO", "NHWC")
        pads = [(padding, padding)] * 2
        return jax.lax.conv_general_dilated(
            x, kernel, (stride,) * 2, pads, dimension_numbers=layout
        )
    x = np.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    patches = sliding_window_view(x, kernel.shape[:3], axis=(1, 2, 3))[:, ::stride, ::stride, 0]
    return np.tensordot(patches, kernel, 3)


def enlarge(x: Array, kernel: Array) -> Array:
    """A transposed convolution of size 4 and stride 2, as a plain one of size 2 whose four sets of
    outputs are interleaved. As one product it is ten times faster on a CPU than JAX's own."""
    xp, rows, side = namespace(x), len(x), x.shape[1] + 1
    x = xp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    patches = xp.concatenate([x[:, i : i + side, j : j + side] for i, j in np.ndindex(2, 2)], -1)
    y = patches.reshape(rows * side**2, -1) @ kernel.reshape(-1, kernel.shape[-1])
    y = y.reshape(rows, side, side, 2, 2, -1).swapaxes(2, 3).reshape(rows, 2 * side, 2 * side, -1)
    return y[:, 1:-1, 1:-1]


class Norm(Module):
    """Layer normalisation, a scale and shift for each filter, and a leaky ReLU.

    It stands in for batch normalisation, under which a frame's code would depend on its batch.
    """

    scale: Array
    shift: Array

    def __call__(self, x: Array) -> Array:
        xp, axes = namespace(x), tuple(range(1, x.ndim))
        x = x - x.mean(axis=axes, keepdims=True)
        x = x * (self.scale / xp.sqrt((x * x).mean(axis=axes, keepdims=True) + 1e-5)) + self.shift
        return x * leaky_slope(x, LEAK)


class ConvEncoder(Module):
    """Strided convolutions and a dense head, from pixels × rows to outputs × rows."""

    kernels: tuple[Array, ...]
    norms: tuple[Norm, ...]
    head: Dense

    def __call__(self, x: Array) -> Array:
        x = x.T.reshape(x.shape[1], SIDE, SIDE, -1)
        for place, (kernel, norm) in enumerate(zip(self.kernels, self.norms, strict=True)):
            x = norm(convolve(x, kernel, 2 if place else 1, 1))
        return self.head(x.reshape(len(x), -1).T)


class ConvDecoder(Module):
    """A dense stem and transposed convolutions, from latents × rows to pixels × rows."""

    stem: Dense
    kernels: tuple[Array, ...]
    norms: tuple[Norm, ...]
    bias: Array

    def __call__(self, z: Array) -> Array:
        x = self.norms[0](self.stem(z).T.reshape(z.shape[1], 4, 4, -1))
        for kernel, norm in zip(self.kernels[:-1], self.norms[1:], strict=True):
            x = norm(enlarge(x, kernel))
        return (convolve(x, self.kernels[-1], 1, 1) + self.bias).reshape(len(x), -1).T


def _kernel(size: int, inputs: int, outputs: int, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(-1, 1, (size, size, inputs, outputs)) / np.sqrt(size * size * inputs)


def _norms(filters: tuple[int, ...]) -> tuple[Norm, ...]:
    return tuple(Norm(np.ones(count), np.zeros(count)) for count in filters)


def conv_encoder(colours: int, outputs: int, rng: np.random.Generator) -> ConvEncoder:
    """The last convolution covers all 4 × 4 pixels, so it is a dense layer."""
    shapes = zip((3, 4, 4, 4, 4), (colours, *FILTERS), FILTERS, strict=False)
    kernels = tuple(_kernel(*shape, rng) for shape in shapes)
    return ConvEncoder(kernels, _norms(FILTERS), dense([16 * FILTERS[-1], FEATURES, outputs], rng))


def conv_decoder(n: int, colours: int, rng: np.random.Generator) -> ConvDecoder:
    filters = FILTERS[::-1]
    kernels = [_kernel(2, a, 4 * b, rng) for a, b in pairwise(filters)]
    last = 0.1 * _kernel(3, filters[-1], colours, rng)
    stem = dense([n, FEATURES, 16 * filters[0]], rng)
    return ConvDecoder(stem, (*kernels, last), _norms(filters), np.zeros(colours))
