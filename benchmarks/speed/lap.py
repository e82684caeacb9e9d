"""One new process's fits and counterfactual, as JSON. It must also run on the first release."""

import json
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import undercause as uc

MOVED_ROWS = 10_000


def _seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def lap(seed: int, sizes: dict[str, Any], settings: dict[str, Any]) -> dict[str, float]:
    truth = uc.datasets.simulate("trajectories", random_state=seed, **sizes)
    model = uc.TDRL(truth.latents.shape[1], random_state=seed, verbose=False, **settings)
    figures = {name: _seconds(lambda: model.fit(truth.data)) for name in ("first", "compiled")}
    recording = truth.data.values[:MOVED_ROWS]  # As one sequence, which is the slowest case.
    busiest = model.graph_.latents[model.graph_.adjacency.sum(axis=(0, 2)).argmax()]
    seconds = _seconds(lambda: model.counterfactual(recording, {busiest: 0.5}))
    mcc = uc.metrics.mcc(truth.latents, model.transform(truth.data))
    return figures | {"rows_a_second": len(recording) / seconds, "mcc": float(mcc)}


if __name__ == "__main__":
    warnings.simplefilter("ignore", uc.UndercauseWarning)
    print(json.dumps(lap(*json.loads(sys.argv[1]))))
