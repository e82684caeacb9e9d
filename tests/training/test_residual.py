import numpy as np
import pytest
from scipy import stats

import undercause as uc
from undercause.observations.flow import StudentT
from undercause.training.prepare import prepare
from undercause.training.reduction import no_reduction
from undercause.training.residual import fit_residual


def test_the_noise_is_scipys_multivariate_t():
    rng = np.random.default_rng(0)
    shape, errors = np.cov(rng.normal(size=(3, 6))), rng.normal(size=(3, 5))
    noise = StudentT(np.linalg.inv(np.linalg.cholesky(shape)), 4.0)
    expected = stats.multivariate_t(shape=shape, df=4).logpdf(errors.T)
    np.testing.assert_allclose(noise.log_prob(errors), expected)


def test_a_known_regression_is_found():
    x = np.random.default_rng(0).normal(size=(8000, 2))
    for t in range(1, len(x)):
        x[t, 1] = 0.5 * x[t - 1, 1] + 0.8 * x[t, 0] + 0.3 * x[t, 1]
    prepared, identity = prepare(uc.Data(x), lags=1), no_reduction(2)
    residual, scores = fit_residual(prepared, type(identity)(identity.rotation, np.ones((1, 1))))
    scale = x[:, 1].std()
    assert residual.weights[0] == pytest.approx([0.8 / scale, 0, 0.5 - 1, 0], abs=0.02)
    assert np.nanmean(scores) == pytest.approx(-stats.norm(scale=0.3 / scale).entropy(), abs=0.03)
