"""`undercause forecast`: continue a recording under a saved model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from undercause.cli.applying import as_domain_flag, load_and_read, model_and_files
from undercause.cli.console import say
from undercause.cli.outputs import staged
from undercause.errors import InputError

if TYPE_CHECKING:
    from undercause.data.container import Data

INTERVAL = {"q05": 0.05, "q95": 0.95}


def _held(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name.strip() or text, float(value)
    except ValueError:
        raise ValueError(f"{text!r} is not a latent and a number, as in z2=1.5.") from None


@click.command()
@click.option("--steps", type=click.IntRange(1), required=True, help="How far to look ahead.")
@click.option("--do", type=_held, multiple=True, metavar="z2=1.5", help="Hold a latent at a value.")
@click.option("--samples", type=click.IntRange(1), default=200, help="How many futures to draw.")
@click.option(
    "--seed", type=click.IntRange(0), default=0, help="Decides the futures that are drawn."
)
@as_domain_flag
@model_and_files("OUT.csv")
def forecast(model: Path, files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Continue the last sequence, and write each channel's mean and 90% interval at each step.

    MODEL and the files are as in transform. For a model with covariates, end the file with a row
    for each step that has the covariates and leaves the channels empty.
    """
    import numpy as np
    import pandas as pd

    from undercause.cli.tables import write_csv

    fitted, data = load_and_read(model, files, out, force, flags)
    if not hasattr(fitted, "forecast"):
        raise InputError(f"{model} is a SuaVE model, whose rows are not in time. Fit TDRL instead.")
    steps = flags["steps"]
    history, covariates = _split(data, steps)
    result = fitted.forecast(
        history,
        steps,
        covariates=covariates,
        do=dict(flags["do"]),
        n_samples=flags["samples"],
        random_state=flags["seed"],
    )
    parts = [pd.DataFrame({"step": np.arange(1, steps + 1)})]
    if history.times is not None and history.times.dtype.kind in "Mfi" and len(history) > 1:
        gaps = np.sort(np.diff(history.times[-100:]))
        parts[0]["time"] = history.times[-1] + gaps[len(gaps) // 2] * np.arange(1, steps + 1)
    parts.append(pd.DataFrame(result.mean, columns=result.channels))
    for name, q in INTERVAL.items():
        parts.append(
            pd.DataFrame(result.quantile(q), columns=result.channels).add_suffix(f"_{name}")
        )
    table = pd.concat(parts, axis=1)
    table.columns = pd.Index(
        [
            f"{n}_" if again else n
            for n, again in zip(table, table.columns.duplicated("last"), strict=True)
        ]
    )
    with staged(out.parent, force=force) as folder:
        write_csv(table, folder / out.name)
    say(f"Wrote {steps} steps to {out}")


def _split(data: "Data", steps: int) -> tuple["Data", Any]:
    """The history, and the covariates for it and for the steps that follow."""
    import numpy as np
    import pandas as pd

    if data.covariates is None:
        return data, None
    count = int(np.flatnonzero(~np.isnan(data.values).all(axis=1))[-1]) + 1
    if len(data) - count < steps:
        raise InputError(
            f"The model needs covariates for the {steps} steps ahead. End the file with that many "
            f"rows that have the covariates and no channels; it has {len(data) - count}."
        )
    covariates = pd.DataFrame(data.covariates[: count + steps], columns=data.covariate_names)
    return data._take(np.arange(count)), covariates
