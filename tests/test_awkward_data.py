"""On badly scaled, ordered, rounded or repeated data, a fit is right or says that it is not."""

import warnings

import numpy as np
import pytest
import sklearn.svm
from awkward import ORDERS, SCALES, VALUES, awkward
from hypothesis import given, reject
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from truth import CLASSIFIERS, ESTIMATORS, assert_optimal, kernel_matrix, kkt_gaps, noisy

import svmkit
from svmkit import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from svmkit._data.layout import Layout
from svmkit._dual import routes, solver
from svmkit._sampling import scattered


def data(sizes, widths=(1, 3, 10, 120)):
    lists = sizes, widths, [2, 4], SCALES, ORDERS, VALUES
    return st.tuples(*map(st.sampled_from, lists), st.integers(0, 1000))


def fit_and_warnings(model, X, y):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, y)
    assert all(warning.category is ConvergenceWarning for warning in caught)
    return [str(warning.message) for warning in caught]


def unit_of_tol(model):
    """The nu forms may meet `tol` relative to a large margin or offset."""
    if isinstance(model, NuSVC):
        return max(1, 1 / np.abs(model.dual_coef_).max(axis=1).min())
    return max(1, abs(model.offset_[0])) if isinstance(model, OneClassSVM) else 1


def rounding_of_the_check(model, X):
    if model.kernel == "linear" and not isinstance(model, NuSVC):
        return 4e-15 * (np.abs(X) @ np.abs(model.coef_).T).max()
    coef = np.abs(model.dual_coef_)
    if model.kernel == "sigmoid" and model.gamma == "auto":  # where huge terms cancel
        return 4e-15 * np.mean(X**2, axis=1).max() * coef.sum() / min(1, coef.max())
    if isinstance(model, NuSVC):
        coef = coef / coef.max(axis=1, keepdims=True)
    return 4e-15 * (np.abs(kernel_matrix(model, X, X[model.support_], X)) @ coef.T).max()


