"""What the summary and the page both say of a fit, in sentences."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undercause.diagnostics.advice import Advice, arguments
from undercause.diagnostics.findings import Findings
from undercause.diagnostics.verdicts import NEARLY_AGREES, VERDICTS, Doubt, told
from undercause.errors import listing, printable

NAMED = 10
REGIME_REPEATS = 0.8
NO_SETTING = "No setting is likely to help."


class Use(NamedTuple):
    verdict: str
    names: str
    text: str


def noun(findings: Findings) -> str:
    if findings.encoder == "none":
        return "channel"
    apart = findings.diagnosis.latents["assumes"].str.contains("independent sources").all()
    return "source" if apart else "latent"


def some(names: Iterable[str], findings: Findings) -> str:
    names, count = list(names), len(findings.graph.latents)
    if len(names) == count > 2:
        return f"All {count} {noun(findings)}s"
    rest = [name for name in findings.graph.latents if name not in names]
    if len(names) > NAMED and len(rest) <= NAMED // 2:
        return f"All but {', '.join(rest)}"
    return ", ".join(names[:NAMED]) + f" and {len(names) - NAMED} more" * (len(names) > NAMED)


def headline(findings: Findings) -> str:
    table = findings.diagnosis.latents
    count, identified = len(table), int((table["verdict"] == "identified").sum())
    if findings.encoder == "none":
        return f"The model fits {identified} of {counted(count, 'measured channel')}."
    if identified == count:
        return f"Every latent is identified ({count} of {count})."
    verb = "is" if identified == 1 else "are"
    rest = f"{identified} of {counted(count, 'latent')} {verb} identified."
    rest = rest if identified else "No latent is identified."
    if not is_halved(findings):
        return rest
    names = reliable(findings)
    which = f": {', '.join(names)}" if 0 < len(names) <= min(NAMED, count - 1) else ""
    verb = "repeats" if len(names) == 1 else "repeat"
    whole = counted(count, noun(findings))
    return f"{len(names)} of {whole} {verb} in both halves of the recording{which}. {rest}"


def fitted_on(findings: Findings) -> str:
    recording, domains = findings.recording, counted(findings.n_domains, "domain")
    groups = f"{counted(recording.sequences, 'sequence')} and {domains}"
    if size := frame_size(findings):
        return f"Data: {counted(recording.rows, 'frame')} of {size} in {groups}."
    channels = f"{recording.modelled_channels} of {counted(recording.channels, 'channel')}"
    return f"Data: {counted(recording.rows, 'row')} in {groups}; {channels} modelled."


def found(findings: Findings) -> list[str]:
    """The variables and the edges."""
    graph, count = findings.graph, len(findings.graph.latents)
    first = "The variables are the channels, as they were measured."
    if findings.encoder != "none":
        straight = findings.encoder == "linear" and not findings.curved_reduction
        mixed = f", mixed {'linearly' if straight else 'nonlinearly'},"
        mixed, whose = ("", "pixels'") if frame_size(findings) else (mixed, "channels'")
        first = (
            f"{counted(count, noun(findings))}{mixed} explain{'s' * (count == 1)} "
            f"{findings.variance_explained:.0%} of the {whose} variance."
        )
    cross = cross_edges(findings)
    inputs = int((~cross["source"].isin(graph.latents)).sum())
    edges = counted(len(cross) - inputs, "edge") if len(cross) > inputs else "no edge"
    second = f"The graph has {edges} between them" + f", and {inputs} from covariates" * bool(
        inputs
    )
    return [first, second + (f". The model has {steps(findings)}." if graph.lags else ".")]


def cross_edges(findings: Findings) -> pd.DataFrame:
    edges = findings.graph.edges
    return edges[edges["source"] != edges["target"]]


def uses(findings: Findings) -> list[Use]:
    """What each verdict allows. The reasons are told apart, each once."""
    table, measured = findings.diagnosis.latents, findings.encoder == "none"
    alone = "Use as a description of the data, but not as a cause."
    texts = {
        "identified": "The model fits, so the tests of edges hold."
        if measured
        else "Use as a cause: the data single it out, and the model fits it.",
        "partial": "The model fits only roughly, so read edges as predictions."
        if measured
        else alone,
        "unidentified": "Do not interpret.",
    }
    groups: dict[tuple[str, str], list[str]] = {}
    for name, verdict, reason in zip(table.index, table["verdict"], table["reason"], strict=True):
        together = re.search(r"Still safe: (.*) taken together", reason)
        text = f"Use only {together[1]} together, as a group." if together else texts[verdict]
        groups.setdefault((verdict, text), []).append(name)
    ordered = sorted(groups.items(), key=lambda group: VERDICTS.index(group[0][0]))
    return [Use(verdict, some(names, findings), text) for (verdict, text), names in ordered]


def reasons(findings: Findings, known: Mapping[str, Doubt]) -> list[tuple[str, str]]:
    doubts = told(findings.diagnosis.latents, known)
    each = (re.sub(r"^All (?=\d)", "Each of the ", some(own, findings)) for own in doubts.values())
    return [(names, doubt.seen) for names, doubt in zip(each, doubts, strict=True)]


def other_uses(findings: Findings) -> list[str]:
    """Of the edges, the alarms and the forecasts."""
    cross, sentences = cross_edges(findings), []
    if trusted := int(cross["trusted"].sum()):
        rest = " Read the others as predictions." * (trusted < len(cross))
        sentences.append(f"{trusted} of {counted(len(cross), 'edge')} can be read as causes.{rest}")
    elif len(cross):
        sentences.append("No edge is trusted: read the edges as predictions, not as causes.")
    if findings.forecaster and (findings.diagnosis.latents["verdict"] != "identified").any():
        sentences.append("Alarms and forecasts can be used all the same.")
    return sentences


def nothing_to_do(findings: Findings) -> list[str]:
    if any(step.refits for step in findings.diagnosis.advice):
        return []
    sound = (findings.diagnosis.latents["verdict"] == "identified").all()
    return [NO_SETTING if not sound else "The fit needs no other settings."]


def call(estimator: Any, step: Advice) -> str:
    """The Python that follows this advice."""
    usual, own = type(estimator)().get_params(), estimator.get_params()
    kept = ("n_latents", "random_state") if step.estimator else own.keys() - {"verbose"}
    settings = {name: own[name] for name in own if name in kept} | step.settings
    plain = str | int | float | list | tuple | dict | np.integer
    settings = {
        n: v for n, v in settings.items() if isinstance(v, plain) and repr(v) != repr(usual[n])
    }
    data = f"uc.read(files, {arguments(step.reading)})" if step.reading else "data"
    return f"uc.{step.estimator or type(estimator).__name__}({arguments(settings)}).fit({data})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def main_channels(loadings: pd.Series, most: int = 3) -> str:
    top = loadings[loadings.abs().sort_values(ascending=False, kind="stable").index[:most]]
    return ", ".join(
        f"{printable(str(name))} {value:+.2f}" for name, value in top.items() if abs(value) >= 0.005
    )


def frame_size(findings: Findings) -> str | None:
    """A video model's frames in words; None for any other model."""
    if not (shape := findings.recording.frame_shape):
        return None
    kind = {1: "grey", 3: "colour"}.get(shape[2], f"{shape[2]}-colour")
    return f"{shape[0]} x {shape[1]} {kind} pixels"


