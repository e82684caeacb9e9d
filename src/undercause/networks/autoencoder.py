"""A reduction by an encoder and a decoder that are not each other's exact inverse."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Autoencoder:
    """The code is the encoder's leading outputs, and the leftover is all that the decoder misses.

    Together they have more numbers than a row has, so a score through them is no density.
    """

    encoder: Any
    decoder: Any
    units: np.ndarray  # [channel, 1]: the size at which the networks see each channel.
    centre: np.ndarray  # [latent, 1]: these two standardise the code.
    spread: np.ndarray

    log_det = 0.0

    @property
    def n_leftover(self) -> int:
        return len(self.units)

    def code(self, x: np.ndarray) -> np.ndarray:
        return (self.encoder(self.units * x)[: len(self.spread)] - self.centre) / self.spread

    def split(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        code = self.code(x)
        return code, x - self.join(code)

    def join(self, code: np.ndarray, leftover: np.ndarray | None = None) -> np.ndarray:
        x = self.decoder(code * self.spread + self.centre) / self.units
        return x if leftover is None else x + leftover


def autoencoder(
    encoder: Any, decoder: Any, units: np.ndarray, n: int, x: np.ndarray
) -> Autoencoder:
    """With codes of mean 0 and variance 1 on `x`, channels × rows."""
    z = encoder(units * x)[:n]
    spread = np.maximum(z.std(axis=1, keepdims=True), 1e-9)
    return Autoencoder(encoder, decoder, units, z.mean(axis=1, keepdims=True), spread)
