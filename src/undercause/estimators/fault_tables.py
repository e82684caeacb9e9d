"""The table of `faults`, a chunk of rows at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from undercause.analysis.findings import Findings
from undercause.data.container import Data
from undercause.errors import InputError
from undercause.estimators import arguments
from undercause.model import faults
from undercause.model.fitted import Model
from undercause.model.sides import UNKNOWN
from undercause.model.stream import Block, Stream

CHANNELS_NAMED = 3


def fault_tables(
    model: Model, findings: Findings, data: Data, false_alarms: float
) -> Iterator[pd.DataFrame]:
    if not 0 < arguments.floor("false_alarms", false_alarms, 0.01) < 1:
        raise InputError(f"false_alarms={false_alarms!r} must be a share between 0 and 1.")
    level = faults.threshold(findings.facts["normal"]["surprise"], false_alarms)
    stream = Stream(model, data)
    # A run's likeliest domain depends on all of its rows, so that takes a pass of its own.
    guesses = stream.likeliest_domains() if model.sides.leaves_unknown(data.domains) else None
    for block in stream.blocks():
        domains = block.rows.domains
        if guesses is not None:
            domains = np.where(domains == UNKNOWN, guesses[block.start : block.own.stop], domains)
        table = _table(model, findings, block, domains)
        if model.frames is not None:  # The codes mean nothing to the user.
            table = table.drop(columns="channels")
        table.insert(1, "threshold", level)
        table.insert(2, "alarm", table["surprise"] > level)
        yield table


def _table(model: Model, findings: Findings, block: Block, domains: np.ndarray) -> pd.DataFrame:
    normal, terms = findings.facts["normal"], model.terms(block.rows, block.ends)
    errors, rest = faults.prediction_errors(model, block.rows._replace(domains=domains), block.ends)
    excess = normal["log_prob"][:, None] - np.vstack([terms.latents, rest])
    # The leftover has many directions, so its excess is weighed against its wider spread.
    excess[-1] = excess[-1] / np.sqrt(len(model.leftover_range[0])) if model.leftover else -np.inf
    worst = np.argsort(-np.abs(errors / normal["error"]), axis=1)[:, :CHANNELS_NAMED]
    names = np.array(model.channels.names, dtype=object)[model.channels.kept]
    culprits = np.array([*findings.graph.latents, "leftover"])[excess.argmax(axis=0)]
    columns = {
        "surprise": pd.Series(-terms.total),
        "latent": pd.Series(culprits, dtype=str),
        "channels": pd.Series(list(map(", ".join, names[worst])), dtype=str),
    }
    table = pd.DataFrame(columns).set_axis(block.places)
    return table.reindex(range(block.own.start, block.own.stop))
