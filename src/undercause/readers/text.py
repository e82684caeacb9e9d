"""Decoding, for every format that is text."""

import codecs
from pathlib import Path

from undercause.errors import InputError


def read_text(path: Path) -> tuple[str, list[str]]:
    """The file's text with plain line feeds, and a note if its encoding was a guess."""
    raw = path.read_bytes()
    marked = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if marked else ("utf-8-sig", "cp1252"):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            notes = ["not UTF-8, so read as Windows-1252."] if encoding == "cp1252" else []
            return text.replace("\r\n", "\n").replace("\r", "\n"), notes
    raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
