"""Turns an earlier result into a start. Any start leads to the same optimum."""

import math
from dataclasses import replace

import numpy as np

from svmkit._dual import subsample
from svmkit._dual.problem import Problem, Solution
from svmkit._typing import Floats

#: A coefficient for each variable, from any data; or a solution for these samples and another C.
type Earlier = Floats | Solution | None
#: The share of the support vectors at a bound, above which a start is scaled with C. That
#: overshoots the free ones.
MOSTLY_BOUNDED = 0.7


def warmed(problem: Problem, earlier: Earlier) -> tuple[Problem, Solution | None]:
    """Return the problem with a start near `earlier`, and a solution whose gradient suits it."""
    if isinstance(earlier, Solution) and not math.isfinite(earlier.gap):
        earlier = None  # it was cut short before its gradient was known
    if earlier is None:
        return problem, None
    beta = earlier.variables.beta if isinstance(earlier, Solution) else earlier
    bound = np.where(beta > 0, problem.upper, problem.lower)
    used = np.flatnonzero((beta != 0) & (bound != 0))
    if not len(used):
        return problem, None
    start = np.zeros(len(beta))
    sums = subsample.group_sums(problem)
    beta = beta[used]
    bound = bound[used]
    factor = _factor(problem, beta, beta / bound)
    start[used] = np.where(factor * beta / bound > 1 - 1e-12, bound, factor * beta)
    # With the coefficients as gradient, the sums are restored by samples that are nearly decided.
    variables = problem.variables(start, start)
    subsample.rebalance(variables, sums, 1e-13)
    problem = replace(problem, start=variables.beta, is_warm=True)
    if not isinstance(earlier, Solution) or earlier.weights is not None:
        return problem, None
    if factor == 1:
        return problem, earlier
    # The gradient is linear in the coefficients, so scaling them costs no kernel value.
    beta = factor * earlier.variables.beta
    beta = np.where(np.abs(beta - start) <= 1e-12 * np.abs(start), start, beta)
    gradient = factor * earlier.variables.gradient + (1 - factor) * problem.target
    variables = problem.variables(beta, gradient)
    return problem, replace(
        earlier, variables=variables, noise=factor * earlier.noise, lag=factor * earlier.lag
    )


def _factor(problem: Problem, beta: Floats, share: Floats) -> float:
    """Return the scale for coefficients that take up this `share` of their new bounds."""
    largest = float(share.max())
    at_bound = np.count_nonzero(share > (1 - 1e-9) * largest)
    if problem.homogeneous:  # the nu forms fix the total, and the box stays
        return 1 / largest if at_bound > 2 else np.abs(problem.start).sum() / np.abs(beta).sum()
    return (
        1 / largest if largest > 1 or (largest > 0 and at_bound > MOSTLY_BOUNDED * len(beta)) else 1
    )
