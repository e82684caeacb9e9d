"""A next step, with the settings that take it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Advice:
    """`settings` are arguments of the estimator, for `set_params`, and `reading` those of `read`.
    If `estimator` names another one, the settings are for that. A step that calls for other data
    has only its `text`."""

    text: str
    settings: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    estimator: str | None = None

    @property
    def refits(self) -> bool:
        return bool(self.settings or self.reading or self.estimator)

    def __str__(self) -> str:
        return self.text


def arguments(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


def refit(reason: str, **settings: Any) -> Advice:
    return Advice(f"Fit again with {arguments(settings)}. {reason}", settings)
