"""Turns an earlier result into a start. Any start leads to the same optimum."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from svmkit._qp.variables import Variables
from svmkit._solver import sketch
from svmkit._solver.problem import Problem, Solution
from svmkit._typing import Floats

#: A coefficient for each variable, from any data; or a solution for these rows and another C.
Earlier: TypeAlias = Floats | Solution | None


def warmed(problem: Problem, earlier: Earlier) -> tuple[Problem, Solution | None]:
    """Return the problem with a start near `earlier`, and a solution whose scores suit it."""
    if isinstance(earlier, Solution) and not math.isfinite(earlier.gap):
        earlier = None  # it was cut short before its scores were known
    if earlier is None:
        return problem, None
    beta = earlier.variables.beta if isinstance(earlier, Solution) else earlier
    beta = np.where(np.where(beta > 0, problem.upper, problem.lower) != 0, beta, 0)
    if not beta.any():
        return problem, None
    sums, factor = sketch.group_sums(problem), _factor(problem, beta)
    start = np.clip(factor * beta, problem.lower, problem.upper)
    bound = np.where(start > 0, problem.upper, problem.lower)
    start = np.where((start != 0) & (np.abs(start) > (1 - 1e-12) * np.abs(bound)), bound, start)
    # With the coefficients as scores, the sums are restored by the rows that are nearly decided.
    table = np.stack([start, start, problem.lower, problem.upper])
    sketch.rebalance(Variables(table, problem.rows, problem.split, problem.epsilon), sums)
    problem = replace(problem, start=table[0], is_warm=True)
    if not isinstance(earlier, Solution) or earlier.weights is not None:
        return problem, None
    # Scores are linear in the coefficients, so scaling them costs no kernel value.
    scaled = earlier.variables.table * factor
    scaled[1] += (1 - factor) * problem.target
    scaled[0] = np.where(
        np.abs(scaled[0] - table[0]) <= 1e-12 * np.abs(table[0]), table[0], scaled[0]
    )
    variables = Variables(scaled, problem.rows, problem.split, problem.epsilon)
    return problem, replace(earlier, variables=variables, noise=factor * earlier.noise)


def _factor(problem: Problem, beta: Floats) -> float:
    """Return the scale that puts the variables that were at their bound on the new one."""
    used = np.flatnonzero(beta)
    share = beta[used] / np.where(beta[used] > 0, problem.upper[used], problem.lower[used])
    largest = float(share.max())
    at_bound = np.count_nonzero(share > (1 - 1e-9) * largest)
    if callable(problem.unit):  # the nu forms fix the total, and the box stays
        return 1 / largest if at_bound > 2 else np.abs(problem.start).sum() / np.abs(beta).sum()
    # Scaling up overshoots the free variables, so it pays only where few are free.
    return 1 / largest if largest > 1 or (largest > 0 and at_bound > 0.7 * len(used)) else 1
