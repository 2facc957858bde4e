"""One binary problem in the hands of a solver."""

import math
from dataclasses import dataclass, replace

from svmkit._dual.problem import Problem, Solution
from svmkit._dual.solver import Solver
from svmkit._fit.warm import Earlier, warmed
from svmkit._monitor import Monitor, Status
from svmkit._typing import Floats, Indices

_NOT_SEPARABLE = (
    "C=inf asks for a hard margin, but this kernel does not separate the classes within float64 "
    "precision. Use a finite C, or a more flexible kernel."
)


@dataclass(slots=True)
class Task:
    """The arrays have shape (n,). In a classification y is +1 or -1, and the positive are first."""

    solver: Solver
    monitor: Monitor
    samples: Indices
    y: Floats
    weights: Floats
    earlier: Earlier = None

    def solve(self, problem: Problem, unbounded: str = _NOT_SEPARABLE) -> Solution:
        """Solve from the earlier result, if there is one. `unbounded` is the error for C=inf."""
        warm, nearby = warmed(problem, self.earlier)
        self.solver = self.solver.adapted_to(warm, self.monitor)
        if warm.is_warm:
            outcome = self.solver.solve(warm, self.monitor, nearby)
            if isinstance(outcome, Solution):  # a loss may be the fault of the start alone
                return outcome
        return solve_within_precision(self.solver, problem, self.monitor, None, unbounded)


def solve_within_precision(
    solver: Solver,
    problem: Problem,
    monitor: Monitor,
    nearby: Solution | None = None,
    unbounded: str = _NOT_SEPARABLE,
) -> Solution:
    """Solve, with a smaller C if float64 cannot hold the solution for the given one."""
    status = Status.CONVERGED
    while not isinstance(outcome := solver.solve(problem, monitor, nearby), Solution):
        if math.isinf(problem.widest):
            raise ValueError(unbounded)
        factor = min(outcome.workable_size / problem.widest, 0.1)
        lower = factor * problem.lower
        upper = factor * problem.upper
        problem = replace(problem, lower=lower, upper=upper, start=factor * problem.start)
        status = Status.BOX_REDUCED
    outcome.status = outcome.status or status
    return outcome
