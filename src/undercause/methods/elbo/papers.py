"""The papers' networks and optimisers, which their baselines share."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from undercause.data.windows import Rows, spread
from undercause.methods.elbo import model as vae
from undercause.nn.convolutions import SIDE, conv_decoder, conv_encoder
from undercause.nn.perceptron import Dense, dense
from undercause.training.loop import Run, Task, train
from undercause.training.optimiser import Plateau
from undercause.training.prepare import Prepared
from undercause.training.progress import Tick

SHORTEST_EPOCH = 100  # steps
VALIDATED_CELLS = 2**18
ONE_UNIT = 10
# The posterior's weights are scaled by this, so they learn slowly. A posterior that is nearly
# factorised favours latents that move the channels in unlike directions; a free one favours none.
POSTERIOR_PACE = 0.0025


@dataclass(frozen=True)
class Paper:
    """`betas` are the weights of the divergence, one for each of the default restarts."""

    encoder: tuple[int, ...]
    decoder: tuple[int, ...]
    rate: float
    decay: float
    batch: int
    epochs: int
    patience: int
    betas: tuple[float, ...]
    convolutional: bool = False
    longest: int = 10**9  # The most steps in an epoch.

    def encoder_for(self, inputs: int, outputs: int, rng: np.random.Generator) -> Dense:
        return dense([inputs, *self.encoder, outputs], rng)

    def by_domain(self, rows: Rows, outputs: int, rng: np.random.Generator) -> vae.ByDomain:
        return vae.ByDomain(dense([rows.n_domains, *self.decoder, outputs], rng))

    def elbo(
        self, n: int, rows: Rows, prior: vae.Density, beta: float, rng: np.random.Generator
    ) -> vae.Elbo:
        """An autoencoder with a factorised posterior around this prior."""
        channels = rows.values.shape[1]
        if self.convolutional:
            colours = channels // SIDE**2
            encoder, decoder = conv_encoder(colours, 2 * n, rng), conv_decoder(n, colours, rng)
            return vae.Elbo(vae.Factorised(encoder), decoder, prior, np.array(beta))
        posterior = vae.Factorised(self.encoder_for(channels, 2 * n, rng))
        return vae.Elbo(posterior, dense([n, *self.decoder, channels], rng), prior, np.array(beta))

    def epoch(self, windows: int) -> int:
        return int(np.clip(windows // self.batch, SHORTEST_EPOCH, self.longest))

    def train(
        self, model: Any, task: Task, steps: int, rng: np.random.Generator, tick: Tick
    ) -> Run:
        batch = min(self.batch, len(task.train)) if self.convolutional else self.batch
        return train(
            model,
            replace(task, batch=batch),
            steps,
            rng,
            schedule=Plateau(self.rate, self.epoch(len(task.train)), self.patience),
            decay=self.decay,
            validate=lambda candidate: on_held_out(candidate, "score", task),
            tick=tick,
        )


TDRL = Paper((128,) * 3, (128,) * 2, 2e-3, 1e-4, 64, 50, 5, (0.02, 0.06))


def suave_paper(n_latents: int) -> Paper:
    hidden = (30 if n_latents < 5 else max(40, 4 * n_latents),) * 2
    return Paper(hidden, hidden, 1e-3, 0.0, 128, 400, 400, (0.005,) * 4)


def units_of(prepared: Prepared) -> np.ndarray:
    """The size at which the networks see each standardised channel, as a column.

    The papers leave channels as they come, so their proportions are kept, unless these are too
    unequal to be in one unit.
    """
    sizes = np.abs(prepared.channels.scale[prepared.channels.kept, None])
    if sizes.max() > ONE_UNIT * sizes.min():
        return np.ones_like(sizes)
    sizes = sizes / sizes.max()
    return sizes / np.sqrt(np.mean(sizes**2))


def on_held_out(model: Any, method: str, task: Task) -> np.ndarray:
    """A method's results on the held-out windows, with the same order and draws each time."""
    rng, cells = np.random.default_rng(0), (task.lags + 1) * task.rows.values.shape[1]
    ends = rng.permutation(spread(task.validation, max(VALIDATED_CELLS // cells, 64)))
    model, results = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), model), []
    for part in np.array_split(ends, -(-len(ends) // min(256, max(VALIDATED_CELLS // cells, 1)))):
        windows = task.rows.windows(part, task.lags)
        windows = windows._replace(values=windows.values.astype(np.float32))
        draws = rng.standard_normal((task.lags + 1, task.draws, len(part)), dtype=np.float32)
        results.append(getattr(model, method)(windows, *[draws] * (task.draws > 0)))
    return np.concatenate(results, axis=-1).astype(float)


def transitions(
    lags: int, past: np.ndarray, domain: np.ndarray, rows: Rows, rng: np.random.Generator
) -> vae.InverseTransitions:
    """`past` and `domain` mark the latents that see each."""
    inputs = rows.history_size(lags, len(past))
    return vae.inverse_transitions(inputs, past, domain, rows.n_domains, rng)


def suave_elbo(
    n: int, free: np.ndarray | None, paper: Paper, rows: Rows, beta: float, rng: np.random.Generator
) -> vae.Elbo:
    """`free` marks the domains that may have edges. Without it none has, and this is iVAE."""
    guessed, believed = (
        None if free is None else vae.weights(paper.by_domain(rows, n * n, rng), pace * free)
        for pace in (POSTERIOR_PACE, 1.0)
    )
    prior = vae.DomainGaussians(paper.by_domain(rows, 2 * n, rng), believed)
    elbo = paper.elbo(n, rows, prior, beta, rng)
    posterior = vae.Triangular(elbo.posterior.network, paper.by_domain(rows, n, rng), guessed)
    return replace(elbo, posterior=posterior)
