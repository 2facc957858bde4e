"""Exported models, run in onnxruntime."""

import re
from itertools import product

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skl2onnx import to_onnx
from sklearn import ensemble
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from truth import ESTIMATORS, KERNELS, data_for, noisy

import svmkit.onnx
from svmkit import SVC, SVR
from svmkit import kernels as k
from svmkit.kernels import RBF, Laplacian, Linear

NEW = noisy(300, seed=1)[0]
METHODS = {"probabilities": "predict_proba", "scores": "decision_function"}


def run(exported, feed, is_checked=True):
    """skl2onnx's wrappers do not all declare their shapes as a full check wants them."""
    onnx.checker.check_model(exported, full_check=is_checked)
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_matches(model, X, tolerance=1e-9, **options):
    outputs = run(to_onnx(model, X[:1], **options), {"X": X})
    if is_regressor(model):
        assert_allclose(outputs["variable"], model.predict(X)[:, None], atol=tolerance)
        return
    assert list(outputs) == ["label", *(name for name in METHODS if hasattr(model, METHODS[name]))]
    assert outputs.pop("label").tolist() == model.predict(X).tolist()
    for name, values in outputs.items():
        expected = getattr(model, METHODS[name])(X)
        assert (values.dtype, values.shape) == (X.dtype, expected.shape)
        assert_allclose(values, expected, atol=tolerance)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.filterwarnings("ignore:OneClassSVM.*w = 0")  # a linear kernel on centred data
def test_a_pipeline_with_a_scaler(estimator, kernel):
    X, y = data_for(estimator, 80, classes=3, noise=0.1)
    model = make_pipeline(StandardScaler(), estimator(kernel=kernel, coef0=0.3, gamma=0.1))
    assert_matches(model.fit(X, y), NEW)
    assert_matches(model, NEW.astype(np.float32), tolerance=1e-4)


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("scheme", ["ovo", "ovr", "dag", "ovo_margin"])
@pytest.mark.parametrize(("classes", "weightless"), [(2, []), (6, []), (5, [0, 3]), (3, [1])])
def test_schemes(classes, weightless, scheme, probability):
    # Labels that are noise make for tied votes, and clusters for probabilities that differ.
    X, y = noisy(60, classes=classes)[:2] if probability else (NEW[:60], np.arange(60) % classes)
    model = SVC(multi_class=scheme, probability=probability, random_state=0)
    assert_matches(model.fit(X, y, ~np.isin(y, weightless)), NEW)


