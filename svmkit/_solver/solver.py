"""Solves a problem to a gap that is true in float64."""

from __future__ import annotations

import math

import numpy as np

from svmkit._gram.base import Gram
from svmkit._gram.cache import RowCache
from svmkit._solver.descent import Descent, T
from svmkit._solver.precision import Ledger, NeedsDouble
from svmkit._solver.problem import Monitor, Problem, Settings, Solution, Status
from svmkit._solver.variables import Variables
from svmkit._typing import Indices

# Up to these sizes float64 costs next to nothing, and then so do many more digits than `tol`.
# They make weights equal repeated rows, and leave no trace of the order of the rows.
_DOUBLE_UP_TO, _POLISH_UP_TO, _POLISH = 400, 256, 1e-9
_CACHE_FROM_COST = 4
_ATTEMPTS = 4
_LEAST_UNIT = 1e4  # times the rounding floor: a unit below that is as good as zero
_START_BATCH = 4096


def cache_bytes(gram: Gram, n_rows: int, settings: Settings) -> int:
    """Return the memory that a solver on this many rows keeps kernel rows in."""
    if gram.pairing is not None or gram.cost < _CACHE_FROM_COST or n_rows <= T["whole2"]:
        return 0
    return min(settings.cache_bytes, (4 if gram.allows_single else 8) * n_rows**2)


def working_bytes(gram: Gram, n_rows: int) -> int:
    """Return the most memory that a solver on this many rows needs beside its cache."""
    largest = T["whole"] if gram.pairing is not None else T["whole2"]
    return (4 if gram.allows_single else 8) * min(n_rows, largest) ** 2 + 200 * n_rows


class Solver:
    """Solves problems on `rows` of a kernel matrix, one after the other, through one cache."""

    def __init__(self, gram: Gram, rows: Indices, settings: Settings) -> None:
        self.gram, self.settings = gram, settings
        budget = cache_bytes(gram, len(rows), settings)
        self.cache = RowCache(gram, rows, budget) if budget else None

    def solve(self, problem: Problem, monitor: Monitor, nearby: Solution | None = None) -> Solution:
        """Solve `problem`. A `nearby` solution, with the same rows and target, saves kernel work.

        Raises `PrecisionLost` if the coefficients outgrow float64.
        """
        table = np.empty((4, len(problem.rows)))
        table[0], table[1] = (0, problem.target) if nearby is None else nearby.variables.table[:2]
        table[2], table[3] = problem.lower, problem.upper
        variables = Variables(table, problem.rows, problem.split, problem.epsilon)
        single = variables.size > _DOUBLE_UP_TO and self.gram.allows_single
        ledger = Ledger(self.gram, problem, variables, single)
        if nearby is not None:
            ledger.noise += nearby.noise
        if not callable(problem.unit):
            # An endless step becomes a finite one, which the ledger then finds too large.
            limit = 1e18 * problem.unit / max(ledger.typical**2, 1e-100)
            np.maximum(table[2], np.minimum(-limit, problem.start), out=table[2])
            np.minimum(table[3], np.maximum(limit, problem.start), out=table[3])
        descent = Descent(ledger, self.cache, self.settings, monitor)
        if not _move_to(descent, problem.start):
            return _unstarted(ledger)
        gap, goal = self._converge(descent)
        status = Status.CONVERGED if gap <= goal else descent.stop or Status.STALLED
        if variables.size <= _POLISH_UP_TO and status == Status.CONVERGED:
            gap = _polish(descent, goal)
        return Solution(problem, variables, ledger.noise, ledger.floor(), gap, descent.steps, status)

    def _converge(self, descent: Descent) -> tuple[float, float]:
        """Descend and certify in turn. Return the exact gap, and the goal that it had to meet."""
        ledger, tol = descent.ledger, self.settings.tol
        variables, unit = ledger.variables, ledger.problem.unit
        goal = aim = tol if callable(unit) else tol * min(1, unit)
        failures = 0
        while True:
            try:
                descent.run(variables, aim)
            except NeedsDouble:
                _restart_in_double(descent)
                continue
            ledger.certify(negligible=1e-6 * aim)
            gap = variables.gap()
            if callable(unit):
                goal = tol * min(1, max(unit(variables), _LEAST_UNIT * ledger.floor()))
            if gap <= goal or descent.stop:
                return gap, goal
            reachable = max(0.9 * goal, ledger.floor() / 16, 1e-3 * gap)
            failures += reachable > aim / 2 or gap > 100 * aim
            aim = reachable
            if failures == _ATTEMPTS:
                if not ledger.single:
                    return gap, goal
                _restart_in_double(descent)
                failures = 0


def _move_to(descent: Descent, start: np.ndarray | float) -> bool:
    """Set the coefficients, and let the scores follow. Return False if time runs out first."""
    ledger = descent.ledger
    variables = ledger.variables
    change = start - variables.beta
    if not change.any():
        return True
    variables.beta[:] = start
    rows, place = np.unique(variables.rows, return_inverse=True)
    change = np.bincount(place, change)
    moved = np.flatnonzero(change)
    for first in range(0, len(moved), _START_BATCH):
        if first and descent.monitor.report(math.inf, descent.final_goal, 0):
            return False
        batch = moved[first : first + _START_BATCH]
        variables.score[:] -= descent.effect(rows, rows[batch], change[batch])[place]
    return True


def _unstarted(ledger: Ledger) -> Solution:
    """Return the start as it is, with the scores of a sample: enough to place the intercept."""
    problem, variables = ledger.problem, ledger.variables
    sample = np.arange(0, variables.size, math.ceil(variables.size / 256))
    variables.score[:] = np.nan
    variables.score[sample] = ledger.exact_scores(sample)
    return Solution(problem, variables, ledger.noise, 0, math.inf, 0, Status.TIME_LIMIT)


def _restart_in_double(descent: Descent) -> None:
    ledger = descent.ledger
    ledger.settle()
    ledger.single, ledger.noise[:] = False, 0
    ledger.variables.score[:] = ledger.exact_scores(np.arange(ledger.variables.size))


def _polish(descent: Descent, goal: float) -> float:
    """Go on to many more digits than `goal`, unless that ends worse. Return the gap."""
    ledger = descent.ledger
    variables = ledger.variables
    converged, aim = variables.table.copy(), max(_POLISH * goal, 4 * ledger.floor())
    descent.run(variables, aim)
    ledger.certify(negligible=1e-6 * goal)
    if variables.gap() > goal:
        variables.table[:] = converged
    return variables.gap()
