"""Chooses how to solve a linear problem from its shape."""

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
from svmkit._linear.steps import LARGEST_DIRECT
from svmkit._monitor import Monitor, Status
from svmkit._qp.active_set import ActiveSet
from svmkit._qp.variables import Variables
from svmkit._sampling import scattered
from svmkit._typing import Floats

# A small problem is solved to rounding: it costs next to nothing, and weights equal repetition.
_POLISH_UP_TO_ENTRIES = 20_000
_POLISHED = 1e-14
_ROUGH = 1e-6
_DUAL_UP_TO_ROWS = 300
_LEAST_EPOCHS = 30
_MOST_EPOCHS = 200
_OPERATIONS_PER_CALL = 2e7
_CACHED_OPERATIONS = 2e6
_SUBSAMPLE_STRIDE = 8
_SUBSAMPLE_ROWS_PER_WEIGHT = 100
_SUBSAMPLE_FROM = 10_000


@dataclass
class LinearSolution:
    w: Floats
    beta: Floats
    objective: float
    gap: float
    iterations: int
    status: Status


def solve(
    problem: LinearProblem, tol: float, max_iter: int, monitor: Monitor, start: Floats | None = None
) -> LinearSolution:
    """Minimise until the duality gap is at most `tol` times the objective and the weights' gain."""
    design = problem.design
    loss = problem.loss
    is_small = design.n_samples * design.width <= _POLISH_UP_TO_ENTRIES
    run = Run(tol, max_iter, monitor, aim=_POLISHED if is_small else tol)
    w = np.zeros((loss.n_outputs, design.width)) if start is None else start
    point = Point(w, np.zeros((loss.n_outputs, design.n_samples)), newton.first_width(problem))
    needs_newton = is_small or problem.penalty.l1 or design.is_computed
    epochs = 0 if needs_newton else _epochs_worth_trying(problem)
    if start is not None:
        point = _warm(problem, start, run)
    if (
        is_small
        and design.n_samples <= _DUAL_UP_TO_ROWS
        and start is None
        and not problem.penalty.l1
    ):
        point = _from_dual(problem, point, run)
    if epochs >= _LEAST_EPOCHS and not run.is_done:
        point = _coordinate_descent(problem, point, run, min(epochs, max_iter / 2))
    elif start is None and not run.iterations:
        point = _from_subsample(problem, point, run)
    if not run.is_done:
        point = newton.minimise(problem, point, run)
    return LinearSolution(point.w, point.beta, run.objective, run.gap, run.iterations, run.status)


def _warm(problem: LinearProblem, w: Floats, run: Run) -> Point:
    """Return a start from weights that may or may not suit this problem."""
    loss = problem.loss
    z = problem.design.times(w)
    zeros = np.zeros_like(z)
    if not problem.penalty.value(w) + loss.values(z, zeros).loss <= loss.values(zeros, zeros).loss:
        return Point(0 * w, zeros, newton.first_width(problem))
    # Rows at a kink start half-way through it. Squared losses need no smoothing.
    width = loss.unit / 50 * loss.has_kinks
    beta = loss.smoothed(width, zeros).duals(z)[0]
    if width:
        beta = loss.smoothed(width, loss.smoothed(width, zeros).duals(0 * z)[0] / 2).duals(z)[0]
    run.observe(Certificate(problem, w, z, beta, problem.pull(beta)))
    return Point(w, beta, width)


def _from_dual(problem: LinearProblem, point: Point, run: Run) -> Point:
    """With few rows, one compiled solve of the dual takes less than a few Newton steps."""
    design = problem.design
    loss = problem.loss
    size = problem.penalty.size
    if not isinstance(loss, ScalarLoss) or design.matrix is None or not run.max_iter:
        return point
    n = design.n_samples
    is_free = size < design.width
    X = design.columns(np.arange(size))
    products = sparse.csr_array(X @ X.T).toarray() if sparse.issparse(X) else X @ X.T
    products.flat[:: n + 1] += 0.5 / loss.cost if loss.squared else 0
    table = np.stack([np.zeros(n), loss.target, loss.lower, loss.upper])
    variables = Variables(table, np.arange(n), n, loss.epsilon)
    lines = BlockRows(products)
    ActiveSet(variables, lines, keeps_sums=is_free).take_steps(1e-13 * loss.unit, 8 * n, 1e8)
    beta = table[:1]
    pull = problem.pull(beta)
    w = pull.copy()
    if is_free:
        w[:, size:] = variables.threshold(0) / design.features.bias
    certificate = Certificate(problem, w, design.times(w), beta, pull)
    if not certificate.gap <= _ROUGH * certificate.objective:
        return point  # the products have lost too many digits
    run.iterations = 1
    run.observe(certificate)
    return Point(w, beta, point.width if loss.has_kinks else 0)


