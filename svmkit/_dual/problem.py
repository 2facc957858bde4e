"""What the solver is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from svmkit._gram.kernel_rows import KernelRows
from svmkit._monitor import Status
from svmkit._plan.dual import Attempt, Route
from svmkit._qp.variables import Variables
from svmkit._typing import Floats, Indices


class Homogeneous(NamedTuple):
    """Of a problem whose target is zero, so that only its solution gives the gradient a size."""

    #: That size, at these variables.
    unit: Callable[[Variables], float]
    #: Given variables and their gap, whether the optimum is so near w = 0 that it is of no use, and
    #: need not be reached.
    is_degenerate: Callable[[Variables, float], bool]
    #: About the unit at which that happens.
    least_unit: float


@dataclass(slots=True)
class Problem:
    """Minimise b'Kb / 2 - target'b + epsilon * sum|b| with lower <= b <= upper.

    The sums of b[:split] and b[split:] keep the values that they have in `start`. The arrays have
    shape (n_variables,), and `samples` gives each variable's index in the kernel matrix.
    """

    samples: Indices
    target: Floats
    lower: Floats
    upper: Floats
    start: Floats | float
    split: int
    epsilon: float = 0.0
    #: The size of the margins that make up the model. Where it is under 1, `tol` shrinks with it.
    unit: float = 1.0
    homogeneous: Homogeneous | None = None
    #: Whether `start` is thought to be near the solution.
    is_warm: bool = False

    @property
    def widest(self) -> float:
        return float(max(self.upper.max(), -self.lower.min()))

    @property
    def least_unit(self) -> float:
        return self.homogeneous.least_unit if self.homogeneous else 0.0

    def unit_at(self, variables: Variables) -> float:
        return self.homogeneous.unit(variables) if self.homogeneous else self.unit

    def is_degenerate(self, variables: Variables, gap: float) -> bool:
        return self.homogeneous is not None and self.homogeneous.is_degenerate(variables, gap)

    def variables(self, beta: Floats | float, gradient: Floats) -> Variables:
        """Return this problem's variables, with a copy of these values."""
        bounds = self.lower, self.upper
        return Variables.of(beta, gradient, *bounds, self.samples, self.split, self.epsilon)


@dataclass(slots=True)
class Solution:
    problem: Problem
    variables: Variables
    noise: Floats  # how far each gradient may be off
    lag: Floats  # and further, as in `Ledger`
    floor: float  # how far it would still be off if computed afresh in float64
    gap: float
    steps: int
    status: Status
    #: For the linear kernel, if the gradient is that of these weights and not of the coefficients,
    #: whose sum would lose it to rounding.
    weights: Floats | None = None
    #: The attempt that led to it.
    attempt: Attempt = field(default=Attempt(Route.SMO))
    #: The kernel rows that were read, by `float32`, if kept for one next solve on these samples.
    kernel_rows: dict[bool, KernelRows] = field(default_factory=dict)

    @property
    def objective(self) -> float:
        problem = self.problem
        variables = self.variables
        return float(objective(problem.target, variables.beta, variables.gradient, problem.epsilon))


class PrecisionLost(NamedTuple):
    """The outcome if the coefficients grow so large that float64 rounding swamps the gradient."""

    workable_size: float


def objective(target: Floats, beta: Floats, gradient: Floats, epsilon: float = 0.0) -> Floats:
    """Return the objective of each problem, for arrays of shape (..., n_variables)."""
    penalty = epsilon and epsilon * np.abs(beta).sum(axis=-1)
    return penalty - np.vecdot(beta, target + gradient) / 2
