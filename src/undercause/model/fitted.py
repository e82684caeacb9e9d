"""A fitted model: channels → code and leftover → latents, with a density for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from undercause.data.alignment import Aligned, align
from undercause.data.channels import Channels
from undercause.data.container import Data
from undercause.data.windows import Rows, Windows, find_runs, window_ends
from undercause.model.frames import Frames
from undercause.model.leftover import Leftover
from undercause.model.sides import UNKNOWN, Sides
from undercause.networks.flow import Flow
from undercause.networks.reduction import AnyReduction

CHUNK = 4096


class Terms(NamedTuple):
    """The parts of some rows' log-densities. The rows are the last axis."""

    noise: np.ndarray  # [latent, row]
    latents: np.ndarray  # [latent, row]
    total: np.ndarray  # [row], in the user's units


@dataclass(frozen=True)
class Model:
    channels: Channels
    sides: Sides
    reduction: AnyReduction
    flow: Flow
    prior: Any
    leftover: Leftover | None
    lags: int
    noise_centre: np.ndarray
    noise_scale: np.ndarray
    latent_range: np.ndarray  # [low and high, latent, 1]
    leftover_range: np.ndarray
    frames: Frames | None = None  # For video. The channels are then the frames' codes.

    @property
    def n_latents(self) -> int:
        return len(self.reduction.spread)

    def aligned(self, data: Data) -> Aligned:
        who = "TDRL" if self.lags else "SuaVE"
        data = self.frames.table(data) if self.frames else data
        return align(data, self.channels.names, named=self.channels.named, who=who)

    def values_of(self, data: Data) -> np.ndarray:
        """All rows at once. `Stream` gives them in chunks."""
        values = self.aligned(data)[:]
        far: Any = self.channels.far(values)
        self.channels.warn_of_far(far.any(axis=0), int(far.any(axis=1).sum()), len(values))
        return values

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Rows × latents, from rows × channels in the user's units."""
        z = np.empty((len(values), self.n_latents))
        for part in chunks(len(values)):
            code = self.reduction.code(self.channels.standardise(values[part]).T)
            z[part] = self.flow.forward(code)[0].T
        return z

    def decode(self, z: np.ndarray) -> np.ndarray:
        """Rows × channels, or frames, in the user's units and with no leftover."""
        values = np.empty((len(z), len(self.channels.names)))
        for part in chunks(len(z)):
            values[part] = self.channels.restore(
                self.reduction.join(self.flow.inverse(z[part].T)).T
            )
        values[np.isnan(z).any(axis=1)] = np.nan
        return self.frames.decode(values) if self.frames else values

    def restore(self, x: np.ndarray) -> np.ndarray:
        """The user's channels or frames, from the modelled channels along the last axis."""
        values = self.channels.restore(x)
        return self.frames.decode(values) if self.frames else values

    def rows_of(self, data: Data) -> tuple[Rows, np.ndarray]:
        """The standardised rows, and the unbroken run that each belongs to (−1 for none)."""
        x, covariates = (
            self.channels.standardise(self.values_of(data)),
            self.sides.standardise(data),
        )
        usable = ~np.isnan(x[:, 0]) & ~np.isnan(covariates).any(axis=1)
        runs = find_runs(usable, data.sequences, data.domains)
        return Rows(x, covariates, self.sides.domains_of(data.domains, covariates)), runs

    def with_likeliest_domains(self, rows: Rows, runs: np.ndarray) -> Rows:
        """Replace unknown domains by the known one that best explains their run, or lone row."""
        ends = window_ends(runs, self.lags)
        ends = ends[rows.domains[ends] == UNKNOWN]
        totals, owners = self.domain_totals(rows, runs, ends)
        domains = np.maximum(rows.domains, 0)
        domains[ends] = totals.argmax(axis=1)[owners]
        return rows._replace(domains=domains)

    def domain_totals(
        self, rows: Rows, runs: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log-density of each run, or lone row, under each domain; and each end's run."""
        owners = np.unique(runs[ends] if self.lags else ends, return_inverse=True)[1]
        totals = np.zeros((owners.max(initial=0) + 1, self.sides.n_domains))
        for part in chunks(len(ends)):
            windows = self.unmix(rows.windows(ends[part], self.lags))[0]
            np.add.at(totals, owners[part], self.under_each_domain(windows)[1].sum(axis=1).T)
        return totals, owners

    def unmix(self, windows: Windows) -> tuple[Windows, np.ndarray, np.ndarray, np.ndarray]:
        """Windows of channels as windows of latents, codes, leftovers, and log-determinants."""
        steps, width, rows = windows.values.shape
        code, leftover = self.reduction.split(windows.values.swapaxes(0, 1).reshape(width, -1))
        z, log_det = self.flow.forward(code)
        z, code, leftover = (
            part.reshape(len(part), steps, rows).swapaxes(0, 1) for part in (z, code, leftover)
        )
        log_det = log_det[:rows] + self.reduction.log_det + self.channels.log_det
        return windows._replace(values=z), code, leftover, log_det

    def terms(self, rows: Rows, ends: np.ndarray) -> Terms:
        n = self.n_latents
        terms = Terms(np.empty((n, len(ends))), np.empty((n, len(ends))), np.empty(len(ends)))
        for part in chunks(len(ends)):
            windows, code, leftover, log_det = self.unmix(rows.windows(ends[part], self.lags))
            noise, terms.latents[:, part], joint = self._latent_terms(windows)
            terms.noise[:, part] = (noise - self.noise_centre) / self.noise_scale
            terms.total[part] = joint + log_det
            if self.leftover is not None:
                terms.total[part] += self.leftover.log_prob(code, leftover, windows.covariates)
        return terms

    def under_each_domain(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """Noise and log-density as `[domain, latent, row]`."""
        results = [
            self.prior.noise_and_log_prob(
                windows._replace(domains=np.full_like(windows.domains, u))
            )
            for u in range(self.prior.n_domains)
        ]
        return np.stack([noise for noise, _ in results]), np.stack([each for _, each in results])

    def _latent_terms(self, windows: Windows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        noise, each = self.prior.noise_and_log_prob(
            windows._replace(domains=np.maximum(windows.domains, 0))
        )
        joint = each.sum(axis=0)
        if (unknown := windows.domains == UNKNOWN).any():
            noises, eaches = self.under_each_domain(Windows(*(p[..., unknown] for p in windows)))
            joints = eaches.sum(axis=1)
            weights = softmax(joints, axis=0)[:, None]
            noise[:, unknown] = (weights * noises).sum(axis=0)
            each[:, unknown] = (weights * eaches).sum(axis=0)
            joint[unknown] = logsumexp(joints, axis=0) - np.log(len(joints))
        return noise, each, joint


def chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, count, CHUNK))
