"""Limits, progress, interruption, threads and processes."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import LeaveOneOut
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits
from truth import ESTIMATORS, data_for, noisy, output

from svmkit import SVC, SVCCV, SVR, ApproximateSVC, LinearSVC, NuSVC, NuSVR, OneClassSVM, _threads
from svmkit._native import INSTRUCTION_SET, usable_instruction_sets

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork")


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("n", "limit"), [(100, 0), (100, 7), (7000, 300)])
def test_max_iter_returns_a_model(estimator, n, limit):
    X, y = data_for(estimator, n)
    with pytest.warns(ConvergenceWarning, match=f"max_iter={limit}"):
        model = estimator(max_iter=limit).fit(X, y)
    assert np.all(model.n_iter_ == limit)
    assert model.fit_status_ == 1
    assert model.kkt_gap_[0] > model.tol
    assert np.isfinite(output(model, X)).all()


@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(probability=True), SVC(multi_class="ovr"), NuSVC(nu=0.6), SVR()],
    ids=repr,
)
def test_max_time_returns_a_useful_model(model, clock):
    X, y, _ = noisy(150_000, classes=3, noise=0.3)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_time=0.2, n_jobs=1).fit(X, y)
    assert model.fit_status_ == 1
    assert model.score(X[:2000], y[:2000]) > 0.6


def test_verbose_shows_the_gap(capsys):
    X, y, _ = noisy(3000)
    SVC().fit(X, y)
    assert not capsys.readouterr().out
    model = SVC(verbose=True).fit(X, y)
    lines = capsys.readouterr().out.splitlines()
    assert "of 1e-03" in lines[1]
    assert f"gap {model.kkt_gap_[0]:.1e}" in lines[-1]


@pytest.mark.parametrize("job", ["binary", "multiclass", "predict", "linear", "search"])
def test_ctrl_c_leaves_no_thread_and_no_half_fit(job):
    X, y, _ = noisy(300_000, 20, classes=4 if job == "multiclass" else 2, noise=3)
    model = SVC(C=100, n_jobs=3)
    if job == "linear":
        model, y = LinearSVC(loss="hinge", n_jobs=3), np.arange(len(y)) % 200
    elif job == "search":
        model = SVCCV(Cs=[1], gammas=1, cv=2, n_jobs=3)
    first = 600 if job == "linear" else 6000
    model.fit(X[:first], y[:first])
    expected, threads, pools = model.predict(X[:50]), threading.active_count(), threadpool_info()
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.decision_function(np.tile(X, (4, 1))) if job == "predict" else model.fit(X, y)
    timer.join()
    assert threading.active_count() == threads
    assert threadpool_info() == pools
    assert_array_equal(model.predict(X[:50]), expected)


def test_an_error_in_one_pair_ends_the_others():
    X, y, _ = noisy(3000, classes=4, noise=1)
    threads = threading.active_count()
    with pytest.raises(ValueError, match="hard margin"):
        SVC(kernel="linear", C=np.inf, n_jobs=3).fit(X, y)
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("model", "n", "d", "classes"),
    [
        (SVC(probability=True, random_state=0), 7000, 5, 2),
        (SVC(), 6000, 5, 5),
        (SVC(), 2000, 150, 4),
        (SVC(multi_class="ovr", cache_size=5), 2000, 150, 3),
        (SVR(), 4000, 150, 2),
        (SVC(), 3000, "sparse", 3),
    ],
    ids=repr,
)
def test_results_do_not_depend_on_the_thread_count(model, n, d, classes):
    X, y, _ = noisy(n, 700 if d == "sparse" else d, classes)
    if d == "sparse":
        X = sparse.csr_array(X * (np.abs(X) > 2))
    results = []
    for n_jobs in (1, 2, 5):
        model.set_params(n_jobs=n_jobs).fit(X, y)
        extra = getattr(model, "probA_", [])
        results.append(np.concatenate([output(model, X).ravel(), model.kkt_gap_, extra]))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def default_threads():
    with _threads.Workers(None):
        return _threads._thread_count(None)


def test_default_threads_respect_every_limit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("svmkit._threads._cores", lambda: 8)
    with threadpool_limits(4):
        assert default_threads() == 4
        with threadpool_limits(2, "blas"):
            assert default_threads() == 2
        with threadpool_limits(3, "openmp"):
            assert default_threads() == 3
        in_threads = joblib.Parallel(2, backend="threading")
        assert in_threads(joblib.delayed(default_threads)() for _ in range(2)) == [1, 1]
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        assert default_threads() == 1


def test_joblib_workers_do_not_oversubscribe():
    assert set(joblib.Parallel(-1)(joblib.delayed(default_threads)() for _ in range(4))) == {1}


def fitted_margins(seed):
    X, y, _ = noisy(3000, classes=3, seed=seed)
    return SVC(n_jobs=2).fit(X, y).decision_function(X)


def test_concurrent_fits_agree_and_restore_blas():
    pools, expected = threadpool_info(), [fitted_margins(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fitted_margins, range(4))), expected)
    assert threadpool_info() == pools


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fit_after_a_fork_during_another_fit():
    expected = fitted_margins(0)
    with _threads.Workers(2) as workers:
        workers.map(time.sleep, [0.01, 0.01])
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(fitted_margins, [0]).get(60), expected)


@pytest.mark.parametrize("name", ["baseline", "avx2", "avx512"])
def test_each_instruction_set(name):
    if name not in usable_instruction_sets():
        pytest.skip(f"this processor has no {name}")
    if name == INSTRUCTION_SET:
        pytest.skip("all other tests run on it")
    here = os.path.dirname(__file__)
    tests = [f"{here}/test_gram.py", f"{here}/test_optimality.py"]
    command = [sys.executable, "-m", "pytest", "-qx", *tests, "-k", "gram or (true_one and SVR)"]
    done = subprocess.run(
        command, env={**os.environ, "SVMKIT_INSTRUCTION_SET": name}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_large_sparse_input_stays_sparse():
    X = sparse.random_array(
        (4000, 200_000), density=2e-4, random_state=np.random.default_rng(0), format="csr"
    )
    tracemalloc.start()
    SVC(cache_size=20).fit(X, np.arange(4000) % 2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 << 20


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves a millisecond whenever it is read, whatever the machine's speed."""
    ticks = itertools.count()
    time = Mock(perf_counter=lambda: next(ticks) / 1000)
    monkeypatch.setattr("svmkit._fit.progress.time", time)
    return time.perf_counter


