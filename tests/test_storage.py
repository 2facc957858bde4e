"""Stored models open whole, now and in later releases."""

import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from truth import noisy

import svmkit
from svmkit import kernels
from svmkit._migration import FORMAT_VERSION
from svmkit.kernels import RBF, Cosine, Laplacian

GOLDEN = Path(__file__).parent / "golden"
MODELS = {
    "SVC": svmkit.SVC(probability=True, random_state=0),
    "SVC-sparse-linear": svmkit.SVC(kernel="linear", multi_class="ovr"),
    "NuSVC": svmkit.NuSVC(kernel="poly", coef0=1, multi_class="dag"),
    "SVR": svmkit.SVR(kernel="linear"),
    "NuSVR": svmkit.NuSVR(),
    "OneClassSVM": svmkit.OneClassSVM(),
    "LinearSVC": svmkit.LinearSVC(),
    "LinearSVR": svmkit.LinearSVR(),
    "SVCCV": svmkit.SVCCV(Cs=2, gammas=2, cv=2),
    "SVRCV": svmkit.SVRCV(Cs=2, gammas=2, epsilons=1, cv=2),
    "LinearSVCCV": svmkit.LinearSVCCV(Cs=2, cv=2),
    "LinearSVRCV": svmkit.LinearSVRCV(Cs=2, cv=2),
    "OnlineSVC": svmkit.OnlineSVC(random_state=0),
    "SVC-blend": svmkit.SVC(kernel=RBF(columns=[0, 1]) * Cosine() + 2 * Laplacian()),
    "ApproximateSVC": svmkit.ApproximateSVC(n_components=9, probability=True, random_state=0),
    "ApproximateSVR": svmkit.ApproximateSVR(n_components=9, method="fourier", random_state=0),
    "KernelRidge": svmkit.KernelRidge(0.1, kernel="rbf", fit_intercept=True),
    "KernelRidgeCV": svmkit.KernelRidgeCV(),
    "QuantileSVR": svmkit.QuantileSVR(quantile=0.8),
    "MultipleKernelSVC": svmkit.MultipleKernelSVC([RBF(), Cosine(), Laplacian()], 1),
    "MultipleKernelSVR": svmkit.MultipleKernelSVR(),
    "RVC": svmkit.RVC(),
    "RVR": svmkit.RVR(),
    "SVC-matern": svmkit.SVC(kernel=kernels.Matern(0.3, 2.5)),
}


def fitted(name):
    X, y, _ = noisy(30, classes=3, noise=0.1)
    return MODELS[name].fit(sparse.csr_matrix(X) if "sparse" in name else X, y), X


def outputs(model, X):
    methods = "predict", "decision_function", "predict_proba"
    return np.column_stack([getattr(model, name)(X) for name in methods if hasattr(model, name)])


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def through_memory_map(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_skops(model, path):
    trusted = [
        type(model),
        svmkit.SVC,
        svmkit.SVR,
        svmkit.LinearSVC,
        svmkit.LinearSVR,
        sparse.csr_matrix,
    ]
    trusted += [getattr(kernels, name) for name in kernels.__all__]
    return skops.io.loads(skops.io.dumps(model), trusted=trusted)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("store", [through_pickle, through_memory_map, through_skops])
def test_round_trip(name, store, tmp_path):
    model, X = fitted(name)
    assert_array_equal(outputs(store(model, tmp_path / "model"), X), outputs(model, X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.pickle")), ids=lambda path: path.stem)
def test_golden_models_load_and_predict(path):
    model, X, expected = pickle.loads(path.read_bytes())
    assert_allclose(outputs(model, X), expected, atol=1e-10)
    assert model.get_params(deep=False).keys() == type(model)().get_params().keys()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_format_1_opens_from_joblib_and_skops_and_unfitted():
    trusted = skops.io.get_untrusted_types(file=GOLDEN / "SVC.v1.skops")
    stored = joblib.load(GOLDEN / "SVC.v1.joblib"), skops.io.load(GOLDEN / "SVC.v1.skops", trusted)
    for model, X, expected in stored:
        assert_allclose(outputs(model, X), expected, atol=1e-10)
        assert_allclose(outputs(through_pickle(model, None), X), expected, atol=1e-10)
    objects = pickle.loads((GOLDEN / "unfitted.v1.objects").read_bytes())
    assert not [own for own in objects if "._" in own.__module__]
    estimators = [own for own in objects if hasattr(own, "fit")]
    assert len(estimators) == 17
    for own in estimators:
        changed = {"cache_size": own.cache_size} if hasattr(own, "cache_size") else {}
        assert own.get_params() == type(own)(**changed).get_params()


def test_format_1_opens_before_svmkit_is_imported():
    program = "import pickle, sys; print(type(pickle.load(open(sys.argv[1], 'rb'))[0]))"
    command = [sys.executable, "-c", program, GOLDEN / "SVC-blend.v1.pickle"]
    assert "'svmkit.SVC'" in subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_names_nothing_private(name):
    stored = pickle.dumps(fitted(name)[0])
    assert b"svmkit._" not in stored
    assert b"svmkit.kernels._" not in stored


def test_every_estimator_has_a_golden_model_in_the_current_format():
    estimators = [name for name in svmkit.__all__ if hasattr(getattr(svmkit, name), "fit")]
    assert not [n for n in estimators if not (GOLDEN / f"{n}.v{FORMAT_VERSION}.pickle").exists()]


def test_a_later_format_is_refused():
    model = pickle.loads(pickle.dumps(fitted("SVR")[0]))
    model._format_version = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match="Upgrade"):
        pickle.loads(pickle.dumps(model))


if __name__ == "__main__":  # adds the golden models that are missing; never rewrites one
    for name in MODELS:
        if not (path := GOLDEN / f"{name}.v{FORMAT_VERSION}.pickle").exists():
            model, X = fitted(name)
            path.write_bytes(pickle.dumps((model, X, outputs(model, X)), protocol=4))
