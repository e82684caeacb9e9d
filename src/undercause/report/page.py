"""The report as one HTML file, and its short form for notebooks."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup

from undercause import __version__
from undercause.data.container import Data
from undercause.data.subsample import subsample_of
from undercause.diagnostics.findings import Findings
from undercause.errors import DataWarning, printable
from undercause.report import (
    checks,
    diagram,
    differences,
    grids,
    maps,
    outlook,
    regimes,
    subject,
    sweeps,
    traces,
    words,
)
from undercause.report.chart import WIDE, Chart, as_uri, band_colour
from undercause.report.words import (
    counted,
    frame_size,
    headline,
    is_halved,
    main_channels,
    measure,
    noise_shares,
    regime_sentences,
    reliable,
    sensors,
    skill,
    wandering,
)

PHONE = 3.7  # inches
PIXELS = 96  # to an inch
EDGES_MOST = 200
CHANNELS_NAMED = 5


class Image(NamedTuple):
    """`narrow` is drawn again for a phone, where shrinking a wide picture would blur its text."""

    uri: str
    narrow: str | None
    width: int
    title: str


def page(model: subject.Fitted, data: Data) -> str:
    findings = subject.findings_of(model)
    if not subject.in_time(model):  # Quantiles need their rows at once, and a sample's will do.
        data = subsample_of(data).data
    with _noted() as doubts:
        latents, noise = subject.latents_of(model, data), subject.innovations_of(model, data)
        bands = subject.regimes_of(model, data)
        compared = subject.comparison_of(model, data, differences.DOMAINS_MOST)
        timed = subject.in_time(model)
        alarms = subject.alarms_of(model, data) if timed else None
        preview = subject.preview_of(model, latents, data) if timed else None
    charts = _charts_of_fit(model)
    if alarms:
        charts["alarms"] = outlook.alarms(alarms, data)
    if preview:
        charts["forecast"] = outlook.forecast(preview, data)
    if compared:
        charts["differences"] = differences.differences(compared[1])
    length = traces.CLOSE_UP * findings.recording.stride
    close_up = traces.close_up(latents, data, length)
    faint = list(latents.columns.difference(reliable(findings))) if is_halved(findings) else []
    if subject.in_time(model):
        charts["latents"] = traces.over_time(latents, data, faint=faint, regimes=bands)
        if (power := maps.spectra(latents, data, faint)) is not None:
            charts["spectra"] = power
        if len(data) > 2 * length and close_up.stop - close_up.start >= checks.FEWEST_ROWS:
            charts["close_up"] = traces.over_time(latents, data, close_up, faint, bands)
    else:
        charts["latents"] = traces.by_domain(latents, subject.domains_of(model, data))
    if len(noise.rows) >= checks.FEWEST_ROWS:
        charts["distribution"] = checks.distribution(noise)
        if len(noise.names) > 1:
            charts["dependence"] = checks.dependence(noise)
        if subject.in_time(model):
            charts["memory"] = checks.memory(noise)
    strips = {}
    if frame_size(findings):
        z = latents.to_numpy()
        both = {
            "sweeps": sweeps.sweeps(model, z),
            "rebuilt": sweeps.reconstructions(model, data, z),
        }
        strips = {name: (found, sweeps.as_uris(found)) for name, found in both.items() if found}
    return _template("page.html").render(
        _context(model, charts),
        rows=len(data),
        baseline=compared and compared[0],
        alarms=alarms,
        wandering=wandering(findings),
        skill=skill(findings),
        close_up=close_up,
        faint=faint,
        checked_rows=len(noise.rows),
        meanings={} if strips else _meanings(findings),
        strips=strips,
        notes=findings.notes,
        new_notes=[note for note in data.notes + doubts if note not in findings.notes],
        reading={
            n: Path(v).name if n == "frame_table" else v
            for n, v in findings.recording.read_options.items()
        },
        settings=model.get_params() | {"random_state": findings.seed},
        version=__version__,
    )


def card(model: subject.Fitted) -> str:
    """A fragment of HTML with the verdicts and the graph, which needs no data."""
    findings = subject.findings_of(model)
    names = () if frame_size(findings) else findings.graph.latents
    linked = len(words.cross_edges(findings)) > 0
    return _template("card.html").render(
        _context(model, {"diagram": diagram.diagram(findings)} if linked else {}),
        channels={name: main_channels(findings.loadings[name]) for name in names},
    )


@contextmanager
def _noted() -> Iterator[list[str]]:
    """Keep the warnings on the data for the page too, since its reader may not be its writer."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        yield notes
    # A warning on all rows comes again on the sample of them, with other counts.
    first = {re.sub(r"[\d,]+", "", str(warning.message)): warning for warning in reversed(caught)}
    for warning in reversed(first.values()):
        warnings.warn(warning.message, stacklevel=5)
        if warning.category is DataWarning:
            notes.append(str(warning.message))


