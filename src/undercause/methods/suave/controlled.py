"""The stages of a SuaVE fit to a control and its interventions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from undercause import metrics
from undercause.data.container import Data
from undercause.data.windows import Split, spread
from undercause.diagnostics.findings import Findings
from undercause.diagnostics.knowledge import Knowledge
from undercause.diagnostics.significance import EdgeEvidence
from undercause.diagnostics.verdicts import FEWEST_ROWS, Advice, Evidence, suffice_for_a_graph
from undercause.errors import InputError, listing
from undercause.methods.assembly import oriented
from undercause.methods.base import names_of
from undercause.methods.suave import checks, domains
from undercause.methods.suave.edges import held_out, same_step_edges
from undercause.methods.suave.experiment import Experiment, among_hidden, among_measured
from undercause.methods.suave.interventions import Contrasts, Hits, Targets
from undercause.methods.suave.method import PEERS, UNMIX, Ordered, WeightVariant
from undercause.methods.suave.moments import Moments
from undercause.methods.suave.objective import GaussianRecipe
from undercause.methods.suave.prior import WeightVariantPrior
from undercause.methods.suave.screening import changed_sensors, discriminant_axes
from undercause.model.fitted import Model, in_batches
from undercause.training.prepare import Prepared
from undercause.training.progress import Progress
from undercause.training.recipe import CLEAR_GAIN
from undercause.training.reduction import principal_axes, view_through
from undercause.training.restarts import Search, run_restarts

MISFITS = 0.25  # The share of a condition's change that its targets may leave.
BENDS = 0.6  # The most that a nonlinear encoder may leave, of what a linear one does.
OVERLAPS = 0.3


@dataclass(frozen=True)
class Intervened(Ordered):
    """The `experiment` is of the `conditions`, and the `resamples` are other unmixing matrices."""

    experiment: Experiment
    conditions: np.ndarray
    resamples: list[np.ndarray]


@dataclass(frozen=True)
class ControlledSuaVE(WeightVariant[Intervened]):
    """`given` has a label and the names of its targets, for each domain where those are known."""

    control: object = field(kw_only=True)
    given: tuple[tuple[object, tuple[str, ...]], ...] = field(kw_only=True)

    def prepare(self, data: Data) -> Prepared:
        prepared = super().prepare(data)
        control = self._index(prepared, "control=", self.control)
        if control in [self._index(prepared, "In targets=, ", label) for label, _ in self.given]:
            raise InputError(f"targets= names the control {self.control!r}, which hits nothing.")
        return replace(prepared, auxiliary=replace(prepared.auxiliary, control=control))

    def screen(self, prepared: Prepared) -> Prepared:
        if self.settings.mixing == "none" or prepared.video:
            return prepared
        conditions = _conditions(prepared)
        unknown = conditions[~self._known(prepared).any(axis=1)]
        changed = changed_sensors(prepared, _control(prepared), unknown, self.settings.n_latents)
        return _without(prepared, changed) if 0 < len(changed) < len(conditions) else prepared

    def recipe(self, prepared: Prepared) -> GaussianRecipe:
        return GaussianRecipe(prepared.auxiliary.n_domains, prepared.auxiliary.control, 1)

    def with_sensors(self, prepared: Prepared, progress: Progress) -> Prepared:
        """Noise makes the latents' changes look alike. If a model of each sensor's own does not
        undo that, the noise is shared, and plain read-outs see through it better."""
        sensed = super().with_sensors(prepared, progress)
        if self.settings.sensors != "auto" or sensed.sensing.kind != "noisy":
            return sensed
        codes = principal_axes(sensed, sensed.n_latents).code(sensed.rows.values.T).T
        moments, unaided = (
            domains.moments_of(sensed, _rows_of(codes)),
            replace(self, given=(), knowledge=Knowledge()),
        )
        if unaided._experiment(sensed, moments).overlap.max() < OVERLAPS:
            return sensed
        return self.trainer.with_sensors(
            prepared, replace(self.settings, sensors="exact"), progress
        )

    def settle(self, prepared: Prepared, progress: Progress) -> Prepared:
        control, n, named = _control(prepared), prepared.n_latents, self._named(prepared)
        if strangers := [name for _, own in self.given for name in own if name not in named]:
            raise InputError(
                f"With mixing='none', targets= must name channels, and not {listing(strangers)}. "
                f"Choose from {listing(named)}."
            )
        if len(named) > n:
            raise InputError(
                f"targets= names {len(named)} latents, and the fit has {n}. Ask for more with "
                "n_latents=, and give the doses of one target the same name."
            )
        if np.linalg.matrix_power(self._precedes(prepared), n).any():
            raise InputError("required= cannot hold: SuaVE's edges form no cycle.")
        notes = domains.check_domains(prepared, n, control)
        return prepared.noting(*notes)

    def search(self, prepared: Prepared, progress: Progress) -> Search:
        """A nonlinear encoder always gains by making the noise look Gaussian. It is kept only if it
        gains clearly, and the conditions then look much more like interventions."""
        recipe, settings = self.recipe(prepared), self.settings
        if settings.mixing == "none":
            return super().search(prepared, progress)
        axes = discriminant_axes(prepared, _control(prepared), _conditions(prepared))
        views, twice = {"linear": view_through(prepared, axes)}, replace(settings, n_restarts=2)
        search = run_restarts(prepared, recipe, replace(twice, n_jobs=1), progress, views)
        if settings.mixing != "linear":
            bent = self.trainer.search(prepared, recipe, settings, progress)
            gains = bent.best.score - search.best.score > CLEAR_GAIN * prepared.n_latents
            if (
                gains
                and bent.best.family != "linear"
                and self._misfit(bent) < BENDS * self._misfit(search)
            ):
                search = bent
        return search

    def identify(self, search: Search, progress: Progress) -> Intervened:
        progress.plan("finding the targets")
        prepared, everything = search.prepared, np.arange(len(search.prepared.runs))
        moments = domains.moments_of(prepared, search.best.latents)
        experiment = self._experiment(prepared, moments)
        flow = oriented(search, search.best.model.flow.then(experiment.matrix))[0]
        found = Intervened(search, flow, [], experiment, _conditions(prepared), [])
        if search.best.family == "none":
            return found
        rng, rows = self.settings.rng(UNMIX, 1), spread(prepared.ends, 5_000)
        redrawn = (moments.redrawn(rng) for _ in range(checks.RESAMPLES))
        resamples = [self._experiment(prepared, own).matrix for own in redrawn]
        peers = [replace(search, restarts=[peer]) for peer in search.peers[:PEERS]]
        theirs = [self.latents(peer, everything, progress) for peer in peers]
        matched = [z[:, metrics.match(found.latents[rows], z[rows])[0]] for z in theirs]
        return replace(found, peers=matched, resamples=resamples)

    def latents(self, search: Search, rows: np.ndarray, progress: Progress) -> np.ndarray:
        prepared = search.prepared
        encode: Callable[[np.ndarray], np.ndarray] = search.best.latents
        if search.best.family == "linear":  # A half has its own axes.
            axes = discriminant_axes(prepared, _control(prepared), _conditions(prepared))
            encode = _rows_of(in_batches(axes.code, prepared.rows.values.T).T)
        matrix = self._experiment(prepared, domains.moments_of(prepared, encode)).matrix
        return encode(rows) @ matrix.T

    def names(self, found: Intervened) -> tuple[str, ...]:
        named, names = self._named(found.prepared), []
        for place, own in enumerate(found.experiment.order):
            spare = f"z{place}"
            while spare in named:
                spare += "_"
            names.append(named[own] if own < len(named) else spare)
        return tuple(names)

    def edges(self, found: Intervened) -> EdgeEvidence:
        """An intervention on either end shows an edge's direction."""
        peers = [held_out(found.prepared, z) for z in found.peers]
        edges = same_step_edges(found.held_out, peers, self.min_strength, self._constraints(found))
        hits = found.experiment.hits[found.experiment.unexplained < MISFITS]
        apart = (hits[:, None] ^ hits[..., None]).any(axis=0)
        enough = suffice_for_a_graph(found.prepared.worth, found.prepared.n_latents)
        return replace(edges, oriented=edges.oriented | apart, conclusive=enough)

    def prior(
        self, found: Intervened, edges: EdgeEvidence, progress: Progress
    ) -> WeightVariantPrior:
        return self._mechanisms(found, edges, np.flatnonzero(found.prepared.runs >= 0))

    def check(self, found: Intervened, edges: EdgeEvidence, model: Model) -> Evidence:
        experiment, prepared, n = found.experiment, found.prepared, model.n_latents
        hits, misfits = experiment.hits, experiment.unexplained >= MISFITS
        evidence, entangled = checks.mechanism_evidence(found.held_out, edges.accepted[0])
        labels = np.array(prepared.auxiliary.domains)[found.conditions[misfits]]
        note = (
            f"The domain(s) {listing(labels)} are a misfit: a change in a few mechanisms does not "
            "explain how they differ from the control, so their targets are doubtful."
        )
        evidence, hit = replace(evidence, notes=(note,) * bool(len(labels))), hits.any(axis=0)
        measured = self.settings.mixing == "none"
        changing = hit | (np.array(evidence.roles) == "changing") & measured
        evidence = replace(evidence, roles=np.where(changing, "changing", "fixed").tolist())
        if measured:
            return evidence

        # Two latents are told apart by a condition that hits one without the other.
        together = ~(hits[:, None] ^ hits[..., None]).any(axis=0) & ~np.eye(n, dtype=bool)
        failed = {
            "not hit": ~hit,
            "few rows": np.full(n, found.held_out.moments.counts.sum() < FEWEST_ROWS * n),
            "hit together": together.any(axis=1),
            "misfit": ~hits[~misfits].any(axis=0),
            "overlap": (experiment.overlap > OVERLAPS).any(axis=1),
        }
        sample = spread(prepared.ends, 5_000)
        y, z = found.search.best.latents(sample), found.latents[sample]
        evidence = checks.with_resamples(
            replace(evidence, failed=failed, caveats={"uncut": experiment.uncut & hit}),
            z,
            [peer[sample] for peer in found.peers],
            [y @ matrix.T for matrix in found.resamples],
            [],
            entangled | together,
        )
        return replace(evidence, failed=evidence.failed | {"no change": np.zeros(n, bool)})

    def conclude(self, found: Intervened, findings: Findings) -> Findings:
        names, labels = np.array(findings.graph.latents), found.prepared.auxiliary.domains
        hit = dict(zip(found.conditions.tolist(), found.experiment.hits, strict=True))
        targets = tuple(
            (label, tuple(names[hit[place]].tolist()) if place in hit else ())
            for place, label in enumerate(labels)
            if place != _control(found.prepared)
        )
        diagnosis = replace(findings.diagnosis, advice=_next_experiments(findings, targets))
        control = labels[_control(found.prepared)]
        return replace(findings, control=control, targets=targets, diagnosis=diagnosis)

    def _misfit(self, search: Search) -> float:
        moments = domains.moments_of(search.prepared, search.best.latents)
        return self._experiment(search.prepared, moments).left

    def _experiment(self, prepared: Prepared, moments: Moments) -> Experiment:
        sides, known = (_control(prepared), _conditions(prepared)), self._known(prepared)
        if self.settings.mixing == "none":
            return among_measured(moments, *sides, known, self._precedes(prepared))
        targets = Targets(Contrasts.of(moments, *sides), known)
        return among_hidden(targets, targets.search(), self._precedes(prepared))

    def _named(self, prepared: Prepared) -> tuple[str, ...]:
        if self.settings.mixing == "none":
            return names_of(prepared, "none")
        return tuple(dict.fromkeys(name for _, own in self.given for name in own))

    def _known(self, prepared: Prepared) -> Hits:
        named = self._named(prepared)
        known = np.zeros((prepared.auxiliary.n_domains, len(named)), bool)
        for label, own in self.given:
            known[prepared.auxiliary.find(label)] = [name in own for name in named]
        return known[_conditions(prepared)]

    def _precedes(self, prepared: Prepared) -> np.ndarray:
        named = self._named(prepared)
        every = (*named, *names_of(prepared, self.settings.mixing))
        return self.knowledge.among(every).required[: len(named), : len(named)]


