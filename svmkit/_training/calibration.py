"""Platt scaling: a sigmoid fitted to the margins of rows that the machine has not seen."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from svmkit._solver.problem import Problem, Solution
from svmkit._typing import Floats, Indices, Mask

N_FOLDS = 5
# In log-odds per standard deviation: flat, yet it ranks rows as their margins do.
_LEAST_SLOPE = 1e-6


def assign_folds(members: list[Indices], n_rows: int, random: np.random.RandomState) -> Indices:
    """Deal each class's rows to the folds in turn, so that any set of classes is stratified."""
    folds = np.zeros(n_rows, np.intp)
    dealt = np.concatenate([random.permutation(rows) for rows in members])
    folds[dealt] = np.arange(len(dealt)) % N_FOLDS
    return folds


def has_enough_rows(y: Floats) -> bool:
    """Whether every fold can hold out a row of each side. If not, training margins must do."""
    return bool(N_FOLDS <= np.count_nonzero(y > 0) <= len(y) - N_FOLDS)


def without(solution: Solution, held_out: Mask) -> Problem:
    """Return the problem with some rows fixed at zero, starting next to its solution.

    The held-out rows stay in the problem, so the solver keeps their margins up to date.
    """
    problem = solution.problem
    start = np.where(held_out, 0, solution.variables.beta)
    # Empty as few rows of the heavier side as restore the sum of zero.
    sign = math.copysign(1, start.sum())
    heavy = np.flatnonzero(sign * start > 0)
    sizes = sign * start[heavy]
    start[heavy] = sign * np.clip(np.cumsum(sizes) - sign * start.sum(), 0, sizes)
    lower, upper = (np.where(held_out, 0, bound) for bound in (problem.lower, problem.upper))
    return replace(problem, lower=lower, upper=upper, start=start, is_warm=True)


def margins_of(solution: Solution) -> Floats:
    variables = solution.variables
    return solution.problem.target - variables.score + variables.threshold(0)


def fit_sigmoid(margins: Floats, y: Floats, weights: Floats) -> tuple[float, float]:
    """Return A < 0 and B for P(y > 0) = 1 / (1 + exp(A * margin + B)).

    The targets are Platt's: each side is smoothed as if one more row of the other had been seen.
    """
    positive = y > 0
    # Weights that sum to less than their rows are a normalisation, not a lack of evidence.
    above, below = (max(weights[side].sum(), side.sum()) for side in (positive, ~positive))
    targets = np.where(positive, (above + 1) / (above + 2), 1 / (below + 2))
    share = weights / weights.sum()
    centre = share @ margins
    spread = math.sqrt(share @ (margins - centre) ** 2)
    spread = spread if spread > 1e-12 * abs(centre) else math.inf
    x, prior = (margins - centre) / spread, share @ targets
    slope, bias = _LEAST_SLOPE, math.log(prior / (1 - prior))
    # The loss is convex, so its best slope is positive just when it falls from a slope of zero.
    if share @ (x * targets) > _LEAST_SLOPE:
        slope, bias = _logistic_fit(x, targets, share, bias)
    slope /= spread
    return -slope, slope * centre - bias


def _logistic_fit(x: Floats, targets: Floats, share: Floats, bias: float) -> tuple[float, float]:
    """Newton's method with step halving, on a slope and a bias."""
    design = np.stack([x, np.ones(len(x))])
    weighted = design * share
    pull = weighted @ targets

    def loss(point: Floats) -> float:
        return share @ np.logaddexp(0, point @ design) - point @ pull

    point = np.array([0, bias])
    current = loss(point)
    for _ in range(100):
        p = expit(point @ design)
        gradient = weighted @ p - pull
        step = np.linalg.solve((weighted * (p * (1 - p) + 1e-12)) @ design.T, gradient)
        if gradient @ step < 1e-11:
            point -= step
            break
        while (trial := loss(point - step)) > current:
            step /= 2
        point, current = point - step, trial
    return max(float(point[0]), _LEAST_SLOPE), float(point[1])
