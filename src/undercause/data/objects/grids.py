"""xarray's `DataArray` and `Dataset`. Each cell of a grid is a channel."""

import re
from collections.abc import Collection
from itertools import product
from typing import Any

import numpy as np

from undercause.data.clocks import named_like_time
from undercause.data.objects.labelled import Labelled
from undercause.errors import InputError, listing

_SEQUENCES = re.compile(
    r"(trial|epoch|sequence|run|episode|session|subject|member|replicate)s?", re.IGNORECASE
)
_CHANNELS = re.compile(r"(channel|sensor|variable|feature|station|gene|ch)s?", re.IGNORECASE)
_EAST = re.compile(r"x|lon(gitude)?", re.IGNORECASE)
_NORTH = re.compile(r"y|lat(itude)?", re.IGNORECASE)


def holds_frames(source: Any) -> bool:
    return getattr(source, "ndim", 0) in (4, 5) and source.shape[-1] in (1, 3, 4)


def from_xarray(source: Any, asked: Collection[str] = ()) -> Labelled:
    alone = not hasattr(source, "data_vars")
    arrays = {source.name: source} if alone else dict(source.data_vars)
    edges = {own.attrs.get("bounds") for own in source.coords.values()} - {None}
    signals = {
        name: own
        for name, own in arrays.items()
        if alone or (own.ndim and own.dtype.kind in "biuf" and name not in {*edges, *asked})
    }
    if not signals or not (largest := max(signals.values(), key=lambda own: own.size)).ndim:
        raise InputError("The xarray object has no numbers along a dimension, so it has no rows.")
    along = _row_dimensions(largest)
    left = [str(name) for name, own in signals.items() if not set(along) <= set(own.dims)]
    signals = {
        name: own.transpose(*along, ...) for name, own in signals.items() if str(name) not in left
    }
    rows = largest.isel(dict.fromkeys(set(largest.dims) - set(along), 0), drop=True).transpose(
        *along
    )

    def by_row(own: Any) -> np.ndarray:
        return own.variable.set_dims(dict(rows.sizes)).transpose(*along).values.ravel()

    channels: list[str] = []
    units: dict[str, str] = {}
    positions: dict[str, Any] = {}
    for name, own in signals.items():
        cells = _cells(own, along, str(name) * (len(signals) > 1 or own.ndim == len(along)))
        channels += cells
        units |= (
            dict.fromkeys(cells, unit) if isinstance(unit := own.attrs.get("units"), str) else {}
        )
        positions |= (
            _positions(own, along, cells) if own.size == largest.size and not positions else {}
        )

    def like(values: np.ndarray) -> Any:
        blocks = np.split(values, np.cumsum([own.size // rows.size for own in signals.values()]), 1)
        new = {
            name: own.copy(data=block.reshape(own.shape)).transpose(*arrays[name].dims)
            for (name, own), block in zip(signals.items(), blocks, strict=False)
        }
        return new[source.name] if alone else source.assign(new)

    others = {name: own for name, own in arrays.items() if name not in signals} | dict(
        source.coords
    )
    side = {
        str(n): by_row(own) for n, own in others.items() if own.ndim and set(own.dims) <= set(along)
    }
    times, sequences = side.get(str(along[-1])), None
    if len(along) > 1:
        sequences = side.get(str(along[0]), np.repeat(np.arange(len(rows)), rows.shape[1]))
    named = not alone or any(dim in source.coords for dim in set(source.dims) - set(along))
    return Labelled(
        np.hstack([own.values.reshape(rows.size, -1) for own in signals.values()]),
        channels if named else None,
        like,
        side,
        sequences=sequences,
        times=times if times is not None and times.dtype.kind in "Mmiuf" else None,
        units=units if named else {},
        positions=positions,
        notes=[f"left out {listing(left)}, without the dimension {along[-1]!r}."] * bool(left),
        lengths=(rows.shape[1],) * len(rows) if alone and len(along) > 1 else (),
    )


def _row_dimensions(array: Any) -> list[Any]:
    """That of the sequences, if there is one, and then that of time. Without a name or dates to go
    by, they lie as in a plain array."""
    dims = list(array.dims)
    timed = [d for d in dims if named_like_time(str(d)) or array[d].dtype.kind in "Mm"]
    runs = [d for d in dims if _SEQUENCES.fullmatch(str(d)) and d not in timed]
    free = [d for d in dims if not _CHANNELS.fullmatch(str(d))] or dims
    time = (timed or free[len(dims) == 3 and len(free) > 1 :])[0]
    if len(dims) == 3 and dims[1] == time and dims[0] in free:
        runs.append(dims[0])
    return [*[d for d in runs if d != time][:1], time]


def _cells(array: Any, along: list[Any], prefix: str) -> list[str]:
    dims = array.dims[len(along) :]
    labels = [
        [f"{v:g}" if isinstance(v, float) else str(v) for v in array[dim].values.tolist()]
        for dim in dims
    ]
    if len(dims) > 1:
        labels = [[f"{d}={v}" for v in own] for d, own in zip(dims, labels, strict=True)]
    return [" ".join([prefix, *cell]).strip() for cell in product(*labels)]


def _positions(array: Any, along: list[Any], cells: list[str]) -> dict[str, Any]:
    grid = array.isel(dict.fromkeys(along, 0), drop=True)
    axes = [
        [own for name, own in grid.coords.items() if kind.fullmatch(str(name)) and own.ndim]
        for kind in (_EAST, _NORTH)
    ]
    if not all(own and own[0].dtype.kind in "iuf" for own in axes):
        return {}
    x, y = (
        own[0].variable.set_dims(dict(grid.sizes)).transpose(*grid.dims).values.ravel()
        for own in axes
    )
    return {cell: at for cell, *at in zip(cells, x, y, strict=True) if np.isfinite(at).all()}
