"""Run a model forwards: draw noise, and turn it into latents and channels."""

from typing import NamedTuple

import numpy as np

from undercause.data.windows import Windows
from undercause.model.fitted import Model


class State(NamedTuple):
    """Several runs' latest rows, as `[lag, variable, run]`. Lag 0 is the row being made."""

    latents: np.ndarray
    codes: np.ndarray
    leftovers: np.ndarray

    def advanced(self) -> "State":
        return State(*(np.roll(part, 1, axis=0) for part in self))


def resting_state(model: Model, runs: int) -> State:
    z = np.zeros((model.n_latents, runs))
    leftover = np.zeros((len(model.reduction.rotation) - model.n_latents, runs))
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
    steps, runs = len(held), len(domains)
    latents = np.empty((steps, model.n_latents, runs))
    channels = np.empty((steps, len(model.reduction.rotation), runs))
    noises = model.prior.sample_noise(steps, runs, rng)
    z_range, b_range = _including(model.latent_range, state.latents), None
    if model.leftover is not None:
        b_range = _including(model.leftover_range, state.leftovers)
    for step in range(steps):
        state = state.advanced()
        windows = Windows(state.latents, covariates[step], domains)
        z = model.prior.from_noise(windows, noises[step], held[step])
        state.latents[0] = latents[step] = np.where(np.isnan(held[step]), np.clip(z, *z_range), z)
        state.codes[0] = model.flow.inverse(state.latents[0])
        if model.leftover is not None and b_range is not None:
            leftover = model.leftover.mean(state.codes, state.leftovers, covariates[step])
            state.leftovers[0] = np.clip(
                leftover + model.leftover.noise.sample(runs, rng), *b_range
            )
        channels[step] = model.reduction.join(state.codes[0], state.leftovers[0])
    return latents, channels


def _including(limits: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The range, stretched to a start that lies outside it, so that a forecast does not jump."""
    return np.minimum(limits[0], start.min(axis=0)), np.maximum(limits[1], start.max(axis=0))
