"""A fit's findings as a page of text."""

import textwrap

import pandas as pd

from undercause.analysis.findings import Findings

WIDTH = 100
EDGES_SHOWN = 15


def summary(estimator: str, findings: Findings) -> str:
    sections = [_fit(estimator, findings), _latents(findings), _edges(findings)]
    if findings.notes:
        sections.append(["Notes", *(_wrap(note, "  - ") for note in findings.notes)])
    return "\n\n".join("\n".join(lines) for lines in sections)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def main_channels(loadings: pd.Series, most: int = 3) -> str:
    top = loadings[loadings.abs().sort_values(ascending=False, kind="stable").index[:most]]
    return ", ".join(f"{name} {value:+.2f}" for name, value in top.items() if abs(value) >= 0.005)


def _wrap(text: str, lead: str = "") -> str:
    return textwrap.fill(text, WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))


def _fit(estimator: str, findings: Findings) -> list[str]:
    facts, restarts, graph = findings.facts, findings.tables["restarts"], findings.graph
    reduction = " after a curved reduction" if facts["curved_reduction"] else ""
    return [
        f"{estimator}: {counted(len(graph.latents), 'latent')}, {counted(graph.lags, 'lag')}",
        _wrap(
            f"Data: {counted(facts['rows'], 'row')} in {counted(facts['sequences'], 'sequence')} "
            f"and {counted(facts['domains'], 'domain')}; {facts['modelled_channels']} of "
            f"{counted(facts['channels'], 'channel')} modelled. The latents explain "
            f"{facts['variance_explained']:.0%} of their variance."
        ),
        _wrap(
            f"Fit: the best of {counted(len(restarts), 'restart')} has the encoder "
            f"'{facts['encoder']}'{reduction}, and a held-out log-likelihood of "
            f"{restarts['held_out'].iloc[0]:.2f} a row."
        ),
    ]


def _latents(findings: Findings) -> list[str]:
    loadings, names = findings.tables["loadings"], findings.graph.latents
    width = max(map(len, names))
    return ["Latents, with their roles and the channels that they move most"] + [
        f"  {name:<{width}}  {role:<11}  {main_channels(loadings[name])}"
        for name, role in zip(names, findings.facts["roles"], strict=True)
    ]


def _edges(findings: Findings) -> list[str]:
    edges = findings.graph.edges
    cross = edges[edges["source"] != edges["target"]]
    lines = [f"Edges: {len(cross)} between latents, {len(edges) - len(cross)} from their own past"]
    for edge in cross.head(EDGES_SHOWN).to_dict("records"):
        lines.append(
            f"  {edge['source']} -> {edge['target']}  lag {edge['lag']}  "
            f"strength {edge['strength']:.2f}  p {edge['p_value']:.0e}"
        )
    if len(cross) > EDGES_SHOWN:
        lines.append(f"  and {len(cross) - EDGES_SHOWN} weaker ones")
    return lines
