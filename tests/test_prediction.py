"""Each way to a prediction is taken where it should be, and gives the naive margins."""

import pickle
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.utils.validation import validate_data

from svmkit import SVC, SVCCV, SVR, LinearSVC
from svmkit._data.collection import dense
from svmkit._estimators import inputs
from svmkit._model import packed, pairwise, products
from svmkit._plan import prediction


def spy(module, name):
    return patch.object(module, name, side_effect=getattr(module, name))


def linear_model(coef):
    model = LinearSVC()
    model.coef_ = coef
    model.intercept_ = np.linspace(-1, 1, coef.shape[0])
    model.classes_ = np.arange(max(coef.shape[0], 2))
    return model


def check_linear(model, X):
    expected = dense(X.astype(float) @ model.coef_.T) + model.intercept_
    assert_allclose(model.decision_function(X).reshape(expected.shape), expected, atol=1e-11)
    labels = expected[:, 0] > 0 if expected.shape[1] == 1 else expected.argmax(axis=1)
    assert_array_equal(model.predict(X), labels)


def pair_margins(model, kernel):
    """`kernel` has shape (n_samples, n_vectors)."""
    owners = packed.owners(model.n_support_)
    terms = [(dense(model.dual_coef_) * (owners == p)).sum(0) for p in range(len(model.intercept_))]
    return kernel @ np.transpose(terms) + model.intercept_


def strided(array):
    return np.repeat(array, 2, axis=1)[::-1, ::2]


def wide_indices(array):
    X = sparse.csr_array(array)
    X.indices = X.indices.astype(np.int64)
    X.indptr = X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize("n_models", [1, 3, 19, 41])
@pytest.mark.parametrize("of_weights", [np.array, np.asfortranarray, strided, sparse.csc_array])
def test_weights_in_every_layout(n_models, of_weights):
    rng = np.random.default_rng(0)
    forms = np.array, np.asfortranarray, strided, np.float32, sparse.csr_matrix, wide_indices
    for n_features, share in (1, 1), (70, 1), (70, 0.1):
        shape = n_models, n_features
        model = linear_model(of_weights(rng.normal(size=shape) * (rng.random(shape) < share)))
        X = rng.normal(size=(501, n_features)) * (rng.random((501, n_features)) < 0.3)
        for form in forms:
            for n in 1, 2, 501:
                check_linear(model, form(X[:n] + (n == 1)))
            with patch.object(prediction, "CHUNK_BYTES", 1), spy(products, "dense") as in_chunks:
                check_linear(model, form(X[:241]))
            assert in_chunks.call_count in (0, 32)


@pytest.mark.parametrize(("n_samples", "n_models"), [(900, 50), (50, 900)])
def test_a_large_product_is_shared_among_threads(n_samples, n_models):
    rng = np.random.default_rng(0)
    model = linear_model(rng.normal(size=(n_models, 1200)))
    X = rng.normal(size=(n_samples, 1200))
    check_linear(model, X)
    with spy(products, "dense") as parts:
        alone = model.set_params(n_jobs=1).decision_function(X)
    assert parts.call_count == 4
    assert_array_equal(model.set_params(n_jobs=3).decision_function(X), alone)


