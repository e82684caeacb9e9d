"""Match the channels and covariates of new data with those that a model was fitted on."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undercause.data.checks import folded
from undercause.data.container import Data
from undercause.data.images import size_text
from undercause.data.mapped import floats
from undercause.errors import DataWarning, InputError, listing


@dataclass(frozen=True)
class Aligned:
    """Columns in a model's order. They are copied and made floats only for the rows asked for."""

    values: np.ndarray
    order: list[int] | None = None  # None if they are in order already.
    more: tuple[np.ndarray, ...] = ()  # Columns that count as coming after those of `values`.

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = self.values[rows]
        if self.more:
            values = np.column_stack([values, *(column[rows] for column in self.more)])
        return floats(values if self.order is None else values[:, self.order])


def align(data: Data, channels: Sequence[str], *, named: bool, who: str = "the model") -> Aligned:
    """The values in the order of the fitted `channels`: by name if both sides have names."""
    if data.is_video:
        raise InputError(
            f"X holds video frames of {size_text(data.shape)}, but {who} was fitted on "
            f"{len(channels)} channels, not frames. Pass those channels, or fit on the frames."
        )
    have = [*data.channels, *data.set_aside]
    # Made-up names are positions in a file, and still hold after one side has lost a column.
    positional = named != data.named and all(re.fullmatch(r"x\d+", n) for n in (*have, *channels))
    if (named and data.named) or (positional and set(channels) <= set(have)):
        wanted = {folded(name) for name in channels}
        back = {name: column for name, column in data.set_aside.items() if folded(name) in wanted}
        order = _by_name([*data.channels, *back], channels, "channel")
        return Aligned(data.values, order, tuple(back.values()))
    if len(data.channels) != len(channels):
        raise InputError(
            f"X has {len(data.channels)} features, but {who} is expecting {len(channels)} "
            "features as input. Pass the channels that it was fitted on, in the same order."
        )
    return Aligned(data.values)


def align_covariates(
    data: Data, names: Sequence[str], *, named: bool, warn: bool = True
) -> Aligned:
    """The covariates in the order of the fitted `names`; rows × 0 for a model without any."""
    if not len(names):
        if warn and data.covariates is not None:
            message = "The model was fitted without covariates, so those given are ignored."
            warnings.warn(message, DataWarning, stacklevel=3)
        return Aligned(np.empty((len(data), 0)))
    if data.covariates is None:
        raise InputError(
            f"The model was fitted with the covariates {listing(names)}, but none were given. "
            "Pass them as covariates=."
        )
    if named and data.covariates_named:
        return Aligned(data.covariates, _by_name(data.covariate_names, names, "covariate", warn))
    if len(data.covariate_names) != len(names):
        raise InputError(
            f"There are {len(data.covariate_names)} covariates, but the model was fitted with "
            f"{len(names)}. Pass the same ones, in the same order."
        )
    return Aligned(data.covariates)


def _by_name(
    have: list[str], want: Sequence[str], what: str, warn: bool = True
) -> list[int] | None:
    if have == list(want):
        return None
    spelling = {folded(name): name for name in want}
    if len(spelling) == len(want) and len({folded(name) for name in have}) == len(have):
        have = [spelling.get(folded(name), name) for name in have]
    position = {name: i for i, name in enumerate(have)}
    wanted = set(want)
    extra = [name for name in have if name not in wanted]
    if absent := [name for name in want if name not in position]:
        hint = f", or rename {listing(extra)}" if extra else ""
        raise InputError(
            f"The data lack the {what}(s) {listing(absent)}, which the model was fitted on. "
            f"Add them{hint}."
        )
    if extra and warn:
        message = f"Ignored the {what}(s) {listing(extra)}, which the model was not fitted on."
        warnings.warn(message, DataWarning, stacklevel=4)
    return [position[name] for name in want]
