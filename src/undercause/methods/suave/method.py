"""The stages of a SuaVE fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, TypeVar, cast

import numpy as np

from undercause import metrics
from undercause.data.container import Data
from undercause.data.windows import spread
from undercause.diagnostics.advice import Advice
from undercause.diagnostics.agreement import agreements
from undercause.diagnostics.knowledge import Constraints, Knowledge
from undercause.diagnostics.residuals import MISFIT
from undercause.diagnostics.significance import EdgeEvidence
from undercause.diagnostics.verdicts import AGREES, FEWEST_ROWS, Evidence, suffice_for_a_graph
from undercause.errors import InputError, listing
from undercause.methods.advice import Case
from undercause.methods.assembly import oriented
from undercause.methods.base import Identified, Kinds, Method, names_of
from undercause.methods.suave import advice, checks, domains
from undercause.methods.suave.edges import HeldOut, held_out, same_step_edges, thresholded_edges
from undercause.methods.suave.moments import domain_moments
from undercause.methods.suave.objective import (
    SKEW_STEPS,
    GaussianRecipe,
    is_skewed,
    noise_shape,
    straightened,
)
from undercause.methods.suave.prior import WeightVariantPrior, fit_mechanisms
from undercause.methods.suave.unmix import Unmixer, Unmixing
from undercause.model.fitted import Model
from undercause.model.protocols import Prior
from undercause.nn.flow import Flow
from undercause.training.prepare import Prepared
from undercause.training.progress import Progress
from undercause.training.restarts import Search
from undercause.training.rounds import Restart
from undercause.training.settings import FitSettings
from undercause.training.trainer import Trainer

UNMIX = 1_000_000  # Keeps this stage's random numbers apart from every restart's.
PEERS = 1  # Each costs a whole search, and the halves add two more.


@dataclass(frozen=True)
class Ordered(Identified):
    """Latents in causal order, and the `peers`' own, each rows × latents."""

    peers: list[np.ndarray]

    @cached_property
    def held_out(self) -> HeldOut:
        return held_out(self.prepared, self.latents)


@dataclass(frozen=True)
class Unmixed(Ordered):
    unmixer: Unmixer
    solutions: list[Unmixing]


T = TypeVar("T", bound=Ordered)


@dataclass(frozen=True)
class WeightVariant(Method[T]):
    """The stages that do not depend on how the latents are singled out."""

    settings: FitSettings
    reference: str | int | None
    min_strength: float
    knowledge: Knowledge
    trainer: Trainer = Trainer()

    name: ClassVar = "SuaVE"
    doubts: ClassVar = checks.DOUBTS
    kinds: ClassVar[Kinds] = {
        "weight_variant_prior": (WeightVariantPrior, "weights means variances noise")
    }

    def prepare(self, data: Data) -> Prepared:
        prepared = domains.prepare_domains(data)
        domains.check_domains(prepared, 1, self._reference(prepared))
        return prepared

    def recipe(self, prepared: Prepared) -> GaussianRecipe:
        return GaussianRecipe(prepared.auxiliary.n_domains, self._reference(prepared))

    def settle(self, prepared: Prepared, progress: Progress) -> Prepared:
        reference, names = self._reference(prepared), names_of(prepared, self.settings.mixing)
        required = self.knowledge.among(names).required
        if np.linalg.matrix_power(required, len(names)).any() or (
            self.settings.mixing != "none" and np.tril(required).any()
        ):
            raise InputError(
                "required= cannot hold: SuaVE's edges form no cycle, and among hidden latents they "
                "run from a lower number to a higher."
            )
        notes = domains.check_domains(prepared, prepared.n_latents, reference)
        return domains.with_places(prepared.noting(*notes), reference)

    def prior(self, found: T, edges: EdgeEvidence, progress: Progress) -> WeightVariantPrior:
        return self._mechanisms(found, edges, found.prepared.ends)

    def unseen(self, found: T, edges: EdgeEvidence, prior: Prior) -> WeightVariantPrior:
        ends = np.setdiff1d(found.prepared.ends, found.prepared.split.evidence)
        return replace(
            self._mechanisms(found, edges, ends), noise=cast(WeightVariantPrior, prior).noise
        )

    def advise(self, case: Case) -> Iterator[Advice]:
        return advice.steps(case, self.reference)

    def _constraints(self, found: T) -> Constraints:
        return self.knowledge.among(self.names(found))

    def _mechanisms(self, found: T, edges: EdgeEvidence, ends: np.ndarray) -> WeightVariantPrior:
        rows = found.prepared.rows
        moments = domain_moments(found.latents[ends].T, rows.domains[ends], rows.n_domains)
        return fit_mechanisms(moments, edges.accepted[0], self._reference(found.prepared))

    def _reference(self, prepared: Prepared) -> int | None:
        reference = self.reference
        return None if reference is None else self._index(prepared, "reference=", reference)

    def _index(self, prepared: Prepared, argument: str, label: object) -> int:
        auxiliary = prepared.auxiliary
        if auxiliary.bins is not None or (index := auxiliary.find(label)) is None:
            known = listing(auxiliary.domains) if auxiliary.bins is None else "none"
            raise InputError(f"{argument}{label!r} is not a domain. The labels are: {known}.")
        return index


