"""Fitted sklearn.svm estimators, converted without a new fit."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from truth import ESTIMATORS, KERNELS, data_for, dense, noisy, output

import svmkit
from svmkit import from_sklearn
from svmkit.onnx import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")
NEW = noisy(300, seed=1)[0]


def assert_same(theirs, ours, X):
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-9)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_kernel_models_give_the_same_values(estimator, kernel, form):
    for classes in (2, 4):
        X, y = data_for(estimator, 80, classes=classes)
        theirs = getattr(svm, estimator.__name__)(kernel=kernel, coef0=0.3).fit(form(X), y)
        ours = pickle.loads(pickle.dumps(from_sklearn(theirs)))
        assert type(ours) is estimator
        assert_same(theirs, ours, form(NEW))
        if kernel == "linear":
            assert_allclose(dense(ours.coef_), dense(theirs.coef_), atol=1e-12)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_it_has_the_attributes_of_a_fit_and_shares_no_array(estimator):
    X, y = data_for(estimator, 60, classes=3)
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    theirs = getattr(svm, estimator.__name__)().fit(X, y)
    ours = from_sklearn(theirs)
    assert vars(ours).keys() == vars(clone(ours).fit(X, y)).keys()
    assert ours.feature_names_in_.tolist() == ["a", "b", "c"]
    mine, other = ([v for v in vars(m).values() if type(v) is np.ndarray] for m in (ours, theirs))
    assert not any(np.shares_memory(a, b) for a in mine for b in other)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_precomputed_and_callable_kernels(estimator):
    def kernel(A, B):
        return (A @ B.T + 1) ** 2

    X, y = data_for(estimator, 60, classes=3)
    theirs = getattr(svm, estimator.__name__)(kernel="precomputed").fit(kernel(X, X), y)
    assert_same(theirs, from_sklearn(theirs), kernel(NEW, X))
    theirs.set_params(kernel=kernel).fit(X, y)
    assert_same(theirs, from_sklearn(theirs, X), NEW)
    for wrong in (None, X[1:]):
        with pytest.raises(ValueError, match="needs the 60 samples"):
            from_sklearn(theirs, wrong)


@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_agree_as_far_as_libsvm_iterates(classes):
    X, y, _ = noisy(classes=classes)
    theirs = svm.SVC(probability=True, random_state=0).fit(X[y + X[:, 1] > 0], y[y + X[:, 1] > 0])
    assert_allclose(from_sklearn(theirs).predict_proba(NEW), theirs.predict_proba(NEW), atol=6e-3)
    plain = from_sklearn(theirs, probability=False)
    assert not hasattr(plain, "predict_proba")
    assert_same(theirs, plain, NEW)


def test_tied_votes_go_the_same_way():
    X, y = noisy(60)[0], np.arange(60) % 6
    labels = []
    for options in ({"decision_function_shape": "ovo"}, {"break_ties": True}):
        theirs = svm.SVC(**options).fit(X, y)
        assert_same(theirs, from_sklearn(theirs), NEW)
        labels.append(theirs.predict(NEW))
    assert (labels[0] != labels[1]).any()


@pytest.mark.parametrize("kernel", ["linear", "poly"])
@pytest.mark.parametrize(
    ("theirs", "X"),
    [
        (svm.SVC(), np.eye(2)),
        (svm.SVC(), np.eye(3)),
        (svm.SVC(break_ties=True), np.eye(2)),
        (svm.SVC(break_ties=True), np.eye(3)),
        (svm.OneClassSVM(), np.array([[1.0], [-1.0]])),
    ],
)
def test_a_margin_of_zero_gives_the_same_label(theirs, X, kernel):
    theirs.set_params(kernel=kernel, degree=1, gamma=1).fit(X, np.arange(len(X)))
    grid = np.array(list(product([-1.0, 0.0, 1.0], repeat=X.shape[1])))
    ours = pickle.loads(pickle.dumps(from_sklearn(theirs)))
    assert_array_equal(ours.predict(grid), theirs.predict(grid))
    session = pytest.importorskip("onnxruntime").InferenceSession(
        to_onnx(ours, grid[:1]).SerializeToString()
    )
    assert_array_equal(session.run(None, {"X": grid})[0].ravel(), theirs.predict(grid))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "theirs",
    [
        svm.LinearSVC(class_weight={1: 2}),
        svm.LinearSVC(fit_intercept=False, class_weight="balanced"),
        svm.LinearSVC(multi_class="crammer_singer", C=0.01),
        svm.LinearSVR(loss="squared_epsilon_insensitive"),
    ],
    ids=repr,
)
def test_linear_models(theirs, classes):
    X, y, _ = noisy(classes=classes)
    ours = from_sklearn(theirs.fit(X, y))
    assert_same(theirs, ours, NEW)
    assert not np.shares_memory(ours.coef_, theirs.coef_)
    assert ours.intercept_scaling == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_model_without_support_vectors(kernel, form):
    X, _, y = noisy(20)
    theirs = svm.SVR(kernel=kernel, epsilon=100).fit(form(X), y)
    assert_allclose(from_sklearn(theirs).predict(NEW), theirs.intercept_[0])


def test_a_pipeline_with_text_labels_is_copied():
    X, y, _ = noisy()
    theirs = make_pipeline(StandardScaler(), svm.SVC()).fit(X, np.array(["no", "yes"])[y])
    ours = from_sklearn(theirs)
    assert_array_equal(ours.predict(NEW), theirs.predict(NEW))
    assert (type(ours[-1]), type(theirs[-1])) == (svmkit.SVC, svm.SVC)
    assert ours[0] is not theirs[0]


def test_refusals():
    X, y, _ = noisy(classes=3)
    with pytest.raises(NotFittedError):
        from_sklearn(svm.SVC())
    with pytest.raises(TypeError, match="Ridge"):
        from_sklearn(Ridge().fit(X, y))
    with pytest.raises(ValueError, match="a class had no sample weight"):
        from_sklearn(svm.SVC().fit(X, y, sample_weight=y > 0))
