"""Train encoders from several starts, and rank them by held-out likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from undercause.data.windows import spread
from undercause.errors import FitError
from undercause.fitting import reduce
from undercause.fitting.effort import Effort
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress, Tick
from undercause.fitting.recipes import Recipe
from undercause.fitting.reduce import View
from undercause.fitting.resume import Arrays
from undercause.fitting.ties import scores_tie
from undercause.fitting.workers import Workers
from undercause.networks.flow import new_flow
from undercause.training.loop import Diverged, Task, packed, unpacked

ROUND = 4
EXTRA_ROUNDS = 3
BEND_ROWS = 15  # Held-out rows for each latent, below which a bend must win outright.

Discord = Callable[["Restart", "Restart"], float]


@dataclass(frozen=True)
class Restart:
    """One trained encoder. `scores` are held-out log-densities of all standardised channels."""

    number: int
    family: str
    view: View
    model: Any
    scores: np.ndarray
    curve: list[tuple[int, float, float]]
    beta: float | None = None  # Set where the scores are a bound, not a likelihood.

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    def latents(self, rows: np.ndarray) -> np.ndarray:
        """Rows × latents, on the restart's own scale."""
        return self.model.flow.forward(self.view.codes[rows].T)[0].T


@dataclass(frozen=True)
class Search:
    """Every restart that finished, best first, and notes on those that did not."""

    restarts: list[Restart]
    notes: list[str]

    @property
    def best(self) -> Restart:
        return self.restarts[0]

    @property
    def peers(self) -> list[Restart]:
        """The other restarts that fit about as well as the best, or else the runner-up."""
        others = self.restarts[1:]
        return [other for other in others if ties(self.best, other)] or others[:1]


Job = tuple[int, str, Restart | None]  # A number, a family, and the fit to go on from.


class Start(NamedTuple):
    family: str
    model: Any
    rng: np.random.Generator


def _train(shared: tuple[Recipe, dict[str, Task], int], start: Start, tick: Tick) -> Arrays:
    recipe, tasks, steps = shared
    try:
        return packed(recipe.train(start.model, tasks[start.family], steps, start.rng, tick))
    except Diverged as error:
        return {"error": np.array(str(error))}


def _lean(tasks: dict[str, Task]) -> dict[str, Task]:
    """In float32, as training takes them. Families that share codes still do."""
    codes = {id(task.rows.values): task.rows.values for task in tasks.values()}
    narrow = {key: values.astype(np.float32) for key, values in codes.items()}
    return {
        family: replace(task, rows=task.rows._replace(values=narrow[id(task.rows.values)]))
        for family, task in tasks.items()
    }


def run_restarts(
    prepared: Prepared,
    n_latents: int,
    recipe: Recipe,
    effort: Effort,
    progress: Progress,
) -> Search:
    """Run a first round, and more while the best two fits differ in likelihood or latents.

    Rounds have a fixed size and each restart its own seed, so `n_jobs` cannot change the result.
    """
    views = _views(prepared, n_latents, effort, progress)
    steps = effort.max_steps or recipe.steps(len(prepared.split.train), n_latents)

    tasks = {family: prepared.task(view.codes) for family, view in views.items()}
    workers = Workers((recipe, _lean(tasks), steps), effort.n_jobs, progress)

    def start(number: int, family: str, earlier: Restart | None, turn: int) -> Start:
        rng = effort.rng(number, turn)
        if earlier:
            return Start(family, earlier.model, rng)
        return Start(
            family, recipe.start(new_flow(family, n_latents, rng), tasks[family], rng), rng
        )

    def finish(job: Job, start: Start, arrays: Arrays) -> Restart | str:
        number, family, earlier = job
        if "error" in arrays:
            return (
                earlier
                or f"Restart {number} ({family}) diverged and was dropped: {arrays['error']}."
            )
        run, view = unpacked(arrays, start.model), views[family]
        rest = view.scores[prepared.split.choose]
        shift, past = rest.mean() + prepared.channels.log_det, earlier.curve if earlier else []
        done = past[-1][0] if past else 0
        curve = past + [(done + t, a + shift, b + shift) for t, a, b in run.curve]
        result = Restart(number, family, view, run.model, run.scores + rest, curve)
        return replace(earlier, curve=curve) if earlier and earlier.score > result.score else result

    sample = spread(prepared.ends, 3_000)

    def discord(a: Restart, b: Restart) -> float:
        return recipe.discord(a.latents(sample), b.latents(sample))

    families = _first_round(list(views), effort.n_restarts)
    jobs: list[Job] = [(i, f, None) for i, f in enumerate(families)]
    results: dict[int, Restart | str] = {}
    for turn in range(1 + EXTRA_ROUNDS):
        starts = [start(*job, turn) for job in jobs]
        trained = workers.run(_train, starts, steps, f"training, round {turn + 1}")
        outcomes = map(finish, jobs, starts, trained)
        results |= {job[0]: outcome for job, outcome in zip(jobs, outcomes, strict=True)}
        search = _ranked(list(results.values()), discord)
        if len(search.restarts) > 1 and _settled(search, discord):
            break
        jobs = _next_round(search, effort, len(results))
        if not jobs:
            break
    return search


