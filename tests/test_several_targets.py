"""Indicator matrices and several targets, against scikit-learn's wrappers and optimality."""

import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from truth import dense, kernel_matrix, output, violation

import svmkit
import svmkit.dask
from svmkit import SVC, SVR, ApproximateSVC, ApproximateSVR, LinearSVC, LinearSVR, NuSVC, NuSVR
from svmkit._plan.dual import Settings
from svmkit._plan.shared import plan_shared
from svmkit._plan.storage import KernelCosts, Origin, Storage
from svmkit.onnx import to_onnx
from svmkit.plot import MarginDisplay

CLASSIFIERS = [SVC(), LinearSVC(), ApproximateSVC(n_components=20, random_state=0)]
REGRESSORS = [SVR(), NuSVR(), LinearSVR(), ApproximateSVR(n_components=20, random_state=0)]
MODELS = [*CLASSIFIERS, NuSVC(nu=0.1), SVC(kernel="linear"), *REGRESSORS]


def data(model, n=80, k=3, d=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    Y = np.sin(X @ rng.normal(size=(d, k)) / d**0.5) + 0.3 * rng.normal(size=(n, k))
    return X, (Y > 0.3).astype(int) if is_classifier(model) else Y * np.geomspace(0.3, 5, k) + 2


def wrapped(model):
    return (OneVsRestClassifier if is_classifier(model) else MultiOutputRegressor)(model)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SVC", {}),
        ("SVC", {"kernel": "linear", "class_weight": "balanced"}),
        ("SVC", {"kernel": "poly", "class_weight": {1: 3}, "decision_function_shape": "ovo"}),
        ("NuSVC", {"nu": 0.3}),
        ("LinearSVC", {"class_weight": "balanced"}),
        ("LinearSVC", {"class_weight": {0: 2, 1: 5}, "fit_intercept": False}),
        ("SVR", {}),
        ("NuSVR", {"kernel": "linear"}),
        ("LinearSVR", {"loss": "squared_epsilon_insensitive", "intercept_scaling": 1}),
    ],
)
def test_the_answers_are_those_of_the_wrappers(name, options, k):
    ours = getattr(svmkit, name)(tol=1e-7, **options)
    X, Y = data(ours, k=k)
    theirs = wrapped(getattr(sklearn.svm, name)(tol=1e-7, max_iter=10**6, **options)).fit(X, Y)
    for samples in X, sparse.csr_array(X):
        ours.fit(samples, Y)
        assert_allclose(output(ours, X + 0.1), output(theirs, X + 0.1), atol=1e-3)
        assert_allclose(ours.predict(X[:1]), theirs.predict(X[:1]), atol=1e-3)
    metric = accuracy_score if is_classifier(ours) else r2_score
    assert ours.score(X, Y) == pytest.approx(metric(Y, theirs.predict(X)), abs=1e-3)


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_matrix_or_a_function_serves_as_the_kernel(kind):
    X, Y = data(kind())
    expected = output(kind(kernel="linear").fit(X, Y), X)
    given = kind(kernel="precomputed").fit(X @ X.T, Y)
    assert_allclose(output(given, X @ X.T), expected, atol=1e-6)
    function = kind(kernel=lambda A, B: np.inner(A, B)).fit(X.tolist(), sparse.csr_array(Y))
    assert_allclose(output(function, X.tolist()), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_all_components_give_the_exact_model(name):
    options = {"loss": "hinge", "class_weight": "balanced"} if name == "SVC" else {}
    ours = getattr(svmkit, f"Approximate{name}")(tol=1e-8, **options)
    X, Y = data(ours, n=50)
    options.pop("loss", None)
    theirs = wrapped(getattr(sklearn.svm, name)(tol=1e-7, **options))
    assert_allclose(output(ours.fit(X, Y), X), output(theirs.fit(X, Y), X), atol=1e-3)


@pytest.mark.parametrize(("d", "cache_size"), [(3, 100), (150, 100), (150, 1)])
def test_each_label_is_optimal_on_any_number_of_threads(d, cache_size):
    model = SVC(class_weight="balanced", cache_size=cache_size, n_jobs=1)
    X, Y = data(model, n=900, d=d)
    weights = np.arange(900) % 4
    model.fit(X, Y, weights)
    K = kernel_matrix(model, X, X[model.support_], X, weights)
    for y, coef in zip(Y.T, model.dual_coef_, strict=True):
        beta = np.bincount(model.support_, coef, len(y))
        box = (2 * y - 1) * weights * (weights.sum() / 2 / np.bincount(y, weights))[y]
        assert violation(2 * y - 1 - K @ coef, beta, np.minimum(box, 0), np.maximum(box, 0)) < 1e-3
        assert abs(beta.sum()) < 1e-8
    threaded = clone(model).set_params(n_jobs=3).fit(X, Y, weights)
    assert_array_equal(threaded.dual_coef_, model.dual_coef_)


def test_many_targets_hold_the_matrix_and_run_side_by_side_within_the_budget():
    costs = KernelCosts(Origin.COMPILED, 30, allows_float32=True, is_radial=True)
    for megabytes, storage in (1000, Storage.HELD), (450, Storage.HELD), (300, Storage.CACHED):
        budget = Settings(1e-3, True, megabytes << 20, -1)
        plan, at_once = plan_shared(costs, 10_000, 10_000, budget, n_problems=8, n_tasks=8)
        assert plan.storage is storage
        assert (at_once > 1) == (storage is Storage.HELD)
        kept = plan.cache_bytes or costs.matrix_bytes(10_000)
        assert kept + at_once * plan.problem_bytes <= (megabytes + 64) << 20


@settings(max_examples=20)
@given(st.sampled_from([SVC, LinearSVC, SVR, NuSVR]), st.integers(2, 5), st.integers(0, 999))
def test_weights_are_repetitions_and_columns_are_independent(kind, k, seed):
    model = kind(tol=1e-8)
    if is_classifier(model):
        model.set_params(class_weight="balanced")
    X, Y = data(model, n=12, k=k, seed=seed)
    rng = np.random.default_rng(seed)
    weights = np.append(rng.integers(3, size=10), [1, 2])
    order = rng.permutation(k)
    weighted = output(model.fit(X, Y, weights), X)
    repeated = output(model.fit(X.repeat(weights, 0), Y.repeat(weights, 0)[:, order]), X)
    assert_allclose(weighted[:, order], repeated, atol=1e-5)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_any_form_of_indicator_is_taken_and_a_sparse_one_is_returned(model):
    model = clone(model)
    X, Y = data(model)
    expected = model.fit(X, Y).predict(X)
    assert_array_equal(expected, model.decision_function(X) > 0)
    assert_array_equal(model.classes_, [0, 1, 2])
    frame = pd.DataFrame(Y).astype({0: bool, 1: "Int64"})
    for y in Y > 0, Y.astype(np.float32), Y.tolist(), frame:
        assert_array_equal(model.fit(X, y).predict(X), expected, strict=True)
    with_zeros = sparse.csr_array(Y + 1)
    with_zeros.data -= 1
    for y in with_zeros, sparse.csc_matrix(Y), sparse.coo_array(Y > 0):
        assert_array_equal(model.fit(X, y).predict(X).toarray(), expected, strict=True)
        assert model.score(X, y) == accuracy_score(Y, expected)
    assert with_zeros.nnz == Y.size
    assert_array_equal(with_zeros.toarray(), Y)


@pytest.mark.parametrize("model", [*CLASSIFIERS, NuSVC(nu=0.2), SVC(kernel="linear")], ids=repr)
def test_a_label_with_one_side_is_constant(model, capsys):
    model = clone(model).set_params(class_weight="balanced", verbose=True)
    if hasattr(model, "probability"):
        model.set_params(probability=True)
    X, Y = data(model, n=40, k=5)
    weights = np.arange(40) % 4 / 10
    Y[:, :4] = np.column_stack([0 * weights, weights >= 0, weights == 0, weights > 0])
    for k in 5, 4:
        model.fit(X, Y[:, :k], weights)
        assert_array_equal(model.decision_function(X)[:, :4], [[-1, 1, -1, 1]] * 40)
        assert_array_equal(model.predict(X)[:, :4], [[0, 1, 0, 1]] * 40)
        assert len(getattr(model, "kkt_gap_", getattr(model, "dual_gap_", ()))) == k
        if hasattr(model, "probability"):
            assert_array_equal(model.predict_proba(X)[:, :4], [[0, 1, 0, 1]] * 40)
    assert capsys.readouterr().out.count("done") == 2


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("model", [SVC(class_weight={1: 2}), CLASSIFIERS[2]], ids=repr)
def test_each_label_has_the_probabilities_of_its_own_fit(model, k):
    model = clone(model).set_params(probability=True, random_state=0)
    X, Y = data(model, k=k)
    expected = wrapped(model).fit(X, Y)
    assert_allclose(model.fit(X, Y).predict_proba(X), expected.predict_proba(X), atol=2e-3)
    assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_one_estimator_goes_between_shapes_and_through_pickle(model):
    X, Y = data(model)
    reused = clone(model)
    if hasattr(model, "warm_start"):
        reused.set_params(warm_start=True)
    classes = Y[:, :2].sum(axis=1)
    for y in Y, Y[:, ::-1], classes, Y, Y[:, :2], Y[:, 0]:
        stored = pickle.loads(pickle.dumps(reused.fit(X, y)))
        assert stored.predict(X).shape == y.shape
        assert_allclose(output(stored, X), output(clone(model).fit(X, y), X), atol=1e-3)
    with pytest.warns(DataConversionWarning):
        assert reused.fit(X, Y[:, :1]).predict(X).shape == (80,)


def test_a_warm_start_saves_steps():
    X, Y = data(SVR(), n=500)
    model = SVR(warm_start=True).fit(X, Y)
    cold = model.n_iter_
    assert (model.fit(X, Y).n_iter_ < cold / 5).all()


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (SVC(), lambda Y: Y * [1, 1, 2], "holds 2.*multiclass-multioutput"),
        (SVC(), lambda Y: sparse.csr_array(Y / 2), "holds 0.5"),
        (LinearSVC(), lambda Y: 2 * Y - 1, "0 and 1, but it holds -1"),
        (ApproximateSVC(), lambda Y: Y.astype(str), "0 and 1, but it holds '[01]'"),
        (SVC(), lambda Y: Y[1:], "inconsistent numbers of samples"),
        (SVR(), lambda Y: Y * [1, 1, np.nan], "NaN"),
        (SVC(class_weight={0: 1, 1: 2, 2: 3}), np.array, "class_weight gives"),
        (SVC(class_weight={0: 0}), np.array, "class_weight gives"),
        (NuSVC(), lambda Y: Y | [0, 0, 1] * (np.arange(80) > 3)[:, None], "infeasible: label 2"),
        (LinearSVC(multi_class="crammer_singer"), np.array, "crammer_singer"),
        (svmkit.OnlineSVC(), np.array, "OnlineSVC fits one"),
        (svmkit.RVC(), np.array, "RVC fits one"),
        (svmkit.RVR(), np.array, "RVR fits one"),
    ],
)
def test_refusals_name_their_cause(model, change, message):
    X, Y = data(SVC())
    with pytest.raises(ValueError, match=message):
        model.fit(X, change(Y))
    assert not hasattr(model, "n_features_in_")


