"""The domains that SuaVE learns from, as labels or bins of the covariates, and their anchor."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from undercause.data.container import Data
from undercause.data.windows import spread
from undercause.errors import InputError, listing
from undercause.methods.suave.cost import Anchors
from undercause.methods.suave.moments import Moments, domain_moments, fewest_rows, rows_per_draw
from undercause.methods.suave.smoother import curves_through_zero
from undercause.methods.suave.unmix import Unmixer
from undercause.training.prepare import Prepared, prepare
from undercause.training.progress import Progress
from undercause.training.rounds import Restart

ROWS_PER_BIN = 300
BINS_RANGE = (8, 100)
JACOBIAN_ROWS = 128
MOMENT_ROWS = 500_000


def prepare_domains(data: Data) -> Prepared:
    if data.domains is not None:
        return prepare(data, lags=0)
    if data.covariates is None:
        raise InputError(
            "SuaVE needs rows from several domains, and these have no labels. Give each row's "
            "condition with domain= when reading or domains= when fitting, or give covariates=. "
            "For one recording that drifts, give segments=; for effects over time, use TDRL."
        )
    data, note = _binned(data, data.covariates)
    prepared = prepare(data, lags=0).noting(note)
    return replace(prepared, auxiliary=replace(prepared.auxiliary, bins=domain_places(prepared)))


def in_segments(data: Data, count: int) -> Data:
    """With each row's place in its recording as its domain, after its own label if it has one.

    A clock that runs on across a gap makes one recording of the sequences on either side.
    """
    ends = data.sequences[1:] != data.sequences[:-1]
    if data.times is not None and data.times.dtype.kind in "Mmiuf":
        ends &= ~(data.times[1:] > data.times[:-1])
    if data.domains is not None:
        ends |= data.domains[1:] != data.domains[:-1]
    starts = np.flatnonzero(np.r_[True, ends])
    lengths = np.diff(starts, append=len(data))
    places = (np.arange(len(data)) - starts.repeat(lengths)) * count // lengths.repeat(lengths)
    if data.domains is not None:
        places = np.char.add(data.domains.astype(str), np.char.add("/", places.astype(str)))
    note = f"Each recording was cut into {count} segments, and each of those is a domain."
    return data._replace(
        domains=places, notes=list(dict.fromkeys([*data.notes, note])), _codes=None
    )


def large_domains(prepared: Prepared, n_latents: int) -> np.ndarray:
    """The domains with enough rows to have a say in the latents."""
    counts = np.bincount(prepared.rows.domains[prepared.split.train])
    return np.flatnonzero(counts >= fewest_rows(n_latents))


def check_domains(prepared: Prepared, n: int, reference: int | None) -> list[str]:
    """Refuse domains that cannot serve, and give a note on those that are too small."""
    labels, large = np.array(prepared.auxiliary.domains), large_domains(prepared, n)
    if len(labels) < 2:
        raise InputError(
            f"All rows are in the one domain {listing(labels)}, and SuaVE learns only from what "
            "differs between domains. Add other conditions, or for a time series use TDRL."
        )
    present = np.unique(prepared.rows.domains[prepared.ends])
    small, needed = labels[np.setdiff1d(present, large)], round(fewest_rows(n) / 0.7)
    shortage = f"too few rows; with {n} latents a domain needs about {needed}."
    if reference is not None and reference not in large:
        kind = "reference" if prepared.auxiliary.control is None else "control"
        raise InputError(f"The {kind} domain {listing([labels[reference]])} has {shortage}")
    if len(large) < 2:
        raise InputError(
            f"The domains {listing(small)} have {shortage} Merge some, or record more."
        )
    if not len(small):
        return []
    return [
        f"The domain(s) {listing(small)} have {shortage} They have no say in the latents or the "
        "graph, and their weights lean on the other domains'."
    ]


def domain_places(prepared: Prepared) -> np.ndarray:
    """Each domain's mean standardised covariates."""
    ends = prepared.ends
    table = pd.DataFrame(prepared.rows.covariates[ends])
    return table.groupby(prepared.rows.domains[ends]).mean().to_numpy()


def _binned(data: Data, covariates: np.ndarray) -> tuple[Data, str]:
    """The data with a domain for each distinct value of the covariates, or else for each bin."""
    known = ~np.isnan(covariates).any(axis=1)
    points, index = np.unique(covariates[known], axis=0, return_inverse=True)
    note = f"Each of the covariates' {len(points)} distinct values is taken as a domain."
    count = int(np.clip(known.sum() // ROWS_PER_BIN, *BINS_RANGE))
    if len(points) > max(count, known.sum() // 100):
        scaled = covariates[known] / np.maximum(covariates[known].std(axis=0), 1e-300)
        clusters = KMeans(count, n_init=1, random_state=0).fit(spread(scaled, 20_000))
        rank = np.argsort(np.argsort(clusters.cluster_centers_[:, 0]))
        index = rank[clusters.predict(scaled)]
        note = f"The covariates were cut into {count} bins, and each is taken as a domain."
    domains = np.zeros(len(data), dtype=int)
    domains[known] = index
    return data._replace(domains=domains), note


def with_places(prepared: Prepared, reference: int | None) -> Prepared:
    """With each domain's place among the covariates, if these can anchor the weights."""
    if not prepared.auxiliary.covariates:
        return prepared
    places = domain_places(prepared)
    if np.ptp(places, axis=0).max() < 0.5:
        return prepared.noting(
            "The covariates hardly differ between domains, so they cannot anchor the weights. "
            "To let them make the domains, leave out the labels."
        )
    gap = np.linalg.norm(places - prepared.auxiliary.zero, axis=1).min()
    if gap > 1 and reference is None:
        prepared = prepared.noting(
            f"The weights are taken to vanish where the covariates are 0, which is {gap:.1f} "
            "standard deviations from the nearest domain. Shift them, or record nearer to 0."
        )
    return replace(prepared, auxiliary=replace(prepared.auxiliary, places=places))


def moments_of(prepared: Prepared, encode: Callable[[np.ndarray], np.ndarray]) -> Moments:
    """Of what `encode` gives for all but the test rows, with the counts that those are worth."""
    rows = spread(np.union1d(prepared.split.train, prepared.split.validation), MOMENT_ROWS)
    y, domains = encode(rows).T, prepared.rows.domains[rows]
    moments = domain_moments(y, domains, prepared.auxiliary.n_domains)
    return moments._replace(
        counts=moments.counts * prepared.sensing.information / rows_per_draw(y, domains, moments)
    )


def unmixer_for(
    prepared: Prepared, restart: Restart, reference: int | None, progress: Progress
) -> Unmixer:
    """The problem of unmixing this restart's output."""
    rows = spread(np.union1d(prepared.split.train, prepared.split.validation), MOMENT_ROWS)
    moments, y = (
        moments_of(prepared, restart.latents),
        restart.latents(spread(rows, JACOBIAN_ROWS)).T,
    )
    large = large_domains(prepared, len(y))
    curves = jacobians = None
    if reference is None and (places := prepared.auxiliary.places) is not None:
        curves = curves_through_zero(places[large], prepared.auxiliary.zero)
    elif reference is None and restart.family != "none":
        jacobians = _jacobians(restart, y)
    own_units = float(len(y) == prepared.cells.shape[1])
    anchors = Anchors((large == reference).astype(float), curves, jacobians, own_units)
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
    return jacobians if restart.view.residual is None else np.linalg.qr(jacobians).R
