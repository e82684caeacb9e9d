"""A video's frames as a few codes each, which the rest of a model takes as its channels."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import jax
import numpy as np
from jaxtyping import Float

from undercause.data.alignment import Aligned
from undercause.data.container import Data
from undercause.data.mapped import slices
from undercause.data.pixels import Pixels
from undercause.errors import InputError
from undercause.nn.arrays import Array, Module, fixed, namespace
from undercause.nn.perceptron import Dense, dense
from undercause.observations.flow import FlowObservation
from undercause.observations.reduction import Network

WAVES, FREQUENCIES = 96, (0.5, 20.0)
WIDEST_LAYER = 16  # Convolutions hold about this many numbers for each of a frame's.


class ComponentEncoder(Module):
    """`code = M x + network(x)`: a linear map of the components `x`, and a correction."""

    matrix: Float[Array, "code component"]
    network: Dense

    def __call__(self, components: Array) -> Array:
        return self.matrix @ components + self.network(components)


class WaveDecoder(Module):
    """A perceptron on random Fourier features: `x = network(code, sin(Ω code + φ))`.

    A thin object changes its pixels entirely when it moves by its own width, and without the sines
    a network is very slow to learn that.
    """

    frequencies: Float[Array, "wave code"]
    phases: Float[Array, "wave 1"]
    network: Dense

    def __call__(self, code: Array) -> Array:
        xp = namespace(self.phases)
        waves = xp.sin(fixed(self.frequencies) @ code + fixed(self.phases))
        return self.network(xp.concatenate([code, waves]))


def wave_decoder(n: int, outputs: int, rng: np.random.Generator) -> WaveDecoder:
    directions = rng.normal(size=(WAVES, n)) * np.geomspace(1, 0.3, n)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    frequencies = np.geomspace(*FREQUENCIES, WAVES)[:, None] * directions
    phases = rng.uniform(0, 2 * np.pi, (WAVES, 1))
    return WaveDecoder(
        frequencies, phases, dense([n + WAVES, 192, max(outputs, 128), outputs], rng)
    )


@dataclass(frozen=True)
class FrameCoder:
    """An autoencoder of frames: `code = encoder(B (frame − background))`.

    `B` is the `basis`, components × pixels. Without one, the networks see the pixels themselves.
    """

    pixels: Pixels
    basis: np.ndarray | None
    encoder: Network
    decoder: Network
    n_codes: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.background.shape

    def _batches(self, count: int) -> Iterator[slice]:
        cells = max(prod(self.shape), prod(self.pixels.shape))
        return slices(count, cells * (WIDEST_LAYER if self.basis is None else 1))

    def table(self, data: Data) -> Data:
        """The same rows, with codes in place of frames."""
        if data.values.shape[1:] != self.shape:
            found = "frames of {} × {} × {}" if data.is_video else "a table of {} channels"
            raise InputError(
                "The model was fitted on frames of {} × {} × {}".format(*self.shape)
                + f", and X is {found.format(*data.values.shape[1:])}. Give frames of that "
                "height, width and number of colours; reading can resize= them."
            )
        return data._replace(values=self.encode(data.values), channels=None)

    def encode(self, frames: np.ndarray) -> np.ndarray:
        """Rows × codes. A frame with a NaN gives NaN."""
        codes, encoder = np.empty((len(frames), self.n_codes)), self._fast(self.encoder)
        for part in self._batches(len(frames)):
            x = self.pixels.flatten(frames[part]).T
            codes[part] = encoder(x if self.basis is None else self.basis @ x)[: self.n_codes].T
            codes[part][np.isnan(x.sum(axis=0))] = np.nan
        return codes

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Frames in the user's units, from codes along the last axis."""
        flat, decoder = codes.reshape(-1, self.n_codes), self._fast(self.decoder)
        frames = np.empty((len(flat), *self.shape), np.float32)
        for part in self._batches(len(flat)):
            x = decoder(flat[part].T.astype(np.float32)).T.astype(np.float32)
            if self.basis is not None:
                x = x @ self.basis / (self.basis[0] @ self.basis[0])
            frames[part] = self.pixels.background + self.pixels.moves(x)
        return frames.reshape(*codes.shape[:-1], *self.shape)

    def _fast(self, network: Network) -> Network:
        """Convolutions run in float32, which is twice as fast."""
        narrow = self.basis is None
        return jax.tree.map(lambda leaf: leaf.astype(np.float32), network) if narrow else network


@dataclass(frozen=True)
class VideoObservation(FlowObservation):
    """A `FlowObservation` whose channels are the codes of frames. Its densities are the codes'."""

    coder: FrameCoder

    @property
    def shape(self) -> tuple[int, ...]:
        return self.coder.shape

    @property
    def names(self) -> tuple[str, ...]:
        return ()

    def aligned(self, data: Data, who: str) -> Aligned:
        return super().aligned(self.coder.table(data), who)

    def restore(self, x: np.ndarray) -> np.ndarray:
        return self.coder.decode(super().restore(x))

    def in_own_form(self, data: Data, x: np.ndarray) -> np.ndarray:
        return self.restore(x)

    def changed(self, data: Data, x: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Frames whose codes stay are exactly as they were."""
        moves, moved = np.zeros(data.values.shape, np.float32), np.flatnonzero(change.any(axis=1))
        for part in slices(len(moved), prod(self.shape)):
            rows = moved[part]
            moves[rows] = self.restore(x[rows] + change[rows]) - self.restore(x[rows])
        return data.values + moves