@given(
    st.sampled_from(ESTIMATORS),
    st.sampled_from(["rbf", "linear", "sigmoid"]),
    st.sampled_from(["scale", "auto"]),
    data([40, 300, 900, 2500, 6500]),
)
def test_a_kernel_fit_is_optimal_or_warns(estimator, kernel, gamma, recipe):
    X, labels, target, _ = awkward(*recipe)
    y = labels if estimator in CLASSIFIERS else target
    model = estimator(kernel=kernel, gamma=gamma)
    if not fit_and_warnings(model, X, y):
        gaps = kkt_gaps(model, X, y, of_coef=kernel == "linear")
        assert gaps.max() <= 1.001e-3 * unit_of_tol(model) + rounding_of_the_check(model, X)
    if estimator is OneClassSVM:
        assert np.mean(model.predict(X) < 0) <= model.nu
    if estimator is OneClassSVM or len(getattr(model, "classes_", ())) == 2:
        assert_array_equal(model.predict(X) > 0, model.decision_function(X) > 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@given(
    st.sampled_from(["SVC", "NuSVC", "SVR", "NuSVR", "ApproximateSVC", "ApproximateSVR", "SVCCV"]),
    data([300, 700], [3, 10]),
)
def test_a_score_is_as_good_as_scikit_learns(name, recipe):
    X, labels, target, is_tame = awkward(*recipe)
    options = {"Cs": [1], "gammas": ["scale"]} if name == "SVCCV" else {}
    if name.startswith("Approximate"):
        options = {"n_components": 700, "random_state": 0}
        options["loss"] = "hinge" if name.endswith("C") else "epsilon_insensitive"
    ours = getattr(svmkit, name)(**options)
    theirs = getattr(sklearn.svm, name.removeprefix("Approximate").removesuffix("CV"))()
    y = labels if is_classifier(ours) else target
    score = ours.fit(X, y).score(X[is_tame], y[is_tame])
    try:
        expected = theirs.fit(X, y).score(X[is_tame], y[is_tame])
    except ValueError:  # its NuSVC divides by a margin of zero
        reject()
    assert score > expected - 0.03 * max(1, abs(expected))


@pytest.mark.parametrize("period", [2, 3, 4, 8, 50, 64])
def test_a_subsample_meets_every_phase_of_periodic_rows(period):
    chosen = scattered(64_000, 1000)
    assert_array_equal(chosen // 64, np.arange(1000))
    assert np.bincount(chosen % period).max() < 2200 / period


def test_the_centre_is_not_that_of_every_fiftieth_row():
    X = noisy(3150, 20)[0] + 100
    X[::50] = 0
    assert_allclose(Layout(X, np.arange(3150), centred=True).centre, 100, atol=1)


@pytest.mark.parametrize("place", [(0, 1), (701, 333), (898, 899)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_entry_of_a_precomputed_matrix_is_checked(place, dtype):
    X, y, _ = noisy(900)
    K = np.exp(-cdist(X, X, "sqeuclidean")).astype(dtype)
    K[place[0]] *= 3
    K[place] += 1
    given, averaged = (SVC(kernel="precomputed").fit(M, y) for M in (K, K / 2 + K.T / 2))
    assert_array_equal(given.dual_coef_, averaged.dual_coef_)
    K = K.astype(float)
    K[place] = K[place[::-1]] = 1e200
    with pytest.raises(ValueError, match="overflow"):
        SVC(kernel="precomputed").fit(K, y)


@pytest.mark.parametrize("n", [150, 700])
def test_a_function_with_one_asymmetric_pair_is_refused(n):
    X, y, _ = noisy(n)
    K = np.exp(-cdist(X, X, "sqeuclidean"))
    K[np.flatnonzero(y)[-1], np.flatnonzero(1 - y)[-1]] += 0.5
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel=lambda a, b: K[np.ix_(a, b)]).fit(np.arange(n), y)


def test_one_wild_target_does_not_loosen_tol_for_tiny_ones():
    X, _, y = noisy(600)
    y[5] = 1e6
    expected = SVR().fit(X, y).predict(X)
    assert_allclose(SVR(C=1e-6, epsilon=1e-7).fit(X, y / 1e6).predict(X) * 1e6, expected, atol=0.05)
    y[5] = 1e18
    assert_allclose(SVR().fit(X, y).predict(X), expected, atol=5e-3)


@pytest.mark.parametrize("estimator", [SVC, SVR])
@pytest.mark.parametrize("n", [900, 3000])
def test_a_far_out_sample_does_not_keep_a_polynomial_fit_going(estimator, n):
    X, labels, target, is_tame = awkward(n, 3, 2, 1, "shuffled", "wild feature", 0)
    y = labels if estimator is SVC else target
    model = estimator(kernel="poly", gamma="auto", coef0=1)
    assert all("float64" in message for message in fit_and_warnings(model, X, y))
    assert np.all(model.n_iter_ < 200 * n)
    assert model.score(X[is_tame], y[is_tame]) > 0.7


def test_the_gap_is_that_of_coef_where_its_sum_would_cancel():
    X, y, _, _ = awkward(6500, 3, 2, 1, "by feature", "offset", 0)
    X *= [1e-4, 1, 1e4]
    assert kkt_gaps(SVC(kernel="linear", C=100).fit(X, y), X, y, of_coef=True)[0] < 1e-3


def test_samples_at_the_origin_get_their_whole_box_beside_huge_ones():
    X = 1e8 * np.repeat([-2, -1, 0, 0, 1, 2], [200, 200, 70, 90, 200, 200])[:, None]
    y = np.arange(len(X)) >= 470
    model = SVC(kernel="linear", C=100).fit(X, y)
    assert_allclose([model.coef_[0, 0] * 1e8, model.intercept_[0]], [2, 1], atol=2e-3)


@pytest.mark.parametrize("estimator", [SVC, OneClassSVM])
def test_a_sigmoid_whose_large_terms_cancel(estimator):
    rng = np.random.default_rng(1)
    X, y = rng.choice([-7777.0, 7777.0], (1500, 12)), rng.integers(0, 2, 1500)
    model = estimator(kernel="sigmoid", gamma="auto")
    fit_and_warnings(model, X, y)
    assert_array_equal(model.predict(X) > 0, model.decision_function(X) > 0)
    assert kkt_gaps(model, X, y)[0] < 1.001e-3


@pytest.mark.parametrize("n", [50, 1200])
@pytest.mark.parametrize(
    "options", [{"kernel": "linear"}, {"kernel": "poly", "gamma": 1e-5, "nu": 0.05}], ids=str
)
def test_one_class_with_the_origin_inside_warns_and_flags_nothing(n, options):
    X = noisy(n, 2)[0]
    with pytest.warns(ConvergenceWarning, match="w = 0"):
        model = OneClassSVM(**options).fit(np.vstack([X, -X]))
    assert (model.predict(2 * X) == 1).all()
    assert OneClassSVM(**options).fit(X + 5).predict([[-5, -5]]) == -1


@pytest.mark.parametrize("estimator", [SVR, NuSVR])
def test_a_huge_C_is_solved_on_a_factor_of_full_rank(estimator, monkeypatch):
    ranks, factorise = [], routes.factorise
    monkeypatch.setattr(routes, "factorise", lambda *a: ranks.append(a[2]) or factorise(*a))
    X, _, y = noisy(520, 4)
    model = estimator(C=1e30).fit(X, y)
    assert ranks[-1] == 520 or estimator is NuSVR  # whose larger allowance lets SMO finish
    assert_allclose(model.predict(X), y, atol=getattr(model, "epsilon", 0) + 2e-3)


def test_a_tiny_nu_is_found_to_leave_no_margin_in_few_steps(monkeypatch):
    steps, solve = [], solver.Solver.solve

    def counted(*arguments):
        steps.append((solution := solve(*arguments)).steps)
        return solution

    monkeypatch.setattr(solver.Solver, "solve", counted)
    X, y, _ = noisy(3000, 4, noise=1)
    with pytest.warns(ConvergenceWarning, match="larger nu"):
        model = NuSVC(nu=1e-4).fit(X, y)
    assert steps[0] < 100 * len(y)
    assert model.score(X, y) > 0.75
    assert_optimal(NuSVC(nu=1e-4).fit(X, X[:, 0] > 0), X, X[:, 0] > 0)


def test_a_loose_tol_does_not_raise_nu():
    X, y, _ = noisy(1500, 20)
    assert_optimal(NuSVC(tol=0.1).fit(X, y), X, y)
