"""AnnData: cells × genes."""

from typing import Any

import numpy as np

from undercause.data.objects.labelled import Labelled
from undercause.errors import InputError


def from_anndata(source: Any) -> Labelled:
    if source.X is None:
        raise InputError("The AnnData has no matrix X. Set X to the layer that is to be used.")
    source = source.to_memory() if source.isbacked else source

    def like(values: np.ndarray) -> Any:
        copy = source.copy()
        copy.X = type(copy.X)(values) if hasattr(copy.X, "toarray") else values
        return copy

    side = {str(name): column for name, column in source.obs.items()}
    return Labelled(source.X, list(map(str, source.var_names)), like, side)