def _rows_of(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda rows: values[rows]


def _control(prepared: Prepared) -> int:
    assert prepared.auxiliary.control is not None
    return prepared.auxiliary.control


def _conditions(prepared: Prepared) -> np.ndarray:
    """Those with rows enough to have a say, as far as the number of latents is known yet."""
    n = prepared.n_latents if "n_latents" in prepared.choices else 0
    return np.setdiff1d(domains.large_domains(prepared, n), _control(prepared))


def _without(prepared: Prepared, changed: dict[int, int]) -> Prepared:
    def others(ends: np.ndarray) -> np.ndarray:
        return ends[~np.isin(prepared.rows.domains[ends], list(changed))]

    channels, labels = names_of(prepared, "none"), prepared.auxiliary.domains
    notes = [
        f"The domain {labels[domain]!r} is a misfit: it differs from the control only in the gain "
        f"or offset of {channels[channel]!r}, as when a sensor changes. It has no target, and no "
        "say in the latents. If it did hit a latent, name that in targets=."
        for domain, channel in changed.items()
    ]
    split = Split(*map(others, prepared.split))
    return replace(prepared, ends=others(prepared.ends), split=split).noting(*notes)


def _next_experiments(findings: Findings, targets: tuple) -> tuple[Advice, ...]:
    """Of the latents that the design leaves open, first those that explain most."""
    table, advice = findings.diagnosis.latents.sort_values("explained", ascending=False), []
    hit = {name for _, names in targets for name in names}
    for name, doubts in table["doubts"].items():
        main = listing(findings.loadings[name].abs().nlargest(3).index)
        if name not in hit:
            what = "" if findings.encoder == "none" else f", which moves {main} most"
            advice.append(Advice(f"Intervene next on {name}{what}: no condition hits it."))
        elif "hit together" in doubts:
            advice.append(Advice(f"Intervene next on {name} alone; it moves {main} most."))
    return tuple(advice[:3])
