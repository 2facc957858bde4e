"""Solves a linear problem by the routes of its plan, in order, until one has converged."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from svmkit._data.features import Features
from svmkit._gram.kernel_rows import BlockRows
from svmkit._linear import newton
from svmkit._linear.losses import ScalarLoss
from svmkit._linear.newton import Point
from svmkit._linear.problem import Certificate, LinearProblem, Run
from svmkit._monitor import Monitor, Status
from svmkit._plan import linear as policy
from svmkit._plan.linear import LinearPlan, Route, Trait
from svmkit._qp.active_set import ActiveSet
from svmkit._qp.variables import Variables
from svmkit._sampling import scattered
from svmkit._threads import abandoned_when
from svmkit._typing import Floats

# The violation, in the loss's units, to which the dual QP is solved: just above rounding.
_DUAL_QP_VIOLATION = 1e-13
# The relative gap above which the dual QP's inner products have lost too many digits.
_DUAL_QP_FAILED = 1e-6


@dataclass
class LinearSolution:
    w: Floats  # (n_outputs, width)
    beta: Floats  # (n_outputs, n_samples)
    objective: float
    gap: float
    iterations: int
    status: Status
    routes: tuple[Route, ...]  # those that ran


def plan_for(problem: LinearProblem, is_warm: bool) -> LinearPlan:
    loss = problem.loss
    traits = _traits(problem, is_warm)
    return policy.plan_linear(problem.design.sizes, loss.n_outputs, loss.has_kinks, traits)


def solve(
    problem: LinearProblem,
    tol: float,
    max_iter: int,
    monitor: Monitor,
    start: Floats | None = None,
    plan: LinearPlan | None = None,
) -> LinearSolution:
    """Minimise until the duality gap is at most `tol` times the objective and the weights' gain.

    `start`, of shape (n_outputs, width), has the weights for the warm start.
    """
    is_warm = start is not None
    plan = plan or plan_for(problem, is_warm)
    _check_needs(plan, problem, is_warm)
    design = problem.design
    n_outputs = problem.loss.n_outputs
    run = Run(tol, max_iter, monitor, aim=policy.POLISHED_GAP if plan.polishes else tol)
    w = np.zeros((n_outputs, design.width)) if start is None else start
    point = Point(w, np.zeros((n_outputs, design.n_samples)), newton.first_smoothing(problem))
    taken = []
    with abandoned_when(None):  # the routes watch the clock themselves, and end with a model
        for route in plan.routes:
            point = _follow(route, plan, problem, point, run)
            taken.append(route)
            if run.is_done:
                break
    return LinearSolution(
        point.w, point.beta, run.objective, run.gap, run.iterations, run.status, tuple(taken)
    )


def _follow(
    route: Route, plan: LinearPlan, problem: LinearProblem, point: Point, run: Run
) -> Point:
    match route:
        case Route.WARM_START:
            return _warm_start(problem, point, run)
        case Route.DUAL_QP:
            return _dual_qp(problem, point, run)
        case Route.SUBSAMPLE:
            return _subsample(problem, point, run, plan.routes[-1])
        case Route.COORDINATE_DESCENT:
            return _coordinate_descent(problem, point, run, min(plan.epochs, run.max_iter / 2))
        case Route.NEWTON_DIRECT | Route.NEWTON_CG | Route.PROXIMAL_NEWTON:
            return newton.minimise(problem, point, run, route)


def _traits(problem: LinearProblem, is_warm: bool) -> Trait:
    facts = {
        Trait.SCALAR_LOSS: isinstance(problem.loss, ScalarLoss),
        Trait.HELD_FEATURES: not problem.design.is_computed,
        Trait.MATRIX: problem.design.matrix is not None,
        Trait.NO_LINEAR_TERM: problem.linear_term is None or not problem.linear_term.any(),
        Trait.WARM_WEIGHTS: is_warm,
    }
    return problem.penalty.traits | Trait(sum(trait.value for trait in facts if facts[trait]))


def _check_needs(plan: LinearPlan, problem: LinearProblem, is_warm: bool) -> None:
    traits = _traits(problem, is_warm)
    for route in plan.routes:
        if missing := policy.missing_traits(route, traits):
            raise TypeError(
                f"The route {route.name} needs {missing.name}, which this problem with "
                f"{type(problem.loss).__name__} and {type(problem.penalty).__name__} lacks."
            )


def _warm_start(problem: LinearProblem, point: Point, run: Run) -> Point:
    """Give the point's weights their duals, or drop them if they are worse than none."""
    loss = problem.loss
    w = point.w
    z = problem.design.times(w)
    zeros = np.zeros_like(z)
    objective = problem.penalty.value(problem.penalised(w)) + loss.values(z, zeros).loss
    if not objective <= loss.values(zeros, zeros).loss:
        return Point(0 * w, zeros, point.smoothing)
    # Samples at a kink start half-way through it. Squared losses need no smoothing.
    smoothing = loss.unit / policy.WARM_SMOOTHINGS_PER_UNIT * loss.has_kinks
    anchor = loss.smoothed(smoothing, zeros).duals(zeros).beta / 2 if smoothing else zeros
    beta = loss.smoothed(smoothing, anchor).duals(z).beta
    run.observe(Certificate(problem, w, z, beta, problem.correlation(beta)))
    return Point(w, beta, smoothing)


