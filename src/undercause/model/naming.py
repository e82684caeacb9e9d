"""Wherever a domain can be named, a regime can."""

import re

import numpy as np

from undercause.data.container import Data
from undercause.data.labels import label_text, numbered
from undercause.errors import InputError
from undercause.model.auxiliary import UNKNOWN
from undercause.model.fitted import Model

_NAMED = re.compile(r"(?:(.*),)?\s*regime[ _]?(\d+)\s*", re.IGNORECASE | re.DOTALL)


def named(model: Model, label: object) -> tuple[object, int]:
    """The domain's label or None, and the regime or `UNKNOWN`, from "regime 2" or "Ann, regime 2".

    A bare number is a regime if the model has no labelled domains.
    """
    if model.regimes is None or label is None or model.auxiliary.find(label) is not None:
        return label, UNKNOWN
    if found := _NAMED.fullmatch(label_text(label)):
        domain, regime = found[1], int(found[2])
    elif not model.auxiliary.domains and label_text(label).isdecimal():
        domain, regime = None, int(label_text(label))
    else:
        return label, UNKNOWN
    if regime >= model.n_regimes:
        raise InputError(f"There is no regime {regime}. They run from 0 to {model.n_regimes - 1}.")
    return domain, regime


def without_regimes(model: Model, data: Data) -> tuple[Data, np.ndarray]:
    """The data with only domains in their labels, and the regime that each row's label names."""
    unknown = np.broadcast_to(UNKNOWN, len(data))
    if model.regimes is None or data.domains is None:
        return data, unknown
    labels: dict[object, int] = {}
    index = numbered(data.domains, labels)
    domains, regimes = zip(*(named(model, label) for label in labels), strict=True)
    if set(regimes) == {UNKNOWN}:
        return data, unknown
    texts = np.array(
        [label_text(own if d is None else d) for own, d in zip(labels, domains, strict=True)]
    )
    rest = None if set(domains) == {None} else texts[index]
    return data._replace(domains=rest), np.array(regimes)[index]
