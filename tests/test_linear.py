"""LinearSVC and LinearSVR against SciPy's solvers and scikit-learn."""

import tracemalloc

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog, minimize
from sklearn.exceptions import ConvergenceWarning
from truth import assert_optimal, dense, noisy

from svmkit import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, l1_min_c

LOSSES = ["hinge", "squared_hinge", "epsilon_insensitive", "squared_epsilon_insensitive"]
PENALTIES = {"l2": 0, "l1": 1, "elasticnet": 0.5}


def build(loss, **options):
    return (
        LinearSVR(loss=loss, epsilon=0.2, **options)
        if "eps" in loss
        else LinearSVC(loss=loss, **options)
    )


def data(loss, n, d, seed=0):
    X, labels, signal = noisy(n, d, seed=seed)
    return X, signal + 3 if "eps" in loss else 2.0 * labels - 1


def objective(model, X, y, weights=1):
    coef, intercept = np.ravel(model.coef_), np.ravel(model.intercept_)
    z = X @ coef + intercept
    error = np.maximum(np.abs(y - z) - model.epsilon if "eps" in model.loss else 1 - y * z, 0)
    w, ratio = np.r_[coef, intercept / model.intercept_scaling], PENALTIES[model.penalty]
    loss = np.sum(weights * error ** (2 if "squared" in model.loss else 1))
    return ratio * np.abs(w).sum() + (1 - ratio) * w @ w / 2 + model.C * loss


def constraints(model, X, y):
    """A @ (w+, w-, slack) >= b, and the penalised entries of w, which ends in the intercept."""
    is_free = np.isinf(model.intercept_scaling)
    bias = model.fit_intercept * (1 if is_free else model.intercept_scaling)
    X, eye = sparse.csr_array(np.c_[dense(X), np.full(len(y), bias)]), sparse.eye_array(len(y))
    penalised = np.r_[np.ones(X.shape[1] - 1), not is_free]
    if "eps" in model.loss:
        A = sparse.block_array([[X, -X, eye], [-X, X, eye]])
        return A, np.r_[y, -y] - model.epsilon, penalised
    return sparse.hstack([y[:, None] * X, -y[:, None] * X, eye]), np.ones(len(y)), penalised


def scipy_minimum(model, X, y, weights):
    A, b, penalised = constraints(model, X, y)
    ratio, power, d = PENALTIES[model.penalty], 2 if "squared" in model.loss else 1, len(penalised)
    linear = ratio * np.tile(penalised, 2)
    if ratio == power == 1:
        return linprog(np.r_[linear, model.C * weights], -A, -b).fun

    def value(x):
        w, slack = penalised * (x[:d] - x[d : 2 * d]), x[2 * d :]
        total = linear @ x[: 2 * d] + (1 - ratio) * w @ w / 2 + model.C * weights @ slack**power
        pull = model.C * weights * power * slack ** (power - 1)
        return total, np.r_[linear + (1 - ratio) * np.r_[w, -w], pull]

    A = A.toarray()
    limits = {"type": "ineq", "fun": lambda x: A @ x - b, "jac": lambda x: A}
    start = np.r_[np.zeros(2 * d), np.full(len(y), b.max())]
    bounds, options = [(0, None)] * len(start), {"ftol": 1e-12, "maxiter": 500}
    return minimize(value, start, jac=True, bounds=bounds, constraints=limits, options=options).fun


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("intercept", [0, 2, np.inf])
@pytest.mark.parametrize("shape", [(40, 5), (15, 30)])
def test_optimum_is_scipys(loss, penalty, intercept, shape):
    X, y = data(loss, *shape)
    weights = 0.5 + np.arange(len(y)) % 3
    options = {"fit_intercept": intercept > 0, "intercept_scaling": intercept or 1}
    model = build(loss, penalty=penalty, C=0.3, **options).fit(X, y, weights)
    assert_allclose(objective(model, X, y, weights), scipy_minimum(model, X, y, weights), rtol=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "epsilon_insensitive"])