def _dual_qp(problem: LinearProblem, point: Point, run: Run) -> Point:
    """Solve the dual as a kernel SVM's, on the matrix of the samples' inner products."""
    if not run.max_iter:
        return point
    design = problem.design
    loss = problem.loss
    assert isinstance(loss, ScalarLoss)
    n = design.n_samples
    X = design.columns(np.arange(problem.n_penalised))
    products = sparse.csr_array(X @ X.T).toarray() if sparse.issparse(X) else X @ X.T
    products.flat[:: n + 1] += 0.5 / loss.cost if loss.squared else 0
    variables = Variables.of(0, loss.target, loss.lower, loss.upper, np.arange(n), n, loss.epsilon)
    solver = ActiveSet(variables, BlockRows(products), keeps_sums=problem.has_free_intercept)
    goal = _DUAL_QP_VIOLATION * loss.unit
    solver.take_steps(goal, policy.DUAL_QP_STEPS * n, policy.DUAL_QP_OPERATIONS)
    beta = variables.beta[None]
    correlation = problem.correlation(beta)
    w = correlation.copy()
    if problem.has_free_intercept:
        w[:, problem.n_penalised :] = variables.threshold(0) / design.features.bias
    certificate = Certificate(problem, w, design.times(w), beta, correlation)
    if not certificate.gap <= _DUAL_QP_FAILED * certificate.objective:
        return point
    run.iterations = 1
    run.observe(certificate)
    return Point(w, beta, point.smoothing if loss.has_kinks else 0)


def _subsample(problem: LinearProblem, point: Point, run: Run, final_route: Route) -> Point:
    """Start from the weights for a subsample, which may start from one of its own."""
    n = problem.design.n_samples
    chosen = scattered(n, max(1, n // policy.SUBSAMPLE_STRIDE))
    part = problem.take(chosen, n / len(chosen))
    tol = max(run.aim, policy.SUBSAMPLE_GAP * point.w.size / n)
    rough = Run(tol, run.max_iter // 2, run.monitor.preliminary(), needs_proof=False)
    first = point._replace(beta=point.beta.take(chosen, axis=1))
    if policy.wants_subsample(len(chosen), point.w.size):
        first = _subsample(part, first, rough, final_route)
    last = newton.minimise(part, first, rough, final_route)
    run.iterations = rough.iterations
    return last._replace(beta=point.beta)


def _coordinate_descent(problem: LinearProblem, point: Point, run: Run, epochs: float) -> Point:
    """Descend on the dual for this many epochs' worth of work, checking the gap now and then."""
    design = problem.design
    loss = problem.loss
    held = design.held
    beta = point.beta
    is_free = problem.has_free_intercept
    free = slice(problem.n_penalised, None)
    # A free intercept is penalised for leaving its last value, which it then follows.
    intercept_scale = math.sqrt(design.squared_norms().mean() or 1) if is_free else 1
    features = Features(
        held.source, held.members, intercept_scale * held.bias, held.n_intercepts, 0
    )
    scale = np.ones(design.width)
    scale[free] = intercept_scale
    w = problem.correlation(beta) if beta.any() else np.zeros_like(point.w)
    w[:, free] = point.w[:, free] / intercept_scale
    sweeper = loss.sweeper(features, beta, w)
    per_call = int(policy.SWEEP_OPERATIONS / (design.per_row * len(w)))
    per_call = min(per_call, design.n_samples) if is_free else per_call
    spent = 0.0  # in epochs
    recentred_at = 0.0
    goal = 2 * math.sqrt(run.tol) * loss.unit  # the gap goes with the violation's square
    while spent < epochs and not run.must_stop():
        most_visits = 1 + min(per_call, int((epochs - spent) * design.n_samples))
        visits, violation = sweeper.sweep(goal, most_visits)
        spent += visits / design.n_samples
        run.iterations = math.ceil(spent)
        if is_free and (violation <= goal or spent >= recentred_at + 1):
            recentred_at = spent
            w[:, -1] += intercept_scale * beta.sum(axis=1)
        if violation <= goal:
            unscaled = w * scale
            z = design.times(unscaled)
            run.observe(Certificate(problem, unscaled, z, beta, problem.correlation(beta)))
            if run.is_done:
                break
            goal *= min(max(math.sqrt(run.tol / run.relative_gap), 0.1), 0.5)
            spent += 1
            sweeper.unshrink()
    return Point(w * scale, beta, point.smoothing)