def test_sparse_samples_read_fitted_weights_in_place():
    X = sparse.random_array((90, 500), density=0.05, format="csr", random_state=0)
    model = LinearSVC().fit(X, np.arange(90) % 3)
    with spy(products, "sparse") as product:
        check_linear(model, X)
    assert np.shares_memory(product.call_args.args[3], model.coef_)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("of_weights", [np.array, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_found_where_the_weights_are_zero(form, of_weights, value):
    model = linear_model(of_weights(np.eye(3, 50)))
    X = np.ones((4, 50))
    X[-1, -1] = value
    for samples in X, X[-1:]:
        with pytest.raises(ValueError, match="Input X contains"):
            model.predict(form(samples))


@pytest.mark.parametrize("k", [3, 5, 14])
@pytest.mark.parametrize(
    ("n", "d", "plan"), [(90, 4, (False, True)), (700, 20, (True, True)), (700, 99, (False, False))]
)
def test_a_few_samples_of_many_classes(k, n, d, plan):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    model = SVC(gamma=0.1, decision_function_shape="ovo", class_weight={1: 0})
    model.fit(X, np.arange(n) % k)
    expected = pair_margins(model, rbf_kernel(X, model.support_vectors_, gamma=0.1))
    model.support_vectors_ = model.support_vectors_.copy()
    with patch("svmkit.kernels._basis.plan_few", return_value=prediction.FewSamples(*plan)):
        for few in 1, 3, prediction.FEW_SAMPLES:
            with spy(products, "packed") as product:
                assert_allclose(model.decision_function(X[:few]), expected[:few], atol=1e-12)
            assert product.call_count == 1
            assert_array_equal(model.predict(X[:few]), model.predict(X)[:few])


def test_a_few_samples_make_the_vectors_the_targets():
    X = np.random.default_rng(0).normal(size=(900, 5))
    model = SVR(gamma=0.2, epsilon=0).fit(X, X[:, 0] ** 3)
    expected = rbf_kernel(X[:2], model.support_vectors_, gamma=0.2) @ model.dual_coef_[0]
    assert_allclose(model.predict(X[:2]), expected + model.intercept_, atol=1e-11)
    assert model._function().basis._few == (True, True)


def test_hundreds_of_small_classes_go_a_few_samples_at_a_time():
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = SVC().fit(X, np.arange(400) % 200)
    with spy(products, "packed") as product:
        labels = model.predict(X[:40])
    assert product.call_count == 5
    with patch.object(prediction, "CHUNK_BYTES", 1 << 30):
        assert_array_equal(model.predict(X[:40]), labels)


@pytest.mark.parametrize("n", [1, 7])
def test_votes_and_coupled_probabilities(n):
    k = 6
    first, last = packed.pairs(k)
    truth = np.random.default_rng(0).dirichlet(np.ones(k), n).T
    wins = truth[first] / (truth[first] + truth[last])
    coupled = pairwise.couple(wins, k, 0)
    assert_allclose(coupled / coupled.sum(axis=0), truth, atol=1e-12)
    first_wins = np.ascontiguousarray(wins > 0.5).view(np.uint8)
    assert_array_equal(pairwise.votes(first_wins, k), truth.argsort(axis=0).argsort(axis=0))


def many_classes(is_sparse, offset):
    """The 435 pairs have more weights than the 120 vectors have numbers."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2500)) * (rng.random((120, 2500)) < (0.04 if is_sparse else 1))
    X[:, 0] += offset
    return sparse.csr_array(X) if is_sparse else X, np.arange(120) % 30


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("offset", [0, 30, 1e6])
def test_weights_that_dwarf_the_vectors_are_kept_only_for_their_digits(is_sparse, offset):
    X, y = many_classes(is_sparse, offset)
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    assert (model._coef is not None) == (offset == 1e6)
    with patch.object(prediction, "_FEW_WEIGHTS", 1 << 30):
        summed = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    assert summed._coef is not None
    assert_allclose(dense(model.coef_), dense(summed.coef_), atol=1e-12)
    for stored in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(stored.decision_function(X), summed.decision_function(X), atol=1e-10)


def test_the_solvers_own_weights_are_kept():
    X = np.random.default_rng(0).normal(size=(900, 3))
    y = X[:, 0] > np.sin(99 * X[:, 1])
    with patch("svmkit._model.expansion.keeps_weights", return_value=False):
        assert SVC(kernel="linear").fit(X * [1, 1e3, 1e7], y)._coef is not None
        assert SVC(kernel="linear").fit(X[:30], y[:30])._coef is None


def test_a_search_scores_a_linear_kernel_without_weights():
    X, y = many_classes(False, 30)
    X[:, 1:31] += 15 * np.eye(30)[y]
    search = SVCCV(kernel="linear", Cs=[1], cv=2).fit(X, y)
    expected = cross_val_score(SVC(kernel="linear"), X, y, cv=2).mean()
    assert search.best_score_ == pytest.approx(expected)


def test_sparse_weights_are_laid_out_once_for_each_fit():
    X = sparse.random_array((90, 9000), density=0.002, format="csr", random_state=0)
    model = SVC(kernel="linear", decision_function_shape="ovo")
    for y in np.arange(90) % 3, np.arange(90) // 30:
        model.fit(X, y)
        with spy(products, "both_sparse") as product:
            margins = [model.decision_function(X) for _ in range(2)]
        assert product.call_args_list[0].args[5] is product.call_args_list[1].args[5]
        assert_allclose(margins[1], dense(X @ model.coef_.T) + model.intercept_, atol=1e-12)


TABLE = np.random.default_rng(0).integers(9, size=(20, 3))
NAMED = pd.DataFrame(TABLE / 2, columns=list("abc"))


@pytest.mark.parametrize(
    ("X", "is_plain"),
    [
        (NAMED, True),
        (NAMED.astype({"a": int, "b": np.float32}), True),
        (NAMED.astype(np.float32), True),
        (pd.DataFrame(TABLE), True),
        (TABLE, True),
        (TABLE > 4, True),
        (TABLE.tolist(), True),
        (np.asfortranarray(TABLE / 2), True),
        (NAMED.astype({"a": bool}), False),
        (NAMED.astype("Float64"), False),
        (NAMED.astype(pd.SparseDtype(float, 0)), False),
    ],
)
@pytest.mark.parametrize("y", [TABLE[:, 0], pd.Series(TABLE[:, 0])])
def test_a_small_table_is_read_as_scikit_learn_reads_it(X, is_plain, y):
    ours, theirs = (SVC().fit(NAMED.add_prefix("old"), TABLE[:, 0]) for _ in range(2))
    with spy(inputs, "validate_data") as checks:
        values, target = inputs.validated(ours, X, y, order="C")
        inputs.validated(ours, X, reset=False)
    assert checks.called != is_plain
    options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "order": "C"}
    expected = validate_data(theirs, X, y, **options)
    assert type(values) is type(expected[0])
    assert_array_equal(dense(values), dense(expected[0]), strict=True)
    assert_array_equal(target, expected[1], strict=True)
    for name in "n_features_in_", "feature_names_in_":
        assert_array_equal(getattr(ours, name, None), getattr(theirs, name, None), strict=True)


def test_a_small_table_is_still_checked():
    model = SVC().fit(NAMED, TABLE[:, 0])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(NAMED[["b", "a", "c"]])
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(TABLE.tolist())
    with pytest.raises(TypeError, match="string names"):
        model.fit(NAMED.rename(columns={"a": 0}), TABLE[:, 0])
    model.fit(TABLE, TABLE[:, 0])
    with pytest.warns(UserWarning, match="fitted without"):
        model.predict(NAMED)
    for bad in [[1, 2, 3], [1, 2]], [[1, 2, np.nan]], [[1, 2, "x"]], [[1, 2]], [[]], [[1j, 2, 3]]:
        with pytest.raises((ValueError, TypeError)):
            model.predict(bad)