@pytest.mark.parametrize("shape", [(1500, 20), (120, 2500)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_norm_svm_is_the_linear_programme(loss, shape, form):
    X, y = data(loss, *shape)
    X *= np.abs(X) > 1
    model = build(loss, penalty="l1", C=0.1).fit(form(X), y)
    excess = objective(model, X, y) - (best := scipy_minimum(model, X, y, np.ones(len(y))))
    assert -1e-7 * best <= excess <= model.dual_gap_[0] + 1e-7 * best <= 1.01e-4 * best
    assert 0 < np.count_nonzero(model.coef_) < min(shape)


@given(
    loss=st.sampled_from(LOSSES),
    penalty=st.sampled_from(list(PENALTIES)),
    shape=st.sampled_from([(12_000, 4), (700, 60), (300, 300), (100, 2500)]),
    C=st.sampled_from([0.01, 1, 100]),
    scaling=st.sampled_from([1, np.inf]),
    units=st.booleans(),
    form=st.sampled_from([np.asarray, np.float32, sparse.csr_array]),
    seed=st.integers(0, 100),
)
def test_defaults_converge_and_the_gap_is_a_bound(
    loss, penalty, shape, C, scaling, units, form, seed
):
    X, y = data(loss, *shape, seed)
    X *= np.abs(X) > (form is sparse.csr_array) * 1.5
    X = form(X * 10.0 ** (units * (np.arange(shape[1]) % 5 - 1)))
    model = build(loss, penalty=penalty, C=C, intercept_scaling=scaling).fit(X, y)
    value, gap = objective(model, dense(X), y), model.dual_gap_[0]
    assert gap <= 1.001e-4 * value
    model.set_params(tol=1e-6, warm_start=True).fit(X, y)
    assert value - objective(model, dense(X), y) <= gap + 1e-9 * value


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(150, 4), (400, 1500)])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "hinge", "fit_intercept": False},
        {"penalty": "l1", "C": 0.05},
        {"multi_class": "crammer_singer"},
        {"class_weight": {0: 3}, "intercept_scaling": 2},
    ],
    ids=str,
)
def test_like_scikit_learn(form, shape, classes, options):
    X, y, _ = noisy(*shape, classes)
    X = form(X * (np.abs(X) > 1))
    ours = LinearSVC(tol=1e-9, **options).fit(X, y)
    theirs = sklearn.svm.LinearSVC(tol=1e-7, max_iter=10**6, random_state=0, **options).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-3, strict=True)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-2, strict=True)


@pytest.mark.parametrize("estimator", [LinearSVC, LinearSVR])
def test_scikit_learns_parameters_and_defaults(estimator):
    theirs, ours = getattr(sklearn.svm, estimator.__name__)().get_params(), estimator().get_params()
    differing = {name for name in theirs if ours[name] != theirs[name]}
    assert differing == ({"intercept_scaling"} if estimator is LinearSVR else set())


def test_crammer_singer_converges_on_unscaled_data():
    X, y, _ = noisy(2000, 6, classes=4)
    options = {"multi_class": "crammer_singer", "intercept_scaling": np.inf}
    unscaled = LinearSVC(**options).fit(X * 1e3 + 1e5, y)
    expected = LinearSVC(C=1e6, **options).fit(X, y)

    def loss(scores):
        threats = scores + 1 - scores[np.arange(len(y)), y][:, None] - np.eye(4)[y]
        return threats.max(axis=1).sum()

    assert loss(unscaled.decision_function(X * 1e3 + 1e5)) == pytest.approx(
        loss(expected.decision_function(X)), rel=2e-4
    )


@pytest.mark.parametrize("loss", LOSSES[2:])
@pytest.mark.parametrize("shape", [(200, 3), (300, 2500)])
def test_a_free_intercept_follows_any_offset(loss, shape):
    X, y = data(loss, *shape)
    expected = build(loss, tol=1e-9).fit(X, y).predict(X)
    assert_allclose(
        build(loss, tol=1e-9).fit(X + 1e6, y + 1e6).predict(X + 1e6) - 1e6, expected, atol=1e-3
    )


