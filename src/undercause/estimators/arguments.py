"""Check an estimator's arguments."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from undercause.data.limits import check_limit
from undercause.diagnostics.knowledge import Knowledge, Pairs
from undercause.errors import InputError
from undercause.training.settings import FitSettings

T = TypeVar("T")


def count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}={value!r} must be a whole number of at least {least}.")
    return int(value)


def count_or_auto(name: str, value: Any, least: int) -> int | None:
    """The count, or None for "auto"."""
    return None if isinstance(value, str) and value == "auto" else count(name, value, least)


def choice(name: str, value: Any, options: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value.strip().lower() not in options:
        raise InputError(f"{name}={value!r} is not known. Choose from: {', '.join(options)}.")
    return value.strip().lower()


def floor(name: str, value: Any, default: T) -> float | T:
    if value is None:
        return default
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name}={value!r} must be a number of at least 0.")
    return float(value)


def share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name}={value!r} must be a share between 0 and 1.")
    return float(value)


def knowledge(estimator: Any) -> Knowledge:
    return Knowledge(
        *(_pairs(name, getattr(estimator, name)) for name in ("forbidden", "required"))
    )


def _pairs(name: str, value: Any) -> Pairs:
    several = isinstance(value, Collection) and not isinstance(value, str)
    items = list(value) if several else [] if value is None else [value]
    if len(items) == 2 and all(isinstance(item, str) for item in items):
        items = [items]
    if not all(isinstance(item, list | tuple | np.ndarray) and len(item) == 2 for item in items):
        raise InputError(f"{name}={value!r} must be pairs of names, as in [('source', 'target')].")
    return tuple((str(source), str(target)) for source, target in items)


def targets(value: Any) -> tuple[tuple[Any, tuple[str, ...]], ...]:
    """Each label, with the names of what it hits. One whose target is None is left to the fit."""
    if isinstance(value, pd.Series):
        value = value.to_dict()
    if isinstance(value, Mapping | None):
        given = {label: own for label, own in (value or {}).items() if own is not None}
        lists = [own if isinstance(own, list | tuple) else [own] for own in given.values()]
        if all(isinstance(name, str) and name for own in lists for name in own):
            return tuple(zip(given, map(tuple, lists), strict=True))
    raise InputError(f"targets={value!r} must map domains to names, as in {{'u0126': 'mek'}}.")


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name}={value!r} must be True or False.")
    return bool(value)


def jobs(value: Any) -> int | None:
    if value is not None and (not isinstance(value, Integral) or value == 0):
        raise InputError(f"n_jobs={value!r} must be a number of cores, or -1 for all of them.")
    return None if value is None else int(value)


def seed(random_state: Any) -> int:
    """One integer from which every random choice follows. Global state is never read or moved."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return count("random_state", random_state, 0)


def fit_settings(estimator: Any) -> FitSettings:
    settings = FitSettings(
        count_or_auto("n_latents", estimator.n_latents, 1),
        choice("mixing", estimator.mixing, ("auto", "linear", "none")),
        count_or_auto("n_restarts", estimator.n_restarts, 1),
        count_or_auto("max_steps", estimator.max_steps, 1),
        jobs(estimator.n_jobs),
        seed(estimator.random_state),
        choice("sensors", estimator.sensors, ("auto", "exact", "noisy", "counts")),
    )
    check_limit("latents", settings.n_latents or 1)
    return settings


def is_elbo(method: Any, settings: FitSettings) -> bool:
    elbo = choice("method", method, ("likelihood", "elbo")) == "elbo"
    if elbo and settings.mixing == "none":
        raise InputError(
            "method='elbo' trains an autoencoder, and mixing='none' leaves it nothing to "
            "learn. Leave out one of the two."
        )
    if elbo and settings.sensors in ("noisy", "counts"):
        raise InputError(
            f"method='elbo' has the paper's own model of the noise, so sensors="
            f"{settings.sensors!r} cannot hold. Leave out one of the two."
        )
    return elbo
