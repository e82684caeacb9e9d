"""What can be believed of a fit."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """`latents` has a verdict and its evidence for each latent. `changes` is domains × latents:
    how far each mechanism is from the average domain's, in standard deviations of its noise."""

    latents: pd.DataFrame
    changes: pd.DataFrame

    def __repr__(self) -> str:
        counts = self.latents["verdict"].value_counts()
        return f"Diagnosis({', '.join(f'{count} {verdict}' for verdict, count in counts.items())})"
