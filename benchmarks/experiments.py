"""A control and its interventions: finding what was hit, and comparing conditions."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import undercause as uc
from benchmarks.common import real_data, timed_fit
from benchmarks.mixed_recordings import SACHS_CELLS
from benchmarks.peers import fastica
from undercause.datasets.mixings import observe

COLOURS = ["red", "green", "blue"]
SENSORS = ["ir_1", "vis_1", "ir_2", "vis_2", "ir_3", "vis_3", "current"]
DRUGS = {
    "aktinhib": "akt",
    "g0076": "pkc",
    "psitect": "pip2",
    "u0126": "mek",
    "pma": "pkc",
    "b2camp": "pka",
}
ROWS = 2_000


class Experiment(NamedTuple):
    """Domain 0 is the control. `targets` has the latent that each of the others hits."""

    data: uc.Data
    latents: np.ndarray
    edges: np.ndarray
    targets: np.ndarray


def interventions(rng: np.random.Generator, n: int = 5, mixing: str = "skewed") -> Experiment:
    """A linear Gaussian graph with n edges. Each latent has a condition that cuts it from its
    parents, scales its noise by 0.6 and moves it by 1 to 2."""
    edges = np.zeros((n, n), bool)
    edges[*rng.permutation(np.argwhere(np.tri(n, k=-1).T))[:n].T] = True
    weights = edges * rng.uniform(0.5, 1.2, (n, n)) * rng.choice([-1, 1], (n, n))
    sizes, targets = rng.uniform(0.7, 1.3, n), rng.permutation(n)
    parts = []
    for hit in (np.zeros(n, bool), *np.eye(n, dtype=bool)[targets]):
        noise = rng.normal(size=(ROWS, n)) * sizes * np.where(hit, 0.6, 1)
        noise += hit * rng.uniform(1, 2) * rng.choice([-1, 1])
        parts.append(noise @ np.linalg.inv(np.eye(n) - weights * ~hit))
    z = np.concatenate(parts)
    data = uc.Data(observe(z, mixing, rng)[0], domains=np.arange(len(z)) // ROWS)
    return Experiment(data, z, edges, targets)


def firsts(table: pd.DataFrame) -> pd.Series:
    """By domain, the variable that `compare` ranks first."""
    return table[table["rank"] == 1].groupby("domain")["variable"].first()


def largest_shifts(table: pd.DataFrame, domains: np.ndarray, baseline: object) -> pd.Series:
    """By domain, the column whose mean moves most, in the baseline's standard deviations."""
    control = table[domains == baseline]
    return ((table.groupby(domains).mean() - control.mean()) / control.std()).abs().idxmax(axis=1)


def recovery(n: int, mixing: str, seed: int) -> dict[str, float]:
    """The targets are unknown to the fit. The mean shift gets the fit's own latents."""
    truth = interventions(np.random.default_rng(seed), n, mixing)
    model = uc.SuaVE(n, control=0, random_state=seed)
    seconds, z = timed_fit(model, truth.data), model.transform(truth.data)
    partner, correlations = uc.metrics.match(truth.latents, z, "pearson")
    true = pd.Series(np.array(model.latent_names_)[partner[truth.targets]], range(1, n + 1))
    shifts = largest_shifts(pd.DataFrame(z, columns=model.latent_names_), truth.data.domains, 0)
    identified = (model.diagnosis_.latents["verdict"].iloc[partner] == "identified").to_numpy()
    return {
        "mpc": correlations.mean(),
        "fastica_mpc": uc.metrics.mcc(
            truth.latents, fastica(truth.data.values, n, seed), "pearson"
        ),
        "shd": uc.metrics.shd(truth.edges, model.graph_.adjacency[0][partner][:, partner]),
        "targets_right": np.mean([model.targets_[label] == name for label, name in true.items()]),
        "ranked_first": (firsts(model.compare(truth.data)) == true).mean(),
        "shift_first": (shifts.drop(0) == true).mean(),
        "identified": identified.sum(),
        "wrong_and_identified": (identified & (correlations < 0.95)).sum(),
        "seconds": seconds,
    }


SIMULATORS = {
    **{f"interventions-{mixing}": (5, mixing) for mixing in ("skewed", "smooth")},
    **{f"interventions-{mixing}-10": (10, mixing) for mixing in ("skewed", "smooth")},
}


