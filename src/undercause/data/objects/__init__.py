"""The objects of MNE, AnnData and xarray as labelled rows. None of those is imported here."""

from collections.abc import Collection
from typing import Any

from undercause.data.checks import is_a
from undercause.data.objects.cells import from_anndata
from undercause.data.objects.grids import from_xarray, holds_frames
from undercause.data.objects.labelled import Labelled
from undercause.data.objects.signals import from_mne

__all__ = ["Labelled", "from_anndata", "from_mne", "from_xarray", "labelled"]


def labelled(source: Any, asked: Collection[str] = ()) -> Labelled | None:
    """None for any other `source`. `asked` names columns that are to be no channels."""
    if is_a(source, "mne.io", "BaseRaw") or is_a(source, "mne.epochs", "BaseEpochs"):
        return from_mne(source)
    if is_a(source, "anndata", "AnnData"):
        return from_anndata(source)
    if is_a(source, "xarray", "DataArray", "Dataset") and not holds_frames(source):
        return from_xarray(source, asked)
    return None
