"""Fits on a real cluster of separate processes, against the local ones."""

import _thread
import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from truth import assert_optimal, noisy, output

import svmkit.dask
from svmkit.dask import SVC, SVR, _link, _rows
from svmkit.kernels import RBF, Laplacian


def start(n_workers):
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    return LocalCluster(n_workers=n_workers, processes=True, silence_logs=50, **options)


def test_without_a_client_the_error_shows_how_to_start_one():
    with pytest.raises(ValueError, match=r"client = Client\(\)"):
        SVC().fit(*noisy()[:2])


def test_a_cluster_without_workers_is_given_up(monkeypatch):
    monkeypatch.setattr(_link, "SECONDS_WITHOUT_WORKERS", 0.2)
    with start(0) as cluster, Client(cluster, set_as_default=False) as idle:
        model = SVC(client=idle)
        with pytest.raises(RuntimeError, match="no workers"):
            model.fit(*noisy()[:2])
        assert clone(model).client is idle
        assert pickle.loads(pickle.dumps(model)).client is None


@pytest.fixture(scope="module")
def shared_client():
    with start(2) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2)
    return shared_client


def at_round(monkeypatch, number, action):
    """Do something just before the driver's question of this number."""
    ask = _rows.ClusterRows.ask

    def asking(self, *arguments, **options):
        if self.traffic.rounds == number:
            action()
        return ask(self, *arguments, **options)

    monkeypatch.setattr(_rows.ClusterRows, "ask", asking)


def kill(client, count):
    for pid in list(client.run(os.getpid).values())[:count]:
        os.kill(pid, 9)


@pytest.mark.parametrize(
    ("estimator", "classes", "options"),
    [
        (SVC, 2, {"C": 3}),
        (SVC, 3, {"class_weight": "balanced", "probability": True, "random_state": 0}),
        (SVC, 3, {"multi_class": "ovr", "kernel": "poly", "degree": 2, "coef0": 1}),
        (SVC, 2, {"kernel": "linear"}),
        (SVR, 2, {}),
    ],
    ids=str,
)
def test_the_model_is_the_local_one(client, estimator, classes, options):
    X, labels, signal = noisy(7000 if classes == 2 else 3600, classes=classes, noise=0.3)
    order = np.argsort(labels, kind="stable")  # so that most chunks have one class
    X, y = (
        X[order] + 1e4 * ("poly" not in options.values()),
        (labels if estimator is SVC else signal)[order],
    )
    weights = np.arange(len(y)) % 8 / 4
    rows = da.from_array(X, chunks=((0, 10, 2000, 0, len(y) - 2010), (2, 1)))
    model = estimator(**options).fit(rows, da.from_array(y, 999), da.from_array(weights, 700))
    local = clone(model).to_local().fit(X, y, weights)
    assert_optimal(model.to_local(), X, y, weights)
    assert_allclose(model.dual_objective_, local.dual_objective_, rtol=1e-6)
    assert_allclose(output(model, rows).compute(), output(model.to_local(), X), atol=1e-9)
    assert model.score(rows, y) == pytest.approx(local.score(X, y), abs=2e-3)
    if model.get_params().get("probability"):
        assert_allclose(model.predict_proba(rows).compute(), local.predict_proba(X), atol=0.01)


def test_data_frames_text_labels_and_named_columns(client):
    X, y, _ = noisy(2500)
    frame = pd.DataFrame(X, columns=list("abc")).assign(label=np.array(["no", "yes"])[y])
    parts = dd.from_pandas(frame, npartitions=5)
    parts, frame = parts.query("index >= 600"), frame[600:]
    kernel = RBF("scale", columns=["a", "c"]) + Laplacian(columns="b")
    model = SVC(kernel=kernel, client=client).fit(parts[list("abc")], parts["label"])
    local = svmkit.SVC(kernel=kernel).fit(frame[list("abc")], frame["label"])
    assert_allclose(model.dual_objective_, local.dual_objective_, rtol=1e-6)
    assert (
        np.mean(model.predict(parts[list("abc")]).compute() == local.predict(frame[list("abc")]))
        > 0.998
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(parts[list("cba")])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_chunks(client, kernel):
    X, y, _ = noisy(2500, 80)
    X[np.abs(X) < 1.3] = 0
    rows = da.from_array(X, chunks=(700, -1)).map_blocks(sparse.csr_matrix)
    model, local = (
        SVC(kernel=kernel, C=0.1).fit(rows, y),
        svmkit.SVC(kernel=kernel, C=0.1).fit(X, y),
    )
    assert_allclose(model.dual_objective_, local.dual_objective_, rtol=1e-5)
    assert_allclose(model.decision_function(rows).compute(), local.decision_function(X), atol=0.05)


def test_the_driver_sees_few_rows_at_a_time_and_the_model_needs_no_dask(client, monkeypatch):
    (X, y, _), sizes, take = noisy(30_000, noise=0.1), [], _rows.ClusterRows.take
    monkeypatch.setattr(_rows.ClusterRows, "take", lambda s, r: sizes.append(len(r)) or take(s, r))
    local = SVC().fit(da.from_array(X, (8000, -1)), y).to_local()
    assert max(sizes) < len(X) / 4
    script = "import pickle, sys; pickle.load(sys.stdin.buffer); print('dask' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(local), capture_output=True
    )
    assert done.stdout.strip() == b"False"


