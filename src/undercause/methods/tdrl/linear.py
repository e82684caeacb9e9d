"""Linear encoders, by independent component analysis of the innovations or of the signals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import fastica

from undercause.data.windows import Windows, spread
from undercause.methods.tdrl.additive import AdditivePrior, additive_prior, fit_additive
from undercause.methods.tdrl.objective import TemporalRecipe
from undercause.nn.arrays import history_of, with_ones
from undercause.nn.flow import Flow, Linear
from undercause.training.loop import Run, Task
from undercause.training.prepare import Prepared
from undercause.training.progress import Tick
from undercause.training.settings import FitSettings

ICA_ROWS, ICA_STEPS = 100_000, 200
PRIOR_CELLS = 400_000  # rows × inputs
NEWTON_STEPS = 8


def independent_axes(x: np.ndarray, start: np.ndarray, steps: int = ICA_STEPS) -> np.ndarray:
    """The matrix that makes `x`, variables × rows, white and least Gaussian (FastICA)."""
    power, axes = np.linalg.eigh(np.atleast_2d(np.cov(x)))
    whitener = axes / np.sqrt(np.maximum(power, 1e-10 * power[-1] + 1e-30)) @ axes.T
    white = (whitener @ (x - x.mean(axis=1, keepdims=True))).T.astype(np.float32)
    rotation = fastica(white, whiten=False, w_init=start.astype(np.float32), max_iter=steps)[1]
    return rotation @ whitener


def linear_innovations(windows: Windows) -> np.ndarray:
    """What a vector autoregression, with a level for each domain, leaves of the newest rows."""
    both = np.vstack([windows.values[0], history_of(windows)])
    index = np.unique(windows.domains, return_inverse=True)[1]
    both = both - np.array([np.bincount(index, row) / np.bincount(index) for row in both])[:, index]
    now, x = both[: windows.values.shape[1]], with_ones(both[windows.values.shape[1] :])
    return now - np.linalg.solve(x @ x.T + 1e-9 * x.shape[1] * np.eye(len(x)), x @ now.T).T @ x


class LinearFit(NamedTuple):
    flow: Flow
    prior: AdditivePrior


@dataclass(frozen=True)
class LinearRecipe(TemporalRecipe):
    """Unmix what the past does not predict. The steps are iterations of the analysis, and the
    prior is then fitted in closed form."""

    restarts: int = 2
    extra_rounds: int = 0
    splits: int = 2
    refinements: int = 2

    def steps(self, windows: int, n_latents: int) -> int:
        return ICA_STEPS

    def start(self, flow: Flow, task: Task, rng: np.random.Generator) -> LinearFit:
        n = task.rows.values.shape[1]
        mask = np.ones((n, task.rows.history_size(task.lags, n)))
        return LinearFit(flow, additive_prior(mask, self.n_domains, rng))

    def train(
        self, model: LinearFit, task: Task, steps: int, rng: np.random.Generator, tick: Tick
    ) -> Run:
        matrix, windows = self.unmix(model, task, min(steps, ICA_STEPS)), prior_sample(task)
        prior = _fitted(model.prior, windows, matrix)

        def scores(part: Windows) -> np.ndarray:
            log_prob = prior.noise_and_log_prob(part._replace(values=matrix @ part.values))[1]
            return log_prob.sum(axis=0) + np.linalg.slogdet(matrix)[1]

        held_out = scores(task.rows.windows(task.validation, task.lags))
        tick(steps)
        curve = [(steps, float(scores(windows).mean()), float(held_out.mean()))]
        return Run(LinearFit(Flow(None, Linear(matrix)), prior), held_out, curve)

    def unmix(self, model: LinearFit, task: Task, steps: int) -> np.ndarray:
        errors = linear_innovations(task.rows.windows(spread(task.train, ICA_ROWS), task.lags))
        matrix, windows = (
            independent_axes(errors, model.flow.unmixing.weight, steps),
            prior_sample(task),
        )
        for _ in range(self.refinements):
            matrix /= (matrix @ windows.values[0]).std(axis=1, keepdims=True)
            prior = _fitted(model.prior, windows, matrix)
            matrix = _newton(*prior.residuals(windows, matrix)) @ matrix
        return matrix / (matrix @ windows.values[0]).std(axis=1, keepdims=True)


@dataclass(frozen=True)
class SourceRecipe(LinearRecipe):
    """Unmix the signals themselves. The prior only describes them, so a half can do without."""

    restarts: int = 1
    with_prior: bool = True

    def train(
        self, model: LinearFit, task: Task, steps: int, rng: np.random.Generator, tick: Tick
    ) -> Run:
        if self.with_prior:
            return super().train(model, task, steps, rng, tick)
        flow = Flow(None, Linear(self.unmix(model, task, min(steps, ICA_STEPS))))
        tick(steps)
        return Run(model._replace(flow=flow), np.zeros(len(task.validation)), [(steps, 0.0, 0.0)])

    def unmix(self, model: LinearFit, task: Task, steps: int) -> np.ndarray:
        signals = task.rows.values[spread(task.train, ICA_ROWS)].T
        return independent_axes(signals, model.flow.unmixing.weight, steps)


def prior_sample(task: Task) -> Windows:
    inputs = task.rows.history_size(task.lags, task.rows.values.shape[1])
    return task.rows.windows(
        spread(task.train, max(PRIOR_CELLS // inputs, 100 * inputs)), task.lags
    )


@dataclass(frozen=True)
class MeasuredRecipe(LinearRecipe):
    """The channels are the latents, so there is only a prior to fit."""

    restarts: int = 1

    def unmix(self, model: LinearFit, task: Task, steps: int) -> np.ndarray:
        return model.flow.unmixing.weight


def _fitted(prior: AdditivePrior, windows: Windows, matrix: np.ndarray) -> AdditivePrior:
    latents = windows._replace(values=matrix @ windows.values)
    return fit_additive(prior, latents, np.ones(len(matrix)))


def _newton(errors: np.ndarray, log_scale: np.ndarray) -> np.ndarray:
    """The map of the errors that best lets each have its own changing scale and its own shape.

    These are quasi-Newton steps on the likelihood, with a Hessian of 2 × 2 blocks, and with each
    score function projected on `ε` and `tanh ε` (Pham and Garat, 1997).
    """
    n, weights = len(errors), np.exp(-log_scale)
    total = np.eye(n)
    for _ in range(NEWTON_STEPS):
        weights = weights / np.maximum((errors * weights).std(axis=1, keepdims=True), 1e-12)
        noise = errors * weights
        basis = np.stack([noise, soft := np.tanh(2 * noise)], axis=1)
        slopes = np.column_stack([np.ones(n), 2 * (1 - soft**2).mean(axis=1)])
        gram = basis @ basis.mT / noise.shape[1] + 1e-9 * np.eye(2)
        mix = np.linalg.solve(gram, slopes[..., None])
        gradient = ((mix * basis).sum(axis=1) * weights) @ errors.T / noise.shape[1]
        hessian = (
            (mix[..., 0] * slopes).sum(axis=1)[:, None]
            * weights**2
            @ (errors**2).T
            / noise.shape[1]
        )
        # Where a pair is nearly Gaussian, the likelihood is flat, and the step is damped.
        determinant = np.maximum(hessian * hessian.T - 1, 0.05)
        step = (gradient.T - gradient * hessian.T) / determinant * (1 - np.eye(n))
        update = np.eye(n) + step / max(
            1.0, 4 * np.abs(step * np.sqrt(hessian / hessian.T) ** 0.5).max()
        )
        errors, total = update @ errors, update @ total
    return total


def temporal_recipe(prepared: Prepared, settings: FitSettings) -> TemporalRecipe:
    short = len(prepared.ends) < 0.7 * (prepared.runs >= 0).sum()
    kind = {"linear": LinearRecipe, "none": MeasuredRecipe}.get(settings.mixing, TemporalRecipe)
    return kind(prepared.auxiliary.n_domains * prepared.n_regimes, short)
