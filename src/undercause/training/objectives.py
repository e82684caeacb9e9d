"""What the loop can train: anything with a score for each window, to be maximised."""

from typing import Any, Protocol

import equinox as eqx

from undercause.data.windows import Windows
from undercause.networks.arrays import Array, fixed, namespace
from undercause.networks.flow import Flow
from undercause.networks.reduction import Curve


class Objective(Protocol):
    def score(self, windows: Windows) -> Array: ...


class Likelihood(eqx.Module):
    """The exact log-density of a code given its past, under an encoder and a prior."""

    flow: Flow
    prior: Any

    def bend(self, windows: Windows) -> tuple[Windows, Array]:
        """The windows as the last matrix gets them, and the present row's log-determinant."""
        steps, n, rows = windows.values.shape
        y, log_det = self.flow.bend(windows.values.swapaxes(0, 1).reshape(n, steps * rows))
        return windows._replace(values=y.reshape(n, steps, rows).swapaxes(0, 1)), log_det[:rows]

    def score(self, windows: Windows) -> Array:
        bent, log_det = self.bend(windows)
        frame = self.flow.last.weight
        log_det += namespace(frame).linalg.slogdet(frame)[1]
        return self.prior.log_prob(bent, frame).sum(axis=0) + log_det


class PriorLikelihood(eqx.Module):
    """The log-density of latents from a frozen encoder."""

    prior: Any

    def score(self, windows: Windows) -> Array:
        return self.prior.log_prob(windows).sum(axis=0)


class Reconstruction(eqx.Module):
    """Minus the squared error of a row rebuilt from its code alone, relative to PCA's error."""

    curve: Curve
    spread: Array

    def score(self, windows: Windows) -> Array:
        row = windows.values[0]
        a, b = row[: len(self.spread)], row[len(self.spread) :]
        rebuilt_a, rebuilt_b = self.curve.inverse(self.curve.forward(a, b)[0], 0.0)
        error = ((fixed(self.spread) * (a - rebuilt_a)) ** 2).sum(axis=0)
        error += ((b - rebuilt_b) ** 2).sum(axis=0)
        return -error / (len(b) * fixed(self.curve.unit[0]) ** 2)