@pytest.mark.parametrize(
    "model",
    [
        SVC(probability=True),
        NuSVC(warm_start=True),
        SVC(multi_class="ovr", kernel="linear"),
        ApproximateSVC(n_components=20, multi_class="ovo", probability=True),
        SVCCV(cv=50),
        SVCCV(cv=LeaveOneOut(), preprocessor=StandardScaler()),
    ],
    ids=repr,
)
def test_max_time_holds_with_many_classes_and_folds(model, clock):
    y = np.arange(15_000) % 250
    X = np.c_[np.cos(y), np.sin(y), y / 50] + noisy(15_000)[0] / 100
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_time=0.05, n_jobs=1).fit(X, y)
    is_linear_solver = isinstance(model, ApproximateSVC)  # it reads the clock for each pair
    assert clock() < (70 if is_linear_solver else 1.05)
    assert np.isfinite(output(model, X[:9])).all()


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
@pytest.mark.parametrize("classes", [2, 4])
def test_machines_that_got_no_time_take_the_nearest_mean(scheme, classes, monkeypatch):
    monkeypatch.setattr("svmkit._fit.progress._GRACE_SECONDS", 0)
    y = np.arange(80) % classes
    X = 3 * np.eye(4)[y] + noisy(80, 4)[0] / 3 + 10
    weights = (y != 2) * 1.0
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(kernel="linear", multi_class=scheme, max_time=1e-9).fit(X, y, weights)
    assert not model.n_iter_.any()
    assert np.isinf(model.kkt_gap_).sum() == (1 if classes == 2 else 3)  # those with two sides
    assert model.score(X, y, weights) == 1
    assert 2 not in model.predict(X)


@pytest.mark.parametrize("estimator", [SVR, NuSVR, OneClassSVM])
def test_a_single_machine_that_got_no_time_is_still_a_model(estimator, monkeypatch):
    monkeypatch.setattr("svmkit._fit.progress._GRACE_SECONDS", 0)
    X, _, y = noisy(900, 100)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = estimator(max_time=1e-9).fit(X, y)
    assert_array_equal(model.predict(X), 1 if estimator is OneClassSVM else np.median(y))


def test_problems_side_by_side_share_no_finding_of_a_low_rank():
    X, y, _ = noisy(1200, classes=3, noise=1)
    model = SVC(kernel="poly", coef0=1, C=300, multi_class="ovr", probability=True, random_state=0)
    one, three = (model.set_params(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 3))
    assert_array_equal(one, three)


def blas_limits():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_is_held_whichever_thread_comes_first_or_leaves_last():
    def enter():
        return _threads.Workers(2).__enter__()

    with threadpool_limits(3), ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        earlier = first.submit(enter).result()
        later = second.submit(enter).result()
        first.submit(earlier.__exit__).result()
        assert second.submit(later.map, lambda _: blas_limits(), range(4)).result() == [{1}] * 4
        second.submit(later.__exit__).result()
        assert blas_limits() == {3}


def test_a_blas_with_a_limit_for_each_thread_is_held_in_each(monkeypatch):
    class Mkl(threading.local):
        num_threads = 4

        def set_num_threads(self, limit):
            self.num_threads = limit

    mkl = Mkl()
    monkeypatch.setattr(_threads, "_blas_pools", lambda per_thread: [mkl] * per_thread)
    with _threads.Workers(3) as workers:
        limits = workers.map(lambda _: mkl.num_threads, range(9), hand_over=True)
        assert (limits, mkl.num_threads) == ([1] * 9, 1)
    assert mkl.num_threads == 4


def test_a_dask_cluster_leaves_the_threads_alone_even_if_started_first():
    code = (
        "from dask.distributed import Client\n"
        "Client(n_workers=1, host='127.0.0.1', dashboard_address=None).close()\n"
        "import svmkit; svmkit.show_versions()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert f" {default_threads()} when n_jobs=None" in done.stdout
