"""A start from the solution for a subsample.

Solved from zero, a large problem moves most of its support vectors several times, and each move
costs a kernel row. A subsample with a proportionally wider box has nearly the same decision
function. That tells which rows will end at a bound and which at zero, and leaves a *band* of rows
in between to be solved for.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmkit._dual.problem import Problem
from svmkit._qp.variables import Variables
from svmkit._sampling import scattered
from svmkit._typing import Indices

_STRIDE = 4
# The band reaches to either side of the rows that the subsample expects to be free: by this share
# of their number, and this many more.
_BAND_SHARE = 0.25
_LEAST_BAND = 500


def subproblem(problem: Problem) -> tuple[Indices, Problem]:
    """Return one in every few variables of each group, and the problem that they stand in for."""
    sizes = problem.split, len(problem.samples) - problem.split
    first, second = (scattered(size, math.ceil(size / _STRIDE)) for size in sizes)
    chosen = np.concatenate([first, problem.split + second])
    start = np.broadcast_to(problem.start, problem.samples.shape)
    lower = _STRIDE * problem.lower[chosen]
    upper = _STRIDE * problem.upper[chosen]
    rows = problem.samples[chosen]
    target = problem.target[chosen]
    table = np.stack([_STRIDE * start[chosen], target, lower, upper])
    rebalance(Variables(table, rows, len(first), problem.epsilon), group_sums(problem))
    changes = {"samples": rows, "target": target, "lower": lower, "upper": upper, "start": table[0]}
    return chosen, replace(problem, split=len(first), **changes)


def extrapolate(variables: Variables, coarse: Variables, sums: tuple[float, float]) -> Indices:
    """Set the coefficients from scores predicted by `coarse`, and return the uncertain band."""
    beta, score, lower, upper = variables.table
    excess = score.copy()
    excess[: variables.split] -= coarse.threshold(0)
    if variables.split < variables.size:
        excess[variables.split :] -= coarse.threshold(1)
    pull = np.maximum(np.where(upper > 0, excess, -np.inf), np.where(lower < 0, -excess, -np.inf))
    order = np.argsort(-pull)
    used = coarse.beta != 0
    bounded = used & ((coarse.beta == coarse.table[2]) | (coarse.beta == coarse.table[3]))
    n_bounded = _STRIDE * np.count_nonzero(bounded)
    n_used = _STRIDE * np.count_nonzero(used)
    strongest = order[:n_bounded]
    beta[:] = 0
    beta[strongest] = np.where(excess > 0, upper, lower)[strongest]
    guess = beta.copy()
    rebalance(variables, sums)
    width = int(_BAND_SHARE * (n_used - n_bounded)) + _LEAST_BAND
    in_band = beta != guess
    in_band[order[max(0, n_bounded - width) : n_used + width]] = True
    return np.flatnonzero(in_band)


def group_sums(problem: Problem) -> tuple[float, float]:
    start = problem.start
    if not isinstance(start, np.ndarray):
        return start * problem.split, start * (len(problem.samples) - problem.split)
    return float(start[: problem.split].sum()), float(start[problem.split :].sum())


def rebalance(variables: Variables, sums: tuple[float, float], dust: float = 2e-16) -> None:
    """Give each group its sum, to a share `dust`, by moving first those that object least."""
    groups = slice(variables.split), slice(variables.split, None)
    for group, total in zip(groups, sums, strict=True):
        beta, _, lower, upper = variables.table[:, group]
        missing = total - beta.sum()
        if abs(missing) <= dust * np.abs(beta).sum():
            continue
        sign, end = (1, upper) if missing > 0 else (-1, lower)
        order = np.argsort(-variables.urgency()[int(missing < 0), group])
        # Rows go back to zero before any passes it.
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
