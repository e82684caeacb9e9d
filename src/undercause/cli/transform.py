"""`undercause transform`: the latents of recordings under a saved model."""

from pathlib import Path
from typing import Any

import click

from undercause.cli.applying import load_and_read, model_and_files
from undercause.cli.console import say
from undercause.cli.outputs import staged


@click.command()
@model_and_files("OUT.csv")
def transform(model: Path, files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Write the latents of recordings under a saved model.

    MODEL is a model file, or the folder that fit wrote. Files are read with the options that the
    model was fitted with. A flag overrides one, and an empty value (--domain '') clears it.

    An OUT that ends in .npy gets a bare array of rows by latents, which is far faster to write.
    """
    from undercause.cli.tables import write_latents

    fitted, data = load_and_read(model, files, out, force, flags)
    with staged(out.parent, force=force) as folder:
        write_latents(fitted, data, folder / out.name)
    say(f"Wrote {len(data)} rows to {out}")