def test_tags_say_who_takes_several_columns():
    others = [svmkit.OnlineSVC(), svmkit.RVC(), svmkit.RVR(), svmkit.OneClassSVM()]
    others += [svmkit.dask.SVC(), svmkit.dask.SVR(), LinearSVC(multi_class="crammer_singer")]
    for model in *MODELS, *others:
        tags = get_tags(model)
        assert tags.target_tags.multi_output == (model in REGRESSORS)
        assert not is_classifier(model) or tags.classifier_tags.multi_label == (model in MODELS)
    assert get_tags(svmkit.KernelRidge()).target_tags.multi_output


@pytest.mark.parametrize(
    "model",
    [SVC(probability=True), SVC(kernel="linear"), LinearSVC(), SVR(), LinearSVR()],
    ids=repr,
)
def test_a_model_is_exported_rightly_or_refused(model, tmp_path):
    X, Y = data(model, k=2)
    model.fit(X, Y)
    session = pytest.importorskip("onnxruntime").InferenceSession(
        to_onnx(model, X[:1]).SerializeToString()
    )
    methods = [m for m in ("predict", "predict_proba", "decision_function") if hasattr(model, m)]
    outputs = zip(methods, session.run(None, {"X": X}), session.get_outputs(), strict=True)
    for method, values, declared in outputs:
        assert_allclose(values, getattr(model, method)(X), atol=1e-10)
        assert declared.shape == [None, 2]
    with pytest.raises(ValueError, match="y has 1 columns"):
        svmkit.diagnose(model, X, Y[:, 0])
    assert len(svmkit.diagnose(model, X, Y).n_free) == 2
    assert MarginDisplay.from_estimator(model, X, Y).ax_.has_data()
    if hasattr(model, "support_vectors_"):
        with pytest.raises(ValueError, match="several labels or targets"):
            svmkit.save_libsvm_model(model, tmp_path / "model")


