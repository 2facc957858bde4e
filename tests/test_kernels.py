"""Kernel objects against naive twins, and as `kernel=` against their own matrices."""

import pickle
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.decomposition import KernelPCA
from sklearn.gaussian_process import kernels as gaussian_process
from sklearn.metrics.pairwise import chi2_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from truth import ESTIMATORS, data_for, noisy, output, violation

from svmkit import RVC, RVR, SVC, SVCCV, SVR, ApproximateSVC, KernelRidge, NuSVC, diagnose
from svmkit.kernels import (
    RBF,
    ChiSquared,
    Cosine,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    Sigmoid,
    Spectrum,
    Sum,
    Tanimoto,
)


def ratio(top, bottom, empty):
    return np.divide(top, bottom, out=np.full(top.shape, empty), where=bottom > 0)


def cosine(A, B):
    return ratio(A @ B.T, np.outer(np.linalg.norm(A, axis=1), np.linalg.norm(B, axis=1)), 0.0)


def tanimoto(A, B):
    return ratio(A @ B.T, (A * A).sum(axis=1)[:, None] + (B * B).sum(axis=1) - A @ B.T, 1.0)


def rbf(A, B, gamma=0.3):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def laplacian(A, B):
    return np.exp(-cdist(A, B, "cityblock") / A.shape[1])


def spectrum(A, B, k):
    left, right = (
        [Counter(s[i : i + k] for i in range(len(s) - k + 1)) for s in side] for side in (A, B)
    )
    return np.array([[sum(a[w] * b[w] for w in a) for b in right] for a in left], float)


TWINS = [
    (Linear(), lambda A, B: A @ B.T),
    (Polynomial(2, 0.2, 0.5), lambda A, B: (0.2 * A @ B.T + 0.5) ** 2),
    (RBF(0.3), rbf),
    (Sigmoid(0.02, 0.1), lambda A, B: np.tanh(0.02 * A @ B.T + 0.1)),
    (Laplacian(), laplacian),
    (Matern(0.02), gaussian_process.Matern(5, nu=1.5)),
    (Matern(0.125, 2.5), gaussian_process.Matern(2, nu=2.5)),
    (Cosine(), cosine),
    (Tanimoto(), tanimoto),
    (2.5 * RBF(0.3), lambda A, B: 2.5 * rbf(A, B)),
    (RBF(0.3) + 0.5 * Cosine(), lambda A, B: rbf(A, B) + 0.5 * cosine(A, B)),
    (Laplacian() * Tanimoto(), lambda A, B: laplacian(A, B) * tanimoto(A, B)),
    (Linear(columns=[2, 0]), lambda A, B: A[:, [0, 2]] @ B[:, [0, 2]].T),
    (
        3 * (RBF(columns=slice(2)) + Laplacian(columns=-1)) * (Cosine() * 2),
        lambda A, B: (
            6 * (rbf(A[:, :2], B[:, :2], 0.5) + laplacian(A[:, -1:], B[:, -1:])) * cosine(A, B)
        ),
    ),
]
each_kernel = pytest.mark.parametrize(("kernel", "twin"), TWINS, ids=[repr(k) for k, _ in TWINS])


