"""Find the files that the user means, and give each a short label."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from undercause.errors import InputError, listing
from undercause.readers.formats import READERS, reader_for, unpacked_name

PathLike = str | os.PathLike[str]

# What lies beside recordings, and the lock file of a workbook that is open.
_NO_DATA = re.compile(r"(?:readme|licen[cs]e|copying|changelog)\.txt|~\$.*", re.IGNORECASE)


def natural_key(path: PathLike) -> list[str | int]:
    """A sort key that puts `trial2` before `trial10`."""
    pieces = re.split(r"([0-9]+)", os.fspath(path).casefold())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]


def find_files(paths: PathLike | Iterable[PathLike]) -> tuple[list[Path], list[str]]:
    """The files, and notes on those left out. Folders and globs expand in natural order."""
    entries = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not entries:
        raise InputError("The list of paths is empty. Give at least one file.")
    files: dict[Path, Path] = {}
    notes: list[str] = []
    for entry in entries:
        if not isinstance(entry, str | os.PathLike) or not os.fspath(entry):
            raise InputError(
                "read takes a file, a folder, a glob or a list of them. Data that is already in "
                "memory goes straight to fit."
            )
        for path in _expand(Path(os.path.expanduser(entry)), notes):
            if path.resolve() in files:
                notes.append(f"{path} was given more than once, and is read once.")
            files.setdefault(path.resolve(), path)
    return list(files.values()), notes


def file_labels(files: list[Path]) -> list[str]:
    """Each file's name without its ending, or as much more of its path as tells it apart."""
    labels = [unpacked_name(path).stem for path in files]
    if len(set(labels)) == len(files):
        return labels
    whole = [Path(os.path.abspath(path)) for path in files]
    relative = [path.relative_to(os.path.commonpath(whole)) for path in whole]
    labels = [path.with_suffix("").as_posix() for path in relative]
    return labels if len(set(labels)) == len(files) else [path.as_posix() for path in relative]


def _expand(path: Path, notes: list[str]) -> list[Path]:
    if path.is_dir():
        found = [item for item in path.iterdir() if not item.name.startswith(".")]
    elif path.exists():
        return [path]
    elif glob.has_magic(str(path)):
        found = [Path(item) for item in glob.glob(str(path), recursive=True)]
        if not found:
            raise InputError(f"No file matches {path}. Check the folder and the pattern.")
    else:
        raise InputError(f"{path} does not exist. Check the name and the working directory.")
    found = sorted((item for item in found if item.is_file()), key=lambda p: (natural_key(p), p))
    usable = [item for item in found if reader_for(item) and not _NO_DATA.fullmatch(item.name)]
    if not usable:
        raise InputError(
            f"{path} has no file that ends in {', '.join(READERS)}. To reach into folders below "
            "it, use a glob such as 'folder/**/*.csv'."
        )
    if others := sorted({item.name for item in set(found) - set(usable)}):
        notes.append(f"{path}: left out {listing(others)}, as not a recording in a known format.")
    return usable
