"""An estimator as a page. Drawing loads on first use, since matplotlib is slow to import."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sklearn import get_config

from undercause.data.inputs import gather
from undercause.errors import InputError


class Viewing:
    """Comes before scikit-learn's `BaseEstimator` among an estimator's bases."""

    def report(
        self: Any,
        path: str | os.PathLike[str],
        X: Any,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> None:
        """Write the findings, with the latents and checks of `X`, to one offline HTML file."""
        from undercause.report.page import page

        self._fitted()
        if not isinstance(path, str | os.PathLike):
            raise InputError("report takes the file's name first: report('report.html', X).")
        path = Path(path)
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give a file name, such as report.html.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        data, _ = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        draft = path.with_name(f".{secrets.token_hex(6)}.part")
        try:
            # A label made from a file's name can hold bytes that are no text.
            draft.write_text(page(self, data), encoding="utf-8", errors="replace")
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)

    def _card(self: Any) -> str:
        from undercause.report.page import card

        return card(self)

    def _has_card(self) -> bool:
        return hasattr(self, "_model") and get_config()["display"] == "diagram"

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """A property as in scikit-learn, so that it is absent under `display="text"`."""
        return self._card if self._has_card() else super()._repr_html_  # type: ignore[misc]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if self._has_card():
            return {"text/plain": repr(self), "text/html": self._card()}
        return super()._repr_mimebundle_(**options)  # type: ignore[misc]
