"""The Support and Relevance Features Machines, against their optimality conditions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from truth import noisy

from svmkit import LinearSVC, LinearSVCCV, LinearSVR, diagnose, l1_min_c
from svmkit._linear.penalties import SupportFeatures

PENALTIES = ["support_features", "relevance_features"]


def support_penalty(w, mu):
    return np.where(np.abs(w) <= mu, 2 * mu * np.abs(w), mu**2 + w**2) / 2


def correlation(model, X, y, weights):
    """Return minus the gradient of a squared loss."""
    if isinstance(model, LinearSVC):
        signs = 2 * y - 1
        slopes = signs * np.maximum(1 - signs * model.decision_function(X), 0)
    else:
        errors = y - model.predict(X)
        slopes = errors - np.clip(errors, -model.epsilon, model.epsilon)
    return 2 * model.C * (weights * slopes) @ X


@given(st.floats(-5, 5), st.floats(-5, 5), st.floats(0.01, 4))
def test_the_gap_of_support_features_is_fenchel_and_youngs(w, c, mu):
    points = np.array([0, mu, -mu, c])  # one of which is the conjugate's maximiser
    conjugate = (c * points - support_penalty(points, mu)).max()
    gap = SupportFeatures(mu).gap(np.array([[w]]), np.array([[c]])).gap
    assert gap == pytest.approx(support_penalty(w, mu) + conjugate - w * c, abs=1e-12)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize(("n", "d"), [(100, 20), (3000, 40), (60, 2500)])
@pytest.mark.parametrize("mu", [0.2, 3])
def test_squared_losses_end_stationary(penalty, regression, n, d, mu):
    X, labels, signal = noisy(n, d)
    weights = np.arange(n) % 3
    options = {"penalty": penalty, "selectivity": mu, "tol": 1e-11, "C": 30 / n}
    model = LinearSVC(**options)
    if regression:
        model = LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.1, **options)
    y = signal if regression else labels
    w = np.ravel(model.fit(sparse.csr_array(X) if d > n else X, y, weights).coef_)
    pull = correlation(model, X, y, weights)
    if penalty == "relevance_features":
        assert_allclose(pull, w / (w**2 + 1 / mu), atol=1e-3)
    else:
        used = w != 0
        assert used.any()
        assert_allclose(pull[used], (np.sign(w) * np.maximum(np.abs(w), mu))[used], atol=1e-3)
        assert np.abs(pull[~used]).max(initial=0) <= mu + 1e-3


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_hinge_ends_stationary(penalty):
    X, y, _ = noisy(60, 6)
    signs, mu, C = 2 * y - 1, 0.7, 0.3
    model = LinearSVC(penalty, "hinge", selectivity=mu, C=C, fit_intercept=False, tol=1e-11)
    (w,) = model.fit(X, y).coef_
    margins = signs * (X @ w)
    slopes = w / (w**2 + 1 / mu)
    if penalty == "support_features":
        slopes = np.sign(w) * np.maximum(np.abs(w), mu)
    # Samples on the margin and weights of zero may each take any slope in their range.
    at_kink = np.abs(margins - 1) < 1e-5
    inside = C * (signs * (margins < 1) * ~at_kink) @ X
    columns = np.hstack([C * (signs * X.T)[:, at_kink], mu * np.eye(6)[:, w == 0]])
    lower = np.r_[np.zeros(at_kink.sum()), -np.ones(np.sum(w == 0))]
    assert optimize.lsq_linear(columns, slopes - inside, (lower, 1)).cost < 1e-8


def test_support_features_begin_at_the_least_c():
    X, y, _ = noisy(100, 10)
    least = 2 * l1_min_c(X, y)
    below, above = (LinearSVC("support_features", selectivity=2, C=f * least) for f in (0.99, 1.01))
    assert not below.fit(X, y).coef_.any()
    assert np.count_nonzero(above.fit(X, y).coef_) == 1


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_path_of_c_gives_the_cold_fits(penalty):
    X, y, _ = noisy(150, 12, classes=3)
    options = {"penalty": penalty, "selectivity": 50 if penalty[0] == "r" else 1, "tol": 1e-8}
    Cs = [0.003, 0.1, 3]
    ours = LinearSVCCV(Cs=Cs, cv=2, **options).fit(X, y)
    theirs = GridSearchCV(LinearSVC(**options), {"C": Cs}, cv=2).fit(X, y)
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in (ours, theirs)))
    assert_array_equal(ours.support_, theirs.best_estimator_.support_)


def test_diagnose_gives_the_objectives():
    X, y, _ = noisy(80, 5)
    for penalty in PENALTIES:
        model = LinearSVC(penalty, selectivity=0.5).fit(X, y)
        w = np.append(model.coef_, model.intercept_)
        own = support_penalty(w, 0.5) if penalty[0] == "s" else np.log(w**2 + 2) / 2
        slack = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
        report = diagnose(model, X, y)
        assert_allclose(report.primal_objective, own.sum() + slack @ slack)
        assert np.isnan(report.dual_objective[0]) == (penalty == "relevance_features")


def test_limits_and_bad_parameters():
    X, y, _ = noisy(300, 30)
    for limit in {"max_iter": 2}, {"max_time": 1e-9}:
        with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
            LinearSVC("relevance_features", selectivity=100, tol=1e-12, **limit).fit(X, y)
    for bad in 0, -1, np.inf, "1":
        with pytest.raises(ValueError, match="'selectivity' parameter"):
            LinearSVR(selectivity=bad).fit(X, y)
