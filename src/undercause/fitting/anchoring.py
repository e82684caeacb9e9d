"""SuaVE's second stage for one restart: choose the anchor, and unmix."""

from dataclasses import dataclass

import numpy as np

from undercause.data.windows import spread
from undercause.fitting.mechanism_cost import Anchors
from undercause.fitting.moments import domain_moments, fewest_rows, rows_per_draw
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress
from undercause.fitting.restarts import Restart
from undercause.fitting.unmix import Unmixer
from undercause.model.smoother import curves_through_zero

JACOBIAN_ROWS = 128
MOMENT_ROWS = 500_000


@dataclass(frozen=True)
class Anchor:
    """A reference domain's index, or each domain's standardised covariates and their zero."""

    reference: int | None
    places: np.ndarray | None
    zero: np.ndarray

    @property
    def kind(self) -> str:
        if self.reference is not None:
            return "reference"
        return "tie-break" if self.places is None else "covariates"


def large_domains(prepared: Prepared, n_latents: int) -> np.ndarray:
    """The domains with enough rows to have a say in the latents."""
    counts = np.bincount(prepared.rows.domains[prepared.split.train])
    return np.flatnonzero(counts >= fewest_rows(n_latents))


def unmixer_for(
    prepared: Prepared, restart: Restart, anchor: Anchor, progress: Progress
) -> Unmixer:
    """The problem of unmixing this restart's output. The test rows stay out of it."""
    rows = spread(np.union1d(prepared.split.train, prepared.split.choose), MOMENT_ROWS)
    y, domains = restart.latents(rows).T, prepared.rows.domains[rows]
    moments = domain_moments(y, domains, prepared.sides.n_domains)
    moments = moments._replace(counts=moments.counts / rows_per_draw(y, domains, moments))
    large = large_domains(prepared, len(y))
    curves = jacobians = None
    if anchor.kind == "covariates" and anchor.places is not None:
        curves = curves_through_zero(anchor.places[large], anchor.zero)
    if anchor.kind == "tie-break" and restart.family != "none":
        jacobians = _jacobians(restart, spread(y.T, JACOBIAN_ROWS).T)
    own_units = float(restart.view.leftover is None)
    anchors = Anchors((large == anchor.reference).astype(float), curves, jacobians, own_units)
    share = np.full(len(large), 1 / len(large))
    return Unmixer(moments.of(large), anchors, share, restart.family != "none", progress.tick)


def _jacobians(restart: Restart, y: np.ndarray) -> np.ndarray:
    """`∂x/∂y` as `[row, channel, latent]`, with `x` standardised but never whitened."""

    def decode(y: np.ndarray) -> np.ndarray:
        return restart.view.reduction.join(restart.model.flow.inverse(y))

    steps = 1e-5 * y.std(axis=1)
    columns = [
        (decode(y + step * axis[:, None]) - decode(y - step * axis[:, None])) / (2 * step)
        for step, axis in zip(steps, np.eye(len(y)), strict=True)
    ]
    jacobians = np.stack(columns).T
    # With more channels than latents, QR keeps lengths and angles in a square matrix.
    return jacobians if restart.view.leftover is None else np.linalg.qr(jacobians).R
