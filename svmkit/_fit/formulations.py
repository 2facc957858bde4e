"""The five SVM formulations, each as an instance of the one dual problem."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import linalg

from svmkit._dual.precision import FLOAT64_ROUNDOFF
from svmkit._dual.problem import PrecisionLost, Problem, Solution
from svmkit._dual.solver import Solver
from svmkit._fit.warm import Earlier, warmed
from svmkit._gram.base import Gram
from svmkit._monitor import Monitor, Status
from svmkit._qp.variables import Variables
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices

# nu-SVC's margin must be this many times the rounding in its scores.
_CLEAR_MARGIN = 1e4
# In terms of the equivalent C times the kernel's spread: where nu counts as leaving no margin, and
# the machine that then stands in.
_HARDEST = 1e7
_NEARLY_HARD = 1e3
_CLEAR_OF_TOL = 0.01  # the share of `tol` up to which rounding does not slow a solve
_WILD = 20  # median deviations, which is more than normal targets span
_CUT_SHORT = (Status.STEP_LIMIT, Status.TIME_LIMIT)
_NOT_SEPARABLE = (
    "C=inf asks for a hard margin, but this kernel does not separate the classes within float64 "
    "precision. Use a finite C, or a more flexible kernel."
)
_NO_TUBE = (
    "C=inf asks for every target to lie within epsilon of the fit, which this kernel cannot "
    "achieve within float64 precision. Use a finite C, or a larger epsilon."
)


@dataclass(slots=True)
class Machine:
    """A fitted binary problem: one coefficient for each of its rows."""

    coef: Floats
    intercept: float
    gap: float = 0.0
    objective: float = 0.0
    steps: int = 0
    status: Status = Status.CONVERGED
    #: For a classifier, as the C-SVC problem that has this decision function.
    solution: Solution | None = None
    weights: Floats | None = None  # as in `Solution`
    sigmoid: tuple[float, float] = (0.0, 0.0)


@dataclass(slots=True)
class Job:
    """One machine to fit. In a classification, `y` is +1 or -1 and the positive rows are first."""

    solver: Solver
    monitor: Monitor
    rows: Indices
    y: Floats
    weights: Floats
    earlier: Earlier = None

    def solve(self, problem: Problem, unbounded: str = _NOT_SEPARABLE) -> Solution:
        warm, nearby = warmed(problem, self.earlier)
        if warm.is_warm:
            with suppress(PrecisionLost):  # which may be the fault of the start alone
                return self.solver.solve(warm, self.monitor, nearby)
        return solve_within_precision(self.solver, problem, self.monitor, None, unbounded)


class Formulation(ABC):
    #: Whether the coefficients sum to zero.
    is_balanced: ClassVar[bool] = True

    @abstractmethod
    def fit(self, job: Job) -> Machine: ...

    def constant(self, y: Floats) -> float:
        """Return the margin of a model without support vectors, if there is time for no other."""
        return float(np.median(y))


@dataclass
class CSvc(Formulation):
    C: float

    def fit(self, job: Job) -> Machine:
        rows = job.rows
        y = job.y
        weights = job.weights
        box = y * (self.C * weights)
        problem = Problem(rows, y, np.minimum(box, 0), np.maximum(box, 0), 0.0, len(rows))
        return _machine(job.solve(problem))


@dataclass
class NuSvc(Formulation):
    nu: float

    def fit(self, job: Job) -> Machine:
        rows = job.rows
        y = job.y
        weights = job.weights
        split = int(np.count_nonzero(y > 0))
        half = self.nu * weights.sum() / 2
        start = y * np.concatenate([_filled(weights[:split], half), _filled(weights[split:], half)])
        lower = np.minimum(y * weights, 0)
        upper = np.maximum(y * weights, 0)
        size = _kernel_spread(job.solver.gram, rows) * float(weights.mean())
        least = size / _HARDEST * min(1, half / weights.mean())
        problem = Problem(rows, np.zeros(len(y)), lower, upper, start, split, 0, _nu_margin)
        problem.least_unit = least
        problem.is_degenerate = lambda variables, gap: _most_nu_margin(variables, gap) < least
        solution = job.solve(problem)
        variables = solution.variables
        margin = _nu_margin(solution.variables)
        noise = max(20 * solution.gap, _CLEAR_MARGIN * solution.floor)
        if solution.status in _CUT_SHORT:
            margin = margin if margin > 0 else 1.0
        elif problem.is_degenerate(variables, solution.gap) or not margin > noise:
            # The optimum is w = 0, and rescaling it would give noise. Each C has a nu of its own,
            # and a large C has nearly the least nu that does leave a margin.
            machine = CSvc(_NEARLY_HARD / size).fit(replace(job, earlier=None))
            machine.status = machine.status or Status.NU_RAISED
            return machine
        table = variables.table / margin
        table[1] += y
        machine = _machine(solution, table[0], _middle(variables) / margin)
        machine.objective = machine.objective / margin / margin
        machine.weights = None if solution.weights is None else solution.weights / margin
        machine.solution = replace(
            solution,
            problem=Problem(rows, y, table[2], table[3], 0.0, len(y)),
            variables=Variables(table, rows, len(y), 0),
            noise=solution.noise / margin,
        )
        return machine


@dataclass
class OneClass(Formulation):
    nu: float
    is_balanced = False

    def constant(self, y: Floats) -> float:
        return 1.0

    def fit(self, job: Job) -> Machine:
        rows = job.rows
        weights = job.weights
        zeros = np.zeros(len(rows))
        start = _filled(weights, self.nu * weights.sum())
        problem = Problem(rows, zeros, zeros, weights, start, len(rows), unit=_one_class_level)
        gram = job.solver.gram
        typical = float(np.median(np.abs(gram.diagonal(rows[scattered(len(rows), 15)]))))
        problem.least_unit = typical * float(start.max()) / _HARDEST
        problem.is_degenerate = lambda variables, gap: _cancels(gram, variables)
        solution = job.solve(problem)
        machine, (high, _) = _machine(solution), solution.variables.extremes(0)
        if solution.status not in _CUT_SHORT and _cancels(gram, solution.variables):
            # What is left of w is noise, which must not decide who is an outlier.
            noise = float(np.abs(solution.variables.gradient).max()) + solution.floor
            machine.intercept = max(_CLEAR_MARGIN * noise, problem.least_unit) or 1.0
            machine.status = Status.NO_DIRECTION
        elif solution.status not in _CUT_SHORT and math.isfinite(high):
            # Any offset within the gap is optimal. This one has every row that is not at its upper
            # bound inside, so that at most a share nu of the rows is flagged.
            offset = max(machine.intercept, high)
            machine.intercept = offset + 1e-12 * abs(offset) + 4 * solution.floor
        return machine


@dataclass
class EpsilonSvr(Formulation):
    C: float
    epsilon: float

    def fit(self, job: Job) -> Machine:
        rows = job.rows
        y = job.y
        weights = job.weights
        box = self.C * weights
        problem = Problem(rows, y, -box, box, 0.0, len(rows), self.epsilon, _spread(y))
        return _machine(job.solve(problem, _NO_TUBE))


@dataclass
class NuSvr(Formulation):
    C: float
    nu: float

    def fit(self, job: Job) -> Machine:
        rows = job.rows
        y = job.y
        weights = job.weights
        box = self.C * weights
        zeros = np.zeros(len(rows))
        scale = job.solver.gram.noise_scale(rows)
        rounding = FLOAT64_ROUNDOFF * scale.mean() * linalg.norm(box * scale)
        if rounding > _CLEAR_OF_TOL * job.solver.settings.tol * min(1, _spread(y)):
            # If the tube has no width, the coefficients above and below it would cancel in the sum
            # that nu prescribes, and take all digits with them.
            machine = EpsilonSvr(self.C, 0).fit(replace(job, earlier=None))
            assert machine.solution is not None
            if np.abs(machine.coef).sum() <= self.nu * machine.solution.problem.upper.sum():
                return replace(machine, solution=None)
        start = _filled(box, self.nu * box.sum() / 2)
        lower = np.concatenate([zeros, -box])
        upper = np.concatenate([box, zeros])
        start = np.concatenate([start, -start])
        problem = Problem(
            np.tile(rows, 2), np.tile(y, 2), lower, upper, start, len(y), 0, _spread(y)
        )
        if isinstance(job.earlier, np.ndarray):
            job = replace(job, earlier=np.tile(job.earlier, 2))
        solution = job.solve(problem)
        above, below = solution.variables.beta.reshape(2, -1)
        return _machine(solution, above + below, _middle(solution.variables))


def solve_within_precision(
    solver: Solver,
    problem: Problem,
    monitor: Monitor,
    nearby: Solution | None = None,
    unbounded: str = _NOT_SEPARABLE,
) -> Solution:
    """Solve, with a smaller C if float64 cannot hold the solution for the given one."""
    reduced = False
    while True:
        try:
            solution = solver.solve(problem, monitor, nearby)
        except PrecisionLost as lost:
            if math.isinf(problem.widest):
                raise ValueError(unbounded) from None
            factor = min(lost.workable_size / problem.widest, 0.1)
            lower = factor * problem.lower
            upper = factor * problem.upper
            problem = replace(problem, lower=lower, upper=upper, start=factor * problem.start)
            reduced = True
        else:
            if reduced:
                solution.status = solution.status or Status.BOX_REDUCED
            return solution


def _machine(
    solution: Solution, coef: Floats | None = None, intercept: float | None = None
) -> Machine:
    coef = solution.variables.beta if coef is None else coef
    intercept = solution.variables.threshold(0) if intercept is None else intercept
    gap = solution.gap
    steps = solution.steps
    status = solution.status
    return Machine(
        coef, intercept, gap, solution.objective, steps, status, solution, solution.weights
    )


def _kernel_spread(gram: Gram, rows: Indices) -> float:
    """Return the typical squared distance between two rows in feature space."""
    block = gram.square(rows[scattered(len(rows), 16)], float32=False)
    distances = np.abs(block.diagonal() + block.diagonal()[:, None] - 2 * block)
    return float(np.median(distances) or distances.max() or 1)


def _middle(variables: Variables) -> float:
    return (variables.threshold(0) + variables.threshold(1)) / 2


def _filled(capacity: Floats, total: float) -> Floats:
    """Fill the rows to capacity, in order, until they hold `total`."""
    left = total - (np.cumsum(capacity) - capacity)
    dust = 1e-13 * total
    return np.where(left + dust >= capacity, capacity, np.where(left > dust, left, 0))


def _spread(y: Floats) -> float:
    """Return the range of the targets, or of most of them if a few are wild."""
    deviations = np.abs(y - np.median(y))
    if not deviations.any():
        return 1.0
    return float(min(y.max() - y.min(), _WILD * np.median(deviations[deviations > 0])))


def _nu_margin(variables: Variables) -> float:
    return (variables.threshold(1) - variables.threshold(0)) / 2


def _most_nu_margin(variables: Variables, gap: float) -> float:
    """Estimate the optimum's margin from above.

    It is |w|^2 plus the slacks, over the sum of the coefficients' sizes. |w| only falls, so the gap
    leaves in doubt only the slacks of the variables that are near their bounds.
    """
    beta, score, lower, upper = variables.table
    sizes = np.abs(beta)
    is_near_bound = 2 * sizes > upper - lower
    thresholds = np.where(beta > 0, variables.threshold(0), variables.threshold(1))
    slacks = np.maximum(np.sign(beta) * (score - thresholds), 0) + 5 * gap
    return float((sizes[is_near_bound] @ slacks[is_near_bound] - beta @ score) / sizes.sum())


def _cancels(gram: Gram, variables: Variables) -> bool:
    """Whether |w|^2 is as good as zero beside the squares of the terms that w is the sum of."""
    support = np.flatnonzero(variables.beta)
    beta = variables.beta[support]
    squares = beta**2 @ np.abs(gram.diagonal(variables.samples[support]))
    return bool(abs(beta @ variables.gradient[support]) <= squares / _HARDEST)


def _one_class_level(variables: Variables) -> float:
    return abs(variables.threshold(0))
