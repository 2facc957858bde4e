"""Every path through the solver ends at a point that meets the KKT conditions."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from truth import (
    ESTIMATORS,
    KERNELS,
    assert_optimal,
    data_for,
    kernel_matrix,
    kkt_gaps,
    noisy,
    output,
)

from svmkit import SVC, SVR, NuSVC, OneClassSVM


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("n", "d"),
    [(60, 4), (350, 4), (1500, 4), (3000, 4), (6500, 4), (1200, 120), (3200, 120)],
    ids=["polished", "double", "one set", "rounds", "subsample", "wide", "wide and large"],
)
def test_reported_gap_is_the_true_one(estimator, n, d):
    X, y = data_for(estimator, n, d)
    model = estimator().fit(X, y)
    assert_allclose(model.kkt_gap_, assert_optimal(model, X, y), atol=1e-7)


@settings(max_examples=100)
@given(
    estimator=st.sampled_from(ESTIMATORS),
    kernel=st.sampled_from(KERNELS),
    n=st.sampled_from([12, 90, 500, 2200, 6500]),
    d=st.sampled_from([1, 6, 100]),
    C=st.sampled_from([0.01, 1, 30]),
    offset=st.sampled_from([0, 1e6]),
    classes=st.sampled_from([2, 3, 6]),
    form=st.sampled_from([np.asarray, np.asfortranarray, np.float32, sparse.csr_array]),
    weighted=st.booleans(),
    seed=st.integers(0, 100),
)
def test_any_fit_is_optimal(estimator, kernel, n, d, C, offset, classes, form, weighted, seed):
    X, y = data_for(estimator, n, d, classes, seed=seed)
    shifts = kernel == "rbf" or (kernel == "linear" and estimator is not OneClassSVM)
    X = form(X + offset * shifts)
    weights = np.random.default_rng(seed).uniform(0.7, 1.4, n) if weighted else None
    model = estimator(kernel=kernel, **({"C": C} if "C" in estimator().get_params() else {}))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, weights)
    if caught:
        assert {NuSVC: "larger nu", OneClassSVM: "w = 0"}[estimator] in str(caught[0].message)
    else:
        assert_optimal(model, X, y, weights)


@pytest.mark.parametrize("cache_size", [0.001, 1, 4, 200])
@pytest.mark.parametrize("shrinking", [True, False])
def test_cache_and_shrinking_change_only_the_speed(cache_size, shrinking):
    X, y, _ = noisy(3300, 120, noise=0.1)
    X[:, 3:] *= 0.05
    model = SVC(C=10, cache_size=cache_size, shrinking=shrinking).fit(X, y)
    assert_optimal(model, X, y)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_large_sparse_rows(estimator):
    X = sparse.random_array((1500, 1100), density=0.02, random_state=0, format="csr")
    signal = X @ np.random.default_rng(0).normal(size=1100)
    y = (signal > 0) * 1.0
    model = estimator().fit(X, y)
    assert_optimal(model, X, y)
    assert_allclose(output(model, X[:40]), output(model, X[:40].toarray()), atol=1e-10)


def test_errors_that_add_up_over_repeated_rows_are_caught():
    X, _, _ = noisy(12, 8)
    X = np.repeat(X, 400, axis=0)
    y = np.random.default_rng(0).random(len(X)) < 0.5 + 0.2 * np.tanh(X[:, 0])
    assert_optimal(SVC(C=300).fit(X, y), X, y)


@pytest.mark.parametrize("n", [100, 3000])
@pytest.mark.parametrize("tol", [0.1, 1e-8])
def test_any_tol_is_met(n, tol):
    X, _, y = noisy(n)
    assert_optimal(SVR(tol=tol).fit(X, y), X, y)


def test_a_tol_below_float64_is_reported():
    X, y, _ = noisy(300)
    with pytest.warns(ConvergenceWarning, match="float64"):
        model = SVC(tol=1e-18).fit(X, y)
    assert kkt_gaps(model, X, y)[0] < 1e-10


@pytest.mark.parametrize("n", [150, 3000])
def test_dual_objective_is_minus_the_primal(n):
    X, y, signal = noisy(n)
    for model, target in (SVC(C=3, tol=1e-6), y), (SVR(C=3, tol=1e-6), signal):
        model.fit(X, target)
        beta, vectors = model.dual_coef_[0], model.support_vectors_
        fitted = output(model, X)
        slack = 1 - (2 * y - 1) * fitted if target is y else np.abs(signal - fitted) - 0.1
        norm = beta @ kernel_matrix(model, vectors, vectors, X) @ beta
        primal = norm / 2 + 3 * np.maximum(slack, 0).sum()
        assert_allclose(-model.dual_objective_, [primal], rtol=1e-5)
