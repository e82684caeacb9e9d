"""Run a model forwards, with new noise."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from undercause.data.mapped import slices
from undercause.data.windows import Rows, Windows
from undercause.errors import FitWarning, InputError
from undercause.model.auxiliary import UNKNOWN
from undercause.model.fitted import ROW_CELLS, Model, over_steps

BURN_IN = 200
OFTEN = 0.1  # Heavy tails alone take far fewer draws beyond the range.


def roll_out(
    model: Model,
    past: Float[np.ndarray, "reach variable run"] | None,
    covariates: Float[np.ndarray, "step input run"],
    domains: np.ndarray,
    held: Float[np.ndarray, "step latent #run"],
    rng: np.random.Generator,
    regimes: Float[np.ndarray, "#step #run"] | int = 0,
    *,
    warn: bool = True,
) -> tuple[Float[np.ndarray, "step latent run"], Float[np.ndarray, "step channel run"]]:
    """Ancestral sampling of the steps after the clean values `past`, oldest first, or from rest.

    `held` is NaN where a latent is left alone. Latents stay within their training range, since
    beyond it nothing holds the networks and runs would diverge.
    """
    reach, steps, runs = model.reach, len(held), len(domains)
    z = np.zeros((reach + steps, model.n_latents, runs))
    if past is not None:
        z[:reach] = over_steps(model.observation.clean.encode, past)
    noises = model.prior.sample_noise(steps, runs, rng)
    limits = including(model.latent_range, z[: max(reach, 1)])
    outside = np.zeros(model.n_latents)
    for step, own in enumerate(np.broadcast_to(model.conditions(domains, regimes), (steps, runs))):
        windows = Windows(z[step : step + reach + 1][:: -model.stride], covariates[step], own)
        drawn = model.prior.from_noise(windows, noises[step], held[step])
        z[reach + step] = np.where(np.isnan(held[step]), np.clip(drawn, *limits), drawn)
        outside += (z[reach + step] != drawn).mean(axis=1) / steps
    warn_if_clipped(warn and outside.max() > OFTEN)
    return z[reach:], model.observation.sample(z, past, covariates, domains, model.stride, rng)


def regime_paths(
    model: Model,
    regime: int,
    first: np.ndarray | None,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray | int:
    """Steps × runs. A known `regime` stays. Else `first` has the first step's chances."""
    if model.regimes is None or regime != UNKNOWN:
        return max(regime, 0)
    chain, (steps, runs) = model.regimes.chain, shape
    return chain.draw(np.tile(chain.shares if first is None else first, (runs, 1)), steps, rng)


def sample_sequence(
    model: Model,
    covariates: np.ndarray,
    domain: int,
    regime: int,
    held: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Rows × modelled channels of one run. `covariates` and `held` have a row for each."""
    burn_in = BURN_IN * model.stride
    held = np.vstack([np.full((burn_in, model.n_latents), np.nan), held])[..., None]
    covariates = np.vstack([np.repeat(covariates[:1], burn_in + model.reach, axis=0), covariates])
    inputs, path = (
        lagged(model, covariates, 1),
        regime_paths(model, regime, None, (len(held), 1), rng),
    )
    return roll_out(model, None, inputs, np.array([domain]), held, rng, path)[1][burn_in:, :, 0]


def sample_rows(
    model: Model,
    covariates: np.ndarray,
    domains: np.ndarray,
    held: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Rows × modelled channels, each a run of one step."""
    parts = (
        roll_out(model, None, covariates[part].T[None], domains[part], held[part].T[None], rng)
        for part in slices(len(domains), ROW_CELLS)
    )
    return np.concatenate([x[0].T for _, x in parts])


def lagged(model: Model, covariates: np.ndarray, runs: int) -> Float[np.ndarray, "step input run"]:
    """Each step's window of covariates, from rows that begin with the model's `reach`."""
    rows = Rows(covariates, covariates, np.zeros(len(covariates), int), model.stride)
    steps = rows.windows(np.arange(model.reach, len(covariates)), model.lags).covariates.T
    return np.broadcast_to(steps[..., None], (*steps.shape, runs))


def warn_if_clipped(clipped: bool) -> None:
    if clipped:
        message = (
            "The result would leave the range of the training data, and was clipped to it. Effects "
            "and trends are understated there; hold latents nearer to 0, or look less far ahead."
        )
        warnings.warn(message, FitWarning, stacklevel=4)


def including(limits: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The range, stretched to values `[step, variable, run]` outside it, so that nothing jumps."""
    return np.minimum(limits[0], start.min(axis=0)), np.maximum(limits[1], start.max(axis=0))


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """`samples` is samples × steps × channels in the user's units, and `latents` is
    samples × steps × latents on the scale of `transform`. For video, a frame takes the place of
    the channels."""

    channels: tuple[str, ...]
    samples: np.ndarray
    latents: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        """Steps × channels."""
        return self.samples.mean(axis=0)

    def quantile(self, q: Any) -> np.ndarray:
        """Steps × channels; for several `q`, one such array for each."""
        if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
            raise InputError(f"A quantile lies between 0 and 1, and {q!r} does not.")
        return np.quantile(self.samples, q, axis=0, method="median_unbiased")

    def __repr__(self) -> str:
        each = "{} channels" if self.samples.ndim == 3 else "frames of {} × {} × {}"
        return f"Forecast({{}} samples, {{}} steps, {each})".format(*self.samples.shape)
