"""Match the names that a user types with a file's columns."""

from difflib import get_close_matches
from fnmatch import fnmatchcase

from undercause.data.checks import folded
from undercause.errors import InputError, listing


class NoColumnError(InputError):
    """An option names a column that the file lacks."""

    option = ""
    name = ""


def matches(columns: list[str], name: str) -> list[str]:
    """The column of this name; else those alike but for case and spacing, or that fit a `*`."""
    if name in columns:
        return [name]
    key = folded(name)
    alike = [column for column in columns if folded(column) == key]
    if alike or "*" not in name:
        return alike
    return [column for column in columns if fnmatchcase(folded(column), key.replace("[", "[[]"))]


def no_column(place: object, columns: list[str], name: str, option: str) -> NoColumnError:
    close = matches(columns, name) or get_close_matches(name, columns, n=1)
    close = close or matches(columns, f"*{name}*")
    remedy = f"Did you mean {listing(close)}?" if close else f"Choose from {listing(columns, 20)}."
    error = NoColumnError(f"{place} has no column {name!r}, which {option}= asks for. {remedy}")
    error.option, error.name = option, name
    return error