def test_predict_is_lazy_and_bad_rows_are_named(client):
    X, y, _ = noisy(100)
    model, broken = SVC().fit(X, y), da.from_array(X * np.nan, (30, -1))
    lazy = model.predict(broken)
    assert lazy.chunks == ((30, 30, 30, 10),)
    for call in lazy.compute, lambda: model.fit(broken, y):
        with pytest.raises(ValueError, match="NaN"):
            call()
    with pytest.raises(ValueError, match="100 samples, but y has 99"):
        model.fit(da.from_array(X), y[1:])
    with pytest.raises(ValueError, match="2 features"):
        model.predict(broken[:, :2])
    with pytest.raises(ValueError, match="precomputed"):
        SVC(kernel="precomputed").fit(X, y)
    assert_array_equal(model.predict(X), svmkit.SVC().fit(X, y).predict(X))


@pytest.mark.parametrize("search", ["grid", "cv"])
def test_searches_spread_over_the_workers(client, search):
    (X, y, _), Cs, gammas = noisy(1500), [0.1, 1, 10], [0.1, 1, 3]
    model = svmkit.SVCCV(Cs=Cs, gammas=gammas)
    if search == "grid":
        model = GridSearchCV(svmkit.SVC(), {"C": Cs, "gamma": gammas}, n_jobs=-1)
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        scores = model.fit(X, y).cv_results_["mean_test_score"]
    assert len({task["worker"] for task in stream.data}) == 2
    expected = svmkit.SVCCV(Cs=Cs, gammas=gammas).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(scores, expected, atol=0.002)


def test_a_spread_search_heeds_max_time(client):
    with joblib.parallel_config(backend="dask"), pytest.warns(ConvergenceWarning) as caught:
        search = svmkit.SVRCV(max_time=1e-3).fit(*noisy(500)[::2])
    assert "ran out of time" in str(caught[-1].message)
    assert len(search.cv_results_["params"]) < 9


def test_ctrl_c_frees_the_workers(client, monkeypatch):
    at_round(monkeypatch, 6, _thread.interrupt_main)
    (X, y, _), model = noisy(7000), SVC()
    before = set(client.who_has())
    with pytest.raises(KeyboardInterrupt) as caught:  # whose traceback keeps the fit's frames
        model.fit(da.from_array(X, (2000, -1)), y)
    deadline = time.monotonic() + 30
    while set(client.who_has()) - before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert caught.traceback
    assert not set(client.who_has()) - before
    assert not hasattr(model, "support_")


def test_a_killed_worker_changes_nothing(client, monkeypatch):
    X, y, _ = noisy(7000)
    rows = da.from_array(X, (2000, -1))
    expected = SVC().fit(rows, y)
    at_round(monkeypatch, expected.traffic_["rounds"] // 2, lambda: kill(client, 1))
    assert_array_equal(SVC().fit(rows, y).dual_coef_, expected.dual_coef_)


@pytest.mark.parametrize("direct", [True, False])
def test_a_worker_may_die_while_it_answers(client, monkeypatch, direct, tmp_path):
    (X, y, _), fuse = noisy(3300), tmp_path / "fuse"
    fuse.touch()
    monkeypatch.setattr(client, "direct_to_workers", direct)

    def kernel(left, right, driver=os.getpid()):  # noqa: B008
        if os.getpid() != driver and len(right) > 100:
            with suppress(FileNotFoundError):
                fuse.unlink()
                os.kill(os.getpid(), 9)
        return (1 + left @ right.T) ** 2

    model = SVC(kernel=kernel, C=0.01).fit(da.from_array(X, (2000, -1)), y)
    local = svmkit.SVC(kernel="poly", degree=2, gamma=1, coef0=1, C=0.01).fit(X, y)
    assert not fuse.exists()
    assert_allclose(model.dual_objective_, local.dual_objective_, rtol=1e-6)


def test_rows_that_are_lost_for_good_are_reported(client, monkeypatch):
    X, y, _ = noisy(7000)
    only_copy = client.scatter(X, hash=False)
    at_round(monkeypatch, 6, lambda: kill(client, 2))
    with pytest.raises(RuntimeError, match="cannot compute them again"):
        SVC().fit(da.from_delayed(only_copy, X.shape, X.dtype), y)


def test_rows_that_come_back_different_are_reported(client, monkeypatch):
    unseeded = dask.delayed(lambda: np.random.default_rng().normal(size=(7000, 3)))()
    at_round(monkeypatch, 6, lambda: kill(client, 2))
    with pytest.raises(RuntimeError, match="were different"):
        SVC().fit(da.from_delayed(unseeded, (7000, 3), float), np.arange(7000) % 2)