def _from_subsample(problem: LinearProblem, point: Point, run: Run) -> Point:
    """Start tall problems from the weights for every few rows."""
    n = problem.design.n_samples
    if n < max(_SUBSAMPLE_FROM, _SUBSAMPLE_ROWS_PER_WEIGHT * point.w.size) or problem.tilt.any():
        return point
    chosen = scattered(n, n // _SUBSAMPLE_STRIDE)
    small = problem.take(chosen, n / len(chosen))
    tol = max(run.aim, 4 * point.w.size / n)  # a subsample is no closer than that anyway
    rough = Run(tol, run.max_iter // 2, run.monitor.preliminary(), needs_proof=False)
    first = Point(point.w, point.beta.take(chosen, axis=1), point.width)
    w, _, width = newton.minimise(small, _from_subsample(small, first, rough), rough)
    run.iterations = rough.iterations
    return Point(w, point.beta, width)


def _epochs_worth_trying(problem: LinearProblem) -> float:
    """Coordinate descent may be quick or endless, so it gets a part of what Newton would cost."""
    design = problem.design
    k = problem.loss.n_outputs
    if k * design.width > LARGEST_DIRECT:
        # On tall data beyond the caches, conjugate gradients read in order and on all cores.
        is_tall = design.n_samples > max(2 * design.width, _CACHED_OPERATIONS / design.per_row)
        return 0 if is_tall and not problem.loss.has_kinks else _MOST_EPOCHS
    epoch = k * design.n_samples * design.per_row
    hessians = k * design.n_samples * min(design.per_row**2, design.width**2 / 8)
    factorisations = (40 if problem.loss.has_kinks else 10) * (k * design.width) ** 3 / 30
    return min((hessians + factorisations) / epoch / 2, _MOST_EPOCHS)


def _coordinate_descent(problem: LinearProblem, point: Point, run: Run, epochs: float) -> Point:
    """Descend on the dual for this many passes' worth of work, checking the gap now and then."""
    design = problem.design
    loss = problem.loss
    penalty = problem.penalty
    features = design.held
    beta = point.beta
    is_free = penalty.size < design.width
    # A free intercept is penalised for leaving its last value, which it then follows.
    reach = math.sqrt(design.squared_norms().mean() or 1) if is_free else 1
    features = Features(
        features.source, features.members, reach * features.bias, features.n_intercepts, 0
    )
    scale = np.ones(design.width)
    scale[penalty.size :] = reach
    w = problem.pull(beta) if beta.any() else np.zeros_like(point.w)
    w[:, penalty.size :] = point.w[:, penalty.size :] / reach
    sweeper = loss.sweeper(features, beta, w)
    per_call = int(_OPERATIONS_PER_CALL / (design.per_row * len(w)))
    per_call = min(per_call, design.n_samples) if is_free else per_call
    passes = 0.0
    recentred = 0.0
    goal = 2 * math.sqrt(run.tol) * loss.unit
    while passes < epochs and not run.must_stop():
        visits, violation = sweeper.sweep(
            goal, 1 + min(per_call, int((epochs - passes) * design.n_samples))
        )
        passes += visits / design.n_samples
        run.iterations = math.ceil(passes)
        if is_free and (violation <= goal or passes >= recentred + 1):
            recentred = passes
            w[:, -1] += reach * beta.sum(axis=1)
        if violation <= goal:
            actual = w * scale
            run.observe(
                Certificate(problem, actual, design.times(actual), beta, problem.pull(beta))
            )
            if run.is_done:
                break
            goal *= min(max(math.sqrt(run.tol / run.relative_gap), 0.1), 0.5)
            passes += 1
            sweeper.wake_all()
    return Point(w * scale, beta, point.width)
