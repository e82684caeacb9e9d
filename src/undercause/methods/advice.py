"""What to do next. A setting is advised only where the data suggest that it will help."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import orth

from undercause.data.windows import spread, window_ends
from undercause.diagnostics.advice import Advice, refit
from undercause.diagnostics.findings import Findings
from undercause.diagnostics.verdicts import FASTER, Doubt, Evidence, told
from undercause.training.prepare import Prepared
from undercause.training.sensor_choice import kind_and_size, less_means
from undercause.training.settings import FitSettings
from undercause.training.size import FEW_CHANNELS, clear_size

MOST, ROWS = 3, 5_000
NEARLY_ALL = 0.99
FEW_STEPS, FEW_RESTARTS = 2_000, 4


@dataclass(frozen=True)
class Case:
    """A fit and its doubts. `channels` are its rows before any model of the sensors."""

    settings: FitSettings
    channels: Prepared
    prepared: Prepared
    latents: np.ndarray
    evidence: Evidence
    table: pd.DataFrame

    @property
    def doubted(self) -> bool:
        return bool((self.table["doubts"] != "").any())

    def count(self, *doubts: str) -> int:
        """Of the latents that have any of these."""
        return sum(bool(set(doubts) & set(own.split(", "))) for own in self.table["doubts"])

    @cached_property
    def memory(self) -> float:
        """The most that a row predicts of any blend of the next one's latents, within a domain."""
        ends = spread(window_ends(self.prepared.runs, 1), ROWS)
        if len(ends) < 50 * self.latents.shape[1]:
            return np.nan
        domains = self.prepared.rows.domains[ends]
        now, past = (orth(less_means(self.latents[own], domains)) for own in (ends, ends - 1))
        return float(np.linalg.norm(now.T @ past, 2) ** 2)


def on_size(case: Case, *empty: str) -> Iterator[Advice]:
    """`empty` are the doubts of a latent that holds nothing."""
    n = case.prepared.n_latents
    if case.settings.mixing == "none" or case.prepared.video or case.prepared.context:
        return
    # Among a few exact channels, even a thin direction that is left out may be a latent.
    thin = n < case.prepared.cells.shape[1] <= FEW_CHANNELS and not case.prepared.sensing.hidden
    if not (case.doubted or thin or case.table["explained"].sum() < NEARLY_ALL):
        return
    found = None if case.settings.n_latents is None else clear_size(case.channels)[0]
    # A thin latent can pass for noise, so fewer are advised only if that many are in doubt.
    if found is not None and n != found.number >= n - case.count(*empty, "halves differ"):
        reason = str(found.note).partition(": ")[2]
        yield refit(reason[0].upper() + reason[1:], n_latents=found.number)
    if 0 < (spare := case.count(*empty)) < n:
        yield refit("The others hold nothing that the model can use.", n_latents=n - spare)


def on_sensors(case: Case) -> Iterator[Advice]:
    given = case.settings.sensors
    if given != "auto" and case.settings.mixing != "none":
        kind = kind_and_size(case.channels, replace(case.settings, sensors="auto"))[0]
        looks = {"noisy": "have noise of their own", "counts": "are counts"}
        if kind != given:
            reason = f"The channels {looks.get(kind, 'show no noise of their own')}."
            yield refit(reason, sensors=kind)


def on_effort(case: Case) -> Iterator[Advice]:
    limits = {"max_steps": FEW_STEPS, "n_restarts": FEW_RESTARTS}
    low = [name for name, few in limits.items() if (getattr(case.settings, name) or few) < few]
    if low and case.settings.mixing != "none":
        yield refit("The search was cut short.", **dict.fromkeys(low, "auto"))


def on_mixing(case: Case, *doubts: str) -> Iterator[Advice]:
    """`doubts` are those that a mixing that is too simple leaves behind."""
    reasons = {
        "linear": "The latents still depend on each other, as they do if the mixing is curved.",
        "none": "The channels depend on each other in ways that no edge explains. This will help "
        "if they are mixtures of hidden variables, and not the variables themselves.",
    }
    if case.settings.mixing in reasons and case.count(*doubts):
        yield refit(reasons[case.settings.mixing], mixing="auto")


def advised(findings: Findings, steps: Iterable[Advice], known: Mapping[str, Doubt]) -> Findings:
    """The first steps that touch different settings. Without any, what other data would help."""
    chosen: list[Advice] = []
    for step in steps:
        if step.estimator and not chosen:
            chosen = [step]
            break
        if not step.estimator and not any(step.settings.keys() & own.settings for own in chosen):
            chosen.append(step)
    if not (advice := [*chosen, *findings.diagnosis.advice]):
        doubts = sorted(told(findings.diagnosis.latents, known).items(), key=lambda d: -len(d[1]))
        remedies = [doubt.remedy for doubt, _ in doubts if doubt.remedy]
        slowed = findings.recording.stride > 1
        advice = [
            Advice(text) for text in dict.fromkeys(remedies) if not (slowed and text == FASTER)
        ]
    return replace(findings, diagnosis=replace(findings.diagnosis, advice=tuple(advice[:MOST])))