def sequences(n, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    words = ["".join(rng.choice(list("ACGT"), rng.integers(20, 40))) for _ in y]
    return [word + "TATAAT" * label for word, label in zip(words, y, strict=True)], y


@given(
    pair=st.sampled_from(TWINS),
    n=st.sampled_from([1, 7, 65, 300, 1100]),
    d=st.sampled_from([3, 40, 130]),
    density=st.sampled_from([0.1, 1]),
    forms=st.tuples(*[st.sampled_from([np.asarray, np.float32, sparse.csr_array])] * 2),
)
def test_a_call_returns_the_matrix(pair, n, d, density, forms):
    kernel, twin = pair
    rng = np.random.default_rng(n + d)
    both = rng.normal(size=(n + 70, d)) * (rng.random((n + 70, d)) < density)
    A, B = np.split(np.float32(both).astype(float), [n])
    assert_allclose(kernel(forms[0](A), forms[1](B)), twin(A, B), atol=1e-11)
    assert_allclose(kernel(forms[0](A)), twin(A, A), atol=1e-11)


@each_kernel
@pytest.mark.parametrize("estimator", [*ESTIMATORS, KernelRidge, ApproximateSVC, RVC])
@pytest.mark.filterwarnings("ignore:OneClassSVM.*w = 0")  # a linear kernel on centred data
def test_as_kernel_it_equals_its_precomputed_matrix(kernel, twin, estimator):
    X, y = data_for(SVC if estimator in (RVC, ApproximateSVC) else estimator, 150, 4, classes=3)
    train, test = X[:100], X[100:]
    estimator = partial(NuSVC, nu=0.8) if estimator is NuSVC else estimator
    ours = estimator(kernel=kernel).fit(train, y[:100])
    given = estimator(kernel="precomputed").fit(twin(train, train), y[:100])
    assert_allclose(output(ours, test), output(given, twin(test, train)), atol=2e-4)


@each_kernel
@pytest.mark.parametrize("shape", ["narrow", "wide", "sparse"])
def test_large_fits_are_optimal_in_float64(kernel, twin, shape):
    X, y, _ = noisy(2300, 4 if shape == "narrow" else 120)
    if shape != "narrow":
        X[:, 1:] *= (
            (np.random.default_rng(0).random((2300, 119)) < 0.1) if shape == "sparse" else 0.2
        )
    model = SVC(kernel=kernel, C=3).fit(sparse.csr_array(X) if shape == "sparse" else X, y)
    beta, sign = np.zeros(len(y)), 2.0 * y - 1
    beta[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    fitted = twin(X, X[model.support_]) @ beta[model.support_]
    gap = violation(sign - fitted, beta, np.minimum(3 * sign, 0), np.maximum(3 * sign, 0))
    assert gap <= 1.001e-3
    assert_array_equal(model.predict(X), fitted + model.intercept_ > 0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_laplacian_is_exact_for_close_rows_far_from_the_centre(form):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(500, 300)) * 1e9 * (rng.random((500, 300)) < 0.02), 2, axis=0)
    X += rng.normal(size=X.shape) * (X != 0)
    assert_allclose(Laplacian()(form(X)), laplacian(X, X), atol=1e-9)


def test_laplacian_counts_hashed_features_that_one_side_lacks():
    narrow = sparse.random_array((60, 50), density=0.1, random_state=0, format="csr")
    wide = sparse.csr_array((narrow.data, narrow.indices * 2**20, narrow.indptr), (60, 2**26))
    expected = laplacian(narrow[:10].toarray(), narrow[10:].toarray())
    assert_allclose(Laplacian(1 / 50)(wide[:10], wide[10:]), expected, atol=1e-13)


def test_tanimoto_is_jaccard_on_fingerprints():
    bits = np.random.default_rng(0).random((200, 1024)) < 0.05
    for form in bits, bits.astype(np.uint8), sparse.csr_matrix(bits):
        assert_allclose(Tanimoto()(form), 1 - cdist(bits, bits, "jaccard"), atol=1e-14)


@given(
    sides=st.tuples(*[st.lists(st.text("ab \0\u00e9\U0001f600", max_size=12), min_size=1)] * 2),
    k=st.integers(1, 5),
)
def test_spectrum_counts_shared_substrings(sides, k):
    A, B = sides
    assert_array_equal(Spectrum(k, normalize=False)(A, B), spectrum(A, B, k))
    lengths = (np.sqrt(spectrum(side, side, k).diagonal()) for side in sides)
    assert_allclose(Spectrum(k)(A, B), ratio(spectrum(A, B, k), np.outer(*lengths), 0.0))


@pytest.mark.parametrize("estimator", [SVC, SVR, KernelRidge, RVR, ApproximateSVC])
@pytest.mark.parametrize("form", [list, np.array, pd.Series])
def test_spectrum_as_kernel(estimator, form):
    (train, y), (test, _) = sequences(120), sequences(30, seed=1)
    kernel = 0.1 * Spectrum(4, normalize=False)
    ours = pickle.loads(pickle.dumps(estimator(kernel=kernel).fit(form(train), y)))
    given = estimator(kernel="precomputed").fit(0.1 * spectrum(train, train, 4), y)
    assert_allclose(
        output(ours, form(test)), output(given, 0.1 * spectrum(test, train, 4)), atol=1e-4
    )


def test_text_and_numbers_in_one_frame():
    (words, y), X = sequences(100), noisy(100)[0]
    frame = pd.DataFrame({"a": X[:, 0], "dna": words, "b": X[:, 1]})
    kernel = Spectrum(3, normalize=False, columns="dna") * RBF(0.3, columns=["a", "b"])
    matrix = spectrum(words, words, 3) * rbf(X[:, :2], X[:, :2])
    assert_allclose(kernel(frame), matrix)
    model, expected = SVC(kernel=kernel).fit(frame, y), SVC(kernel="precomputed").fit(matrix, y)
    assert_allclose(model.decision_function(frame), expected.decision_function(matrix), atol=1e-6)
    assert diagnose(model, frame, y).margin_width == pytest.approx(
        diagnose(expected, matrix, y).margin_width
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "dna", "a"]])


