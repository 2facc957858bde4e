"""Brings a descent to a gap that is true in float64."""

import math

import numpy as np

from svmkit._dual.descent import Descent, Setback
from svmkit._dual.precision import FLOAT32_ROUNDOFF, FLOAT64_ROUNDOFF
from svmkit._plan.dual import POLISH, ROUGH_NOISE

_ATTEMPTS = 4  # rounds that miss their aim, after which a precision is given up
_LEAST_UNIT = 1e4  # times the rounding floor: a unit below that is as good as zero
_FIRST_AIM = 100  # times the least unit: the gap from which a degenerate problem can be recognised


def converge(descent: Descent) -> tuple[float, float]:
    """Descend and certify in turn. Return the exact gap, and the goal that it had to meet.

    After a setback, the gap is infinite.
    """
    ledger = descent.ledger
    tol = descent.settings.tol
    variables = ledger.variables
    problem = ledger.problem
    first_aim = _FIRST_AIM * problem.least_unit
    goal = tol * min(1, problem.unit)
    aim = max(goal, first_aim)
    failures = 0
    if ledger.float32 and not problem.homogeneous:
        # Going below the float32 noise is wasted: it has to be done again once that is removed.
        noise = ledger.floor() * FLOAT32_ROUNDOFF / FLOAT64_ROUNDOFF / 2
        aim = min(noise, 0.1 * problem.unit) if noise > 5 * aim else aim
    while True:
        descent.run(variables, aim)
        if descent.setback is Setback.NEEDS_FLOAT64:
            restart_in_float64(descent)
            continue
        if descent.setback:
            return math.inf, goal
        descent.resume_after_stall()
        is_rough = not descent.settings.reports_gap
        ledger.certify(
            min(aim, goal) * (ROUGH_NOISE if is_rough else 1e-6), caution=4 if is_rough else 16
        )
        floor = ledger.floor()
        gap = variables.gap()
        unit = problem.unit_at(variables)
        if problem.homogeneous:
            # The gradient may be too large to resolve to `tol`, and yet be right in proportion.
            size = max(unit, _LEAST_UNIT * floor)
            goal = max(tol * min(1, size), min(floor, tol * unit))
            if problem.is_degenerate(variables, gap):
                return gap, gap
        reachable = max(0.9 * goal, floor / 4)
        if gap <= max(goal, reachable) or descent.stop:
            return gap if floor < 4 * goal else max(gap, floor / 4), goal
        # While the unit may turn out to be zero, each further digit is slow, and may be the last.
        is_unclear = unit < gap < first_aim
        reachable = max(reachable, (0.2 if is_unclear else 1e-3) * gap)
        if gap > 4 * first_aim:
            reachable = max(reachable, first_aim)
        failures += reachable > aim / 2 or gap > 100 * aim
        aim = reachable
        if failures == _ATTEMPTS:
            if not ledger.float32:
                return gap, goal
            restart_in_float64(descent)
            failures = 0


def restart_in_float64(descent: Descent) -> None:
    ledger = descent.ledger
    descent.setback = None
    ledger.settle()
    ledger.float32 = False
    ledger.noise[:] = ledger.lag[:] = 0
    ledger.variables.gradient[:] = ledger.exact_gradient(np.arange(ledger.variables.size))


def polish(descent: Descent, goal: float) -> float:
    """Go on to many more digits than `goal`, unless that ends worse. Return the gap."""
    ledger = descent.ledger
    variables = ledger.variables
    converged = variables.table.copy()
    aim = max(POLISH * goal, 4 * ledger.floor())
    descent.run(variables, aim)
    if not descent.setback:
        ledger.certify(negligible=1e-6 * goal)
    if descent.setback or variables.gap() > goal:
        descent.setback = None
        variables.table[:] = converged
    return variables.gap()
