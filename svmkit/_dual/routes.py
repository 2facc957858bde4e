"""The ways from a start to the optimum. Each returns an outcome."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmkit._dual import low_rank
from svmkit._dual.convergence import converge, polish
from svmkit._dual.descent import Descent, Setback
from svmkit._dual.factor import factorise
from svmkit._dual.precision import FLOAT64_ROUNDOFF
from svmkit._dual.problem import PrecisionLost, Solution
from svmkit._dual.start import abandon, move_to
from svmkit._monitor import Status
from svmkit._plan.dual import POLISH_UP_TO, Attempt, Route
from svmkit._threads import OutOfTime
from svmkit._typing import Floats


class Unfinished(NamedTuple):
    """The outcome of a route that gives way to the next."""

    beta: Floats | None  # the coefficients that it reached, if it took any step
    steps: int


type Outcome = Solution | PrecisionLost | Unfinished


def by_smo(descent: Descent, move_to_start: Callable[[], None]) -> Outcome:
    """Descend until the gap is certified, or until the descent's allowance is spent."""
    ledger = descent.ledger
    try:
        move_to_start()
        gap, goal = converge(descent)
        status = Status.CONVERGED if gap <= goal else descent.stop or Status.STALLED
        if ledger.variables.size <= POLISH_UP_TO and status == Status.CONVERGED:
            gap = polish(descent, goal)
    except OutOfTime:
        abandon(descent)
        return _solution(descent, math.inf, descent.stop or Status.TIME_LIMIT)
    if descent.setback is Setback.TOO_SLOW:
        return Unfinished(ledger.variables.beta if descent.steps else None, descent.steps)
    if isinstance(descent.setback, PrecisionLost):
        return descent.setback
    return ledger.loss_at_bounds() or _solution(descent, gap, status)


def through_features(descent: Descent, attempt: Attempt) -> Outcome | None:
    """Solve on the samples' own features, or on a factor. None if no factor is found in time."""
    problem = descent.ledger.problem
    gram = descent.ledger.gram
    monitor = descent.monitor
    features = gram.features
    indices = problem.samples
    try:
        if attempt.route is Route.FACTOR:
            samples, indices = np.unique(problem.samples, return_inverse=True)
            rank = min(attempt.rank, len(samples))
            features = factorise(gram, samples, rank, problem.widest, monitor)
        primal = features and low_rank.solve(problem, gram.workers, features, indices, monitor)
    except OutOfTime:
        return None
    if not primal:
        return None
    descent.count(primal.iterations)
    if problem.is_degenerate(primal.variables, 0):
        descent.ledger.variables = primal.variables
        return _solution(descent, 0, Status.CONVERGED)
    as_weights = _from_weights(descent, primal) if attempt.route is Route.FEATURES else None
    return as_weights or _refined(descent, primal)


def _from_weights(descent: Descent, primal: low_rank.Primal) -> Solution | None:
    """Return the primal solution, if it is optimal and its dual is too large to check."""
    ledger = descent.ledger
    if not primal.is_solved:
        return None
    variables = primal.variables
    goal = descent.settings.tol * min(1, ledger.problem.unit_at(variables))
    # The terms of one class all come first, so the partial sums grow with their number.
    floor = FLOAT64_ROUNDOFF * ledger.typical * (np.abs(variables.beta) @ ledger.scale)
    if floor < goal / 4 or (gap := variables.gap()) > goal:
        return None
    steps = descent.steps
    return Solution(
        ledger.problem,
        variables,
        ledger.noise,
        ledger.lag,
        0,
        gap,
        steps,
        Status.CONVERGED,
        primal.weights,
    )


def _refined(descent: Descent, primal: low_rank.Primal) -> Outcome:
    """Finish from a start that is optimal but for rounding.

    A far-out sample's gradient can be nothing but rounding. Steps that chase it would undo the
    solution and never end, so such samples stay where they are, or without a solution at zero.
    """
    ledger = descent.ledger
    variables = ledger.variables
    tol = descent.settings.tol
    start = primal.variables.beta
    ledger.choose_precision(start, tol)
    goal = tol * min(1, abs(ledger.problem.unit_at(primal.variables)))
    far_out = ledger.unresolved(start, goal)
    if not primal.is_solved:
        start[far_out] *= np.abs(start[far_out]) > 1e-12 * np.abs(start).max()
    bounds = variables.lower[far_out], variables.upper[far_out]
    variables.lower[far_out] = variables.upper[far_out] = start[far_out]
    solution = by_smo(descent, lambda: move_to(descent, start))
    if len(far_out) and isinstance(solution, Solution) and math.isfinite(solution.gap):
        variables.gradient[far_out] = ledger.exact_gradient(far_out)
        variables.lower[far_out], variables.upper[far_out] = bounds
        if (gap := variables.gap()) > max(goal, solution.gap):
            solution.gap = gap
            solution.status = solution.status or Status.STALLED
            # Fixed again, or they would set the intercept.
            variables.lower[far_out] = variables.upper[far_out] = start[far_out]
    return solution


def _solution(descent: Descent, gap: float, status: Status) -> Solution:
    ledger = descent.ledger
    floor = ledger.floor()
    steps = descent.steps
    solution = Solution(
        ledger.problem, ledger.variables, ledger.noise, ledger.lag, floor, gap, steps, status
    )
    solution.kernel_rows = descent.kernel_rows if descent.settings.keeps_rows else {}
    return solution
