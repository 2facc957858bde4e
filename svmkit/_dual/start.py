"""Sets the first coefficients of a descent, and the scores that go with them."""

from __future__ import annotations

import math

import numpy as np

from svmkit._dual import subsample
from svmkit._dual.convergence import restart_in_double
from svmkit._dual.descent import Descent, complement
from svmkit._dual.precision import NeedsDouble
from svmkit._dual.problem import Solution
from svmkit._monitor import Status
from svmkit._sampling import scattered
from svmkit._threads import OutOfTime, abandoned_when
from svmkit._typing import Floats, Indices

_BAND_GAP = 0.5  # in units of the problem: the rows outside the band will upset more than that
_CYCLES_BETWEEN_LOOKS_AT_THE_CLOCK = 5e8


def move_to(descent: Descent, start: Floats | float) -> None:
    """Set the coefficients, and let the scores follow."""
    ledger = descent.ledger
    variables = ledger.variables
    change = start - variables.beta
    if not change.any():
        return
    variables.beta[:] = start
    rows = variables.samples
    place = np.arange(variables.size)
    by_row = change
    if variables.split < variables.size:  # the two groups may be on the same rows
        rows, place = np.unique(rows, return_inverse=True)
        by_row = np.bincount(place, change).astype(float, copy=False)
    variables.gradient[:] -= _timed_effect(descent, rows, rows, by_row)[place]


def move_near(descent: Descent, coarse: Solution, chosen: Indices) -> None:
    """Start from `coarse`, the solution for the variables `chosen`, and solve the band."""
    problem = descent.ledger.problem
    variables = descent.ledger.variables
    try:
        if descent.stop or coarse.status == Status.TIME_LIMIT:
            raise OutOfTime
        predicted = _timed_effect(
            descent, variables.samples, coarse.problem.samples, coarse.variables.beta
        )
        variables.gradient[:] = problem.target - predicted
        band = subsample.extrapolate(variables, coarse.variables, subsample.group_sums(problem))
        variables.gradient[:] = problem.target
        part = variables.take(band)
        part.gradient[:] -= _timed_effect(descent, part.samples, variables.samples, variables.beta)
        unit = problem.unit(coarse.variables) if callable(problem.unit) else problem.unit
        try:
            descent.run_part(part, max(descent.settings.tol, _BAND_GAP * min(1, unit)))
        except NeedsDouble:
            variables.beta[band] = part.beta
            return restart_in_double(descent)
        descent.resume_after_stall()
        variables.table[:2, band] = part.table[:2]
        rest = complement(band, variables.size)
        if descent.stop:
            raise OutOfTime
        variables.gradient[rest] -= _timed_effect(
            descent, variables.samples[rest], variables.samples, variables.beta
        )
    except OutOfTime:
        # Half-way from the subsample's model is worse than that model itself.
        variables.beta[:] = 0
        variables.gradient[:] = np.nan
        variables.table[:, chosen] = coarse.variables.table
        descent.stop = descent.stop or Status.TIME_LIMIT
        descent.has_some_scores = True
        raise


def abandon(descent: Descent) -> None:
    """Forget the scores of a descent that was cut short, but for enough to place the intercept."""
    ledger = descent.ledger
    variables = ledger.variables
    if descent.has_some_scores:
        return
    if not variables.beta.any():
        variables.beta[:] = ledger.problem.start
    cycles_per_score = descent.gram.cost * np.count_nonzero(variables.beta) + 1
    count = np.clip(_CYCLES_BETWEEN_LOOKS_AT_THE_CLOCK / 5 / cycles_per_score, 4, 256)
    # Free variables place it exactly, and any others roughly.
    is_free = (variables.beta != 0) & (variables.beta != variables.table[2:]).all(axis=0)
    free = np.flatnonzero(is_free)
    sample = np.union1d(
        free[scattered(len(free), int(count))], scattered(variables.size, int(count))
    )
    variables.gradient[:] = np.nan
    with abandoned_when(None):
        variables.gradient[sample] = ledger.exact_scores(sample)


def _timed_effect(descent: Descent, targets: Indices, rows: Indices, change: Floats) -> Floats:
    """`Descent.effect` for products so large that time may run out during them."""
    moved = np.flatnonzero(change)
    total = np.zeros(len(targets))
    step = max(1024, int(_CYCLES_BETWEEN_LOOKS_AT_THE_CLOCK / (descent.gram.cost * len(total) + 1)))
    if descent.gram.features:  # one pass over the rows, however many have moved
        step = len(moved) + 1
    for first in range(0, len(moved), step):
        if first and descent.monitor.report(math.inf, descent.final_goal, descent.steps):
            raise OutOfTime
        batch = moved[first : first + step]
        total += descent.effect(targets, rows[batch], change[batch])
    return total
