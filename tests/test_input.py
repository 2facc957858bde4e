"""Data as people have it, and errors that name their cause."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from truth import ESTIMATORS, data_for, noisy, output

import svmkit
from svmkit import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OnlineSVC


def frozen(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def messy_csr(X):
    """Read-only, with 64-bit indices, in reverse order, and every entry in two halves."""
    twice = sparse.csr_array(np.tile(X[:, ::-1] / 2, 2))
    columns = X.shape[1] - 1 - twice.indices.astype(np.int64) % X.shape[1]
    parts = twice.data, columns, twice.indptr.astype(np.int64)
    return sparse.csr_array(tuple(map(frozen, parts)), shape=X.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "float32": np.float32,
    "integer": np.int16,
    "big-endian": lambda X: X.astype(">f8"),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": frozen,
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "float32 csr": lambda X: sparse.csr_array(X, dtype=np.float32),
    "messy csr": messy_csr,
    "messy integer csr": lambda X: messy_csr(X).astype(np.int64),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("shape", [(60, 4), (500, 400)])
def test_every_form_gives_the_same_model(form, kernel, shape):
    X, y, _ = noisy(*shape, classes=3)
    X = 2 * np.round(X * (np.abs(X) > 1))
    options = {"kernel": kernel, "tol": 1e-7, "decision_function_shape": "ovo"}
    expected, model = SVC(**options).fit(X, y), SVC(**options).fit(form(X), y)
    assert_allclose(model.decision_function(form(X)), expected.decision_function(X), atol=1e-5)
    assert_allclose(expected.decision_function(form(X)), expected.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["rbf", "linear", lambda A, B: (A @ B.T + 3) ** 2])
@pytest.mark.filterwarnings("ignore:OneClassSVM.*w = 0")  # a linear kernel on centred data
def test_a_model_neither_changes_nor_keeps_the_callers_arrays(estimator, kernel):
    X, y = data_for(estimator, 50, noise=0.1)
    weights = np.ones(50)
    originals = X.copy(), y.copy(), weights.copy()
    model = estimator(kernel=kernel).fit(X, y, weights)
    expected = output(model, X)
    for array, original in zip((X, y, weights), originals, strict=True):
        assert_array_equal(array, original)
        array[:] = 0
    assert_array_equal(output(model, originals[0]), expected)


@pytest.mark.parametrize("probability", [False, True])
def test_set_params_after_a_fit_changes_no_prediction(probability):
    X, y, _ = noisy(classes=4, noise=2)
    model = SVC(probability=probability).fit(X, y)
    labels, scores = model.predict(3 * X), model.decision_function(X)
    model.set_params(kernel="precomputed", gamma=9, degree=1, coef0=4, C=7, multi_class="ovr")
    model.set_params(break_ties=True, probability=not probability)
    assert_array_equal(model.predict(3 * X), labels)
    assert_array_equal(model.decision_function(X), scores)


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series])
def test_a_callable_kernel_on_strings(container):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abc"), 8)) for _ in range(60)]
    y = [word.count("a") > 2 for word in words]

    def counts(texts):
        return np.array([[text.count(letter) for letter in "abc"] for text in texts])

    model = SVC(kernel=lambda A, B: counts(A) @ counts(B).T).fit(container(words), y)
    expected = SVC(kernel="linear").fit(counts(words), y).decision_function(counts(words))
    assert_allclose(model.decision_function(container(words)), expected, atol=1e-8)


X, Y, _ = noisy(30)
BROKEN = sparse.csr_array((np.ones(30), np.full(30, 7), np.arange(31)), shape=(30, 3))


@pytest.mark.parametrize(
    ("model", "arguments", "cause"),
    [
        (SVC(), (np.where(X > 1, np.nan, X), Y), "NaN"),
        (SVC(), (sparse.csr_array(np.where(X > 1, np.inf, X)), Y), "infinity"),
        (SVR(), (X, np.where(Y, np.nan, 0)), "NaN"),
        (SVR(), (X, np.array([None] * 30)), "NaN"),
        (SVR(), (X, ["a"] * 30), "convert"),
        (SVC(), (X, Y[1:]), "inconsistent"),
        (SVC(), (X[:, 0], Y), "2D"),
        (SVC(), (X[:0], Y[:0]), "0 sample"),
        (SVC(), (X, X[:, 0]), "continuous"),
        (SVC(), (X, 0 * Y), "1 class"),
        (SVC(), (X, Y, Y), "weight above zero"),
        (SVC(), (X, Y, Y - 1), "negative"),
        (SVC(), (X, Y, 0 * Y), "zero"),
        (SVC(), (X, Y, Y[1:]), "shape"),
        (SVC(), (X, Y, np.full(30, np.nan)), "NaN"),
        (SVC(), (BROKEN, Y), "malformed"),
        (SVC(class_weight={0: -1}), (X, Y), "class_weight"),
        (SVC(class_weight={7: 1}), (X, Y), "class_weight"),
        (SVC(kernel="precomputed"), (X, Y), "square"),
        (SVC(kernel=lambda A, B: A), (X, Y), "returned shape"),
        (SVC(kernel=lambda A, B: np.nan * A @ B.T), (X, Y), "returned NaN"),
        (SVC(multi_class="ovr", decision_function_shape="ovo"), (X, Y), "no pairs"),
        (LinearSVC(), (X * 1e200, Y), "overflow"),
        (LinearSVC(), (X, Y, Y), "weight above zero"),
        (LinearSVC("l1", multi_class="crammer_singer"), (X, Y), "needs penalty"),
        (LinearSVR(), (X, Y, Y - 1), "negative"),
        (NuSVC(nu=0), (X, Y), "'nu'"),
        (NuSVR(C=np.inf), (X, Y), "'C'"),
        (SVR(epsilon=-1), (X, Y), "'epsilon'"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_unfitted(model, arguments, cause):
    before = dict(vars(model))
    with pytest.raises(ValueError, match=cause):
        model.fit(*arguments)
    assert vars(model) == before
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_hashed_features_take_no_memory_of_their_own():
    narrow = sparse.random_array((300, 500), density=0.05, random_state=0, format="csr")
    wide = sparse.csr_array(
        (narrow.data, narrow.indices.astype(np.int64) << 30, narrow.indptr), (300, 500 << 30)
    )
    y, gamma = np.arange(300) % 2, 300 / (narrow.data @ narrow.data)
    expected = SVC(gamma=gamma).fit(narrow, y).decision_function(narrow)
    assert_allclose(SVC().fit(wide, y).decision_function(wide), expected, atol=5e-3)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, LinearSVC, LinearSVR, OnlineSVC])
def test_every_parameter_is_checked(estimator):
    for name in estimator().get_params():
        for value in ("nonsense", np.nan, [1]):
            with pytest.raises(ValueError, match=f"'{name}' parameter"):
                estimator(**{name: value}).fit(X, Y)


def test_feature_names_and_counts_are_checked():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = SVC().fit(frame, Y)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("cba")])
    with pytest.raises(ValueError, match="features"):
        SVC().fit(X, Y).predict(X[:, :2])


@pytest.mark.parametrize("name", ["support_vectors_", "dual_coef_", "intercept_", "n_support_"])
def test_attributes_that_disagree_are_refused(name):
    model = SVC().fit(X, np.arange(30) % 3)
    setattr(model, name, getattr(model, name)[:-1])
    with pytest.raises(ValueError, match="do not agree"):
        model.predict(X)


def test_predictions_follow_a_refit_and_replaced_vectors():
    X, y, _ = noisy()
    model = svmkit.SVC().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="read-only"):
        model.support_vectors_ += 1
    model.support_vectors_ = model.support_vectors_ + 1
    assert_allclose(model.decision_function(X + 1), before)
    assert_allclose(model.fit(X, 1 - y).decision_function(X), -before, atol=1e-6)
    assert X.flags.writeable


@pytest.mark.parametrize("model", [svmkit.SVC(), svmkit.LinearSVC("l1", C=0.01)], ids=repr)
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named_at_predict_even_where_it_has_no_weight(model, form, value):
    X, y, _ = noisy()
    form = partial(form, columns=list("abc")) if form is pd.DataFrame else form
    model.fit(form(X), y)
    X[7, 1] = value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.predict(form(X))