@pytest.mark.parametrize("model", [SVC(), LinearSVC(), SVR(), LinearSVR()], ids=repr)
def test_a_column_that_gets_no_time_is_a_fair_constant(model):
    X, Y = data(model, n=500, k=2000)
    Y[:, -1] = np.arange(500) > 50
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_time=1e-3).fit(X, Y)
    expected = np.median(Y[:, -5:], axis=0)
    assert_array_equal(model.predict(X[:2])[:, -5:], [expected] * 2)
    assert np.isinf(getattr(model, "kkt_gap_", getattr(model, "dual_gap_", ()))[-1])


def test_ctrl_c_leaves_the_earlier_model():
    X, Y = data(SVC(), n=1000, k=2000)
    model = SVC().fit(X[:50], Y[:50, 0])
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    timer.join()
    assert model.predict(X).shape == (1000,)


@pytest.mark.parametrize("model", [SVC(), LinearSVC()], ids=repr)
def test_a_sparse_indicator_is_never_made_dense(model):
    X, Y = data(model, n=20_000, k=2, d=2)
    empty = sparse.csr_array((20_000, 1998), dtype=int)
    labels = sparse.hstack([sparse.csr_array(Y), empty], "csr")
    rows = slice(200 if hasattr(model, "kernel") else None)
    tracemalloc.start()
    try:
        predicted = model.set_params(n_jobs=1).fit(X[rows], labels[rows]).predict(X[:8000])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8000 * 2000 * 2
    assert_array_equal(dense(predicted[:, :2]), model.fit(X[rows], Y[rows]).predict(X[:8000]))
    assert not predicted[:, 2:].nnz
