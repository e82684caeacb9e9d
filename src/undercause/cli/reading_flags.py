"""A flag for each argument of `read`, shared by the commands that take files."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from undercause.cli.console import show_notes
from undercause.errors import InputError

if TYPE_CHECKING:
    from undercause.data.container import Data

F = TypeVar("F", bound=Callable[..., Any])

_LISTS = {
    "time": "Column(s) that give each row's time.",
    "sequence": "Column(s) that tell the sequences within a file apart.",
    "domain": "Column(s) that give the domain, or 'file' to make each file one.",
    "covariates": "Columns that are side variables, such as actions.",
    "columns": "The channels to keep.  [default: every other numeric column]",
    "exclude": "Columns to leave out.",
    "missing": "Further codes for a missing cell, such as -200.",
}
_FLAGS = [
    *(
        click.option(f"--{name}", multiple=True, metavar="A[,B]", help=text)
        for name, text in _LISTS.items()
    ),
    click.option("--transpose/--no-transpose", default=None, help="Time runs across the file."),
    click.option(
        "--downsample", type=click.IntRange(min=1), metavar="K", help="Filter, keep one row in K."
    ),
    click.option("--variable", metavar="NAME", help="The array to take from a file of several."),
]
NAMES = (*_LISTS, "transpose", "downsample", "variable")


def reading_flags(command: F) -> F:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


def input_files(files: Sequence[str]) -> list[Path]:
    """The files that `read_files` will read, without opening them."""
    from undercause.readers.paths import find_files

    return find_files(files)[0]


def read_files(
    files: Sequence[str], flags: Mapping[str, Any], remembered: Mapping[str, Any] | None = None
) -> "Data":
    """Read with the options that a model remembers, overridden by any flags, and show the notes."""
    from undercause.readers import read
    from undercause.readers.paths import natural_key

    given = {name: flags[name] for name in NAMES if flags[name] not in (None, ())}
    for name in given.keys() & _LISTS.keys():
        given[name] = [item for value in given[name] for item in value.split(",") if item.strip()]
    inherited = {name: value for name, value in (remembered or {}).items() if name not in given}
    if unknown := inherited.keys() - NAMES:
        raise InputError(
            f"The model was fitted with reading options that this version lacks "
            f"({', '.join(sorted(unknown))}). Upgrade undercause."
        )
    try:
        # The shell expands a pattern to 1, 10, 2; sorting gives what a quoted pattern would.
        data = read(sorted(files, key=natural_key), **inherited, **given)
    except InputError as error:
        for name in inherited.keys() & _LISTS.keys():
            if f"which {name}= asks for" in str(error):
                error.add_note(f"The model remembers this option; --{name} '' clears it.")
        raise
    show_notes(data.notes)
    return data
