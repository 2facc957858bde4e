"""RVC and RVR against the Bayesian formulas in plain NumPy, and against the SVMs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from truth import noisy

from svmkit import RVC, RVR, SVC, SVR


def sinc(n, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-10, 10, (n, 1))
    return X, np.sinc(X[:, 0] / np.pi) + rng.normal(0, noise, n)


@pytest.mark.parametrize("n", [200, 1000])
def test_sinc_needs_a_quarter_of_the_vectors(n):
    ours, svm = (model.fit(*sinc(n)) for model in (RVR(gamma=0.1), SVR(gamma=0.1)))
    assert ours.score(*sinc(3000, 1)) > svm.score(*sinc(3000, 1)) - 0.005
    assert len(ours.relevance_) <= len(svm.support_) / 4


@pytest.mark.parametrize("n", [300, 1000])
def test_moons_need_a_quarter_of_the_vectors(n):
    train, test = (make_moons(size, noise=0.25, random_state=size) for size in (n, 4000))
    ours, svm = RVC().fit(*train), SVC(probability=True, random_state=0).fit(*train)
    assert ours.score(*test) > svm.score(*test) - 0.01
    assert len(ours.relevance_) <= len(svm.support_) / 4
    losses = [log_loss(test[1], model.predict_proba(test[0])) for model in (ours, svm)]
    assert losses[0] < losses[1] + 0.05


@pytest.mark.parametrize("n", [120, 600])
def test_the_regression_is_a_posterior_that_no_single_change_improves(n):
    X, _, y = noisy(n, 2, noise=0.2)
    model, y = RVR(gamma=0.5).fit(X, y), y - y.mean()
    every = np.column_stack([np.ones(n), rbf_kernel(X, gamma=0.5)])
    used = np.append(0, 1 + model.relevance_)
    basis, noise = every[:, used], model.noise_std_**2
    prior = np.linalg.inv(model.covariance_) - basis.T @ basis / noise
    alphas = prior.diagonal()
    assert_allclose(prior, np.diag(alphas), atol=1e-4)
    assert_allclose(model.dual_coef_[0], (model.covariance_ @ basis.T @ y / noise)[1:], atol=1e-6)
    inverse = np.linalg.inv(noise * np.eye(n) + basis / alphas @ basis.T)
    S, Q = np.einsum("ij,ij->j", every, inverse @ every), every.T @ inverse @ y
    ratios = np.maximum(np.delete(Q * Q / S, used), 1)
    assert (ratios - 1 - np.log(ratios)).max() / 2 < 2 * model.tol
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, model.predict(X))
    assert_allclose(std**2, noise + np.einsum("ij,ij->i", basis @ model.covariance_, basis))


def test_error_bars_cover_new_targets_in_any_units():
    (X, y), (new, truth) = sinc(1000), sinc(5000, 1)
    mean, std = RVR(gamma=0.1).fit(X, 1e-6 * y + 3).predict(new, return_std=True)
    assert np.mean(np.abs(1e-6 * truth + 3 - mean) < 1.96 * std) == pytest.approx(0.95, abs=0.015)


def test_noise_free_constant_and_separable_targets():
    X, y = sinc(500, noise=0)
    assert np.abs(RVR(gamma=0.1).fit(X, y).predict(X) - y).max() < 0.005
    flat = RVR().fit(X, np.full(500, 0.3))
    assert not len(flat.relevance_)
    assert_allclose(flat.predict(X, return_std=True)[0], 0.3)
    assert RVC().fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.995


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_classes_with_and_without_weight(scheme):
    X, y, _ = noisy(400, classes=4, noise=0.1)
    model = RVC(multi_class=scheme).fit(X, y, y != 1)
    proba = model.predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)
    assert not proba[:, 1].any()
    assert model.score(X[y != 1], y[y != 1]) > 0.9
    assert (y[model.relevance_] != 1).all()


def test_memory_and_threads_change_nothing():
    X, y, _ = noisy(800, classes=3)
    first, *others = (RVC(**o).fit(X, y) for o in ({"n_jobs": 1}, {"n_jobs": 2}, {"cache_size": 1}))
    assert_array_equal(others[0].dual_coef_, first.dual_coef_)
    assert_allclose(others[1].predict_proba(X), first.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("limit", [{"max_iter": 3}, {"max_time": 1e-9}], ids=str)
def test_limits_warn(limit):
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        assert RVR(gamma=0.1, **limit).fit(*sinc(500)).n_iter_ <= 8
