"""A start from the solution for a subsample.

Solved from zero, a large problem moves most of its support vectors several times, and each move
costs a kernel row. A subsample with a proportionally wider box has nearly the same decision
function. That tells which samples will end at a bound and which at zero, and leaves a *band* of
samples in between to be solved for.
"""

import math
from dataclasses import replace

import numpy as np

from svmkit._dual.problem import Problem
from svmkit._plan.dual import BAND_NEIGHBOURS, BAND_SHARE, LEAST_BAND
from svmkit._qp.variables import Variables
from svmkit._sampling import scattered
from svmkit._typing import Indices


def subproblem(problem: Problem, stride: int) -> tuple[Indices, Problem]:
    """Return one in every few variables of each group, and the problem that they stand in for."""
    sizes = problem.split, len(problem.samples) - problem.split
    first, second = (scattered(size, math.ceil(size / stride)) for size in sizes)
    chosen = np.concatenate([first, problem.split + second])
    small = replace(
        problem,
        samples=problem.samples[chosen],
        target=problem.target[chosen],
        lower=stride * problem.lower[chosen],
        upper=stride * problem.upper[chosen],
        split=len(first),
    )
    start = stride * np.broadcast_to(problem.start, problem.samples.shape)[chosen]
    variables = small.variables(start, small.target)
    rebalance(variables, group_sums(problem))
    small.start = variables.beta
    return chosen, small


def extrapolate(
    variables: Variables, rough: Variables, sums: tuple[float, float]
) -> tuple[Indices, Indices]:
    """Set the coefficients from gradients that `rough` has predicted.

    Return the uncertain band, with the most likely support vectors first, and its neighbours.
    """
    beta, gradient, lower, upper = variables.table
    excess = gradient.copy()
    excess[: variables.split] -= rough.threshold(0)
    if variables.split < variables.size:
        excess[variables.split :] -= rough.threshold(1)
    to_rise = np.where(upper > 0, excess, -np.inf)
    order = np.argsort(-np.maximum(to_rise, np.where(lower < 0, -excess, -np.inf)))
    used = rough.beta != 0
    bounded = used & ((rough.beta == rough.lower) | (rough.beta == rough.upper))
    stride = round(variables.size / rough.size)
    n_bounded = stride * np.count_nonzero(bounded)
    n_used = stride * np.count_nonzero(used)
    strongest = order[:n_bounded]
    beta[:] = 0
    beta[strongest] = np.where(excess > 0, upper, lower)[strongest]
    guess = beta.copy()
    rebalance(variables, sums)
    width = int(BAND_SHARE * (n_used - n_bounded)) + LEAST_BAND
    in_band = beta != guess
    in_band[order[max(0, n_bounded - width) : n_used + width]] = True
    reach = width + int(BAND_NEIGHBOURS * np.count_nonzero(in_band))
    around = order[max(0, n_bounded - reach) : n_used + reach]
    return order[in_band[order]], np.sort(around[~in_band[around]])


def group_sums(problem: Problem) -> tuple[float, float]:
    start = problem.start
    if not isinstance(start, np.ndarray):
        return start * problem.split, start * (len(problem.samples) - problem.split)
    return float(start[: problem.split].sum()), float(start[problem.split :].sum())


def rebalance(variables: Variables, sums: tuple[float, float], rounding: float = 2e-16) -> None:
    """Give each group its sum, to a share `rounding`, by moving first those that object least."""
    groups = slice(variables.split), slice(variables.split, None)
    for group, total in zip(groups, sums, strict=True):
        beta, _, lower, upper = variables.table[:, group]
        missing = total - beta.sum()
        if abs(missing) <= rounding * np.abs(beta).sum():
            continue
        sign, end = (1, upper) if missing > 0 else (-1, lower)
        order = np.argsort(-variables.urgency()[int(missing < 0), group])
        # Samples go back to zero before any passes it.
        for limit in (np.where(sign * beta < 0, 0, beta), end):
            room = np.minimum(sign * (limit - beta)[order], 2 * abs(missing))
            reached = np.cumsum(room)
            whole = reached.searchsorted(sign * missing, side="right")
            beta[order[:whole]] = limit[order[:whole]]
            missing = total - beta.sum()
            if whole < len(order):
                last = order[whole]
                beta[last] = np.clip(beta[last] + missing, lower[last], upper[last])
                break
            if sign * missing <= 0:
                break
