"""What differs between the estimators while an encoder trains."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from undercause import metrics
from undercause.data.windows import spread
from undercause.fitting.effort import Effort
from undercause.fitting.moments import domain_moments, fewest_rows
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Tick
from undercause.fitting.ties import scores_tie
from undercause.networks.flow import Flow
from undercause.priors.temporal import search_prior
from undercause.training.loop import Run, Task, train
from undercause.training.objectives import GROUP, GaussianProfile, Likelihood
from undercause.training.schedules import Cosine

OPENING = 0.3
ALONE = 0.3


class Recipe(Protocol):
    def steps(self, windows: int, n_latents: int) -> int:
        """The default length of one round of training."""

    def start(self, flow: Flow, task: Task, rng: np.random.Generator) -> Any:
        """An objective around a new flow."""

    def train(
        self, model: Any, task: Task, steps: int, rng: np.random.Generator, tick: Tick
    ) -> Run:
        """One round."""

    def discord(self, a: np.ndarray, b: np.ndarray) -> float:
        """How far two fits' latents are apart. Up to 1 they count as the same."""


def _steps(windows: int, n_latents: int, growth: float) -> int:
    base = np.interp(np.log10(windows), [2, 3, 4, 5], [400, 1_500, 2_500, 4_000])
    return int(round(base * max(1.0, n_latents / 8) ** growth, -2))


@dataclass(frozen=True)
class TemporalRecipe:
    n_domains: int
    short_sequences: bool
    straightens: bool = False

    def steps(self, windows: int, n_latents: int) -> int:
        return _steps(windows, n_latents, 1 / 3)

    def start(self, flow: Flow, task: Task, rng: np.random.Generator) -> Likelihood:
        sample = task.rows.windows(spread(task.train, 4_000), task.lags)
        opening = OPENING if self.short_sequences and flow.body is not None else 0.0
        alone = np.zeros(()) if self.straightens else None
        return Likelihood(flow, search_prior(sample, self.n_domains, rng), opening, alone)

    def train(
        self, model: Any, task: Task, steps: int, rng: np.random.Generator, tick: Tick
    ) -> Run:
        held_out = task.rows.windows(task.choose, task.lags)
        task = replace(task, group=GROUP) if self.straightens else task
        rate = 3e-2 * min(1.0, 8 / (n := task.rows.values.shape[1])) ** 0.8
        fit = partial(train, judge=lambda m: m.log_prob(held_out), tick=tick)
        run = fit(model, task, steps, rng, schedule=Cosine(rate))
        if not self.straightens or model.flow.last.frozen:
            return run
        # Only as a tie-break: from the start, it would turn latents that act on each other into
        # blends that do not.
        start, last = replace(run.model, alone=np.array(ALONE)), Cosine(rate / 2, checks_made=1)
        more = fit(start, task, steps, rng, schedule=last, tick=lambda _: tick(0))
        if not scores_tie(run.scores, more.scores, n):
            return run
        curve = run.curve + [(steps + step, a, b) for step, a, b in more.curve]
        return Run(replace(more.model, alone=model.alone), more.scores, curve)

    def discord(self, a: np.ndarray, b: np.ndarray) -> float:
        """By the worst latent. Of many, one will always lag, so more are given more room."""
        room = 0.02 * np.clip(a.shape[1] / 8, 1, 5) ** 0.5
        return float((1 - metrics.match(a, b)[1].min()) / room)


def temporal_recipe(prepared: Prepared, effort: Effort) -> TemporalRecipe:
    short = len(prepared.ends) < 0.7 * (prepared.runs >= 0).sum()
    few = prepared.rows.history_size(prepared.lags, 1) < GROUP / 2
    return TemporalRecipe(prepared.sides.n_domains, short, effort.video is not None and few)


@dataclass(frozen=True)
class GaussianRecipe:
    n_domains: int
    reference: int | None = None

    def steps(self, windows: int, n_latents: int) -> int:
        return 2 * _steps(windows, n_latents, 1)  # These steps are cheap.

    def start(self, flow: Flow, task: Task, rng: np.random.Generator) -> GaussianProfile:
        n = task.rows.values.shape[1]
        return GaussianProfile(flow, max(32, 1 << (4 * n - 1).bit_length()))

    def train(
        self, model: Any, task: Task, steps: int, rng: np.random.Generator, tick: Tick
    ) -> Run:
        rows, sample = task.rows, spread(task.train, max(30_000, 400 * self.n_domains))

        def judge(model: GaussianProfile) -> np.ndarray:
            y = model.flow.bend(rows.values[sample].T)[0]
            moments = domain_moments(y, rows.domains[sample], self.n_domains)
            y, log_det = model.flow.bend(rows.values[task.choose].T)
            return moments.log_prob(y, rows.domains[task.choose]) + log_det

        if model.flow.body is None:  # Nothing to train.
            tick(steps)
            scores = judge(model)
            return Run(model, scores, [(0, np.nan, float(scores.mean()))])
        domains = rows.domains[task.train]
        large = np.bincount(domains)[domains] >= fewest_rows(rows.values.shape[1])
        # The anchor is only as good as the encoder is on the reference's rows: weigh them up.
        extra = [task.train[domains == self.reference]] * min(4, self.n_domains // 7)
        grouped = replace(
            task, train=np.concatenate([task.train[large], *extra]), group=model.group
        )
        return train(model, grouped, steps, rng, schedule=Cosine(6e-2), judge=judge, tick=tick)

    def discord(self, a: np.ndarray, b: np.ndarray) -> float:
        """By the smallest canonical correlation, since any affine map fits equally well."""
        left, right = (np.linalg.qr(z - z.mean(axis=0))[0] for z in (a, b))
        return float(1 - np.linalg.svd(left.T @ right, compute_uv=False).min()) / 0.005
