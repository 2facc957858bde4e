"""ApproximateSVC and ApproximateSVR against the exact machines and explicit features."""

import tracemalloc

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from truth import noisy

from svmkit import SVC, ApproximateSVC, ApproximateSVR, LinearSVC
from svmkit.kernels import RBF, Laplacian, Linear


def features(model, X, gamma):
    basis = model.components_
    if model.method == "fourier":
        return np.sqrt(2 / len(basis)) * np.cos(2 * np.pi * X @ basis.T - np.pi / 4)
    root = linalg.cholesky(rbf_kernel(basis, gamma=gamma), lower=True)
    return linalg.solve_triangular(root, rbf_kernel(basis, X, gamma=gamma), lower=True).T


@pytest.mark.parametrize("scheme", ["ovo", "ovr", "dag", "ovo_margin"])
def test_with_every_row_it_is_svc(scheme):
    X, y, _ = noisy(130, classes=4)
    weights = np.arange(100) % 3 * (y[:100] != 2)
    options = {"C": 3, "multi_class": scheme, "class_weight": {0: 2}}
    ours = ApproximateSVC(loss="hinge", **options).fit(X[:100], y[:100], weights)
    exact = SVC(**options).fit(X[:100], y[:100], weights)
    assert_allclose(ours.decision_function(X), exact.decision_function(X), atol=1e-4)
    assert_array_equal(ours.predict(X), exact.predict(X))


def test_with_every_row_it_is_svr():
    X, _, y = noisy(100)
    expected = sklearn.svm.SVR(C=3, tol=1e-9).fit(X, y + 1e4).predict(X)
    assert_allclose(ApproximateSVR(C=3).fit(X, y + 1e4).predict(X), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("method", ["nystroem", "fourier"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("cache_size", [1000, 0.001])
@pytest.mark.parametrize("n", [2000, 30_000])
def test_it_is_the_linear_machine_on_its_features(method, loss, cache_size, n):
    X, y, _ = noisy(n, 8)
    options = {"method": method, "n_components": 80, "cache_size": cache_size, "random_state": 0}
    model = ApproximateSVC(gamma=0.1, loss=loss, **options).fit(X, y)
    mapped = features(model, X, 0.1)
    exact = LinearSVC(loss=loss, intercept_scaling=np.inf, tol=1e-7).fit(mapped, y)

    def objective(margins):
        w = linalg.lstsq(np.column_stack([mapped, np.ones(n)]), margins)[0][:-1]
        return w @ w / 2 + np.sum(
            np.maximum(1 - (2 * y - 1) * margins, 0) ** (1 + (loss != "hinge"))
        )

    best = objective(exact.decision_function(mapped))
    assert objective(model.decision_function(X)) == pytest.approx(best, rel=1.1e-4)


@pytest.mark.parametrize("kernel", [RBF(0.2), RBF(0.2, columns=[0, 2])], ids=repr)
def test_waves_approximate_the_kernel(kernel):
    X, y, _ = noisy(40)
    model = ApproximateSVC(kernel=kernel, method="fourier", n_components=1500, random_state=0)
    mapped = features(model.fit(X, y), X, None)
    assert np.abs(mapped @ mapped.T - kernel(X)).max() < 0.1


@pytest.mark.parametrize("method", ["nystroem", "fourier"])
@pytest.mark.parametrize("cache_size", [1000, 0.001])
def test_smooth_kernels_large_C_and_offsets(method, cache_size):
    X, _, y = noisy(8000, 2, noise=0.05)
    options = {"method": method, "n_components": 300, "cache_size": cache_size, "random_state": 0}
    model = ApproximateSVR(C=100, gamma=0.5, loss="squared_epsilon_insensitive", **options)
    assert model.fit(X + 1e6, y).score(X + 1e6, y) > 0.995


def test_streaming_never_holds_the_features():
    X, y, _ = noisy(200_000, 6)
    model = ApproximateSVC(n_components=200, cache_size=50, n_jobs=1, random_state=0)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 200 * len(X) / 2


@pytest.mark.parametrize("cache_size", [1000, 0.001])
def test_sparse_rows_and_threads_change_nothing(cache_size):
    X, y, _ = noisy(3000, 60, classes=3)
    X[np.abs(X) < 1] = 0
    options = {"n_components": 60, "cache_size": cache_size, "random_state": 0, "tol": 1e-9}
    one, two, thin = (
        ApproximateSVC(kernel=Laplacian() + Linear(), n_jobs=jobs, **options).fit(data, y)
        for jobs, data in ((1, X), (2, X), (2, sparse.csr_array(X)))
    )
    assert_array_equal(one.dual_coef_, two.dual_coef_)
    assert_allclose(thin.decision_function(X), one.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("scheme", ["ovr", "ovo"])
def test_probabilities_are_as_good_as_svcs(scheme):
    X, y, _ = noisy(3000, classes=3)
    options = {"probability": True, "multi_class": scheme, "random_state": 0}
    losses = [
        log_loss(y[1500:], model.fit(X[:1500], y[:1500]).predict_proba(X[1500:]))
        for model in (ApproximateSVC(n_components=50, **options), SVC(**options))
    ]
    assert losses[0] < losses[1] + 0.02


def test_a_callable_meets_only_the_components():
    X, y, _ = noisy(600)
    sizes = []

    def kernel(left, right):
        sizes.append(len(right))
        return rbf_kernel(X[left], X[right], gamma=0.3)

    options = {"n_components": 40, "random_state": 0, "cache_size": 0.001}
    model = ApproximateSVC(kernel=kernel, **options).fit(list(range(600)), y)
    expected = ApproximateSVC(gamma=0.3, **options).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(list(range(600))), expected, atol=1e-6)
    assert max(sizes) == 40


def test_refusals():
    X, y, _ = noisy(50)
    with pytest.raises(ValueError, match="needs the RBF kernel"):
        ApproximateSVC(method="fourier", kernel="poly").fit(X, y)
    with pytest.raises(ValueError, match="Lower n_components"):
        ApproximateSVC(method="fourier", n_components=10**7).fit(X, y)
