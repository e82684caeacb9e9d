"""From evidence to a verdict on each latent, with its reason in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undercause.diagnostics.advice import Advice
from undercause.diagnostics.agreement import Agreement
from undercause.diagnostics.residuals import MISFIT

VERDICTS = ("identified", "partial", "unidentified")
AGREES, NEARLY_AGREES = 0.95, 0.9
FEWEST_ROWS = 500  # for each latent
TOLD_MOST = 3
SOUND = "It carries signal, no blend fits as well, other fits agree, and the model fits it."
GIVEN = "It is a channel as you gave it, and the model fits it."
MORE_ROWS = "Record more rows."
FASTER = "Sample faster, so that effects no longer fall within one step."


class Doubt(NamedTuple):
    """What it means that a check failed, and what other data would help. Settings are advised in
    `Method.advise`, where there is evidence for them."""

    seen: str
    remedy: str = ""
    fatal: bool = False  # Nothing else is worth saying of the latent.
    blends: bool = False  # Agreement between fits does not show that the latent stands alone.
    explains: tuple[str, ...] = ()  # Doubts that follow from this one, and so go untold.
    assumes: str = ""  # What the fit took for granted, beyond its model, to get past this.


FEW_ROWS = Doubt("There are too few rows to pin it down.", MORE_ROWS)
RESTARTS_DIFFER = Doubt("Fits from other starts find a different latent.", MORE_ROWS)
ONE_RESTART = Doubt("There was only one start, so no other confirms it.")
UNCHECKED = Doubt(
    "Its sequences are too short, or its rows too few, to check that the model fits it.",
    "Record longer sequences.",
)
NOISY = Doubt(
    "The sensors' noise leaves its value in any one row unsure.",
    "Use the smoothed latents, or record more channels.",
)
HALVES_DIFFER = Doubt(
    "Fits to the two halves of the rows do not both find it.",
    MORE_ROWS,
    explains=("restarts differ",),
)
COMMON_DOUBTS = {  # Of every method.
    "unchecked": UNCHECKED,
    "one restart": ONE_RESTART,
    "noisy": NOISY,
    "halves differ": HALVES_DIFFER,
}


@dataclass(frozen=True)
class Evidence:
    """An entry for each latent.

    `failed` and `misfits` hold the checks, by their doubts' names: a latent fails where marked, or
    where the share of its noise that is explained is too large. A misfit of NaN could not be
    measured. There is no `agreement` if the latents are the channels themselves. `caveats` are
    doubts that are told, but leave the verdict as it is.
    """

    signal: np.ndarray
    roles: list[str]
    misfits: dict[str, np.ndarray]
    failed: dict[str, np.ndarray] = field(default_factory=dict)
    agreement: Agreement | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # More for the verdicts' table.
    notes: tuple[str, ...] = ()
    caveats: dict[str, np.ndarray] = field(default_factory=dict)
    unsure: np.ndarray | None = None  # The latents that the sensors' noise hides in a row.


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """`latents` has a verdict and its evidence for each latent. `changes` is domains × latents:
    how far each mechanism is from the control's or else the average domain's, in standard
    deviations of its noise. `advice` has up to three next steps."""

    latents: pd.DataFrame
    changes: pd.DataFrame
    advice: tuple[Advice, ...] = ()

    def __repr__(self) -> str:
        counts = self.latents["verdict"].value_counts()
        return f"Diagnosis({', '.join(f'{count} {verdict}' for verdict, count in counts.items())})"


def suffice_for_a_graph(rows: float, n_latents: int) -> bool:
    return bool(rows >= FEWEST_ROWS * max(1, n_latents / 5))


def verdicts(
    evidence: Evidence, reliability: np.ndarray, known: Mapping[str, Doubt], names: tuple[str, ...]
) -> pd.DataFrame:
    """`known` holds a method's doubts, in the order in which they are told."""
    n, rows = len(names), []
    agreement = evidence.agreement or Agreement(np.ones(n), np.arange(n), np.ones(n))
    failed = evidence.failed | {name: r2 > MISFIT for name, r2 in evidence.misfits.items()}
    for i in range(n):
        order = sorted((name for name in failed if failed[name][i]), key=list(known).index)
        doubts = {name: known[name] for name in order}
        if any(np.isnan(r2[i]) for r2 in evidence.misfits.values()):
            doubts["unchecked"] = UNCHECKED
        if unconfirmed := np.isnan(agreement.alone[i]):
            doubts["one restart"] = ONE_RESTART
        if evidence.unsure is not None and evidence.unsure[i]:
            doubts["noisy"] = NOISY
        if unreliable := reliability[i] < NEARLY_AGREES:
            doubts["halves differ"] = HALVES_DIFFER
        caveats = [known[name] for name, marks in evidence.caveats.items() if marks[i]]
        assumes = "; ".join(d.assumes for d in (*doubts.values(), *caveats) if d.assumes)
        group = [names[j] for j in np.flatnonzero(agreement.groups == agreement.groups[i])]
        repeats = agreement.together[i] >= NEARLY_AGREES and not (unreliable and len(group) == 1)
        blends = unreliable or any(doubt.blends for doubt in doubts.values())
        alone = (
            reliability[i] if unconfirmed else agreement.alone[i]
        ) >= NEARLY_AGREES and not blends
        if not doubts:
            verdict, group = "identified", [names[i]]
            reason = GIVEN if evidence.agreement is None else SOUND
        elif fatal := next((name for name in doubts if doubts[name].fatal), None):
            verdict, doubts = "unidentified", {fatal: doubts[fatal]}
            reason = f"{doubts[fatal].seen} Do not interpret it."
        else:
            partial = alone or (repeats and len(group) <= max(2, n / 2))
            verdict = "partial" if partial else "unidentified"
            reason = _reason(doubts, group, partial, repeats, n)
        if verdict != "unidentified":
            reason = " ".join([reason, *(caveat.seen for caveat in caveats)])
        rows.append((verdict, reason, ", ".join(doubts), ", ".join(group), assumes))
    columns = ["verdict", "reason", "doubts", "group", "assumes"]
    table = pd.DataFrame(rows, pd.Index(names, name="latent"), columns)
    table.insert(2, "agreement", agreement.alone)
    table.insert(3, "role", evidence.roles)
    misfit = np.fmax.reduce([np.full(n, np.nan), *evidence.misfits.values()])
    last: dict[str, Any] = {"reliability": reliability, "assumes": table.pop("assumes")}
    return table.assign(signal=evidence.signal, misfit=misfit, **evidence.columns, **last)


