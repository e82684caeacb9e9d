"""A whole fit, from top to bottom."""

from dataclasses import replace
from functools import partial

from undercause.data.container import Data
from undercause.diagnostics.findings import Findings
from undercause.diagnostics.significance import EdgeEvidence
from undercause.diagnostics.verdicts import verdicts
from undercause.methods.advice import Case, advised
from undercause.methods.assembly import (
    allowing_for_noise,
    assemble,
    backtested,
    findings_of,
    normal_of,
    reliability_by,
)
from undercause.methods.base import Identified, Method
from undercause.methods.video import in_pixels, prepare_video
from undercause.model.fitted import Model
from undercause.model.protocols import Prior
from undercause.training.progress import Progress
from undercause.training.restarts import Search
from undercause.training.sensors import filled
from undercause.training.size import with_size
from undercause.training.workers import meanwhile


def fit(method: Method, data: Data, progress: Progress) -> tuple[Model, Findings]:
    settings = method.settings
    prepared = prepare_video(method, data, progress) if data.is_video else method.prepare(data)
    prepared = filled(method.screen(prepared), settings, progress)
    channels = with_size(prepared, method.recipe(prepared), settings, progress)
    prepared = method.with_sensors(channels, progress)
    prepared = method.settle(prepared, progress)

    search = method.search(prepared, progress)
    with meanwhile(partial(_mechanisms, method, search, progress), settings.n_jobs) as mechanisms:
        search = method.trainer.with_halves(search, settings, progress)
        reliability = reliability_by(method, search, progress)
        found, edges, prior = mechanisms()
    found = replace(found, search=replace(found.search, halves=search.halves))
    model = assemble(method.name, found, prior, method.regimes(found, prior))

    progress.plan("diagnosing")
    evidence = allowing_for_noise(method.check(found, edges, model), found, model)
    table = verdicts(evidence, reliability(found.latents), method.doubts, method.names(found))
    unseen = replace(model, prior=method.unseen(found, edges, model.prior))
    findings = findings_of(found, model, edges, table, normal_of(found, unseen), settings.seed)
    findings = method.conclude(found, backtested(findings, found.prepared, unseen))
    case = Case(
        settings, channels, found.prepared, found.latents, evidence, findings.diagnosis.latents
    )
    findings = advised(findings, method.advise(case), method.doubts)
    findings = replace(findings, notes=[*found.prepared.notes, *search.notes, *evidence.notes])
    return model, in_pixels(model, findings, data) if data.is_video else findings


def _mechanisms(
    method: Method, search: Search, progress: Progress
) -> tuple[Identified, EdgeEvidence, Prior]:
    """These stages need no halves, and leave most cores free for them."""
    found = method.identify(search, progress)
    progress.plan("testing edges")
    edges = method.edges(found)
    return found, edges, method.prior(found, edges, progress)
