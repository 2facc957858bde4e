"""Each route of the linear solver, forced, against optimality conditions in plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from truth import noisy

from svmkit import LinearSVC
from svmkit._data.design import Design
from svmkit._data.features import Features
from svmkit._linear import descent, newton, steps
from svmkit._linear.lasso import ProximalStepper
from svmkit._linear.losses import CrammerSinger, ScalarLoss
from svmkit._linear.penalties import L1, L2, ElasticNet, Penalty, PenaltyGap
from svmkit._linear.problem import LinearProblem
from svmkit._linear.solver import plan_for, solve
from svmkit._monitor import Status
from svmkit._plan import linear as policy
from svmkit._plan.linear import DesignSizes, LinearPlan, Route, Trait, plan_linear, problems_at_once
from svmkit._threads import Workers, abandoned_when

WARM = Route.WARM_START
WHOLE = Route.WHOLE_STEPS
DUAL = Route.DUAL_QP
SUBSAMPLE = Route.SUBSAMPLE
DESCENT = Route.COORDINATE_DESCENT
DIRECT = Route.NEWTON_DIRECT
CG = Route.NEWTON_CG
PROXIMAL = Route.PROXIMAL_NEWTON
COST = 0.05
TOL = 1e-13


class Clock:
    def __init__(self, is_up=False):
        self.is_up = is_up

    def report(self, gap, goal, steps):
        return self.is_up

    def is_overdue(self):
        return self.is_up

    def preliminary(self):
        return self


class Cosh(Penalty):
    """sum(cosh(w) - 1): a penalty that the solver has never heard of."""

    traits = Trait.SMOOTH_PENALTY

    def value(self, w):
        return float((np.cosh(w) - 1).sum())

    def gap(self, w, correlation):
        best = np.arcsinh(correlation)
        return PenaltyGap(float((np.cosh(w) - np.cosh(best) - correlation * (w - best)).sum()))

    def gradient(self, w):
        return np.sinh(w)

    def curvature(self, w):
        return np.cosh(w)


@pytest.fixture
def workers():
    with Workers(1) as workers:
        yield workers


def pose(workers, penalty, is_free=False, squared=True, form=np.asarray):
    """Return a problem, its matrix with the intercept's column, and its labels."""
    X, labels, _ = noisy(240, 6)
    y = 2.0 * labels - 1
    design = Design.of(form(X), np.arange(len(y)), 1, workers)
    loss = ScalarLoss.hinge(y, np.full(len(y), COST), squared)
    problem = LinearProblem(design, loss, penalty, design.width - is_free)
    return problem, np.column_stack([X, np.ones(len(y))]), y


def force(problem, routes, tol=TOL):
    start = np.full((1, problem.design.width), 0.1) if WARM in routes else None
    solution = solve(problem, tol, 100_000, Clock(), start, LinearPlan(routes, epochs=50_000))
    assert solution.status == Status.CONVERGED
    return solution


def assert_stationary(problem, A, y, w, l1, smooth_gradient):
    """Check the squared hinge's subgradient conditions."""
    is_penalised = np.arange(len(w)) < problem.n_penalised
    descent = 2 * COST * (y * np.maximum(1 - y * (A @ w), 0)) @ A
    descent -= is_penalised * smooth_gradient(w)
    if problem.linear_term is not None:
        descent += problem.linear_term[0]
    bound = l1 * is_penalised
    assert_allclose(
        descent, np.where(w, bound * np.sign(w), descent.clip(-bound, bound)), atol=1e-5
    )


L2_ROUTES = [
    ((DIRECT,), (DIRECT,)),
    ((CG,), (CG,)),
    ((DUAL, DIRECT), (DUAL,)),
    ((DESCENT, DIRECT), (DESCENT,)),
    ((SUBSAMPLE, DIRECT), (SUBSAMPLE, DIRECT)),
    ((SUBSAMPLE, CG), (SUBSAMPLE, CG)),
    ((WARM, DIRECT), (WARM, DIRECT)),
    ((WARM, DESCENT, CG), (WARM, DESCENT)),
]


def names(routes):
    return "+".join(route.name for route in routes)


