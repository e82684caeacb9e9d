"""Train encoders from several starts, and rank them by held-out likelihood."""

from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

import numpy as np

from undercause.data.windows import spread
from undercause.errors import FitError
from undercause.training import reduction
from undercause.training.prepare import Prepared
from undercause.training.progress import Progress
from undercause.training.recipe import Recipe, scores_tie
from undercause.training.reduction import View
from undercause.training.rounds import Job, Restart, Rounds, Setup
from undercause.training.settings import FitSettings

ROUND = 4
PEERS_MOST = 3
TURNS = ("hinge", "linear", "hinge", "coupling", "none")  # Each family is a program to compile.


@dataclass(frozen=True)
class Search:
    """Every restart that finished, best first, and notes on those that did not.

    `weights` are the sizes of same-step effects, `[source, target]`, if training learned them.
    `halves` are pairs of searches like this one, on the two halves of a split of the rows.
    """

    prepared: Prepared
    recipe: Recipe
    restarts: list[Restart]
    notes: list[str]
    weights: np.ndarray | None = None
    halves: tuple[tuple["Search", "Search"], ...] = ()

    @property
    def best(self) -> Restart:
        return self.restarts[0]

    @property
    def peers(self) -> list[Restart]:
        """Some other restarts that fit about as well as the best, or else the runner-up."""
        others = self.restarts[1:]
        return [other for other in others if ties(self.best, other)][:PEERS_MOST] or others[:1]


def run_restarts(
    prepared: Prepared,
    recipe: Recipe,
    settings: FitSettings,
    progress: Progress,
    views: dict[str, View] | None = None,
) -> Search:
    """Run a first round, and more while the best two fits differ in likelihood or latents.

    Rounds have a fixed size and each restart its own seed, so `n_jobs` cannot change the result.
    `views` are by family, in place of those that the settings call for.
    """
    views = views or _views(prepared, settings, progress)
    setups = {family: Setup(family, prepared, view) for family, view in views.items()}
    rounds = Rounds(setups, recipe, settings, progress)
    turns = cycle(family for family in TURNS if family in views)
    families, untried = islice(turns, settings.n_restarts or recipe.restarts), list(views)
    jobs: list[Job] = [(i, f, None) for i, f in enumerate(families)]
    results: dict[int, Restart | str] = {}
    for stage in range(1 + recipe.extra_rounds):
        results |= rounds.run(jobs, stage, f"training, round {stage + 1}")
        search = ranked(prepared, recipe, list(results.values()))
        if len(search.restarts) > 1 and _settled(search):
            break
        untried = [family for family in untried if all(family != job[1] for job in jobs)]
        jobs = _next_round(search, settings, untried, len(results), first=not stage)
        if not jobs:
            break
    return search


def _views(prepared: Prepared, settings: FitSettings, progress: Progress) -> dict[str, View]:
    """The view that each permitted family trains on."""
    n = prepared.n_latents
    if settings.mixing == "none":
        return {"none": reduction.view_through(prepared, reduction.no_reduction(n))}
    axes = reduction.principal_axes(prepared, n)
    flat = reduction.view_through(prepared, axes)
    if settings.mixing == "linear":
        return {"linear": flat}
    curved = reduction.curved(prepared, axes, settings.max_steps, progress)
    nonlinear = flat if curved is None else reduction.view_through(prepared, curved)
    return {"hinge": nonlinear, "linear": flat} | ({"coupling": nonlinear} if n > 1 else {})


def _next_round(
    search: Search, settings: FitSettings, untried: list[str], used: int, first: bool
) -> list[Job]:
    """Train the best two for longer, and start others: of an `untried` family, or the best's.

    The `first` such round does just one of these. Fits that differ in likelihood may only need more
    steps, and fits that tie need rivals.
    """
    longer = settings.max_steps is None and len(search.restarts) > 1
    others = settings.n_restarts is None
    if first and longer and others:
        others = ties(*search.restarts[:2])
        longer = not others
    jobs: list[Job] = [(own.number, own.family, own) for own in search.restarts[: 2 * longer]]
    families = [*untried, *[search.best.family] * ROUND][: ROUND // 2 * others]
    return jobs + [(used + i, family, None) for i, family in enumerate(families)]


def distance(prepared: Prepared, recipe: Recipe, a: Restart, b: Restart) -> float:
    sample = spread(prepared.ends, 3_000)
    return recipe.distance(a.latents(sample), b.latents(sample))


def ranked(prepared: Prepared, recipe: Recipe, results: list[Restart | str]) -> Search:
    apart = partial(distance, prepared, recipe)
    notes = [result for result in results if isinstance(result, str)]
    restarts = [result for result in results if isinstance(result, Restart)]
    if not restarts:
        raise FitError(
            f"All {len(notes)} restarts diverged. Look for extreme outliers or missing-value codes "
            f"in the data, or try mixing='linear'. {notes[0]}"
        )
    restarts.sort(key=lambda restart: -restart.score)
    # Among fits that the likelihood cannot tell apart, a linear one is the simplest, and the
    # safest beyond the rows. Otherwise the medoid is the most repeatable.
    tied = [restart for restart in restarts if ties(restarts[0], restart)]
    allowed = [restart for restart in tied if restart.family == "linear"] or tied
    best = allowed[0]
    if len(tied) > 2 and len(allowed) > 1:
        best = min(allowed, key=lambda a: sum(apart(a, b) for b in tied if b is not a))
    return Search(
        prepared, recipe, [best, *(restart for restart in restarts if restart is not best)], notes
    )


def ties(best: Restart, other: Restart) -> bool:
    return scores_tie(best.scores, other.scores, best.view.codes.shape[1])


def _settled(search: Search) -> bool:
    """Whether more training is pointless: the best two agree, or three tie and still differ."""
    best, *others = search.restarts
    agree = distance(search.prepared, search.recipe, best, others[0]) <= 1
    return agree or sum(ties(best, other) for other in others) >= 2
