"""`undercause score`: each row's surprise under a saved model, with alarms."""

from pathlib import Path
from typing import Any

import click

from undercause.cli.applying import as_domain_flag, load_and_read, model_and_files
from undercause.cli.console import say
from undercause.cli.outputs import staged


@click.command()
@as_domain_flag
@click.option(
    "--false-alarms", default=0.01, show_default=True, help="The share of normal rows that alarm."
)
@model_and_files("OUT.csv")
def score(
    model: Path, files: tuple[str, ...], out: Path, force: bool, false_alarms: float, **flags: Any
) -> None:
    """Write each row's surprise, an alarm, and the latent and channels most responsible.

    MODEL and the files are as in transform.
    """
    from undercause.cli.tables import write_rows

    fitted, data = load_and_read(model, files, out, force, flags)
    table = fitted.faults(data, false_alarms=false_alarms)
    with staged(out.parent, force=force) as folder:
        write_rows(table, data, folder / out.name)
    say(f"Wrote {len(data)} rows to {out}")
    alarms = table[table["alarm"]]
    click.echo(f"{len(alarms):,} of {table['surprise'].count():,} scored rows raise an alarm.")
    if len(alarms) and data.is_video:
        click.echo(f"Most often responsible: {alarms['latent'].mode().iloc[0]}.")
    elif len(alarms):
        latent, channels = alarms.value_counts(["latent", "channels"]).index[0]
        click.echo(f"Most often responsible: {latent}, with the channels {channels}.")
