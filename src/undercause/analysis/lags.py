"""Choose the number of lags from what a fit with too many makes use of."""

from dataclasses import replace

import numpy as np
import pandas as pd

from undercause.analysis.evidence import discoveries, mean_and_p
from undercause.analysis.probe import probe
from undercause.data.container import Data
from undercause.data.windows import window_ends
from undercause.fitting.effort import Effort
from undercause.fitting.prepare import Prepared, prepare
from undercause.fitting.progress import Progress
from undercause.fitting.recipes import temporal_recipe
from undercause.fitting.restarts import run_restarts
from undercause.fitting.size import Size

TRIED = (4, 8, 16)


def choose_lags(
    data: Data, shortest: Prepared, n: int, floor: float, effort: Effort, progress: Progress
) -> Size:
    """The longest lag that matters to some latent.

    `shortest` is the data prepared for one lag. More lags are tried while the last one matters.
    """
    enough = max(len(shortest.ends) / 3, 50)
    most = max(
        [1] + [k for k in range(1, TRIED[-1] + 1) if len(window_ends(shortest.runs, k)) >= enough]
    )
    pilot = replace(effort, n_restarts=min(effort.n_restarts or 4, 4))
    for tried in sorted({min(count, most) for count in TRIED}):
        prepared = prepare(data, tried)
        search = run_restarts(prepared, n, temporal_recipe(prepared, effort), pilot, progress)
        best = probe(prepared, search.best)
        # Each lag is shuffled with all longer ones, since in a smooth signal they stand in for it.
        losses = [
            [best.loss_without_source(source, list(range(lag, tried + 1))) for source in range(n)]
            for lag in range(1, tried + 1)
        ]
        strength, p_value = mean_and_p(np.array(losses))
        matters = (discoveries(p_value) & (strength > floor)).any(axis=(1, 2))
        if not matters[-1]:
            break
    lags = int(np.flatnonzero(matters).max(initial=0)) + 1
    table = pd.DataFrame(
        {"strongest_edge": strength.max(axis=(1, 2)), "matters": matters},
        pd.Index(range(1, tried + 1), name="from_lag"),
    )
    note = f"Chose lags={lags}: no edge from further back, up to lag {tried}, passes the tests."
    if matters[-1]:
        note = f"Chose lags={lags}, the most that were tried. Longer lags may matter too."
    return Size(lags, table, note)
