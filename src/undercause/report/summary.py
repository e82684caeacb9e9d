"""A fit's findings as a page of text."""

import textwrap

import numpy as np
import pandas as pd

from undercause.diagnostics.findings import Findings
from undercause.diagnostics.significance import FALSE_DISCOVERY_RATE
from undercause.diagnostics.verdicts import NEARLY_AGREES, VERDICTS
from undercause.errors import listing, printable

WIDTH = 100
EDGES_SHOWN, NAMED = 15, 10
REGIME_REPEATS = 0.8
SIGNS = {1: "raises  ", -1: "lowers  ", 0: "mixed  "}


def summary(estimator: str, findings: Findings) -> str:
    sections = [
        _verdicts(findings),
        _fit(estimator, findings),
        _latents(findings),
        _edges(findings),
    ]
    if findings.regimes:
        sections.append(_regimes(findings, findings.regimes.table))
    if findings.targets:
        sections.append(_targets(findings))
    if len(table := skill(findings)):
        sections.append(_forecasts(table))
    if text := wandering(findings):
        sections.append([_wrap(f"Monitoring: {text}")])
    if advice := findings.diagnosis.advice:
        sections.insert(1, ["What to do next", *(_wrap(step.text, "  - ") for step in advice)])
    if findings.notes:
        sections.append(["Notes", *(_wrap(note, "  - ") for note in findings.notes)])
    return "\n\n".join(
        "\n".join(printable(line, keep="\n") for line in lines) for lines in sections
    )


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


def _wrap(text: str, lead: str = "") -> str:
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead)
    )


def headline(findings: Findings) -> str:
    """What can be used, and then the verdicts, in a sentence or two."""
    table = findings.diagnosis.latents
    identified, partial, unidentified = (int((table["verdict"] == v).sum()) for v in VERDICTS)
    if identified == len(table):
        return f"Every latent is identified ({identified} of {identified})."
    tally = f"{identified} identified, {partial} partial, {unidentified} unidentified"
    rest = f"No latent is identified ({tally}). Do not read the edges as causes."
    if identified:
        rest = f"Of {len(table)} latents: {tally}. Trust only edges between identified latents."
    if not is_halved(findings):
        return rest
    names = reliable(findings)
    noun = "source" if table["assumes"].str.contains("independent sources").all() else "latent"
    which = f": {', '.join(names)}" if 0 < len(names) <= min(NAMED, len(table) - 1) else ""
    verb = "repeats" if len(names) == 1 else "repeat"
    whole = counted(len(table), noun)
    return f"{len(names)} of {whole} {verb} in both halves of the recording{which}. {rest}"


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
        f"channel's variance, and most in {shares.index[0]} ({shares.iloc[0]:.0%})."
        + " Use the smoothed latents, which average it over time."
        * bool(findings.graph.lags)
    ]


def _verdicts(findings: Findings) -> list[str]:
    lines = [_wrap(f"Verdict: {headline(findings)}")]
    table = findings.diagnosis.latents
    for (verdict, reason), rows in table.groupby(["verdict", "reason"], sort=True):
        lines += [_wrap(f"{', '.join(rows.index)}: {verdict}", "  "), _wrap(str(reason), "    ")]
    return lines


def _fit(estimator: str, findings: Findings) -> list[str]:
    recording, restarts, graph = findings.recording, findings.restarts, findings.graph
    reduction = " after a curved reduction" if findings.curved_reduction else ""
    domains = counted(findings.n_domains, "domain")
    groups = f"{counted(recording.sequences, 'sequence')} and {domains}"
    if size := frame_size(findings):
        data = f"{counted(recording.rows, 'frame')} of {size} in {groups}"
        whose, unit = "the pixels'", "for a frame's code"
    else:
        channels = f"{recording.modelled_channels} of {counted(recording.channels, 'channel')}"
        data = f"{counted(recording.rows, 'row')} in {groups}; {channels} modelled"
        whose, unit = "their", "a row"
    return [
        f"{estimator}: {counted(len(graph.latents), 'latent')}, {steps(findings)}",
        _wrap(
            f"Data: {data}. The latents explain {findings.variance_explained:.0%} of {whose} "
            "variance."
        ),
        _wrap(
            f"Fit: the best of {counted(len(restarts), 'restart')} has the encoder "
            f"'{findings.encoder}'{reduction}. The model has a held-out "
            f"{measure(findings)} of {findings.held_out:.2f} {unit}."
        ),
        *map(_wrap, sensors(findings)),
        *(_wrap(str(choice.note)) for choice in findings.choices.values()),
    ]


