"""A whole third method in one file: independent sources whose sizes differ between domains."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pytest
from scipy import linalg, stats

import undercause as uc
from undercause.diagnostics.agreement import Agreement, median_agreement
from undercause.diagnostics.significance import EdgeEvidence
from undercause.diagnostics.verdicts import Doubt, Evidence
from undercause.estimators import registry
from undercause.estimators.base import Estimator
from undercause.methods.assembly import oriented
from undercause.methods.base import Identified, Method
from undercause.nn.flow import Flow
from undercause.training.loop import Run
from undercause.training.recipe import Recipe
from undercause.training.settings import FitSettings


def sizes_of(z, domains):
    return np.stack([z[domains == u].std(axis=0) for u in np.unique(domains)])


@dataclass(frozen=True)
class ScalePrior:
    sizes: np.ndarray  # Domains × latents.

    sequential: ClassVar = False
    weights: ClassVar = None
    fewest_rows: ClassVar = 2

    @property
    def n_domains(self):
        return len(self.sizes)

    def conditional(self, windows):
        return 0 * windows.values[0], np.log(self.sizes[windows.domains].T)

    def noise_and_log_prob(self, windows):
        z, sizes = windows.values[0], self.sizes[windows.domains].T
        return z / sizes, stats.norm.logpdf(z, scale=sizes)

    def sample_noise(self, steps, runs, rng):
        return rng.normal(size=(steps, self.sizes.shape[1], runs))

    def from_noise(self, windows, noise, held):
        return np.where(np.isnan(held), self.sizes[windows.domains].T * noise, held)

    def adapted(self, rows, ends, adjacency):
        return replace(self, sizes=np.vstack([self.sizes, rows.values[ends].std(axis=0)]))


class Encoder(NamedTuple):
    flow: Flow


class JointDiagonalisation(Recipe):
    """The generalised eigenvectors of two domains' covariances, in place of any training."""

    def steps(self, windows, n_latents):
        return 1

    def start(self, flow, task, rng):
        return Encoder(flow)

    def train(self, model, task, steps, rng, tick):
        codes, domains = task.rows.values[task.train], task.rows.domains[task.train]
        matrix = linalg.eigh(*(np.cov(codes[domains == u].T) for u in (0, 1)))[1].T
        flow = Flow(None, type(model.flow.unmixing)(matrix))
        prior = ScalePrior(sizes_of(codes @ matrix.T, domains))
        held = task.rows.windows(task.validation, 0)
        z, log_det = flow.forward(held.values[0])
        scores = prior.noise_and_log_prob(held._replace(values=z[None]))[1].sum(axis=0) + log_det
        return Run(Encoder(flow), scores, [(0, np.nan, scores.mean())])

    def distance(self, a, b):
        return (1 - uc.metrics.mcc(a, b)) / 0.02


@dataclass(frozen=True)
class ScaleMethod(Method):
    settings: FitSettings

    name: ClassVar = "Scales"
    doubts: ClassVar = {"steady": Doubt("Its size never changes.", "Stir it.", fatal=True)}
    kinds: ClassVar = {"scale_prior": (ScalePrior, "sizes")}

    def recipe(self, prepared):
        return JointDiagonalisation()

    def identify(self, search, progress):
        return Identified(search, oriented(search, search.best.model.flow)[0])

    def edges(self, found):
        none = np.zeros((1, found.prepared.n_latents, found.prepared.n_latents))
        return EdgeEvidence(none > 0, none, none + 1, none, none > 0, none, none > 0)

    def prior(self, found, edges, progress):
        return ScalePrior(sizes_of(found.latents, found.prepared.rows.domains))

    def check(self, found, edges, model):
        signal = np.log(model.prior.sizes).std(axis=0)
        peers = [peer.latents(slice(None)) for peer in found.search.peers]
        agrees = median_agreement(found.latents, peers)
        roles = ["changing" if size > 0.1 else "fixed" for size in signal]
        repeats = Agreement(agrees, np.arange(len(agrees)), agrees)
        return Evidence(signal, roles, {}, {"steady": signal < 0.1}, repeats)


class Scales(Estimator):
    _method_type = ScaleMethod

    def __init__(self, n_latents=2):
        self.n_latents = n_latents

    def _method(self):
        return ScaleMethod(FitSettings(self.n_latents, mixing="linear"))


@pytest.fixture(scope="module")
def truth():
    rng, domains = np.random.default_rng(0), np.repeat([0, 1], 2_000)
    z = rng.normal(size=(4_000, 3)) * np.array([[1, 1, 1], [3, 1, 0.3]])[domains]
    x = z @ rng.normal(size=(3, 5)) + 0.01 * rng.normal(size=(4_000, 5))
    return z, uc.Data(x, domains=domains)


@pytest.fixture(scope="module")
def model(truth):
    return Scales(3).fit(truth[1])


def test_it_fits_and_answers(model, truth):
    z, data = truth
    partner, correlations = uc.metrics.match(z, model.transform(data))
    assert correlations.min() > 0.99
    assert model.diagnosis_.latents["doubts"].iloc[partner].tolist() == ["", "steady", ""]
    drawn = model.sample(4_000, domain=1, random_state=0)
    np.testing.assert_allclose(drawn.std(axis=0), data.values[2_000:].std(axis=0), rtol=0.1)
    np.testing.assert_allclose(model.transform(model.counterfactual(data, {"z0": 2}))[:, 0], 2)
    assert model.faults(data)["alarm"].mean() < 0.03
    louder = uc.Data(5 * data.values[:500], domains=np.full(500, 2))
    assert model.adapt(louder, domain=2).score(louder) > model.score(louder) + 1


def test_it_saves_and_loads(model, truth, tmp_path, monkeypatch):
    monkeypatch.setitem(registry.ESTIMATORS, "Scales", f"{__name__}:Scales")
    model.save(tmp_path / "m")
    loaded = uc.load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.score_samples(truth[1]), model.score_samples(truth[1]))
    assert loaded.summary() == model.summary()


def test_it_reports(model, truth, tmp_path):
    model.report(tmp_path / "report.html", truth[1])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Scales, fitted on 4,000 rows" in page
    assert "Its size never changes." in page
    assert "<li>Stir it." in page
