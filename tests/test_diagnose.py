import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine, make_moons
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from truth import ESTIMATORS, data_for, noisy

from svmkit import SVC, SVCCV, SVR, LinearSVC, LinearSVR, OneClassSVM, OnlineSVC, diagnose


def kinds(model, X, y=None):
    return {finding.kind for finding in diagnose(model.fit(X, y), X, y).findings}


def test_a_case_worked_by_hand():
    X, y = np.array([[-5.0], [-2], [2], [5], [-1], [-4]]), [0, 0, 1, 1, 0, 1]
    weights = [1, 1, 1, 1, 0.01, 0.01]
    report = diagnose(SVC(kernel="linear").fit(X, y, weights), X, y, weights)
    assert_array_equal(report.role, ["outside", "on", "on", "outside", "inside", "misclassified"])
    assert_allclose(report.slack, [0, 0, 0, 0, 0.5, 3], atol=1e-9)
    assert_allclose(report.margin_width, 4)
    assert (report.n_free, report.n_bounded, report.support_vector_bound) == (2, 2, 4 / 6)
    assert_allclose([report.primal_objective, report.dual_objective], 0.125 + 0.035)
    assert_allclose(report.radius_margin_bound, ((5 + 5 / 6) ** 2 / 4 + 0.035) / 4.02)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", lambda A, B: (A @ B.T) ** 2])
@pytest.mark.parametrize("classes", [2, 3])
def test_primal_and_dual_meet(estimator, kernel, classes):
    X, y = data_for(estimator, 120, classes=classes, noise=0.1)
    X, weights = X + 2, 1.0 * (np.arange(120) % 3)
    X = X @ X.T if kernel == "precomputed" else X
    model = estimator(kernel=kernel).fit(X, y, weights)
    report = diagnose(model, X, y, weights)
    assert_allclose(report.primal_objective, report.dual_objective, rtol=1e-6)
    if not hasattr(model, "nu") or estimator is OneClassSVM:
        assert_allclose(report.dual_objective, -model.dual_objective_, rtol=1e-6)
    if len(report.n_free) == 1:
        assert report.n_free + report.n_bounded == len(model.support_)
        assert "outside" not in report.role[model.support_]


@pytest.mark.parametrize(
    "model", [LinearSVC(loss="hinge", intercept_scaling=np.inf), LinearSVR(epsilon=0.1)], ids=repr
)
def test_linear_estimators_agree_with_the_linear_kernel(model):
    twin = SVC if isinstance(model, LinearSVC) else SVR
    X, y = data_for(twin)
    ours, expected = (diagnose(m.fit(X, y), X, y) for m in (model, twin(kernel="linear")))
    assert_array_equal(ours.role, expected.role)
    for name in ("margin_width", "primal_objective", "dual_objective", "n_bounded"):
        assert_allclose(getattr(ours, name), getattr(expected, name), rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(), load_iris(return_X_y=True)),
        (SVC(), load_digits(return_X_y=True)),
        (SVC(multi_class="ovr", probability=True), make_moons(noise=0.2, random_state=0)),
        (SVC(kernel="poly", coef0=1), noisy()[:2]),
        (make_pipeline(StandardScaler(), SVC()), load_breast_cancer(return_X_y=True)),
        (SVCCV(preprocessor=StandardScaler()), load_wine(return_X_y=True)),
        (SVR(), noisy(noise=0.1)[::2]),
        (OneClassSVM(nu=0.1), noisy()[:1]),
        (OnlineSVC(), noisy()[:2]),
        (
            LinearSVC(),
            (
                normalize(sparse.random_array((200, 500), density=0.05, random_state=0)),
                np.arange(200) % 3,
            ),
        ),
    ],
)
def test_a_healthy_model_has_no_findings(model, data):
    assert kinds(model, *data) == set()


def test_each_mistake_is_found():
    X, y, signal = noisy(300)
    assert "unscaled" in kinds(SVC(), X * [1, 1e3, 1], y)
    assert "unscaled" in kinds(LinearSVC(), sparse.csr_array(X * [1, 1e4, 1]), y)
    assert kinds(SVC(gamma=0.3), X + np.array([0, 1e6, 0]), y) == {"offset"}
    assert kinds(SVC(gamma=1e3), X, y) == {"gamma_large", "support"}
    assert kinds(SVC(gamma=1e-6), X, y) >= {"gamma_small", "support"}
    assert kinds(SVR(epsilon=1e-4), X, signal) == {"support"}
    assert kinds(SVC(), X, np.arange(300) % 20 == 0) == {"class"}
    assert "indefinite" in kinds(SVC(kernel="sigmoid"), X, y)
    assert "indefinite" in kinds(SVC(kernel="precomputed"), X @ X.T - 3 * np.eye(300), y)
    with pytest.warns(ConvergenceWarning):
        assert "unconverged" in kinds(SVC(max_iter=50), X, y)


def test_the_report_prints_and_keeps_names_as_text():
    X, y, _ = noisy(classes=3)
    frame = pd.DataFrame(X * [1, 1e3, 1], columns=["a", "<b>", "c"])
    report = diagnose(SVC().fit(frame, y), frame, y)
    assert str(report).startswith("SVC() on 200 rows, 3 binary models")
    assert "feature '<b>'" in str(report)
    assert "StandardScaler" in str(report)
    assert "<b>" not in report._repr_html_()


def test_wrong_arguments_are_named():
    X, y, _ = noisy()
    model = SVC().fit(X, y)
    for arguments, cause in [
        ((X[::-1], y), "same order"),
        ((X,), "needs y"),
        ((X, y + 1), "labels"),
    ]:
        with pytest.raises(ValueError, match=cause):
            diagnose(model, *arguments)
    with pytest.raises(NotFittedError):
        diagnose(SVC(), X, y)
    with pytest.raises(TypeError, match="SVM of svmkit"):
        diagnose(sklearn.svm.SVC().fit(X, y), X, y)
