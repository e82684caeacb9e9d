"""Find the hidden causal variables behind a multichannel recording, and their graph.

The public names load on first use, so that importing the package does not start JAX.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from undercause import forks  # noqa: F401  (It must be watching before any fork.)
from undercause.errors import DataWarning, FitError, FitWarning, InputError, UndercauseWarning

if TYPE_CHECKING:
    from undercause import baselines, datasets, metrics
    from undercause.data.container import Data
    from undercause.diagnostics.graph import Graph
    from undercause.diagnostics.verdicts import Diagnosis
    from undercause.estimators.monitor import Monitor
    from undercause.estimators.registry import load
    from undercause.estimators.suave import SuaVE
    from undercause.estimators.tdrl import TDRL
    from undercause.model.rollout import Forecast
    from undercause.readers import read
    from undercause.report import plot
    from undercause.training.resume import resumable

__version__ = "0.1.0"

__all__ = [
    "TDRL",
    "Data",
    "DataWarning",
    "Diagnosis",
    "FitError",
    "FitWarning",
    "Forecast",
    "Graph",
    "InputError",
    "Monitor",
    "SuaVE",
    "UndercauseWarning",
    "__version__",
    "baselines",
    "datasets",
    "load",
    "metrics",
    "plot",
    "read",
    "resumable",
]

_HOMES = {
    "Data": "data.container:Data",
    "Diagnosis": "diagnostics.verdicts:Diagnosis",
    "Forecast": "model.rollout:Forecast",
    "Graph": "diagnostics.graph:Graph",
    "Monitor": "estimators.monitor:Monitor",
    "SuaVE": "estimators.suave:SuaVE",
    "TDRL": "estimators.tdrl:TDRL",
    "load": "estimators.registry:load",
    "plot": "report.plot:",
    "read": "readers:read",
    "resumable": "training.resume:resumable",
}

if not TYPE_CHECKING:  # Type checkers would otherwise accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return resolve_name(f"{__name__}.{_HOMES.get(name, name + ':')}")


def __dir__() -> list[str]:
    return sorted(__all__)
