"""Chooses the way to the optimum: from a start, from a subsample, or through features."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from svmkit._dual import low_rank, subsample
from svmkit._dual.convergence import POLISH_UP_TO, converge, polish
from svmkit._dual.descent import Descent, TooSlow, working_sizes
from svmkit._dual.factor import factorise
from svmkit._dual.precision import FLOAT64_ROUNDOFF, Ledger
from svmkit._dual.problem import PrecisionLost, Problem, Settings, Solution
from svmkit._dual.start import abandon, move_near, move_to
from svmkit._gram.base import Gram
from svmkit._gram.cache import RowCache
from svmkit._gram.held import HeldGram, held_if_worthwhile
from svmkit._monitor import Monitor, Status
from svmkit._qp.variables import Variables
from svmkit._threads import OutOfTime
from svmkit._typing import Floats, Indices

DOUBLE_UP_TO = 400  # variables for which float64 costs next to nothing
_SKETCH_FROM = 6000
_SKETCH_GAP = 0.2
_SKETCH_BYTES = 40 << 20
_HOLD_FROM_SHARE = 0.45  # of a subsample that are support vectors; the whole has somewhat fewer
_FEATURES_FROM_ROWS = 500
_FEW_STEPS = 2000
_LOW_RANK = 600
_FACTOR_SPARE_BYTES = 32 << 20
_LEAST_LAST_RESORT = 3e8  # operations, which take as long as the Python in a linear solve


def cache_bytes(gram: Gram, n_samples: int, settings: Settings) -> int:
    """Return the memory that a solver on this many rows keeps kernel rows in."""
    if gram.is_lazy or gram.features or n_samples <= working_sizes(gram)[0]:
        return 0
    return min(settings.cache_bytes, (4 if gram.allows_float32 else 8) * n_samples**2)


def working_bytes(gram: Gram, n_samples: int) -> int:
    """Return the most memory that a solver on this many rows needs beside its cache."""
    block = min(n_samples, working_sizes(gram)[0]) ** 2
    return (4 if gram.allows_float32 else 8) * block + 200 * n_samples


class Solver:
    """Solves problems on `rows` of a kernel matrix, one after the other, through one cache."""

    def __init__(self, gram: Gram, rows: Indices, settings: Settings) -> None:
        self.gram = gram
        self.settings = settings
        self._rows = rows
        budget = cache_bytes(gram, len(rows), settings)
        self.cache = RowCache(gram, rows, budget) if budget else None

    def solve(self, problem: Problem, monitor: Monitor, nearby: Solution | None = None) -> Solution:
        """Solve `problem`. A `nearby` solution, with the same rows and target, saves kernel work.

        Raises `PrecisionLost` if the coefficients outgrow float64.
        """
        if self.cache and self.gram.thread_safe and self.cache.capacity >= len(self._rows):
            with suppress(OutOfTime):
                self._hold_if_most_rows_count(problem, monitor)
        descent = self._begin(problem, monitor, nearby)
        start = problem.start
        may_sketch = not problem.is_warm
        primal = None
        known_rank = 0 if nearby is None else nearby.factor_rank
        for allowance, rank in self._attempts(descent.ledger, known_rank):
            descent.allowance = allowance
            if allowance:
                with suppress(TooSlow):
                    return self._finish(descent, start, may_sketch)
            with suppress(OutOfTime):
                primal = self._solve_through_features(problem, rank, monitor)
            spent = descent.steps
            reached = descent.ledger.variables.beta
            start, may_sketch = (reached, False) if spent else (problem.start, True)
            descent = self._begin(problem, monitor, None)
            descent.count(spent)
            if primal is not None:
                break
        if primal is None:
            return self._finish(descent, start, may_sketch)
        descent.count(primal.iterations)
        if problem.is_degenerate(primal.variables, 0):
            descent.ledger.variables = primal.variables
            return _solution(descent, 0, Status.CONVERGED)
        solution = self._from_weights(descent, primal) if self._has_few_features else None
        if solution is None:
            solution = self._refine(descent, primal)
        solution.factor_rank = rank
        return solution

    def _refine(self, descent: Descent, primal: low_rank.Primal) -> Solution:
        """Finish from a start that is optimal but for rounding.

        A far-out sample's score can be nothing but rounding. Steps that chase it would undo the
        solution and never end, so such samples stay where they are, or without a solution at zero.
        """
        ledger = descent.ledger
        tol = self.settings.tol
        start = primal.variables.beta
        ledger.choose_precision(start, tol)
        unit = ledger.problem.unit
        goal = tol * min(1, abs(unit(primal.variables)) if callable(unit) else unit)
        far_out = ledger.unresolved(start, goal)
        if not primal.is_solved:
            start[far_out] *= np.abs(start[far_out]) > 1e-12 * np.abs(start).max()
        bounds = ledger.variables.table[2:, far_out]
        ledger.variables.table[2:, far_out] = start[far_out]
        solution = self._finish(descent, start, may_sketch=False)
        if len(far_out) and math.isfinite(solution.gap):
            ledger.variables.gradient[far_out] = ledger.exact_scores(far_out)
            solution.variables.table[2:, far_out] = bounds
            if (gap := solution.variables.gap()) > max(goal, solution.gap):
                solution.gap = gap
                solution.status = solution.status or Status.STALLED
                solution.variables.table[2:, far_out] = start[far_out]  # or they set the intercept
        return solution

    @property
    def _has_few_features(self) -> bool:
        features = self.gram.features
        return features is not None and features.n_features <= low_rank.MOST_FEATURES

    def _hold_if_most_rows_count(self, problem: Problem, monitor: Monitor) -> None:
        """The whole symmetric matrix, in large tiles, costs as much as a third of its lines."""
        beta = np.asarray(problem.start)
        if not problem.is_warm:
            with suppress(PrecisionLost):
                beta = self._solve_subsample(problem, monitor)[1].variables.beta
        if np.count_nonzero(beta) > _HOLD_FROM_SHARE * beta.size * len(self._rows) / len(
            problem.samples
        ):
            self.cache = None
            matrix = self.gram.square(self._rows, self.gram.allows_float32)
            self.gram = HeldGram(self.gram, self._rows, matrix)

    def _solve_subsample(self, problem: Problem, monitor: Monitor) -> tuple[Indices, Solution]:
        """Return the subsample, and its rough solution."""
        chosen, small = subsample.subproblem(problem)
        tol = max(self.settings.tol, _SKETCH_GAP)
        rough = self.settings._replace(tol=tol, cache_bytes=0, reports_gap=False, keeps_lines=False)
        rows = np.unique(small.samples)
        solver = Solver(held_if_worthwhile(self.gram, rows, 1, _SKETCH_BYTES), rows, rough)
        return chosen, solver.solve(small, monitor.preliminary())

    def _begin(self, problem: Problem, monitor: Monitor, nearby: Solution | None) -> Descent:
        table = np.empty((4, len(problem.samples)))
        table[0], table[1] = (0, problem.target) if nearby is None else nearby.variables.table[:2]
        table[2] = problem.lower
        table[3] = problem.upper
        variables = Variables(table, problem.samples, problem.split, problem.epsilon)
        float32 = variables.size > DOUBLE_UP_TO and self.gram.allows_float32
        ledger = Ledger(self.gram, problem, variables, float32)
        if nearby is not None:
            ledger.noise += nearby.noise
        if not callable(problem.unit):
            # An endless step becomes a finite one, which the ledger then finds too large.
            scale = np.clip(ledger.scale, 1e-6 * ledger.typical, ledger.typical)
            limit = 1e18 * problem.unit / np.maximum(ledger.typical * scale, 1e-100)
            np.maximum(table[2], np.minimum(-limit, problem.start), out=table[2])
            np.minimum(table[3], np.maximum(limit, problem.start), out=table[3])
        descent = Descent(ledger, self.cache, self.settings, monitor)
        descent.lines = {} if nearby is None else nearby.lines
        return descent

    def _finish(self, descent: Descent, start: Floats | float, may_sketch: bool) -> Solution:
        ledger = descent.ledger
        try:
            if may_sketch and self._is_worth_a_sketch(ledger.variables.size):
                self._start_from_sketch(descent)
            else:
                move_to(descent, start)
            gap, goal = converge(descent)
            status = Status.CONVERGED if gap <= goal else descent.stop or Status.STALLED
            if ledger.variables.size <= POLISH_UP_TO and status == Status.CONVERGED:
                gap = polish(descent, goal)
        except OutOfTime:
            abandon(descent)
            return _solution(descent, math.inf, descent.stop or Status.TIME_LIMIT)
        ledger.check_bounds()
        return _solution(descent, gap, status)

    def _attempts(self, ledger: Ledger, known_rank: int) -> list[tuple[float, int]]:
        """Return the operations to spend on pair steps before each attempt through features.

        Each comes with the rank of the factor to try then, or 0 for the samples' own features.
        """
        problem = ledger.problem
        n = ledger.variables.size
        features = self.gram.features
        widest = problem.widest
        if math.isinf(widest) or 0 <= self.settings.max_steps < max(n, _FEW_STEPS):
            return []
        if features and self._has_few_features:
            d = features.n_features
            rounding = (
                FLOAT64_ROUNDOFF * widest * ledger.typical * math.sqrt(ledger.scale @ ledger.scale)
            )
            if n > max(_FEATURES_FROM_ROWS, 20 * d) or rounding > self.settings.tol:
                return [(0, 0)]
            return [(1e7 + 20 * d * d * (n + d), 0)]
        if known_rank:
            return [(0, known_rank)]
        n_samples = len(self._rows)
        budget = self.settings.cache_bytes
        low = low_rank.most_rank(n_samples, budget)
        # At any rank, Newton's time hardly depends on C. It is the last resort.
        full = min(
            n_samples, low_rank.MOST_FEATURES, (budget + _FACTOR_SPARE_BYTES) // (8 * n_samples)
        )
        attempts = [(n * low**2 / 2 + 3e4 * n, low)] if n > _FEATURES_FROM_ROWS else []
        if full > low:
            attempts.append((_LEAST_LAST_RESORT + 2 * full**2 * (n + full), full))
        return attempts

    def _solve_through_features(
        self, problem: Problem, rank: int, monitor: Monitor
    ) -> low_rank.Primal | None:
        features = self.gram.features
        members = problem.samples
        if not self._has_few_features:
            rows, members = np.unique(problem.samples, return_inverse=True)
            features = factorise(self.gram, rows, min(rank, len(rows)), problem.widest, monitor)
        return low_rank.solve(problem, self.gram, features, members, monitor) if features else None

    def _from_weights(self, descent: Descent, primal: low_rank.Primal) -> Solution | None:
        """Return the primal solution, if it is optimal and its dual is too large to check."""
        ledger = descent.ledger
        tol = self.settings.tol
        if not primal.is_solved:
            return None
        variables = primal.variables
        unit = ledger.problem.unit
        goal = tol * min(1, unit(variables) if callable(unit) else unit)
        # The terms of one class all come first, so the partial sums grow with their number.
        floor = FLOAT64_ROUNDOFF * ledger.typical * (np.abs(variables.beta) @ ledger.scale)
        if floor < goal / 4 or variables.gap() > goal:
            return None
        gap = variables.gap()
        steps = descent.steps
        return Solution(
            ledger.problem, variables, ledger.noise, 0, gap, steps, Status.CONVERGED, primal.weights
        )

    def _is_worth_a_sketch(self, size: int) -> bool:
        """A sketch saves computing rows again and again; a roomy cache does that better."""
        roomy = self.cache is not None and 4 * self.cache.capacity > size
        cheap = roomy or (self.gram.features and not self.gram.is_lazy)
        return size > _SKETCH_FROM and not cheap and not 0 <= self.settings.max_steps < size

    def _start_from_sketch(self, descent: Descent) -> None:
        problem = descent.ledger.problem
        try:
            chosen, coarse = self._solve_subsample(problem, descent.monitor)
        except PrecisionLost:  # the subsample's box is wider, so the problem itself may be fine
            return move_to(descent, problem.start)
        if 0 < coarse.factor_rank <= _LOW_RANK and descent.allowance < math.inf:
            raise TooSlow
        descent.count(coarse.steps)
        move_near(descent, coarse, chosen)


def _solution(descent: Descent, gap: float, status: Status) -> Solution:
    ledger = descent.ledger
    floor = ledger.floor()
    steps = descent.steps
    solution = Solution(ledger.problem, ledger.variables, ledger.noise, floor, gap, steps, status)
    solution.lines = descent.lines if descent.settings.keeps_lines else {}
    return solution