@pytest.mark.parametrize(("routes", "ran"), L2_ROUTES, ids=names)
@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_route_solves_the_squared_hinge(workers, routes, ran, is_free, form):
    problem, A, y = pose(workers, L2(), is_free, form=form)
    solution = force(problem, routes)
    assert solution.routes == ran
    assert_stationary(problem, A, y, solution.w[0], 0, lambda w: w)


@pytest.mark.parametrize(("routes", "ran"), L2_ROUTES, ids=names)
def test_each_route_closes_the_hinges_duality_gap(workers, routes, ran):
    problem, A, y = pose(workers, L2(), squared=False)
    solution = force(problem, routes, tol=1e-9)
    assert solution.routes == ran
    w = solution.w[0]
    alpha = np.clip(y * solution.beta[0], 0, COST)
    primal = w @ w / 2 + COST * np.maximum(1 - y * (A @ w), 0).sum()
    dual = alpha.sum() - np.sum((alpha * y @ A) ** 2) / 2
    assert dual == pytest.approx(primal, rel=1e-8)
    assert solution.objective == pytest.approx(primal, rel=1e-12)


@pytest.mark.parametrize("routes", [(DIRECT,), (CG,), (DESCENT, CG), (SUBSAMPLE, CG)], ids=names)
def test_each_route_closes_crammer_and_singers_duality_gap(workers, routes):
    X, labels, _ = noisy(240, 6, classes=3)
    design = Design.of(X, np.arange(240), 0, workers)
    problem = LinearProblem(design, CrammerSinger(labels, np.full(240, COST), 3), L2(), 6)
    solution = force(problem, routes, tol=1e-8)
    assert solution.routes == (routes[:1] if DESCENT in routes else routes)
    is_own = labels == np.arange(3)[:, None]
    z = solution.w @ X.T
    primal = np.sum(solution.w**2) / 2 + COST * ((z + ~is_own).max(0) - (z * is_own).sum(0)).sum()
    shares = is_own - solution.beta / COST
    assert shares.min() > -1e-12
    assert_allclose(shares.sum(axis=0), 1)
    dual = solution.beta[is_own].sum() - np.sum((solution.beta @ X) ** 2) / 2
    assert dual == pytest.approx(primal, rel=1e-7)


@pytest.mark.parametrize(("route", "unused"), [(DIRECT, "_conjugate_gradients"), (CG, "_solve")])
def test_newton_takes_only_the_planned_kind_of_step(workers, monkeypatch, route, unused):
    monkeypatch.setattr(steps, unused, None)
    assert force(pose(workers, L2())[0], (SUBSAMPLE, route)).iterations > 1


def test_a_forced_subsample_is_solved_first(workers, monkeypatch):
    sizes = []
    minimise = newton.minimise

    def spy(problem, *arguments, **options):
        sizes.append(problem.design.n_samples)
        return minimise(problem, *arguments, **options)

    monkeypatch.setattr(newton, "minimise", spy)
    force(pose(workers, L2())[0], (SUBSAMPLE, DIRECT))
    assert sizes == [30, 240]


def test_coordinate_descent_hands_over_when_its_epochs_are_spent(workers):
    problem, A, y = pose(workers, L2())
    solution = solve(problem, TOL, 1000, Clock(), plan=LinearPlan((DESCENT, DIRECT), epochs=1))
    assert solution.routes == (DESCENT, DIRECT)
    assert_stationary(problem, A, y, solution.w[0], 0, lambda w: w)


@pytest.mark.parametrize("first", [(), (WARM,), (SUBSAMPLE,)], ids=names)
@pytest.mark.parametrize(("penalty", "l1"), [(L1(), 1), (ElasticNet(0.7), 0.7)])
@pytest.mark.parametrize("is_free", [False, True])
def test_proximal_newton_finds_exact_zeros(workers, first, penalty, l1, is_free):
    problem, A, y = pose(workers, penalty, is_free)
    solution = force(problem, (*first, PROXIMAL), tol=1e-11)
    assert solution.routes == (*first, PROXIMAL)
    assert 0 < np.count_nonzero(solution.w) < solution.w.size
    assert_stationary(problem, A, y, solution.w[0], l1, lambda w: (1 - l1) * w)


