"""KernelRidge against scikit-learn's, and against refitting without each row."""

from concurrent.futures import CancelledError

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn import kernel_ridge
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import kernel_metrics, rbf_kernel
from truth import noisy

from svmkit import KernelRidge
from svmkit._dense import blocks, cholesky, eigen
from svmkit._fit import approximation, ridge
from svmkit._threads import Workers
from svmkit.kernels import RBF
from svmkit.kernels._basis import Basis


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


@pytest.mark.parametrize("n", [384, 385, 1200])
def test_blocks_give_the_plain_formulas_on_any_threads(n):
    X, _, y = noisy(n)
    alphas, K = [0.01, 1], rbf_kernel(X)
    one, three = (KernelRidge(alphas, kernel="rbf", n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    assert_array_equal(one.loo_errors_, three.loo_errors_)
    inverses = [np.linalg.inv(K + alpha * np.eye(n)) for alpha in alphas]
    errors = [np.mean((inverse @ y / inverse.diagonal()) ** 2) for inverse in inverses]
    assert_allclose(one.loo_errors_, errors)
    assert_allclose(one.dual_coef_, inverses[np.argmin(errors)] @ y, atol=1e-7)


def test_an_indefinite_matrix_is_solved_by_eigenvectors_in_parts(monkeypatch):
    monkeypatch.setattr(eigen, "LARGEST_IN_ONE_CALL", 100)
    X, _, y = noisy(514)
    K = rbf_kernel(X)
    K[-1, -1] = -3  # in the last block
    one, three = (KernelRidge(kernel="precomputed", n_jobs=jobs).fit(K, y) for jobs in (1, 3))
    weights = 1 + np.arange(514) % 3
    weighted = KernelRidge(kernel="precomputed").fit(K, y, weights)
    assert_allclose(weighted.dual_coef_, np.linalg.solve(K + np.diag(1 / weights), y), atol=1e-9)
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    assert_allclose(one.dual_coef_, np.linalg.solve(K + np.eye(514), y), atol=1e-9)
    options = {"kernel": "rbf", "n_components": 200, "random_state": 0}
    in_parts = KernelRidge(**options).fit(X, y).predict(X)
    monkeypatch.undo()
    assert_allclose(in_parts, KernelRidge(**options).fit(X, y).predict(X), atol=1e-6)


def test_sizes_that_overflow_lapack_are_avoided_or_refused(monkeypatch):
    limit = eigen.LARGEST
    assert limit**2 + 4 * limit + 1 < 2**31 <= (limit + 1) ** 2 + 4 * (limit + 1) + 1
    X, _, y = noisy(60)
    alphas = np.logspace(-3, 1, 12)
    expected = KernelRidge(alphas, kernel="rbf").fit(X, y).loo_errors_
    monkeypatch.setattr(eigen, "LARGEST", 40)
    monkeypatch.setattr(ridge, "_LARGEST_CHOSEN_EIGENSYSTEM", 20)
    assert_allclose(KernelRidge(alphas, kernel="rbf").fit(X, y).loo_errors_, expected)
    with pytest.raises(ValueError, match=r"not positive definite.*Raise alpha"):
        KernelRidge(0).fit(X, y)
    with pytest.raises(ValueError, match=r"32-bit.*Lower n_components"):
        KernelRidge(n_components=50).fit(X, y)


def test_a_factorisation_can_be_abandoned_between_blocks():
    class Interrupted(Workers):
        def check(self):
            raise CancelledError

    matrix = 4 * np.eye(1100, order="F")
    with Interrupted(1) as workers:
        for function in cholesky.factorise, cholesky.inverse_diagonal, eigen.eigh:
            with pytest.raises(CancelledError):
                function(matrix, workers)
    assert matrix[-1, -1] == 4


def test_blocks_refuse_what_blas_would_misread():
    square = np.eye(4, order="F")
    for block in np.ones((3, 4)), np.ones((3, 5), order="F"), square[::2], square[:, ::-1]:
        with pytest.raises(ValueError, match="block"):
            blocks.divide(block, square)


def test_features_are_cut_short_once_time_is_up():
    X, _, _ = noisy(1100, 8)
    with Workers(1) as workers:
        features = approximation.feature_map(Basis(RBF(0.5), X), X, workers, is_late=lambda: True)
        mapped = features.whitened(features.values(X))
    used = features.whitening.any(axis=0)
    assert used.sum() == 256
    assert_allclose(mapped[used] @ mapped.T, rbf_kernel(X[used], X, gamma=0.5), atol=1e-8)
