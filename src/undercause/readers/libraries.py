"""Dealing with the optional libraries that parse binary formats."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from undercause.data.limits import check_limit
from undercause.errors import InputError


def require(module: str, extra: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{path} needs a library that is not installed. Run: pip install 'undercause[{extra}]'"
        ) from None


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Word whatever a library raises on a bad file, which ranges up to a Rust panic."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, PermissionError):
        raise
    except MemoryError:
        raise InputError(f"{path} declares more data than memory can hold. Split it.") from None
    except BaseException as error:
        raise InputError(
            f"{path} is damaged, cut short or not {kind} ({str(error).strip()[:120]}). "
            "Save it again."
        ) from None


def check_archive(path: Path) -> None:
    """Refuse a zip file that would unpack to too much, going by its table of contents."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_limit("unpacked bytes", sum(item.file_size for item in archive.infolist()), path)