def _views(prepared: Prepared, n: int, effort: Effort, progress: Progress) -> dict[str, View]:
    """The view that each permitted family trains on."""
    if effort.mixing == "none":
        return {"none": reduce.view_through(prepared, reduce.no_reduction(n))}
    axes = reduce.principal_axes(prepared, n)
    flat = reduce.view_through(prepared, axes)
    if effort.mixing == "linear":
        return {"linear": flat}
    curved = reduce.curved(prepared, axes, effort.max_steps, progress)
    bent = flat if curved is None else reduce.view_through(prepared, curved)
    return {"hinge": bent, "linear": flat} | ({"coupling": bent} if n > 1 else {})


def _first_round(families: Sequence[str], count: int | None) -> list[str]:
    return list(islice(cycle(families), count or ROUND))


def _next_round(search: Search, effort: Effort, used: int) -> list[Job]:
    """Train the best two for longer, and start others of the best family, as far as allowed."""
    jobs: list[Job] = []
    if effort.max_steps is None and len(search.restarts) > 1:
        jobs += [(restart.number, restart.family, restart) for restart in search.restarts[:2]]
    if effort.n_restarts is None:
        jobs += [(used + extra, search.best.family, None) for extra in range(ROUND // 2)]
    return jobs


def _ranked(results: list[Restart | str], discord: Discord) -> Search:
    notes = [result for result in results if isinstance(result, str)]
    restarts = [result for result in results if isinstance(result, Restart)]
    if not restarts:
        raise FitError(
            f"All {len(notes)} restarts diverged. Look for extreme outliers or missing-value codes "
            f"in the data, or try mixing='linear'. {notes[0]}"
        )
    restarts.sort(key=lambda restart: -restart.score)
    # Among fits that the likelihood cannot tell apart, the most central is the most repeatable,
    # and a linear one is the simplest. With few rows it is also the safest beyond them.
    tied = [restart for restart in restarts if ties(restarts[0], restart)]
    best = tied[0]
    if len(tied) > 2:
        # Bent fits can share one wrong bend, so they do not outvote a linear fit that beats them.
        allowed = [r for r in tied if best.family != "linear" or r.family == "linear"]
        best = min(allowed, key=lambda a: sum(discord(a, b) for b in tied if b is not a))
    few = len(best.scores) < BEND_ROWS * best.view.codes.shape[1]
    best = next((r for r in tied if r.family == "linear" and (few or discord(best, r) <= 1)), best)
    return Search([best, *(restart for restart in restarts if restart is not best)], notes)


def ties(best: Restart, other: Restart) -> bool:
    return scores_tie(best.scores, other.scores, best.view.codes.shape[1])


def _settled(search: Search, discord: Discord) -> bool:
    """Whether more training is pointless: the best two agree, or three tie and still differ."""
    best, *others = search.restarts
    return discord(best, others[0]) <= 1 or sum(ties(best, other) for other in others) >= 2
