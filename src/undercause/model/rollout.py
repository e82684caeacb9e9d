"""Run a model forwards: draw noise, and turn it into latents and channels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from undercause.data.windows import Windows
from undercause.model.fitted import Model, chunks


class State(NamedTuple):
    """Several runs' latest rows, as `[lag, variable, run]`. The latest comes first."""

    latents: np.ndarray
    codes: np.ndarray
    leftovers: np.ndarray


def resting_state(model: Model, runs: int) -> State:
    z = np.zeros((model.n_latents, runs))
    leftover = np.zeros((model.reduction.n_leftover, runs))
    parts = (z, model.flow.inverse(z), leftover)
    return State(*(np.repeat(part[None], model.lags + 1, axis=0) for part in parts))


def roll_out(
    model: Model,
    state: State,
    covariates: np.ndarray,
    domains: np.ndarray,
    held: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Latents and standardised channels for the steps after `state`, as `[step, variable, run]`.

    `covariates` is `[step, lag and covariate, run]`. `held` is `[step, latent, run]`, and NaN where
    a latent is left alone. Everything stays within its training range, widened by a tenth, since
    beyond it nothing holds the networks and runs would diverge.
    """
    lags, steps, runs = model.lags, len(held), len(domains)
    latents, codes, leftovers = (
        np.concatenate([part[:lags][::-1], np.zeros((steps, *part.shape[1:]))]) for part in state
    )

    def window(series: np.ndarray, step: int) -> np.ndarray:
        return series[step : step + lags + 1][::-1]

    noises = model.prior.sample_noise(steps, runs, rng)
    limits = _including(model.latent_range, state.latents)
    for step in range(steps):
        windows = Windows(window(latents, step), covariates[step], domains)
        z = model.prior.from_noise(windows, noises[step], held[step])
        latents[lags + step] = np.where(np.isnan(held[step]), np.clip(z, *limits), z)
    codes[lags:] = _all_steps(model.flow.inverse, latents[lags:])

    if model.leftover is not None:
        limits = _including(model.leftover_range, state.leftovers)
        for step in range(steps):
            mean = model.leftover.mean(
                window(codes, step), window(leftovers, step), covariates[step]
            )
            leftovers[lags + step] = np.clip(mean + model.leftover.noise.sample(runs, rng), *limits)
    return latents[lags:], _all_steps(model.reduction.join, codes[lags:], leftovers[lags:])


def _all_steps(apply: Callable[..., np.ndarray], *series: np.ndarray) -> np.ndarray:
    """Apply a map of variables × rows to arrays `[step, variable, run]`."""
    steps, _, runs = series[0].shape
    flat = [part.swapaxes(0, 1).reshape(part.shape[1], steps * runs) for part in series]
    pieces = [apply(*(part[:, rows] for part in flat)) for rows in chunks(steps * runs)]
    return np.hstack(pieces).reshape(-1, steps, runs).swapaxes(0, 1)


def _including(limits: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The range, stretched to a start that lies outside it, so that a forecast does not jump."""
    return np.minimum(limits[0], start.min(axis=0)), np.maximum(limits[1], start.max(axis=0))
