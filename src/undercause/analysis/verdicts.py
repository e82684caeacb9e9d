"""From evidence to a verdict on each latent, with its reason in plain words."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from undercause.analysis.misfit import MISFIT

VERDICTS = ("identified", "partial", "unidentified")
AGREES, NEARLY_AGREES = 0.95, 0.9

# Each doubt, in the order in which it is told: what was seen, and what would help.
DOUBTS = {
    "no signal": (
        "Neither its past nor the domain predicts it, so it looks like noise.",
        "Check that the rows are in time order, or ask for fewer latents.",
    ),
    "no change": (
        "Its mechanism does not differ between domains, so nothing singles it out.",
        "Check the domain labels, add conditions that affect it, or for a time series use TDRL.",
    ),
    "bound": (
        "The paper's bound is met about as well by any linear blend of the latents.",
        "Use the default method, which unmixes them.",
    ),
    "few rows": (
        "There are too few rows to pin it down.",
        "Record more.",
    ),
    "few domains": (
        "The domains are too few or too alike for this many latents.",
        "Record more conditions, or ask for fewer latents.",
    ),
    "oversampled": (
        "It is sampled far faster than it moves, so its steps show the filter, not the causes.",
        "Read the data with downsample=.",
    ),
    "lags": ("Its noise can be predicted from further back than the model looks.", "Raise lags=."),
    "hidden": (
        "Its noise can be predicted from parts of the channels that no latent covers.",
        "Ask for more latents.",
    ),
    "regime": (
        "Its noise changes over long stretches, as if between unlabelled regimes.",
        "Label the conditions as domains.",
    ),
    "same step": (
        "Its noise depends on other latents' noise within the same step.",
        "Sample faster, or with several domains try SuaVE.",
    ),
    "nonlinear": (
        "Its noise depends on other latents' noise, so the effects are not linear and Gaussian.",
        "Try a transform such as the logarithm, or split domains that hide several conditions.",
    ),
    "flat": (
        "A blend with other latents fits as well, as happens with additive Gaussian noise.",
        "Add domains in which the size of the noise differs; more rows help if it is not Gaussian.",
    ),
    "tie-break": (
        "Adding a share of its causes to it fits as well, so it rests on a guess about the mixing.",
        "Give a reference domain without edges, or covariates at whose zero the effects vanish.",
    ),
    "restarts differ": (
        "Fits from other starts find a different latent.",
        "Record more rows, or raise n_restarts= or max_steps=.",
    ),
    "resamples differ": (
        "Other draws of the domains give a different latent.",
        "Record more, and more varied, domains.",
    ),
    "one restart": ("There was only one fit, so nothing confirms it.", "Raise n_restarts=."),
}
FATAL = ("no signal", "no change")
TOLD_MOST = 3


@dataclass(frozen=True)
class Evidence:
    """An entry for each latent. `doubts` marks those to which each named doubt applies.

    Latents with the same number in `groups` cannot be told apart, and `group_agreement` says how
    well other fits repeat a latent when allowed to blend its group.
    """

    signal: np.ndarray
    agreement: np.ndarray
    groups: np.ndarray
    group_agreement: np.ndarray
    misfits: dict[str, np.ndarray]
    doubts: dict[str, np.ndarray]
    more: dict[str, np.ndarray] = field(default_factory=dict)
    given: bool = False  # The latents are the channels themselves.


def verdicts(evidence: Evidence, names: tuple[str, ...], roles: list[str]) -> pd.DataFrame:
    n, rows = len(names), []
    marks = evidence.doubts | {name: r2 > MISFIT for name, r2 in evidence.misfits.items()}
    marks["one restart"] = np.isnan(evidence.agreement)
    for i in range(n):
        doubts = [name for name in DOUBTS if name in marks and np.broadcast_to(marks[name], n)[i]]
        group = [names[j] for j in np.flatnonzero(evidence.groups == evidence.groups[i])]
        repeats = not evidence.group_agreement[i] < NEARLY_AGREES
        alone = not evidence.agreement[i] < NEARLY_AGREES and "flat" not in doubts
        if not doubts:
            verdict = "identified"
        elif doubts[0] not in FATAL and (alone or (repeats and len(group) <= max(2, n / 2))):
            verdict = "partial"
        else:
            verdict = "unidentified"
        doubts = doubts[:1] if doubts and doubts[0] in FATAL else doubts
        group = group if doubts else [names[i]]
        reason = _reason(verdict, doubts, group, repeats and "one restart" not in doubts, n)
        if evidence.given and not doubts:
            reason = "It is a channel as you gave it, and the model fits it."
        rows.append((verdict, reason, ", ".join(doubts), ", ".join(group)))
    table = pd.DataFrame(
        rows, pd.Index(names, name="latent"), ["verdict", "reason", "doubts", "group"]
    )
    table.insert(2, "agreement", evidence.agreement)
    table.insert(3, "role", roles)
    misfit = np.max(list(evidence.misfits.values()), axis=0)
    return table.assign(signal=evidence.signal, misfit=misfit, **evidence.more)


def _reason(verdict: str, doubts: list[str], group: list[str], repeats: bool, n: int) -> str:
    if not doubts:
        return "It carries signal, no blend fits as well, other fits agree, and the model fits it."
    if "oversampled" in doubts:  # More lags would only model the filter better.
        doubts = [doubt for doubt in doubts if doubt != "lags"]
    told = [" ".join(DOUBTS[doubt]) for doubt in doubts[:TOLD_MOST]]
    if doubts[0] in FATAL:
        safe = "Do not interpret it."
    elif len(group) > 1 and repeats:
        members = "all the latents" if len(group) == n > 4 else ", ".join(group)
        safe = f"Still safe: {members} taken together as a group, and scores and forecasts."
    elif verdict == "partial":
        safe = f"Still safe: {group[0]} as a description of the data, in a group of its own."
    else:
        safe = "Still safe: scores and forecasts, which do not depend on how latents are split."
    return " ".join([*told, safe])
