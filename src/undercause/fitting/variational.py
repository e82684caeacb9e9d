"""`method="elbo"`: train the papers' variational autoencoders, and rank them by their bound."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from undercause.data.channels import screen_channels
from undercause.data.container import Data
from undercause.data.pixels import FrameRows, pixels_of
from undercause.data.windows import Rows, spread
from undercause.errors import FitError
from undercause.fitting import reduce
from undercause.fitting.effort import Effort
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress
from undercause.fitting.published import Paper, on_held_out, units_of
from undercause.fitting.recipes import Recipe, Tick
from undercause.fitting.restarts import Restart, Search
from undercause.fitting.workers import run_all
from undercause.model.frames import Frames
from undercause.networks.autoencoder import autoencoder
from undercause.networks.convolutions import SIDE
from undercause.networks.flow import new_flow
from undercause.training.bound import Bound, evidence
from undercause.training.loop import Diverged, Run, Task

FAMILY = "vae"
SCALING_CELLS = 2**20

Start = Callable[[Paper, Rows, float, np.random.Generator], Bound]


@dataclass(frozen=True)
class Setting:
    """`recipe` then fits an exact prior to the frozen codes, which the graph's tests ask."""

    prepared: Prepared
    video: FrameRows | None
    paper: Paper
    start: Start
    n_latents: int
    recipe: Recipe | None
    steps: int
    seed: int


@dataclass(frozen=True)
class Trained:
    """For video, `coded` holds the frames' reduction, and their codes as the channels."""

    restart: Restart
    bound: Bound
    coded: Prepared | None


def run_bounds(
    prepared: Prepared,
    n_latents: int,
    paper: Paper,
    start: Start,
    recipe: Recipe | None,
    effort: Effort,
    progress: Progress,
) -> tuple[Prepared, Search, Bound]:
    """The restarts, which take the paper's values of β in turn, and the best one's networks."""
    video = None
    if effort.video is not None:
        sample = spread(prepared.split.train, 5_000)
        video = FrameRows(effort.video, pixels_of(effort.video, sample, (SIDE, SIDE)))
        paper = replace(paper, convolutional=True, betas=paper.betas[:1])
    elif effort.mixing == "linear":
        paper = replace(paper, encoder=(), decoder=())
    steps = effort.max_steps or paper.epochs * paper.epoch(len(prepared.split.train))
    jobs = list(enumerate(islice(cycle(paper.betas), effort.n_restarts or len(paper.betas))))
    setting = Setting(prepared, video, paper, start, n_latents, recipe, steps, effort.seed)
    progress.plan("training", steps * len(jobs))
    results = run_all(_attempt, setting, jobs, effort, progress)
    notes = [result for result in results if isinstance(result, str)]
    fits = sorted((r for r in results if not isinstance(r, str)), key=lambda r: -r.restart.score)
    if not fits:
        raise FitError(f"All {len(notes)} restarts diverged. Look for extreme outliers. {notes[0]}")
    return fits[0].coded or prepared, Search([fit.restart for fit in fits], notes), fits[0].bound


def _attempt(setting: Setting, job: tuple[int, float], tick: Tick) -> Trained | str:
    (number, beta), prepared, n = job, setting.prepared, setting.n_latents
    rng, units = np.random.default_rng([setting.seed, number]), units_of(prepared)
    task = replace(prepared.task(setting.video or prepared.rows.values * units.T), draws=n)
    try:
        bound = setting.start(setting.paper, task.rows, beta, rng)
        run = setting.paper.train(bound, task, setting.steps, rng, tick)
        encoder, decoder, coded = run.model.posterior.network, run.model.decoder, None
        if setting.video is None:
            sample = spread(task.train, max(SCALING_CELLS // len(units), 256))
            reduction = autoencoder(encoder, decoder, units, n, prepared.rows.values[sample].T)
            view = reduce.view_through(prepared, reduction)
            shift = prepared.channels.log_det + np.log(units).sum()
        else:
            frames = Frames(setting.video.pixels, None, encoder, decoder, n)
            coded, shift = _coded(prepared, frames, setting.video.frames), 0.0
            view = reduce.view_through(coded, reduce.no_reduction(n))
        prior = None
        if (recipe := setting.recipe) is not None:
            codes = prepared.task(view.codes)
            prior = recipe.start(new_flow("none", n, rng), codes, rng)
            length = min(setting.steps, recipe.steps(len(codes.train), n))
            prior = recipe.train(prior, codes, length, rng, lambda _: tick(0)).model
    except Diverged as error:
        return f"Restart {number} (β = {beta}) diverged and was dropped: {error}."
    restart = Restart(number, FAMILY, view, prior, *_in_nats(run, task, beta, shift), beta)
    return Trained(restart, run.model, coded)


def _coded(prepared: Prepared, frames: Frames, video: np.ndarray) -> Prepared:
    codes = frames.encode(video)
    channels = screen_channels(Data(codes))[0]
    if len(channels.kept) < frames.n_codes:
        raise Diverged("its codes collapsed")
    x = channels.standardise(codes)
    rows = prepared.rows._replace(values=x)
    return replace(prepared, channels=channels, rows=rows, exact=x, frames=frames)


def _in_nats(run: Run, task: Task, beta: float, shift: float) -> tuple[np.ndarray, list]:
    """The held-out bound for each row, and the weighted objective's curve, moved to end on it."""
    rows = task.lags + 1
    error, *divergences = on_held_out(run.model, "terms", task)
    scores = evidence(error, sum(divergences), rows * task.rows.values.shape[1]) / rows + shift
    step, training, held = np.array(run.curve).T / [[1], [beta * rows], [beta * rows]]
    gap = scores.mean() - np.nanmax(held)
    return scores, list(zip(map(int, step), training + gap, held + gap, strict=True))
