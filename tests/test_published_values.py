"""`gamma_`, `epsilon_`, `support_` and `coef_`, and the probabilities of `LinearSVC`."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from truth import noisy, output

import svmkit
from svmkit import RVC, RVR, SVC, SVR, LinearSVC, LinearSVCCV, LinearSVR, NuSVR


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        NuSVR(kernel="poly"),
        svmkit.OneClassSVM(),
        RVR(),
        svmkit.ApproximateSVC(random_state=0),
        svmkit.ApproximateSVR(method="fourier", random_state=0),
        svmkit.KernelRidge(kernel="poly", degree=2.5, gamma="scale"),
    ],
    ids=repr,
)
def test_gamma_is_what_scale_became(model):
    X, y, _ = noisy(50)
    X = np.abs(X)
    model = clone(model)
    assert not hasattr(model, "gamma_")
    assert model.fit(X, y).gamma_ == pytest.approx(1 / (3 * X.var()))
    assert_allclose(
        output(clone(model).set_params(gamma=model.gamma_).fit(X, y), X), output(model, X)
    )
    if getattr(model, "method", "") != "fourier":
        assert not hasattr(model.set_params(kernel="linear").fit(X, y), "gamma_")


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n", [80, 1500])
def test_svr_with_the_found_epsilon_is_the_same_model(kernel, n):
    X, _, y = noisy(n)
    model = NuSVR(nu=0.3, kernel=kernel, tol=1e-7).fit(X, np.c_[y, 10 * y])
    for epsilon, target, fitted in zip(
        model.epsilon_, (y, 10 * y), model.predict(X).T, strict=True
    ):
        same = SVR(epsilon=epsilon, kernel=kernel, tol=1e-7).fit(X, target)
        assert_allclose(same.predict(X), fitted, atol=1e-3)
    assert isinstance(model.fit(X, y).epsilon_, float)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_stored_models_get_what_can_be_known():
    model, X, _ = pickle.loads((Path(__file__).parent / "golden/NuSVR.v1.pickle").read_bytes())
    assert model.gamma_ == pytest.approx(1 / (3 * X.var()))
    assert np.isnan(model.epsilon_)


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(),
        LinearSVC(loss="hinge"),
        LinearSVC("l1"),
        LinearSVC(multi_class="crammer_singer"),
        LinearSVR(epsilon=0.7),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("n", "d"), [(150, 3), (3000, 30)])
def test_the_support_alone_gives_the_same_linear_model(model, n, d):
    X, y, _ = noisy(
        n, d, classes=3 if model.get_params().get("multi_class") != "ovr" else 2, noise=0.1
    )
    weights = np.arange(n) % 4
    model = clone(model).set_params(tol=1e-9).fit(X, y, weights)
    support = model.support_
    assert 0 < len(support) < n / 2
    assert weights[support].all()
    again = clone(model).fit(X[support], y[support], weights[support])
    assert_allclose(again.coef_, model.coef_, atol=1e-3)


@pytest.mark.parametrize("estimator", [RVC, RVR])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_linear_relevance_machine_has_weights(estimator, form):
    X, y, _ = noisy(80, noise=0.2)
    model = estimator(kernel="linear").fit(form(X), y)
    assert_allclose(np.ravel(model.coef_ @ X.T) + model.intercept_, output(model, X), atol=1e-9)
    assert not hasattr(model.set_params(kernel="rbf").fit(X, y), "coef_")


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("penalty", ["l2", "l1", "relevance_features"])
def test_linear_probabilities_are_calibrated(classes, penalty):
    X, y, _ = noisy(2000, 20, classes)
    model = LinearSVC(penalty, probability=True, random_state=0).fit(X[:600], y[:600])
    theirs = CalibratedClassifierCV(LinearSVC(penalty), ensemble=False).fit(X[:600], y[:600])
    ours = model.predict_proba(X[600:])
    assert log_loss(y[600:], ours) < 1.02 * log_loss(y[600:], theirs.predict_proba(X[600:]))
    assert_array_equal(model.predict(X[600:]), ours.argmax(axis=1))
    assert_allclose(model.coef_, theirs.calibrated_classifiers_[0].estimator.coef_)


def test_linear_probabilities_of_labels_searches_and_refusals():
    X, y, _ = noisy(200, classes=3)
    labels = LinearSVC(probability=True).fit(X, np.eye(3, dtype=int)[y])
    assert_allclose(labels.predict_proba(X).mean(axis=0), 1 / 3, atol=0.03)
    search = LinearSVCCV(Cs=2, scoring="neg_log_loss", random_state=0).fit(X, y)
    assert_allclose(search.predict_proba(X).sum(axis=1), 1)
    assert not hasattr(labels.set_params(probability=False).fit(X, y), "predict_proba")
    with pytest.raises(ValueError, match="probability=True needs multi_class='ovr'"):
        LinearSVC(probability=True, multi_class="crammer_singer").fit(X, y)
