"""Write results so that nothing is lost: no overwriting unasked, and no half-written files."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from undercause.errors import InputError, listing
from undercause.files import naming

force_flag = click.option("--force", is_flag=True, help="Overwrite existing results.")

_PARTIAL, _LOCK = ".partial-", ".lock"
# Endings that promise a format of their own, besides those of recordings.
_FORMATS = (
    ".html .htm .pdf .svg .docx .json .xml .safetensors .pkl .pt .h5 .hdf5 "
    ".feather .arrow .wav .zip .zst .tar"
)


def check_ending(path: Path, *endings: str) -> None:
    """Refuse a name that promises another format than one of these. `.csv` stands for any text."""
    from undercause.readers.delimited import read_delimited
    from undercause.readers.formats import READERS, unpacked_name
    from undercause.readers.paths import MOVIES, PICTURES
    from undercause.readers.text import PACKERS

    ending = path.suffix.lower()
    if ".csv" in endings and ending not in endings:
        ending = unpacked_name(path).suffix.lower()
        if READERS.get(ending) is read_delimited:
            return
    elif ending in endings:
        return
    if ending in {*READERS, *MOVIES, *PICTURES, *PACKERS, *_FORMATS.split()}:
        raise InputError(
            f"Cannot write {path}: this result cannot be saved as {ending}. End the name in "
            f"{' or '.join(endings)}."
        )


def check_outputs(
    folder: Path, names: Sequence[str], *, force: bool, inputs: Sequence[Path] = ()
) -> None:
    """Refuse now what could not be written after the work. Leaves nothing behind."""
    existing = [folder / name for name in names if os.path.lexists(folder / name)]
    for path in existing:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Choose another place with -o.")
        if path.exists() and any(path.samefile(source) for source in inputs):
            raise InputError(f"{path} is also an input. Choose another place with -o.")
    if existing and not force:
        raise InputError(
            f"{folder} already holds {listing(path.name for path in existing)}. Add --force to "
            "overwrite, or choose another place with -o."
        )
    place = folder.absolute()
    nearest = next(path for path in (place, *place.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose another place with -o."
        ) from None


@contextmanager
def staged(folder: Path, name: str = "", *, force: bool) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them are complete.

    `name` is the one file to be written; without it, they are a fit's.
    """
    folder.mkdir(parents=True, exist_ok=True)
    prefix = _PARTIAL + ("" if name else "fit")
    with naming(folder / name), tempfile.TemporaryDirectory(dir=folder, prefix=prefix) as scratch:
        yield Path(scratch)
        names = sorted(os.listdir(scratch))
        check_outputs(folder, names, force=force)  # Another run may have finished meanwhile.
        for own in names:
            os.replace(Path(scratch, own), folder / own)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other fits out of the folder. The system frees it, however this process ends."""
    from filelock import FileLock, Timeout

    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (lock := FileLock(folder / _LOCK)).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another fit is writing to {folder}. Wait for it, or choose another place with -o."
        ) from None
    try:
        for stale in folder.glob(f"{_PARTIAL}fit*"):  # From a fit that was killed.
            shutil.rmtree(stale, ignore_errors=True)
        yield
    finally:
        lock.release()
        with suppress(OSError):  # Only folders that are still empty go.
            (folder / _LOCK).unlink(missing_ok=True)
            for path in created:
                path.rmdir()
