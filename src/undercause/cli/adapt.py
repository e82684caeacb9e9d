"""`undercause adapt`: teach a saved model one more domain."""

from pathlib import Path
from typing import Any

import click

from undercause.cli.applying import load_and_read, model_and_files
from undercause.cli.console import say
from undercause.cli.outputs import staged


@click.command()
@click.option("--as-domain", metavar="LABEL", required=True, help="The new domain's name.")
@model_and_files("NEW_MODEL")
def adapt(model: Path, files: tuple[str, ...], out: Path, force: bool, **flags: Any) -> None:
    """Learn a new domain from a few rows, and save a model that knows it too.

    MODEL and the files are as in transform. Only the new domain's parameters are fitted.
    """
    fitted, data = load_and_read(model, files, out, force, flags)
    adapted = fitted.adapt(data, domain=flags["as_domain"])
    with staged(out.parent, force=force) as folder:
        adapted.save(folder / out.name)
    say(f"Wrote {out}")
    moved = adapted.diagnosis_.changes.iloc[-1]
    click.echo("How far each mechanism is from the average domain's, in units of its noise:")
    click.echo(moved.to_string(float_format="{:.2f}".format))
