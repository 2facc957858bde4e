"""Each storage, start and route of the kernel solver is forced, seen to run, and checked."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from truth import ESTIMATORS, assert_optimal, data_for, noisy, violation

from svmkit import SVC, SVR, ApproximateSVC, LinearSVC, NuSVC
from svmkit._dual import band, low_rank, subsample
from svmkit._dual.batch import Batch, RunRows
from svmkit._dual.problem import Problem
from svmkit._dual.solver import Solver
from svmkit._fit.progress import Progress
from svmkit._gram import cached, held
from svmkit._gram.band import BandGram
from svmkit._gram.kernel_rows import BlockRows
from svmkit._model import packed
from svmkit._monitor import Status
from svmkit._plan.dual import Attempt, Route, Settings, Start, plan_dual
from svmkit._plan.pairs import plan_batches, split_batch
from svmkit._plan.storage import KernelCosts, Origin, Storage
from svmkit._threads import Workers
from svmkit.kernels import RBF, Linear

SETTINGS = Settings(tol=1e-3, shrinking=True, cache_bytes=200 << 20, max_steps=-1)
SMALL_SETS = {"largest_whole": 100, "working_size": 64, "may_hold": False, "band_capacity": 0}


def solved(kernel, X, y, **forced):
    """Solve C-SVC by a plan with these changes, and check the result in NumPy."""
    samples, signs = np.arange(len(y)), 2.0 * y - 1
    problem = Problem(samples, signs, np.minimum(signs, 0), np.maximum(signs, 0), 0.0, len(y))
    with Workers(2) as workers:
        gram = kernel._gram(X, samples, workers, centred=False)
        plan = replace(plan_dual(gram.costs, len(y), SETTINGS), **forced)
        monitor = Progress(workers, "", None, False, lambda _: False).task()
        solution = Solver.following(plan, gram, samples, SETTINGS).solve(problem, monitor)
    beta = solution.variables.beta
    K = X @ X.T if isinstance(kernel, Linear) else rbf_kernel(X, gamma=kernel.gamma)
    assert solution.status == Status.CONVERGED
    assert abs(beta.sum()) < 1e-9
    assert violation(signs - K @ beta, beta, problem.lower, problem.upper) <= SETTINGS.tol
    return solution


def spy(owner, name):
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.mark.parametrize("storage", Storage)
@pytest.mark.parametrize("start", Start)
@pytest.mark.parametrize("float32", [True, False])
def test_every_storage_and_start(storage, start, float32):
    X, y, _ = noisy(900, 5)
    forced = {"storage": storage, "start": start, "float32": float32, "cache_bytes": 1 << 20}
    with (
        spy(cached.CachedGram, "_admit") as cache_fills,
        spy(held.HeldGram, "kernel_rows") as held_reads,
        spy(subsample, "subproblem") as subsamples,
    ):
        solved(RBF(0.2), X, y, attempts=(Attempt(Route.SMO),), **forced, **SMALL_SETS)
    assert cache_fills.called == (storage is Storage.CACHED)
    assert held_reads.called == (storage is Storage.HELD)
    assert subsamples.called == (start is Start.SUBSAMPLE)


@pytest.mark.parametrize(
    ("kernel", "attempt"),
    [
        (RBF(0.05), Attempt(Route.SMO)),
        (RBF(0.05), Attempt(Route.FACTOR, rank=300)),
        (Linear(), Attempt(Route.FEATURES)),
    ],
)
@pytest.mark.parametrize("after_smo", [False, True])
def test_every_route(kernel, attempt, after_smo):
    X, y, _ = noisy(900, 2)
    attempts = (Attempt(Route.SMO, allowance=1),) * after_smo + (attempt, Attempt(Route.SMO, 1e99))
    assert solved(kernel, X, y, attempts=attempts).attempt == attempt


@pytest.mark.parametrize("capacity", [250, 600, 1500])
def test_a_band_of_any_capacity(capacity):
    X, y, _ = noisy(1500, 30)
    forced = {"storage": Storage.CACHED, "start": Start.SUBSAMPLE, "cache_bytes": 8 << 20}
    with spy(BandGram, "kernel_rows") as reads, spy(cached.CachedGram, "_admit") as cache_fills:
        solved(RBF(1 / 30), X, y, **forced, **SMALL_SETS | {"band_capacity": capacity})
    assert reads.called
    assert capacity == 250 or not cache_fills.called


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_formulation_on_a_band_reports_its_true_gap(estimator):
    X, y = data_for(estimator, 4500, 120)
    weights = np.random.default_rng(0).integers(0, 8, len(y)) / 4
    with spy(BandGram, "kernel_rows") as reads, spy(cached.CachedGram, "_admit") as cache_fills:
        model = estimator(n_jobs=2, cache_size=40).fit(X, y, weights)
    assert reads.called
    assert not cache_fills.called
    assert_allclose(model.kkt_gap_, assert_optimal(model, X, y, weights), atol=1e-7)
    alone = estimator(n_jobs=1, cache_size=40).fit(X, y, weights)
    assert_array_equal(alone.dual_coef_, model.dual_coef_)


def test_folds_and_warm_starts_go_on_from_a_band():
    X, y, _ = noisy(4500, 120)
    options = {"probability": True, "random_state": 0}
    with spy(band, "refine") as refined:
        model = SVC(warm_start=True, cache_size=40, **options).fit(X, y)
    assert refined.call_count == 6
    cached_only = SVC(cache_size=10, **options).fit(X, y)
    assert_allclose(model.predict_proba(X), cached_only.predict_proba(X), atol=2e-3)
    assert_optimal(model.set_params(C=2, probability=False).fit(X, y), X, y)


@pytest.mark.parametrize(
    "model", [SVC(C=1e4), SVC(C=0.01, gamma=1e-6), SVR(tol=1e-7), SVR(C=100)], ids=repr
)
def test_what_sixteen_bits_cannot_carry_is_still_solved(model):
    X, y, signal = noisy(4300, 2, noise=0.05)
    X = X @ np.random.default_rng(0).normal(size=(2, 120))  # of so low a rank that rounding shows
    y = y if isinstance(model, SVC) else signal
    assert_optimal(model.set_params(cache_size=40).fit(X, y), X, y)


@pytest.mark.parametrize(("apart", "route"), [(0, Route.FEATURES), (8, Route.SMO)])
def test_tall_linear_problems_skip_the_features_if_few_samples_count(apart, route):
    X, y, _ = noisy(21_000)
    with spy(low_rank, "solve") as newton:
        model = SVC(kernel="linear").fit(X + apart * y[:, None], y)
    assert newton.called == (route is Route.FEATURES)
    assert_optimal(model, X + apart * y[:, None], y)


def test_a_factor_that_misses_too_much_gives_way():
    X, y, _ = noisy(900, 30)
    attempts = Attempt(Route.FACTOR, rank=20), Attempt(Route.SMO)
    assert solved(RBF(0.05), X, y, attempts=attempts).attempt.route is Route.SMO


@pytest.mark.parametrize(
    ("model", "n", "d", "words"),
    [
        (SVC(), 100, 4, "compiled batches"),
        (NuSVC(), 100, 4, "compiled batches"),
        (SVC(), 1500, 4, "kernel values computed; start from zero"),
        (SVC(), 6500, 4, "start from a subsample"),
        (SVC(), 1200, 120, "kernel values held"),
        (SVC(cache_size=5), 3200, 120, "cached in 5 MB;"),
        (SVC(), 3200, 120, "or held if most samples are support vectors"),
        (SVC(cache_size=40), 4500, 120, "held in 16 bits"),
        (SVC(kernel="linear"), 1500, 4, "zero; Newton's method on the features"),
    ],
)
def test_verbose_says_the_plan(model, n, d, words, capsys):
    X, y, _ = noisy(n, d)
    assert_optimal(model.set_params(verbose=True).fit(X, y), X, y)
    (plan,) = [line for line in capsys.readouterr().out.splitlines() if "plan:" in line]
    assert words in plan


@pytest.mark.parametrize("model", [LinearSVC(verbose=1), ApproximateSVC(verbose=True)])
def test_the_linear_solvers_say_their_plan(model, capsys):
    model.fit(*noisy(400, classes=3)[:2])
    assert capsys.readouterr().out.count("plan:") == 1


def test_a_cache_gives_way_to_the_whole_matrix_only_if_most_samples_count():
    X, y, _ = noisy(3200, 120)
    for rows, holds in (X, True), (X + 3 * y[:, None], False):
        with spy(held.HeldGram, "__init__") as made:
            SVC().fit(rows, y)
        assert any(len(call.args[2]) == len(y) for call in made.call_args_list) == holds


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_batches_of_very_uneven_classes_agree_with_the_general_solver(estimator):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(12), [190, 6, 150, 9, 7, 120, 30, 180, 8, 60, 5, 11])
    X = rng.normal(size=(len(y), 4)) + 2 * rng.normal(size=(12, 4))[y]
    options = {"probability": True, "random_state": 0, "tol": 1e-7, "class_weight": "balanced"}
    with spy(Solver, "solve") as general:
        batched = estimator(**options).fit(X, y)
    assert general.call_count < 66  # of 66 pairs with six fits each
    one_by_one = estimator(max_iter=10**9, **options).fit(X, y)
    assert_optimal(batched, X, y)
    assert_allclose(batched.predict_proba(X), one_by_one.predict_proba(X), atol=1e-4)


def test_the_batch_solves_any_box_and_target():
    rng = np.random.default_rng(0)
    K = rbf_kernel(rng.normal(size=(30, 3)))
    runs = np.array([[0, 10, 20, 10], [3, 4, 12, 9]])
    target, lower, upper = (rng.random((2, 20)) * side for side in (1, -1, 1))
    goal = np.full(2, 1e-8)
    batch = Batch(RunRows(K, K, K, runs, 20), np.full(2, 16.0))
    beta, _, summary = batch.solve(target, lower, upper, 0 * target, False, goal, goal)
    assert (summary[0] <= goal).all()
    for p, own in enumerate([np.r_[:10, 20:30], np.r_[3:7, 12:21]]):
        b, t, low, high = (values[p, : len(own)] for values in (beta, target, lower, upper))
        assert violation(t - K[np.ix_(own, own)] @ b, b, low, high) <= 1.01e-8
        assert abs(b.sum()) < 1e-12


@given(sizes=st.lists(st.integers(0, 500), min_size=2, max_size=400), megabytes=st.integers(0, 300))
def test_batches_keep_to_their_memory(sizes, megabytes):
    sizes, budget = np.array(sizes), megabytes << 20
    costs = KernelCosts(Origin.COMPILED, 2)
    groups = plan_batches(costs, sizes, SETTINGS._replace(cache_bytes=budget)).groups
    assert sum(8 * sizes[group].sum() ** 2 for group in groups) <= max(budget, 16 << 20)
    assert (np.diff(np.concatenate([[-1], *groups])) > 0).all()
    assert sorted(np.concatenate(split_batch(sizes + 1))) == list(range(len(sizes)))


@pytest.mark.parametrize("k", [2, 3, 7])
def test_pairs_are_packed_as_in_libsvm(k):
    listed = [(i, j) for i in range(k) for j in range(i + 1, k)]
    offset, against_later, against_earlier = packed.lookup(k)
    owners = packed.owners(np.ones(k, int))
    assert list(zip(*packed.pairs(k), strict=True)) == listed
    for index, (i, j) in enumerate(listed):
        assert packed.pair_index(i, j, k) == packed.pair_index(j, i, k) == offset[i] + j == index
        assert (against_later[j], against_earlier[i]) == (j - 1, i)
        assert owners[j - 1, i] == owners[i, j] == index


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_a_large_batch_shrinks_to_the_same_optimum(epsilon):
    X, labels, _ = noisy(2200, 4)
    K = rbf_kernel(X, gamma=0.1).astype(np.float32)
    y = 2.0 * labels[None] - 1
    box = np.where(np.arange(2200) % 5, 10.0, 0)[None]  # a fifth is held out
    sides = (1, 1) if epsilon else (y < 0, y > 0)
    terms = y, -box * sides[0], box * sides[1], 0 * y
    goal = np.full(1, 1e-3)
    results = []
    for shrinks in False, True:
        batch = Batch(BlockRows(K), np.full(1, 16.0), epsilon, shrinks)
        beta, gradient, (gap, steps, *_) = batch.solve(*terms, False, goal, goal)
        assert gap <= goal
        assert not beta[box == 0].any()
        assert_allclose(gradient, y - beta @ K.astype(float), atol=1e-9)
        results.append((steps, gradient))
    assert results[0][0] != results[1][0]  # shrinking took other steps
    assert_allclose(results[0][1], results[1][1], atol=0.02)
