"""What a very long or wide recording costs, in memory and in time."""

import multiprocessing
import re
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import undercause as uc
from benchmarks.common import timed_fit

LATENTS, CHANNELS, LAGS = 6, 32, 2
STEPS, BURN_IN = 250, 30
SEQUENCES_AT_ONCE = 2_000
SENSOR_NOISE = 0.05
SAMPLE_ROWS = 50_000
SIZES = (50_000, 500_000, 5_000_000)


def memory(seed: int, n_rows: int = 10_000_000, **settings: Any) -> dict[str, float]:
    """A fit and a transform of a mapped file, in a fresh process. Linux only."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "recording.npy")
        sample, latents = _record(path, n_rows // STEPS, seed)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures, found = process.submit(_use, path, sample, seed, settings).result()
        size = path.stat().st_size
    return figures | {"file_mb": size / 2**20, "mcc": uc.metrics.mcc(latents, found)}


def rows(seed: int, sizes: tuple[int, ...] = SIZES, **settings: Any) -> dict[str, float]:
    """The time of a fit as the rows grow tenfold. Each is the second, so that none compiles."""
    figures: dict[str, float] = {}
    for size in sizes:
        truth = uc.datasets.simulate(
            "trajectories", random_state=seed, n_sequences=size // STEPS, n_steps=STEPS
        )
        model = uc.TDRL(LATENTS, random_state=seed, **settings)
        timed_fit(model, truth.data)
        figures[f"seconds_{size}"] = timed_fit(model, truth.data)
        found = model.transform(truth.data.values[:SAMPLE_ROWS])
        figures[f"mcc_{size}"] = uc.metrics.mcc(truth.latents[:SAMPLE_ROWS], found)
    seconds = np.array([figures[f"seconds_{size}"] for size in sizes])
    return figures | {"worst_ratio": (seconds[1:] / seconds[:-1]).max()}


def channels(
    seed: int, widths: tuple[int, int] = (400, 4_000), n_rows: int = 20_000, **settings: Any
) -> dict[str, float]:
    """The time of a fit as the channels grow tenfold, after one that compiles."""
    truth = uc.datasets.simulate(
        "trajectories", random_state=seed, n_sequences=n_rows // STEPS, n_steps=STEPS
    )
    rng, figures = np.random.default_rng([seed, 1]), {}
    for name, width in (("narrow", widths[0]), ("narrow", widths[0]), ("wide", widths[1])):
        x = truth.data.values @ rng.normal(size=(LATENTS, width))
        x += SENSOR_NOISE * x.std(axis=0) * rng.standard_normal(x.shape)
        data = uc.Data(x, sequences=truth.data.sequences)
        model = uc.TDRL(LATENTS, random_state=seed, **settings)
        figures[f"seconds_{name}"] = timed_fit(model, data)
        figures[f"mcc_{name}"] = uc.metrics.mcc(truth.latents, model.transform(data))
    return figures


def _record(path: Path, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Write sequences × steps × channels. Gives a sample of the sequences, and their latents."""
    small = uc.datasets.simulate("trajectories", random_state=seed, n_latents=LATENTS, lags=LAGS)
    rng = np.random.default_rng([seed, 1])
    sensors = rng.normal(size=(LATENTS, CHANNELS))
    noise = SENSOR_NOISE * (small.data.values @ sensors).std(axis=0)
    sample = np.sort(rng.choice(count, min(count, SAMPLE_ROWS // STEPS), replace=False))
    file = np.lib.format.open_memmap(path, "w+", np.float32, (count, STEPS, CHANNELS))
    latents = []
    for first in range(0, count, SEQUENCES_AT_ONCE):
        runs = np.arange(first, min(first + SEQUENCES_AT_ONCE, count))
        z = np.zeros((len(runs), LAGS + BURN_IN + STEPS, LATENTS))
        for t in range(LAGS, z.shape[1]):
            z[:, t] = small.system.step(z[:, t - LAGS : t], np.zeros_like(runs), rng)
        x = small.mix(z[:, -STEPS:].reshape(-1, LATENTS)) @ sensors
        x += noise * rng.standard_normal(x.shape, np.float32)
        file[first : first + len(runs)] = x.reshape(len(runs), STEPS, CHANNELS)
        latents.append(z[np.isin(runs, sample), -STEPS:].reshape(-1, LATENTS))
    file.flush()
    return sample, np.concatenate(latents)


def _use(
    path: Path, sample: np.ndarray, seed: int, settings: dict[str, Any]
) -> tuple[dict[str, float], np.ndarray]:
    warnings.simplefilter("ignore", uc.UndercauseWarning)
    sizes, done = [_own_mb()], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(_own_mb())

    threading.Thread(target=watch, daemon=True).start()
    model, start = uc.TDRL(LATENTS, random_state=seed, n_jobs=1, **settings), time.perf_counter()
    data = uc.read(path)
    figures = {"read_seconds": time.perf_counter() - start, "fit_seconds": timed_fit(model, data)}
    start = time.perf_counter()
    z = model.transform(data)
    figures["transform_seconds"] = time.perf_counter() - start
    done.set()
    found = z.reshape(-1, STEPS, LATENTS)[sample].reshape(-1, LATENTS)
    return figures | {"own_peak_mb": max(sizes)}, found


def _own_mb() -> float:
    """Anonymous memory. The pages of a mapped file are the system's, to drop when it likes."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+) kB", status)[0]) / 2**10
