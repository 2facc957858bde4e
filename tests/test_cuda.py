"""device="cuda". All but the refusals need CuPy and a GPU, and are skipped without them."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from truth import ESTIMATORS, KERNELS, assert_optimal, data_for, noisy, output

from svmkit import SVC, SVR, NuSVC
from svmkit import kernels as k
from svmkit._estimators.device import on_gpu
from svmkit._gram.tiled import TiledGram
from svmkit._threads import Workers
from svmkit.model_selection import cross_val_score


@pytest.fixture
def cupy():
    cupy = pytest.importorskip("cupy")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError:
        pytest.skip("there is no GPU")
    return cupy


@pytest.fixture
def fit_on_gpu(cupy, monkeypatch):
    """Fits a copy with device="cuda", and fails if the CPU computes a kernel value meanwhile."""

    def fit(model, *data):
        with monkeypatch.context() as patch:
            for name in "fill", "products", "kernel_rows":
                patch.setattr(TiledGram, name, lambda *_, **__: pytest.fail("the CPU was used"))
            return clone(model).set_params(device="cuda").fit(*data)

    return fit


def in_new_process(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def gpu_matrix(kernel, X, workers):
    return on_gpu(kernel, X)(kernel._gram(X, np.arange(len(X)), workers, False))


def chi2(X):
    sums = X[:, None] + X
    return ((X[:, None] - X) ** 2 / np.where(sums, sums, 1)).sum(axis=2)


def matern(X, smoothness):
    r = np.sqrt(4 * smoothness * 0.2) * cdist(X, X)
    return (1 + r + (smoothness == 2.5) * r**2 / 3) * np.exp(-r)


def tanimoto(X):
    products = X @ X.T
    return products / (products.diagonal() + products.diagonal()[:, None] - products)


def rbf(X, gamma=0.2):
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


TWINS = [
    (k.Linear(), lambda X: X @ X.T),
    (k.Polynomial(5, 0.2, 0.5), lambda X: (0.2 * X @ X.T + 0.5) ** 5),
    (k.Sigmoid(0.2, -0.5), lambda X: np.tanh(0.2 * X @ X.T - 0.5)),
    (k.RBF(0.2), rbf),
    (k.Laplacian(0.2), lambda X: np.exp(-0.2 * cdist(X, X, "cityblock"))),
    (k.Matern(0.2, 1.5), lambda X: matern(X, 1.5)),
    (k.Matern(0.2, 2.5), lambda X: matern(X, 2.5)),
    (k.ChiSquared(0.2), lambda X: np.exp(-0.2 * chi2(X))),
    (k.Cosine(), lambda X: 1 - cdist(X, X, "cosine")),
    (k.Tanimoto(), tanimoto),
    (
        k.RBF(0.2, columns=(0, 2)) * k.Linear() + 3.0 * k.RBF(0.2),
        lambda X: rbf(X[:, [0, 2]]) * (X @ X.T) + 3 * rbf(X),
    ),
]


def assert_agrees(gram, K, targets, sources):
    """Each value must be within a few times the rounding that the solver is told of."""
    wanted = K[np.ix_(sources, targets)]
    noise = 4 * np.outer(gram.noise_scale(sources), gram.noise_scale(targets))
    coef = 1e30 * np.cos(np.arange(len(sources)))
    for float32, roundoff in [(False, 2.0**-50), (True, 2.0**-24)][: 1 + gram.costs.allows_float32]:
        assert (np.abs(gram.block(targets, sources, float32) - wanted) <= roundoff * noise).all()
        errors = np.abs(gram.product(targets, sources, coef, float32) - coef @ wanted)
        assert (errors <= roundoff * np.abs(coef) @ noise).all()


@pytest.mark.parametrize(("kernel", "twin"), TWINS, ids=[repr(kernel) for kernel, _ in TWINS])
def test_kernel_values_are_right(cupy, kernel, twin):
    rng = np.random.default_rng(0)
    X = np.maximum(rng.normal(size=(300, 19)), 0)
    with Workers(2) as workers:
        gram = gpu_matrix(kernel, X, workers)
        assert gram.costs.allows_float32
        assert_agrees(gram, twin(X), rng.permutation(300)[:270], rng.integers(300, size=140))


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 300), st.integers(1, 300), st.booleans())
def test_blocks_of_any_shape_are_right(cupy, n_features, n_targets, n_sources, is_float32):
    rng = np.random.default_rng(n_features)
    X = (100 + rng.normal(size=(300, n_features))).astype(np.float32 if is_float32 else float)
    with Workers(2) as workers:
        gram = gpu_matrix(k.RBF(0.2), X, workers)
        assert_agrees(gram, rbf(X), np.arange(n_targets), np.arange(300 - n_sources, 300))


@pytest.mark.parametrize(("n_far", "allows_float32"), [(6, True), (120, False)])
def test_far_out_samples_keep_their_digits(cupy, n_far, allows_float32):
    X = np.random.default_rng(0).normal(size=(300, 5))
    X[:n_far] += 1e5
    with Workers(2) as workers:
        gram = gpu_matrix(k.RBF(0.2), X, workers)
        assert gram.costs.allows_float32 == allows_float32
        assert_agrees(gram, rbf(X), np.arange(300), np.arange(300))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_model_is_optimal_and_is_the_cpus(fit_on_gpu, estimator, kernel):
    X, y = data_for(estimator, 2500, 6)
    X += 1
    weights = np.random.default_rng(0).integers(3, size=len(y))
    model = estimator(kernel=kernel, gamma=0.01 if kernel == "sigmoid" else "scale")
    fitted = fit_on_gpu(model, X, y, weights)
    assert_optimal(fitted, X, y, weights)
    if kernel != "sigmoid":  # which has several optima
        objective = model.fit(X, y, weights).dual_objective_
        np.testing.assert_allclose(fitted.dual_objective_, objective, rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "n", "d", "classes"),
    [
        (SVC(C=10), 9000, 8, 2),
        (SVC(tol=1e-9), 3000, 8, 2),
        (SVC(), 7000, 100, 4),
        (SVC(multi_class="ovr"), 3000, 8, 3),
        (SVC(kernel="linear", C=0.01), 3000, 2100, 2),
        (SVC(C=1e5), 2500, 2, 2),
        (NuSVC(), 1500, 8, 30),
    ],
    ids=str,
)
def test_each_route_ends_within_tol(fit_on_gpu, model, n, d, classes):
    X, y, _ = noisy(n, d, classes)
    assert_optimal(fit_on_gpu(model, X, y), X, y)


def test_one_hot_columns_are_read_right(fit_on_gpu):
    X, y, _ = noisy(3000, 4)
    X = np.hstack([X, np.eye(40)[np.arange(3000) % 40]]) + 2
    assert_optimal(fit_on_gpu(SVC(), X, y), X, y)


def test_probabilities_are_the_cpus(fit_on_gpu):
    X, y, _ = noisy(5000, 6, 3)
    model = SVC(probability=True, random_state=0)
    wanted = clone(model).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(fit_on_gpu(model, X, y).predict_proba(X), wanted, atol=0.005)


def test_the_model_does_not_depend_on_the_threads(fit_on_gpu):
    X, y, _ = noisy(9000, 30, 5)
    one, many = (fit_on_gpu(SVC(n_jobs=n_jobs), X, y) for n_jobs in (1, 8))
    np.testing.assert_array_equal(one.dual_coef_, many.dual_coef_)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_cupy_arrays_give_the_same_model(cupy, fit_on_gpu, estimator, dtype):
    X, y = data_for(estimator, 600, 4)
    data = np.asfortranarray(3 * X, dtype), y, 1.0 + np.arange(600) % 2
    on_card = [cupy.asarray(values) for values in data]
    fitted = fit_on_gpu(estimator(), *on_card)
    wanted = fit_on_gpu(estimator(), *data)
    np.testing.assert_array_equal(output(fitted, on_card[0]), output(wanted, data[0]))
    assert not hasattr(fitted, "score") or fitted.score(*on_card) == wanted.score(*data)
    for values, given_values in zip(data, on_card, strict=True):
        np.testing.assert_array_equal(given_values.get(), values)


def test_nan_in_a_cupy_array_is_refused(cupy):
    X, y, _ = noisy()
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        SVC(device="cuda").fit(cupy.asarray(X), y)


def test_a_grid_search_picks_the_cpus_parameters(cupy):
    X, y, _ = noisy(900)
    grid = {"C": [1e-4, 1]}
    ours, wanted = (GridSearchCV(SVC(device=name), grid).fit(X, y) for name in ("cuda", "cpu"))
    assert ours.best_params_ == wanted.best_params_
    assert ours.best_score_ == pytest.approx(wanted.best_score_, abs=0.005)


def test_the_model_predicts_without_cupy(fit_on_gpu, tmp_path):
    X, y, _ = noisy(600)
    model = fit_on_gpu(SVC(), X, y)
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    code = (
        "import pickle, sys; sys.modules['cupy'] = None\n"
        f"model, X = pickle.load(open({str(tmp_path / 'model')!r}, 'rb'))\n"
        "print(model.predict(X).tolist())"
    )
    assert in_new_process(code).stdout.strip() == str(model.predict(X).tolist())


@pytest.fixture
def limit_memory(cupy):
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield lambda megabytes: pool.set_limit(pool.used_bytes() + (megabytes << 20))
    pool.set_limit(0)


@pytest.mark.parametrize("kernel", [k.RBF(0.1), k.RBF(0.1) + k.Linear()], ids=repr)
def test_work_is_tiled_to_the_free_memory(fit_on_gpu, limit_memory, kernel):
    """The matrix of one pair takes 64 MB in float32, and six pairs run at once."""
    X, y, _ = noisy(8000, 8, 4)
    wanted = SVC(kernel=kernel).fit(X, y).dual_objective_
    limit_memory(40)
    fitted = fit_on_gpu(SVC(kernel=kernel, n_jobs=6), X, y)
    np.testing.assert_allclose(fitted.dual_objective_, wanted, rtol=1e-5)


def test_samples_beyond_the_free_memory_are_refused(limit_memory):
    X, y, _ = noisy(4000, 1000)
    limit_memory(40)
    model = SVC(device="cuda")
    with pytest.raises(MemoryError, match=r"needs \d+ MB on the GPU, and 40 MB are free"):
        model.fit(X, y)
    assert vars(model) == vars(SVC(device="cuda"))


def test_max_time_and_ctrl_c_end_a_fit(cupy):
    X, y, _ = noisy(200_000, 30, noise=2)
    model = SVC(C=1000, device="cuda")
    clone(model).fit(X[:500], y[:500])  # which compiles
    began = time.perf_counter()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        clone(model).set_params(max_time=0.3).fit(X, y)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert time.perf_counter() - began < 5
    assert_optimal(model.set_params(C=1).fit(X[:500], y[:500]), X[:500], y[:500])


def test_without_a_gpu_a_fit_says_so():
    pytest.importorskip("cupy")
    code = "from svmkit import SVC; SVC(device='cuda').fit([[0], [1]], [0, 1])"
    assert "needs an NVIDIA GPU" in in_new_process(code, CUDA_VISIBLE_DEVICES="").stderr


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_without_cupy_a_fit_says_what_to_install(estimator, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "svmkit._cuda.card", raising=False)
    with pytest.raises(ImportError, match=r"device='cuda' needs cupy.*\[cuda\]"):
        estimator(device="cuda").fit(*data_for(estimator))


@pytest.mark.parametrize(
    ("kernel", "X"),
    [
        ("precomputed", np.eye(2)),
        (np.inner, np.eye(2)),
        (k.Spectrum(), ["abc", "bcd"]),
        (2.0 * k.Spectrum() + k.Spectrum(2), ["abc", "bcd"]),
    ],
    ids=["precomputed", "function", "strings", "sum"],
)
def test_other_kernels_are_refused(kernel, X):
    with pytest.raises(ValueError, match="device='cuda' computes the built-in kernels of vectors"):
        SVC(kernel=kernel, device="cuda").fit(X, [0, 1])


def test_cross_validation_does_not_fall_back_to_the_cpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "svmkit._cuda.card", raising=False)
    with pytest.raises(ImportError, match="device='cuda' needs cupy"):
        cross_val_score(SVC(device="cuda"), *data_for(SVC), error_score="raise")


def test_sparse_input_and_unknown_devices_are_refused():
    with pytest.raises(TypeError, match="device='cuda' needs dense input"):
        SVR(device="cuda").fit(sparse.eye(2), [0, 1])
    with pytest.raises(ValueError, match="'device' parameter of SVR must be 'cpu', 'cuda'"):
        SVR(device="gpu").fit(np.eye(2), [0, 1])
