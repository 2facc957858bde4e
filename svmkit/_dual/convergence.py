"""Brings a descent to a gap that is true in float64."""

from __future__ import annotations

import numpy as np

from svmkit._dual.descent import Descent
from svmkit._dual.precision import FLOAT32_ROUNDOFF, FLOAT64_ROUNDOFF, NeedsDouble

_ATTEMPTS = 4
_LEAST_UNIT = 1e4  # times the rounding floor: a unit below that is as good as zero
_FIRST_AIM = 100  # times the least unit: the gap from which a degenerate problem can be recognised
# Small problems get many more digits than `tol` for next to nothing. Those make weights equal
# repeated rows, and leave no trace of the order of the rows.
POLISH = 1e-9
POLISH_UP_TO = 256


def converge(descent: Descent) -> tuple[float, float]:
    """Descend and certify in turn. Return the exact gap, and the goal that it had to meet."""
    ledger = descent.ledger
    tol = descent.settings.tol
    variables = ledger.variables
    unit = ledger.problem.unit
    goal = aim = tol if callable(unit) else tol * min(1, unit)
    aim = max(aim, _FIRST_AIM * ledger.problem.least_unit)
    failures = 0
    if ledger.float32 and not callable(unit):
        # Going below the float32 noise is wasted: it has to be done again once that is removed.
        noise = ledger.floor() * FLOAT32_ROUNDOFF / FLOAT64_ROUNDOFF / 2
        aim = min(noise, 0.1 * unit) if noise > 5 * aim else aim
    while True:
        try:
            descent.run(variables, aim)
        except NeedsDouble:
            restart_in_double(descent)
            continue
        descent.resume_after_stall()
        is_rough = not descent.settings.reports_gap
        ledger.certify(min(aim, goal) * (5 if is_rough else 1e-6), caution=4 if is_rough else 16)
        floor = ledger.floor()
        gap = variables.gap()
        if callable(unit):
            # Scores may be too large to resolve to `tol`, and yet be right in proportion.
            size = max(unit(variables), _LEAST_UNIT * floor)
            goal = max(tol * min(1, size), min(floor, tol * unit(variables)))
            if ledger.problem.is_degenerate(variables, gap):
                return gap, gap
        reachable = max(0.9 * goal, floor / 4)
        if gap <= max(goal, reachable) or descent.stop:
            return gap if floor < 4 * goal else max(gap, floor / 4), goal
        # While the unit may turn out to be zero, each further digit is slow, and may be the last.
        is_unclear = (
            callable(unit) and unit(variables) < gap < _FIRST_AIM * ledger.problem.least_unit
        )
        reachable = max(reachable, (0.2 if is_unclear else 1e-3) * gap)
        if gap > 4 * (first_aim := _FIRST_AIM * ledger.problem.least_unit):
            reachable = max(reachable, first_aim)
        failures += reachable > aim / 2 or gap > 100 * aim
        aim = reachable
        if failures == _ATTEMPTS:
            if not ledger.float32:
                return gap, goal
            restart_in_double(descent)
            failures = 0


def restart_in_double(descent: Descent) -> None:
    ledger = descent.ledger
    ledger.settle()
    ledger.float32 = False
    ledger.noise[:] = 0
    ledger.variables.gradient[:] = ledger.exact_scores(np.arange(ledger.variables.size))


def polish(descent: Descent, goal: float) -> float:
    """Go on to many more digits than `goal`, unless that ends worse. Return the gap."""
    ledger = descent.ledger
    variables = ledger.variables
    converged = variables.table.copy()
    aim = max(POLISH * goal, 4 * ledger.floor())
    descent.run(variables, aim)
    ledger.certify(negligible=1e-6 * goal)
    if variables.gap() > goal:
        variables.table[:] = converged
    return variables.gap()
