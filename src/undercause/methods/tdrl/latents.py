"""From a trained encoder to latents: the sparsest of those that fit as well as its own."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from undercause.data.windows import spread
from undercause.methods.base import Identified
from undercause.methods.tdrl import slow
from undercause.methods.tdrl.additive import additive_prior, fit_additive
from undercause.methods.tdrl.importance import Importance, importance_of
from undercause.methods.tdrl.linear import LinearFit, SourceRecipe, prior_sample
from undercause.methods.tdrl.negentropy import CHANCE, least_gaussian
from undercause.methods.tdrl.rotation_test import FLAT, FLAT_ERRORS, rotation_test
from undercause.methods.tdrl.sparsity import sparsest
from undercause.model.fitted import in_batches
from undercause.nn.flow import Flow
from undercause.training.restarts import Search
from undercause.training.rounds import Restart

LOOSE = 5 * FLAT
LOUDER = 0.08  # The spread over regimes of the log ratio of two noises, from which it counts.
SHAPE_CELLS = 200_000


class Ties(NamedTuple):
    """What the likelihood leaves open and sparsity chose, for each latent or pair of them."""

    flat: np.ndarray
    unresolved: np.ndarray
    losses: np.ndarray  # Of the rotation test.
    rotated_rival: np.ndarray
    same_step_rival: np.ndarray
    same_step: np.ndarray  # `[source, target]`: the effects that were taken out of the latents.
    noise: np.ndarray  # Each latent's, as a share of its variance.


class Answer(NamedTuple):
    """The `restart` gives the latents, and the `importance` is of their own mechanisms. There are
    no `ties` where no likelihood chose the latents."""

    restart: Restart
    importance: Importance
    ties: Ties | None

    def reordered(self, order: np.ndarray) -> "Answer":
        ties = self.ties and Ties(*(part[np.ix_(*[order] * part.ndim)] for part in self.ties))
        restart = _mapped(self.restart, np.eye(len(order))[order])
        return Answer(restart, self.importance.reordered(order), ties)


@dataclass(frozen=True)
class Dynamics(Identified):
    """The answers have their latents in one order."""

    best: Answer
    peers: list[Answer]
    roles: np.ndarray


def plain_answer(search: Search, restart: Restart) -> Answer:
    """The restart's own latents."""
    importance = importance_of(search.prepared, restart)
    if restart.family == "none" or isinstance(search.recipe, SourceRecipe):
        return Answer(restart, importance, None)
    loss, needed = rotation_test(importance)
    noise = importance.residuals(windows := importance.windows)[0].var(axis=1)
    shares = noise / np.maximum(windows.values[0].var(axis=1), 1e-30)
    flat = loss < np.maximum(FLAT, needed / FLAT_ERRORS)
    rivals, none = (flat.any(axis=1), np.zeros(len(flat), bool)), np.zeros_like(flat)
    ties = Ties(flat, loss < needed, loss, *rivals, none, shares)
    return Answer(restart, importance, ties)


def sparsest_answer(
    search: Search, restart: Restart, same_step: bool, rng: np.random.Generator
) -> Answer:
    restart, importance, ties = plain = _through_noise(search, plain_answer(search, restart), rng)
    if ties is None:
        return plain
    if (count := search.prepared.n_regimes) > 1:
        # A network that serves several regimes favours its own axes even where they tie. So if many
        # of the pairs that the regimes cannot tell apart are loose, all of them are.
        alike = _equally_loud(importance, count) & ~np.eye(len(ties.flat), dtype=bool)
        if 3 * (alike & (ties.losses < LOOSE)).sum() >= alike.sum():
            ties = ties._replace(flat=ties.flat | alike)
    found = sparsest(importance, ties.flat, same_step, rng, count)
    restart, n = _mapped(restart, found.rotation), len(ties.flat)
    y = restart.latents(np.arange(len(search.prepared.runs)))  # In units of their noise.
    rows, ends = search.prepared.task(y).rows, spread(search.prepared.ends, slow.ROWS)
    if (leaks := slow.leaking(1 / y[ends].var(axis=0), ties.losses, ties.flat)).any():
        apart = slow.without_slow_shares(rows.windows(ends, search.prepared.lags), leaks)
        restart, y = _mapped(restart, apart), y @ apart.T
        ties = ties._replace(flat=ties.flat | leaks | leaks.T)
    if ties.flat.any():
        importance = importance_of(search.prepared, _with_new_prior(search, restart, rng))
    ties = ties._replace(
        rotated_rival=found.rotated_rival,
        same_step_rival=found.same_step_rival,
        same_step=(found.undoing != np.eye(n)).T,
        noise=1 / (y[search.prepared.ends] @ (shear := np.linalg.inv(found.undoing)).T).var(axis=0),
    )
    return Answer(_mapped(restart, shear), importance, ties)


def _equally_loud(importance: Importance, count: int) -> np.ndarray:
    """The pairs whose noises keep one ratio in all regimes, which so cannot tell them apart."""
    errors, regimes = (
        importance.residuals(importance.windows)[0],
        importance.windows.domains % count,
    )
    squares = np.array([np.bincount(regimes, own**2, count) for own in errors]) + 1e-300
    ratios, shares = (
        np.log(squares / squares[:, None]) / 2,
        np.bincount(regimes, minlength=count) / len(regimes),
    )
    return (ratios - (ratios @ shares)[..., None]) ** 2 @ shares < LOUDER**2


def _through_noise(search: Search, answer: Answer, rng: np.random.Generator) -> Answer:
    """Where the latents are of a draw, with the pairs turned that its likelihood holds loosely."""
    (restart, _, ties), prepared = answer, search.prepared
    if ties is None or (mirror := prepared.sensing.mirror) is None:
        return answer
    if not (loose := ties.flat | ties.unresolved | (ties.losses < LOOSE)).any():
        return answer
    ends = spread(prepared.ends, max(SHAPE_CELLS // len(loose), 10_000))
    view = replace(restart.view, codes=in_batches(restart.view.reduction.code, mirror.T).T)
    drawn, mirrored = (
        (own := importance_of(prepared, fit, ends)).residuals(own.windows)[0]
        for fit in (restart, replace(restart, view=view))
    )
    matrix, losses = least_gaussian(drawn, mirrored, ties.flat, loose)
    restart = _with_new_prior(search, _mapped(restart, matrix), rng)
    vague = losses < max(FLAT * prepared.sensing.information**2, CHANCE / len(ends))
    ties = ties._replace(
        flat=ties.flat & vague,
        unresolved=ties.unresolved & vague,
        losses=np.maximum(ties.losses, losses),
    )
    return Answer(restart, importance_of(prepared, restart), ties)


def _with_new_prior(search: Search, restart: Restart, rng: np.random.Generator) -> Restart:
    """For latents other than those that the restart's prior was trained on."""
    y = restart.latents(np.arange(len(search.prepared.runs)))
    task, n = search.prepared.task(y / (sizes := np.nanstd(y, axis=0))), y.shape[1]
    mask = np.ones((n, task.rows.history_size(task.lags, n)))
    start = additive_prior(mask, task.rows.n_domains, rng)
    flow = restart.model.flow.then(np.diag(1 / sizes))
    return replace(
        restart, model=LinearFit(flow, fit_additive(start, prior_sample(task), np.ones(n)))
    )


class _Encoder(NamedTuple):
    flow: Flow


def _mapped(restart: Restart, matrix: np.ndarray) -> Restart:
    return replace(restart, model=_Encoder(restart.model.flow.then(matrix)))
