"""Other people's tools on the same data: pip install cebra tigramite"""

import time
from typing import Any

import numpy as np
from sklearn.decomposition import FastICA

import undercause as uc
from benchmarks.speed.watching import SCORED_ROWS, false_share, up_to_a_linear_map

CEBRA_ITERATIONS, CEBRA_CHECKS = 10_000, 10
PCMCI_LEVEL = 0.01


def _sequences(truth: Any, values: np.ndarray) -> np.ndarray:
    return values.reshape(len(np.unique(truth.data.sequences)), -1, values.shape[1])


def fastica_then_pcmci(truth: Any, seed: int, residuals: bool) -> dict[str, Any]:
    """With `residuals`, the unmixing is learned on what an autoregression of two lags leaves."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    start, n = time.perf_counter(), truth.latents.shape[1]
    sample = x = truth.data.values
    if residuals:
        runs = _sequences(truth, x)
        past = np.concatenate([runs[:, 1:-1], runs[:, :-2], np.ones_like(runs[:, 2:, :1])], axis=2)
        past, now = past.reshape(-1, past.shape[2]), runs[:, 2:].reshape(-1, x.shape[1])
        sample = now - past @ np.linalg.lstsq(past, now)[0]
    z = FastICA(n, random_state=seed, max_iter=1_000).fit(sample).transform(x)
    unmixed = time.perf_counter() - start
    search = PCMCI(DataFrame(_sequences(truth, z), analysis_mode="multiple"), ParCorr())
    links = search.run_pcmci(tau_min=1, tau_max=2, alpha_level=PCMCI_LEVEL)["graph"]
    seconds, mcc = time.perf_counter() - start, uc.metrics.mcc(truth.latents, z)
    return {
        "curve": [(unmixed, mcc), (seconds, mcc)],
        "seconds": seconds,
        "mcc": mcc,
        "linear_mcc": up_to_a_linear_map(truth.latents, z),
        "false_edges": false_share(truth, z, (links == "-->").transpose(2, 0, 1)),
    }


def cebra_time(truth: Any, seed: int) -> dict[str, Any]:
    """A Euclidean embedding of single rows, since a latent is a function of its own row."""
    import cebra
    import torch

    torch.manual_seed(seed)
    x, curve, paused = truth.data.values.astype(np.float32), [], 0.0
    model = cebra.CEBRA(
        model_architecture="offset1-model-mse",
        distance="euclidean",
        conditional="time",
        time_offsets=1,
        output_dimension=truth.latents.shape[1],
        batch_size=512,
        max_iterations=CEBRA_ITERATIONS,
        device="cpu",
    )

    def note(step: int, solver: Any) -> None:
        nonlocal paused
        now = time.perf_counter()
        with torch.no_grad():
            z = solver.model(torch.from_numpy(x[:SCORED_ROWS])).numpy()
        curve.append((now - start - paused, uc.metrics.mcc(truth.latents[:SCORED_ROWS], z)))
        paused += time.perf_counter() - now

    start = time.perf_counter()
    model.fit(x, callback=note, callback_frequency=CEBRA_ITERATIONS // CEBRA_CHECKS)
    seconds = time.perf_counter() - start - paused
    curve.append((seconds, uc.metrics.mcc(truth.latents, z := model.transform(x))))
    linear = up_to_a_linear_map(truth.latents, z)
    return {"curve": curve, "seconds": seconds, "mcc": curve[-1][1], "linear_mcc": linear}
