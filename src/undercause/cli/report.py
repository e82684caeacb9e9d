"""`undercause report`: a saved model and some recordings as one page."""

from pathlib import Path
from typing import Any

import click

from undercause.cli.applying import load_and_read, model_and_files
from undercause.cli.console import say
from undercause.cli.outputs import staged


@click.command()
@model_and_files("OUT.html")
def report(model: Path, files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Write one offline page on a saved model and recordings.

    MODEL is a model file, or the folder that fit wrote. The verdicts and the graph are the model's;
    the latents and the checks of fit are those of these files, which are read as in transform.
    """
    fitted, data = load_and_read(model, files, out, force, flags)
    with staged(out.parent, force=force) as folder:
        fitted.report(folder / out.name, data)
    say(f"Wrote {out}")
