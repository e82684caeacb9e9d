"""`undercause monitor`: alarms for a file, or for rows as they arrive."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from inspect import signature
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from undercause.cli.applying import as_domain_flag, in_one_domain, load_model, read_like
from undercause.cli.console import say, show_notes
from undercause.cli.flags import input_files, reading_flags, reading_options
from undercause.cli.outputs import force_flag
from undercause.errors import InputError, printable

if TYPE_CHECKING:
    from undercause.data.container import Data


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("files", nargs=-1, required=True, metavar="FILE...|-")
@click.option("-o", "--out", type=Path, metavar="EVENTS.csv", help="Write each event as it ends.")
@click.option(
    "--false-alarms", default=0.01, show_default=True, help="The share of normal rows that alarm."
)
@click.option("--drift", type=int, metavar="ROWS", help="Follow levels that move so slowly.")
@as_domain_flag
@force_flag
@reading_flags
def monitor(model: Path, files: tuple[str, ...], out: Path | None, **flags: Any) -> None:
    """Say when each alarm begins and ends, what moved first, and which channels moved most.

    MODEL and the files are as in transform. With - for the file, rows are read from standard input
    as they arrive, after a line that names the columns.
    """
    from undercause.cli.tables import appending

    if (live := "-" in files) and len(files) > 1:
        raise InputError("Give either - for standard input, or files, but not both.")
    inputs = [] if live else input_files(files, flags)
    fitted = load_model(model, inputs, out, flags["force"], ".csv")
    watcher = fitted.monitor(flags["false_alarms"], drift=flags["drift"])
    parts = _arriving(fitted, flags) if live else [read_like(fitted, files, flags)]
    begun = ended = alarms = scored = 0

    def tell(*, last: bool) -> None:
        nonlocal begun, ended
        kept, count = watcher._events.kept, watcher._events.count
        new = list(islice(reversed(kept), count - ended))[::-1]
        for place, event in enumerate(
            (table := watcher._table(new)).to_dict("records") if new else ()
        ):
            start, end = (_moment(event, side) for side in ("start", "end"))
            if last or event["end"] < watcher.rows - 1:
                most = f"; {event['channels']} moved most" * bool(event["channels"])
                click.echo(printable(f"Alarm from {start} to {end}: {event['first']} first{most}."))
                write(table.iloc[[place]])
                ended += 1
            elif live and begun < count:
                click.echo(printable(f"Alarm since {start}: {event['first']} first."))
                begun = count

    with ExitStack() as stack:
        write = stack.enter_context(appending(out)) if out else lambda table: None
        try:
            for data in parts:
                for table in watcher._tables(data):
                    alarms, scored = alarms + table["alarm"].sum(), scored + table["alarm"].count()
                    tell(last=False)
        finally:  # Also when Ctrl-C ends a live monitor.
            tell(last=True)
        if not ended:
            write(watcher.events())
    say(f"{alarms:,} of {scored:,} scored rows raised an alarm, in {ended:,} event(s).")
    if flags["drift"] and len(moved := watcher.followed):
        top = moved.iloc[abs(watcher._offsets[watcher._shown]).argsort()[::-1][:3]]
        say(f"Followed most: {', '.join(f'{name} by {by:+.3g}' for name, by in top.items())}.")


def _moment(event: Mapping[Any, Any], side: str) -> str:
    time = event.get(f"{side}_time")
    return f"row {event[side]}" + ("" if time is None else f" ({time})")


def _arriving(fitted: Any, flags: Mapping[str, Any]) -> Iterator["Data"]:
    from undercause.readers import read
    from undercause.readers.live import LiveTable, arriving_lines
    from undercause.readers.options import Options

    model = fitted._fitted()
    if not model.observation.names:
        raise InputError("Frames cannot be read from standard input. Give a video file.")
    inherited, given = reading_options(flags, fitted.read_options_ | {"crop": None})
    defaults = {name: own.default for name, own in signature(read).parameters.items()}
    options = Options.checked(
        **{
            name: own
            for name, own in (defaults | inherited | given).items()
            if hasattr(Options, name)
        }
    )
    table = LiveTable(model.observation.names, model.auxiliary.covariates, options)
    for lines in arriving_lines(sys.stdin.buffer):  # type: ignore[arg-type]
        data = table.rows(lines)
        show_notes(table.notes)
        table.notes.clear()
        if data is not None:
            yield in_one_domain(data, flags)
