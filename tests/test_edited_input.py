"""Sparse matrices and fitted attributes that were edited never reach compiled code unchecked."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from truth import noisy, output

import svmkit
from svmkit import SVC, SVR, LinearSVC, LinearSVR, OnlineSVC
from svmkit.kernels import RBF


def wide(form="csr", width=3000):
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(100), 9), rng.integers(0, 3000, 900) * (width // 3000)
    return sparse.coo_array((rng.random(900), places), (100, width)).tocsr().asformat(form)


Y = np.arange(100) % 2
DAMAGE = [
    *((form, "X.indices[7] = 2**30") for form in ("csr", "csc", "bsr")),
    *((form, "X.indptr[0] = -2**30") for form in ("csr", "csc", "bsr")),
    ("csr", "X.indices[7] = -1"),
    ("csr", "X.indptr[-1] += 10**6"),
    ("csr", "X.indptr[5] = 800"),
    ("csr", "X.indptr = X.indptr[:-9]"),
    ("csr", "X.data = X.data[:-9]"),
    ("csr", "X.indices = X.indices + 0.5"),
    ("coo", "X.row[7] = 2**30"),
    ("coo", "X.col[7] = -5"),
    ("coo", "X.data = X.data[:-9]"),
    ("lil", "X.rows[3][0] = 2**30"),
    ("lil", "X.data[3] += [1.0] * 999"),
    ("dia", "X.offsets = X.offsets[:-9]"),
]


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize(("form", "damage"), DAMAGE)
def test_a_malformed_matrix_is_refused(form, damage):
    X = wide(form)
    exec(damage)
    for model in SVC(), LinearSVR(), OnlineSVC(), svmkit.SVCCV(Cs=1, gammas=1, cv=2):
        with pytest.raises(ValueError, match="malformed"):
            clone(model).fit(X, Y)
        with pytest.raises(ValueError, match="malformed"):
            model.fit(wide(), Y).predict(X)
    with pytest.raises(ValueError, match="malformed"):
        RBF()(X)


def test_scipys_note_that_indices_are_sorted_is_not_trusted():
    X = wide()
    assert X.has_canonical_format
    X.indices[:4] = X.indices[3::-1]
    X.indices[5] = X.indices[6]
    before = X.indices.copy()
    assert_allclose(output(SVC().fit(X, Y), X), output(SVC().fit(X.toarray(), Y), X), atol=1e-8)
    assert_array_equal(X.indices, before)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_kernel_takes_any_number_of_columns(kernel):
    X, narrow = wide(width=3000 << 30), wide()
    model, expected = (SVC(kernel=kernel, gamma=0.1).fit(rows, Y) for rows in (X, narrow))
    assert_allclose(output(model, X), output(expected, narrow), atol=1e-8)


@pytest.mark.parametrize("estimator", [LinearSVC, LinearSVR, OnlineSVC])
def test_a_linear_model_refuses_more_columns_than_it_can_index(estimator):
    with pytest.raises(ValueError, match="features"):
        estimator().fit(wide(width=3000 << 30), Y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_assigned_attributes_take_effect(kernel, is_sparse):
    X = wide() if is_sparse else noisy(100)[0]
    model = SVR(kernel=kernel).fit(X, Y)
    sums = model.predict(X) - model.intercept_
    vectors, coef = (sparse.csr_array(a) for a in (model.support_vectors_, model.dual_coef_))
    model.intercept_ = 3
    assert_allclose(model.predict(X), sums + 3)
    for form in sparse.csc_array, sparse.coo_matrix, lambda a: a.toarray().tolist():
        model.support_vectors_, model.dual_coef_ = form(vectors), form(2 * coef)
        assert_allclose(model.predict(X), 2 * sums + 3, atol=1e-9)
    if kernel == "linear":
        assert_allclose(model.coef_, 2 * (coef @ vectors).toarray(), atol=1e-12)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_what_a_prediction_has_prepared_cannot_be_edited(kernel):
    model = pickle.loads(pickle.dumps(SVC(kernel=kernel).fit(wide(), Y)))
    model.predict(wide())
    for array in model.support_vectors_.data, model.support_vectors_.indices:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 2**30


@pytest.mark.parametrize(
    "edit",
    [
        "m.dual_coef_.indices[::3] = 2**30",
        "m.support_vectors_.indices[::3] = 2**30",
        "m.predict(X); m.support_vectors_.indices = m.support_vectors_.indices + 2**30",
        "m.support_vectors_ = m.support_vectors_ * np.nan",
        "m.support_vectors_ = np.ones(5)",
        "m.dual_coef_ = m.dual_coef_[:, :-1]",
        "m.intercept_ = m.intercept_[:-1]",
        "m.n_support_ = m.n_support_ * [2, -1, 2]",
        "m.classes_ = m.classes_[:2]",
        "m.probA_ = m.probA_[:1]",
    ],
)
def test_attributes_that_make_no_model_are_refused(edit):
    X = wide()
    model = SVC(probability=True).fit(X, np.arange(100) % 3)
    exec(edit, {"m": model, "X": X, "np": np})
    with pytest.raises(ValueError, match=r"malformed|do not agree"):
        model.predict(X)


def test_a_linear_model_from_assigned_arrays():
    X, classifier, regressor = np.array([[2.0, 0], [0, 3], [-1, -1]]), LinearSVC(), LinearSVR()
    classifier.coef_, classifier.intercept_ = [[1, 0], [0, 1], [-1, -1]], 0.5
    classifier.classes_ = ["a", "b", "c"]
    regressor.coef_, regressor.intercept_ = np.array([1.0, 2]), 1
    assert classifier.predict(X).tolist() == ["a", "b", "c"]
    assert_allclose(regressor.predict(X), [3, 7, -2])
    with pytest.raises(ValueError, match="features"):
        regressor.predict(np.ones((1, 3)))
    classifier.classes_ = ["a", "b"]
    with pytest.raises(ValueError, match="do not agree"):
        classifier.predict(X)


def test_partial_fit_goes_on_from_assigned_weights():
    X, y, _ = noisy(500)
    model = OnlineSVC(random_state=0).fit(X, y)
    model.coef_ = np.array([[0, 50.0, 0]])
    assert_allclose(model.partial_fit(X[:2], y[:2]).coef_, [[0, 50, 0]], atol=0.5)
