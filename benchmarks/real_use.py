"""Forecasts and fault detection on real recordings, beside linear peers in the same run."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

import undercause as uc
from benchmarks import walking
from benchmarks.autoregression import RidgeVAR
from benchmarks.common import real_data, timed_fit

HORIZONS = (1, 12, 30)
MONTH = 30 * 24  # hours


def walking_forecasts(seed: int) -> dict[str, float]:
    return _forecasts(walking.trials(walking.TRAINING), walking.trials(walking.TESTING), 5, seed)


def transformer_forecasts(seed: int) -> dict[str, float]:
    values = uc.read(real_data("ett") / "ETTh1.csv").values
    return _forecasts([values[: 365 * 24]], [values[365 * 24 :][: 4 * MONTH]], 7, seed)


def _forecasts(training: list, testing: list, stride: int, seed: int) -> dict[str, float]:
    """RMSE over standardised channels, from every `stride`-th row of the test sequences."""
    model, peer, steps = uc.TDRL(random_state=seed), RidgeVAR(training), max(HORIZONS)
    seconds = timed_fit(model, training)
    ours, theirs = [], []
    for x in testing:
        for start in range(20, len(x) - steps, stride):
            history, future = x[max(0, start - 200) : start], x[start : start + steps]
            ours.append(model.forecast(history, steps, random_state=start).mean - future)
            theirs.append(peer.forecast(history, steps) - future)
    figures = {"latents": model.n_latents_, "seconds": seconds}
    for name, errors in {"rmse": ours, "var": theirs}.items():
        rmse = np.sqrt(np.mean((np.array(errors) / peer.scale) ** 2, axis=(0, 2)))
        figures |= {f"{name}_{h}": rmse[h - 1] for h in HORIZONS}
    return figures


def pump_faults(seed: int) -> dict[str, float]:
    cases = []
    for path in sorted(real_data("skab").glob("*.csv")):
        data = uc.read(path)
        x = uc.read(path, exclude=["anomaly", "changepoint"]).values
        faulty = data.values[:, data.channels.index("anomaly")] > 0
        cases.append(_faults(x[:400], [(x[400:], faulty[400:])], seed))
    return {name: np.mean([case[name] for case in cases]) for name in cases[0]}


def plant_faults(seed: int) -> dict[str, float]:
    normal, *runs = (
        uc.read(real_data("tennessee_eastman") / f"d{k:02}_te.dat").values for k in (0, 1, 4)
    )
    return _faults(normal, [(x, np.arange(len(x)) >= 160) for x in runs], seed)


def _faults(normal: np.ndarray, tests: list, seed: int) -> dict[str, float]:
    """Mean AUC of each detector, and our false alarms at a threshold set for 1%."""
    model, peer = uc.TDRL(random_state=seed), RidgeVAR([normal])
    figures = {"seconds": [timed_fit(model, normal)]}
    pca = PCA(0.9).fit((normal - peer.centre) / peer.scale)
    for x, faulty in tests:
        table, faulty = model.faults(x)[2:], faulty[2:]
        scaled = ((x - peer.centre) / peer.scale)[2:]
        scores = {
            "auc": table["surprise"],
            "pca_t2": (pca.transform(scaled) ** 2 / pca.explained_variance_).sum(axis=1),
            "pca_residual": ((scaled - pca.inverse_transform(pca.transform(scaled))) ** 2).sum(1),
            "var_residual": -peer.score_samples(x),
        }
        found = {name: roc_auc_score(faulty, score) for name, score in scores.items()}
        found["false_alarms_before"] = table["alarm"].to_numpy()[: faulty.argmax()].mean()
        found["false_alarms"] = table["alarm"][~faulty].mean()
        for name, value in found.items():
            figures.setdefault(name, []).append(value)
    return {name: np.mean(values) for name, values in figures.items()}
