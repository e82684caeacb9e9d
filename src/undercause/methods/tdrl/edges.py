"""Choose TDRL's edges: each latent's parents, one test for every possible edge, and one rate of
false discoveries over them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from undercause.data.windows import stretches_of
from undercause.diagnostics import residuals
from undercause.diagnostics.knowledge import Constraints
from undercause.diagnostics.regression import Effects, Fit, Regressions
from undercause.diagnostics.significance import (
    FALSE_DISCOVERY_RATE,
    SIGNAL,
    EdgeEvidence,
    diluted,
    discoveries,
)
from undercause.diagnostics.verdicts import suffice_for_a_graph
from undercause.methods.tdrl.ordering import Orders
from undercause.training.prepare import Prepared

MIN_STRENGTH = 0.02  # Among latents, which leak into each other a little.
MISFIT_LEAST, MISFIT_FLOOR = 0.015, 0.005
PARENT_LEVEL, ADDED_MOST, ROUNDS_MOST = 0.01, 2, 8
REGIME_ROWS = 30
LATENT_ROWS, MEASURED_ROWS, CELLS_MOST = 12_000, 50_000, 4_000_000


@dataclass(frozen=True)
class EdgeRules:
    """A `floor` of None is chosen from the data. `measured` variables are the channels.

    `same_step` marks the pairs that may be joined within a step. `noise` is each latent's share of
    noise under the prior that was trained with it, which may fit better than the tests do.
    """

    floor: float | None
    same_step: np.ndarray
    measured: bool
    constraints: Constraints
    noise: np.ndarray


def temporal_edges(
    prepared: Prepared, fits: Sequence[np.ndarray], rules: EdgeRules, each: Callable = map
) -> EdgeEvidence:
    """`fits` are the latents, rows × latents, and then their partners in the peers.

    An input is a source at a lag. `each` is a `map`.
    """
    (width, n), steps = rules.constraints.forbidden.shape, prepared.lags + 1
    ends = _tested(prepared, prepared.ends, rules)
    data, *peers = (_regressions(prepared, z, ends) for z in fits)

    allowed = np.tile(~rules.constraints.forbidden, (steps, 1))
    allowed[:n] &= ~np.eye(n, dtype=bool) & rules.same_step
    # Within a step, an edge that is required one way cannot go the other.
    required = rules.constraints.required
    allowed[:n] &= ~required[:n].T | required[:n]
    tests = _Tests(data, _floors(prepared, data, ends, rules), rules.noise, *_caps(data, n, steps))
    least = tests.floors[0] * min(np.median(rules.noise / _linear_errors(data, n).var(axis=1)), 1)
    straight = (tests.strength_caps > least) & (tests.p_caps < FALSE_DISCOVERY_RATE)
    orders = Orders(data, allowed & straight, least)
    places = np.argsort(order := orders.best())
    one_way = ~allowed[:n].T
    allowed[:n] &= places[:, None] < places

    starts = [orders.parents(target, frozenset(order[: places[target]])) for target in range(n)]
    found = list(each(tests.selected, range(n), starts, allowed.T))
    effects = Effects(*np.stack([own for _, own in found], axis=-1))
    names = ("straight_p_value", "other_p_value", "change_p_value")
    effects = effects._replace(
        **{name: diluted(getattr(effects, name), prepared.sensing.information) for name in names}
    )
    accepted = np.zeros_like(allowed)
    accepted[allowed] = discoveries(effects.p_value[allowed])
    accepted &= tests.clears(effects)

    def votes(peer: Regressions, target: int) -> np.ndarray:
        fit = peer.fit(peer.x[target], found[target][0])
        return tests.effects(peer, fit, target).strength > tests.floors[0] / 2

    asked = [list(each(partial(votes, peer), range(n))) for peer in peers]
    stability = np.mean(asked, axis=0).T if peers else np.full(allowed.shape, np.nan)
    accepted &= ~(stability < 0.5)
    # A required pair without an edge gets the likeliest one, whose p-value pays for the choice.
    shape = (steps, width, n)
    lags = np.where(allowed, effects.p_value, np.inf).reshape(shape).argmin(axis=0)
    lacking = required & ~accepted.reshape(shape).any(axis=0)
    chosen = (lags[lacking], *np.nonzero(lacking))
    accepted.reshape(shape)[chosen] = True
    p_value = effects.p_value.reshape(shape)
    p_value[chosen] = np.minimum(steps * p_value[chosen], 1)

    changes, oriented = np.zeros_like(accepted), np.ones_like(accepted)
    changes[accepted] = discoveries(effects.change_p_value[accepted])
    changes &= effects.change > SIGNAL
    for source, target in np.argwhere(accepted[:n]).tolist():
        oriented[source, target] = one_way[source, target] or orders.is_settled(
            order, source, target
        )
    parts = (
        accepted,
        effects.strength,
        p_value,
        stability,
        changes,
        effects.sign,
        oriented,
    )
    enough = suffice_for_a_graph(prepared.worth / prepared.rows.stride, n)
    return EdgeEvidence(*(part.reshape(shape) for part in parts), conclusive=enough)


def regime_edges(
    prepared: Prepared, latents: np.ndarray, edges: EdgeEvidence, rules: EdgeRules
) -> tuple[EdgeEvidence, ...]:
    """The accepted edges, each tested again on the rows of each regime alone."""
    if prepared.regimes is None:
        return ()
    shape, found = edges.accepted.shape, []
    accepted, strength = (
        part.reshape(-1, shape[-1]).T for part in (edges.accepted, edges.strength)
    )
    parents = [
        sorted(np.flatnonzero(a).tolist(), key=(-s).take)
        for a, s in zip(accepted, strength, strict=True)
    ]
    floor = MIN_STRENGTH * (not rules.measured) if rules.floor is None else rules.floor
    for regime in range(prepared.n_regimes):
        ends = prepared.ends[prepared.regimes.labels[prepared.ends] == regime]
        holds = np.zeros(shape, bool)
        if len(ends) < max(REGIME_ROWS, 3 * max(map(len, parents))):
            found.append(replace(edges, accepted=holds))
            continue
        data = _regressions(prepared, latents, _tested(prepared, ends, rules))
        each = [data.effects(data.fit(data.x[target], own)) for target, own in enumerate(parents)]
        effects = Effects(*np.stack(each, axis=-1).reshape(-1, *shape))
        p_value = diluted(effects.p_value, prepared.sensing.information)
        holds[edges.accepted] = discoveries(p_value[edges.accepted])
        enough = suffice_for_a_graph(prepared.worth * len(ends) / len(prepared.ends), shape[-1])
        found.append(
            replace(
                edges,
                accepted=holds & (effects.strength >= floor),
                strength=effects.strength,
                p_value=p_value,
                sign=effects.sign,
                conclusive=edges.conclusive and enough,
            )
        )
    return tuple(found)


def _tested(prepared: Prepared, ends: np.ndarray, rules: EdgeRules) -> np.ndarray:
    """As many of these as the tests need, in order of condition and then of time."""
    cells = (prepared.lags + 1) * len(rules.constraints.forbidden)
    most = min(MEASURED_ROWS if rules.measured else LATENT_ROWS, CELLS_MOST // cells)
    ends = stretches_of(ends, max(most, 2_000) * prepared.rows.stride)
    ends = ends[:: prepared.rows.stride] if len(ends) > most else ends
    return ends[np.argsort(prepared.conditions[ends], kind="stable")]


def _regressions(prepared: Prepared, latents: np.ndarray, ends: np.ndarray) -> Regressions:
    rows = prepared.rows
    both = rows._replace(values=np.hstack([latents, rows.covariates]))
    inputs = both.windows(ends, prepared.lags).values.reshape(-1, len(ends))
    thinned = len(ends) > 1 and np.median(np.diff(ends)) >= rows.stride
    return Regressions(inputs, prepared.conditions[ends], 1 if thinned else rows.stride)


def _linear_errors(data: Regressions, n: int) -> np.ndarray:
    x = data.probes[:, 0]
    return x[:n] - np.linalg.solve(data.gram[n:, n:], data.gram[n:, :n]).T @ x[n:]


def _floors(
    prepared: Prepared, data: Regressions, ends: np.ndarray, rules: EdgeRules
) -> tuple[float, float]:
    """The weakest straight effect, and the weakest of any other kind.

    Among measured variables that a model fits, the tests alone decide. Where none fits, enough rows
    make every edge significant, and above all those that imitate the misfit.
    """
    if rules.floor is not None or not rules.measured:
        floor = MIN_STRENGTH if rules.floor is None else rules.floor
        return floor, floor
    errors = _linear_errors(data, len(rules.noise))
    by_time = np.argsort(ends[: data.rows])
    steps = residuals.in_steps(
        errors[:, by_time], ends[by_time], prepared.runs, prepared.rows.stride
    )
    misfit = float(np.median(residuals.serial_dependence(*steps, prepared.lags)))
    return (MISFIT_FLOOR, max(misfit, MISFIT_FLOOR)) if misfit > MISFIT_LEAST else (0.0, 0.0)


def _caps(data: Regressions, n: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The evidence that joins a pair given all the other variables, even the target's effects.

    A direct edge keeps some. One that stands in for a hidden common cause loses it, as far as the
    others show that cause too.
    """
    width = len(data.x) // steps
    strength, p_value = np.full((steps, width, n), np.inf), np.zeros((steps, width, n))
    for target in range(n):
        others = np.delete(np.arange(n), target)
        found = data.given_all(target, others[:, None] + width * np.arange(steps))
        strength[:, others, target], p_value[:, others, target] = found
    return strength.reshape(-1, n), p_value.reshape(-1, n)


