"""Quantiles and false alarms: shares that must hold on fresh samples."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_pinball_score
from sklearn.metrics.pairwise import rbf_kernel
from truth import kernel_matrix, machines, noisy, violation

from svmkit import SVR, OneClassSVM, QuantileSVR, diagnose
from svmkit.model_selection import cross_val_predict, cross_val_score


@settings(max_examples=30)
@given(
    quantile=st.floats(0.01, 0.99),
    kernel=st.sampled_from(["rbf", "linear", "poly"]),
    n=st.sampled_from([30, 900]),
    C=st.sampled_from([0.01, 1, 30]),
)
def test_a_quantile_is_optimal_and_splits_the_weight(quantile, kernel, n, C):
    X, _, y = noisy(n)
    weights = np.arange(n) % 3
    model = QuantileSVR(quantile=quantile, kernel=kernel, C=C).fit(X, y, weights)
    ((beta, _),) = machines(model, y)
    box = 2 * C * weights
    fitted = kernel_matrix(model, X, X, X, weights) @ beta
    assert violation(y - fitted, beta, (quantile - 1) * box, quantile * box) <= 1.001 * model.tol
    errors = y - model.predict(X)
    below, above = (np.average(sign * errors > model.tol, weights=weights) for sign in (-1, 1))
    assert below <= quantile + 1e-9
    assert above <= 1 - quantile + 1e-9


def test_the_median_is_svr_and_the_score_is_the_pinball_loss():
    X, _, y = noisy(150)
    median = QuantileSVR().fit(sparse.csr_array(X), y)
    assert_allclose(median.predict(X), SVR(epsilon=0).fit(X, y).predict(X), atol=1e-8)
    model = QuantileSVR(quantile=0.9, tol=1e-7).fit(X, y)
    assert model.score(X, y) == d2_pinball_score(y, model.predict(X), alpha=0.9)
    assert_allclose(
        cross_val_score(model, X, y), model_selection.cross_val_score(model, X, y), 1e-5
    )
    report = diagnose(model, X, y)
    assert not report.findings
    assert_allclose([report.primal_objective, report.dual_objective], [-model.dual_objective_] * 2)


@pytest.mark.parametrize(
    ("d", "nu", "gamma"),
    [(10, 0.01, 0.3), (10, 0.5, "scale"), (2, 0.01, "scale"), (2, 0.1, 0.05), (50, 0.05, "scale")],
)
@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_a_false_alarm_rate_holds_on_fresh_samples(d, nu, gamma, rate):
    shares = []
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(5000, d))
        train = X[:1000][np.argsort(X[:1000, 0])]  # an order that plain folds would stumble on
        model = OneClassSVM(nu=nu, gamma=gamma, false_alarm_rate=rate).fit(train)
        shares.append(np.mean(model.predict(X[1000:]) < 0))
    assert np.mean(shares) == pytest.approx(rate, rel=0.3)


def test_the_rate_moves_only_the_threshold_and_counts_weights():
    X, y, _ = noisy(1500)
    weights = np.where(y, 9, 1)
    plain = OneClassSVM(gamma=0.3).fit(X, sample_weight=weights)
    model = OneClassSVM(gamma=0.3, false_alarm_rate=0.1).fit(X, sample_weight=weights)
    assert_allclose(model.score_samples(X), plain.score_samples(X))
    assert np.average(model.predict(X) < 0, weights=weights) == pytest.approx(0.1, abs=0.02)
    reports = [diagnose(own, X, sample_weight=weights) for own in (model, plain)]
    assert_allclose(*(report.primal_objective for report in reports))
    given = OneClassSVM(kernel="precomputed", false_alarm_rate=0.1)
    given.fit(rbf_kernel(X, gamma=0.3), sample_weight=weights)
    assert_allclose(given.offset_, model.offset_, rtol=1e-3)
    model.set_params(false_alarm_rate=None).fit(X, sample_weight=weights)
    assert_array_equal(model.offset_, plain.offset_)


def test_cross_validation_keeps_the_rate():
    X, _, _ = noisy(200)
    model = OneClassSVM(false_alarm_rate=0.1)
    assert_array_equal(cross_val_predict(model, X), model_selection.cross_val_predict(model, X))


def test_equal_samples_raise_no_alarm():
    X = np.repeat(np.eye(2), 50, axis=0)[:80]
    assert (OneClassSVM(false_alarm_rate=0.1).fit(X[:50]).predict(X[:50]) == 1).all()


def test_limits_and_bad_parameters():
    X, _, y = noisy(98)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        OneClassSVM(false_alarm_rate=0.1, max_time=1e-9).fit(noisy(3000)[0])
    with pytest.raises(ValueError, match="at least 99 samples"):
        OneClassSVM(false_alarm_rate=0.01).fit(X)
    for bad in 0, 1, "0.1", np.nan:
        with pytest.raises(ValueError, match="'false_alarm_rate' parameter"):
            OneClassSVM(false_alarm_rate=bad).fit(X)
        with pytest.raises(ValueError, match="'quantile' parameter"):
            QuantileSVR(quantile=bad).fit(X, y)
