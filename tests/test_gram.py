"""Kernel values against a naive twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from truth import KERNELS, kernel_matrix

from svmkit import SVC
from svmkit._gram.arena import Arena
from svmkit._gram.band import BandGram
from svmkit._gram.cached import CachedGram
from svmkit._gram.function import FunctionGram
from svmkit._gram.given import GivenGram
from svmkit._gram.held import HeldGram
from svmkit._threads import Workers
from svmkit.kernels._naming import as_kernel


@pytest.fixture
def workers():
    with Workers(2) as pool:
        yield pool


def naive(kernel, A, B):
    twin = SVC(kernel=kernel._name, **{k: v for k, v in vars(kernel).items() if k != "columns"})
    return kernel_matrix(twin, A, B, A)


@given(
    name=st.sampled_from(KERNELS),
    n=st.sampled_from([1, 7, 65, 300, 1100]),
    d=st.sampled_from([1, 5, 40, 130]),
    density=st.sampled_from([0.1, 1]),
    form=st.sampled_from([np.asarray, np.float32, sparse.csr_array]),
    degree=st.integers(0, 5),
    float32=st.booleans(),
)
def test_blocks_and_products(name, n, d, density, form, degree, float32):
    rng = np.random.default_rng(n + d)
    X = form(rng.normal(size=(n, d)) * (rng.random((n, d)) < density))
    kernel = as_kernel(name, 0.7 / d, degree, 0.5)
    targets, sources = rng.permutation(n), rng.integers(n, size=150)
    coef, bounds = rng.normal(size=(3, 150)), np.array([0, 20, 20, 150])
    expected = naive(kernel, X[sources], X[targets])
    atol = (1e-5 if float32 else 1e-13) * max(1, np.abs(expected).max())
    with Workers(2) as workers:
        gram = kernel._gram(X, np.arange(n), workers, centred=False)
        assert_allclose(gram.block(targets, sources, float32), expected, atol=atol)
        square = naive(kernel, X[targets], X[targets])
        assert_allclose(gram.square(targets, float32), square, rtol=atol, atol=atol)
        assert_allclose(gram.diagonal(targets), square.diagonal(), atol=1e-13)
        sums = gram.products(targets, sources, bounds, coef, float32)
    for segment, part in zip(sums, (slice(20), slice(0), slice(20, 150)), strict=True):
        assert_allclose(segment, coef[:, part] @ expected[part], atol=20 * atol)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rbf_is_exact_for_close_rows_far_from_the_centre(form, workers):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(30, 4)) * 1e8 * (rng.random((30, 4)) < 0.5), 4, axis=0)
    X += rng.normal(size=X.shape) * (X != 0)
    kernel, rows = as_kernel("rbf", 0.5, 3, 0), np.arange(len(X))
    gram = kernel._gram(form(X), rows, workers, centred=True)
    assert_allclose(gram.square(rows, float32=False), naive(kernel, X, X), atol=1e-12)


@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_hashed_features_unseen_in_the_basis_still_count(name, workers):
    narrow = sparse.random_array((60, 50), density=0.1, random_state=0, format="csr")
    columns = np.sort(np.random.default_rng(0).choice(2**40, 50, replace=False))
    wide = sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (60, 2**40))
    kernel = as_kernel(name, 0.5, 2, 1)
    gram = kernel._sources(wide[:10]).against(wide[10:], workers)
    block = gram.block(np.arange(50), np.arange(10), float32=False)
    assert_allclose(block, naive(kernel, narrow[:10], narrow[10:]), atol=1e-13)


def test_cache_evicts_the_least_recently_used_row(workers):
    X = np.random.default_rng(0).normal(size=(40, 3))
    asked = []

    def kernel(left, right):
        asked.extend(right)
        return X[left] @ X[right].T

    rows = np.arange(40)
    cache = CachedGram(FunctionGram(kernel, rows, rows, workers), rows, 3 * 40 * 8, Arena(1000))
    for sources, computed in [([0, 1, 2], [0, 1, 2]), ([0, 2], []), ([3], [3]), ([0, 1], [1])]:
        asked.clear()
        product = cache.product(rows, np.array(sources), np.ones(len(sources)), float32=False)
        assert_allclose(product, X @ X[sources].sum(axis=0))
        assert_array_equal(asked, computed)


def test_a_pair_of_class_blocks_is_the_kernel_matrix(workers):
    X = np.random.default_rng(0).normal(size=(900, 120))
    kernel, order = as_kernel("rbf", 0.01, 3, 0), np.random.default_rng(1).permutation(900)
    members = np.split(order, [250, 600])
    gram = kernel._gram(X, order, workers, centred=True)
    rows = np.concatenate([members[0], members[2]])
    first, last = (gram.square(members[c], float32=True) for c in (0, 2))
    cross = gram.block(members[2], members[0], True)
    pair = HeldGram(gram, rows, first, cross, cross.T.copy(), last)
    K, coef = naive(kernel, X, X), np.random.default_rng(2).normal(size=len(rows))
    for some in rows, rows[::2], rows[::9], np.random.default_rng(3).permutation(rows):
        assert_allclose(pair.block(some, rows, True), K[np.ix_(rows, some)], atol=1e-5)
        assert_allclose(pair.product(some, rows, coef, True), coef @ K[rows][:, some], atol=1e-4)
        own = coef[: len(some)]
        assert_allclose(pair.product(rows, some, own, True), own @ K[some][:, rows], atol=1e-4)
    assert_allclose(pair.block(rows, rows, True), naive(kernel, X[rows], X[rows]), atol=1e-5)


@pytest.mark.parametrize("n", [1, 768, 2000])
def test_a_symmetric_product_is_the_plain_one(n, workers):
    X, coef = np.random.default_rng(0).normal(size=(n, 20)), np.random.default_rng(1).normal(size=n)
    kernel, samples = as_kernel("rbf", 0.05), np.arange(n)[::-1].copy()
    product = kernel._gram(X, samples, workers, False).symmetric_product(samples, coef, False)
    assert_allclose(product, naive(kernel, X[samples], X[samples]) @ coef, atol=1e-12)


def test_a_band_stays_the_kernel_matrix_as_samples_come_and_go(workers):
    rng = np.random.default_rng(0)
    X, kernel = rng.normal(size=(4500, 10)), as_kernel("rbf", 0.1)
    band = BandGram(kernel._gram(X, np.arange(4500), workers, False), 4500, 3500, Arena(2**25))
    K = naive(kernel, X, X)
    for size, n_spare in (5, 0), (2300, 0), (900, 700), (3500, 0), (1500, 4500), (3400, 20):
        wanted = rng.permutation(4500)[:size]
        band.hold(wanted, spare=rng.permutation(4500)[:n_spare])
        held = band.samples
        assert band.holds(wanted).all()
        assert len(set(held)) == len(held) <= 3500
        sources = rng.choice(held, 300)
        coef = rng.normal(size=300)
        assert_allclose(
            band.product(held, sources, coef, True), coef @ K[sources][:, held], atol=6e-4
        )


def test_a_band_and_a_cache_in_one_arena_do_not_read_each_others_values(workers):
    X, kernel = np.random.default_rng(0).normal(size=(300, 10)), as_kernel("rbf", 0.1)
    samples = np.arange(300)
    gram, arena = kernel._gram(X, samples, workers, False), Arena(2**20)
    band, cache = BandGram(gram, 300, 300, arena), CachedGram(gram, samples, 2**20, arena)
    wanted = naive(kernel, X, X) @ X[:, 0]
    for _ in range(2):
        band.hold(samples, spare=samples[:0])
        assert_allclose(band.product(samples, samples, X[:, 0], True), wanted, atol=1e-3)
        assert_allclose(cache.product(samples, samples, X[:, 0], True), wanted, atol=1e-3)
        assert not band.holds(samples).any()


@pytest.mark.parametrize("is_given", [False, True])
def test_a_product_with_few_targets_is_shared_among_threads(workers, is_given, monkeypatch):
    X, kernel = np.random.default_rng(0).normal(size=(6000, 120)), as_kernel("rbf", 0.01)
    K = naive(kernel, X[:700], X)
    gram = kernel._gram(X, np.arange(6000), workers, False)
    gram = GivenGram(workers, np.asfortranarray(K.T), is_symmetric=False) if is_given else gram
    shares, plain_map = [], workers.map
    monkeypatch.setattr(workers, "map", lambda f, jobs: shares.extend(jobs) or plain_map(f, jobs))
    bounds, coef = np.array([0, 2500, 6000]), X[:, :2].T
    sums = gram.products(np.arange(700), np.arange(6000), bounds, coef, False)
    assert len(shares) >= 4
    wanted = [coef[:, part] @ K.T[part] for part in (slice(2500), slice(2500, None))]
    assert_allclose(sums, wanted, atol=1e-10)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n", [9, 33, 64])
def test_few_samples_with_many_features_give_the_right_margins(kernel, n):
    X = np.random.default_rng(n).normal(size=(n, 2000))
    model = SVC(kernel=kernel).fit(X, np.arange(n) % 3 == 0)
    K = kernel_matrix(model, X, model.support_vectors_, X)
    margins = K @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(X), margins, atol=1e-5)
    assert_allclose(np.abs(margins[model.support_][np.abs(model.dual_coef_[0]) < 1]), 1, atol=1e-6)
