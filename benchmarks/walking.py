"""Eleven walks of CMU motion-capture subject 8, for which no truth is known."""

import numpy as np

import undercause as uc
from benchmarks.autoregression import RidgeVAR
from benchmarks.common import real_data, timed_fit

TRAINING, TESTING = range(1, 9), (9, 11)


def trials(numbers: range | tuple[int, ...]) -> list[np.ndarray]:
    """The channels that vary, for each trial."""
    folder = real_data("cmu_mocap")
    varying = uc.read(folder / "*.amc").values.std(axis=0) > 1e-6
    return [uc.read(folder / f"08_{number:02}.amc").values[:, varying] for number in numbers]


def likelihood(seed: int) -> dict[str, float]:
    """Nats a row on trials 9 and 11, beside a ridge autoregression's on the same channels."""
    training, testing = trials(TRAINING), trials(TESTING)
    peer = RidgeVAR(training)
    figures = {"ridge_var": np.concatenate([peer.score_samples(x) for x in testing]).mean()}
    for n_latents in (3, 8):
        model = uc.TDRL(n_latents, random_state=seed)
        figures["seconds"] = timed_fit(model, training)
        figures[f"{n_latents}_latents"] = model.score(testing)
    return figures


def agreement(seed: int) -> dict[str, float]:
    """MCC between the latents of two seeds, with 3 latents, on all trials and on the first 8."""
    figures = {}
    for name, numbers in {"trials_1_to_8": TRAINING, "all_trials": range(1, 12)}.items():
        data, latents = trials(numbers), []
        for random_state in (2 * seed, 2 * seed + 1):
            model = uc.TDRL(3, random_state=random_state)
            figures["seconds"] = timed_fit(model, data)
            latents.append(model.transform(data))
        figures[name] = uc.metrics.mcc(*latents)
    return figures
