"""Calibration: do the verdicts, edges, roles and sizes deserve belief?"""

from typing import Any

import click
import numpy as np
import pandas as pd

import undercause as uc
from benchmarks.common import timed_fit
from benchmarks.runner import RESULTS, results
from benchmarks.trust_problems import IMPOSSIBLE, WELL_POSED, Drawn, draw


def measure(seed: int) -> dict[str, Any]:
    problem = draw(seed)
    model, n = problem.estimator, problem.latents.shape[1]
    figures = {"kind": problem.kind, "seconds": timed_fit(model, problem.data)}
    model.save(RESULTS / f"trust.{seed}.safetensors")
    partner, correlations = uc.metrics.match(problem.latents, model.transform(problem.data))
    latents = model.diagnosis_.latents.iloc[partner].drop(columns="reason")
    figures |= {"options": problem.options, "rows": len(problem.data)}
    if problem.kind in WELL_POSED:
        cross = ~np.eye(n, dtype=bool)
        found = model.graph_.adjacency[:, partner][:, :, partner] & cross
        true = problem.adjacency & cross
        figures |= {"found": found.sum(), "true": true.sum(), "both": (found & true).sum()}
        figures["size_right"] = _chosen_size(problem) == n
        latents["role_right"] = latents["role"] == list(problem.roles)
    return figures | {"latents": latents.assign(correlation=correlations).to_dict("records")}


def _chosen_size(problem: Drawn) -> int:
    """The size that `n_latents="auto"` gives, without the fit that would follow."""
    from undercause.training.progress import Progress
    from undercause.training.size import choose_size

    method = problem.estimator._method()
    prepared = method.prepare(problem.data)
    return choose_size(prepared, method.recipe(prepared), method.settings, Progress(False)).number


def _latents(saved: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame([row | {"kind": p["kind"]} for p in saved for row in p["latents"]])


def shares(saved: list[dict[str, Any]]) -> dict[str, tuple[int, int]]:
    """Each is a count and its total."""
    latents, problems = _latents(saved), pd.DataFrame(saved)
    identified = latents["verdict"] == "identified"
    well, posed = latents["kind"].isin(WELL_POSED), problems[problems["kind"].isin(WELL_POSED)]
    found, both, true = (int(posed[name].sum()) for name in ("found", "both", "true"))

    def share(marks: pd.Series) -> tuple[int, int]:
        return int(marks.sum()), len(marks)

    return {
        "`identified` latents that correlate 0.9 or more with the truth": share(
            latents["correlation"][identified] >= 0.9
        ),
        "Latents of well-posed problems that are `identified`": share(identified[well]),
        "`identified` under Gaussian noise, shuffled time or shuffled labels": share(
            identified[latents["kind"].isin(IMPOSSIBLE)]
        ),
        "Edges between latents that are false, on well-posed problems": (found - both, found),
        "True edges that are found": (both, true),
        "Problems without edges in which one is found": share(
            posed.query("true == 0")["found"] > 0
        ),
        "Roles that are right": share(latents["role_right"][well]),
        "Numbers of latents that are right": share(posed["size_right"]),
    }


@click.command()
@click.option("--seeds", default=40, show_default=True, help="How many problems to draw.")
@click.option("--first-seed", default=240, show_default=True, help="Lower ones are for tuning.")
@click.option("--fresh", is_flag=True, help="Fit again what has a saved result.")
def main(seeds: int, first_seed: int, fresh: bool) -> None:
    """Fit problems drawn at random, and compare what the diagnosis says with the truth."""
    saved = results("trust", measure, range(first_seed, first_seed + seeds), fresh)
    latents = _latents(saved)
    by_kind = pd.crosstab(latents["kind"], latents["verdict"])
    wrong = (latents["verdict"] == "identified") & (latents["correlation"] < 0.9)
    by_kind["wrongly_identified"] = wrong.groupby(latents["kind"]).sum()
    by_kind["correlation"] = latents.groupby("kind")["correlation"].mean()
    click.echo(by_kind.round(3).to_string())
    for name, (count, total) in shares(saved).items():
        click.echo(f"{name:<70} {count:4} of {total:4}  {count / max(total, 1):6.1%}")


if __name__ == "__main__":
    from benchmarks.trust import main as importable_main  # The worker looks `measure` up by name.

    importable_main()
