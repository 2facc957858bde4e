"""`tol` bounds a linear model's error at any scale, and `max_time` ends any part of its fit."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from truth import noisy

from svmkit import SVR, ApproximateSVC, ApproximateSVR, LinearSVC, LinearSVR
from svmkit._data.design import Design
from svmkit._linear import newton
from svmkit._plan import linear as policy

SLOPES = np.array([2.0, -1.0, 0.5, 0.0])
FORMS = [np.asarray, sparse.csr_array]


def plane(n, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(SLOPES)))
    return X, X @ SLOPES + noise * rng.normal(size=n)


def classifier(loss, **options):
    if loss == "crammer_singer":
        return LinearSVC(multi_class=loss, **options)
    return LinearSVC(loss=loss, **options)


def assert_near(actual, expected, share):
    assert np.linalg.norm(actual - expected) <= share * np.linalg.norm(expected)


@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet"])
@pytest.mark.parametrize("scaling", [1, np.inf])
@pytest.mark.parametrize("n", [200, 12_000])
@pytest.mark.parametrize(("wild", "step"), [(1e8, 10**6), (-1e30, 10**6), (1e12, 10)])
def test_wild_targets_only_count_by_their_sign(penalty, scaling, n, wild, step):
    X, y = plane(n)
    y[3::step] = wild
    model = LinearSVR(penalty=penalty, intercept_scaling=scaling).fit(X, y)
    expected = clone(model).set_params(tol=1e-8).fit(X, y.clip(-30, 30))
    assert_allclose(model.coef_, expected.coef_, atol=2e-3)
    assert_allclose(model.intercept_, expected.intercept_, atol=2e-3)
    assert_allclose(model.coef_, SLOPES, atol=0.03)


def test_a_wild_target_on_the_other_routes():
    X, clean = plane(6000)
    y = np.r_[1e10, clean[1:]]
    warm = LinearSVR(warm_start=True).fit(X, -clean).fit(X, y)
    assert_allclose(warm.coef_, SLOPES, atol=0.01)
    assert_allclose(SVR(kernel="linear").fit(X, y).coef_[0], SLOPES, atol=0.01)
    for cache_size in (100, 1e-3):
        model = ApproximateSVR(n_components=60, gamma=0.02, cache_size=cache_size, random_state=0)
        assert model.fit(X, y).score(X, clean) > 0.99


def test_a_wild_target_under_coordinate_descent():
    X = sparse.random_array((400, 2500), density=0.02, format="csr", random_state=0)
    y = X @ np.random.default_rng(0).normal(size=2500)
    expected = LinearSVR(tol=1e-9).fit(X, np.r_[100, y[1:]])
    assert_near(LinearSVR().fit(X, np.r_[1e12, y[1:]]).coef_, expected.coef_, 0.02)


@pytest.mark.parametrize(("scale", "C"), [(1e-5, 1), (1, 1e-10), (1e-8, 1e-8)])
@pytest.mark.parametrize(("loss", "slope"), [("hinge", 1), ("squared_hinge", 2)])
@pytest.mark.parametrize("scaling", [1, np.inf])
@pytest.mark.parametrize("shape", [(100, 3), (12_000, 5), (100, 2100)])
def test_tiny_weights_are_the_difference_of_the_class_sums(scale, C, loss, slope, scaling, shape):
    X, y, _ = noisy(*shape)
    model = LinearSVC(loss=loss, C=C, intercept_scaling=scaling).fit(scale * X, y)
    assert_near(model.coef_[0], slope * C * scale * (2 * y - 1) @ X, 0.02)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "crammer_singer"])
@pytest.mark.parametrize("scaling", [1, np.inf])
@pytest.mark.parametrize("form", FORMS)
def test_an_intercept_that_gains_much_does_not_hide_the_direction(loss, scaling, form):
    X, _, signal = noisy(5000, 6, noise=0.1)
    y = np.digitize(signal, [1.2, 1.8] if loss == "crammer_singer" else [1.2])
    model = classifier(loss, intercept_scaling=scaling).fit(form(1e-5 * X), y)
    assert np.corrcoef(X @ model.coef_[-1], signal)[0, 1] > 0.9


def test_an_approximate_classifier_with_a_tiny_c_has_a_direction():
    X, y, _ = noisy(3000, noise=0.1)
    model = ApproximateSVC(C=1e-9, n_components=40, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_two_heavy_samples_that_contradict_each_other_only_pin_one_output(loss):
    X, y, _ = noisy(5000, 5)
    X[:2] = 0
    y[:2] = 0, 1
    weights = np.r_[1e10, 1e10, np.ones(len(y) - 2)]
    expected = LinearSVC(loss=loss, tol=1e-8).fit(X, y, weights.clip(max=1e5))
    assert_near(LinearSVC(loss=loss).fit(X, y, weights).coef_, expected.coef_, 0.02)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "crammer_singer"])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("scaling", [1, np.inf])
def test_a_constant_optimum_ends_soon_and_without_a_warning(loss, penalty, scaling):
    X = np.tile(noisy(1000, 5)[0], (6, 1))  # each sample has every label
    y = np.repeat([0, 0, 0, 0, 1, 2], 1000)
    X -= X.mean(axis=0)
    penalty = "l2" if loss == "crammer_singer" else penalty
    model = classifier(loss, penalty=penalty, intercept_scaling=scaling).fit(X, y)
    assert np.abs(model.coef_).max() < 1e-8
    assert model.n_iter_ < 50
    assert not model.predict(X).any()


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "crammer_singer"])
@pytest.mark.parametrize("scaling", [1, np.inf])
def test_an_enormous_c_ends_soon_with_the_unpenalised_model(loss, scaling):
    X, y, _ = noisy(600, 8, classes=3)
    expected = classifier(loss, C=1e4, intercept_scaling=scaling).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = classifier(loss, C=1e30, intercept_scaling=scaling).fit(X, y)
    assert model.n_iter_ < 200
    assert_near(model.decision_function(X), expected.decision_function(X), 0.03)


def test_the_first_subsample_sees_every_phase_of_periodic_samples(monkeypatch):
    seen = []
    minimise = newton.minimise

    def spy(part, *arguments, **options):
        seen.append(np.mean(part.loss.target > 0))
        return minimise(part, *arguments, **options)

    monkeypatch.setattr(newton, "minimise", spy)
    LinearSVC().fit(noisy(16_000)[0], np.arange(16_000) % 2)
    assert len(seen) > 1
    assert_allclose(seen, 0.5, atol=0.05)


@given(
    loss=st.sampled_from(["hinge", "squared_hinge", "crammer_singer", "epsilon_insensitive"]),
    penalty=st.sampled_from(["l2", "l1", "elasticnet"]),
    shape=st.sampled_from([(60, 4), (3000, 8), (11_000, 3), (300, 80)]),
    scale=st.sampled_from([1e-8, 1e-4, 1, 1e4, 1e8]),
    stiffness=st.sampled_from([1e-8, 1e-4, 1, 100]),
    scaling=st.sampled_from([1, np.inf]),
    oddity=st.sampled_from(["sorted", "periodic", "quantised", "duplicates", "weight", "value"]),
    form=st.sampled_from(FORMS),
    seed=st.integers(0, 100),
)
def test_the_units_of_the_features_do_not_change_the_outputs(
    loss, penalty, shape, scale, stiffness, scaling, oddity, form, seed
):
    X, y, signal = noisy(*shape, classes=3 if loss == "crammer_singer" else 2, seed=seed)
    weights = np.ones(len(y))
    order = np.argsort(signal) if oddity == "sorted" else np.arange(len(y))
    if oddity == "periodic":
        X[::8] = 0
    elif oddity == "quantised":
        X = X.round()
    elif oddity == "duplicates":
        order //= 3
    elif oddity == "weight":
        weights[0] = 1e8
    elif oddity == "value":
        X[0, 0] = 1e4
    X = X[order]
    if "eps" in loss:
        y = np.r_[signal[order][:-1], 1e3]
        model = LinearSVR(epsilon=0.1)
    else:
        y = y[order]
        model = classifier(loss)
    penalty = "l2" if loss == "crammer_singer" else penalty
    # The elastic net has units of its own.
    scale = 1 if penalty == "elasticnet" else scale
    model.set_params(penalty=penalty, C=stiffness, intercept_scaling=scaling)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        expected = clone(model).set_params(tol=1e-8).fit(X, y, weights)
    C = stiffness / scale ** (1 if penalty == "l1" else 2)
    model.set_params(C=C, intercept_scaling=scaling * scale).fit(form(scale * X), y, weights)
    outputs = X[1:] @ expected.coef_.T
    error = scale * X[1:] @ model.coef_.T - outputs
    assert error.std() <= 0.05 * outputs.std() + 1e-10


@pytest.fixture
def no_grace(monkeypatch):
    monkeypatch.setattr("svmkit._fit.progress._GRACE_SECONDS", 0)


@pytest.mark.usefixtures("no_grace")
def test_problems_that_have_not_begun_in_time_get_a_constant():
    X, y, _ = noisy(600, classes=30)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = LinearSVC(max_time=1e-9, intercept_scaling=3).fit(X, y)
    assert model.coef_[0].any()
    assert not model.coef_[1:].any()
    assert_allclose(model.intercept_[1:], -1)
    assert np.isinf(model.dual_gap_[1:]).all()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        pairs = ApproximateSVC(multi_class="ovo", n_components=10, max_time=1e-9).fit(X, y)
    assert np.isinf(pairs.dual_gap_[1:]).all()
    assert np.isfinite(pairs.decision_function(X)).all()


@pytest.mark.usefixtures("no_grace")
@pytest.mark.parametrize(
    ("shape", "classes", "options"),
    [((4500, 2050), 2, {}), ((2000, 5), 40, {"multi_class": "crammer_singer"})],
)
def test_a_step_that_is_overdue_ends_after_one_product(monkeypatch, shape, classes, options):
    X, y, _ = noisy(*shape, classes)
    products = []
    combination = Design.combination
    monkeypatch.setattr(policy, "_LEAST_EPOCHS", np.inf)
    monkeypatch.setattr(Design, "outer", None)
    monkeypatch.setattr(Design, "combination", lambda *a: products.append(1) or combination(*a))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = LinearSVC(max_time=1e-9, **options).fit(X, y)
    assert len(products) == 2  # the gradient, and one conjugate gradient
    assert model.score(X, y) > 1.2 / classes