def light_tunnel(seed: int) -> dict[str, float]:
    """All nine conditions go into the fit. The two changes of gain are left out of the score."""
    paths = sorted(real_data("light_tunnel").glob("uniform_*.csv"))
    table = pd.concat({path.stem.removeprefix("uniform_"): pd.read_csv(path) for path in paths})
    labels = table.index.get_level_values(0)
    data, gains = uc.Data(table[SENSORS], domains=labels), labels.str.startswith("t_")
    model = uc.SuaVE(3, control="reference", random_state=seed)
    seconds, x, z = timed_fit(model, data), data.values[~gains], table[COLOURS].to_numpy()[~gains]
    partner, correlations = uc.metrics.match(z, model.transform(data)[~gains], "pearson")
    names = dict(zip(COLOURS, np.array(model.latent_names_)[partner], strict=True))
    true = {label: names.get(label.partition("_")[0]) for label in model.targets_}
    misfits, design = (
        model.compare(data).groupby("domain")["misfit"].first(),
        np.c_[x, x[:, :1] ** 0],
    )
    gain = misfits.index.str.startswith("t_")
    return {
        "score": correlations.mean(),
        "supervised": uc.metrics.mcc(z, design @ np.linalg.lstsq(design, z)[0], "pearson"),
        "fastica": uc.metrics.mcc(z, fastica(x, 3, seed), "pearson"),
        "targets_right": np.mean([model.targets_[label] == true[label] for label in true]),
        "gains_noted": sum(
            any(f"{g!r} is a misfit" in n for n in model.notes_) for g in misfits.index[gain]
        ),
        "gains_flagged": misfits[gain].sum(),
        "others_flagged": misfits[~gain].sum(),
        "seconds": seconds,
    }


def sachs(seed: int) -> dict[str, float]:
    """Of the six drugs whose target is measured, how many have it first."""
    path = real_data("sachs") / SACHS_CELLS
    cells, true = uc.read(path, domain=uc.read(path).channels[11:]), pd.Series(DRUGS)
    model = uc.SuaVE(control="cd3_cd28", mixing="none", random_state=seed)
    seconds, table = timed_fit(model, cells), pd.DataFrame(cells.values, columns=cells.channels)
    found = {
        "first": firsts(model.compare(cells)),
        "first_of_channels": firsts(model.compare(cells, on="channels")),
        "shift_first": largest_shifts(table, cells.domains, "cd3_cd28"),
    }
    return {name: (own[true.index] == true).sum() for name, own in found.items()} | {
        "seconds": seconds
    }


# Each kind's memory, sequences in a condition, steps in each, and the spread between sequences.
LIKE = {
    "independent": (0.0, 1, 1_000, 0.0),
    "slow": (0.95, 1, 2_000, 0.0),
    "very-slow": (0.99, 1, 2_000, 0.0),
    "people": (0.8, 6, 300, 1.0),
}


def like_rows(kind: str, rng: np.random.Generator) -> uc.Data:
    """Two conditions that are alike: a chain of three variables with heavy-tailed noise."""
    memory, count, steps, spread = LIKE[kind]
    noise = rng.standard_t(5, (2 * count, 500 + steps, 3))
    noise *= np.exp(0.2 * spread * rng.normal(size=(2 * count, 1, 3)))
    z = lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=1)[:, 500:]
    z = (z + spread * rng.normal(size=(2 * count, 1, 3))) @ [[1, 0.7, 0.4], [0, 1, 0.6], [0, 0, 1]]
    sequences = np.arange(2 * count).repeat(steps)
    return uc.Data(z.reshape(-1, 3), sequences=sequences, domains=sequences // count)


def like_conditions(kind: str, seed: int, draws: int = 100) -> dict[str, Any]:
    """On rows that no fit saw: the shares of p-values under 0.05, beside Welch's test of the
    levels. An interval misses the truth, which is 0, exactly as often."""
    from scipy.stats import ttest_ind

    rng, figures = np.random.default_rng(seed), {}
    data, tests = like_rows(kind, rng), [like_rows(kind, rng) for _ in range(draws)]
    models = {"tdrl": uc.TDRL(mixing="none"), "suave": uc.SuaVE(mixing="none", control=0)}
    for name, model in models.items():
        model.set_params(random_state=seed, verbose=False).fit(data)
        for on in ("latents", "channels"):
            with warnings.catch_warnings(action="ignore"):
                table = pd.concat([model.compare(own, 0, on=on) for own in tests])
            small = (table["p_value"] < 0.05).groupby(table["aspect"]).mean()
            figures[f"{name}_{on}"] = small.mean()
            figures |= {aspect: max(own, figures.get(aspect, 0)) for aspect, own in small.items()}
            covered = ((table["low"] <= 0) & (table["high"] >= 0)).mean()
            figures["coverage"] = min(covered, figures.get("coverage", 1))
    welch = [ttest_ind(*np.split(own.values, 2), equal_var=False).pvalue for own in tests]
    return figures | {"welch": np.mean(np.array(welch) < 0.05)}