def _charts_of_fit(model: subject.Fitted) -> dict[str, Chart]:
    findings, fitted = subject.findings_of(model), model._fitted()
    graph = findings.graph
    linked = len(words.cross_edges(findings)) > 0
    charts = {"diagram": diagram.diagram(findings)} if linked else {}
    if (placed := maps.maps(findings, fitted.observation.channels)) is not None:
        charts["maps"] = placed
    if findings.encoder != "none" and not frame_size(findings):
        charts["loadings"] = grids.loadings(findings)
    if len(shares := noise_shares(findings)):
        charts["noise"] = checks.sensor_noise(shares[: grids.CHANNELS_MOST])
    if findings.history["restart"].duplicated().any():  # A closed form has no curve.
        charts["training"] = checks.training(findings)
    if len(graph.latents) > 2 and linked:
        charts["matrix"] = diagram.matrix(findings)
    if len(findings.diagnosis.changes) > 1:
        charts["changes"] = grids.changes(findings)
    if fitted.prior.weights is not None and len(graph.edges):
        charts["weights"] = grids.weights(graph, fitted.auxiliary.domains, fitted.prior.weights)
    if findings.regimes:
        charts["transitions"] = regimes.transitions(findings.regimes)
        if len(regimes.edges_by_regime(findings)):
            charts["regime_edges"] = regimes.edges(findings)
    draws = (checks.size_evidence, checks.lag_evidence, checks.regime_evidence)
    for name, draw in zip(("n_latents", "lags", "regimes"), draws, strict=True):
        if (evidence := findings.evidence(name)) is not None:
            charts[draw.__name__] = draw(evidence, findings.choices[name].number)
    return charts


def _context(model: subject.Fitted, charts: dict[str, Chart]) -> dict[str, Any]:
    findings = subject.findings_of(model)
    table, edges = findings.diagnosis.latents, findings.graph.edges
    cross = edges[edges["source"] != edges["target"]]
    return {
        "estimator": type(model).__name__,
        "headline": headline(findings),
        "halved": is_halved(findings),
        "noun": "channel" if findings.encoder == "none" else "latent",
        "found": words.found(findings),
        "uses": words.uses(findings),
        "other_uses": words.other_uses(findings),
        "why": words.reasons(findings, model._method_type.doubts),
        "nothing_to_do": words.nothing_to_do(findings),
        "advice": [
            (own.text, own.refits and words.call(model, own)) for own in findings.diagnosis.advice
        ],
        "sensors": sensors(findings),
        "latents": table.to_dict("index"),
        "lags": findings.graph.lags,
        "findings": findings,
        "recording": findings.recording,
        "in_time": subject.in_time(model),
        "frame_size": (frame_size(findings) or "").replace(" x ", " × "),
        "measure": measure(findings),
        "restarts": findings.restarts,
        "domains": findings.n_domains,
        "conditions": "regimes" + " and domains" * (findings.n_domains > 1)
        if findings.regimes
        else "domains",
        "regime_sentences": regime_sentences(findings),
        "band_colour": band_colour,
        "edges": edges.head(EDGES_MOST).to_dict("records"),
        "edge_count": len(edges),
        "cross_count": len(cross),
        "trusted_count": int(cross["trusted"].sum()),
        "open_count": int((~cross["oriented"] & (cross["lag"] == 0)).sum()),
        "changing_count": int(edges["changes"].sum()),
        "pair_count": len(cross.drop_duplicates(["source", "target"])),
        "most": {
            "maps": maps.PANELS_MOST,
            "arrows": diagram.ARROWS_MOST,
            "channels": grids.CHANNELS_MOST,
            "domains": grids.DOMAINS_MOST,
            "regime_edges": regimes.EDGES_MOST,
            "compared": differences.DOMAINS_MOST,
            "weights": grids.WEIGHTS_MOST,
        },
        "images": {name: _image(chart) for name, chart in charts.items()},
    }


def _image(chart: Chart) -> Image:
    narrow = as_uri(chart, PHONE) if chart.width == WIDE else None
    return Image(as_uri(chart), narrow, round(PIXELS * chart.width), chart.title)


def _meanings(findings: Findings) -> dict[str, list[tuple[str, float, float]]]:
    """Each latent's main channels, with their loadings and a bar's length on one common scale."""
    table = findings.loadings
    top = max(abs(table.to_numpy()).max(), 1e-12)
    meanings = {}
    for name in findings.graph.latents:
        main = table[name].sort_values(key=abs, ascending=False, kind="stable")[:CHANNELS_NAMED]
        meanings[name] = [(str(c), v, abs(v) / top) for c, v in main.items() if abs(v) >= 0.005]
    return meanings


def _shown(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(str(value))


def _number(value: float, form: str = ".2f") -> str:
    return "–" if pd.isna(value) else format(value, form).replace("-", "−")


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("undercause.report"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, number=_number)
    return environment.get_template(name)
