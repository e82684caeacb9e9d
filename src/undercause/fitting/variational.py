"""`method="elbo"`: train the papers' variational autoencoders, and rank them by their bound."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

import numpy as np

from undercause.data.windows import Rows, spread
from undercause.errors import FitError
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress
from undercause.fitting.published import Paper, on_held_out, units_of
from undercause.fitting.recipes import Recipe, Tick
from undercause.fitting.reduce import view_through
from undercause.fitting.restarts import Effort, Restart, Search
from undercause.fitting.workers import run_all
from undercause.networks.autoencoder import autoencoder
from undercause.networks.flow import new_flow
from undercause.training.bound import Bound, evidence
from undercause.training.loop import Diverged

FAMILY = "vae"
SCALING_CELLS = 2**20

Start = Callable[[Paper, Rows, float, np.random.Generator], Bound]


@dataclass(frozen=True)
class Job:
    """`recipe` then fits an exact prior to the frozen codes, which the graph's tests ask."""

    number: int
    beta: float
    paper: Paper
    start: Start
    n_latents: int
    recipe: Recipe | None
    steps: int
    seed: int


def run_bounds(
    prepared: Prepared,
    n_latents: int,
    paper: Paper,
    start: Start,
    recipe: Recipe | None,
    effort: Effort,
    progress: Progress,
) -> tuple[Search, Bound]:
    """The restarts, which take the paper's values of β in turn, and the best one's networks."""
    if effort.mixing == "linear":
        paper = replace(paper, encoder=(), decoder=())
    steps = effort.max_steps or paper.epochs * paper.epoch(len(prepared.split.train))
    betas = list(islice(cycle(paper.betas), effort.n_restarts or len(paper.betas)))
    jobs = [
        Job(number, beta, paper, start, n_latents, recipe, steps, effort.seed)
        for number, beta in enumerate(betas)
    ]
    progress.plan("training", steps * len(jobs))
    results = run_all(_attempt, prepared, jobs, effort.n_jobs, progress)
    notes = [result for result in results if isinstance(result, str)]
    fits = sorted((r for r in results if not isinstance(r, str)), key=lambda fit: -fit[0].score)
    if not fits:
        raise FitError(f"All {len(notes)} restarts diverged. Look for extreme outliers. {notes[0]}")
    return Search([restart for restart, _ in fits], notes), fits[0][1]


def _attempt(prepared: Prepared, job: Job, tick: Tick) -> tuple[Restart, Bound] | str:
    rng, n, units = np.random.default_rng([job.seed, job.number]), job.n_latents, units_of(prepared)
    x = prepared.rows.values
    task = replace(prepared.task(x if (units == 1).all() else x * units.T), draws=n)
    steps, width = prepared.lags + 1, len(units)
    shift = prepared.channels.log_det + np.log(units).sum()

    def judge(bound: Bound) -> np.ndarray:
        error, divergence = on_held_out(bound, "terms", task)
        return evidence(error, divergence, steps * width) / steps + shift

    try:
        model = job.start(job.paper, task.rows, job.beta, rng)
        run = job.paper.train(model, task, job.steps, rng, tick, judge)
        sample = x[spread(task.train, max(SCALING_CELLS // width, 256))].T
        reduction = autoencoder(run.model.posterior.network, run.model.decoder, units, n, sample)
        view, prior = view_through(prepared, reduction), None
        if job.recipe is not None:
            codes = prepared.task(view.codes)
            prior = job.recipe.start(new_flow("none", n, rng), codes, rng)
            length = min(job.steps, job.recipe.steps(len(codes.train), n))
            prior = job.recipe.train(prior, codes, length, rng, lambda _: tick(0)).model
    except Diverged as error:
        return f"Restart {job.number} (β = {job.beta}) diverged and was dropped: {error}."
    in_nats = partial(_in_nats, job.beta * steps, shift - width / 2 * np.log(np.pi * job.beta))
    curve = [(step, in_nats(score), held) for step, score, held in run.curve]
    return Restart(job.number, FAMILY, view, prior, run.scores, curve, job.beta), run.model


def _in_nats(scale: float, shift: float, score: float) -> float:
    return score / scale + shift
