"""Fits end: at the optimum, or with a reason."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from truth import ESTIMATORS, assert_optimal, data_for, noisy, output

from svmkit import SVC, SVR, NuSVC, NuSVR, OneClassSVM


def least_hinge_loss(X, y):
    """The limit of a linear SVM as C grows, as a linear programme."""
    signed = (2 * y - 1)[:, None] * np.c_[X, np.ones(len(y))]
    cost = np.r_[np.zeros(signed.shape[1]), np.ones(len(y))]
    bounds = [(None, None)] * signed.shape[1] + [(0, None)] * len(y)
    constraints = sparse.hstack([-signed, -sparse.eye(len(y))])
    return linprog(cost, constraints, -np.ones(len(y)), bounds=bounds).x[: X.shape[1]]


@pytest.mark.parametrize("n", [80, 2500])
@pytest.mark.parametrize(("unit", "C"), [(1e4, 1), (1, 1e9), (1e-3, 1e14)])
def test_large_C_or_units_reach_the_linear_programme(n, unit, C):
    X, y, _ = noisy(n)
    model = SVC(kernel="linear", C=C).fit(X * unit, y)
    assert_allclose(model.coef_[0] * unit, least_hinge_loss(X, y), atol=1e-2)


def test_a_C_beyond_float64_is_reduced_with_a_warning():
    X, y, _ = noisy(80)
    with pytest.warns(ConvergenceWarning, match="smaller C"):
        model = SVC(kernel="linear", C=1e25).fit(X, y)
    assert_allclose(model.coef_[0], least_hinge_loss(X, y), atol=1e-2)


@pytest.mark.parametrize("estimator", [SVC, SVR, NuSVR])
@pytest.mark.parametrize(
    "options", [{"C": 1e6}, {"C": 1e3, "kernel": "poly", "degree": 8, "coef0": 1}], ids=str
)
def test_ill_conditioned_kernels(estimator, options):
    X, y = data_for(estimator, 400, 2)
    assert_optimal(estimator(**options).fit(X, y), X, y)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rbf_ignores_an_offset(estimator, form):
    X, y = data_for(estimator, 700, 300)
    X[:, 1:] *= np.abs(X[:, 1:]) > 2
    moved = X + 1.7e9 * (np.arange(300) == 0)
    model, expected = (estimator(gamma=0.01).fit(form(rows), y) for rows in (moved, X))
    assert_allclose(output(model, form(moved)), output(expected, X), atol=5e-3)


@pytest.mark.parametrize("estimator", ESTIMATORS[:4])
def test_linear_kernel_ignores_an_offset(estimator):
    X, y = data_for(estimator, noise=0.2)
    model, expected = (estimator(kernel="linear").fit(rows, y) for rows in (X + 1e8, X))
    assert_allclose(output(model, X + 1e8), output(expected, X), atol=1e-4)


def test_tiny_and_offset_targets():
    X, _, y = noisy()
    expected = SVR().fit(X, y).predict(X)
    assert_allclose(SVR().fit(X, y + 1e9).predict(X) - 1e9, expected, atol=1e-3)
    assert_allclose(SVR(C=1e-6, epsilon=1e-7).fit(X, y / 1e6).predict(X) * 1e6, expected, atol=1e-3)


@pytest.mark.parametrize("n", [50, 3000])
def test_hard_margin(n):
    X, y, _ = noisy(n, noise=0)
    model = SVC(C=np.inf).fit(X, y)
    assert ((2 * y - 1) * model.decision_function(X)).min() > 1 - 1e-3


@pytest.mark.parametrize("n", [30, 3000, 7000])
@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid", "rbf"])
def test_hard_margin_on_overlapping_classes_is_refused(n, kernel):
    X, y, _ = noisy(n, 2, noise=1)
    X[1], y[1] = X[0], 1 - y[0]
    with pytest.raises(ValueError, match=r"separate.*finite C"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)


def test_an_impossible_tube_is_refused():
    X, _, y = noisy()
    with pytest.raises(ValueError, match="larger epsilon"):
        SVR(kernel="linear", C=np.inf).fit(X, y)


@pytest.mark.parametrize(("scheme", "limit"), [("ovo", "0.2857"), ("ovr", "0.2")])
def test_infeasible_nu_names_a_limit_that_works(scheme, limit):
    X, y = noisy(100)[0], np.repeat([0, 1, 2], [10, 30, 60])
    with pytest.raises(ValueError, match=rf"at most {limit}\. "):
        NuSVC(multi_class=scheme).fit(X, y)
    assert_optimal(NuSVC(nu=float(limit), multi_class=scheme, gamma=5).fit(X, y), X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_nu_that_leaves_no_margin_does_not_give_noise(kernel):
    X, y, _ = noisy(300, 2, noise=1)
    with pytest.warns(ConvergenceWarning, match="larger nu"):
        model = NuSVC(nu=0.05, kernel=kernel).fit(X, y)
    assert model.score(X, y) > 0.72


@pytest.mark.parametrize("n", [200, 3000])
@pytest.mark.parametrize(("nu", "gamma"), [(1e-6, "scale"), (0.05, 50), (0.3, 0.1), (0.01, 1e-4)])
def test_one_class_flags_at_most_nu(n, nu, gamma):
    X = noisy(n)[0]
    model = OneClassSVM(nu=nu, gamma=gamma).fit(X)
    assert np.mean(model.predict(X) == -1) <= nu
    assert model.predict([[1e3, 0, 0]]) == -1


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("n", [60, 2100])
def test_a_matrix_that_is_no_kernel_ends(estimator, symmetric, n):
    K = np.random.default_rng(0).normal(size=(n, n))
    K = K + K.T if symmetric else K
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = estimator(kernel="precomputed").fit(K, np.arange(n) % 2)
    assert np.isfinite(output(model, K)).all()
    assert model.kkt_gap_[0] <= model.tol
    assert estimator is NuSVC or not caught


@pytest.mark.parametrize("n", [60, 1000])
def test_a_function_that_is_not_symmetric_is_refused(n):
    K, rows = np.random.default_rng(0).normal(size=(n, n)) + 5 * np.eye(n), np.arange(n)
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel=lambda a, b: K[np.ix_(a, b)]).fit(rows, rows % 2)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_overflow_is_named(estimator, kernel):
    X, y = data_for(estimator, 30)
    for gamma in ("scale", 1.0):
        with pytest.raises(ValueError, match="overflow"):
            estimator(kernel=kernel, gamma=gamma).fit(X * 1e200, y)


def test_overflow_in_predict_is_named():
    X, y, _ = noisy()
    with pytest.raises(ValueError, match="overflow"):
        SVC(kernel="poly").fit(X, y).predict(X * 1e200)
    model = SVC().fit(X, y)
    assert_allclose(model.decision_function(X * 1e300), model.intercept_[0])


@pytest.mark.parametrize("estimator", [SVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("value", [0, 0.1])
def test_identical_rows(estimator, kernel, value):
    X, y = np.full((30, 2), value), np.arange(30) % 3 // 2
    model = estimator(kernel=kernel, gamma=1)
    if estimator is OneClassSVM and kernel != "rbf" and not value:
        with pytest.warns(ConvergenceWarning, match="w = 0"):
            assert (model.fit(X).predict(X) == 1).all()
    else:
        assert_optimal(model.fit(X, y), X, y)


def test_nu_svc_on_tiny_values():
    X, y, _ = noisy(100, noise=0.1)
    plain, tiny = (NuSVC(kernel="linear").fit(unit * X, y) for unit in (1, 1e-120))
    assert_allclose(tiny.decision_function(1e-120 * X), plain.decision_function(X), atol=0.01)