class SuaVEMethod(WeightVariant[Unmixed]):
    """The encoder fixes the latents up to an affine map, and the unmixing cost finds that map."""

    def identify(self, search: Search, progress: Progress) -> Unmixed:
        """A peer is unmixed from starts of its own, or it could only echo the best."""
        progress.plan("unmixing")
        best, unmixer, solutions = self._solved(search.prepared, search.best, progress)
        search = replace(search, restarts=[best, *search.restarts[1:]])
        flow = oriented(search, _unmixed(best, solutions[0]))[0]
        found, theirs = Unmixed(search, flow, [], unmixer, solutions), []
        for peer in search.peers[: PEERS * (best.family != "none")]:
            z = self.latents(
                replace(search, restarts=[peer]), np.arange(len(found.latents)), progress
            )
            rows = spread(search.prepared.ends, 5_000)
            theirs.append(z[:, metrics.match(found.latents[rows], z[rows])[0]])
        return replace(found, peers=theirs)

    def latents(self, search: Search, rows: np.ndarray, progress: Progress) -> np.ndarray:
        best, _, solutions = self._solved(search.prepared, search.best, progress)
        return _unmixed(best, solutions[0]).forward(best.view.codes[rows].T)[0].T

    def edges(self, found: Unmixed) -> EdgeEvidence:
        """If mechanisms change independently, an edge's reverse costs more (Corollary 4.3)."""
        peers = [held_out(found.prepared, z) for z in found.peers]
        edges = same_step_edges(found.held_out, peers, self.min_strength, self._constraints(found))
        varied, settled = _variation(found, edges), edges.oriented.copy()
        for source, target in np.argwhere(
            edges.accepted[0] & ~settled[0] & varied.suffices
        ).tolist():
            cost = found.unmixer.reversal_cost(found.solutions[0], source, target)
            settled[0, source, target] = cost > checks.RIVAL
        enough = suffice_for_a_graph(found.prepared.worth, found.prepared.n_latents)
        return replace(
            edges,
            oriented=settled,
            conclusive=bool(enough and varied.domains > varied.graph_needed),
        )

    def prior(self, found: Unmixed, edges: EdgeEvidence, progress: Progress) -> WeightVariantPrior:
        gaussian, task = super().prior(found, edges, progress), found.prepared.task(found.latents)
        noise = gaussian.noise_and_log_prob(task.rows.windows(np.arange(len(found.latents)), 0))[0]
        shape = noise_shape(found.prepared.task(noise.T), self.settings.rng(UNMIX, 3))
        return replace(gaussian, noise=shape)

    def check(self, found: Unmixed, edges: EdgeEvidence, model: Model) -> Evidence:
        rows, graph, n = found.held_out, edges.accepted[0], model.n_latents
        varied, (evidence, entangled) = (
            _variation(found, edges),
            checks.mechanism_evidence(rows, graph),
        )
        evidence = self._with_reference(found, replace(evidence, notes=tuple(varied.shortfalls)))
        if self.settings.mixing == "none":  # Only the mechanisms are in question.
            return evidence

        sample = spread(found.prepared.ends, 5_000)
        y, z = found.search.best.latents(sample), found.latents[sample]
        again = checks.alternatives(found.unmixer, found.solutions, self.settings.rng(UNMIX, 1))
        resamples, rivals, unpulled = ([y @ s.matrix.T for s in kind] for kind in again)
        drifts = (agreements(z, unpulled) < AGREES).any(axis=0)
        guessed = found.unmixer.anchors.jacobians is not None and n > 1
        failed = evidence.failed | {
            "few rows": np.full(n, rows.moments.counts.sum() < FEWEST_ROWS * n),
            "few domains": np.full(n, not varied.suffices),
            # A child whose weight changes would gain an edge if its parent were shifted.
            "tie-break": (~edges.changes[0].any(axis=1) | drifts) & guessed,
        }
        peers, evidence = [peer[sample] for peer in found.peers], replace(evidence, failed=failed)
        return checks.with_resamples(evidence, z, peers, resamples, rivals, entangled)

    def _with_reference(self, found: Unmixed, evidence: Evidence) -> Evidence:
        prepared = found.prepared
        if (reference := self._reference(prepared)) is None:
            return evidence
        rows = spread(prepared.ends[prepared.rows.domains[prepared.ends] == reference], 5_000)
        joined, names = (
            checks.joined_in_reference(found.latents[rows].T),
            self.names(found),
        )
        pairs = [f"{names[i]} and {names[j]}" for i, j in np.argwhere(np.triu(joined))]
        note = (
            f"In the reference {self.reference!r} no latent should act on another, but these "
            f"plainly depend on each other there: {listing(pairs)}. An untreated control has "
            "edges, and is no reference: give it as control=."
        )
        failed = {"reference": np.asarray(joined.any(axis=1))}
        return replace(evidence, failed=failed, notes=evidence.notes + (note,) * bool(pairs))

    def _solved(
        self, prepared: Prepared, restart: Restart, progress: Progress
    ) -> tuple[Restart, Unmixer, list[Unmixing]]:
        """The restart, trained on if its noise is skewed, and its unmixings with the best first."""

        def solve(restart: Restart) -> tuple[Restart, Unmixer, list[Unmixing]]:
            unmixer = domains.unmixer_for(prepared, restart, self._reference(prepared), progress)
            if restart.family == "none":
                unmixer = replace(unmixer, precedes=self._precedes(prepared, unmixer))
            return restart, unmixer, unmixer.search(self.settings.rng(UNMIX, 4, restart.number))

        found = solve(restart)
        if not is_skewed(prepared, restart, flow := _unmixed(restart, found[2][0])):
            return found
        steps, rng = (
            self.settings.max_steps or SKEW_STEPS,
            self.settings.rng(UNMIX, 2, restart.number),
        )
        progress.plan("fitting skewed noise", steps)
        return solve(straightened(prepared, restart, flow, steps, rng, progress.tick))

    def _precedes(self, prepared: Prepared, unmixer: Unmixer) -> np.ndarray:
        """The required edges, and the one way that is left to a pair that plainly is joined."""
        forbidden, required = self.knowledge.among(names_of(prepared, "none"))
        return required | forbidden.T & ~forbidden & (unmixer.ties(np.eye(len(required))) > MISFIT)


