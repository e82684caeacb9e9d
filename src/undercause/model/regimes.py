"""The regimes of a fitted model: which mechanism holds is a hidden Markov chain."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from undercause.model.chain import Chain, PerRow

FREEDOM = 5.0


def regime_names(count: int) -> list[str]:
    return [f"regime {number}" for number in range(count)]


def student_scores(squares: np.ndarray, dimensions: int) -> np.ndarray:
    """The log-density of Student-t noise with these squared lengths, but for a constant."""
    return -(FREEDOM + dimensions) / 2 * np.log1p(squares / FREEDOM)


@dataclass(frozen=True)
class Regimes:
    """Where the mechanisms fit badly, a regime is also told by where its latents lie: two postures
    are both still. That evidence is a Student-t density, which counts `levels` times."""

    chain: Chain
    levels: float
    centres: Float[np.ndarray, "regime latent 1"]
    whiteners: Float[np.ndarray, "regime latent latent"]  # Lower triangular.

    def places(self, z: Float[np.ndarray, "latent row"]) -> PerRow:
        pairs = zip(self.whiteners, self.centres, strict=True)
        squares = np.stack([((w @ (z - centre)) ** 2).sum(axis=0) for w, centre in pairs], axis=1)
        sizes = np.log(self.whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return sizes + student_scores(squares, len(z))
