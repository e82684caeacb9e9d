"""The stages of a TDRL fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import ClassVar

import numpy as np

from undercause import metrics
from undercause.data.container import Data
from undercause.data.windows import spread
from undercause.diagnostics.advice import Advice, refit
from undercause.diagnostics.knowledge import Constraints, Knowledge
from undercause.diagnostics.significance import EdgeEvidence
from undercause.diagnostics.verdicts import Evidence
from undercause.errors import InputError
from undercause.methods.advice import Case, on_effort, on_mixing, on_sensors, on_size
from undercause.methods.assembly import oriented
from undercause.methods.base import Kinds, Method, names_of
from undercause.methods.tdrl import advice, importance
from undercause.methods.tdrl.additive import AdditivePrior, additive_prior, fit_additive
from undercause.methods.tdrl.checks import DOUBTS, is_filtered, temporal_evidence
from undercause.methods.tdrl.edges import EdgeRules, regime_edges, temporal_edges
from undercause.methods.tdrl.fallback import dynamic_or_sources
from undercause.methods.tdrl.lags import choose_lags
from undercause.methods.tdrl.latents import Answer, Dynamics, Ties, plain_answer, sparsest_answer
from undercause.methods.tdrl.linear import LinearRecipe, SourceRecipe, prior_sample, temporal_recipe
from undercause.methods.tdrl.objective import TemporalRecipe
from undercause.methods.tdrl.prior import REFIT, DomainEffects, TemporalPrior, fit_prior
from undercause.methods.tdrl.regimes import check_rows, final_regimes, with_regimes
from undercause.methods.tdrl.stride import choose_stride
from undercause.model.fitted import Model
from undercause.model.protocols import Prior
from undercause.model.regimes import Regimes
from undercause.training.prepare import Prepared, prepare
from undercause.training.progress import Progress
from undercause.training.restarts import Search, run_restarts
from undercause.training.rounds import Restart
from undercause.training.settings import FitSettings
from undercause.training.trainer import Trainer
from undercause.training.workers import threads

SPARSITY = 4_000_000  # Keeps this stage's random numbers apart from every restart's.


@dataclass(frozen=True)
class TDRLMethod(Method[Dynamics]):
    """`None` leaves a number to the fit."""

    settings: FitSettings
    given_lags: int | None
    given_stride: int | None
    context: int
    n_changing: int | None
    n_observation: int
    min_strength: float | None
    same_step: bool
    knowledge: Knowledge
    trainer: Trainer = Trainer()
    n_regimes: int | None = 1

    name: ClassVar = "TDRL"
    doubts: ClassVar = DOUBTS
    kinds: ClassVar[Kinds] = {
        "temporal_prior": (
            TemporalPrior,
            "warp networks noise effects trend unit mask varies same_step",
        ),
        "domain_effects": (DomainEffects, "table regimes"),
        "additive_prior": (AdditivePrior, "hidden output effects mask noise same_step n_regimes"),
    }

    @property
    def lags(self) -> int:
        return self.given_lags or 1

    @property
    def stride(self) -> int:
        """The least. With context, shorter steps would see their own rows in the past."""
        return self.given_stride or 2 * self.context + 1

    @property
    def reach(self) -> int:
        return self.lags * self.stride

    @property
    def observation_latents(self) -> int:
        return self.n_observation

    def check_video(self) -> None:
        super().check_video()
        if self.context:
            raise InputError("context= is for channels, and a frame is read alone. Leave it out.")

    def prepare(self, data: Data) -> Prepared:
        return prepare(data, self.lags, self.stride, self.context)

    def recipe(self, prepared: Prepared) -> TemporalRecipe:
        return temporal_recipe(prepared, self.settings)

    def settle(self, prepared: Prepared, progress: Progress) -> Prepared:
        special = (self.n_changing or 0) + self.n_observation
        if special > prepared.n_latents:
            changing = "auto" if self.n_changing is None else self.n_changing
            raise InputError(
                f"n_changing={changing!r} and n_observation={self.n_observation} ask for "
                f"more than the {prepared.n_latents} latents that there are in all."
            )
        if self.n_regimes != 1:
            check_rows(prepared, self.n_regimes)
        elif special and prepared.auxiliary.n_domains == 1:
            prepared = prepared.noting(
                "Changing or observation latents were asked for, but the data have one domain. "
                "Label the conditions with domains=."
            )
        self._rules(prepared)  # Unknown names are refused before any training.
        if self.given_stride is None:
            stride = choose_stride(prepared)
            prepared = prepared.with_steps(self.lags, stride.number).choosing(stride=stride)
        if self.given_lags is not None:
            return prepared
        lags = choose_lags(prepared, partial(self._pilot_edges, progress=progress))
        return prepared.with_steps(lags.number, prepared.rows.stride).choosing(lags=lags)

    def search(self, prepared: Prepared, progress: Progress) -> Search:
        search = partial(dynamic_or_sources, settings=self.settings, progress=progress)
        if self.n_regimes == 1:
            return search(prepared)
        return with_regimes(search, prepared, self.n_regimes, self.settings, progress)

    def latents(self, search: Search, rows: np.ndarray, progress: Progress) -> np.ndarray:
        plain = isinstance(search.recipe, SourceRecipe)  # It has no prior to ask.
        return (search.best if plain else self._answer(search, search.best).restart).latents(rows)

    def identify(self, search: Search, progress: Progress) -> Dynamics:
        """The likelihood and then sparsity single them out. They also get roles and an order."""
        progress.plan("seeking the sparsest graph")
        with threads(self.settings.n_jobs) as pool:
            best, *peers = pool.map(partial(self._answer, search), (search.best, *search.peers))
        roles = importance.assign_roles(best.importance, self.n_changing, self.n_observation)
        flow, sizes = oriented(search, best.restart.model.flow)
        given = self.settings.mixing == "none"
        order = np.arange(len(roles)) if given else np.lexsort((-sizes, roles))
        best, flow = best.reordered(order), flow.then(np.eye(len(order))[order])
        z = best.restart.latents(rows := spread(search.prepared.ends, 5_000))
        peers = [peer.reordered(metrics.match(z, peer.restart.latents(rows))[0]) for peer in peers]
        return Dynamics(search, flow, best, peers, roles[order])

    def edges(self, found: Dynamics) -> EdgeEvidence:
        """Nothing acts on the observation latents that were asked for. Filters blur directions."""
        prepared, rules = found.prepared, self._rules(found.prepared, found.best.ties)
        forbidden, required = rules.constraints
        forbidden = forbidden | (found.roles == importance.OBSERVATION) & ~required & bool(
            self.n_observation
        )
        rules = replace(rules, constraints=Constraints(forbidden, required))
        peers = [peer.restart.latents(np.arange(len(prepared.runs))) for peer in found.peers]
        with threads(self.settings.n_jobs) as pool:
            edges = temporal_edges(
                prepared, [found.latents, *peers * (not rules.measured)], rules, pool.map
            )
        open_ended = (np.eye(len(forbidden), len(found.roles)) == 0) & is_filtered(prepared)
        changes = edges.changes & (found.roles != importance.FIXED)
        oriented = edges.oriented & ~open_ended
        if ties := found.best.ties:  # An edge within a step is no surer than its ends.
            doubted = ties.same_step_rival | ties.rotated_rival
            oriented[0, : len(doubted)] &= ~(doubted | doubted[:, None]) | required[: len(doubted)]
        edges = replace(edges, changes=changes, oriented=oriented)
        return replace(edges, in_regimes=regime_edges(prepared, found.latents, edges, rules))

    def prior(self, found: Dynamics, edges: EdgeEvidence, progress: Progress) -> Prior:
        task, n = found.prepared.task(found.latents), len(found.roles)
        same_step = bool(edges.accepted[0, :n].any())
        parts = (edges.accepted[1 - same_step :, :n], edges.accepted[:, n:])
        mask = np.vstack([part.reshape(-1, n) for part in parts]).T
        varies = (found.roles != importance.FIXED) | (self.n_changing is None)
        shape = (found.prepared.auxiliary.n_domains, found.prepared.n_regimes)
        if isinstance(found.search.recipe, LinearRecipe):
            start = additive_prior(mask, prod(shape), self.settings.rng(REFIT), same_step)
            return fit_additive(replace(start, n_regimes=shape[1]), prior_sample(task), varies)
        return fit_prior(task, mask, varies, shape, self.settings, progress)

    def regimes(self, found: Dynamics, prior: Prior) -> Regimes | None:
        return final_regimes(found, prior)

    def check(self, found: Dynamics, edges: EdgeEvidence, model: Model) -> Evidence:
        return temporal_evidence(found, model.prior, np.asarray(edges.accepted.any(axis=(0, 1))))

    def advise(self, case: Case) -> Iterator[Advice]:
        yield from advice.on_time(case)
        if not case.doubted:  # Sound latents may still be too few.
            yield from on_size(case)
            return
        yield from advice.on_stride(case, self.given_stride)
        yield from on_sensors(case)
        gains = advice.further_gains(case)
        if not case.count("hidden"):  # A latent that is left out also lengthens the memory.
            yield from advice.on_lags(case, gains, drop=10)
        yield from on_size(case, "no signal")
        yield from on_effort(case)
        if not advice.is_smooth(case, gains):
            yield from on_mixing(case, "same step", "sources", "lags")
            if not self.same_step and case.count("same step"):
                yield refit("The latents seem to act on each other within a step.", same_step=True)
            yield from advice.on_lags(case, gains, drop=3)
        yield from advice.on_regimes(case, self.n_regimes)
        yield from advice.on_context(case)

    def _answer(self, search: Search, restart: Restart) -> Answer:
        rng = self.settings.rng(SPARSITY, restart.number)
        return sparsest_answer(search, restart, self.same_step, rng)

    def _rules(self, prepared: Prepared, ties: Ties | None = None) -> EdgeRules:
        """A likelihood's latents can be joined within a step only where sparsity parted them."""
        mixing, n = self.settings.mixing, prepared.n_latents
        joined, noise = (
            (ties.same_step, ties.noise) if ties else (np.full((n, n), self.same_step), np.ones(n))
        )
        constraints = self.knowledge.among(
            names_of(prepared, mixing), prepared.auxiliary.covariates
        )
        return EdgeRules(self.min_strength, joined, mixing == "none", constraints, noise)

    def _pilot_edges(self, prepared: Prepared, progress: Progress) -> EdgeEvidence:
        """Of a quicker fit."""
        settings = replace(self.settings, n_restarts=min(self.settings.n_restarts or 4, 4))
        search = run_restarts(prepared, self.recipe(prepared), settings, progress)
        restart, _, ties = self._answer(search, search.best)
        rules = replace(self, knowledge=Knowledge())._rules(prepared, ties)
        return temporal_edges(prepared, [restart.latents(np.arange(len(prepared.runs)))], rules)


class PublishedTDRL(TDRLMethod):
    """As in the paper: the trainer's own latents, whatever the checks say of them."""

    def search(self, prepared: Prepared, progress: Progress) -> Search:
        return self.trainer.search(prepared, self.recipe(prepared), self.settings, progress)

    def _answer(self, search: Search, restart: Restart) -> Answer:
        return plain_answer(search, restart)

    def advise(self, case: Case) -> Iterator[Advice]:
        if case.doubted:
            yield refit("The paper's recipe is less exact than the default.", method="likelihood")
