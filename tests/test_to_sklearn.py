"""The way back to scikit-learn, and the patch that brings its users' code here."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from truth import ESTIMATORS, KERNELS, data_for, dense, noisy, output

import svmkit
from svmkit import SVC, SVR, LinearSVC, from_sklearn, patch_sklearn, to_sklearn, unpatch_sklearn
from svmkit.kernels import RBF, Laplacian, Polynomial

NEW = noisy(200, seed=1)[0]


def assert_same(model, X=NEW, tolerance=1e-9):
    stored = pickle.dumps(to_sklearn(model))
    assert b"svmkit" not in stored
    theirs = pickle.loads(stored)
    assert_allclose(output(theirs, X), output(model, X), atol=tolerance)
    if hasattr(model, "predict_proba"):  # LIBSVM couples pairs only to 0.005 / classes
        assert_allclose(theirs.predict_proba(X), model.predict_proba(X), atol=6e-3)
    elif is_classifier(model):
        ours, other = model.predict(X), theirs.predict(X)
        assert_array_equal(*(dense(own) if sparse.issparse(own) else own for own in (ours, other)))
    return theirs


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.filterwarnings("ignore:.*larger nu")
def test_it_has_the_state_of_a_fit_in_scikit_learn(estimator, kernel, classes, form):
    X, y = data_for(estimator, 60, classes=classes, noise=0.1)
    X = form(np.maximum(X + 1, 0))
    options = {"kernel": kernel, "coef0": 0.2, "gamma": 0.1}
    theirs = assert_same(estimator(**options).fit(X, y), form(NEW))
    own = clone(theirs).fit(X, y)
    assert type(own) is getattr(sklearn.svm, estimator.__name__)
    assert vars(own).keys() - vars(theirs).keys() <= {"_num_iter"}
    assert_allclose(output(from_sklearn(theirs), NEW), output(theirs, NEW), atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        SVC(probability=True, random_state=0),
        SVC(probability=True, multi_class="ovr", random_state=0),
        SVC(multi_class="ovr", kernel="linear"),
        SVC(kernel=RBF()),
        SVC(kernel=Polynomial(degree=2), break_ties=True),
        SVC(kernel=laplacian_kernel),
        SVR(epsilon=100),
        svmkit.QuantileSVR(quantile=0.9),
        svmkit.OneClassSVM(false_alarm_rate=0.1),
        LinearSVC("elasticnet", fit_intercept=False),
        svmkit.LinearSVR(),
        svmkit.OnlineSVC(),
        svmkit.KernelRidge(kernel="poly", gamma="scale"),
        svmkit.KernelRidgeCV(kernel="laplacian", fit_intercept=False, n_components=20),
        svmkit.SVCCV(Cs=2, gammas=2, preprocessor=StandardScaler()),
        GridSearchCV(make_pipeline(SVC()), {"svc": [SVC(C=3), LinearSVC()]}, cv=2),
        CalibratedClassifierCV(svmkit.LinearSVCCV(Cs=2), cv=2),
        OneVsOneClassifier(SVC()),
        ensemble.BaggingClassifier(SVC(), 2),
        ensemble.StackingClassifier([("a", SVC())], LinearSVC()),
        ensemble.VotingRegressor([("a", SVR()), ("b", svmkit.NuSVR())]),
        TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_models_and_wrappers(model, classes):
    X, y, _ = noisy(80, classes=classes)
    model = clone(model).fit(X, y)
    model.predict(X)  # which makes some arrays read-only
    before = pickle.dumps(model)
    assert_same(model)
    assert pickle.dumps(model) == before


def test_several_outputs_frames_and_precomputed_kernels():
    X, y, signal = noisy(80, classes=3)
    labels = np.eye(3, dtype=int)[y]
    for model in SVC(), LinearSVC():
        for target in labels, sparse.csr_array(labels), np.array(["a", "b", "c"])[y]:
            assert_same(model.fit(X, target))
    for model in SVR(), svmkit.LinearSVR(), svmkit.KernelRidge():
        assert_same(model.fit(X, np.c_[signal, y]))
    for model in SVC(multi_class="ovr"), SVR(), svmkit.KernelRidge(n_components=30):
        assert_same(
            model.set_params(kernel="precomputed").fit(rbf_kernel(X), y), rbf_kernel(NEW, X)
        )
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    tuned = TunedThresholdClassifierCV(SVC(), cv=2).fit(frame, y > 0)
    assert assert_same(tuned, frame).estimator_.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_same(svmkit.compress(SVC().fit(X, y), X, n_vectors=9))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_kernel_keeps_its_digits(classes):
    X, y, _ = noisy(200, classes=classes)
    units = np.array([1, 1e6, 1])
    assert_same(SVC(kernel="linear", C=100).fit(X * units, y), NEW * units, tolerance=1e-6)


def test_refusals():
    X, y, _ = noisy(40, classes=3)
    for model, cause in [
        (SVC(multi_class="dag"), "multi_class='dag'"),
        (SVC(kernel=Laplacian()), "Laplacian"),
        (SVC(class_weight={0: 0}), "no weight"),
        (LinearSVC(probability=True), "probability=False"),
        (svmkit.KernelRidgeCV(), "fit_intercept=False"),
        (make_pipeline(svmkit.RVC()), "RVC"),
        (GridSearchCV(SVC(), {"kernel": [RBF()]}, cv=2), "RBF"),
    ]:
        with pytest.raises(ValueError, match=cause):
            to_sklearn(model.fit(X, y))
    with pytest.raises(NotFittedError):
        to_sklearn(SVC())
    plain = to_sklearn(LinearSVC(probability=True).fit(X, y), probability=False)
    assert_array_equal(plain.predict(X), LinearSVC().fit(X, y).predict(X))


def homes(backend):
    """Return the module of `sklearn.svm.SVC` in joblib's workers."""
    code = "__import__('sklearn.svm').svm.SVC.__module__.partition('.')[0]"
    return set(joblib.Parallel(2, backend)(joblib.delayed(eval)(code, {}) for _ in range(2)))


def test_the_patch_nests_ends_and_holds_in_workers():
    original = sklearn.svm.SVC
    X, y, _ = noisy(30)
    assert homes(None) == {"sklearn"}  # so that there are workers from before
    with patch_sklearn():
        with patch_sklearn():
            assert sklearn.svm.LinearSVR is svmkit.LinearSVR
        assert sklearn.svm.SVC is SVC
        assert homes(None) == homes("multiprocessing") == {"svmkit"}
        theirs = to_sklearn(SVC().fit(X, y))
        assert type(pickle.loads(pickle.dumps(theirs))) is original
        assert type(from_sklearn(theirs)) is SVC
    assert sklearn.svm.SVC is original
    assert homes(None) == {"sklearn"}
    patch_sklearn()
    unpatch_sklearn()
    unpatch_sklearn()
    assert sklearn.svm.SVC is original


@pytest.mark.parametrize("program", [["folder/train.py"], ["-m", "folder.train"]], ids=str)
def test_a_program_runs_as_it_would_alone(program, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/train.py").write_text(
        "import sys\nfrom sklearn.svm import SVC\n"
        "print(__name__, sys.argv[1:], sys.path[0])\nsys.exit(3 + (SVC.__module__ == 'svmkit'))"
    )
    plain, patched = (
        subprocess.run(
            [sys.executable, *ours, *program, "-h", "--", "-m"], cwd=tmp_path, capture_output=True
        )
        for ours in ([], ["-m", "svmkit"])
    )
    assert (plain.returncode, patched.returncode) == (3, 4)
    assert patched.stdout == plain.stdout
