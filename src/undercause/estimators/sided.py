"""A scikit-learn transformer whose rows come with domains, sequences and covariates."""

from typing import Any, ClassVar

from sklearn.base import TransformerMixin

SIDE = {"domains": True, "sequences": True, "covariates": True}


class SidedTransformer(TransformerMixin):
    __metadata_request__fit: ClassVar = SIDE
    __metadata_request__transform: ClassVar = SIDE

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> Any:
        """`fit`, then `transform` with the same side information."""
        side = {"domains": domains, "sequences": sequences, "covariates": covariates}
        return self.fit(X, **side).transform(X, **side)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags
