"""Open a saved estimator."""

import os
from typing import Any

from undercause.errors import InputError
from undercause.estimators.suave import SuaVE
from undercause.estimators.tdrl import TDRL
from undercause.storage.file import read_model

_ESTIMATORS = {"TDRL": TDRL, "SuaVE": SuaVE}


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator that `save` wrote to `path`. No code in the file is run."""
    saved = read_model(path)
    if saved.estimator not in _ESTIMATORS:
        raise InputError(
            f"{path} holds a {saved.estimator!r} model. Upgrade undercause to open it."
        )
    estimator = _ESTIMATORS[saved.estimator](**saved.settings)
    estimator._keep(saved.model, saved.findings)
    return estimator
