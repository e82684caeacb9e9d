"""What a monitor knows of normal rows, and how a fit learns it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool
from scipy.special import softmax

from undercause.data.channels import CONSTANT, EMPTY
from undercause.data.windows import Rows, Windows, first_rows, stretches_of
from undercause.inference.domains import under_each_domain
from undercause.model.auxiliary import UNKNOWN
from undercause.model.fitted import Model
from undercause.monitoring.charts import Chart, calibrated
from undercause.monitoring.stacks import StackModel, cross_fitted

LAGS = 2
CELLS, ROWS_FEWEST, ROWS_MOST = 2_000_000, 1_000, 50_000
FARTHEST = 1e9  # standard deviations; its square is still a number.


@dataclass(frozen=True)
class Watch:
    """One chart is on the channels and covariates, by these `names`. If some latents are
    `believed`, a second is on their own noises, which have this `centre` and `spread`."""

    names: tuple[str, ...]
    stacks: StackModel
    channels: Chart
    believed: Bool[np.ndarray, " latent"]
    centre: np.ndarray
    spread: np.ndarray
    latents: Chart | None


def watched_scales(model: Model) -> np.ndarray:
    channels = model.observation.channels
    scale = np.where(channels.source == CONSTANT, 1 + np.abs(channels.centre), channels.scale)
    return np.r_[scale[channels.source != EMPTY], model.auxiliary.scale]


def watched(model: Model, values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Rows × standardised variables. They include the constant channels and the copies that the
    model leaves out, since it is news when one of those moves."""
    channels, auxiliary = model.observation.channels, model.auxiliary
    cells = (values - channels.centre)[:, channels.source != EMPTY]
    with np.errstate(over="ignore"):
        x = np.hstack([cells, covariates - auxiliary.centre]) / watched_scales(model)
    return x.clip(-FARTHEST, FARTHEST)


def own_noises(model: Model, rows: Rows, ends: np.ndarray) -> np.ndarray:
    """Rows × latents, from `rows` of latents. Each is in the regime and, if that is unknown, the
    domain that explain it best."""
    windows, noise = rows.windows(ends, model.lags), np.empty((model.n_latents, len(ends)))
    unknown, regimes = windows.domains == UNKNOWN, range(model.n_regimes)
    for chosen, guessed in ((~unknown, False), (unknown, True)):
        if chosen.any():
            own = Windows(*(array[..., chosen] for array in windows))
            known = (model.conditions(own.domains, regime) for regime in regimes)
            conditions = range(model.prior.n_domains) if guessed else known
            each, scores = under_each_domain(model.prior.noise_and_log_prob, own, conditions)
            noise[:, chosen] = (each * softmax(scores.sum(axis=1), axis=0)[:, None]).sum(axis=0)
    return noise.T


def watch_of(
    model: Model,
    rows: Rows,
    filled: np.ndarray,
    runs: np.ndarray,
    ends: np.ndarray,
    held_out: np.ndarray,
    believed: np.ndarray,
) -> Watch:
    """`rows` have the modelled channels, and `filled` has a guess in each of their missing cells.
    The `model` has not seen the `held_out` ends."""
    channels, lags = model.observation.channels, min(model.reach, LAGS)
    width = len(channels.names) + rows.covariates.shape[1]
    most = int(np.clip(CELLS // width, ROWS_FEWEST, ROWS_MOST))
    each = [ends[rows.domains[ends] == domain] for domain in range(model.n_domains)]
    share = max(most // len(each), 100)
    ends = np.concatenate([stretches_of(own, share, max(share // 500, 1)) for own in each])
    # Only the rows that the stacks hold, so that wide data are not copied whole.
    needed, places = np.unique(ends[:, None] + np.arange(-lags, 1), return_inverse=True)
    inputs = rows.covariates[needed] * model.auxiliary.scale + model.auxiliary.centre
    x, whole = (watched(model, channels.restore(v[needed]), inputs) for v in (rows.values, filled))
    places = places.reshape(len(ends), -1)[:, -1]
    stacks, white = cross_fitted(x, whole, rows.domains[needed], places, lags)
    since = np.arange(len(runs)) - first_rows(runs)
    chart = calibrated((white**2).sum(axis=(1, 2)), white[:, -1], since[ends] == model.reach)

    names = (
        *np.array(channels.names)[channels.source != EMPTY].tolist(),
        *model.auxiliary.covariates,
    )

    # What wanders takes the latents to where their mechanisms were never learned.
    if not (believed := believed & ~stacks.wanders.any()).any():
        return Watch(names, stacks, chart, believed, np.empty(0), np.empty(0), None)
    z = np.zeros((len(runs), model.n_latents))
    z[needed] = model.encode(rows.values[needed := np.unique(rows.history(held_out, model.lags))])
    noise = own_noises(model, rows._replace(values=z), held_out)[:, believed]
    centre, spread = noise.mean(axis=0), np.maximum(noise.std(axis=0), 1e-9)
    noise = (noise - centre) / spread
    latents = calibrated((noise**2).sum(axis=1), noise, since[held_out] == model.reach)
    return Watch(names, stacks, chart, believed, centre, spread, latents)
