"""Join the files into one `Data`, matching their columns by name."""

from typing import Any

import numpy as np

from undercause.data.container import Data
from undercause.errors import InputError, listing
from undercause.readers.columns import join_labels
from undercause.readers.options import Options
from undercause.readers.table import Part


def merge(parts: list[Part], options: Options, notes: list[str]) -> Data:
    first = parts[0]
    values = _stack([_matched(part, first) for part in parts])
    notes = notes + _file_notes(parts)
    clocks = {None if part.times is None else part.times.dtype.kind == "M" for part in parts}
    if len(clocks) > 1:
        notes.append("Left out the times, since the files do not all have the same kind.")
    if len(parts) == 1 and first.sequences is not None:
        sequences = _whole_numbers(first.sequences)
    else:
        sequences = _stack([_sequences(part) for part in parts])
    domains = _stack([part.domains for part in parts])
    if options.domain and options.domain != ("file",):
        domains = _whole_numbers(domains)
    return Data(
        values,
        first.channels if any(part.named for part in parts) else None,
        sequences=sequences,
        domains=domains,
        times=_stack([part.times for part in parts]) if len(clocks) == 1 else None,
        covariates=_stack([part.covariates for part in parts]),
        covariate_names=options.covariates or None,
        notes=notes,
        read_options=options.changed(),
    )


def _matched(part: Part, first: Part) -> np.ndarray:
    if part.channels == first.channels:
        return part.values
    position = {name: i for i, name in enumerate(part.channels)}
    lacks = [name for name in first.channels if name not in position]
    adds = sorted(set(part.channels) - set(first.channels))
    if lacks or adds:
        causes = [f"lacks numbers for {listing(lacks)}"] if lacks else []
        causes += [f"also has {listing(adds)}"] if adds else []
        raise InputError(
            f"{part.path} does not have the channels of {first.path}: it {' and '.join(causes)}. "
            "Leave the file out, or choose the shared channels with columns=."
        )
    return part.values[:, [position[name] for name in first.channels]]


def _stack(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 or arrays[0] is None else np.concatenate(arrays)


def _sequences(part: Part) -> np.ndarray:
    # The file's label comes first, so that trial 1 of two files is not one sequence.
    if part.sequences is None:
        return np.full(len(part.values), part.label)
    return join_labels(part.label, part.sequences)


def _whole_numbers(labels: np.ndarray) -> np.ndarray:
    """Integers if every label is written as one; "007" stays text."""
    try:
        integers = labels.astype(np.int64)
    except (ValueError, OverflowError):
        return labels
    return integers if (integers.astype(str) == labels).all() else labels


def _file_notes(parts: list[Part]) -> list[str]:
    """Each note once, after the files that it is about."""
    files: dict[str, list[str]] = {}
    for part in parts:
        for note in part.notes:
            files.setdefault(note, []).append(str(part.path))
    return [
        f"{paths[0]}{f' and {len(paths) - 1} more' if len(paths) > 1 else ''}: {note}"
        for note, paths in files.items()
    ]
