"""KernelRidge against scikit-learn's, and against refitting without each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn import kernel_ridge
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import kernel_metrics, rbf_kernel
from truth import noisy

from svmkit import KernelRidge


def pair_kernel(a, b, width):
    return np.exp(-np.sum((a - b) ** 2) / width)


@pytest.mark.filterwarnings("ignore:Singular matrix", "ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize(
    "options",
    [
        *({"kernel": name, "gamma": 0.4} for name in kernel_metrics()),
        {"kernel": "rbf"},
        {"kernel": "poly", "degree": 2.5},
        {"kernel": "rbf", "alpha": [0.1, 3]},
        {"kernel": pair_kernel, "kernel_params": {"width": 3}},
    ],
    ids=str,
)
@pytest.mark.parametrize("weights", [None, np.arange(60) % 4], ids=["plain", "weighted"])
def test_it_predicts_as_scikit_learn_does(options, weights):
    X, _, y = noisy(80)
    X, y = np.abs(X), np.column_stack([y, y**2])
    ours = KernelRidge(**options).fit(X[:60], y[:60], weights)
    theirs = kernel_ridge.KernelRidge(**options).fit(X[:60], y[:60], weights)
    assert_allclose(ours.predict(X[60:]), theirs.predict(X[60:]), atol=1e-8)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-8)


def test_other_inputs():
    X, _, y = noisy(500, 400)
    X[np.abs(X) < 1.5] = 0
    matrix = rbf_kernel(X)
    expected, before = kernel_ridge.KernelRidge(kernel="rbf").fit(X, y).predict(X), matrix.copy()
    for kernel, data in ("rbf", sparse.csr_array(X)), ("precomputed", matrix), (rbf_kernel, X):
        assert_allclose(KernelRidge(kernel=kernel).fit(data, y).predict(data), expected)
    assert (matrix == before).all()


@pytest.mark.parametrize("n_alphas", [3, 12])
@pytest.mark.parametrize("n_targets", [1, 3])
def test_leave_one_out_is_exact(n_alphas, n_targets):
    X, _, y = noisy(25)
    y, weights = y[:, None] ** np.arange(1, n_targets + 1), np.linspace(0.5, 3, 25)
    alphas = np.logspace(-3, 1, n_alphas)

    def miss(alpha, row):
        kept = np.arange(25) != row
        model = kernel_ridge.KernelRidge(alpha, kernel="rbf").fit(X[kept], y[kept], weights[kept])
        return np.mean((model.predict(X[[row]]) - y[row]) ** 2)

    errors = [np.average([miss(a, row) for row in range(25)], weights=weights) for a in alphas]
    model = KernelRidge(alphas[:, None], kernel="rbf").fit(X, y, weights)
    assert_allclose(model.loo_errors_, errors)
    assert model.alpha_ == alphas[np.argmin(errors)]
    plain = kernel_ridge.KernelRidge(model.alpha_, kernel="rbf").fit(X, y, weights)
    assert_allclose(model.predict(X), plain.predict(X), atol=1e-9)


@pytest.mark.parametrize("n", [500, 40_000])
def test_components_give_ridge_on_nystroem_features(n):
    (X, _, y), alphas = noisy(n, 8), [0.001, 0.1, 10, 1000]
    weights = 1 + np.arange(n) % 3
    model = KernelRidge(alphas, kernel="rbf", n_components=60, random_state=0).fit(X, y, weights)
    mapped = Nystroem(n_components=60).fit(model.X_fit_).transform(X)
    ridge = RidgeCV(alphas, fit_intercept=False).fit(mapped, y, weights)
    assert_allclose(model.loo_errors_.min(), -ridge.best_score_ / weights.mean(), rtol=1e-5)
    assert_allclose(model.predict(X), ridge.predict(mapped), atol=2e-3)


def test_a_singular_system_gets_least_squares():
    X, _, y = noisy(40)
    with pytest.warns(LinAlgWarning, match="singular"):
        model = KernelRidge(alpha=0).fit(X, y)
    assert_allclose(model.predict(X), X @ np.linalg.lstsq(X, y)[0], atol=1e-10)
    assert KernelRidge(alpha=[0, 1]).fit(X, y).alpha_ == 1


def test_refusals():
    X = np.zeros((3_000_000, 1))
    with pytest.raises(ValueError, match=r"72,000\.0 GB.*n_components"):
        KernelRidge(kernel="rbf").fit(X, X[:, 0])
    for alpha in -1, [], [1, np.nan], "1", np.ones((2, 2)):
        with pytest.raises(ValueError, match="alpha"):
            KernelRidge(alpha).fit(X[:5], X[:5, 0])
