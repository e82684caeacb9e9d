"""`method="elbo"`: train the papers' variational autoencoders, and rank them by their bound."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

import numpy as np

from undercause.data.channels import screen_channels
from undercause.data.container import Data
from undercause.data.pixels import FrameRows, pixels_of
from undercause.data.windows import Rows, spread
from undercause.errors import FitError
from undercause.fitting import reduce
from undercause.fitting.effort import Effort
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress, Tick
from undercause.fitting.published import Paper, on_held_out, units_of
from undercause.fitting.recipes import Recipe
from undercause.fitting.restarts import Restart, Search
from undercause.fitting.resume import Arrays
from undercause.fitting.workers import Workers
from undercause.model.frames import Frames
from undercause.networks.autoencoder import autoencoder
from undercause.networks.convolutions import SIDE
from undercause.networks.flow import new_flow
from undercause.training.bound import Bound, evidence
from undercause.training.loop import Diverged, Run, Task, packed, unpacked

FAMILY = "vae"
SCALING_CELLS = 2**20

Start = Callable[[Paper, Rows, float, np.random.Generator], Bound]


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
    units = units_of(prepared)
    task = replace(prepared.task(video or prepared.rows.values * units.T), draws=n_latents)
    betas = list(islice(cycle(paper.betas), effort.n_restarts or len(paper.betas)))
    rngs = [effort.rng(number) for number in range(len(betas))]
    jobs = [(start(paper, task.rows, b, rng), rng) for b, rng in zip(betas, rngs, strict=True)]
    trained = Workers((paper, task, steps), effort.n_jobs, progress).run(
        _train, jobs, steps, "training"
    )

    progress.plan("encoding")
    fits, notes = [], []
    for number, (beta, (like, _), arrays) in enumerate(zip(betas, jobs, trained, strict=True)):
        try:
            if "error" in arrays:
                raise Diverged(arrays["error"])
            run = unpacked(arrays, like)
            seen, view = _view(prepared, run.model, n_latents, video)
            prior = recipe and _prior(
                recipe, prepared.task(view.codes), steps, effort.rng(number, 1)
            )
        except Diverged as error:
            notes.append(f"Restart {number} (β = {beta}) diverged and was dropped: {error}.")
            continue
        shift = 0.0 if video else prepared.channels.log_det + np.log(units).sum()
        restart = Restart(number, FAMILY, view, prior, *_in_nats(run, task, beta, shift), beta)
        fits.append((restart, seen, run.model))
    if not fits:
        raise FitError(f"All {len(notes)} restarts diverged. Look for extreme outliers. {notes[0]}")
    fits.sort(key=lambda fit: -fit[0].score)
    return fits[0][1], Search([fit[0] for fit in fits], notes), fits[0][2]


def _train(shared: tuple[Paper, Task, int], job: tuple[Bound, Any], tick: Tick) -> Arrays:
    (paper, task, steps), (bound, rng) = shared, job
    try:
        return packed(paper.train(bound, task, steps, rng, tick))
    except Diverged as error:
        return {"error": np.array(str(error))}


def _view(
    prepared: Prepared, bound: Bound, n: int, video: FrameRows | None
) -> tuple[Prepared, reduce.View]:
    """For video, the frames' codes become the channels."""
    encoder, decoder, units = bound.posterior.network, bound.decoder, units_of(prepared)
    if video is not None:
        coded = _coded(prepared, Frames(video.pixels, None, encoder, decoder, n), video.frames)
        return coded, reduce.view_through(coded, reduce.no_reduction(n))
    sample = prepared.rows.values[spread(prepared.split.train, SCALING_CELLS // len(units))].T
    return prepared, reduce.view_through(prepared, autoencoder(encoder, decoder, units, n, sample))


def _prior(recipe: Recipe, codes: Task, most: int, rng: np.random.Generator) -> Any:
    """An exact prior on the frozen codes, for the graph's tests to ask."""
    n = codes.rows.values.shape[1]
    start, steps = (
        recipe.start(new_flow("none", n, rng), codes, rng),
        recipe.steps(len(codes.train), n),
    )
    return recipe.train(start, codes, min(most, steps), rng, lambda steps: None).model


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
    error, newest, earlier = on_held_out(run.model, "terms", task)
    scores = evidence(error, newest + earlier, rows * task.rows.values.shape[1]) / rows + shift
    step, training, held = np.array(run.curve).T / [[1], [beta * rows], [beta * rows]]
    gap = scores.mean() - np.nanmax(held)
    return scores, list(zip(map(int, step), training + gap, held + gap, strict=True))
