"""A fit's findings as a page of text: what was found, what can be used, and what to do next."""

import textwrap
from collections.abc import Callable, Mapping

import pandas as pd

from undercause.diagnostics.advice import Advice
from undercause.diagnostics.findings import Findings
from undercause.diagnostics.significance import FALSE_DISCOVERY_RATE
from undercause.diagnostics.verdicts import Doubt
from undercause.errors import printable
from undercause.report import words
from undercause.report.words import counted, frame_size, is_halved, main_channels, regime_sentences

WIDTH = 100
EDGES_SHOWN, LATENTS_SHOWN = 10, 20
SIGNS = {1: "raises", -1: "lowers", 0: "mixed"}


def summary(findings: Findings, doubts: Mapping[str, Doubt], how: Callable[[Advice], str]) -> str:
    """`how` gives the line to paste that follows a step of the advice."""
    found = [words.fitted_on(findings), " ".join(words.found(findings)), *words.sensors(findings)]
    tables = [_latents(findings), _edges(findings), _targets(findings), _regimes(findings)]
    usable = [_wrap(f"{u.names} ({u.verdict}): {u.text}", "  ") for u in words.uses(findings)]
    usable += [_wrap(text, "  ") for text in words.other_uses(findings)]
    if reasons := words.reasons(findings, doubts):
        usable += ["  Why:", *(_wrap(f"{names}: {seen}", "  - ") for names, seen in reasons)]
    steps = [_wrap(text, "  ") for text in words.nothing_to_do(findings)]
    for step in findings.diagnosis.advice:
        steps += [_wrap(step.text, "  - "), *([f"      {how(step)}"] if step.refits else [])]
    notes = [
        *(str(choice.note) for choice in findings.choices.values()),
        *findings.notes,
        *filter(None, [words.wandering(findings)]),
        f"The model has a held-out {words.measure(findings)} of {findings.held_out:.2f} a row. "
        "That only compares fits of the same rows.",
    ]
    sections = [
        [_wrap(f"Verdict: {words.headline(findings)}")],
        ["What was found", *(_wrap(text, "  ") for text in found)],
        *tables,
        ["What can be used", *usable],
        _forecasts(words.skill(findings)),
        ["What to do next", *steps],
        ["Notes", *(_wrap(note, "  - ") for note in notes)],
    ]
    return "\n\n".join(
        "\n".join(printable(line, keep="\n") for line in lines) for lines in sections if lines
    )


def _latents(findings: Findings) -> list[str]:
    whole = findings.diagnosis.latents
    if findings.encoder == "none" and len(findings.diagnosis.changes) < 2:
        return []
    usable = whole.sort_values("verdict", key=lambda own: own == "unidentified", kind="stable")
    table = whole[whole.index.isin(usable.index[:LATENTS_SHOWN])]
    columns = {"": list(table.index)}
    if len(findings.diagnosis.changes) > 1:
        columns["mechanism"] = list(table["role"])
    if is_halved(findings):
        columns["reliability"] = [f"{value:.2f}" for value in table["reliability"]]
    if findings.encoder != "none" and table["explained"].notna().all():
        columns["explains"] = [f"{value:.0%}" for value in table["explained"]]
    if findings.encoder != "none" and not frame_size(findings):
        columns["moves most"] = [main_channels(findings.loadings[name]) for name in table.index]
    more = len(whole) - len(table)
    return [*_table(columns), *[f"  and {more} more"] * bool(more)]


def _edges(findings: Findings) -> list[str]:
    """Edges that nothing can be said of would only bury the rest."""
    cross = words.cross_edges(findings).sort_values("trusted", ascending=False, kind="stable")
    table = findings.diagnosis.latents
    doubted = table.index[table["verdict"] == "unidentified"]
    shown = cross[~cross["source"].isin(doubted) & ~cross["target"].isin(doubted)][:EDGES_SHOWN]
    if not len(shown):
        return []
    open_ended = ~shown["oriented"] & (shown["lag"] == 0)
    ends = zip(shown["source"], open_ended, shown["target"], strict=True)
    columns = {
        "edge": [f"{source} {'--' if free else '->'} {target}" for source, free, target in ends],
        "lag": list(map(str, shown["lag"])),
        "effect": [
            SIGNS.get(sign, "") + ", changes" * changes
            for sign, changes in zip(shown["sign"], shown["changes"], strict=True)
        ],
        "p": [f"{value:.0e}" for value in shown["p_value"]],
        "trusted": ["yes" if own else "no" for own in shown["trusted"]],
    }
    lines = _table(columns) + [f"  and {len(cross) - len(shown)} more"] * (len(cross) > len(shown))
    return lines + ["  -- joins a pair whose direction the data leave open"] * bool(
        open_ended.any()
    )


def _targets(findings: Findings) -> list[str]:
    if not findings.targets:
        return []
    columns = {
        "domain": [str(label) for label, _ in findings.targets],
        "hits": [", ".join(names) or "no latent" for _, names in findings.targets],
    }
    return [f"  Targets, against the control {findings.control}", *_table(columns)]


def _regimes(findings: Findings) -> list[str]:
    if findings.regimes is None:
        return []
    table = findings.regimes.table
    moved = findings.diagnosis.changes.iloc[: len(table)]
    columns = {
        "": list(map(str, table.index)),
        "share": [f"{value:.0%}" for value in table["share"]],
        "mean stay": [counted(round(value), "row") for value in table["dwell"]],
        "reliability": [f"{value:.2f}" for value in table["reliability"]],
        "most unusual in": [str(name) for name in moved.idxmax(axis=1)],
    }
    return [_wrap(" ".join(["Regimes:", *regime_sentences(findings)]), "  "), *_table(columns)]


def _forecasts(table: pd.DataFrame) -> list[str]:
    if table.empty:
        return []
    columns = {"rows ahead": list(map(str, table.index))}
    for name in ("forecast", "autoregression", "persistence"):
        columns[name] = [f"{value:.3f}" for value in table[name]]
    columns["causal model's share"] = [f"{value:.0%}" for value in table["causal"]]
    return [
        "  Forecasts: the held-out error, in the channels' standard deviations",
        *_table(columns),
    ]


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


def _wrap(text: str, lead: str = "") -> str:
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead)
    )


def _table(columns: dict[str, list[str]]) -> list[str]:
    cells = [[name, *column] for name, column in columns.items()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in cells]
    return ["  " + "  ".join(row).rstrip() for row in zip(*padded, strict=True)]