@pytest.mark.parametrize(("l1_ratio", "penalty"), [(0.0, L2()), (1.0, L1())])
def test_the_ends_of_the_elastic_net_are_l2_and_l1(workers, l1_ratio, penalty):
    net = solve(pose(workers, ElasticNet(l1_ratio))[0], 1e-6, 100, Clock())
    pure = solve(pose(workers, penalty)[0], 1e-6, 100, Clock())
    assert net.routes == pure.routes
    assert_array_equal(net.w, pure.w)


@pytest.mark.parametrize("is_free", [False, True])
def test_a_new_penalty_is_one_class(workers, is_free):
    problem, A, y = pose(workers, Cosh(), is_free)
    solution = solve(problem, 1e-10, 100, Clock())
    assert solution.routes == (DIRECT,)
    assert solution.status == Status.CONVERGED
    assert_stationary(problem, A, y, solution.w[0], 0, np.sinh)


@pytest.mark.parametrize("routes", [(DIRECT,), (CG,), (DESCENT, DIRECT)], ids=names)
@pytest.mark.parametrize("n_intercepts", [1, 2])
def test_the_linear_term_is_subtracted(workers, routes, n_intercepts):
    problem, A, y = pose(workers, L2(), is_free=True)
    if n_intercepts == 2:
        features = Features(problem.design.held.source, np.arange(len(y)), 1, 2, 100)
        problem = replace(problem, design=Design(features, workers))
        is_second = np.arange(len(y)) >= 100
        A = np.column_stack([A[:, :-1], ~is_second, is_second])
    problem = replace(problem, linear_term=np.linspace(-1, 1, A.shape[1])[None])
    solution = force(problem, routes)
    assert solution.routes == routes[:1]
    assert_stationary(problem, A, y, solution.w[0], 0, lambda w: w)


@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_whole_steps_solve_a_small_problem(workers, is_free, form):
    problem, A, y = pose(workers, L2(), is_free, form=form)
    solution = solve(problem, TOL, 100, Clock())
    assert solution.routes == (WHOLE,)
    assert_stationary(problem, A, y, solution.w[0], 0, lambda w: w)


@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_whole_steps_solve_a_regression(workers, epsilon):
    problem, A, y = pose(workers, L2())
    loss = ScalarLoss.tube(y + A[:, 0], problem.loss.cost, epsilon, squared=True)
    solution = force(replace(problem, loss=loss), (WHOLE, DIRECT))
    assert solution.routes == (WHOLE,)
    error = loss.target - A @ solution.w[0]
    assert_allclose(2 * COST * (error - error.clip(-epsilon, epsilon)) @ A, solution.w[0])


def test_whole_steps_that_do_not_settle_hand_over(workers, monkeypatch):
    monkeypatch.setattr(policy, "WHOLE_STEPS", 1)
    assert solve(pose(workers, L2())[0], TOL, 100, Clock()).routes == (WHOLE, DUAL)


