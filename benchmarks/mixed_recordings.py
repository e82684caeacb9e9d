"""Real signals taken as true latents, and hidden behind the SuaVE paper's random mixing.

The fMRI recordings are a substitute: the paper's own are not at hand, nor is its reference graph.
Both sets break the model's assumptions.
"""

import re

import numpy as np
from sklearn.decomposition import FastICA

import undercause as uc
from benchmarks.common import real_data, timed_fit
from undercause.datasets.mixings import observe

REGIONS = {
    "CA1": ["CA1"],
    "SUB": ["SUB"],
    "ERC": ["ERC"],
    "PHC": ["PHC"],
    "PRC": ["BA35", "BA36"],
    "CA3/DG": ["CA3", "DG"],
}
TEXTBOOK_LOOP = "PRC-ERC PHC-ERC ERC-CA3/DG CA3/DG-CA1 CA1-SUB SUB-ERC"
SACHS_CELLS = "sachs.2005.continuous.discrete.experimental.mixed.maximum.2.txt"


def fmri_regions() -> uc.Data:
    """Six regions of the medial temporal lobe, with each person as a domain."""
    data = uc.read(real_data("fmri_mtl") / "S*_left.txt", transpose=True, domain="file")
    column = {name.rpartition("_")[2].upper(): j for j, name in enumerate(data.channels)}
    values = [data.values[:, [column[p] for p in parts]].mean(axis=1) for parts in REGIONS.values()]
    return uc.Data(np.column_stack(values), REGIONS, sequences=data.sequences, domains=data.domains)


def hidden(truth: uc.Data, seed: int) -> uc.Data:
    z = (truth.values - truth.values.mean(axis=0)) / truth.values.std(axis=0)
    x = observe(z, "paper", np.random.default_rng(seed))[0]
    return uc.Data(x, sequences=truth.sequences, domains=truth.domains)


def textbook_graph() -> np.ndarray:
    """The reference edges among `REGIONS`. Only their skeleton is scored."""
    return _graph(list(REGIONS), [pair.split("-") for pair in TEXTBOOK_LOOP.split()])


def fmri(seed: int) -> dict[str, float]:
    return _recover(fmri_regions(), textbook_graph(), seed)


def sachs(seed: int) -> dict[str, float]:
    folder = real_data("sachs")
    reagents = uc.read(folder / SACHS_CELLS).channels[11:]
    graph = (folder / "sachs.2005.ground.truth.graph.txt").read_text()
    cells = uc.read(folder / SACHS_CELLS, domain=reagents)
    return _recover(cells, _graph(cells.channels, re.findall(r"(\w+) --> (\w+)", graph)), seed)


def _graph(names: list[str], pairs: list) -> np.ndarray:
    graph = np.zeros((len(names), len(names)), dtype=bool)
    for pair in pairs:
        graph[tuple(map(names.index, pair))] = True
    return graph


def _recover(truth: uc.Data, reference: np.ndarray, seed: int) -> dict[str, float]:
    n, data = len(truth.channels), hidden(truth, seed)
    model = uc.SuaVE(n, random_state=seed)
    seconds = timed_fit(model, data)
    partner, correlations = uc.metrics.match(truth.values, model.transform(data), "pearson")
    found = model.graph_.adjacency[0][partner][:, partner]
    sources = FastICA(n, random_state=seed, max_iter=1_000).fit_transform(data.values)
    return {
        "mpc": correlations.mean(),
        "fastica_mpc": uc.metrics.mcc(truth.values, sources, "pearson"),
        "skeleton_shd": uc.metrics.shd(reference | reference.T, found | found.T),
        "empty_graph_shd": np.triu(reference | reference.T).sum(),
        "seconds": seconds,
    }
