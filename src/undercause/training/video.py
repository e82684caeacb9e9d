"""Fit the default reduction of a video: principal components, coordinates, an autoencoder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from sklearn.utils.extmath import randomized_svd

from undercause.data.container import Data
from undercause.data.mapped import slices
from undercause.data.pixels import FrameRows, Pixels, complete, pixels_of
from undercause.data.windows import Rows, Windows, spread
from undercause.errors import FitError, InputError
from undercause.nn.arrays import Array, Module, fixed, namespace
from undercause.nn.perceptron import dense
from undercause.observations.video import ComponentEncoder, FrameCoder, WaveDecoder, wave_decoder
from undercause.training.frame_noise import frame_noise, with_louder_copies, without_shift
from undercause.training.loop import Diverged, Task, train
from undercause.training.manifold import blurrings, coordinates
from undercause.training.optimiser import Cosine
from undercause.training.prepare import Choice, arrange
from undercause.training.progress import Progress

LONGEST_SIDE = 96
COMPONENTS, ENOUGH_VARIANCE = 384, 0.9995
PCA_CELLS, PLACED_FRAMES, TRAINING_FRAMES = 6 * 10**7, 10_000, 50_000
SMOOTH = 5  # Polynomials along each side.
RIDGE = 1e-4
MOST_CHOSEN, GAIN = 8, 0.75
# Each stage's steps, rate, and pull of the codes towards the first coordinates.
STAGES = ((1_500, 5e-3, 3.0), (5_000, 5e-3, 0.03))
NOISY_PULL = 0.3  # Under noise, a code would give up a faint object to sharpen a large one.


@dataclass(frozen=True)
class Manifold:
    """Some frames' components, and first coordinates for those at the rows `placed`."""

    pixels: Pixels
    basis: np.ndarray
    task: Task
    placed: np.ndarray
    places: np.ndarray
    size: Choice
    loud: bool  # Whether the frames have noise that matters.
    uneven: bool  # Whether it differs between them.

    @property
    def linear_map(self) -> np.ndarray:
        """From components to the coordinates, as nearly as a matrix can."""
        x = self.task.rows.values[self.placed].astype(float)
        return np.linalg.solve(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ self.places).T


class FrameReconstruction(Module):
    """Minus the squared error of a frame's components. Its first coordinates are its covariates,
    after a flag that says whether it has any."""

    encoder: ComponentEncoder
    decoder: WaveDecoder
    pull: Array

    def score(self, windows: Windows) -> Array:
        x, known, places = windows.values[0], windows.covariates[0], windows.covariates[1:]
        code, xp = self.encoder(x), namespace(self.pull)
        # They are wrong here and there, so far places pull no harder than near ones.
        strays = xp.sqrt(((code - places) ** 2).sum(axis=0) + 0.01)
        return -((self.decoder(code) - x) ** 2).mean(axis=0) - fixed(self.pull) * known * strays


def initial_manifold(
    data: Data, n_latents: int | None, lags: int, progress: Progress, *, spare: bool = False
) -> Manifold:
    """Only training frames shape it. Without `n_latents`, coordinates are added while they help.
    A `spare` one follows the level of the noise, where that differs."""
    progress.plan("placing the frames")
    split = arrange(data, complete(data.values), lags).split
    fit, validation = (
        spread(np.unique(ends - np.arange(lags + 1)[:, None]), most)
        for ends, most in ((split.train, TRAINING_FRAMES), (split.validation, 2_000))
    )
    height, width = data.values.shape[1:3]
    shrink = min(1.0, LONGEST_SIDE / max(height, width))
    size = (max(round(height * shrink), 1), max(round(width * shrink), 1))
    rows = FrameRows(data.values, pixels_of(data.values, spread(fit, 5_000), size))
    quiet, loud, levels = frame_noise(rows, fit)
    if levels is not None:
        rows = FrameRows(data.values, pixels_of(data.values, spread(fit[quiet], 5_000), size))
    basis = _basis(rows, fit[quiet], n_latents or 1)
    both = np.concatenate([fit, validation])
    x = np.concatenate([rows[both[p]] @ basis.T for p in slices(len(both), rows.shape[1])])
    typical = np.sqrt(np.mean(x**2))
    x, basis = x / typical, basis / typical

    placed, train = spread(quiet, PLACED_FRAMES), np.arange(len(fit))
    plain = x[placed] if levels is None else without_shift(x[placed], levels[placed])
    found = coordinates(plain, blurrings(basis.reshape(-1, *rows.pixels.shape), plain), loud)
    places, chosen = _enough(found, n_latents, len(basis))
    if levels is not None:
        spare &= (n_latents or 1) > 1
        turn, copies, places = with_louder_copies(x, placed, places, levels / typical, spare)
        placed = len(x) + np.arange(len(copies))
        x, basis, train = np.vstack([x, copies]) @ turn.T, turn @ basis, np.r_[train, placed]
    known = np.zeros((len(x), 1 + places.shape[1]), np.float32)
    known[placed] = np.column_stack([np.ones(len(places)), places])
    table = Rows(x, known, np.zeros(len(x), int))
    task = Task(table, train, np.arange(len(fit), len(both)), lags=0, batch=128)
    return Manifold(rows.pixels, basis, task, placed, places, chosen, loud, levels is not None)


