"""The settings that would answer TDRL's doubts, with the earliest stage of the fit first."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import kurtosis

from undercause.data.windows import spread, window_ends
from undercause.diagnostics.advice import Advice, refit
from undercause.diagnostics.residuals import MISFIT
from undercause.methods.advice import Case
from undercause.methods.tdrl.linear import linear_innovations
from undercause.methods.tdrl.stride import choose_stride
from undercause.training.sensor_choice import REMEMBERED

FURTHER, WINDOWS, GAIN = 8, 20_000, 0.03
FEW_CHANNELS, CONTEXT, SPIKY = 6, 3, 5.0


def on_time(case: Case) -> Iterator[Advice]:
    if case.memory < REMEMBERED and case.prepared.auxiliary.n_domains > 1:
        text = "Use SuaVE. A row says nothing of the next, so these are no time series."
        yield Advice(text, estimator="SuaVE")


def on_stride(case: Case, given: int | None) -> Iterator[Advice]:
    prepared = case.prepared
    if (factor := prepared.data.read_options.get("downsample", 1)) > 1 and case.count("filtered"):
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


def on_lags(case: Case) -> Iterator[Advice]:
    """Only where a linear autoregression's gains end clearly. A filter's gains never do."""
    prepared, lags = case.prepared, case.prepared.lags
    if not np.any(case.evidence.misfits["lags"] > MISFIT) and not case.count("same step", "flat"):
        return
    rows = prepared.task(case.latents).rows
    ends = spread(window_ends(prepared.runs, (lags + FURTHER) * rows.stride), WINDOWS)
    if len(ends) < 10 * rows.history_size(lags + FURTHER, prepared.n_latents):
        return

    def log_variance(count: int) -> float:
        errors = linear_innovations(rows.windows(ends, count))
        freedom = len(ends) - rows.history_size(count, len(errors))
        return np.linalg.slogdet(errors @ errors.T / freedom)[1]

    gains = -np.diff([log_variance(lags + more) for more in range(FURTHER + 1)])
    later = np.maximum.accumulate(gains[::-1])[::-1][1:-1]
    if len(
        drops := np.flatnonzero((gains[:-2] > np.maximum(GAIN, 3 * later)) & (later < 2 * GAIN))
    ):
        reason = "Rows that far back still help to predict the present, and earlier ones do not."
        yield refit(reason, lags=lags + int(drops[-1]) + 1)


def is_smooth(case: Case) -> bool:
    """Whether the noises are plainly predictable, which no mixing or regime would mend."""
    return bool(np.median(case.evidence.misfits["lags"]) > 3 * MISFIT)


def on_regimes(case: Case, given: int | None) -> Iterator[Advice]:
    misfits = case.evidence.misfits
    slow = misfits["regime"] > np.maximum(MISFIT, misfits["lags"] / 2)
    if given is not None and slow.any() and not case.prepared.context:
        within = " within the labelled conditions" * (case.prepared.auxiliary.n_domains > 1)
        yield refit(f"The mechanisms seem to switch now and then{within}.", regimes="auto")


def on_context(case: Case) -> Iterator[Advice]:
    prepared, width = case.prepared, len(case.prepared.channels.kept)
    few = prepared.n_latents == width <= FEW_CHANNELS and case.count("sources")
    free = not (prepared.context or prepared.video) and case.settings.sensors == "auto"
    if few and free and np.median(kurtosis(case.latents[spread(prepared.ends, WINDOWS)])) > SPIKY:
        reason = "So few channels may hold more sources than that, such as a weak second heart."
        yield refit(reason, context=CONTEXT, n_latents=CONTEXT * width)
