"""A forecast's mean and spread from the linear predictors, the causal model, or a blend of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from undercause.forecasting.predictors import COVARIATE_LAGS, Predictor, Series

LEVELS = np.array([0, 0.25, 0.5, 0.68, 0.8, 0.9, 0.95, 0.98, 1])
RECENT = 16
RUNS_FEWEST = 100  # To rank a draw among.


@dataclass(frozen=True)
class Blend:
    """For histories of at least `reach` rows. Between its `horizons` all is interpolated.

    The first predictors have these `weights`, and `errors` are the quantiles at `LEVELS` of their
    blend's held-out absolute errors, over the `unrest` of a history that is long enough to show it.
    The causal model then gets a `causal` share of the whole, with its draws `stretched`.
    """

    reach: int
    horizons: np.ndarray
    weights: Float[np.ndarray, "horizon predictor"]
    errors: Float[np.ndarray, "horizon channel level"]
    causal: Float[np.ndarray, " horizon"]
    stretched: Float[np.ndarray, " horizon"]

    def over(self, steps: int) -> Float[np.ndarray, "step horizon"]:
        return interpolation(np.log(np.arange(1, steps + 1)), np.log(self.horizons))


def interpolation(places: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The matrix that interpolates values at the `knots`, and holds the last beyond them."""
    return np.column_stack([np.interp(places, knots, own) for own in np.eye(len(knots))])


@dataclass(frozen=True)
class Forecaster:
    """`skill` has held-out errors by horizon, and `limits` the channels' ranges in training."""

    predictors: tuple[Predictor, ...]
    blends: tuple[Blend, ...]
    limits: Float[np.ndarray, "2 channel"]
    skill: pd.DataFrame

    def blend_for(self, rows: int) -> Blend:
        return next((own for own in self.blends[::-1] if own.reach <= rows), self.blends[0])

    def blended(
        self, draws: Float[np.ndarray, "step channel run"], past: np.ndarray, covariates: np.ndarray
    ) -> Float[np.ndarray, "step channel run"]:
        """The causal model's `draws` after the rows `past`. The `covariates` cover both.

        Each draw keeps its rank at each step and channel, and so the model's dependence among them
        (ensemble copula coupling; Schefzik and others, 2013). The quantiles are averaged.
        """
        blend, (steps, _, runs) = self.blend_for(len(past)), draws.shape
        rows, over = np.arange(-blend.reach, 0).clip(-len(past)), blend.over(steps)
        inputs = covariates[(len(past) + np.arange(-COVARIATE_LAGS, steps)).clip(0), None]
        each = linear_forecasts(
            self.predictors[: blend.weights.shape[1]], past[rows, None], inputs, self.limits
        )
        mean = np.einsum("sp,psoc->sco", over @ blend.weights, each)

        signed = 2 * (np.arange(runs) + 2 / 3) / (runs + 1 / 3) - 1  # As `Forecast.quantile`.
        table = np.sign(signed) * interpolation(np.abs(signed), LEVELS).T
        errors = np.empty(draws.shape)
        np.put_along_axis(errors, draws.argsort(), np.tensordot(over, blend.errors, 1) @ table, -1)
        if blend.reach >= RECENT:
            recent = np.s_[len(past) - RECENT : len(past), None]
            errors *= unrest(self.predictors[1], past[recent], covariates[recent], self.limits)
        if steps > (last := blend.horizons[-1]):  # From there on they grow as the model's do.
            widths = np.abs(draws - np.median(draws, -1, keepdims=True)).mean(axis=(1, 2))
            growth = np.maximum.accumulate(widths[last - 1 :]) / max(widths[last - 1], 1e-30)
            errors[last - 1 :] *= np.maximum(growth, 1)[:, None, None]

        causal, stretched = ((over @ own)[:, None, None] for own in (blend.causal, blend.stretched))
        centre = draws.mean(axis=-1, keepdims=True)
        return causal * (centre + stretched * (draws - centre)) + (1 - causal) * (mean + errors)


def linear_forecasts(
    predictors: tuple[Predictor, ...], past: Series, covariates: Series, limits: np.ndarray
) -> Float[np.ndarray, "predictor step origin channel"]:
    return np.stack([predictor.forecast(past, covariates, limits) for predictor in predictors])


def unrest(
    predictor: Predictor, past: Series, covariates: Series, limits: np.ndarray
) -> Float[np.ndarray, " origin"]:
    """The root of a typical channel's recent one-step error, from `RECENT` rows. Intervals scale
    with it, as in normalised conformal prediction, and so widen where the rows are unusual."""

    def windows(series: Series) -> Series:
        each = np.stack([series[:-2], series[1:-1], series[2:]])
        return each.reshape(3, (RECENT - 2) * series.shape[1], series.shape[2])

    x = windows(past)
    errors = (predictor.forecast(x[:2], windows(covariates), limits)[0] - x[2]).reshape(
        past[2:].shape
    )
    return np.exp(np.log(np.abs(errors).mean(axis=0) + 1e-4).mean(axis=1) / 2)
