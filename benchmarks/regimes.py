"""Unlabelled regimes: two simulations, two real recordings, and problems that have none."""

import logging
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import io
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import undercause as uc
from benchmarks import imperfect
from benchmarks.common import real_data, timed_fit
from benchmarks.imperfect import BURN_IN, LATENTS
from undercause.datasets.mixings import leaky, observe

UNLABELLED = -1
PEER_ROWS = 24_000  # As many as the search for regimes takes.


class Switching(NamedTuple):
    """`regimes` has one for each row, or `UNLABELLED`. Only simulations have the rest."""

    data: uc.Data
    regimes: np.ndarray
    count: int
    latents: np.ndarray | None = None
    edges: np.ndarray | None = None  # `[source, target]`, in any regime.


def _observed(
    z: np.ndarray, regimes: np.ndarray, edges: np.ndarray, mixing: str, rng: np.random.Generator
) -> Switching:
    flat = z.reshape(-1, z.shape[-1])
    data = uc.Data(observe(flat, mixing, rng)[0], sequences=np.arange(len(flat)) // z.shape[1])
    return Switching(data, regimes.ravel(), int(regimes.max()) + 1, flat, edges)


def switching(rng: np.random.Generator, sequences: int = 80, count: int = 4) -> Switching:
    """The base process, with each regime's own weights on five edges and Gaussian noise sizes."""
    edges, shape = np.zeros((LATENTS, LATENTS), bool), (count, LATENTS, LATENTS)
    edges[*rng.permutation(np.argwhere(~np.eye(LATENTS, dtype=bool)))[:5].T] = True
    weights = edges * rng.uniform(0.5, 0.9, shape) * rng.choice([-1, 1], shape)
    own, sizes = rng.uniform(0.5, 0.85, LATENTS), rng.uniform(0.2, 0.7, (count, LATENTS))
    z = rng.normal(size=(sequences, BURN_IN + 250, LATENTS))
    regimes = rng.integers(count, size=z.shape[:2])
    for t in range(1, z.shape[1]):
        now = regimes[:, t] = np.where(
            rng.random(sequences) < 0.05, regimes[:, t], regimes[:, t - 1]
        )
        drive = np.einsum("si,sij->sj", np.tanh(z[:, t - 1]), weights[now])
        z[:, t] = sizes[now] * z[:, t] + own * z[:, t - 1] + 0.7 * drive
    return _observed(z[:, BURN_IN:], regimes[:, BURN_IN:], edges, "skewed", rng)


def nctrl(rng: np.random.Generator, sequences: int = 200_000) -> Switching:
    """The problem of Song and others (2023): a ring of five regimes that permute the first lag."""
    n, count = 8, 5
    permutations = np.array([rng.permutation(n) for _ in range(count)])
    older = rng.uniform(-1, 1, (n, n))
    older /= np.linalg.norm(older, axis=0)
    z, moves = rng.normal(size=(sequences, 6, n)), rng.random((sequences, 6)) >= 0.9
    regimes = (rng.integers(count, size=(sequences, 1)) + moves.cumsum(axis=1)) % count
    for t in range(2, 6):
        recent = np.take_along_axis(z[:, t - 1], permutations[regimes[:, t]], axis=1)
        z[:, t] = leaky(leaky(recent) + leaky(z[:, t - 2] @ older) + 0.1 * z[:, t])
    regimes[:, :2] = UNLABELLED  # No mechanism made these rows.
    return _observed(z, regimes, np.ones((n, n), bool), "paper", rng)


def phone(person: int) -> Switching:
    """Six lasting activities. The transitions between them stay in the rows, and are not scored."""
    folder = real_data("phone_activity")
    (path,) = folder.glob(f"acc_*_user{person:02}.txt")
    x = np.hstack([np.loadtxt(folder / path.name.replace("acc", k)) for k in ("acc", "gyro")])
    regimes = np.full(len(x), UNLABELLED)
    for experiment, _, activity, first, last in np.loadtxt(folder / "labels.txt", int):
        if f"exp{experiment:02}" in path.name and activity <= 6:
            regimes[first - 1 : last] = activity
    names = [f"{kind} {axis}" for kind in ("acceleration", "rotation") for axis in "xyz"]
    return Switching(uc.Data(x, names), regimes, 6)


def mocap6() -> Switching:
    stored = io.loadmat(real_data("mocap6") / "mocap6.mat", simplify_cells=True)
    x, regimes = ([own[name] for own in stored["DataBySeq"]] for name in ("X", "TrueZ"))
    sequences = np.repeat(np.arange(len(x)), list(map(len, x)))
    data = uc.Data(np.vstack(x), list(stored["ChannelNames"]), sequences=sequences)
    return Switching(data, np.concatenate(regimes).astype(int), 12)


SIMULATORS = {"regimes": switching, "nctrl": nctrl}
RECORDINGS: dict[str, Callable[[], Switching]] = {
    **{f"phone-{person}": partial(phone, person) for person in (1, 2)},
    "mocap6": mocap6,
}


def gaussian_hmm(problem: Switching, seed: int) -> np.ndarray:
    from hmmlearn.hmm import GaussianHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    x, lengths = problem.data.values[:PEER_ROWS], np.bincount(problem.data.sequences[:PEER_ROWS])
    x, peer = (
        (x - x.mean(axis=0)) / x.std(axis=0),
        GaussianHMM(problem.count, "full", n_iter=100, random_state=seed),
    )
    return peer.fit(x, lengths).predict(x, lengths)


def agreement(true: np.ndarray, found: np.ndarray) -> tuple[float, float]:
    """The adjusted Rand index, and the accuracy after the best matching."""
    true, found = true[true != UNLABELLED], found[true != UNLABELLED]
    table = contingency_matrix(true, found)
    return adjusted_rand_score(true, found), table[linear_sum_assignment(-table)].sum() / len(true)


def _figures(problem: Switching, model: uc.TDRL, seed: int) -> dict[str, Any]:
    seconds = timed_fit(model, problem.data)
    ari, accuracy = agreement(problem.regimes, model.predict_regimes(problem.data))
    return {
        "score": ari,
        "accuracy": accuracy,
        "hmm": agreement(problem.regimes[:PEER_ROWS], gaussian_hmm(problem, seed))[0],
        "reliability": model.regimes_["reliability"].mean(),
        "regimes": model.n_regimes_,
        "seconds": seconds,
    }


def simulated(name: str, seed: int) -> dict[str, Any]:
    """The number of regimes is left to the fit. The counts are as in `imperfect.recovery`."""
    problem = SIMULATORS[name](np.random.default_rng(seed))
    model = uc.TDRL(len(problem.edges), regimes="auto", random_state=seed)
    figures = _figures(problem, model, seed)
    partner, correlations = uc.metrics.match(problem.latents, model.transform(problem.data))
    found = model.graph_.adjacency.any(axis=0)[partner][:, partner]
    true, found = (np.triu(joined | joined.T, 1) for joined in (problem.edges, found))
    identified = (model.diagnosis_.latents["verdict"].iloc[partner] == "identified").to_numpy()
    return figures | {
        "mcc": correlations.mean(),
        "pairs": true.sum(),
        "pairs_found": (true & found).sum(),
        "pairs_false": (found & ~true).sum(),
        "identified": identified.sum(),
        "wrong_and_identified": (identified & (correlations < 0.95)).sum(),
    }


def recorded(name: str, seed: int) -> dict[str, Any]:
    problem = RECORDINGS[name]()
    return _figures(problem, uc.TDRL(regimes=problem.count, random_state=seed), seed)


ONE_REGIME: tuple[Callable[[np.random.Generator], imperfect.Truth], ...] = (
    imperfect.trajectories,
    partial(imperfect.trajectories, noise="laplace", mixing="skewed"),
    partial(imperfect.trajectories, noise="scaled", mixing="smooth"),
    partial(imperfect.trajectories, mixing="wide"),
    *(imperfect.SIMULATORS[name] for name in ("gaussian", "same-step", "rhythms", "oversampled")),
)


def one_regime(seed: int) -> dict[str, Any]:
    """Problems without regimes, taken in turn."""
    truth = ONE_REGIME[seed % len(ONE_REGIME)](np.random.default_rng(seed))
    model = uc.TDRL(truth.latents.shape[-1], regimes="auto", random_state=seed)
    return {"seconds": timed_fit(model, truth.channels), "regimes": model.n_regimes_}


def growth(seed: int, sizes: tuple[int, ...] = (80, 320)) -> dict[str, float]:
    """Seconds of a fit at two sizes, and seconds and peak memory of labelling at two others."""
    figures = {}
    for sequences in sizes:
        data = switching(np.random.default_rng(seed), sequences).data
        model = uc.TDRL(LATENTS, regimes=4, random_state=seed)
        figures[f"fit_{len(data)}"] = timed_fit(model, data)
    for copies in (2, 20):
        x = np.tile(data.values, (copies, 1))
        tracemalloc.start()
        start = time.perf_counter()
        model.predict_regimes(x)
        figures[f"predict_{len(x)}"] = time.perf_counter() - start
        figures[f"predict_mb_{len(x)}"] = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    return figures