@pytest.mark.parametrize("options", [{"break_ties": True}, {"decision_function_shape": "ovo"}])
def test_ties_and_pairs(options):
    assert_matches(SVC(**options).fit(NEW[:60], np.arange(60) % 6), NEW)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        svmkit.LinearSVC(),
        svmkit.LinearSVC(fit_intercept=False),
        svmkit.LinearSVR(),
        svmkit.OnlineSVC(random_state=0),
        svmkit.SVCCV(Cs=[1], gammas=[0.5], preprocessor=MinMaxScaler()),
        svmkit.SVRCV(Cs=[1], gammas=[0.5]),
        GridSearchCV(SVC(), {"C": [1]}, cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_linear_models_and_searches(model, classes):
    assert_matches(model.fit(*noisy(80, classes=classes)[:2]), NEW)


@pytest.mark.parametrize(
    "labels", [["ü", "a b\n", "1"], [-5, 2**40, 0], [2.0, 1.0, 7.0], [True, False, True]]
)
def test_labels(labels):
    X, y, _ = noisy(60, classes=3)
    assert_matches(SVC().fit(X, np.array(labels)[y]), NEW)


def test_sparse_precomputed_offset_and_empty_models():
    X, y, signal = noisy(60, classes=3)
    for kernel in ("linear", "rbf"):
        assert_matches(SVC(kernel=kernel).fit(sparse.csr_array(X), y), NEW)
    assert_matches(SVC(kernel="precomputed").fit(X @ X.T, y), NEW @ X.T)
    assert_matches(SVC().fit(X + 1e7, y), NEW + 1e7)
    assert_matches(SVR(epsilon=100).fit(X, signal), NEW)


def test_a_libsvm_file_keeps_its_order_of_tied_votes(tmp_path):
    path = tmp_path / "some.model"
    svmkit.save_libsvm_model(SVC().fit(NEW[:60], np.arange(60) % 6), path)
    path.write_text(path.read_text().replace("label 0 1 2 3 4 5", "label 3 5 0 4 2 1"))
    assert_matches(svmkit.load_libsvm_model(path), NEW)


def test_the_least_opset():
    model = SVC(probability=True, multi_class="dag").fit(*noisy(60, classes=3)[:2])
    assert_matches(model, NEW, target_opset=13)
    with pytest.raises(ValueError, match="target_opset of at least 13"):
        to_onnx(model, NEW, target_opset=12)


def test_data_frames():
    X, y, _ = noisy(60)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    feed = {name: frame[[name]].to_numpy() for name in frame}
    scaler = make_column_transformer((StandardScaler(), ["c"]), (MinMaxScaler(), ["a"]))
    for model in (SVC().fit(frame, y), make_pipeline(scaler, SVC()).fit(frame, y)):
        outputs = run(to_onnx(model, frame[["b", "c", "a"]]), feed)
        assert_array_equal(outputs["label"], model.predict(frame))
        assert_allclose(outputs["scores"], model.decision_function(frame), atol=1e-9)


def test_refusals():
    X, y, _ = noisy(40)
    with pytest.raises(NotFittedError):
        to_onnx(SVC(), X)
    with pytest.raises(ValueError, match=r"SVC cannot be exported to ONNX: its kernel .*inner"):
        to_onnx(SVC(kernel=np.inner).fit(X, y), X)
    with pytest.raises(ValueError, match="takes 3 columns, not 2"):
        to_onnx(SVC().fit(X, y), X[:, :2])
    with pytest.raises(NameError, match="score_samples"):
        to_onnx(SVC().fit(X, y), X, options={"score_samples": True})
    wide = sparse.csr_array((X[:, 0], np.arange(40), np.arange(41)), shape=(40, 10**8))
    with pytest.raises(ValueError, match="2 GB"):
        to_onnx(SVC().fit(wide, y), np.broadcast_to(0.0, (1, 10**8)))


def test_the_size_limit_counts_every_array(monkeypatch):
    X, y, _ = noisy(200, classes=8)
    models = SVC().fit(X, y), BaggingRegressor(SVR(), 5, random_state=0).fit(X, y)
    for model in models:
        arrays = [8 * np.prod(own.dims) for own in to_onnx(model, X).graph.initializer]
        with monkeypatch.context() as patch:
            patch.setattr("svmkit.onnx._graph._MOST_BYTES", (max(arrays) + sum(arrays)) / 2)
            with pytest.raises(ValueError, match="2 GB"):
                to_onnx(model, X)


@pytest.mark.parametrize(
    "kernel",
    [
        Laplacian(),
        k.Matern(0.3),
        k.Matern(0.3, 2.5),
        k.ChiSquared(),
        k.Cosine(),
        k.Tanimoto(),
        Linear(columns=[2]),
        2.0 * RBF(columns=[0, 1]) * Laplacian(columns=[2]) + k.Polynomial() + k.ChiSquared(),
    ],
    ids=repr,
)
def test_every_kernel_of_vectors(kernel):
    X, y, _ = noisy(80, classes=3)
    X, new = np.maximum(X, 0), np.maximum(NEW, 0)  # with empty samples
    assert_matches(SVC(kernel=kernel).fit(X, y), new, tolerance=1e-8, target_opset=13)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        svmkit.ApproximateSVC(n_components=20, multi_class="ovo", probability=True),
        svmkit.ApproximateSVR(n_components=20, method="fourier"),
        svmkit.KernelRidge(),
        svmkit.KernelRidgeCV(kernel="laplacian"),
        svmkit.RVC(class_weight={0: 3}),
        svmkit.RVC(multi_class="ovr"),
        svmkit.RVR(kernel="linear"),
        svmkit.QuantileSVR(),
        svmkit.MultipleKernelSVC(),
        svmkit.MultipleKernelSVR(),
        svmkit.LinearSVCCV(Cs=2, probability=True),
    ],
    ids=repr,
)
def test_every_estimator(model, classes):
    assert_matches(model.fit(*noisy(80, classes=classes)[:2]), NEW, tolerance=1e-7)


@pytest.mark.parametrize("pipeline", [False, True])
def test_skl2onnx_options(pipeline):
    X, y, _ = noisy(80)
    names = np.array(["no", "yes"])
    model = SVC(probability=True, random_state=0)
    model = (make_pipeline(StandardScaler(), model) if pipeline else model).fit(X, names[y])
    new = NEW.astype(np.float32)

    def outputs(**options):
        return list(run(to_onnx(model, new, options=options), {"X": new}).values())

    label, scores = outputs(raw_scores=True)
    assert_array_equal(label, model.predict(new))
    assert_allclose(scores, np.outer(model.decision_function(new), [-1, 1]), atol=1e-4)
    assert_array_equal(names[outputs(nocl=True)[0]], label)
    assert_array_equal(outputs(output_class_labels=True)[-1], names)
    expected = model.predict_proba(new)[:, 1]
    assert_allclose([row["yes"] for row in outputs(zipmap=True)[1]], expected, atol=1e-4)
    assert_allclose(outputs(zipmap="columns")[2], expected, atol=1e-4)