@pytest.mark.parametrize("squared", [False, True])
def test_coordinate_descent_follows_a_penalised_intercept(workers, squared):
    X, labels, _ = noisy(240, 6, classes=4)
    X = (X + 0.5) / 3  # so small that the intercept would be most of the curvature
    y = 2.0 * (labels == 0) - 1
    loss = ScalarLoss.hinge(y, np.ones(len(y)), squared)
    problem = LinearProblem(Design.of(X, np.arange(len(y)), 2, workers), loss, L2(), 7)
    assert descent._intercept_scale(problem) < 0.2
    solution = force(problem, (DESCENT, DIRECT), tol=1e-10)
    assert solution.routes == (DESCENT,)
    assert_allclose(solution.w, force(problem, (DIRECT,), tol=1e-10).w, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_classes_share_their_passes_over_dense_samples(monkeypatch, dtype):
    rng = np.random.default_rng(0)
    y = rng.integers(12, size=5000)
    X = ((rng.normal(size=(len(y), 420)) + rng.normal(size=(12, 420))[y] / 4) / 21).astype(dtype)
    outputs = []
    times = Design.times

    def spy(design, w):
        outputs.append(len(w))
        return times(design, w)

    monkeypatch.setattr(Design, "times", spy)
    one, many = (LinearSVC(n_jobs=n).fit(X, y) for n in (1, 3))
    assert max(outputs) == 6
    assert_array_equal(one.coef_, many.coef_)
    A = np.column_stack([X, np.ones(len(y))])
    w = np.column_stack([one.coef_, one.intercept_])
    signs = 2 * (y == one.classes_[:, None]) - 1
    slack = np.maximum(1 - signs * (w @ A.T), 0)
    for c in (0, 11):
        best = LinearSVC(tol=1e-10).fit(X, y == c)
        least = (np.sum(best.coef_**2) + best.intercept_[0] ** 2) / 2
        least += np.sum(np.maximum(1 - signs[c] * best.decision_function(X), 0) ** 2)
        excess = w[c] @ w[c] / 2 + slack[c] @ slack[c] - least
        assert 0 <= excess <= one.dual_gap_[c] <= 1e-4 * least


@pytest.mark.parametrize("n_intercepts", [0, 1, 2])
def test_a_product_with_many_outputs_equals_each_alone(workers, n_intercepts):
    X = noisy(300, 40)[0]
    source = Design.of(X, np.arange(300), 0, workers, centre=X[0]).held.source
    design = Design(Features(source, np.arange(1, 300, 2), 3, n_intercepts, 20), workers)
    w = np.random.default_rng(0).normal(size=(5, design.width))
    assert_allclose(design.times(w), [design.times(row[None])[0] for row in w], atol=1e-12)


def test_a_large_lasso_is_solved_by_sweeps_with_momentum(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 1200))
    X = sparse.csr_array(X * (np.abs(X) > 2))
    y = rng.choice([-1, 1], 1200)
    exact, guessed = [], []
    by_active_set, by_sweeps = ProximalStepper._by_active_set, ProximalStepper._by_sweeps

    def spy_on_active_set(stepper, lasso, upper):
        exact.append(len(upper))
        return by_active_set(stepper, lasso, upper)

    def spy_on_sweeps(stepper, lasso, block, curvature, guess, goal):
        guessed.append(guess.any())
        return by_sweeps(stepper, lasso, block, curvature, guess, goal)

    monkeypatch.setattr(ProximalStepper, "_by_active_set", spy_on_active_set)
    monkeypatch.setattr(ProximalStepper, "_by_sweeps", spy_on_sweeps)
    w = LinearSVC(penalty="l1", fit_intercept=False).fit(X, y).coef_[0]
    assert any(guessed)
    assert max(exact) < np.count_nonzero(w) / 2
    slope = 2 * (y * np.maximum(1 - y * (X @ w), 0)) @ X
    assert_allclose(slope, np.where(w, np.sign(w), slope.clip(-1, 1)), atol=1e-3)


@pytest.mark.parametrize(
    ("penalty", "routes", "missing"),
    [
        (L1(), (DIRECT,), "SMOOTH_PENALTY"),
        (ElasticNet(0.5), (CG,), "SMOOTH_PENALTY"),
        (L1(), (DUAL, PROXIMAL), "SQUARED_NORM_PENALTY"),
        (Cosh(), (DESCENT, DIRECT), "SQUARED_NORM_PENALTY"),
        (L2(), (PROXIMAL,), "L1_PLUS_SMOOTH_PENALTY"),
        (L2(), (WARM, DIRECT), "WARM_WEIGHTS"),
    ],
)
def test_a_route_refuses_a_problem_without_what_it_needs(workers, penalty, routes, missing):
    with pytest.raises(TypeError, match=f"{routes[0].name} needs {missing}"):
        solve(pose(workers, penalty)[0], TOL, 100, Clock(), plan=LinearPlan(routes))


@pytest.mark.parametrize("penalty", [L1(), Cosh()])
def test_a_joint_loss_refuses_other_penalties_than_l2(workers, penalty):
    problem, _, y = pose(workers, penalty)
    loss = CrammerSinger((y > 0).astype(np.intp), problem.loss.cost, 2)
    with pytest.raises(TypeError, match="SQUARED_NORM_PENALTY"):
        solve(replace(problem, loss=loss), TOL, 100, Clock())


