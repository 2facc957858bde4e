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

from svmkit import KernelRidge, KernelRidgeCV
from svmkit._dense import blocks, cholesky, eigen
from svmkit._fit import approximation, ridge
from svmkit._threads import Workers
from svmkit.kernels import RBF
from svmkit.kernels._basis import Basis


def among(alphas, kernel="rbf", **options):
    """The search over `alphas` alone, for the model that scikit-learn has."""
    gammas = ["auto"] if kernel == "rbf" else None
    return KernelRidgeCV(alphas, gammas, kernel=kernel, **{"fit_intercept": False} | options)


def with_intercept(K, y, weights, alpha):
    """Return the coefficients and the intercepts, from the bordered system."""
    system = np.pad(K + np.diag(alpha / weights), (0, 1), constant_values=1)
    system[-1, -1] = 0
    solution = np.linalg.solve(system, np.pad(y, ((0, 1), (0, 0))))
    return solution[:-1], solution[-1]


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
    model = among(alphas).fit(X, y, weights)
    assert_allclose(model.loo_errors_, [errors])
    assert model.alpha_ == alphas[np.argmin(errors)]
    plain = kernel_ridge.KernelRidge(model.alpha_, kernel="rbf").fit(X, y, weights)
    assert_allclose(model.predict(X), plain.predict(X), atol=1e-9)


@pytest.mark.parametrize("n_alphas", [1, 12], ids=["cholesky", "eigenvectors"])
def test_leave_one_out_with_an_intercept_is_exact_for_each_gamma(n_alphas):
    X, _, y = noisy(25)
    y, weights = np.column_stack([1000 + y, y**2]), np.linspace(0.5, 3, 25)
    alphas, gammas = np.logspace(-3, 1, n_alphas), [0.01, 0.3, 10]

    def error(K, alpha):
        misses = []
        for row, kept in enumerate(~np.eye(25, dtype=bool)):
            coef, intercept = with_intercept(K[kept][:, kept], y[kept], weights[kept], alpha)
            misses.append(np.mean((K[row, kept] @ coef + intercept - y[row]) ** 2))
        return np.average(misses, weights=weights)

    errors = np.array([[error(rbf_kernel(X, gamma=g), a) for a in alphas] for g in gammas])
    model = KernelRidgeCV(alphas, gammas).fit(X, y, weights)
    assert_allclose(model.loo_errors_, errors, rtol=1e-6)
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    assert (model.gamma_, model.alpha_) == (gammas[row], alphas[column])
    K = rbf_kernel(X, gamma=model.gamma_)
    coef, intercept = with_intercept(K, y, weights, model.alpha_)
    plain = KernelRidge(model.alpha_, kernel="rbf", gamma=model.gamma_, fit_intercept=True)
    for fitted in model, plain.fit(X, y, weights):
        assert_allclose(fitted.intercept_, intercept, rtol=1e-7)
        assert_allclose(fitted.predict(X), K @ coef + intercept, atol=1e-7)


def test_the_default_search_follows_the_units():
    X, _, y = noisy(200, noise=0.1)
    model = KernelRidgeCV().fit(X[:150], y[:150])
    other = KernelRidgeCV().fit(1000 * X[:150], 5 * y[:150] + 1e6, np.full(150, 30))
    assert model.score(X[150:], y[150:]) > 0.9
    assert_allclose((other.predict(1000 * X) - 1e6) / 5, model.predict(X), atol=1e-6)


def test_a_search_sets_the_gamma_of_a_copy_of_a_kernel_object():
    X, _, y = noisy(40)
    kernel = RBF(7.0)
    model = KernelRidgeCV(gammas=[0.1, 1e4], kernel=kernel).fit(X, y)
    assert (model.gamma_, kernel.gamma) == (0.1, 7.0)
    assert KernelRidgeCV(kernel=kernel).fit(X, y).gammas_.tolist() == [7.0]
    with pytest.raises(ValueError, match="has no gamma"):
        KernelRidgeCV(gammas=[1], kernel="linear").fit(X, y)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("n", [500, 40_000])
def test_components_give_ridge_on_nystroem_features(n, fit_intercept):
    (X, _, y), alphas = noisy(n, 8), [0.001, 0.1, 10, 1000]
    weights = 1 + np.arange(n) % 3
    model = among(alphas, n_components=60, random_state=0, fit_intercept=fit_intercept)
    model.fit(X, y := y + 3, weights)
    mapped = Nystroem(n_components=60).fit(model.X_fit_).transform(X)
    ridge = RidgeCV(alphas, fit_intercept=fit_intercept).fit(mapped, y, weights)
    assert_allclose(model.loo_errors_.min(), -ridge.best_score_ / weights.mean(), rtol=1e-5)
    assert_allclose(model.predict(X), ridge.predict(mapped), atol=2e-3)


def test_a_singular_system_gets_least_squares():
    X, _, y = noisy(40)
    with pytest.warns(LinAlgWarning, match="singular"):
        model = KernelRidge(alpha=0).fit(X, y)
    assert_allclose(model.predict(X), X @ np.linalg.lstsq(X, y)[0], atol=1e-10)
    assert among([0, 1], "linear").fit(X, y).alpha_ == 1
    with pytest.warns(LinAlgWarning, match="singular"):
        model = KernelRidge(alpha=0, fit_intercept=True).fit(X, y + 5)
    ones = np.column_stack([X, np.ones(40)])
    assert_allclose(model.predict(X), ones @ np.linalg.lstsq(ones, y + 5)[0], atol=1e-10)


def test_refusals():
    X = np.zeros((3_000_000, 1))
    with pytest.raises(ValueError, match=r"72,000\.0 GB.*n_components"):
        KernelRidge(kernel="rbf").fit(X, X[:, 0])
    for alpha in -1, [], [1, np.nan], "1", np.ones((2, 2)):
        with pytest.raises(ValueError, match="alpha"):
            KernelRidge(alpha).fit(X[:5], X[:5, 0])
    for alpha in [1, 2], [[1], [2], [3]]:
        with pytest.raises(ValueError, match="KernelRidgeCV"):
            KernelRidge(alpha).fit(X[:5], np.ones((5, 3)))
    for name in "alphas", "gammas":
        for values in 1, [], [-1]:
            with pytest.raises(ValueError, match=name):
                KernelRidgeCV(**{name: values}).fit(X[:5], X[:5, 0])


@pytest.mark.parametrize("n", [384, 385, 1200])
def test_blocks_give_the_plain_formulas_on_any_threads(n):
    X, _, y = noisy(n)
    alphas, K = [0.01, 1], rbf_kernel(X)
    one, three = (among(alphas, n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    assert_array_equal(one.dual_coef_, three.dual_coef_)
    assert_array_equal(one.loo_errors_, three.loo_errors_)
    inverses = [np.linalg.inv(K + alpha * np.eye(n)) for alpha in alphas]
    errors = [np.mean((inverse @ y / inverse.diagonal()) ** 2) for inverse in inverses]
    assert_allclose(one.loo_errors_, [errors])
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
    expected = among(alphas).fit(X, y).loo_errors_
    monkeypatch.setattr(eigen, "LARGEST", 40)
    monkeypatch.setattr(ridge, "_LARGEST_CHOSEN_EIGENSYSTEM", 20)
    assert_allclose(among(alphas).fit(X, y).loo_errors_, expected)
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