MEMBERS = {
    "plain": SVC(),
    "probabilities": SVC(probability=True, random_state=0, class_weight="balanced"),
    "linear": svmkit.LinearSVC(),
    "pipeline": make_pipeline(StandardScaler(), SVC(probability=True, random_state=0)),
    "search": svmkit.SVCCV(Cs=[1], gammas=[0.5], cv=2, preprocessor=StandardScaler()),
}
WRAPPERS = {
    "calibrated": lambda own: CalibratedClassifierCV(own, cv=2),
    "isotonic": lambda own: CalibratedClassifierCV(own, cv=2, method="isotonic"),
    "temperature": lambda own: CalibratedClassifierCV(own, cv=2, method="temperature"),
    "ovr": OneVsRestClassifier,
    "ovo": OneVsOneClassifier,
    "calibrated ovr": lambda own: CalibratedClassifierCV(OneVsRestClassifier(own), cv=2),
    "bagging": lambda own: ensemble.BaggingClassifier(own, 3, random_state=0),
    "voting": lambda own: ensemble.VotingClassifier(
        [("a", own), ("b", SVC(gamma=9)), ("c", LogisticRegression())], flatten_transform=False
    ),
    "stacking": lambda own: ensemble.StackingClassifier([("a", own)], svmkit.LinearSVC(), cv=2),
    "tuned": lambda own: TunedThresholdClassifierCV(own, cv=2),
    "fixed": lambda own: FixedThresholdClassifier(
        own, threshold=0.2, response_method="decision_function"
    ),
    "labels": OneVsRestClassifier,
    "outputs": MultiOutputClassifier,
}


@pytest.mark.parametrize(
    ("wrapper", "member"),
    # skl2onnx converts no Pipeline in a MultiOutputClassifier.
    [pair for pair in product(WRAPPERS, MEMBERS) if pair != ("outputs", "pipeline")],
)
@pytest.mark.filterwarnings("ignore:Label.*present in all training")
def test_classifiers_in_wrappers(wrapper, member):
    new = NEW.astype(np.float32)
    for classes in (2,) if wrapper in ("tuned", "fixed") else (2, 4):
        X, y, _ = noisy(90, classes=classes, noise=1)
        target = np.array(list("abcd"))[y]
        if wrapper in ("labels", "outputs"):
            target = (
                np.c_[y == 0, y > classes / 3, np.arange(90) < 45 + 45 * (wrapper == "labels")] * 1
            )
        model = WRAPPERS[wrapper](clone(MEMBERS[member])).fit(X, target)
        exported = to_onnx(model, new, options={id(model): {"zipmap": False}})
        label, second = run(exported, {"X": new}, is_checked=False).values()
        assert np.mean(label != model.predict(new)) < 0.004  # float32 may move one sample
        if hasattr(model, "predict_proba") and wrapper != "fixed":
            assert_allclose(second, model.predict_proba(new), atol=2e-4)


def test_regressors_in_wrappers():
    X, _, y = noisy(60)
    new = NEW.astype(np.float32)
    members = [("a", SVR()), ("b", make_pipeline(StandardScaler(), svmkit.KernelRidgeCV()))]
    for model, target in [
        (BaggingRegressor(SVR(), 2, max_features=2), y),
        (ensemble.VotingRegressor(members), y),
        (ensemble.StackingRegressor(members, svmkit.LinearSVR()), y),
        (MultiOutputRegressor(svmkit.SVRCV(Cs=[1], gammas=[1], epsilons=[0.1])), np.c_[y, -y]),
    ]:
        (values,) = run(to_onnx(model.fit(X, target), new), {"X": new}, is_checked=False).values()
        assert_allclose(values.ravel(), model.predict(new).ravel(), atol=1e-4)


def test_wrappers_that_skl2onnx_would_get_wrong_are_refused():
    X, y, _ = noisy(40)
    for model in (
        FixedThresholdClassifier(SVC()),
        ensemble.StackingClassifier([("a", SVC())], stack_method="predict"),
    ):
        with pytest.raises(ValueError, match="skl2onnx"):
            to_onnx(model.fit(X, y), X.astype(np.float32))


def test_kernel_objects(tmp_path):
    X, y, _ = noisy(40)
    model = SVC(kernel=RBF()).fit(X, y)
    assert_matches(model, NEW)
    svmkit.save_libsvm_model(model, tmp_path / "some.model")
    assert_array_equal(
        svmkit.load_libsvm_model(tmp_path / "some.model").predict(X), model.predict(X)
    )
    for kernel in (Laplacian(), RBF() + Linear(), RBF(columns=[0])):
        model = SVC(kernel=kernel).fit(X, y)
        with pytest.raises(ValueError, match=re.escape(repr(kernel))):
            svmkit.save_libsvm_model(model, tmp_path / "some.model")
