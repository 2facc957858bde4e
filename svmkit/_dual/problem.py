"""What the solver is given, and what it returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from svmkit._gram.kernel_rows import KernelRows
from svmkit._monitor import Status
from svmkit._qp.variables import Variables
from svmkit._typing import Floats, Indices


@dataclass(slots=True)
class Problem:
    """Minimise b'Kb / 2 - target'b + epsilon * sum|b| with lower <= b <= upper.

    The sums of b[:split] and b[split:] keep the values that they have in `start`.
    """

    samples: Indices
    target: Floats
    lower: Floats
    upper: Floats
    start: Floats | float
    split: int
    epsilon: float = 0.0
    #: The size of the scores that make up the model. Where it is under 1, `tol` shrinks with it.
    #: A function if the solution decides it.
    unit: float | Callable[[Variables], float] = 1.0
    #: Given variables and their gap, whether the optimum is so near w = 0 that it is of no use, and
    #: need not be reached.
    is_degenerate: Callable[[Variables, float], bool] = lambda variables, gap: False
    #: About the unit at which that happens.
    least_unit: float = 0.0
    #: Whether `start` is thought to be near the solution.
    is_warm: bool = False

    @property
    def widest(self) -> float:
        return float(max(self.upper.max(), -self.lower.min()))


@dataclass(slots=True)
class Solution:
    problem: Problem
    variables: Variables
    noise: Floats  # how far each score may be off
    floor: float  # how far it would still be off if computed afresh in float64
    gap: float
    steps: int
    status: Status
    #: For the linear kernel, if the scores are those of these weights and not of the coefficients,
    #: whose sum would lose them to rounding.
    weights: Floats | None = None
    #: If it was found through a factor of the kernel matrix, the rank that was allowed for that.
    factor_rank: int = 0
    #: The kernel lines that were read, if kept for one next solve on these rows.
    lines: dict[bool, KernelRows] = field(default_factory=dict)

    @property
    def objective(self) -> float:
        beta = self.variables.beta
        score = self.variables.gradient
        penalty = self.problem.epsilon and self.problem.epsilon * np.abs(beta).sum()
        return float(penalty - beta @ (self.problem.target + score) / 2)


class Settings(NamedTuple):
    tol: float
    shrinking: bool
    cache_bytes: int
    max_steps: int  # -1 for no limit
    reports_gap: bool = True  # if not, rounding of about `tol` in the scores is let pass
    keeps_lines: bool = False


class PrecisionLost(ArithmeticError):
    """The coefficients have grown so large that float64 rounding swamps the scores."""

    def __init__(self, workable_size: float) -> None:
        self.workable_size = workable_size
