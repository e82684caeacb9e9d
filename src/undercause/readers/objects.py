"""Files that MNE, AnnData and xarray open: FIF, BrainVision, EEGLAB, H5AD and NetCDF."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.limits import check_limit
from undercause.data.objects import Labelled, from_anndata, from_mne, from_xarray
from undercause.errors import InputError, listing
from undercause.readers.columns import matches
from undercause.readers.libraries import parsing, require
from undercause.readers.options import Options
from undercause.readers.table import Table, default_names, distinct

MNE_ENDINGS = (".fif", ".vhdr", ".set")


def open_mne(path: Path) -> Any:
    mne = require("mne", "mne", path)
    with parsing(path, "a recording that MNE reads, or it lacks a file that goes with it"):
        if path.stem.endswith(("-epo", "_epo")) and path.suffix.lower() == ".fif":
            return mne.read_epochs(path, verbose="error")
        try:
            return mne.io.read_raw(path, preload=True, verbose="error")
        except TypeError:  # EEGLAB's epochs have the same ending as its recordings.
            return mne.read_epochs_eeglab(path, verbose="error")


def read_mne(path: Path, options: Options) -> Table:
    return _table(path, from_mne(open_mne(path)), options)


def read_h5ad(path: Path, options: Options) -> Table:
    anndata = require("anndata", "anndata", path)
    with parsing(path, "an H5AD file"), warnings.catch_warnings(action="ignore"):
        cells = anndata.read_h5ad(path)
        cells.var_names_make_unique()
        if options.variable is not None:
            layers = [name for name in cells.layers if name is not None]
            cells.X = cells.layers[_chosen(path, options.variable, layers)]
    genes = list(cells.var_names)
    if wanted := [own for name in options.columns + options.sides for own in matches(genes, name)]:
        cells = cells[:, list(dict.fromkeys(wanted))] if options.columns else cells
    check_limit("channels", cells.n_vars, path)  # Before a sparse matrix is made dense.
    check_limit("unpacked bytes", 4 * cells.n_obs * cells.n_vars, path)
    table = _table(path, from_anndata(cells), options)
    if "cell" not in table.frame:
        table.names = {"cell": cells.obs_names.to_numpy()}
    return table


def read_netcdf(path: Path, options: Options) -> Table:
    xarray, _ = (require(name, "xarray", path) for name in ("xarray", "netCDF4"))
    with (
        parsing(path, "a NetCDF file"),
        warnings.catch_warnings(action="ignore"),
        xarray.open_dataset(path, engine="netcdf4") as whole,
    ):
        check_limit("unpacked bytes", whole.nbytes, path)
        whole.load()
    if options.variable is not None:
        _chosen(path, options.variable, list(whole.data_vars))
        whole = whole[
            [name for name in whole.data_vars if name in (options.variable, *options.sides)]
        ]
    return _table(path, from_xarray(whole, options.sides), options)


def _chosen(path: Path, name: str, names: list[str]) -> str:
    if name not in names:
        choices = f"Choose from {listing(names)}." if names else "Leave it out."
        raise InputError(f"{path} has no {name!r}, which variable= asks for. {choices}")
    return name


def _table(path: Path, found: Labelled, options: Options) -> Table:
    """The columns that are no channels come only if an option names them."""
    values = found.values.toarray() if hasattr(found.values, "toarray") else found.values
    if found.bad is not None:
        values = np.where(found.bad[:, None], np.nan, values)
    frame = pd.DataFrame(values, columns=distinct(found.channels or default_names(values.shape[1])))
    others, sides = found.side | found.aside, options.sides + options.columns + options.exclude
    asked = {own for name in sides for own in matches(list(others), name)} - set(frame)
    for name in options.domain + options.sequence + options.covariates:
        if name != "file" and not matches([*others, *frame], name):
            choices = f"Choose from {listing(others, 20)}." if others else "It has only channels."
            raise InputError(f"{path} has no labels named {name!r}. {choices}")
    frame = frame.assign(**{name: np.asarray(others[name]) for name in others if name in asked})
    times = found.times
    if times is not None and times.dtype.kind == "m":
        times = times / np.timedelta64(1, "s")
    return Table(
        path,
        frame,
        found.channels is not None,
        found.sequences,
        times,
        notes=found.notes,
        units=found.units,
        positions=found.positions,
    )