@dataclass(frozen=True)
class _Tests:
    data: Regressions
    floors: tuple[float, float]
    noise: np.ndarray
    strength_caps: np.ndarray
    p_caps: np.ndarray

    def effects(self, data: Regressions, fit: Fit, target: int) -> Effects:
        found = data.effects(fit).capped(self.strength_caps[:, target], self.p_caps[:, target])
        excess = max(data.errors(fit).var() / max(self.noise[target], 1e-12), 1.0)
        strength, straight = np.log1p(excess * np.expm1(2 * np.array(found[:2]))) / 2
        return found._replace(strength=strength, straight=straight)

    def clears(self, effects: Effects) -> np.ndarray:
        straight, other = (floor + 1e-300 for floor in self.floors)
        return (
            effects.straight + (effects.strength - effects.straight) * (straight / other)
            >= self.floors[0]
        )

    def selected(
        self, target: int, parents: list[int], allowed: np.ndarray
    ) -> tuple[list[int], Effects]:
        """The target's parents, and each input's effect given the others. Linear selection gave the
        first `parents`; this finds those that act in other ways, and drops those that stood in."""
        data, untried = self.data, allowed.copy()
        fit = data.fit(y := data.x[target], parents)
        pair, p_value = data.strongest_product(data.errors(fit), allowed)
        if p_value < PARENT_LEVEL and set(pair) - set(parents):
            fit = data.fit(y, parents := list(dict.fromkeys(pair + parents)))
        for rounds_left in reversed(range(ROUNDS_MOST)):
            effects = self.effects(data, fit, target)
            untried[parents] = False
            passes = (effects.p_value < PARENT_LEVEL) & self.clears(effects)
            ranked = np.argsort(-effects.strength, kind="stable").tolist()
            kept = [k for k in ranked if k in parents]
            weak = [k for k in kept if not passes[k]]
            added = [k for k in ranked if passes[k] and untried[k]][:ADDED_MOST]
            if not ((weak or added) and rounds_left):
                break
            # Two parents may each be weak only beside the other, so half of them go at a time.
            parents = [k for k in kept if k not in weak[len(weak) // 2 :]] + added
            fit = data.fit(y, parents)
        return parents, effects
