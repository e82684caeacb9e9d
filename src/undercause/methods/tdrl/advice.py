"""The settings that would answer TDRL's doubts, with the earliest stage of the fit first."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import kurtosis

from undercause.data.windows import spread, window_ends
from undercause.diagnostics.advice import Advice, refit
from undercause.diagnostics.residuals import MISFIT
from undercause.methods.advice import Case
from undercause.methods.tdrl.stride import choose_stride
from undercause.training.sensor_choice import REMEMBERED, less_means

FURTHER, WINDOWS, GAIN = 8, 20_000, 0.03
SMOOTH, SWITCHES = 0.08, 0.01
FEW_CHANNELS, CONTEXT, SPIKY = 6, 3, 5.0


def on_time(case: Case) -> Iterator[Advice]:
    if case.memory < REMEMBERED and case.prepared.auxiliary.n_domains > 1:
        text = "Use SuaVE. A row says nothing of the next, so these are no time series."
        yield Advice(text, estimator="SuaVE")


def on_stride(case: Case, given: int | None) -> Iterator[Advice]:
    prepared = case.prepared
    factor = prepared.data.read_options.get("downsample", 1)
    if factor > 1 and case.count("filtered") and not (case.count("sources") or prepared.context):
        stride = factor * prepared.rows.stride
        text = (
            f"Read every row, and fit with stride={stride}. That takes steps as long without a "
            "filter, which blends each row with its future."
        )
        yield Advice(text, {"stride": stride}, {"downsample": 1})
    if given is not None and not prepared.context:
        best = choose_stride(case.channels.with_steps(prepared.lags, 1)).number
        if not 2 / 3 < best / given < 3 / 2:
            longer = "These are the shortest steps at which the signals move afresh."
            yield refit(longer if best > given else "The steps pass over what acts.", stride=best)


def further_gains(case: Case) -> np.ndarray:
    """By how much each further lag lowers a linear autoregression's log generalised variance."""
    prepared, lags = case.prepared, case.prepared.lags
    rows = prepared.task(case.latents).rows
    ends = spread(window_ends(prepared.runs, (lags + FURTHER) * rows.stride), WINDOWS)
    if len(ends) < 10 * rows.history_size(lags + FURTHER, prepared.n_latents):
        return np.full(FURTHER, np.nan)
    windows = rows.windows(ends, lags + FURTHER)
    past, n = np.vstack([*windows.values[1:], windows.values[0]]), prepared.n_latents
    scatter = np.cov(less_means(past.T, windows.domains).T) + 1e-9 * np.eye(len(past))

    def log_variance(count: int) -> float:
        own = np.r_[: count * n, -n:0]
        root = np.linalg.cholesky(scatter[np.ix_(own, own)]).diagonal()[-n:]
        return np.log(root**2 / (len(ends) - count * n)).sum()

    return -np.diff([log_variance(lags + more) for more in range(FURTHER + 1)])


def on_lags(case: Case, gains: np.ndarray, drop: float) -> Iterator[Advice]:
    """Where the gains end with such a `drop`. A filter's never end, and a poor fit's fade."""
    later = np.maximum.accumulate(gains[::-1])[::-1][1:-1]
    ends = np.flatnonzero((gains[:-2] > np.maximum(GAIN, drop * later)) & (later < GAIN))
    if len(ends) and case.count("lags", "same step", "flat", "sources"):
        reason = "Rows that far back still help to predict the present, and earlier ones do not."
        yield refit(reason, lags=case.prepared.lags + int(ends[-1]) + 1)


def is_smooth(case: Case, gains: np.ndarray) -> bool:
    """Whether the signals remember so much that no mixing would mend the fit, or may do so."""
    return bool(case.prepared.context or not gains.sum() < SMOOTH * case.prepared.n_latents)


def on_regimes(case: Case, given: int | None) -> Iterator[Advice]:
    slow, fast = (np.max(case.evidence.misfits[name]) for name in ("regime", "lags"))
    untried = given == 1 or (given is not None and not case.count("sources"))
    if untried and slow > max(SWITCHES, fast / 3) and not case.prepared.context:
        within = " within the labelled conditions" * (case.prepared.auxiliary.n_domains > 1)
        yield refit(f"The mechanisms seem to switch now and then{within}.", regimes="auto")


def on_context(case: Case) -> Iterator[Advice]:
    prepared, width = case.prepared, len(case.prepared.channels.kept)
    few = prepared.n_latents == width <= FEW_CHANNELS and case.count("sources")
    free = not (prepared.context or prepared.video) and case.settings.sensors == "auto"
    steady = prepared.n_regimes == 1 and np.median(case.evidence.misfits["regime"]) < MISFIT
    if (
        few
        and free
        and steady
        and np.median(kurtosis(case.latents[spread(prepared.ends, WINDOWS)])) > SPIKY
    ):
        reason = "So few channels may hold more sources than that, such as a weak second heart."
        yield refit(reason, context=CONTEXT, n_latents=CONTEXT * width)
