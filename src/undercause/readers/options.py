"""The arguments of `read`, checked and in one form."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from undercause.errors import InputError, listing

Names = str | Iterable[str] | None

NAME_OPTIONS = ("time", "sequence", "domain", "covariates", "columns", "exclude")


@dataclass(frozen=True)
class Options:
    time: tuple[str, ...] = ()
    sequence: tuple[str, ...] = ()
    domain: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # As text, since JSON cannot hold a code such as inf.
    transpose: bool = False
    downsample: int = 1
    variable: str | None = None

    @classmethod
    def checked(cls, **given: Any) -> "Options":
        for name in (*NAME_OPTIONS, "missing"):
            given[name] = _texts(given[name], name)
        factor = given["downsample"]
        if not isinstance(factor, Integral) or isinstance(factor, bool) or int(factor) < 1:
            raise InputError(f"downsample must be a whole number of 1 or more, not {factor!r}.")
        if given["transpose"] not in (True, False):
            raise InputError(f"transpose must be True or False, not {given['transpose']!r}.")
        given.update(downsample=int(factor), transpose=bool(given["transpose"]))
        for other in ("time", "sequence", "domain", "covariates"):
            if both := [name for name in given["columns"] if name in given[other]]:
                raise InputError(
                    f"Both columns= and {other}= name {listing(both)}. A channel can have no "
                    "other role: remove it from one of them."
                )
        return cls(**given)

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults, as JSON can hold and `read` takes them."""
        result = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if value == field.default:
                continue
            if field.name == "missing":
                value = [_code(text) for text in value]
            elif field.name in ("time", "sequence", "domain") and len(value) == 1:
                value = value[0]
            result[field.name] = list(value) if isinstance(value, tuple) else value
        return result


def _texts(value: Any, option: str) -> tuple[str, ...]:
    if value is None:
        return ()
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not all(isinstance(item, str | Real) for item in items):
        raise InputError(f"{option}= takes a name or code, or a list of them, not {value!r}.")
    return tuple(dict.fromkeys(str(item).strip() for item in items))


def _code(text: str) -> float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    if number.is_integer():
        return int(number)
    return number if abs(number) < float("inf") else text
