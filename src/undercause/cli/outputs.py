"""Write results so that nothing is lost: no overwriting unasked, and no half-written files."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from undercause.errors import InputError, listing

force_flag = click.option("--force", is_flag=True, help="Overwrite existing results.")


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
def staged(folder: Path, *, force: bool) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them are complete."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        yield Path(scratch)
        names = sorted(os.listdir(scratch))
        check_outputs(folder, names, force=force)  # Another run may have finished meanwhile.
        for name in names:
            os.replace(Path(scratch, name), folder / name)
