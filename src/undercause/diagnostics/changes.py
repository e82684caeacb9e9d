"""What differs between domains."""

import numpy as np
import pandas as pd

from undercause.data.windows import Windows
from undercause.inference.domains import under_each_domain
from undercause.model.fitted import Model
from undercause.model.protocols import Prior
from undercause.model.regimes import regime_names

FACTORS_MOST = 4


def domain_moves(
    prior: Prior, sample: Windows, n_regimes: int = 1, control: int | None = None
) -> np.ndarray:
    """`[domain, mean or log scale, latent, row]`: each domain's mechanisms on the same histories.

    Values are departures from the `control` or else the average domain, with means in units of the
    noise. Regimes come first, each averaged over the domains, and then a lone domain is left out.
    """
    shared = under_each_domain(prior.conditional, sample, range(prior.n_domains)).swapaxes(0, 1)
    average = shared.mean(axis=0) if control is None else shared[control]
    moves = shared - average
    moves[:, 0] /= np.sqrt(np.exp(2 * average[1]).mean(axis=1, keepdims=True))
    if n_regimes == 1:
        return moves
    moves = moves.reshape(-1, n_regimes, *moves.shape[1:])
    return np.concatenate([moves.mean(axis=0), moves.mean(axis=1)[: len(moves) * (len(moves) > 1)]])


def domain_labels(model: Model) -> pd.Index:
    """Of the `domain_moves`."""
    domains = list(model.auxiliary.domains or [0])
    if model.regimes:
        domains = [*regime_names(model.n_regimes), *domains * (len(domains) > 1)]
    return pd.Index(domains, name="domain")


def distances(moves: np.ndarray) -> np.ndarray:
    """Domains × latents: the root-mean-square move, in standard deviations of the noise."""
    return np.sqrt((moves[:, 0] ** 2 + 2 * moves[:, 1] ** 2).mean(axis=-1))


def domain_vectors(moves: np.ndarray) -> np.ndarray:
    """Domains × factors: the principal directions in which the learned mechanisms differ.

    The raw parameters would not do, since many settings of them give the same mechanisms.
    """
    flat = moves.reshape(len(moves), -1) / np.sqrt(moves.shape[-1])
    power, axes = np.linalg.eigh(flat @ flat.T)
    count = int(np.clip(len(moves) - 1, 1, FACTORS_MOST))
    vectors = (axes * np.sqrt(np.maximum(power, 0)))[:, ::-1][:, :count]
    return vectors * np.where(vectors[-1] < 0, -1, 1)


def placed(new: np.ndarray, moves: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """A new domain's vector: the known `vectors`, blended as their `moves` best rebuild its own."""
    directions = np.linalg.pinv(vectors) @ moves.reshape(len(moves), -1)
    return np.linalg.lstsq(directions.T, new.ravel())[0]
