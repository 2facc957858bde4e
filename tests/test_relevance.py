"""RVC and RVR against the Bayesian formulas in plain NumPy, and against the SVMs."""

import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from truth import noisy

from svmkit import RVC, RVR, SVC, SVR
from svmkit._plan import relevance as policy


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
def test_the_regression_is_a_posterior_that_no_single_change_improves(n, monkeypatch):
    monkeypatch.setattr(policy, "_FIRST_VECTORS", n)  # one stage, which runs to its end
    X, _, y = noisy(n, 2, noise=0.2)
    model, y = RVR(gamma=0.5).fit(X, y), y - y.mean()
    every = np.column_stack([np.ones(n), rbf_kernel(X, gamma=0.5)])
    used = np.append(0, 1 + model.relevance_)
    basis, precision = every[:, used], np.linalg.inv(model.covariance_)
    noise = basis[:, 1].sum() / precision[0, 1]  # the posterior's own: the prior is diagonal
    assert model.noise_std_**2 > noise * (1 - 1e-6)  # held-out errors can only raise it
    prior = precision - basis.T @ basis / noise
    alphas = prior.diagonal()
    assert_allclose(prior, np.diag(alphas), atol=1e-4)
    assert_allclose(model.dual_coef_[0], (model.covariance_ @ basis.T @ y / noise)[1:], atol=1e-6)
    inverse = np.linalg.inv(noise * np.eye(n) + basis / alphas @ basis.T)
    S, Q = np.einsum("ij,ij->j", every, inverse @ every), every.T @ inverse @ y
    ratios = np.maximum(np.delete(Q * Q / S, used), 1)
    assert (ratios - 1 - np.log(ratios)).max() / 2 < 2 * model.tol
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean, model.predict(X))
    spread = np.einsum("ij,ij->i", basis @ model.covariance_, basis)
    assert_allclose(std**2, model.noise_std_**2 + spread)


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


def wide(n, d, signal=1.0):
    """Return n training samples and 2,000 new ones, whose targets have a noise of 0.5."""
    rng = np.random.default_rng(d)
    X = rng.normal(size=(n + 2000, d))
    y = signal * X[:, :3].mean(axis=1) * np.sqrt(3) + rng.normal(0, 0.5, len(X))
    return X[:n], y[:n], X[n:], y[n:]


def coverage(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.mean(np.abs(y - mean) < 1.96 * std)


@pytest.mark.parametrize(
    ("d", "options", "weights"),
    [
        (30, {}, None),
        (150, {}, None),
        (4, {"gamma": 4}, None),
        (40, {"kernel": "poly"}, None),
        (30, {}, 1 + np.arange(200) % 5),
    ],
)
def test_the_noise_is_not_interpolated(d, options, weights):
    X, y, *new = wide(200, d)
    model = RVR(**options).fit(X, y, weights)
    assert 0.9 < coverage(model, *new) < 0.99
    assert len(model.relevance_) < 100
    assert model.score(*new) > (0.5 if d == 30 else -0.02)


def test_a_rich_target_without_noise_keeps_its_vectors():
    X, y = make_friedman1(2250, 5, random_state=1)
    model = RVR().fit(X[:250], y[:250])
    assert model.score(X[250:], y[250:]) > 0.98
    assert 0.9 < coverage(model, X[250:], y[250:]) < 0.99


def test_pure_noise_gives_no_confidence():
    X, y, new, _ = wide(200, 40, signal=0)
    _, std = RVR().fit(X, y).predict(new, return_std=True)
    assert_allclose(std, 0.5, rtol=0.15)
    assert np.abs(RVC().fit(X, y > 0).predict_proba(new) - 0.5).mean() < 0.08


def test_probabilities_with_many_features_are_calibrated():
    X, y, new, truth = wide(250, 60)
    model = RVC().fit(X, y > 0)
    proba = model.predict_proba(new)
    assert proba.max(axis=1).mean() == pytest.approx(model.score(new, truth > 0), abs=0.06)
    assert log_loss(truth > 0, proba) < 0.6


@pytest.mark.parametrize("estimator", [RVR, RVC])
def test_order_and_copies_in_place_of_weights_change_nothing(estimator):
    X, y, new, _ = wide(420, 6)
    y, weights = y if estimator is RVR else y > 0, 1 + np.arange(420) % 2
    method = "predict" if estimator is RVR else "predict_proba"
    expected = getattr(estimator().fit(X, y, weights), method)(new)
    periodic = np.argsort(X[:, 0]).reshape(7, -1).T.ravel()
    for order in np.argsort(y), periodic:
        model = estimator().fit(X[order], y[order], weights[order])
        assert_allclose(getattr(model, method)(new), expected, atol=1e-6)
    X, y, weights = X[:100], y[:100], weights[:100]
    copies = estimator().fit(X.repeat(weights, axis=0), y.repeat(weights))
    weighted = estimator().fit(X, y, weights)
    assert_allclose(getattr(copies, method)(new), getattr(weighted, method)(new), atol=1e-6)


@pytest.mark.parametrize("copies", [1, 30])
def test_a_table_of_few_distinct_samples_is_learnt(copies):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (copies, 1))
    y = X[:, 0] != X[:, 1]
    assert RVC().fit(X, y, np.full(len(y), 30 / copies)).score(X, y) == 1


@pytest.mark.parametrize("edges", [[1.6], [0, 1.6]])
def test_class_weights_move_decisions_and_not_probabilities(edges):
    X, y, new, truth = wide(400, 3)
    y, rare = np.digitize(y, edges), truth > 1.6
    plain, model = (RVC(class_weight=weight).fit(X, y) for weight in (None, "balanced"))
    proba, labels = model.predict_proba(new), model.predict(new)
    assert_array_equal(proba, plain.predict_proba(new))
    assert proba[:, -1].mean() == pytest.approx(rare.mean(), abs=0.03)
    assert_array_equal(labels, (proba * model.class_weight_).argmax(axis=1))
    scores = model.decision_function(new)
    assert_array_equal(labels, scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))
    assert (
        np.mean(labels[rare] == len(edges)) > 0.7 > np.mean(plain.predict(new)[rare] == len(edges))
    )
    del model._decision_weights  # as stored by version 0.1.0
    assert_array_equal(model.predict(new), proba.argmax(axis=1))
    assert_array_equal(model.decision_function(new), plain.decision_function(new))


@pytest.mark.parametrize(
    ("model", "n", "classes"),
    [(RVC(), 6000, 400), (RVC(multi_class="ovr"), 30_000, 100), (RVR(), 60_000, 1000)],
    ids=["many pairs", "many large problems", "long passes"],
)
def test_max_time_holds(model, n, classes):
    X, y = np.random.default_rng(0).normal(size=(n, 10)), np.arange(n) % classes
    began = time.process_time()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_time=0.2, n_jobs=1).fit(X, y)
    assert time.process_time() - began < 1.2
    assert np.isfinite(model.predict(X[:2])).all()
