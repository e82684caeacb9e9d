"""Calibration: do the verdicts, edges, roles and sizes deserve belief?"""

from collections.abc import Iterable
from typing import Any

import click
import numpy as np
import pandas as pd

import undercause as uc
from benchmarks import experiments, imperfect, noisy, regimes
from benchmarks.common import timed_fit
from benchmarks.problems import PROBLEMS
from benchmarks.runner import RESULTS, results
from benchmarks.trust_problems import IMPOSSIBLE, WELL_POSED, Drawn, draw

SLOW_SEEDS = 5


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


def imperfect_table(names: Iterable[str], seeds: range, fresh: bool) -> pd.DataFrame:
    """Problems that break the papers' assumptions: mean scores, and sums of the counts."""
    tables = {name: pd.DataFrame(results(name, PROBLEMS[name], seeds, fresh)) for name in names}
    figures = pd.concat(tables).drop(columns=["stride", "peak_mb"], errors="ignore")
    means = ("mcc", "ceiling", "row_mcc", "fastica_mcc", "pair_f1", "filled_rmse", "seconds")
    means += ("score", "accuracy", "hmm", "reliability", "regimes")
    means += ("mpc", "fastica_mpc", "shd", "targets_right", "ranked_first", "shift_first")
    return figures.groupby(level=0, sort=False).agg(
        {c: "mean" if c in means else "sum" for c in figures}
    )


@click.command()
@click.option("--seeds", default=40, show_default=True, help="How many problems to draw.")
@click.option("--first-seed", default=240, show_default=True, help="Lower ones are for tuning.")
@click.option("--imperfect-seeds", default=8, show_default=True, help="For each such problem.")
@click.option("--fresh", is_flag=True, help="Fit again what has a saved result.")
def main(seeds: int, first_seed: int, imperfect_seeds: int, fresh: bool) -> None:
    """Fit problems drawn at random, and compare what the diagnosis says with the truth."""
    saved = results("trust", measure, range(first_seed, first_seed + seeds), fresh)
    problems = pd.DataFrame(saved)
    latents = pd.DataFrame([row | {"kind": p["kind"]} for p in saved for row in p["latents"]])
    by_kind = pd.crosstab(latents["kind"], latents["verdict"])
    identified = latents[latents["verdict"] == "identified"]
    by_kind["wrongly_identified"] = (
        (identified["correlation"] < 0.9).groupby(identified["kind"]).sum()
    )
    by_kind["correlation"] = latents.groupby("kind")["correlation"].mean()
    click.echo(by_kind.fillna(0).round(3).to_string())

    well, posed = (table[table["kind"].isin(WELL_POSED)] for table in (latents, problems))
    impossible = latents[latents["kind"].isin(IMPOSSIBLE)]
    shares = {
        "identified, with correlation 0.9": (
            (identified["correlation"] >= 0.9).sum(),
            len(identified),
        ),
        "well-posed, identified": ((well["verdict"] == "identified").sum(), len(well)),
        "impossible, identified": ((impossible["verdict"] == "identified").sum(), len(impossible)),
        "found edges, false": ((posed["found"] - posed["both"]).sum(), posed["found"].sum()),
        "true edges, found": (posed["both"].sum(), posed["true"].sum()),
        "roles right": (well["role_right"].sum(), len(well)),
        "sizes right": (posed["size_right"].sum(), len(posed)),
    }
    for name, (count, total) in shares.items():
        click.echo(f"{name:<34} {count:4.0f} of {total:4.0f}  {count / max(total, 1):6.1%}")
    click.echo(
        f"most edges where there are none    {posed['found'][posed['true'] == 0].max():4.0f}"
    )
    fewer = min(imperfect_seeds, SLOW_SEEDS)
    for module, count in (
        (experiments, fewer),
        (imperfect, imperfect_seeds),
        (noisy, fewer),
        (regimes, fewer),
    ):
        table = imperfect_table(module.SIMULATORS, range(400, 400 + count), fresh)
        click.echo(table.round(3).to_string())


if __name__ == "__main__":
    from benchmarks.trust import main as importable_main  # The worker looks `measure` up by name.

    importable_main()