def _latents(findings: Findings) -> list[str]:
    table = findings.diagnosis.latents
    columns = {"": list(table.index), "role": list(table["role"])}
    if is_halved(findings):
        columns["reliability"] = [f"{value:.2f}" for value in table["reliability"]]
    if table["explained"].notna().all():
        columns["explains"] = [f"{value:.0%}" for value in table["explained"]]
    if frame_size(findings):
        title = "Latents; the report shows what each does to the picture"
    else:
        title = "Latents, with the channels that they move most"
        columns["channels"] = [main_channels(findings.loadings[name]) for name in table.index]
    return [title, *_table(columns)]


def _table(columns: dict[str, list[str]]) -> list[str]:
    cells = [[name, *column] for name, column in columns.items()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in cells]
    return ["  " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def skill(findings: Findings) -> pd.DataFrame:
    """The held-out errors of forecasts at a few horizons."""
    if findings.forecaster is None:
        return pd.DataFrame()
    table = findings.forecaster.skill
    return table[table.index.isin((1, 12, 30, table.index[-1]))]


def _forecasts(table: pd.DataFrame) -> list[str]:
    columns = {"rows ahead": list(map(str, table.index))}
    for name in ("forecast", "autoregression", "persistence"):
        columns[name] = [f"{value:.3f}" for value in table[name]]
    columns["causal model's share"] = [f"{value:.0%}" for value in table["causal"]]
    return ["Forecasts: the held-out error, in the channels' standard deviations", *_table(columns)]


def wandering(findings: Findings) -> str:
    """A sentence on the channels whose level a monitor cannot watch, if there are any."""
    if findings.watch is None or frame_size(findings) or not findings.watch.stacks.wanders.any():
        return ""
    names = listing(np.array(findings.watch.names)[findings.watch.stacks.wanders])
    return (
        f"The level of {names} wandered in training, so a monitor sees only jumps and fast trends "
        "there. A longer recording may show a usual level."
    )


def _targets(findings: Findings) -> list[str]:
    columns = {
        "domain": [str(label) for label, _ in findings.targets],
        "hits": [", ".join(names) or "no latent" for _, names in findings.targets],
    }
    return [f"Targets, against the control {findings.control}", *_table(columns)]


def differences(table: pd.DataFrame) -> str:
    """For each domain of what `compare` gives, the variable that ranks first and how it changed."""
    lines = []
    for label, own in table.groupby("domain", sort=False):
        found = own[own["q_value"] < FALSE_DISCOVERY_RATE]
        first, text = found[found["rank"] == found["rank"].min()], "no difference was found."
        if len(found):
            changes = (
                f"{row['aspect']}{' through ' * bool(row['through'])}{row['through']} "
                f"{row['change']:+.3g} ({row['low']:.3g} to {row['high']:.3g})"
                for row in first.to_dict("records")
            )
            name, count = first["variable"].iloc[0], found["variable"].nunique()
            among = f"first of {count} variables that changed" if count > 1 else "alone changed"
            text = f"{name} {'is ' * (count > 1)}{among}: {'; '.join(changes)}."
        lines.append(textwrap.fill(printable(f"{label}: {text}"), WIDTH, subsequent_indent="  "))
    return "\n".join(lines)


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


def _regimes(findings: Findings, table: pd.DataFrame) -> list[str]:
    moved = findings.diagnosis.changes.iloc[: len(table)]
    columns = {
        "": list(map(str, table.index)),
        "share": [f"{value:.0%}" for value in table["share"]],
        "mean stay": [counted(round(value), "row") for value in table["dwell"]],
        "reliability": [f"{value:.2f}" for value in table["reliability"]],
        "most unusual in": [str(name) for name in moved.idxmax(axis=1)],
    }
    return [_wrap(" ".join(["Regimes:", *regime_sentences(findings)])), *_table(columns)]


def _edges(findings: Findings) -> list[str]:
    edges = findings.graph.edges
    cross = edges[edges["source"] != edges["target"]]
    inputs, own = (~edges["source"].isin(findings.graph.latents)).sum(), len(edges) - len(cross)
    title = f"Edges: {len(cross) - inputs} between latents, {own} from their own past"
    lines = [title + f", {inputs} from covariates" * bool(inputs)]
    for edge in cross.head(EDGES_SHOWN).to_dict("records"):
        arrow, digits = (
            "->" if edge["oriented"] or edge["lag"] else "--",
            2 if edge["strength"] >= 0.01 else 4,
        )
        lines.append(
            f"  {edge['source']} {arrow} {edge['target']}  lag {edge['lag']}  "
            f"{SIGNS.get(edge['sign'], '')}strength {edge['strength']:.{digits}f}  "
            f"p {edge['p_value']:.0e}"
            f"{'  changes' if edge['changes'] else ''}{'' if edge['trusted'] else '  not trusted'}"
        )
    if len(cross) > EDGES_SHOWN:
        lines.append(f"  and {len(cross) - EDGES_SHOWN} weaker ones")
    if not (cross["oriented"] | (cross["lag"] > 0)).all():
        lines.append("  -- joins a pair whose direction the data leave open")
    return lines
