"""What differs between domains."""

from typing import Any

import numpy as np

from undercause.analysis.evidence import SIGNAL, discoveries, mean_and_p
from undercause.analysis.probe import Probe
from undercause.data.windows import Windows
from undercause.priors.domains import VECTOR_SIZE

ROLES = ("fixed", "changing", "observation")
FIXED, CHANGING, OBSERVATION = range(3)


def assign_roles(probe: Probe, n_changing: int | None, n_observation: int) -> np.ndarray:
    """Each latent's role, by the likelihood that it loses without its past or its domain.

    Counts that the user gave are kept, and go to the latents that suit them best.
    """
    past, _ = mean_and_p(probe.loss_without_history())
    domain, p_value = mean_and_p(probe.loss_without_domain())
    roles = np.where(discoveries(p_value) & (domain > SIGNAL), CHANGING, FIXED)
    by_past = np.argsort(past)
    if n_changing is None:
        roles[(roles == CHANGING) & (past < SIGNAL)] = OBSERVATION
    else:
        dynamic = by_past[n_observation:]
        roles[:] = FIXED
        roles[dynamic[np.argsort(-domain[dynamic])[:n_changing]]] = CHANGING
    roles[by_past[:n_observation]] = OBSERVATION
    return roles


def domain_moves(prior: Any, sample: Windows) -> np.ndarray:
    """`[domain, mean or log scale, latent, row]`: each domain's mechanisms on the same histories.

    Values are departures from the average domain, with means in units of the noise.
    """
    shared = np.stack(
        [
            prior.conditional(sample._replace(domains=np.full_like(sample.domains, domain)))
            for domain in range(prior.n_domains)
        ]
    )
    average = shared.mean(axis=0)
    moves = shared - average
    moves[:, 0] /= np.sqrt(np.exp(2 * average[1]).mean(axis=1, keepdims=True))
    return moves


def distances(moves: np.ndarray) -> np.ndarray:
    """Domains × latents: the root-mean-square move, in standard deviations of the noise."""
    return np.sqrt((moves[:, 0] ** 2 + 2 * moves[:, 1] ** 2).mean(axis=-1))


def domain_vectors(moves: np.ndarray) -> np.ndarray:
    """Domains × factors: the principal directions in which the learned mechanisms differ.

    The raw parameters would not do, since many settings of them give the same mechanisms.
    """
    flat = moves.reshape(len(moves), -1) / np.sqrt(moves.shape[-1])
    power, axes = np.linalg.eigh(flat @ flat.T)
    count = int(np.clip(len(moves) - 1, 1, VECTOR_SIZE))
    vectors = (axes * np.sqrt(np.maximum(power, 0)))[:, ::-1][:, :count]
    return vectors * np.where(vectors[-1] < 0, -1, 1)


def placed(new: np.ndarray, moves: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """A new domain's vector: the known `vectors`, blended as their `moves` best rebuild its own."""
    directions = np.linalg.pinv(vectors) @ moves.reshape(len(moves), -1)
    return np.linalg.lstsq(directions.T, new.ravel())[0]