def test_plain_objects_are_the_named_kernels():
    X, y, _ = noisy(500)
    for kernel, name in (RBF("scale"), "rbf"), (Linear(), "linear"):
        ours, named = SVC(kernel=kernel).fit(5 * X, y), SVC(kernel=name).fit(5 * X, y)
        assert_array_equal(ours.dual_coef_, named.dual_coef_)
    assert_array_equal(ours.coef_, named.coef_)
    assert not hasattr(SVC(kernel=Linear(columns=[0])).fit(X, y), "coef_")


@each_kernel
def test_they_clone_pickle_and_print(kernel, twin):
    X = noisy(5)[0]
    assert clone(kernel) == pickle.loads(pickle.dumps(kernel)) == kernel != Linear(columns=[1])
    assert_allclose(eval(repr(kernel))(X), twin(X, X))


def test_grid_search_tunes_nested_parameters():
    X, y, _ = noisy(200, noise=0.1)
    kernel = RBF(columns=[0, 2]) + RBF(1, columns=[1])
    grid = {"kernel__k1__gamma": [1e-9, 0.5], "kernel__weights": [(0, 1), (1, 0)]}
    search = GridSearchCV(SVC(kernel=kernel), grid).fit(X, y)
    assert search.best_params_ == {"kernel__k1__gamma": 0.5, "kernel__weights": (1, 0)}
    assert kernel.k1.gamma is None


@pytest.mark.parametrize("kernel", [Laplacian(), RBF(columns=["a", "c"])], ids=repr)
def test_svccv_searches_an_objects_gamma(kernel):
    X, y, _ = noisy(300, 30)
    X, Cs, gammas = pd.DataFrame(X, columns=[*"abc", *map(str, range(27))]), [1, 10], [0.01, 1]
    ours = SVCCV(Cs=Cs, gammas=gammas, kernel=kernel).fit(X, y)
    plain = GridSearchCV(SVC(kernel=kernel), {"C": Cs, "kernel__gamma": gammas}).fit(X, y)
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, plain)), atol=0.004)
    assert ours.best_estimator_.kernel.gamma == ours.gamma_
    scaler = StandardScaler().set_output(transform="pandas")
    assert SVCCV(Cs=1, gammas=2, kernel=kernel, preprocessor=scaler).fit(X, y).best_score_ > 0.7
    with pytest.raises(ValueError, match="GridSearchCV"):
        SVCCV(gammas=gammas, kernel=kernel + Linear()).fit(X, y)


def test_a_fitted_model_does_not_follow_its_kernel_object():
    (X, y, _), kernel = noisy(), RBF(1) + Linear()
    model = SVC(kernel=kernel).fit(X, y)
    before = model.decision_function(X)
    kernel.set_params(k1__gamma=50)
    assert_array_equal(model.decision_function(X), before)


def test_scikit_learn_can_call_it_on_two_vectors():
    X = noisy(12)[0]
    theirs = KernelPCA(2, kernel="rbf", gamma=0.3).fit_transform(X)
    assert_allclose(KernelPCA(2, kernel=RBF(0.3)).fit_transform(X), theirs, atol=1e-10)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (RBF(-1), "'gamma' parameter of RBF"),
        (-2 * RBF(), "'weight' parameter"),
        (Sum(RBF(), "linear"), "'k2' parameter"),
        (Sum(RBF(), RBF(), 3), "'weights' parameter"),
        (RBF(columns=[7]), "does not select from the 3 columns"),
        (RBF(columns=[]), "does not select"),
        (RBF(columns=["age"]), "names need a data frame"),
        (Spectrum(), "one string per sample"),
        (Spectrum(0), "'k' parameter"),
        (Polynomial(400, 10) + RBF(), "overflows"),
        (RBF, "such as RBF"),
    ],
    ids=repr,
)
def test_bad_kernels_are_named(kernel, cause):
    with pytest.raises(ValueError, match=cause):
        SVC(kernel=kernel).fit(*noisy()[:2])