def test_a_plan_ends_with_a_route_that_goes_on_to_the_end():
    with pytest.raises(ValueError, match="must end"):
        LinearPlan((DESCENT,))


@pytest.mark.parametrize(
    "routes", [(DIRECT,), (CG,), (PROXIMAL,), (SUBSAMPLE, DIRECT), (DESCENT, CG)], ids=names
)
def test_each_route_returns_a_model_when_time_is_up(workers, routes):
    problem, A, y = pose(workers, L1() if PROXIMAL in routes else L2(), is_free=True)
    with abandoned_when(lambda: True):
        solution = solve(problem, TOL, 100, Clock(is_up=True), plan=LinearPlan(routes))
    assert solution.status == Status.TIME_LIMIT
    assert np.mean(np.sign(A @ solution.w[0]) == y) > 0.6


IN_MEMORY = Trait.SCALAR_LOSS | Trait.HELD_FEATURES | Trait.MATRIX | Trait.NO_LINEAR_TERM


@pytest.mark.parametrize(
    ("sizes", "traits", "routes"),
    [
        (DesignSizes(100, 5, 13, False), L2.traits | IN_MEMORY, (DUAL, DIRECT)),
        (DesignSizes(100, 5, 13, False), L1.traits | IN_MEMORY, (PROXIMAL,)),
        (
            DesignSizes(100, 5, 13, False),
            L2.traits | IN_MEMORY | Trait.WARM_WEIGHTS,
            (WARM, DIRECT),
        ),
        (DesignSizes(10**5, 10, 18, False), L2.traits | IN_MEMORY, (SUBSAMPLE, DIRECT)),
        (DesignSizes(10**5, 10, 18, False), L2.traits | Trait.SCALAR_LOSS, (DIRECT,)),
        (DesignSizes(3000, 10**5, 50, False), L2.traits | IN_MEMORY, (DESCENT, CG)),
        (DesignSizes(3000, 10**5, 50, False), Cosh.traits | IN_MEMORY, (CG,)),
        (DesignSizes(10**5, 5000, 50, False), L2.traits | IN_MEMORY, (CG,)),
        (DesignSizes(5000, 3000, 10**4, True), L2.traits | Trait.SCALAR_LOSS, (DIRECT,)),
    ],
)
def test_the_plan_follows_the_sizes_and_traits(sizes, traits, routes):
    assert plan_linear(sizes, 1, False, traits).routes == routes


@pytest.mark.parametrize(
    ("sizes", "stiffness", "n_problems", "descends"),
    [
        (DesignSizes(30_000, 385, 392, False), 1, 40, True),
        (DesignSizes(30_000, 385, 392, False), 1, 1, False),
        (DesignSizes(30_000, 385, 392, False), 400, 40, False),
        (DesignSizes(10**5, 5000, 50, False), 1, 1, True),
        (DesignSizes(10**5, 5000, 50, False), 100, 1, False),
    ],
)
def test_tall_data_descends_if_it_is_well_conditioned(sizes, stiffness, n_problems, descends):
    plan = plan_linear(sizes, 1, False, L2.traits | IN_MEMORY, stiffness, n_problems)
    assert (DESCENT in plan.routes) == descends


@pytest.mark.parametrize(("stiffness", "descends"), [(1e3, True), (1e30, False)])
def test_a_square_design_does_not_descend_if_C_is_in_effect_infinite(stiffness, descends):
    plan = plan_linear(DesignSizes(900, 901, 908, False), 1, True, L2.traits | IN_MEMORY, stiffness)
    assert (DESCENT in plan.routes) == descends


def test_only_problems_of_middling_size_run_side_by_side():
    tiny, middling, huge = (DesignSizes(n, 20, 28, False) for n in (100, 10**4, 10**7))
    assert problems_at_once(tiny) == problems_at_once(huge) == 1
    assert problems_at_once(middling) > 1


def test_a_plan_is_said_in_a_line(workers):
    plan = plan_for(pose(workers, L2())[0], is_warm=False)
    assert plan.describe() == (
        "whole Newton steps, then dual QP, then Newton with Cholesky steps, to rounding"
    )
    assert "descent for up to 40 epochs, then" in LinearPlan((DESCENT, CG), 40).describe()