def _reason(
    doubts: dict[str, Doubt], group: list[str], partial: bool, repeats: bool, n: int
) -> str:
    if len(group) > 1 and repeats:
        members = "all the latents" if len(group) == n > 4 else ", ".join(group)
        safe = f"Still safe: {members} taken together as a group."
    elif partial:
        safe = "Still safe: to use it as a description of the data."
    else:
        safe = "Do not interpret it."
    return " ".join([*(doubt.seen for doubt in _worth_telling(doubts)), safe])


def _worth_telling(doubts: Mapping[str, Doubt]) -> list[Doubt]:
    untold = {name for doubt in doubts.values() for name in doubt.explains}
    return [doubt for name, doubt in doubts.items() if name not in untold][:TOLD_MOST]


def told(table: pd.DataFrame, known: Mapping[str, Doubt]) -> dict[Doubt, list[str]]:
    """Each doubt that is worth telling, once, with the latents that have it."""
    known = {**known, **COMMON_DOUBTS}
    found: dict[Doubt, list[str]] = {doubt: [] for doubt in known.values()}
    for name, doubts, reason in zip(table.index, table["doubts"], table["reason"], strict=True):
        own = _worth_telling({key: known[key] for key in doubts.split(", ") if key in known})
        for doubt in {
            *own,
            *(caveat for caveat in found if caveat.assumes and caveat.seen in reason),
        }:
            found[doubt].append(name)
    return {doubt: names for doubt, names in found.items() if names}