def test_bad_calls_are_named():
    X = noisy(9)[0]
    for arguments, cause in [((X, X[:, :2]), "3 features"), ((X * np.nan,), "NaN")]:
        with pytest.raises(ValueError, match=cause):
            RBF()(*arguments)
    with pytest.raises(ValueError, match="training samples"):
        RBF("scale")(X, X[:3])
    with pytest.raises(ValueError, match="overflows"):
        Cosine()(1e200 * X)
    with pytest.raises(ValueError, match="sequence of samples"):
        Spectrum()("GATTACA")
    with pytest.warns(UserWarning, match="kernel__gamma"):
        SVC(kernel=RBF(), gamma=2).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("estimator", [SVC, SVCCV, RVC, ApproximateSVC])
def test_objects_may_have_any_length(estimator):
    def shared_items(left, right):
        return [[len({*a} & {*b}) for b in right] for a in left]

    baskets = [[0, 1, 2], [0, 1], [7, 8, 9], [8, 9]] * 5
    model = estimator(kernel=shared_items).fit(baskets, [0, 0, 1, 1] * 5)
    assert model.predict([[0, 1, 2, 3, 4], [9, 8]]).tolist() == [0, 1]


@given(
    n=st.sampled_from([1, 70, 1100]),
    d=st.sampled_from([3, 130]),
    density=st.sampled_from([0.1, 1]),
    scale=st.sampled_from([1e-30, 1, 1e7]),
    forms=st.tuples(*[st.sampled_from([np.asarray, sparse.csr_array])] * 2),
)
def test_chi_squared_is_scikit_learns(n, d, density, scale, forms):
    rng = np.random.default_rng(n + d)
    A = scale * rng.random((n, d)) * (rng.random((n, d)) < density)
    B = A[rng.integers(n, size=70)] * (1 + rng.random((70, d)) / (1 + scale**0.5))
    expected = chi2_kernel(A, B, gamma=0.7)
    assert_allclose(ChiSquared(0.7)(forms[0](A), forms[1](B)), expected, atol=1e-10)


@pytest.mark.parametrize("smoothness", [1.5, 2.5])
def test_matern_is_exact_for_close_samples_far_from_the_centre(smoothness):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(30, 4)) * 1e8, 4, axis=0) + 4 * rng.normal(size=(120, 4))
    expected = gaussian_process.Matern(1, nu=smoothness)(X)
    assert_allclose(Matern(0.5, smoothness)(X), expected, atol=1e-12)
    assert_array_equal(Matern(0.5, smoothness)([[0.0], [1e200]]), np.eye(2))


@pytest.mark.parametrize("kernel", [ChiSquared(0.1), Matern(0.1), Matern(0.1, 2.5)], ids=repr)
def test_a_large_fit_in_float32_is_optimal(kernel):
    X, y, _ = noisy(2500, 30)
    X = np.exp(X / 2)
    model = SVC(kernel=kernel).fit(X, y)
    signs, beta = 2.0 * y - 1, np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    box = np.minimum(signs, 0), np.maximum(signs, 0)
    assert violation(signs - kernel(X) @ beta, beta, *box) <= model.tol
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)


def test_the_new_kernels_refuse_what_they_are_not_defined_for():
    X, y, _ = noisy()
    with pytest.raises(ValueError, match="no negative"):
        SVC(kernel=ChiSquared()).fit(X, y)
    with pytest.raises(ValueError, match="no negative"):
        SVC(kernel=ChiSquared() + RBF()).fit(abs(X), y).predict(sparse.csr_array(X))
    with pytest.raises(ValueError, match=r"smoothness.*1\.5 or 2\.5"):
        Matern(smoothness=0.5)(X)
