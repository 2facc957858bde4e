"""Solves through features, where the kernel matrix is F F' with few columns in F.

Pair steps are slowest exactly when the kernel has a low rank and C is large. Then the primal
problem is small, and Newton's method solves it in a time that hardly depends on C.
"""

from typing import NamedTuple

import numpy as np

from svmkit._data.design import Design
from svmkit._data.features import Features
from svmkit._data.rows import RowSet
from svmkit._dual import subsample
from svmkit._dual.precision import FAR_OUT
from svmkit._dual.problem import Problem
from svmkit._linear import solver as linear
from svmkit._linear.losses import ScalarLoss, typical_size
from svmkit._linear.penalties import L2
from svmkit._linear.problem import LinearProblem
from svmkit._monitor import Monitor, Status
from svmkit._qp.variables import Variables
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices

# Duality gaps, as shares of the objective: the aim, and what still counts as solved.
_AIM = 1e-10
_SOLVED = 1e-6
_MOST_ITERATIONS = 1000  # as in the linear estimators


class Primal(NamedTuple):
    variables: Variables  # with the gradients of `weights`
    weights: Floats
    iterations: int
    is_solved: bool


def _middle(target: Floats) -> float:
    """Return a level that a wild target does not move, and that is 0 for the labels -1 and 1."""
    low = target.min()
    high = target.max()
    is_two_valued = ((target == low) | (target == high)).all()
    return float((low + high) / 2 if is_two_valued else np.median(target))


def solve(
    problem: Problem, workers: Workers, source: RowSet, indices: Indices, monitor: Monitor
) -> Primal | None:
    """Solve with row `indices[i]` of `source` as the features of variable i. None if out of time.

    Each group's fixed sum is the optimality condition of a free intercept.
    """
    n = len(indices)
    d = source.n_features
    groups = 1 + (problem.split < n)
    design = Design(Features(source, indices, 1, groups, problem.split), workers)
    cost = np.maximum(problem.upper, -problem.lower)
    sums = subsample.group_sums(problem)
    target = problem.target - _middle(problem.target)
    unit = typical_size(target) or float((cost * design.squared_norms()).mean()) or 1
    loss = ScalarLoss(target, cost, problem.lower, problem.upper, problem.epsilon, False, unit)
    linear_term = np.concatenate([np.zeros(d), np.negative(sums[:groups])])[None]
    movable = np.flatnonzero(cost)
    primal = LinearProblem(design, loss, L2(), d, linear_term).take(movable)
    result = linear.solve(primal, _AIM, _MOST_ITERATIONS, monitor)
    if result.status == Status.TIME_LIMIT:
        return None
    result.w[:, d:] = 0
    gradient = problem.target - design.times(result.w)[0]
    variables = problem.variables(0, gradient)
    variables.beta[movable] = result.beta[0]
    subsample.rebalance(variables, sums)
    _match_far_out_samples(variables, design, result.w[0, :d])
    is_solved = result.gap <= _SOLVED * abs(result.objective)
    return Primal(variables, result.w[0, :d], result.iterations, is_solved)


def _match_far_out_samples(variables: Variables, design: Design, weights: Floats) -> None:
    """Refit the coefficients whose least error would swamp the weights that they sum to."""
    beta, _, lower, upper = variables.table
    norms = np.sqrt(design.squared_norms())
    is_far_out = norms > FAR_OUT * np.median(norms)
    far_out = np.flatnonzero(is_far_out & (beta != 0) & (lower < beta) & (beta < upper))
    if not 0 < len(far_out) <= len(weights):
        return
    beta[far_out] = 0
    missing = weights - design.combination(beta[None])[0, : len(weights)]
    directions = design.take(far_out).combination(np.diag(1 / norms[far_out]))[:, : len(weights)]
    fitted = np.linalg.lstsq(directions.T, missing)[0] / norms[far_out]
    beta[far_out] = np.clip(fitted, lower[far_out], upper[far_out])