def _basis(rows: FrameRows, fit: np.ndarray, fewest: int) -> np.ndarray:
    """Orthonormal pictures: the principal ones, and smooth ones, which keep an object's place even
    where it seldom goes."""
    x = rows[spread(fit, max(PCA_CELLS // rows.shape[1], 2 * COMPONENTS))]
    moving = np.ptp(x, axis=0) > 0
    x = x[:, moving]
    height, width, colours = rows.pixels.shape
    down, across = (legvander(np.linspace(-1, 1, side), SMOOTH - 1) for side in (height, width))
    smooth = np.kron(np.kron(down, across), np.eye(colours))[moving].astype(np.float32)
    rank = 0
    if moving.any():
        main = randomized_svd(x, min(COMPONENTS, *x.shape), n_iter=2, random_state=0)
        count = 1 + np.searchsorted(np.cumsum(main[1] ** 2), ENOUGH_VARIANCE * np.vdot(x, x))
        span = np.linalg.qr(np.hstack([main[2][: max(count, 4 * fewest)].T, smooth])).Q
        _, sizes, axes = np.linalg.svd(x @ span, full_matrices=False)
        rank = int((sizes > 1e-3 * sizes[0]).sum())
    if min(rank, len(fit) // 10) < fewest:
        raise InputError(
            f"{len(fit):,} training frames, which differ in {rank} direction(s), cannot determine "
            f"{fewest} latent(s). Give more frames, or lower n_latents=."
        )
    basis = np.zeros((rank, len(moving)), np.float32)
    basis[:, moving] = axes[:rank] @ span.T
    return basis


def _enough(
    found: Iterator[tuple[np.ndarray, float]], wanted: int | None, most: int
) -> tuple[np.ndarray, Choice]:
    if wanted is not None:
        return [next(found) for _ in range(wanted)][-1][0], Choice(wanted)
    places, missed = next(found)
    misses = [missed]
    while len(misses) < min(MOST_CHOSEN, most):
        more, missed = next(found)
        misses.append(missed)
        if missed > GAIN * misses[-2]:
            break
        places = more
    n = places.shape[1]
    table = pd.DataFrame(
        {"unexplained": misses}, pd.RangeIndex(1, len(misses) + 1, name="n_latents")
    )
    note = (
        f"Chose n_latents={n}: that many coordinates explain {1 - misses[n - 1]:.0%} of what "
        "differs between frames. The choice is soft, since a faint object counts for little."
    )
    return places, Choice(n, table, note)


def refined(manifold: Manifold, max_steps: int | None, progress: Progress) -> FrameCoder:
    """Train an autoencoder that starts from the manifold. A fixed seed gives every fit one code."""
    rng, n, width = np.random.default_rng(0), manifold.size.number, len(manifold.basis)
    network = dense([width, 128, 128, n], rng)
    network.weights[-1][:] = 0
    model = FrameReconstruction(
        ComponentEncoder(manifold.linear_map, network), wave_decoder(n, width, rng), np.zeros(())
    )
    tasks = (replace(manifold.task, train=manifold.placed), manifold.task)
    for task, (steps, rate, pull) in zip(tasks, STAGES, strict=True):
        steps = min(steps, max_steps or steps)
        start = replace(model, pull=np.array(max(pull, NOISY_PULL * manifold.loud)))
        progress.plan("reducing the frames", steps)
        try:
            run = train(
                start, task, steps, rng, schedule=Cosine(rate), decay=0.01, tick=progress.tick
            )
        except Diverged as error:
            raise FitError(f"The frames' reduction diverged: {error}.") from None
        model = run.model
    return FrameCoder(manifold.pixels, manifold.basis, model.encoder, model.decoder, n)
