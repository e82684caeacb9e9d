"""Channels as an invertible function of the latents and of a residual that they do not explain."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from undercause.data.channels import Channels
from undercause.data.windows import Rows, Windows
from undercause.errors import InputError
from undercause.model.fitted import over_steps
from undercause.model.protocols import Encoded, Latents, Observation, Values
from undercause.model.recurrence import Recurrence
from undercause.model.rollout import including
from undercause.nn.arrays import Array
from undercause.nn.flow import Flow
from undercause.observations.reduction import Reduction
from undercause.observations.state_space import StateSpace

PREDICTORS_MOST = 300


def predictors(codes: np.ndarray, residuals: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """What a row's residual is regressed on, from arrays that are `[lag, variable, row]`."""
    rows = codes.shape[-1]
    past = residuals[1:, :PREDICTORS_MOST].reshape(-1, rows)
    return np.concatenate([codes.reshape(-1, rows), past, covariates, np.ones((1, rows))])


@dataclass(frozen=True)
class StudentT:
    """The multivariate Student-t density: `p(e) ∝ |L| (1 + ‖L e‖² / ν)^(−(ν + n) / 2)`."""

    whitener: Float[
        np.ndarray, "direction direction_or_1"
    ]  # `L`, or just its diagonal as a column.
    freedom: float

    @property
    def _is_diagonal(self) -> bool:
        return self.whitener.shape[1] == 1

    def whiten(self, errors: np.ndarray) -> np.ndarray:
        return self.whitener * errors if self._is_diagonal else self.whitener @ errors

    def sample(self, runs: int, rng: np.random.Generator, *, antithetic: bool) -> np.ndarray:
        """Directions × runs. If `antithetic`, the second half of the runs mirrors the first."""
        first = self._draw((runs + 1) // 2, rng)
        return np.hstack(
            [first, -first[:, : runs // 2] if antithetic else self._draw(runs // 2, rng)]
        )

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        white = rng.normal(size=(len(self.whitener), count))
        white *= np.sqrt(self.freedom / rng.chisquare(self.freedom, count))
        if self._is_diagonal:
            return white / self.whitener
        return solve_triangular(self.whitener, white, lower=True, check_finite=False)

    def log_prob(self, errors: np.ndarray) -> np.ndarray:
        nu, n = self.freedom, len(errors)
        diagonal = self.whitener if self._is_diagonal else np.diag(self.whitener)
        constant = gammaln((nu + n) / 2) - gammaln(nu / 2) - n / 2 * np.log(nu * np.pi)
        distance = (self.whiten(errors) ** 2).sum(axis=0)
        return constant + np.log(diagonal).sum() - (nu + n) / 2 * np.log1p(distance / nu)


@dataclass(frozen=True)
class ResidualModel:
    """A vector autoregression with inputs: `b_t = c b_{t−1} + W (codes, past b, u, 1) + noise`."""

    carry: Float[np.ndarray, "direction 1"]
    weights: Float[np.ndarray, "direction predictor"]
    noise: StudentT

    def mean(self, codes: np.ndarray, residuals: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        mean = self.weights @ predictors(codes, residuals, covariates)
        return mean + self.carry * residuals[1] if len(residuals) > 1 else mean

    def response(self, codes: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """How the mean moves when the codes and past residuals move by these amounts."""
        moves = predictors(codes, residuals, np.empty((0, codes.shape[-1])))[:-1]
        move = self.weights[:, : len(moves)] @ moves
        return move + self.carry * residuals[1] if len(residuals) > 1 else move

    def log_prob(
        self, codes: np.ndarray, residuals: np.ndarray, covariates: np.ndarray
    ) -> np.ndarray:
        return self.noise.log_prob(residuals[0] - self.mean(codes, residuals, covariates))


@dataclass(frozen=True)
class FlowObservation(Observation):
    """An injective flow. The reduction splits `x` into a code `a` and a residual `b`; `z = f(a)`.

    By the change of variables, `log p(x) = log p(z) + log |det ∂(z, b)/∂x| + log p(b | a, past)`.
    """

    channels: Channels
    reduction: Reduction
    flow: Flow
    residual: ResidualModel | None
    residual_range: Float[np.ndarray, "2 direction 1"]  # Low and high.
    filler: StateSpace | None = field(default=None, kw_only=True)  # For missing cells.

    @property
    def n_residual(self) -> int:
        return self.reduction.n_residual

    def encode(self, x: Values) -> Latents:
        return self.flow.forward(self.reduction.code(x))[0]

    def decode(self, z: Latents) -> Values:
        return self.reduction.join(self.flow.inverse(z))

    def log_prob(self, windows: Windows) -> list[Encoded]:
        codes, residuals = self.reduction.split_steps(windows.values)
        z, log_dets = map(np.stack, zip(*map(self.flow.forward, codes), strict=True))
        rows = windows.values.shape[1] // len(self.channels.kept)  # More than one with context.
        log_det = log_dets[0] + self.reduction.log_det + rows * self.channels.log_det
        rest = np.zeros(len(log_det))
        if self.residual is not None:
            rest = self.residual.log_prob(codes, residuals, windows.covariates)
        return [Encoded(windows._replace(values=z), log_det, rest)]

    def mean(self, windows: Windows, z: Latents) -> Values:
        if self.residual is None:
            return self.decode(z)
        codes, residuals = self.reduction.split_steps(windows.values)
        codes[0] = self.flow.inverse(z)
        expected = self.residual.mean(codes, residuals, windows.covariates)
        return self.reduction.join(codes[0], expected)

    def smooth(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        if not (holes := np.isnan(x := rows.values)).any():
            return x, x
        if self.filler is None:
            raise InputError(
                "This model was saved in format version 1, which has no model of missing cells. "
                "Fit it again, or leave out the rows that have any."
            )
        x = np.where(holes, self.filler.expected(self.filler.smooth(rows)), x)
        return x, x

    def sample(
        self,
        z: Array,
        past: Array,
        covariates: Array,
        domains: np.ndarray,
        stride: int,
        rng: np.random.Generator,
    ) -> Array:
        reach, runs = len(z) - len(covariates), z.shape[-1]
        codes = over_steps(self.flow.inverse, z)
        residuals = np.zeros((len(z), self.n_residual, runs))
        if self.residual is not None:
            if past is not None:
                codes[:reach], residuals[:reach] = self.reduction.split_steps(past)
            limits = including(self.residual_range, residuals[: max(reach, 1)])
            for step, inputs in enumerate(covariates):
                a, b = (part[step : step + reach + 1][::-stride] for part in (codes, residuals))
                # Pairs steady the mean of one past's futures, but would spoil independent rows.
                noise = self.residual.noise.sample(runs, rng, antithetic=past is not None)
                residuals[reach + step] = np.clip(self.residual.mean(a, b, inputs) + noise, *limits)
        return over_steps(self.reduction.join, codes[reach:], residuals[reach:])

    def counterfactual(
        self, recurrence: Recurrence, z: np.ndarray, moved: np.ndarray, shifts: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        (rows, _, lags), model = recurrence, self.residual
        code, residual = self.reduction.split(rows.values.T)
        new_code, clipped = code.copy(), np.zeros(len(z), bool)
        new_code[:, moved] = self.flow.inverse(z[moved].T)
        before, shifts = shifts, np.zeros(residual.T.shape)
        if before is not None:
            shifts[: len(before)] = before
        if model is not None:
            moves = [rows._replace(values=own) for own in ((new_code - code).T, shifts)]

            def step(ends: np.ndarray) -> np.ndarray:
                """The regression is linear, so only the change in its inputs counts."""
                own = residual[:, ends]
                free = own + model.response(*(part.windows(ends, lags).values for part in moves))
                within = np.clip(free, *including(self.residual_range, own[None]))
                clipped[ends] = (within != free).any(axis=0)
                return (within - own).T

            recurrence.solve(step, shifts, moved | shifts.any(axis=1))
        touched, change = moved | shifts.any(axis=1), np.zeros_like(rows.values)
        rebuilt = self.reduction.join(new_code[:, touched], (residual + shifts.T)[:, touched])
        change[touched] = rebuilt.T - rows.values[touched]
        return change, shifts, bool(clipped.any())
