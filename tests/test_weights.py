"""A weight equals repetition, and a zero weight equals removal."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from truth import CLASSIFIERS, ESTIMATORS, assert_optimal, data_for, noisy, output

from svmkit import SVC, NuSVC


@given(
    estimator=st.sampled_from(ESTIMATORS),
    kernel=st.sampled_from(["rbf", "poly", "linear", "precomputed"]),
    classes=st.integers(2, 3),
    seed=st.integers(0, 1000),
)
def test_weight_equals_repetition(estimator, kernel, classes, seed):
    X, y = data_for(estimator, 45, 4, classes, noise=0.1, seed=seed)
    X += 1
    repeats = np.random.default_rng(seed).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), repeats)
    given, copies, asked = X, X[rows], X
    if kernel == "precomputed":
        given = (X @ X.T / 4 + 1) ** 2
        copies, asked = given[np.ix_(rows, rows)], given[:, rows]
    options = {"kernel": kernel, "coef0": 1}
    if estimator in CLASSIFIERS:
        options |= {"class_weight": "balanced", "decision_function_shape": "ovo"}
    weighted = estimator(**options).fit(given, y, repeats)
    repeated = estimator(**options).fit(copies, y[rows])
    assert_allclose(output(weighted, given), output(repeated, asked), atol=1e-7)
    assert repeats[weighted.support_].all()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_without_weight_have_no_say(estimator, form):
    X, y = data_for(estimator, 900, 200)
    X[np.abs(X) < 1.5] = 0
    weights = np.arange(900) % 3
    X[weights == 0] *= 1e100
    model = estimator().fit(form(X), y, weights)
    kept = weights > 0
    expected = estimator().fit(form(X[kept]), y[kept], weights[kept])
    assert_allclose(output(model, X[kept]), output(expected, X[kept]), atol=5e-3)


def test_class_weight_counts_in_nu_svc():
    X, _, signal = noisy(200)
    y = signal > 1.3
    with pytest.raises(ValueError, match="infeasible"):
        NuSVC().fit(X, y)
    assert_optimal(NuSVC(class_weight="balanced").fit(X, y), X, y)


@pytest.mark.parametrize("scheme", ["ovo", "ovr", "dag", "ovo_margin"])
@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("absent", [[0], [1, 3]])
def test_a_class_without_weight_is_never_predicted(scheme, probability, kernel, absent):
    X, y, _ = noisy(200, classes=4, noise=0.1)
    kept = ~np.isin(y, absent)
    options = {"multi_class": scheme, "probability": probability, "kernel": kernel}
    model = SVC(random_state=0, **options).fit(X, y, kept)
    expected = SVC(random_state=0, **options).fit(X[kept], y[kept])
    assert_array_equal(model.classes_, range(4))
    assert_array_equal(model.n_support_[absent], 0)
    assert np.isfinite(model.decision_function(X)).all()
    assert np.isin(model.predict(5 * X), absent).sum() == 0
    assert np.mean(model.predict(X) == expected.predict(X)) > 0.98
    if probability:
        assert_array_equal(model.predict_proba(X)[:, absent], 0)
