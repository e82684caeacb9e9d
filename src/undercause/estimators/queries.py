"""The questions that a fitted causal model answers."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from undercause.data.checks import folded
from undercause.data.inputs import gather
from undercause.estimators import arguments, scenario
from undercause.estimators.adaptation import adapted
from undercause.estimators.base import Estimator
from undercause.estimators.fault_tables import fault_tables
from undercause.model.counterfactual import counterfactual
from undercause.model.fitted import chunks
from undercause.model.rollout import resting_state, roll_out

BURN_IN = 200


class CausalEstimator(Estimator):
    def sample(
        self,
        n_rows: int,
        *,
        domain: Any = None,
        covariates: Any = None,
        do: Any = None,
        random_state: Any = None,
    ) -> np.ndarray:
        """New rows × channels: one sequence from TDRL, or independent rows from SuaVE.

        `do={"z2": 1.5}` holds a latent at a value on the scale of `transform`. The value may be an
        array with an entry for each row, where NaN leaves the latent alone.
        """
        model, count = self._fitted(), arguments.count("n_rows", n_rows, 1)
        rng = np.random.default_rng(arguments.seed(random_state))
        held = scenario.interventions(do, self._findings, count)
        given = scenario.covariates(model, covariates, count, needed=model.lags > 0)
        known = scenario.domain(model, domain)
        if model.lags:
            domains = np.array([rng.integers(model.sides.n_domains) if known is None else known])
            held = np.vstack([np.full((BURN_IN, model.n_latents), np.nan), held])
            given = np.vstack([np.repeat(given[:1], BURN_IN + model.lags, axis=0), given])
            lagged = scenario.lagged(given, model.lags, 1)
            x = roll_out(model, resting_state(model, 1), lagged, domains, held[..., None], rng)[1]
            return model.restore(x[BURN_IN:, :, 0])

        domains = rng.integers(model.sides.n_domains, size=count)
        if known is not None:
            domains[:] = known
        elif covariates is not None and (places := self._findings.facts["places"]) is not None:
            domains = scenario.nearest(places, given)
        parts = []
        for part in chunks(count):
            state = resting_state(model, len(domains[part]))
            side = (given[part].T[None], domains[part], held[part].T[None])
            parts.append(roll_out(model, state, *side, rng)[1][0].T)
        return model.restore(np.concatenate(parts))

    def counterfactual(
        self, X: Any, do: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
    ) -> Any:
        """What these very rows would have been under `do`, in the layout and columns of `X`."""
        model = self._fitted()
        data, layout = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        held = scenario.interventions(do, self._findings, len(data), layout.lengths)
        rows, runs = model.rows_of(data)
        rows = model.with_likeliest_domains(rows, runs)
        change = model.channels.moves(
            counterfactual(model, rows, runs, self.graph_.adjacency, held)
        )
        if model.frames is not None:
            codes = model.channels.restore(rows.values)
            change = model.frames.moves(codes, codes + change)
        elif data.named and model.channels.named:
            place = {folded(name): j for j, name in enumerate(model.channels.names)}
            columns = [place.get(folded(name), -1) for name in data.channels]
            change = np.column_stack([change, np.zeros(len(data))])[:, columns]
        result = data.values + change
        result[runs < 0] = np.nan
        return layout.restore(result)

    def adapt(self, X: Any, *, domain: Any, sequences: Any = None, covariates: Any = None) -> Self:
        """A new model that also knows `domain`, learned from `X`. This one is unchanged."""
        data, _ = gather(X, sequences=sequences, covariates=covariates)
        other = clone(self)
        other._keep(*adapted(self._fitted(), self._findings, data, domain))
        return other

    def faults(
        self,
        X: Any,
        *,
        false_alarms: float = 0.01,
        domains: Any = None,
        sequences: Any = None,
        covariates: Any = None,
    ) -> pd.DataFrame:
        """A table with a row for each row of `X`: how surprising it is, and why.

        `surprise` is minus `score_samples`. `alarm` is set where it passes the `threshold` that a
        share `false_alarms` of held-out rows passed. `latent` is the one furthest from what was
        expected, or "leftover" for what no latent covers, and `channels` are the three that are.
        """
        model = self._fitted()
        data, _ = gather(X, domains=domains, sequences=sequences, covariates=covariates)
        return pd.concat(fault_tables(model, self._findings, data, false_alarms), ignore_index=True)
