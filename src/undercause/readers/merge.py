"""Join the files into one `Data`, matching their columns by name."""

import re
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.checks import folded
from undercause.data.container import Data
from undercause.data.dates import Place
from undercause.data.gaps import split_labels, step_text
from undercause.data.labels import run_starts
from undercause.data.limits import check_limit
from undercause.data.mapped import take_columns
from undercause.data.missing import census, holed_rows
from undercause.data.units import conversions, factor, turn
from undercause.errors import InputError, listing
from undercause.readers.angles import turns_apart
from undercause.readers.columns import join_labels
from undercause.readers.options import Options
from undercause.readers.table import Part


def merge(parts: list[Part], options: Options, notes: list[str]) -> Data:
    first = parts[0]
    channels, values = _channels(parts)
    for part in parts:
        if list(map(folded, part.covariate_names)) != list(map(folded, first.covariate_names)):
            raise InputError(
                f"{part.path} does not have the covariates of {first.path}. Name each of them in "
                "covariates=."
            )
    covariates = _stack([part.covariates for part in parts])
    units = _make_alike(parts, channels, values)
    units |= _make_alike(parts, first.covariate_names, covariates)
    notes = notes + _file_notes(parts) + _step_notes(parts)
    clocks = {None if part.times is None else part.times.dtype.kind == "M" for part in parts}
    if len(clocks) > 1:
        notes.append("Left out the times, since the files do not all have the same kind.")
    alone = len(parts) == 1 and first.sequences is not None
    sequences = _stack([_sequences(part, alone=alone) for part in parts])
    domains = _stack([part.domains for part in parts])
    if domains is not None:
        check_limit("domains", len(set(domains[run_starts(domains)].tolist())), first.path)
        by_file = [folded(name) for name in options.domain] == ["file"]
        domains = domains if by_file else _whole_numbers(domains)
    shared = [name for name in first.set_aside if all(name in part.set_aside for part in parts)]
    return Data(
        values,
        channels if any(part.named for part in parts) else None,
        sequences=_whole_numbers(sequences) if alone else sequences,
        domains=domains,
        times=_stack([part.times for part in parts]) if len(clocks) == 1 else None,
        covariates=covariates,
        covariate_names=first.covariate_names or None,
        notes=notes,
        read_options=options.changed(),
        origin=_origin(parts),
        set_aside={name: _stack([part.set_aside[name] for part in parts]) for name in shared},
        units=units,
        positions=first.positions,
        _angles=set.intersection(*(part.angles for part in parts)),
    )


def without_empty(data: Data, place: Place, *, keep: bool) -> Data:
    """Set aside the mostly empty channels, of which a fit could only guess."""
    found = census(data.values)
    if not found.missing.any():
        return data
    if found.blank == len(data):
        raise InputError(f"{place(0)} has no numbers: every cell is missing. Check missing=.")
    empty = found.mostly_empty
    empty = np.zeros_like(empty) if keep else found.missing == len(data) if empty.all() else empty
    names, notes = np.array(data.channels), list(data.notes)
    if empty.any():
        where = place(int(holed_rows(data.values, empty).argmax()))
        notes.append(f"Left out {listing(names[empty])}: mostly or wholly empty, first in {where}.")
    if (holed := holed_rows(data.values, ~empty)).any():
        worst = names[~empty][found.missing[~empty].argmax()]
        notes.append(
            f"{holed.sum():,} of {len(data):,} rows have a missing cell, first in "
            f"{place(int(holed.argmax()))} and most often in {listing([worst])}."
        )
    if not empty.any():
        return data._replace(notes=notes)
    return data._replace(
        values=take_columns(data.values, np.flatnonzero(~empty)),
        channels=names[~empty].tolist(),
        set_aside=data.set_aside
        | {data.channels[j]: data.values[:, j] for j in np.flatnonzero(empty)},
        notes=notes,
    )


def _channels(parts: list[Part]) -> tuple[list[str], np.ndarray]:
    first = parts[0]
    if all(part.channels == first.channels for part in parts):
        return first.channels, _stack([part.values for part in parts])
    # Case and spacing may differ between files, unless they tell a file's own columns apart.
    loose = all(len(set(map(folded, part.channels))) == len(part.channels) for part in parts)
    keys = [[folded(name) if loose else name for name in part.channels] for part in parts]
    names: dict[str, str] = {}
    owners: dict[str, Part] = {}
    for part, own in zip(parts, keys, strict=True):
        names = dict(zip(own, part.channels, strict=True)) | names
        # A column without any value may be a text column elsewhere, and binds no other file.
        for j in np.flatnonzero(~np.isnan(part.values).all(axis=0)):
            owners.setdefault(own[j], part)
    wanted = [
        key for key in dict.fromkeys(chain(*keys)) if key in owners or all(key in k for k in keys)
    ]
    places = np.array([pd.Index(own).get_indexer(pd.Index(wanted)) for own in keys])
    titles, has = np.array([names[key] for key in wanted]), places >= 0
    # Two channels that no file has together may be one channel under two names.
    partial = has[:, ~has.all(axis=0)].astype(float)
    if (partial.T @ partial == 0).any() or (has.mean(axis=1) <= 0.5).any():
        odd = int((has != has[0]).sum(axis=1).argmax())
        lacks, adds = titles[has[0] & ~has[odd]], titles[has[odd] & ~has[0]]
        causes = [f"lacks numbers for {listing(lacks)}"] if len(lacks) else []
        causes += [f"also has {listing(adds)}"] if len(adds) else []
        raise InputError(
            f"{parts[odd].path} does not have the channels of {first.path}: it "
            f"{' and '.join(causes)}. Leave the file out, or choose the shared channels with "
            "columns=."
        )
    for part, own in zip(parts, has, strict=True):
        if not own.all():
            part.notes.append(f"lacks numbers for {listing(titles[~own])}; took them as missing.")
    blocks = [
        np.where(at >= 0, p.values[:, at], np.nan) for p, at in zip(parts, places, strict=True)
    ]
    return titles.tolist(), _stack(blocks)


