"""A video's frames as a few codes each, which the rest of a model takes as its channels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from undercause.data.container import Data
from undercause.data.pixels import Pixels, batches
from undercause.errors import InputError

WIDEST_LAYER = 16  # Convolutions hold about this many numbers for each of a frame's.


@dataclass(frozen=True)
class Frames:
    """With a `basis`, components × pixels, the networks see the components in place of pixels."""

    pixels: Pixels
    basis: np.ndarray | None
    encoder: Any
    decoder: Any
    n_codes: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.background.shape

    def _batches(self, count: int) -> Iterator[slice]:
        largest = max(self.shape, self.pixels.shape, key=np.prod)
        return batches(count, (*largest, WIDEST_LAYER if self.basis is None else 1))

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

    def moves(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """How frames change when their codes do. It is exactly zero where these stay."""
        change = np.zeros((len(before), *self.shape), np.float32)
        moved = np.flatnonzero((before != after).any(axis=1))
        for part in self._batches(len(moved)):
            change[moved[part]] = self.decode(after[moved[part]]) - self.decode(before[moved[part]])
        return change

    def _fast(self, network: Any) -> Any:
        """Convolutions run in float32, which is twice as fast."""
        narrow = self.basis is None
        return jax.tree.map(lambda leaf: leaf.astype(np.float32), network) if narrow else network