@pytest.mark.parametrize("loss", LOSSES[:2])
@pytest.mark.parametrize("scaling", [1, 5, np.inf])
@pytest.mark.parametrize("classes", [2, 3])
def test_l1_min_c_is_where_the_first_weight_appears(loss, scaling, classes):
    X, y, _ = noisy(90, 4, classes)
    least = l1_min_c(X, y, loss=loss, intercept_scaling=scaling)

    def is_empty(C):
        model = LinearSVC("l1", loss, C=C, intercept_scaling=scaling).fit(X, y)
        return not (model.coef_.any() or (model.intercept_ / scaling).any())

    assert is_empty(0.99 * least)
    only_a_bound = (loss, scaling, classes) == ("hinge", np.inf, 3)
    assert not is_empty((3 if only_a_bound else 1.01) * least)
    if loss == "squared_hinge" and scaling < np.inf:
        assert least == pytest.approx(sklearn.svm.l1_min_c(X, y, intercept_scaling=scaling))


@pytest.mark.parametrize("scheme", ["ovr", "crammer_singer"])
def test_weights_equal_repetition_even_if_a_class_drops_out(scheme):
    X, y, _ = noisy(80, classes=4)
    repeats = np.random.default_rng(0).integers(0, 4, 80) * (y != 1)
    options = {"multi_class": scheme, "class_weight": "balanced"}
    weighted = LinearSVC(**options).fit(X, y, repeats)
    repeated = LinearSVC(**options).fit(X.repeat(repeats, 0), y.repeat(repeats))
    assert_allclose(weighted.coef_[[0, 2, 3]], repeated.coef_, atol=1e-7)
    assert_array_equal(weighted.predict(9 * X), repeated.predict(9 * X))


@pytest.mark.parametrize("loss", LOSSES)
def test_warm_start_saves_iterations_and_never_misleads(loss):
    X, y = data(loss, 3000, 20)
    cold = build(loss, C=1.1).fit(X, y)
    warm = build(loss, warm_start=True).fit(X, y).set_params(C=1.1).fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    for other in (-1e3 * X, X[:, :5]):
        warm.fit(other, y).fit(X, y)
        assert objective(warm, X, y) == pytest.approx(objective(cold, X, y), rel=1e-4)


@pytest.mark.parametrize("shape", [(40_000, 30), (500, 3000)])
@pytest.mark.parametrize("scheme", ["ovr", "crammer_singer"])
def test_results_do_not_depend_on_the_thread_count(shape, scheme):
    X, y, _ = noisy(*shape, classes=3)
    one, many = (LinearSVC(loss="hinge", multi_class=scheme, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.coef_, many.coef_)


@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"max_time": 1e-6}], ids=str)
@pytest.mark.parametrize("shape", [(20_000, 5), (400, 2500)])
def test_limits_return_a_useful_model(limit, shape):
    X, y, _ = noisy(*shape)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = LinearSVC(loss="hinge", **limit).fit(X, y)
    assert model.score(X, y) > 0.8
    assert 0 < model.dual_gap_[0] < np.inf


def test_float32_rows_are_not_copied():
    X, y, _ = noisy(80_000, 200)
    X = X.astype(np.float32)
    tracemalloc.start()
    LinearSVC(loss="hinge", intercept_scaling=np.inf, n_jobs=2).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_linear_kernel_on_tall_data_takes_few_steps_whatever_C(estimator):
    X, labels, signal = noisy(6000, 8, noise=0.3)
    X, y = X + 2, labels if estimator in (SVC, NuSVC) else signal
    for C in (0.01, 1e4):
        model = estimator(kernel="linear")
        model.set_params(**{"C": C} if "C" in model.get_params() else {}).fit(X, y)
        assert_optimal(model, X, y)
        assert np.max(model.n_iter_) < 1000


def test_linear_kernel_with_units_too_far_apart_for_the_dual():
    X, y, _ = noisy(3000, 3)
    units = np.array([1, 1e7, 1e3])
    model = SVC(kernel="linear").fit(X * units, y)
    expected = LinearSVC(loss="hinge", intercept_scaling=np.inf, tol=1e-9).fit(X * units, y)
    assert_allclose(model.coef_ * units, expected.coef_ * units, atol=1e-3)
    assert model.coef_[0, 0] > 1
