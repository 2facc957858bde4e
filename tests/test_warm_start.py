import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from truth import ESTIMATORS, assert_optimal, data_for, noisy, output

from svmkit import SVC


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("change", ["nothing", "C or nu", "tol", "rows"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_small_change_takes_fewer_steps(estimator, change, form):
    X, y = data_for(estimator, 1800, 8, classes=3, noise=0.2)
    X = form(X)
    first = 1750 if change == "rows" else 1800
    model = estimator(warm_start=True, gamma=0.2).fit(X[:first], y[:first])
    if change == "C or nu":
        model.set_params(**{"C": 1.1} if "C" in model.get_params() else {"nu": 0.49})
    model.set_params(tol=1e-4 if change == "tol" else 1e-3).fit(X, y)
    assert_optimal(model, X, y)
    cold = clone(model).fit(X, y)
    assert np.sum(model.n_iter_) < (0.05 if change == "nothing" else 1) * np.sum(cold.n_iter_)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("n", "classes"), [(150, 3), (900, 3), (150, 2), (30, 4)])
def test_unrelated_data_is_only_slower(estimator, n, classes):
    model = estimator(warm_start=True, gamma=1, tol=1e-6)
    model.fit(*data_for(estimator, 400, 2, 3, noise=0.1, seed=1))
    X, y = data_for(estimator, n, 5, classes, noise=0.2)
    weights = np.arange(n) % 4
    assert_optimal(model.fit(X, y, weights), X, y, weights)
    assert_allclose(output(model, X), output(clone(model).fit(X, y, weights), X), atol=1e-4)


def test_a_huge_start_does_not_make_a_hard_margin_fail():
    X, y, _ = noisy(100, noise=1)
    model = SVC(kernel="linear", C=1e9, warm_start=True).fit(X, y)
    X, y = X * 1e4, X[:, 0] > 0
    assert model.set_params(C=np.inf).fit(X, y).score(X, y) == 1
