"""Solves a problem to a gap that is true in float64."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from svmkit._gram.base import Gram
from svmkit._gram.cache import RowCache
from svmkit._monitor import Monitor, Status
from svmkit._qp.variables import Variables
from svmkit._solver import low_rank, sketch
from svmkit._solver.descent import Descent, TooSlow, complement, working_sizes
from svmkit._solver.precision import DOUBLE_ROUNDOFF, Ledger, NeedsDouble
from svmkit._solver.problem import PrecisionLost, Problem, Settings, Solution
from svmkit._typing import Floats, Indices

# Up to these sizes float64 costs next to nothing, and then so do many more digits than `tol`.
# They make weights equal repeated rows, and leave no trace of the order of the rows.
DOUBLE_UP_TO, _POLISH_UP_TO, _POLISH = 400, 256, 1e-9
_SKETCH_FROM = 6000
# The gaps, in units of the problem, to which a subsample and then the band are solved.
_SKETCH_GAP, _BAND_GAP = 0.1, 0.5
_FEATURES_FROM_ROWS, _FEW_STEPS = 500, 2000
_ATTEMPTS = 4
_LEAST_UNIT = 1e4  # times the rounding floor: a unit below that is as good as zero
_CYCLES_BETWEEN_LOOKS_AT_THE_CLOCK = 5e8


def cache_bytes(gram: Gram, n_rows: int, settings: Settings) -> int:
    """Return the memory that a solver on this many rows keeps kernel rows in."""
    if gram.is_lazy or gram.features or n_rows <= working_sizes(gram)[0]:
        return 0
    return min(settings.cache_bytes, (4 if gram.allows_single else 8) * n_rows**2)


def working_bytes(gram: Gram, n_rows: int) -> int:
    """Return the most memory that a solver on this many rows needs beside its cache."""
    block = min(n_rows, working_sizes(gram)[0]) ** 2
    return (4 if gram.allows_single else 8) * block + 200 * n_rows


class _CutShort(Exception):
    """The fit must stop while some scores are unknown. They have been set to NaN."""


class Solver:
    """Solves problems on `rows` of a kernel matrix, one after the other, through one cache."""

    def __init__(self, gram: Gram, rows: Indices, settings: Settings) -> None:
        self.gram, self.settings = gram, settings
        self.is_low_rank = False
        budget = cache_bytes(gram, len(rows), settings)
        self.cache = RowCache(gram, rows, budget) if budget else None

    def solve(self, problem: Problem, monitor: Monitor, nearby: Solution | None = None) -> Solution:
        """Solve `problem`. A `nearby` solution, with the same rows and target, saves kernel work.

        Raises `PrecisionLost` if the coefficients outgrow float64.
        """
        descent = self._begin(problem, monitor, nearby)
        descent.allowance = self._allowance(descent.ledger)
        if descent.allowance:
            with suppress(TooSlow):
                return self._finish(descent, problem.start, nearby is None)
        primal = self._solve_through_features(problem, monitor)
        spent, start = (
            descent.steps,
            descent.ledger.variables.beta if descent.steps else problem.start,
        )
        descent = self._begin(problem, monitor, None)
        descent.count(spent)
        if primal is None:
            return self._finish(descent, start, may_sketch=not spent)
        descent.count(primal.iterations)
        return self._from_weights(descent, primal) or self._finish(
            descent, primal.variables.beta, False
        )

    def _begin(self, problem: Problem, monitor: Monitor, nearby: Solution | None) -> Descent:
        table = np.empty((4, len(problem.rows)))
        table[0], table[1] = (0, problem.target) if nearby is None else nearby.variables.table[:2]
        table[2], table[3] = problem.lower, problem.upper
        variables = Variables(table, problem.rows, problem.split, problem.epsilon)
        single = variables.size > DOUBLE_UP_TO and self.gram.allows_single
        ledger = Ledger(self.gram, problem, variables, single)
        if nearby is not None:
            ledger.noise += nearby.noise
        if not callable(problem.unit):
            # An endless step becomes a finite one, which the ledger then finds too large.
            limit = 1e18 * problem.unit / max(ledger.typical**2, 1e-100)
            np.maximum(table[2], np.minimum(-limit, problem.start), out=table[2])
            np.minimum(table[3], np.maximum(limit, problem.start), out=table[3])
        return Descent(ledger, self.cache, self.settings, monitor)

    def _finish(self, descent: Descent, start: Floats | float, may_sketch: bool) -> Solution:
        ledger = descent.ledger
        try:
            if may_sketch and self._is_worth_a_sketch(ledger.variables.size):
                self._start_from_sketch(descent)
            else:
                _move_to(descent, start)
        except _CutShort:
            return _solution(descent, math.inf, descent.stop or Status.TIME_LIMIT)
        gap, goal = _converge(descent)
        status = Status.CONVERGED if gap <= goal else descent.stop or Status.STALLED
        if ledger.variables.size <= _POLISH_UP_TO and status == Status.CONVERGED:
            gap = _polish(descent, goal)
        return _solution(descent, gap, status)

    def _allowance(self, ledger: Ledger) -> float:
        """Return the operations to spend on pair steps before trying to solve through features."""
        problem, n, features = ledger.problem, ledger.variables.size, self.gram.features
        widest = max(problem.upper.max(), -problem.lower.min())
        if math.isinf(widest) or 0 <= self.settings.max_steps < max(n, _FEW_STEPS):
            return math.inf
        if features and features.n_features <= low_rank.MOST_FEATURES:
            d = features.n_features
            rounding = (
                DOUBLE_ROUNDOFF * widest * ledger.typical * math.sqrt(ledger.scale @ ledger.scale)
            )
            if n > max(_FEATURES_FROM_ROWS, 20 * d) or rounding > self.settings.tol:
                return 0
            return 1e7 + 20 * d * d * (n + d)
        if n <= _FEATURES_FROM_ROWS:
            return math.inf
        if self.is_low_rank:
            return 0
        return n * low_rank.most_rank(n, self.settings.cache_bytes) ** 2 / 2 + 3e4 * n

    def _solve_through_features(self, problem: Problem, monitor: Monitor) -> low_rank.Primal | None:
        features, members = self.gram.features, problem.rows
        if not features or features.n_features > low_rank.MOST_FEATURES:
            rows, members = np.unique(problem.rows, return_inverse=True)
            rank = low_rank.most_rank(len(rows), self.settings.cache_bytes)
            widest = max(problem.upper.max(), -problem.lower.min())
            features = low_rank.factorise(self.gram, rows, rank, widest)
            self.is_low_rank = features is not None
        return features and low_rank.solve(problem, self.gram, features, members, monitor)

    def _from_weights(self, descent: Descent, primal: low_rank.Primal) -> Solution | None:
        """Return the primal solution itself, if it is optimal and its dual is too large to check."""
        ledger, tol = descent.ledger, self.settings.tol
        if not (primal.is_solved and self.gram.features and not self.is_low_rank):
            return None
        variables, unit = primal.variables, ledger.problem.unit
        goal = tol * min(1, unit(variables) if callable(unit) else unit)
        floor = DOUBLE_ROUNDOFF * ledger.typical * ledger.size_of(variables.beta, ledger.scale)
        if floor < goal / 4 or variables.gap() > goal:
            return None
        gap, steps = variables.gap(), descent.steps
        return Solution(
            ledger.problem, variables, ledger.noise, 0, gap, steps, Status.CONVERGED, primal.weights
        )

    def _is_worth_a_sketch(self, size: int) -> bool:
        """A sketch saves computing rows again and again; a roomy cache does that better."""
        roomy = self.cache is not None and 4 * self.cache.capacity > size
        cheap = roomy or (self.gram.features and not self.gram.is_lazy)
        return size > _SKETCH_FROM and not cheap and not 0 <= self.settings.max_steps < size

    def _start_from_sketch(self, descent: Descent) -> None:
        ledger = descent.ledger
        problem, variables = ledger.problem, ledger.variables
        chosen, small = sketch.subsample(problem)
        rough = self.settings._replace(tol=max(self.settings.tol, _SKETCH_GAP), cache_bytes=0)
        solver = Solver(self.gram, small.rows, rough)
        try:
            coarse = solver.solve(small, descent.monitor.preliminary())
        except PrecisionLost:  # the subsample's box is wider, so the problem itself may be fine
            return _move_to(descent, problem.start)
        if solver.is_low_rank and descent.allowance < math.inf:
            raise TooSlow
        descent.count(coarse.steps)
        try:
            if descent.stop or coarse.status == Status.TIME_LIMIT:
                raise _CutShort
            predicted = _timed_effect(descent, variables.rows, small.rows, coarse.variables.beta)
            variables.score[:] = problem.target - predicted
            band = sketch.extrapolate(variables, coarse.variables, sketch.group_sums(problem))
            variables.score[:] = problem.target
            part = variables.take(band)
            part.score[:] -= _timed_effect(descent, part.rows, variables.rows, variables.beta)
            unit = problem.unit(coarse.variables) if callable(problem.unit) else problem.unit
            try:
                descent.run_part(part, max(self.settings.tol, _BAND_GAP * min(1, unit)))
            except NeedsDouble:
                variables.beta[band] = part.beta
                return _restart_in_double(descent)
            descent.resume_after_stall()
            variables.table[:2, band] = part.table[:2]
            rest = complement(band, variables.size)
            if descent.stop:
                raise _CutShort
            variables.score[rest] -= _timed_effect(
                descent, variables.rows[rest], variables.rows, variables.beta
            )
        except _CutShort:
            # Half-way from the subsample's model is worse than that model itself.
            variables.beta[:], variables.score[:] = 0, np.nan
            variables.table[:, chosen] = coarse.variables.table
            raise


def _solution(descent: Descent, gap: float, status: Status) -> Solution:
    ledger = descent.ledger
    floor, steps = ledger.floor(), descent.steps
    return Solution(ledger.problem, ledger.variables, ledger.noise, floor, gap, steps, status)


def _converge(descent: Descent) -> tuple[float, float]:
    """Descend and certify in turn. Return the exact gap, and the goal that it had to meet."""
    ledger, tol = descent.ledger, descent.settings.tol
    variables, unit = ledger.variables, ledger.problem.unit
    goal = aim = tol if callable(unit) else tol * min(1, unit)
    failures = 0
    while True:
        try:
            descent.run(variables, aim)
        except NeedsDouble:
            _restart_in_double(descent)
            continue
        descent.resume_after_stall()
        ledger.certify(negligible=1e-6 * aim)
        floor = ledger.floor()
        gap = variables.gap()
        if callable(unit):
            # Scores may be too large to resolve to `tol`, and yet be right in proportion.
            size = max(unit(variables), _LEAST_UNIT * floor)
            goal = max(tol * min(1, size), min(floor, tol * unit(variables)))
        reachable = max(0.9 * goal, floor / 4)
        if gap <= max(goal, reachable) or descent.stop:
            return gap if floor < 4 * goal else max(gap, floor / 4), goal
        reachable = max(reachable, 1e-3 * gap)
        failures += reachable > aim / 2 or gap > 100 * aim
        aim = reachable
        if failures == _ATTEMPTS:
            if not ledger.single:
                return gap, goal
            _restart_in_double(descent)
            failures = 0


def _move_to(descent: Descent, start: Floats | float) -> None:
    """Set the coefficients, and let the scores follow."""
    ledger = descent.ledger
    variables = ledger.variables
    change = start - variables.beta
    if not change.any():
        return
    variables.beta[:] = start
    rows, place = np.unique(variables.rows, return_inverse=True)
    by_row = np.bincount(place, change).astype(float, copy=False)
    try:
        variables.score[:] -= _timed_effect(descent, rows, rows, by_row)[place]
    except _CutShort:
        sample = np.arange(0, variables.size, math.ceil(variables.size / 256))
        variables.score[:] = np.nan
        variables.score[sample] = ledger.exact_scores(sample)  # enough to place the intercept
        raise


def _timed_effect(descent: Descent, targets: Indices, rows: Indices, change: Floats) -> Floats:
    """`Descent.effect` for products so large that time may run out during them."""
    moved, total = np.flatnonzero(change), np.zeros(len(targets))
    step = max(1024, int(_CYCLES_BETWEEN_LOOKS_AT_THE_CLOCK / (descent.gram.cost * len(total) + 1)))
    for first in range(0, len(moved), step):
        if first and descent.monitor.report(math.inf, descent.final_goal, descent.steps):
            raise _CutShort
        batch = moved[first : first + step]
        total += descent.effect(targets, rows[batch], change[batch])
    return total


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