def _make_alike(parts: list[Part], names: list[str], values: np.ndarray) -> dict[str, str]:
    """Bring the files' stacked `values` to common units and turns, in place. Gives the units."""
    if not names or not any(part.units for part in parts):
        return {}
    blocks = np.split(values, np.cumsum([len(part.values) for part in parts])[:-1])
    owners: dict[str, tuple[str, Part]] = {}
    units = [_units(part, names, block) for part, block in zip(parts, blocks, strict=True)]
    for part, own in reversed(list(zip(parts, units, strict=True))):
        owners |= {name: (unit, part) for name, unit in own.items() if unit}
    for part, own, block in zip(parts, units, blocks, strict=True):
        changes = []
        for j, name in enumerate(names):
            want, owner = owners.get(name, ("", part))
            if (by := factor(own.get(name, ""), want)) is None:
                raise InputError(
                    f"{part.path} gives {name!r} in the unit {own[name]!r}, which cannot be "
                    f"converted to the {want!r} of {owner.path}. Correct the unit, or leave out "
                    "the file, or the column with exclude=."
                )
            if by != 1:
                block[:, j] *= by
                changes.append((name, own[name], want))
        if changes:
            part.notes.append(f"converted to the other files' units: {conversions(changes)}.")
        if bare := [name for name, unit in own.items() if not unit and name in owners]:
            part.notes.append(f"declares no unit for {listing(bare)}; took it for the others'.")

    angles = [j for j, name in enumerate(names) if all(name in part.angles for part in parts)]
    angles = [j for j in angles if names[j] in owners]
    if angles and len(parts) > 1:
        turns = np.array([turn(owners[names[j]][0]) for j in angles])
        means = np.array([pd.DataFrame(block[:, angles]).mean() for block in blocks])
        counts = np.column_stack([turns_apart(column) for column in (means / turns).T])
        for part, block, count in zip(parts, blocks, counts, strict=True):
            block[:, angles] -= count * turns
            if moved := [names[j] for j in np.array(angles)[count != 0]]:
                part.notes.append(f"moved {listing(moved)} by whole turns, to match the others.")
    return {name: owners[name][0] for name in names if name in owners}


def _units(part: Part, names: list[str], values: np.ndarray) -> dict[str, str]:
    """The file's unit, or "", for each of these columns in which it has a value."""
    own = {name: part.units.get(name, "") for name in part.channels + part.covariate_names}
    loose = {folded(name): unit for name, unit in own.items()}
    filled = zip(names, ~np.isnan(values).all(axis=0), strict=True)
    return {name: own.get(name, loose.get(folded(name), "")) for name, some in filled if some}


def _stack(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 or arrays[0] is None else np.concatenate(arrays)


def _sequences(part: Part, *, alone: bool) -> np.ndarray:
    if part.sequences is None:
        labels = np.full(len(part.values), part.label)
    else:  # The file's label comes first, so that trial 1 of two files is not one sequence.
        labels = part.sequences if alone else join_labels(part.label, part.sequences)
    return labels if part.cuts is None or not part.cuts.any() else split_labels(labels, part.cuts)


def _origin(parts: list[Part]) -> pd.DataFrame:
    if len(parts) == 1:
        return parts[0].origin.reset_index(drop=True)
    spelling = {folded(name): name for part in reversed(parts) for name in part.origin.columns}
    frames = [part.origin.rename(columns=lambda name: spelling[folded(name)]) for part in parts]
    origin = pd.concat(frames, ignore_index=True)
    if "file" not in origin:
        codes = np.repeat(np.arange(len(parts)), [len(part.values) for part in parts])
        origin.insert(0, "file", np.array([part.label for part in parts], dtype=object)[codes])
    return origin


def _whole_numbers(labels: np.ndarray) -> np.ndarray:
    """Integers if every label is written as one; "007" stays text."""
    starts = run_starts(labels)
    try:
        integers = labels[starts].astype(np.int64)
    except (ValueError, OverflowError):
        return labels
    if (integers.astype(str) != labels[starts]).any():
        return labels
    return np.repeat(integers, np.diff(starts, append=len(labels)))


def _step_notes(parts: list[Part]) -> list[str]:
    steps = sorted(((p.step, p) for p in parts if p.step and len(p.values) > 5), key=lambda s: s[0])
    if not steps or steps[-1][0] < 1.2 * steps[0][0]:
        return []
    ends = [
        f"{step_text(step, part.times is not None and part.times.dtype.kind == 'M')} in {part.path}"
        for step, part in (steps[0], steps[-1])
    ]
    return [f"The time step is {' but '.join(ends)}. A model takes every step for the same length."]


def _file_notes(parts: list[Part]) -> list[str]:
    """Each note once, after the files that it is about. Figures do not set notes apart."""
    alike: dict[str, list[tuple[Part, str]]] = {}
    for part in parts:
        for note in part.notes:
            kind = re.sub(r"('[^']*')|\d[-\d,.: ]*", lambda match: match[1] or "", note)
            alike.setdefault(kind, []).append((part, note))
    notes = []
    for (part, note), *rest in alike.values():
        if not rest:
            notes.append(f"{part.path}: {note}")
        elif all(other == note for _, other in rest):
            notes.append(f"{part.path} and {len(rest)} more: {note}")
        else:
            notes.append(f"{part.path}: {note} Likewise {listing(p.path.name for p, _ in rest)}.")
    return notes