def measure(findings: Findings) -> str:
    """What the restarts were scored by."""
    return "bound" if "beta" in findings.restarts else "log-likelihood"


def is_halved(findings: Findings) -> bool:
    return findings.encoder != "none" and not findings.diagnosis.latents["reliability"].hasnans


def reliable(findings: Findings) -> list[str]:
    table = findings.diagnosis.latents
    return list(table.index[table["reliability"] >= NEARLY_AGREES])


def steps(findings: Findings) -> str:
    """The lags, with the stride and the context if there are any."""
    text = counted(findings.graph.lags, "lag")
    stride, context = (findings.recording.stride, findings.recording.context)
    text += f" of {stride} rows" * (stride > 1)
    return text + f", a context of {counted(context, 'row')} on each side" * (context > 0)


def noise_shares(findings: Findings) -> pd.Series:
    """Of each channel's variance, the loudest first. It is empty for exact sensors."""
    shares = findings.recording.noise_shares
    table = pd.Series(shares, findings.loadings.index[: len(shares)], dtype=float)
    return table[table > 0].sort_values(ascending=False, kind="stable")


def sensors(findings: Findings) -> list[str]:
    """A sentence on their noise, if the model has any."""
    if (shares := noise_shares(findings)).empty:
        return []
    kind = "counts, whose chance variation" if findings.recording.sensors == "counts" else ""
    return [
        f"Sensors: {kind or 'noisy; their own noise'} is {shares.median():.0%} of a typical "
        f"channel's variance, and most in {shares.index[0]} ({min(shares.iloc[0], 1):.0%})."
        + " Use the smoothed latents, which average it over time."
        * bool(findings.graph.lags)
    ]


def skill(findings: Findings) -> pd.DataFrame:
    """The held-out errors of forecasts at a few horizons."""
    if findings.forecaster is None:
        return pd.DataFrame()
    table = findings.forecaster.skill
    return table[table.index.isin((1, 12, 30, table.index[-1]))]


def wandering(findings: Findings) -> str:
    """A sentence on the channels whose level a monitor cannot watch, if there are any."""
    if findings.watch is None or frame_size(findings) or not findings.watch.stacks.wanders.any():
        return ""
    names = listing(np.array(findings.watch.names)[findings.watch.stacks.wanders])
    return (
        f"The level of {names} wandered in training, so a monitor sees only jumps and fast trends "
        "there. A longer recording may show a usual level."
    )


def regime_sentences(findings: Findings) -> list[str]:
    """How far the regimes can be believed, if there are any."""
    if not (regimes := findings.regimes):
        return []
    count, sure = len(regimes.table), int((regimes.table["reliability"] >= REGIME_REPEATS).sum())
    sentences = [
        f"{sure} of {count} regimes {'repeats' if sure == 1 else 'repeat'} when each half of the "
        "recording is cut on its own."
    ]
    if sure < count:
        sentences.append(
            "The others are one of several ways to cut it, or are seen in one half only."
        )
    if (rows := round(1 / regimes.weight)) > 1:
        sentences.append(
            f"Neighbouring rows are so alike that {rows} of them count as one piece of evidence."
        )
    return sentences
