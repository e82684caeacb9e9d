"""Random maps from latents to channels."""

from collections.abc import Callable

import numpy as np

from undercause.errors import InputError

Mix = Callable[[np.ndarray], np.ndarray]

WIDE_CHANNELS = 40
SENSOR_NOISE = 0.05


def leaky(x: np.ndarray) -> np.ndarray:
    return np.where(x > 0, x, 0.2 * x)


def _orthogonal(n: int, rng: np.random.Generator) -> np.ndarray:
    q, r = np.linalg.qr(rng.normal(size=(n, n)))
    return q * np.sign(np.diag(r))


def _oblique(n: int, rng: np.random.Generator) -> np.ndarray:
    """A matrix with condition number 4: far from orthogonal, and safely invertible."""
    return _orthogonal(n, rng) * np.geomspace(0.5, 2.0, n) @ _orthogonal(n, rng)


def _paper(z: np.ndarray, rng: np.random.Generator) -> Mix:
    first, second = (_orthogonal(z.shape[1], rng) for _ in range(2))
    return lambda z: leaky(leaky(z) @ first) @ second


def _skewed(z: np.ndarray, rng: np.random.Generator) -> Mix:
    first, second, third = (_oblique(z.shape[1], rng) for _ in range(3))
    return lambda z: leaky(leaky(z @ first) @ second) @ third


def _smooth(z: np.ndarray, rng: np.random.Generator) -> Mix:
    first, second, third = (_orthogonal(z.shape[1], rng) for _ in range(3))
    scale = z.std(axis=0)

    def bend(x: np.ndarray) -> np.ndarray:
        return 0.4 * x + np.tanh(x)

    return lambda z: bend(bend(z / scale @ first) @ second) @ third


def _wide(z: np.ndarray, rng: np.random.Generator) -> Mix:
    n, hidden = z.shape[1], 64
    first = rng.normal(size=(n, hidden)) / np.sqrt(n)
    bias = 0.5 * rng.normal(size=hidden)
    second = rng.normal(size=(hidden, WIDE_CHANNELS)) / np.sqrt(hidden)
    centre, scale = z.mean(axis=0), z.std(axis=0)
    return lambda z: np.tanh((z - centre) / scale @ first + bias) @ second


def _linear(z: np.ndarray, rng: np.random.Generator) -> Mix:
    matrix = _oblique(z.shape[1], rng)
    return lambda z: z @ matrix


def _none(z: np.ndarray, rng: np.random.Generator) -> Mix:
    return np.array


MIXINGS = {
    "paper": _paper,
    "skewed": _skewed,
    "smooth": _smooth,
    "wide": _wide,
    "linear": _linear,
    "none": _none,
}


def observe(z: np.ndarray, mixing: str, rng: np.random.Generator) -> tuple[np.ndarray, Mix]:
    """Draw a mixing of the named kind; return the channels, and the noise-free map."""
    if mixing not in MIXINGS:
        raise InputError(f"Unknown mixing {mixing!r}. Choose from: {', '.join(MIXINGS)}.")
    mix = MIXINGS[mixing](z, rng)
    x = mix(z)
    if mixing == "wide":
        x = x + SENSOR_NOISE * x.std(axis=0) * rng.normal(size=x.shape)
    return x, mix
