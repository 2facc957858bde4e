"""Folds for Platt scaling, which needs the margins of rows that the machine has not seen."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmkit._dual.problem import Problem, Solution
from svmkit._typing import Floats, Indices, Mask

N_FOLDS = 5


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
    return solution.problem.target - variables.gradient + variables.threshold(0)