class PublishedSuaVE(WeightVariant[Ordered]):
    """As in the paper: the trainer's own latents, with edges where its weights pass a threshold."""

    def identify(self, search: Search, progress: Progress) -> Ordered:
        flow = oriented(search, search.best.model.flow)[0]
        return Ordered(search, flow, [peer.view.codes for peer in search.peers])

    def edges(self, found: Ordered) -> EdgeEvidence:
        assert found.search.weights is not None
        return thresholded_edges(
            found.held_out, found.search.weights > self.min_strength, self._constraints(found)
        )

    def check(self, found: Ordered, edges: EdgeEvidence, model: Model) -> Evidence:
        evidence = checks.mechanism_evidence(found.held_out, edges.accepted[0])[0]
        evidence = replace(evidence, failed={"bound": np.full(model.n_latents, True)})
        sample = spread(found.prepared.ends, 5_000)
        z, *peers = (z[sample] for z in (found.latents, *found.peers))
        return checks.with_restarts(evidence, z, peers)


def _unmixed(restart: Restart, unmixing: Unmixing) -> Flow:
    return restart.model.flow.then(unmixing.matrix, unmixing.offset[:, None])


def _variation(found: Unmixed, edges: EdgeEvidence) -> checks.Variation:
    moments = found.held_out.moments._replace(counts=found.unmixer.moments.counts)
    return checks.variation(moments, edges.accepted[0])
