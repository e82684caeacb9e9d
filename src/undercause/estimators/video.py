"""What a fit of video does before and after the fit of its frames' codes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from undercause.analysis.findings import Findings
from undercause.data.container import Data
from undercause.data.pixels import batches, complete
from undercause.data.windows import spread
from undercause.errors import InputError
from undercause.fitting.effort import Effort
from undercause.fitting.frames import chart_of, refined
from undercause.fitting.progress import Progress
from undercause.fitting.size import Size
from undercause.model.fitted import Model
from undercause.model.frames import Frames

SAMPLE_FRAMES, SAMPLE_CELLS = 200, 2**25
POORLY_REBUILT = 0.5


def reduce_frames(
    data: Data, n_latents: int | None, lags: int, effort: Effort, progress: Progress
) -> tuple[Frames, Size]:
    """For `method="elbo"` the chart alone serves, until the paper's networks take its place."""
    if effort.mixing == "none":
        raise InputError("mixing='none' would make each pixel a latent. Leave it out for video.")
    chart = chart_of(data, n_latents, lags, progress)
    if effort.method == "elbo":
        rough = Frames(chart.pixels, chart.basis, chart.linear_map.dot, None, chart.size.number)
        return rough, chart.size
    return refined(chart, effort.max_steps, progress), chart.size


def in_pixels(model: Model, findings: Findings, data: Data, size: Size) -> Findings:
    """The findings, with what they say of the codes said of the frames."""
    shape = data.values.shape[1:]
    count = int(np.clip(SAMPLE_CELLS // np.prod(shape), 8, SAMPLE_FRAMES))
    frames = data.values[spread(np.flatnonzero(complete(data.values)), count)]
    z = model.encode(model.values_of(Data(frames)))
    spreads, errors, moves = np.zeros(shape), 0.0, np.zeros((model.n_latents, *shape))
    mean = frames.mean(axis=0)
    for part in batches(len(z), shape):
        spreads += ((frames[part] - mean) ** 2).sum(axis=0)
        errors += float(((frames[part] - model.decode(z[part])) ** 2).sum(dtype=float))
        for move, half in zip(moves, np.eye(model.n_latents) / 2, strict=True):
            move += (model.decode(z[part] + half) - model.decode(z[part] - half)).sum(axis=0)
    explained = 1 - errors / max(spreads.sum(), 1e-30)
    moves /= len(z) * np.sqrt(max(spreads.max() / len(z), 1e-30))
    loadings = pd.DataFrame(moves.reshape(len(moves), -1).T, columns=list(findings.graph.latents))
    tables = findings.tables | {"loadings": loadings.rename_axis("pixel")}
    if size.evidence is not None:
        tables["size_evidence"] = size.evidence
    facts = findings.facts | {
        "frame_shape": list(shape),
        "pixel_range": [float(frames.min()), float(frames.max())],
        "variance_explained": explained,
        "choices": [size.note] * bool(size.note) + findings.facts["choices"],
    }
    notes = list(findings.notes)
    if explained < POORLY_REBUILT:
        notes.append(
            f"The latents rebuild only {max(explained, 0):.0%} of what differs between frames. "
            "The rest is noise, or things that no latent covers: look at the rebuilt frames."
        )
    return replace(findings, tables=tables, facts=facts, notes=notes)
