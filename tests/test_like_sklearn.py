"""The same parameters, attributes and results as sklearn.svm, and a place in its ecosystem."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from truth import CLASSIFIERS, ESTIMATORS, data_for, dense, noisy, output

from svmkit import SVC, SVR, NuSVC


def twin(estimator):
    return getattr(sklearn.svm, estimator.__name__)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_parameters_and_defaults(estimator):
    theirs = twin(estimator)().get_params()
    ours = estimator().get_params()
    assert all(ours[name] == theirs[name] for name in theirs.keys() - {"probability", "cache_size"})
    model = estimator(**theirs).fit(*data_for(estimator))
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed"])
@pytest.mark.parametrize(("classes", "form"), [(2, np.asarray), (4, np.asarray), (3, "sparse")])
def test_attributes_and_outputs(estimator, kernel, classes, form):
    X, y = data_for(estimator, 120, 5, classes, noise=0.1)
    X = X + 1
    if kernel == "precomputed":
        X = (X @ X.T + 1) ** 2 / 50
    elif form == "sparse":
        X = sparse.csr_matrix(X)
    options = {"kernel": kernel, "tol": 1e-9, "coef0": 1}
    if estimator in CLASSIFIERS:
        y = np.array(list("dcba"))[y]
        options["decision_function_shape"] = "ovo" if classes == 3 else "ovr"
    if estimator is NuSVC:
        options["nu"] = 0.61  # nu * n / 2 is no whole number, which would leave dust in LIBSVM
    ours, theirs = (kind(**options).fit(X, y) for kind in (estimator, twin(estimator)))
    for name in "support_ n_support_ shape_fit_ fit_status_ classes_ class_weight_".split():  # noqa: SIM905
        if name != "class_weight_" or estimator in CLASSIFIERS:
            assert_array_equal(getattr(ours, name, 0), getattr(theirs, name, 0), strict=True)
    for name in ("dual_coef_", "intercept_", "support_vectors_", "coef_", "offset_"):
        assert hasattr(ours, name) == hasattr(theirs, name)
        if hasattr(ours, name):
            a, b = getattr(ours, name), getattr(theirs, name)
            assert sparse.issparse(a) == sparse.issparse(b)
            assert_allclose(dense(a), dense(b), atol=1e-2, rtol=1e-3, strict=True)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-3, rtol=1e-4, strict=True)
    if estimator in CLASSIFIERS:
        assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize("break_ties", [False, True])
def test_votes_and_ties(break_ties):
    rng = np.random.default_rng(0)
    X, y, grid = rng.normal(size=(60, 2)), np.arange(60) % 5, rng.normal(size=(5000, 2))
    ours = SVC(break_ties=break_ties, tol=1e-8).fit(X, y)
    theirs = sklearn.svm.SVC(break_ties=break_ties, tol=1e-8).fit(X, y)
    assert_array_equal(ours.predict(grid), theirs.predict(grid))
    tied = ours.predict(grid) != ours.decision_function(grid).argmax(axis=1)
    assert tied.any() != break_ties


def test_grid_search_over_a_pipeline():
    X, y, _ = noisy(150, classes=3)
    X = pd.DataFrame(X * [1, 100, 1e4], columns=list("abc"))
    grid = {"svc__C": [0.1, 1, 10], "svc__gamma": [0.1, 1]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), kind(tol=1e-6)), grid).fit(X, y)
        for kind in (SVC, sklearn.svm.SVC)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda kind: CalibratedClassifierCV(kind(tol=1e-8), ensemble=False),
        lambda kind: BaggingClassifier(kind(gamma=0.3, tol=1e-8), n_estimators=4, random_state=0),
        lambda kind: RFE(kind(kernel="linear", tol=1e-8), n_features_to_select=2),
    ],
    ids=["calibrated", "bagging", "rfe"],
)
def test_meta_estimators(wrap):
    X, y, _ = noisy(120, 6)
    ours, theirs = (wrap(kind).fit(X, y) for kind in (SVC, sklearn.svm.SVC))
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_cross_validation_slices_a_precomputed_kernel():
    X, y, _ = noisy()
    scores = cross_val_score(SVC(kernel="precomputed"), X @ X.T, y)
    assert_allclose(scores, cross_val_score(SVC(kernel="linear"), X, y))


def test_sample_weight_is_routed():
    X, _, y = noisy(100)
    weights = np.arange(100) % 3.0
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVR().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        options = {"return_estimator": True, "return_indices": True, "cv": 2}
        result = cross_validate(model, X, y, params={"sample_weight": weights}, **options)
    rows = result["indices"]["train"][0]
    expected = SVR().fit(X[rows], y[rows], weights[rows])
    assert_array_equal(result["estimator"][0].predict(X), expected.predict(X))
