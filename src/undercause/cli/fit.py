"""`undercause fit`: from recordings to a model, its latents and its edges."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from undercause.cli.console import say, show_notes
from undercause.cli.estimator_flags import build_estimator, estimator_flags
from undercause.cli.outputs import check_outputs, force_flag, staged
from undercause.cli.reading_flags import input_files, read_files, reading_flags

if TYPE_CHECKING:
    from undercause.data.container import Data
    from undercause.estimators.base import Estimator

RESULTS = ("model.safetensors", "latents.csv", "edges.csv")


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("-o", "--out", type=Path, required=True, metavar="DIR", help="Folder for results.")
@force_flag
@estimator_flags
@reading_flags
def fit(files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Fit a model to recordings, and print its summary.

    Each FILE is a file, a folder or a glob. Writes model.safetensors, latents.csv and edges.csv.
    """
    check_outputs(out, RESULTS, force=force, inputs=input_files(files))
    data = read_files(files, flags)
    fit_and_save(build_estimator(flags), data, out, force=force)


def fit_and_save(model: "Estimator", data: "Data", out: Path | None, *, force: bool) -> None:
    from undercause.cli.tables import write_fit

    model.fit(data)
    show_notes(model.notes_)
    if out is not None:  # Before printing, so that a closed pipe cannot lose the fit.
        with staged(out, force=force) as folder:
            write_fit(model, data, folder)
        say(f"Wrote {', '.join(RESULTS)} to {out}")
    click.echo(model.summary())
