"""Learned kernel weights, against duality in plain NumPy."""

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from truth import machines, noisy

from svmkit import SVC, MultipleKernelSVC, MultipleKernelSVR, diagnose
from svmkit.kernels import RBF, Laplacian, Linear, Sigmoid, Spectrum

KERNELS = [RBF(0.5, columns=[0]), RBF(2, columns=[2]), Laplacian(1, columns=[1]), 0.1 * Linear()]


def objectives(model, X, y, weights):
    """Return the primal objective, and the dual one over all kernel weights."""
    matrices = np.array([kernel(X) for kernel in KERNELS])
    K = np.tensordot(model.kernel_weights_, matrices, 1)
    squares, gain, loss = 0, 0, 0
    for (beta, signs), intercept in zip(machines(model, y), model.intercept_, strict=True):
        assert abs(beta.sum()) < 1e-9
        assert (np.abs(beta) <= model.C * weights * (1 + 1e-12)).all()
        squares += matrices @ beta @ beta
        fitted = K @ beta + intercept
        if isinstance(model, MultipleKernelSVC):
            gain += signs @ beta
            loss += weights * np.abs(signs) @ np.maximum(1 - signs * fitted, 0)
        else:
            gain += y @ beta - model.epsilon * np.abs(beta).sum()
            loss += weights @ np.maximum(np.abs(y - fitted) - model.epsilon, 0)
    order = np.inf if model.norm == 1 else 1 / (1 - 1 / model.norm)
    primal = model.kernel_weights_ @ squares / 2 + model.C * loss
    return primal, gain - squares.max() * np.linalg.norm(squares / squares.max(), order) / 2


@settings(max_examples=25)
@given(
    norm=st.sampled_from([1, 1.001, 1.2, 1.5, 2, 10, np.inf]),
    task=st.sampled_from(["two", "ovo", "ovr", "regression"]),
    n=st.sampled_from([40, 500]),
    C=st.sampled_from([0.03, 1, 30]),
    seed=st.integers(0, 100),
)
def test_the_gap_bounds_the_distance_to_the_optimum(norm, task, n, C, seed):
    X, y, signal = noisy(n, classes=2 if task == "two" else 3, seed=seed)
    weights = np.arange(n) % 3
    if task == "regression":
        model, y = MultipleKernelSVR(KERNELS, norm, C=C), signal
    else:
        model = MultipleKernelSVC(KERNELS, norm, C=C, multi_class=task.replace("two", "ovo"))
    primal, _ = objectives(model.fit(X, y, weights), X, y, weights)
    gap = model.dual_gap_
    assert gap <= model.tol * primal
    assert model.kernel_weights_.min() >= 0
    assert np.linalg.norm(model.kernel_weights_, norm) == pytest.approx(1)
    least, dual = objectives(model.set_params(tol=1e-7).fit(X, y, weights), X, y, weights)
    assert least - dual < 3e-3 * least  # this dual is of first order in the weights' error
    assert primal - gap <= least * (1 + 1e-9)


def test_it_is_the_svm_of_its_kernel_and_selects():
    X, y, _ = noisy(300, noise=0.2)
    model = MultipleKernelSVC([*KERNELS[:2], RBF(1, columns=[1])], 1, tol=1e-6).fit(X, y)
    assert model.kernel_weights_[2] == 0
    K = np.tensordot(model.kernel_weights_[:2], [kernel(X) for kernel in KERNELS[:2]], 1)
    theirs = sklearn.svm.SVC(kernel="precomputed", tol=1e-7).fit(K, y)
    assert_allclose(model.decision_function(X), theirs.decision_function(K), atol=1e-3)
    report = diagnose(model, X, y)
    assert_allclose(report.primal_objective, -model.dual_objective_, rtol=1e-5)


def test_an_infinite_norm_is_the_plain_sum_with_its_probabilities():
    X, y, _ = noisy(200, classes=3)
    options = {"probability": True, "random_state": 0, "tol": 1e-6}
    model = MultipleKernelSVC(KERNELS, np.inf, **options).fit(X, y)
    plain = SVC(kernel=sum(KERNELS), **options).fit(X, y)
    assert model.n_iter_ == 1
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-4)


def test_frames_text_sparse_input_and_several_outputs():
    X, y, signal = noisy(120)
    words = np.where(y, "catcat", "dogdog")
    table = pd.DataFrame({"noise": X[:, 1], "word": words})
    model = MultipleKernelSVC([RBF(columns=["noise"]), Spectrum(columns="word")], 1).fit(table, y)
    assert model.kernel_weights_[1] > 0.99
    assert model.score(table, y) == 1
    twice = MultipleKernelSVR(KERNELS, tol=1e-6).fit(sparse.csr_array(X), np.c_[signal, -signal])
    once = MultipleKernelSVR(KERNELS, tol=1e-6).fit(X, signal)
    assert_allclose(twice.predict(X), np.outer(once.predict(X), [1, -1]), atol=5e-3)


def test_a_warm_start_is_shorter_and_threads_change_nothing():
    X, y, _ = noisy(900)
    model, other = (MultipleKernelSVC(KERNELS, 1, n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    assert_array_equal(model.dual_coef_, other.dual_coef_)
    model.set_params(warm_start=True).fit(X, y)
    assert model.n_iter_ < other.n_iter_


@pytest.mark.parametrize("norm", [1, 1.001])
def test_many_kernels_take_few_fits(norm):
    X, y, _ = noisy(200, 40)
    kernels = [RBF(0.5, columns=[column]) for column in range(40)]
    assert MultipleKernelSVC(kernels, norm).fit(X, y).n_iter_ < 40


def test_targets_within_the_tube_need_no_vector():
    X, _, y = noisy(30)
    model = MultipleKernelSVR(KERNELS, 1, epsilon=100).fit(X, y)
    assert (len(model.support_), model.dual_gap_) == (0, 0)


@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 1e-9}], ids=str)
def test_a_limit_gives_a_model_and_a_warning(limit):
    X, y, _ = noisy(600)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = MultipleKernelSVC(KERNELS, 1, probability=True, **limit).fit(X, y)
    assert model.dual_gap_ > model.tol
    assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernels": []}, "'kernels' parameter"),
        ({"kernels": RBF()}, "'kernels' parameter"),
        ({"kernels": ["rbf"]}, "'kernels' parameter"),
        ({"kernels": [RBF(), Sigmoid()]}, r"kernels\[1\].*not positive semidefinite"),
        ({"kernels": [RBF(-1)]}, "'gamma' parameter"),
        ({"norm": 0.5}, "'norm' parameter"),
        ({"C": np.inf}, "'C' parameter"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        MultipleKernelSVC(**options).fit(*noisy(20)[:2])
