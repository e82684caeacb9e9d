"""TDRL's prior for linear mixtures, which is fitted in closed form and so compiles nothing."""

from dataclasses import replace
from typing import ClassVar, Self

import equinox as eqx
import numpy as np
from jaxtyping import Float

from undercause.data.windows import Rows, Windows
from undercause.methods.tdrl.parents import in_causal_order, inputs_of
from undercause.nn.arrays import Module, with_ones
from undercause.nn.densities import (
    StudentMixture,
    antithetic_uniforms,
    fit_student_mixture,
    student_mixture,
)

KNOTS = (-1.0, 0.0, 1.0)
PROJECTIONS, PROJECTIONS_IN_ALL = 24, 160
PENALTIES = np.geomspace(1e-5, 1e2, 8)
LEEWAYS = np.array([1e-3, 0.03, 0.15, 1.0])  # How far a domain's parameters may stray.
LOG_SCALE_REACH = 3.0
SMALLEST = 1e-4


class AdditivePrior(Module):
    """A generalised additive model for location and scale: `ε_i = (z_i − μ_i) / σ_i`.

    `μ` and `log σ` are linear in the history `x`, and in `max(0, H [x, 1])`. Most rows of `H` make
    a linear spline of one input, and the others are random projections, which let parents interact.
    Each domain adds a linear term to `μ`, and a constant to `log σ`, and so does each regime.
    """

    hidden: Float[np.ndarray, "unit inputs+1"]
    output: Float[np.ndarray, "2 latent features"]  # For μ and log σ.
    effects: Float[np.ndarray, "domain latent inputs+2"]  # Slopes, an offset and the log scale.
    mask: Float[np.ndarray, "latent inputs"]  # 1 for a parent.
    noise: StudentMixture
    same_step: bool = eqx.field(static=True, default=False)  # The inputs begin with the row.
    n_regimes: int = eqx.field(static=True, default=1)

    sequential: ClassVar[bool] = True
    weights: ClassVar[None] = None
    fewest_rows: ClassVar[int] = 1

    @property
    def n_domains(self) -> int:
        return len(self.effects)

    def conditional(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        x = with_ones(inputs_of(windows, self.same_step))
        mean, log_scale = self.output @ _features(self.hidden, x)
        log_scale = np.clip(log_scale, -LOG_SCALE_REACH, LOG_SCALE_REACH)
        for domain, own in _by_domain(windows.domains):
            mean[:, own] += self.effects[domain, :, :-1] @ x[:, own]
            log_scale[:, own] += self.effects[domain, :, -1:]
        return mean, log_scale

    def residuals(self, windows: Windows, unmixing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `SearchPrior`'s, for windows of `y`, where `z = unmixing @ y`."""
        windows = windows._replace(values=unmixing @ windows.values)
        mean, log_scale = self.conditional(windows)
        return windows.values[0] - mean, log_scale

    def noise_and_log_prob(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        mean, log_scale = self.conditional(windows)
        noise = (windows.values[0] - mean) * np.exp(-log_scale)
        return noise, self.noise.log_prob(noise) - log_scale

    def sample_noise(self, steps: int, runs: int, rng: np.random.Generator) -> np.ndarray:
        return self.noise.quantiles(antithetic_uniforms((steps, len(self.mask)), runs, rng))

    def from_noise(self, windows: Windows, noise: np.ndarray, held: np.ndarray) -> np.ndarray:
        def draw(windows: Windows) -> np.ndarray:
            mean, log_scale = self.conditional(windows)
            return np.where(np.isnan(held), mean + np.exp(log_scale) * noise, held)

        return in_causal_order(draw, windows, self.mask, self.same_step)

    def adapted(self, rows: Rows, ends: np.ndarray, adjacency: np.ndarray) -> Self:
        windows = rows.windows(ends, len(adjacency) - 1)
        by_regime = self.effects.reshape(-1, self.n_regimes, *self.effects.shape[1:])
        usual = replace(self, effects=by_regime.mean(axis=0))
        mean, log_scale = usual.conditional(windows)
        own = _domain_effects(
            windows,
            windows.values[0] - mean,
            np.exp(log_scale),
            usual,
            np.zeros(self.n_regimes, int),
        )
        return replace(self, effects=np.concatenate([self.effects, usual.effects + own]))


def additive_prior(
    mask: np.ndarray, n_domains: int, rng: np.random.Generator, same_step: bool = False
) -> AdditivePrior:
    """A prior with its features drawn, and nothing fitted."""
    (n, inputs), kinds = mask.shape, np.unique(mask > 0, axis=0)
    count = min(PROJECTIONS, PROJECTIONS_IN_ALL // len(kinds))
    splines = [np.column_stack([np.eye(inputs), np.full(inputs, -knot)]) for knot in KNOTS]
    projections = [_projections(kind, count * (kind.sum() > 1), rng) for kind in kinds]
    hidden = np.vstack([*splines, *projections])
    output, effects = (
        np.zeros((2, n, len(hidden) + inputs + 1)),
        np.zeros((n_domains, n, inputs + 2)),
    )
    return AdditivePrior(hidden, output, effects, mask.astype(float), student_mixture(n), same_step)


def fit_additive(start: AdditivePrior, windows: Windows, varies: np.ndarray) -> AdditivePrior:
    """Ridge regressions, of the latents and then of their errors' sizes. Only the latents marked in
    `varies` see the domain."""
    z, mask, n_domains = windows.values[0], start.mask, start.n_domains
    features = _features(start.hidden, with_ones(inputs_of(windows, start.same_step)))
    kinds, kind_of = np.unique(mask > 0, axis=0, return_inverse=True)
    units = ~(~kinds @ (start.hidden[:, :-1] != 0).T)  # Those that read nothing but parents.
    seen = np.column_stack([units, kinds, np.ones(len(kinds), bool)])
    regression = _Ridge(features, seen, kind_of.ravel(), len(start.hidden))

    output, effects = np.zeros(start.output.shape), np.zeros(start.effects.shape)
    output[0] = regression.fit(z)
    effects[..., -1] = np.log(np.maximum((z - output[0] @ features).std(axis=1), SMALLEST))
    prior = replace(start, output=output, effects=effects)
    for final in (False, True):  # The shared terms and the domains' own take turns.
        mean, log_scale = prior.conditional(windows)
        for groups in (
            own for own in np.divmod(np.arange(n_domains), start.n_regimes)[::-1] if own.any()
        ):
            own = _domain_effects(windows, z - mean, np.exp(log_scale), start, groups)
            effects += own * varies[:, None]
            output[0] += regression.fit(z - prior.conditional(windows)[0]) * (not final)
            mean, log_scale = prior.conditional(windows)
        # A step of Fisher scoring for the scale of Laplace noise, which outliers move but little.
        sizes = np.minimum(np.abs(z - mean) * np.exp(-log_scale), 6.0)
        output[1] += regression.fit(
            sizes / np.maximum(sizes.mean(axis=1, keepdims=True), SMALLEST) - 1
        )
    mean, log_scale = prior.conditional(windows)
    return replace(prior, noise=fit_student_mixture((z - mean) * np.exp(-log_scale)))


def _features(hidden: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.concatenate([np.maximum(hidden @ x, 0), x])


def _projections(parents: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    slopes = parents * rng.normal(size=(count, len(parents))) / np.sqrt(max(parents.sum(), 1))
    return np.column_stack([slopes, 0.5 * rng.normal(size=count)])


def _by_domain(domains: np.ndarray) -> list[tuple[int, np.ndarray | slice]]:
    order = np.argsort(domains, kind="stable")
    known, starts = np.unique(domains[order], return_index=True)
    if len(known) == 1:
        return [(known[0], slice(None))]
    return list(zip(known, np.split(order, starts[1:]), strict=False))


class _Ridge:
    """Each target has the features that its kind has `seen`, and a penalty on the first `curved`
    of them that is chosen by cross-validation over two halves of the rows."""

    def __init__(
        self, features: np.ndarray, seen: np.ndarray, kinds: np.ndarray, curved: int
    ) -> None:
        self.parts = np.array_split(features, 2, axis=1)
        self.grams = np.stack([part @ part.T for part in self.parts])
        self.seen, self.kinds, self.curved = seen, kinds, np.arange(len(features)) < curved

    def fit(self, targets: np.ndarray) -> np.ndarray:
        halves = np.array_split(targets, 2, axis=1)
        crosses = np.stack([part @ y.T for part, y in zip(self.parts, halves, strict=True)])
        result, rows = np.zeros((len(targets), len(self.curved))), targets.shape[1]
        for kind, own in enumerate(self.seen):
            grams, cross = self.grams[:, own][:, :, own], crosses[:, own][:, :, self.kinds == kind]
            # The linear terms are penalised too, but only once the curved ones are gone.
            ridges = [
                np.diag(rows * np.where(self.curved[own], p, 1e-9 + (p / 10) ** 3))
                for p in PENALTIES
            ]
            tried = np.array([np.linalg.solve(grams + ridge / 2, cross) for ridge in ridges])
            losses = (tried * (grams[::-1] @ tried - 2 * cross[::-1])).sum(axis=(1, 2))
            best, weights = losses.argmin(axis=0), np.empty(cross.shape[1:])
            for k in np.unique(best):
                weights[:, best == k] = np.linalg.solve(
                    grams.sum(0) + ridges[k], cross.sum(0)[:, best == k]
                )
            result[np.ix_(self.kinds == kind, own)] = weights.T
        return result


def _domain_effects(
    windows: Windows,
    errors: np.ndarray,
    scales: np.ndarray,
    prior: AdditivePrior,
    shared: np.ndarray,
) -> Float[np.ndarray, "domain latent inputs+2"]:
    """Each domain's linear term and log scale for these errors, under a Gaussian prior that is as
    wide, for each latent, as the left-out half of every domain rewards. Those with one number in
    `shared` count as one."""
    mask, n_domains = prior.mask, shared.max() + 1
    x, (n, inputs) = with_ones(inputs_of(windows, prior.same_step)), mask.shape
    seen = np.column_stack([mask > 0, np.ones(n, bool)])
    units = np.sqrt((scales**2).mean(axis=1))
    effects, groups = np.zeros((n_domains, n, inputs + 2)), _by_domain(shared[windows.domains])
    grams, crosses = (
        np.zeros((2, n_domains, inputs + 1, inputs + 1)),
        np.zeros((2, n_domains, inputs + 1, n)),
    )
    for domain, own in groups:
        for half, (a, b) in enumerate(
            zip(*(np.array_split(p[:, own], 2, axis=1) for p in (x, errors)), strict=True)
        ):
            grams[half, domain], crosses[half, domain] = a @ a.T, a @ b.T
    for i, parents in enumerate(seen):
        gram, cross = grams[..., parents, :][..., parents], crosses[:, :, parents, i, None]
        ridges = np.eye(parents.sum()) * np.maximum(units[i] / LEEWAYS, 1e-3)[:, None, None] ** 2
        tried = np.linalg.solve(gram + ridges[:, None, None], cross)
        best = (tried * (gram[::-1] @ tried - 2 * cross[::-1])).sum(axis=(1, 2, 3, 4)).argmin()
        effects[:, i, :-1][:, parents] = np.linalg.solve(gram.sum(0) + ridges[best], cross.sum(0))[
            ..., 0
        ]
    counts, logs = np.zeros((n_domains, 1)), np.zeros((n_domains, n))
    for domain, own in groups:
        left = (errors[:, own] - effects[domain, :, :-1] @ x[:, own]) / scales[:, own]
        counts[domain], logs[domain] = left.shape[1], np.log(np.maximum(left.std(axis=1), SMALLEST))
    sampling = 1 / np.maximum(counts, 1)
    spread = np.maximum((logs**2 - sampling).mean(axis=0), 0)
    effects[..., -1] = logs * spread / (spread + sampling) * (counts > 4)
    return effects[shared]
