"""Each route of the linear solver, forced, against optimality conditions in plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from truth import noisy

from svmkit._data.design import Design
from svmkit._linear import newton, steps
from svmkit._linear.losses import CrammerSinger, ScalarLoss
from svmkit._linear.penalties import L1, L2, ElasticNet, Penalty, PenaltyGap
from svmkit._linear.problem import LinearProblem
from svmkit._linear.solver import plan_for, solve
from svmkit._monitor import Status
from svmkit._plan.linear import DesignSizes, LinearPlan, Route, Trait, plan_linear, problems_at_once
from svmkit._threads import Workers, abandoned_when

WARM = Route.WARM_START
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


@pytest.mark.parametrize("route", [DIRECT, CG])
def test_the_linear_term_is_subtracted(workers, route):
    problem, A, y = pose(workers, L2(), is_free=True)
    problem = replace(problem, linear_term=np.linspace(-1, 1, 7)[None])
    assert_stationary(problem, A, y, force(problem, (route,)).w[0], 0, lambda w: w)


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


def test_only_problems_of_middling_size_run_side_by_side():
    tiny, middling, huge = (DesignSizes(n, 20, 28, False) for n in (100, 10**4, 10**7))
    assert problems_at_once(tiny) == problems_at_once(huge) == 1
    assert problems_at_once(middling) > 1


def test_a_plan_is_said_in_a_line(workers):
    plan = plan_for(pose(workers, L2())[0], is_warm=False)
    assert plan.describe() == "dual QP, then Newton with Cholesky steps, to rounding"
    assert "descent for up to 40 epochs, then" in LinearPlan((DESCENT, CG), 40).describe()
