import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine, make_moons
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from truth import ESTIMATORS, data_for, noisy
from wrapped import WRAPPED

import svmkit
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


def test_useless_models_are_found():
    X, y, signal = noisy(400)
    noise = np.random.default_rng(5).normal(size=(400, 40))
    assert "target_scale" in kinds(SVR(), X, 1e4 * signal)
    assert "target_scale" in kinds(svmkit.NuSVR(), X, 1e4 * signal)
    assert "target_scale" in kinds(SVR(), X, 1e-3 * signal)
    scaled = TransformedTargetRegressor(SVR(epsilon=0.3), transformer=StandardScaler())
    assert not kinds(scaled, X, 1e4 * signal)
    assert kinds(LinearSVR(), X, X[:, 0] ** 2) == {"useless"}
    assert kinds(OneClassSVM(nu=0.01, gamma=0.3), noise[:, :10]) == {"false_alarms"}
    assert not kinds(OneClassSVM(nu=0.01, gamma=0.3, false_alarm_rate=0.05), noise[:, :10])
    for model, data, target, kind in [
        (SVC(C=100), noise, y, "overfit"),
        (svmkit.KernelRidge(0.001, kernel="rbf"), noise, signal, "overfit"),
        (OneClassSVM(nu=0.01, gamma=0.3), noise[:, :10], y, "false_alarms"),
        (SVC(), X, y, None),
    ]:
        train, test = (data[:200], target[:200]), (data[200:], target[200:])
        report = diagnose(model.fit(*train), *train, X_test=test[0], y_test=test[1])
        assert [own.kind for own in report.findings if own.kind != "support"] == [kind] * bool(kind)
        if hasattr(model, "score"):
            assert report.train_score == pytest.approx(model.score(*train))
            assert report.test_score == pytest.approx(model.score(*test))
        assert "test score" in str(report)


def test_advice_names_only_parameters_that_the_model_has():
    X = noisy(1000)[0]
    rings = np.hypot(X[:, 0], X[:, 1]) > 1.2
    linear = str(diagnose(SVC(kernel="linear").fit(X, rings), X, rings))
    assert "RBF" in linear
    assert "gamma" not in linear
    X, rare = X[:200], np.arange(200) % 20 == 0
    assert "aise C" not in str(diagnose(svmkit.RVC().fit(X, rare), X, rare))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", WRAPPED, ids=lambda model: type(model).__name__)
def test_every_estimator_and_wrapper(model, classes):
    X, labels, signal = noisy(
        90, classes=2 if hasattr(model, "response_method") else classes, noise=0.2
    )
    y = np.array(list("abc"))[labels] if is_classifier(model) else signal
    y = np.c_[y, y[::-1]] if "MultiOutput" in type(model).__name__ else y
    frame = pd.DataFrame(X * [1, 1, 1e3], columns=["a", "b", "c"])
    model = clone(model).fit(frame, y)
    report = diagnose(model, frame, y)
    assert "unscaled" in [finding.kind for finding in report.findings]
    assert report.slack.shape == report.role.shape == (90,)
    assert "support" in str(report)
    if is_classifier(model) and y.ndim == 1:
        assert_array_equal(report.role == "misclassified", model.predict(frame) != y)


def test_a_wrapper_has_the_geometry_of_its_members():
    X, y, _ = noisy(90, classes=3)
    for wrapper, scheme in (OneVsRestClassifier, "ovr"), (OneVsOneClassifier, "ovo"):
        models = wrapper(SVC(gamma=0.3)), SVC(gamma=0.3, multi_class=scheme)
        wrapped, plain = (diagnose(model.fit(X, y), X, y) for model in models)
        assert_allclose(wrapped.dual_objective, plain.dual_objective)
        assert_allclose(wrapped.slack, plain.slack, atol=1e-7)


def test_a_pipeline_that_resamples():
    make = pytest.importorskip("imblearn.pipeline", exc_type=ImportError).make_pipeline
    sampler = pytest.importorskip("imblearn.over_sampling").SMOTE()
    X, y, _ = noisy(200, classes=4)
    report = diagnose(make(StandardScaler(), sampler, SVC()).fit(X, y == 0), X, y == 0)
    assert not report.findings
    assert np.isnan(report.dual_objective).all()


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
    with pytest.raises(TypeError, match="estimator of svmkit"):
        diagnose(sklearn.svm.SVC().fit(X, y), X, y)
